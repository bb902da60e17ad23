"""Write CSV that a spreadsheet cannot mistake for formulas."""

import csv
import io
import math
import re
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from riskcert.errors import RiskcertError

_NUMBER = re.compile(r"[-+]?([0-9]+\.?[0-9]*|\.[0-9]+)([eE][-+]?[0-9]+)?")
# A spreadsheet that splits on semicolons or tabs starts a new cell after them, whatever the quotes say.
_FORMULA_START = re.compile(r'(?:^|(?<=[;\t\r\n]))(?=[\s"\x00\ufeff]{0,64}[-=+@＝＋－＠])')


def csv_text(columns: Mapping[str, Sequence[Any] | np.ndarray]) -> str:
    """Columns of equal length as CSV. Text that would start a formula gets an apostrophe before it."""
    if len({len(values) for values in columns.values()}) > 1:
        raise RiskcertError("The columns of a CSV file must all have the same length.")
    out = io.StringIO()
    writer = csv.writer(out, lineterminator="\n")
    writer.writerow(map(_cell, columns))
    plain = (values.tolist() if isinstance(values, np.ndarray) else values for values in columns.values())
    writer.writerows(zip(*(map(_cell, values) for values in plain), strict=True))
    return out.getvalue()


def _cell(value: Any) -> str:
    if value is None or (isinstance(value, float | np.floating) and math.isnan(value)):
        return ""
    text = str(value).replace("\r\n", "\n").replace("\r", "\n")
    return text if _NUMBER.fullmatch(text) else _FORMULA_START.sub("'", text)
