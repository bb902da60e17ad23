"""The zip itself. Members are read into memory by their fixed names; nothing is ever unpacked to disk."""

import contextlib
import io
import json
import os
import re
import zipfile
import zlib
from collections.abc import Mapping
from pathlib import Path
from typing import Any, BinaryIO, NoReturn

import numpy as np

from riskcert.errors import ArchiveError

CERTIFICATE, ROWS, TEXTS, PREDICTOR = "certificate.json", "rows.safetensors", "texts.json", "predictor.safetensors"
SEEN = "seen.safetensors"
MOST_BYTES = {CERTIFICATE: 64 << 20, ROWS: 8 << 30, TEXTS: 1 << 30, PREDICTOR: 8 << 30, SEEN: 16 << 20}
# Past the first 64 MiB a member may unpack to at most 100 times its packed size, which stops zip bombs.
_FREE_BYTES, _MOST_RATIO = 64 << 20, 100
MOST_NESTING = 100
_JSON_STRING = re.compile(rb'"[^"\\]*+(?:\\.[^"\\]*+)*+"?', re.DOTALL)


def write_members(file: BinaryIO, members: Mapping[str, bytes]) -> None:
    for name, content in members.items():
        if len(content) > MOST_BYTES[name]:
            raise ArchiveError(
                f"The archive's {name} would pass the limit of {MOST_BYTES[name] >> 20:,} MiB. Lower the prior "
                "fraction or limit the picks, or keep the model with pickle."
            )
    with zipfile.ZipFile(file, "w") as archive:
        for name, content in members.items():
            # A large member is stored as it is, so that it can never look like a zip bomb.
            method = zipfile.ZIP_DEFLATED if len(content) <= _FREE_BYTES else zipfile.ZIP_STORED
            archive.writestr(zipfile.ZipInfo(name), content, method, compresslevel=1)


def is_archive(path: Any) -> bool:
    """Whether this is the path of an archive, and not that of a model's file or anything else."""
    if not (isinstance(path, str | os.PathLike) and Path(path).is_file()):
        return False
    with contextlib.suppress(zipfile.BadZipFile, OSError), zipfile.ZipFile(path) as archive:
        return CERTIFICATE in archive.namelist()
    return False


def read_members(source: str | os.PathLike[str] | io.BytesIO, path: str | os.PathLike[str]) -> dict[str, bytes]:
    """`path` is what errors call it."""
    if not isinstance(source, io.BytesIO) and not Path(source).is_file():
        raise ArchiveError(f"There is no file {path}. Name a .riskcert file written by `riskcert fit` or `save`.")
    try:
        with zipfile.ZipFile(source) as archive:
            entries = archive.infolist()
            names = {entry.filename for entry in entries}
            if len(names) < len(entries) or not {CERTIFICATE} <= names <= MOST_BYTES.keys():
                raise ArchiveError(
                    f"{path} is a zip, but not a riskcert archive, which holds only {', '.join(MOST_BYTES)}. "
                    "Name a file written by `riskcert fit` or `save`; one from a newer riskcert needs an upgrade."
                )
            size = len(source.getvalue()) if isinstance(source, io.BytesIO) else Path(source).stat().st_size
            for entry in entries:
                _check_size(path, entry, size)
            return {entry.filename: _read(archive, entry) for entry in entries}
    except ArchiveError:
        raise
    except (zipfile.BadZipFile, zlib.error, EOFError, OSError, RuntimeError, ValueError, OverflowError) as error:
        raise ArchiveError(
            f"{path} is not a riskcert archive, or is cut short or damaged ({error}). Get a whole copy of it."
        ) from error


def _check_size(path: str | os.PathLike[str], entry: zipfile.ZipInfo, archive_size: int) -> None:
    limit = min(MOST_BYTES[entry.filename], max(_FREE_BYTES, _MOST_RATIO * min(entry.compress_size, archive_size)))
    if entry.file_size > limit:
        raise ArchiveError(
            f"{path} is refused: its {entry.filename} unpacks to {entry.file_size >> 20:,} MiB, past the limit of "
            f"{limit >> 20:,} MiB. riskcert writes no such file; get the original."
        )
    if entry.compress_type not in (zipfile.ZIP_STORED, zipfile.ZIP_DEFLATED):
        raise ArchiveError(f"{path} was repacked with a method other than deflate. Get the original.")


def _read(archive: zipfile.ZipFile, entry: zipfile.ZipInfo) -> bytes:
    with archive.open(entry) as member:
        # Asking for the stated size keeps a member that lies about it from being inflated any further.
        return member.read(entry.file_size + 1)


def parse_json(content: bytes, name: str) -> Any:
    marks = np.frombuffer(_JSON_STRING.sub(b"", content).translate(None, _NOT_BRACKETS), dtype=np.uint8)
    if len(marks) and np.cumsum(np.where(np.isin(marks, list(b"[{")), 1, -1), dtype=np.int32).max() > MOST_NESTING:
        raise ArchiveError(f"The archive's {name} is nested more than {MOST_NESTING} deep. Get the original file.")
    try:
        return json.loads(content.decode(), parse_constant=_refuse, parse_float=_finite, object_pairs_hook=_no_repeats)
    except ValueError as error:
        raise ArchiveError(f"The archive's {name} is not valid JSON ({error}). Get a whole copy of the file.") from None


_NOT_BRACKETS = bytes(set(range(256)) - set(b"[]{}"))


def _refuse(text: str) -> NoReturn:
    raise ValueError(f"{text} is not a finite number")


def _finite(text: str) -> float:
    return value if abs(value := float(text)) != float("inf") else _refuse(text)


def _no_repeats(pairs: list[tuple[str, Any]]) -> dict[str, Any]:
    # With a key given twice, a person could read one bound while the verifier checks another.
    if len(fields := dict(pairs)) < len(pairs):
        raise ValueError("a key is repeated")
    return fields
