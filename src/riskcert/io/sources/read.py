"""The two ways in: read a file afresh, or read it as an earlier file was read. Formats are told by content."""

import functools
import hashlib
import os
import re
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import replace
from pathlib import Path

import polars as pl

from riskcert.errors import RiskcertError
from riskcert.io.sources import idx, isolation, limits
from riskcert.io.sources.arff import is_arff, read_arff
from riskcert.io.sources.arrays import array_dataset, array_like, carried_test_set, table_as_arrays
from riskcert.io.sources.dataset import AS_WRITTEN, CLEANED, Dataset, ReadOptions
from riskcert.io.sources.dates import ORDERS
from riskcert.io.sources.decoding import to_utf8
from riskcert.io.sources.delimited import read_delimited
from riskcert.io.sources.files import open_zip, read_bytes
from riskcert.io.sources.json_lines import is_json, read_json_lines
from riskcert.io.sources.large_tables import gathered
from riskcert.io.sources.layout import to_table
from riskcert.io.sources.libsvm import is_libsvm, read_libsvm
from riskcert.io.sources.npz import read_npy, read_npz
from riskcert.io.sources.parquet import Decoded, Needed, Part, read_arrow, read_parquet
from riskcert.io.sources.parquet_folders import is_parquet, parquet_parts
from riskcert.io.sources.pieces import Piece, pieces_of
from riskcert.io.sources.raw import RawArrays, RawTable
from riskcert.io.sources.record import Reading, check_reading, file_flags, has_names
from riskcert.io.sources.rules import recorded_rules
from riskcert.io.sources.tables import table_dataset, table_like
from riskcert.io.sources.wording import counted, listed, numbered
from riskcert.io.sources.xlsx_size import check_xlsx_size

_NO_OPTIONS = ReadOptions()
_IMAGE = re.compile(
    rb"\x89PNG|\xff\xd8\xff|GIF8[79]a|BM....\0\0\0\0|II\*\0|MM\0\*|RIFF....WEBP|P[1-6]\s+[#\d]", re.DOTALL
)
_NOT_READ = {
    rb"\x80[\x02-\x05]": "a pickle, which riskcert never loads because it can run code",
    rb"BZh[1-9]1AY|\xfd7zXZ|\x28\xb5\x2f\xfd|7z\xbc\xaf|Rar!\x1a|\x1f\x8b|.{257}ustar": "an archive; unpack it first",
    rb"FEA1": "in the first version of Feather; save it again as Feather or Parquet",
    rb"%PDF-": "a PDF",
    rb"(?i)\s*<(!doctype|html|\?xml|table)": "a web page or XML, as a failed download often is",
    rb"version https://git-lfs": "a Git LFS pointer, not the data; run git lfs pull",
}


def read_dataset(path: str | os.PathLike[str], options: ReadOptions = _NO_OPTIONS) -> Dataset:
    """Read labelled data from a file or folder, whose format is told by its contents.

    Parameters
    ----------
    path : str or path
        A table, an npz or LIBSVM file, or a folder of images, IDX files or Parquet parts.
    options : ReadOptions
        The target, and whatever else the file cannot say about itself.

    Returns
    -------
    Dataset
        The rows, notes on what was skipped or converted, and a record for `read_like`.

    Raises
    ------
    RiskcertError
        If the file is damaged, past a limit, or could mean two things. The message names the remedy.

    Examples
    --------
    >>> import tempfile
    >>> with tempfile.TemporaryDirectory() as folder:
    ...     _ = (path := Path(folder, "parts.csv")).write_text("width;fate\\n1,5;kept\\n2,25;scrapped\\n")
    ...     read_dataset(path, ReadOptions(target="fate")).X["width"].to_list()
    [1.5, 2.25]
    """
    with _naming(path):
        raw = _read_raw(path, options, None)
        if isinstance(raw, RawTable):
            if flags := file_flags(options):
                raw.dialect |= {"flags": flags, "sha256": _fingerprint(Path(path))}
            return table_dataset(raw, options)
        if raw.y is None and raw.files:
            raise RiskcertError("Its images have no labels. Put them in one subfolder for each class.")
        return array_dataset(raw, options)


def read_like(
    path: str | os.PathLike[str], reading: Reading, options: ReadOptions = _NO_OPTIONS, *, labelled: bool
) -> Dataset:
    """Read another file into the columns, kinds, target, classes and group that `reading` records.

    The format and dialect are found afresh.

    Parameters
    ----------
    path : str or path
        The file or folder.
    reading : dict
        An earlier `Dataset.reading`, or the result of `reading_for_columns`.
    options : ReadOptions
        What this file cannot say about itself.
    labelled : bool
        Whether to read the target, the recorded side columns and any test set, and to keep only the recorded classes.

    Returns
    -------
    Dataset
        The rows, in the form of the earlier file's.

    Raises
    ------
    RiskcertError
        If the file cannot be read, lacks a column, has another unit or kind in one, or `options.target` is not the
        recorded target.

    Examples
    --------
    >>> import tempfile
    >>> from riskcert.io.sources import reading_for_columns
    >>> with tempfile.TemporaryDirectory() as folder:
    ...     _ = (path := Path(folder, "new.jsonl")).write_text('{"Grade": "B", "Width": 3.5}')
    ...     read_like(path, reading_for_columns([("width", "number")]), labelled=False).X.rows()
    [(3.5,)]
    """
    reading = check_reading(reading)
    options = replace(
        options,
        rules=recorded_rules(reading),
        cells=reading.get("cells"),
        classes=reading["classes"] or options.classes,
        group=options.group or reading.get("group"),
        label_map=[*map(tuple, reading["label_map"]), *options.label_map],
        missing=reading.get("missing") if options.missing is None else options.missing,
        side=list(dict.fromkeys([*((labelled and reading.get("side")) or ()), *options.side])),
    )
    if not isinstance(reading.get("side"), dict):  # names alone, which are looked for in this file
        reading.pop("side", None)
    with _naming(path):
        earlier = reading["dialect"]
        # The very file that needed flags for training needs them again, and its reader should not have to know.
        reused = {}
        if earlier.get("sha256") and earlier["sha256"] == _fingerprint(Path(path)):
            reused = {
                name: value for name, value in earlier.get("flags", {}).items() if name not in file_flags(options)
            }
        options = replace(options, **reused)
        raw = _read_raw(path, options, reading)
        if isinstance(raw, RawTable):
            if reused and not raw.has_header and reading["kind"] == "table" and has_names(reading):
                raise RiskcertError(
                    "The record of how it was read names its columns, and yet has flags that hide its header. "
                    "Fit the model again."
                )
            convert = table_like if reading["kind"] == "table" else table_as_arrays
            return convert(raw, reading, options, labelled=labelled)
        dataset = array_like(raw, reading, options, labelled=labelled)
        if raw.test is None or not labelled:
            return dataset
        return replace(dataset, test=carried_test_set(raw.test, reading, options))


def large_table_pieces(path: str | os.PathLike[str], options: ReadOptions) -> list[Piece]:
    """The pieces of a large table, which `read_like` takes in place of its path. Any other file has none."""
    with _naming(path):
        return pieces_of(path, options)


def _fingerprint(path: Path) -> str | None:
    if not path.is_file() or path.stat().st_size > limits.MAX_BYTES:
        return None
    return _file_digest(path.resolve(), path.stat().st_size, path.stat().st_ctime_ns)


@functools.lru_cache(maxsize=1)
def _file_digest(path: Path, size: int, changed: int) -> str:
    """Every piece of a large file asks for it."""
    with path.open("rb") as stream:
        return hashlib.file_digest(stream, "sha256").hexdigest()


@contextmanager
def _naming(path: str | os.PathLike[str]) -> Iterator[None]:
    try:
        yield
    except RiskcertError as error:
        raise type(error)(f"{os.fspath(path)}: {error}") from None
    except OSError as error:
        raise RiskcertError(f"{error.filename or os.fspath(path)}: {error.strerror}. Check the path.") from None
    except MemoryError:
        raise RiskcertError(f"{os.fspath(path)}: It does not fit in memory. Use a part of the data.") from None


def _read_raw(given: str | os.PathLike[str], options: ReadOptions, reading: Reading | None) -> RawTable | RawArrays:
    _check_options(options)
    path, needed, known = Path(given), _needed(options, reading), _known_names(reading)
    if isinstance(given, Piece):
        return given.raw(options, known)
    if options.in_pieces and (reading is None or known is not None) and (pieces := pieces_of(path, options, needed)):
        if reading is None:
            return gathered(pieces, options, known, table_dataset)
        return gathered(pieces, options, known, lambda table, own: table_like(table, reading, own, labelled=True))
    if path.is_dir():
        if sets := idx.idx_sets(path):
            return idx.read_idx_folder(sets)
        parts, notes = parquet_parts(path, options.rules)
        if parts and (reading is None or reading["dialect"].get("format") != "images"):
            return _as_table(isolation.decode("Parquet", read_parquet, parts, needed), "parquet", notes)
        return _read_images(path, options, reading)
    if is_parquet(path):  # not read here, since few of its columns may be needed
        limits.check_bytes(path.stat().st_size)
        return _as_table(isolation.decode("Parquet", read_parquet, [Part(path.resolve())], needed), "parquet", [])
    data = read_bytes(path)
    if data.startswith(b"PK") and data[2:4] in (b"\x03\x04", b"\x05\x06"):
        return _read_zip(data, options, reading)
    if data.startswith(b"\xd0\xcf\x11\xe0"):
        return _read_workbook(data, options, reading)
    if data.startswith(b"PAR1") and b"\0" in data:
        return _as_table(isolation.decode("Parquet", read_parquet, [Part(data)], needed), "parquet", [])
    if data.startswith((b"ARROW1\0\0", b"\xff\xff\xff\xff")):
        return _as_table(isolation.decode("Arrow or Feather", read_arrow, data, needed), "arrow", [])
    if data.startswith(b"\x93NUMPY"):
        return read_npy(data)
    if idx.is_idx(data):
        return idx.read_idx_file(path, data)
    if _IMAGE.match(data) and (data[0] != ord("P") or path.suffix.lower() in (".pbm", ".pgm", ".ppm")):
        return _read_images(path, options, reading)
    for start, what in _NOT_READ.items():
        if re.match(start, data[:512], re.DOTALL):
            raise RiskcertError(f"It is {what}. Tables may be CSV, Parquet, xlsx or JSON Lines, and arrays npz.")
    return _read_text(data, options, reading)


def _needed(options: ReadOptions, reading: Reading | None) -> Needed | None:
    """The few columns that matter where the features are named. None if any might."""
    if options.keep_unused:
        return None
    labels = [name for name in (options.target, options.group) if name is not None] + list(options.side)
    if reading is None:
        if options.features is None or options.target is None:
            return None
        return Needed((*options.features, *labels), (*labels, *options.label_features))
    if not reading.get("features") or not has_names(reading):
        return None
    recorded = [entry for entry in reading["columns"] if "kind" in entry]
    labels += [entry["name"] for entry in recorded if entry["role"] != "feature" or entry.get("labels")]
    return Needed((*reading["features"], *labels), tuple(labels))


def _as_table(decoded: Decoded, format_name: str, notes: list[str]) -> RawTable:
    columns = [
        pl.Series(name, dtype=pl.Null).clear(decoded.rows) if column is None else column
        for name, column in decoded.columns.items()
    ]
    return RawTable(columns, True, range(1, decoded.rows + 1), {"format": format_name}, decoded.notes + notes, "row")


def _check_options(options: ReadOptions) -> None:
    if options.decimal not in (None, ".", ","):
        raise RiskcertError(f"--decimal takes . or , and not {options.decimal!r}.")
    if options.cells not in (None, AS_WRITTEN, CLEANED):
        raise RiskcertError(f"--cells takes {AS_WRITTEN} or {CLEANED}, and not {options.cells!r}.")
    if options.percent not in (None, "fractions", "points"):
        raise RiskcertError(f"--percent takes fractions or points, and not {options.percent!r}.")
    if options.date_format and "%" not in options.date_format and options.date_format not in (*ORDERS, "serial"):
        raise RiskcertError(f"--date-format takes {', '.join(ORDERS)}, serial or a pattern such as %d/%m/%Y.")
    if options.header not in ("auto", "none") and not isinstance(options.header, int):
        raise RiskcertError(f"--header takes auto, none or a line number, and not {options.header!r}.")


def _known_names(reading: Reading | None) -> list[str] | None:
    if reading is None or reading["kind"] != "table":
        return None
    needed = [entry["name"] for entry in reading["columns"] if entry["role"] == "feature"]
    return needed if has_names(reading) else []


def _read_text(data: bytes, options: ReadOptions, reading: Reading | None) -> RawTable | RawArrays:
    text, encoding, notes = to_utf8(data, options.encoding, options.rules)
    any_format = options.rules.arff_and_libsvm and options.delimiter is None
    table: RawTable | RawArrays
    if any_format and is_arff(text):
        table = read_arff(text)
    elif any_format and is_libsvm(text):
        return read_libsvm(text, reading, sparse=options.cells is not None)
    elif is_json(text):
        table = read_json_lines(text, options)
    else:
        known = _known_names(reading)
        one_column = reading is not None and len(known or ()) == 1 and reading["dialect"].get("delimiter") != " "
        table = to_table(read_delimited(text, options, one_column=one_column), options, known)
    table.dialect["encoding"] = encoding
    table.notes[:0] = notes + _skipped_as_asked(options)
    return table


def _read_zip(data: bytes, options: ReadOptions, reading: Reading | None) -> RawTable | RawArrays:
    archive = open_zip(data)
    names = archive.namelist()
    if any(name.endswith(".npy") for name in names):
        return read_npz(data, options)
    if "xl/workbook.xml" not in map(str.lower, names):
        raise RiskcertError(f"It is a zip of {listed(names) or 'nothing'}, not an npz or xlsx file. Unpack it first.")
    check_xlsx_size(archive, len(data))
    return _read_workbook(data, options, reading)


def _read_workbook(data: bytes, options: ReadOptions, reading: Reading | None) -> RawTable:
    from riskcert.io.sources.workbook import read_workbook

    earlier = reading and reading["dialect"].get("sheet")
    grid = isolation.decode("a workbook", read_workbook, data, options.sheet, earlier, options.rules)
    grid.notes += _skipped_as_asked(options)
    return to_table(grid, options, _known_names(reading))


def _skipped_as_asked(options: ReadOptions) -> list[str]:
    notes = [f"--skip-rows left out the first {counted(options.skip_rows, 'line')}."] if options.skip_rows else []
    return notes + ([f"--skip-lines left out {numbered('line', options.skip_lines)}."] if options.skip_lines else [])


def _read_images(path: Path, options: ReadOptions, reading: Reading | None) -> RawArrays:
    from riskcert.io.sources.images import read_images

    return read_images(path, options, reading)
