"""Limits, and seeded fuzzing: whatever the bytes, only our own error comes out."""

import contextlib
import gzip
import io
import os
import struct
import subprocess
import sys
import zipfile
import zlib
from pathlib import Path

import numpy as np
import polars as pl
import pytest
import xlsxwriter
from hypothesis import given, settings
from hypothesis import strategies as st
from PIL import Image

from riskcert.errors import RiskcertError
from riskcert.io.sources import ReadOptions, isolation, limits, read_dataset, read_like, reading_for_columns

READINGS = [reading_for_columns([("a", "number"), ("b", "text")]), reading_for_columns(None, shape=(2,))]
CELLS = [
    *("", " ", "a", "b", "y", "label", "1", "0", "-2.5", "1,5", "1.234", "007", "1e999", "٣", "?", "NA", "true", "é"),
    *('"', '""', '"a,b"', "#", "# a", "2024-01-31", "1/2/2024", "99/99/99", "12:30", "5 kg", "kg", "Total", "---"),
    *("^a.*$", "*", "{}", '{"a":1}', "sep=;", "\0", "\r", "\t"),
]
OPTIONS = st.builds(
    ReadOptions,
    target=st.sampled_from([None, None, "0", "a"]),
    header=st.sampled_from(["auto", "auto", "auto", "none", 2]),
    skip_rows=st.sampled_from([0, 0, 1]),
    decimal=st.sampled_from([None, None, ","]),
    date_format=st.sampled_from([None, None, "day-first", "%Y%", "%d/%m/%Y"]),
)


def written(write):
    write(buffer := io.BytesIO())
    return buffer.getvalue()


def zipped(**members):
    def write(buffer):
        with zipfile.ZipFile(buffer, "w", zipfile.ZIP_DEFLATED) as archive:
            for name, data in members.items():
                archive.writestr(f"{name}.npy", data)

    return written(write)


FRAME = pl.DataFrame({"a": [1.5, 2.5], "b": ["u", "v"], "y": [0, 1]})
NPY = written(lambda buffer: np.save(buffer, np.ones((2, 2))))
NPY_LABELS = written(lambda buffer: np.save(buffer, np.array(["u", "v"])))
SAMPLES = {
    "csv": FRAME.write_csv().encode(),
    "gzip": gzip.compress(FRAME.write_csv().encode(), mtime=0),
    "json": FRAME.write_ndjson().encode(),
    "idx": b"\0\0\x08\x03" + struct.pack(">3I", 2, 1, 2) + b"abcd",
    "npz": zipped(X=NPY, y=NPY_LABELS),
    "png": written(lambda buffer: Image.new("L", (2, 1)).save(buffer, "PNG")),
}
EDITS = st.lists(st.tuples(st.integers(0, 999), st.integers(0, 2), st.binary(max_size=2)), min_size=1, max_size=3)


def edited(data, edits):
    for at, removed, added in edits:
        at %= len(data) + 1
        data = data[:at] + added + data[at + removed :]
    return data


@pytest.fixture(scope="module")
def attempt(tmp_path_factory):
    path = tmp_path_factory.mktemp("fuzz") / "data"

    def attempt(data, options=None):
        path.write_bytes(data)
        for reading in READINGS:
            with contextlib.suppress(RiskcertError):
                assert len(read_like(path, reading, options or ReadOptions(), labelled=False).X)
        try:
            dataset = read_dataset(path, options or ReadOptions())
        except RiskcertError:
            return
        assert len(dataset.X) == len(dataset.y) > 0
        # Whatever was read for training must be read the same for verifying.
        again = read_like(path, dataset.reading, labelled=True)
        assert again.y.tolist() == dataset.y.tolist()
        assert again.X.equals(dataset.X) if dataset.kind == "table" else again.X.tobytes() == dataset.X.tobytes()

    return attempt


@st.composite
def tables(draw):
    width, delimiter = draw(st.integers(1, 4)), draw(st.sampled_from(",;\t "))
    cell = st.sampled_from(CELLS)
    rows = draw(st.lists(st.lists(cell, min_size=width, max_size=width) | st.lists(cell, max_size=5), max_size=4))
    body = draw(st.lists(st.lists(cell, min_size=width, max_size=width), max_size=2)) * draw(st.sampled_from([1, 12]))
    return "\n".join(delimiter.join(row) for row in rows + body).encode()


@settings(max_examples=120)
@given(tables(), OPTIONS)
def test_fuzzed_tables(attempt, data, options):
    attempt(data, options)


@pytest.mark.parametrize("name", SAMPLES)
@given(edits=EDITS)
def test_fuzzed_files(attempt, name, edits):
    attempt(edited(SAMPLES[name], edits))


@given(EDITS, EDITS)
def test_fuzzed_arrays_in_a_sound_zip(attempt, first, second):
    attempt(zipped(X=edited(NPY, first), y=NPY_LABELS))
    attempt(zipped(X=NPY, y=edited(NPY_LABELS, second)))


@pytest.mark.parametrize(
    ("limit", "value", "message"),
    [("MAX_ROWS", 1, "rows"), ("MAX_COLUMNS", 2, "columns"), ("MAX_CELLS", 5, "cells"), ("MAX_CELL_BYTES", 0, "cell")],
)
@pytest.mark.parametrize("write", [FRAME.write_csv, FRAME.write_parquet, FRAME.write_ndjson, FRAME.write_excel])
def test_each_table_format_keeps_to_the_limits(limit, value, message, write, monkeypatch, read):
    monkeypatch.setattr(limits, limit, value)
    monkeypatch.setattr(isolation, "decode", lambda what, decoder, *arguments: decoder(*arguments))  # sees the patch
    with pytest.raises(RiskcertError, match=f"{message}.*limit"):
        read(written(write))


def far_corner(buffer):
    with xlsxwriter.Workbook(buffer) as book:
        sheet = book.add_worksheet()
        sheet.write("A1", 1)
        sheet.write("XFD1048576", 1)


def one_long_string_everywhere(buffer):
    with xlsxwriter.Workbook(buffer) as book:
        book.add_worksheet().write_column(0, 0, ["x" * 32_000] * 6_000)


def one_long_text_in_parquet(dtype):
    text = pl.Series(["x" * 100_000], dtype=dtype)
    return written(pl.DataFrame({"a": text.gather([0] * 3_000), "y": 1}).write_parquet)


def png_of_size(side):
    header = b"IHDR" + struct.pack(">2I5B", side, side, 8, 0, 0, 0, 0)
    return SAMPLES["png"][:12] + header + struct.pack(">I", zlib.crc32(header)) + SAMPLES["png"][33:]


CAPPED = """
import resource, sys
from riskcert.errors import RiskcertError
from riskcert.io.sources import read_dataset
resource.setrlimit(resource.RLIMIT_CPU, (20, 20))
resource.setrlimit(resource.RLIMIT_DATA, (1 << 30, 1 << 30))
for path in sys.argv[1:]:
    try:
        read_dataset(path)
    except RiskcertError as error:
        print(error)
"""


@pytest.mark.skipif(sys.platform != "linux", reason="needs Linux's resource limits")
def test_small_files_that_claim_to_be_huge_are_refused_under_a_cap(save, monkeypatch):
    claims_more = bytearray(SAMPLES["npz"])
    struct.pack_into("<I", claims_more, claims_more.index(b"PK\x01\x02") + 24, 3 << 30)
    bombs = [
        (gzip.compress(bytes(1 << 22)) * 100, "times its size"),
        (bytes(claims_more), "times its size"),
        (zipped(X=NPY.replace(b"(2, 2), }" + b" " * 10, b"(999999, 999999), }")), "claims more"),
        (b"\0\0\x08\x03" + b"\xff" * 12, "header gives the shape"),
        (written(far_corner), "limit"),
        (written(one_long_string_everywhere), "times its size"),
        (written(pl.LazyFrame().select(a=pl.repeat(None, limits.MAX_ROWS + 1)).sink_parquet), "rows"),
        (one_long_text_in_parquet(pl.Categorical), "times its size"),
        (one_long_text_in_parquet(pl.String), "times its size"),
        (png_of_size(9_000), "pixels"),
        (png_of_size(90_000), "pixels"),
        (b"," * 2_000_000 + b"\n1\n", "columns"),
        (b"1,2\n" * 10_000 + b"," * 50_000, "empty space"),
        (b"a,y\n" + b"x" * 2_000_000 + b",1\n", "A cell on line 2"),
        (b"".join(b'{"k%d":1}\n' % key for key in range(30_000)), "empty space"),
        (b'{"a":' * 100_000, "nested too deeply"),
    ]
    monkeypatch.setenv("POLARS_MAX_THREADS", "1")  # each thread's stack counts against the cap
    monkeypatch.setenv("OPENBLAS_NUM_THREADS", "1")
    paths = [save(data, str(at)) for at, (data, _) in enumerate(bombs)]
    result = subprocess.run([sys.executable, "-c", CAPPED, *paths], capture_output=True, text=True, check=True)
    for line, (_, message) in zip(result.stdout.splitlines(), bombs, strict=True):
        assert message in line


def test_a_native_decoder_can_neither_end_the_process_nor_print(capfd):
    # A page of this file makes polars ask for 2⁶¹ bytes.
    with pytest.raises(RiskcertError, match=r"damaged-page\.parquet: It cannot be read as Parquet"):
        read_dataset(Path(__file__).with_name("damaged-page.parquet"))
    with pytest.raises(RiskcertError, match="cannot be read as a table: it is damaged"):
        isolation.decode("a table", os.abort)
    assert isolation.decode("a table", os.write, 1, b"noise") == 5
    assert capfd.readouterr() == ("", "")


def test_a_native_decoder_imports_nothing_from_the_working_folder(read, save, tmp_path, monkeypatch):
    save("raise SystemExit(1)", "polars.py")
    monkeypatch.chdir(tmp_path)
    assert read(written(FRAME.write_parquet)).y.tolist() == [0, 1]


def test_a_large_gzip_within_the_limits_is_read_whole(read, monkeypatch):
    monkeypatch.setattr(limits, "FREE_BYTES", 4)
    assert read(SAMPLES["gzip"]).y.tolist() == [0, 1]


def test_a_path_that_is_not_data(tmp_path):
    with pytest.raises(RiskcertError, match="No such file"):
        read_dataset(tmp_path / "absent.csv")
    with pytest.raises(RiskcertError, match="This one is empty"):
        read_dataset(tmp_path)
