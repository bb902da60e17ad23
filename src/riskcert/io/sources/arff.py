"""Read Weka's ARFF with SciPy."""

import io
import re

import numpy as np
import polars as pl

from riskcert.errors import RiskcertError
from riskcert.io.sources import limits
from riskcert.io.sources.files import damaged
from riskcert.io.sources.names import tidy_names
from riskcert.io.sources.raw import RawTable

_FIELD = re.compile(r"""(?<![^,\s])['"](.*?)['"](?![^,\s])|[ \t]*+,[ \t]*+""")


def is_arff(text: bytes) -> bool:
    return re.match(rb"(?i)(?:\s++|%.*+)*+@relation\s", text) is not None


def read_arff(text: bytes) -> RawTable:
    from scipy.io import arff

    attributes = re.findall(rb"(?im)^\s*@attribute\s.*", text)
    rows = text.count(b"\n")
    limits.check_padding(rows, len(attributes), len(text))
    if any(re.search(rb"(?i)\s(string|relational)\s*$", line) for line in attributes) or re.search(rb"\n\s*\{", text):
        raise RiskcertError("It is ARFF with strings, relations or sparse rows, which are not read. Save it as CSV.")
    limits.check_unpacked(rows * sum(max(map(len, line.split(b","))) for line in attributes), len(text))
    with damaged("ARFF"):
        # SciPy holds nominal values as ASCII, and allows no indent.
        escaped = text.decode().replace("\\", "\\\\").encode("ascii", "backslashreplace").decode()
        header, rows_text = re.split(r"(?im)^@data\b", re.sub(r"(?m)^[ \t]+", "", escaped), maxsplit=1)
        # It also takes the quotes and spacing of the first row for those of all, so they are made alike.
        alike = _FIELD.sub(lambda match: "," if match[1] is None else f'"{match[1]}"', rows_text)
        records, described = arff.loadarff(io.StringIO(f"{header}@data{alike}"))
        notes: list[str] = []
        names = tidy_names([_unescaped(name.encode()).strip('"') for name in described.names()], notes)
        columns = [_column(records[field]).alias(name) for field, name in zip(described.names(), names, strict=True)]
    if not len(records):
        raise RiskcertError("It has no rows of data. Check the export that wrote it.")
    return RawTable(columns, True, range(1, len(records) + 1), {"format": "arff"}, notes, "row")


def _unescaped(text: bytes) -> str:
    return text.decode("unicode_escape")


def _column(values: np.ndarray) -> pl.Series:
    if values.dtype.kind == "M":
        return pl.Series(values.astype("datetime64[us]"))
    if values.dtype.kind == "f":
        return pl.Series(np.ascontiguousarray(values))
    distinct, codes = np.unique(values, return_inverse=True)
    return pl.Series([None if cell == b"?" else _unescaped(cell) for cell in distinct], dtype=pl.String).gather(codes)
