"""Write CSV that a spreadsheet cannot mistake for formulas."""

import csv
import io
import math
import re
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from riskcert.errors import RiskcertError

_HARMLESS = re.compile(r"[-+]?([0-9]+\.?[0-9]*|\.[0-9]+)([eE][-+]?[0-9]+)?%?|[-+]+|\+/-")  # numbers and bare signs
# A spreadsheet that splits on semicolons or tabs starts a new cell after them, whatever the quotes say.
_FORMULA_START = re.compile(r'(?:^|(?<=[;\t\r\n]))(?=[\s"\x00\ufeff]{0,64}[-=+@＝＋－＠])')


def csv_text(
    columns: Mapping[str, Sequence[Any] | np.ndarray], *, escape_formulas: bool = True, header: bool = True
) -> str:
    """Write columns as CSV.

    Parameters
    ----------
    columns : mapping of str to sequence
        The columns by name. None and NaN are written as empty cells.
    escape_formulas : bool
        Put an apostrophe before text that a spreadsheet would run as a formula.
    header : bool
        Begin with the names.

    Returns
    -------
    str
        The header and the rows.

    Raises
    ------
    RiskcertError
        If the columns differ in length.

    Examples
    --------
    >>> csv_text({"label": ["+", "=1+1"]}).split()
    ['label', '+', "'=1+1"]
    """
    cell = _escaped if escape_formulas else _cell
    if len({len(values) for values in columns.values()}) > 1:
        raise RiskcertError("The columns of a CSV file must all have the same length.")
    out = io.StringIO()
    writer = csv.writer(out, lineterminator="\n")
    writer.writerows([map(cell, columns)] * header)
    plain = (values.tolist() if isinstance(values, np.ndarray) else values for values in columns.values())
    writer.writerows(zip(*(map(cell, values) for values in plain), strict=True))
    return out.getvalue()


def _cell(value: Any) -> str:
    if value is None or (isinstance(value, float | np.floating) and math.isnan(value)):
        return ""
    return str(value).replace("\r\n", "\n").replace("\r", "\n")


def _escaped(value: Any) -> str:
    text = _cell(value)
    return text if _HARMLESS.fullmatch(text) else _FORMULA_START.sub("'", text)
