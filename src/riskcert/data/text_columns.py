"""How the text in a trained model's columns is read, whether it comes from a file, a frame or a dict.

A text cell loses its outer spaces, and words such as "NA" stand for a missing value. But the rules must leave every
certified row as it was, or the model that is served would not be the one that was certified. So each column records
where its own training cells depart from them. Like the kind of a column, that record is part of the task.
"""

import unicodedata
from collections.abc import Collection, Iterable
from dataclasses import dataclass
from typing import Any

import numpy as np

from riskcert.data.columns import plain_column
from riskcert.data.layout import Layout
from riskcert.data.rows import RowSource, is_polars

MISSING_TO_PANDAS = frozenset({
    "", "#N/A", "#N/A N/A", "#NA", "-1.#IND", "-1.#QNAN", "-NaN", "-nan", "1.#IND", "1.#QNAN", "<NA>", "N/A", "NA",
    "NULL", "NaN", "None", "n/a", "nan", "null",
})  # fmt: skip
MISSING_TEXT = frozenset({"", "?", "NA", "N/A", "n/a", "NaN", "nan", "NULL", "null", "<NA>", "#N/A", "\\N", "NaT"})
TIDY, AS_WRITTEN, NUMBERS, MIXED = "tidy", "as written", "numbers", "mixed"


@dataclass(frozen=True)
class TextColumn:
    name: str | int
    cells: str = TIDY  # as written, if some had outer spaces; a pandas column of objects may hold numbers, or a mixture
    words: tuple[str, ...] = ()  # values of the column that elsewhere mark a missing value, such as "NA" for Namibia
    codes: bool = False  # whether it has values such as "007", which a number cannot stand for
    blank: bool = False  # whether its missing values were all written as ""
    varied: bool = False  # whether most rows have a value of their own, as with names or addresses

    def read(self, cell: str | None, markers: Collection[str]) -> str | None:
        text = cell if cell is None or self.cells == AS_WRITTEN else tidy(cell)
        is_missing = text is None or (text in markers and text not in self.words)
        return ("" if self.blank else None) if is_missing else text


def tidy(cell: str) -> str:
    text = cell.strip()
    if text.isascii() and "\r" not in text:
        return text
    return unicodedata.normalize("NFC", text).replace("\r\n", "\n").replace("\r", "\n").replace("\u00a0", " ")


def spelled(number: float) -> str:
    """The shortest text for a number, and 3 for 3.0."""
    return repr(number).removesuffix(".0")


def text_columns_of(X: Any, layout: Layout, markers: Iterable[str] = ()) -> tuple[TextColumn, ...] | None:
    """The record for rows in this layout. `markers` are the user's own words for a missing value."""
    if isinstance(X, RowSource):
        return None
    special, found = {*MISSING_TO_PANDAS, *MISSING_TEXT, *markers}, []
    for at, column in enumerate(layout.columns):
        if column.kind != "text":
            continue
        values = X.to_series(at).unique().to_numpy() if is_polars(X) else plain_column(X, at)
        cells = [*values.tolist(), *(column.levels or ())]
        if values.dtype.kind == "f" and not np.isnan(values).all():
            found.append(TextColumn(column.name, NUMBERS))
        elif values.dtype.kind != "f" and not set(map(type, cells)) <= {str, type(None)}:
            found.append(TextColumn(column.name, MIXED))
        else:
            texts = {cell for cell in set(cells) if isinstance(cell, str)}
            kind = TIDY if all(text == tidy(text) for text in texts) else AS_WRITTEN
            filled = len(X) - (X.to_series(at).null_count() if is_polars(X) else cells.count(None))
            varied = 2 * len(texts) > filled
            words, blank = tuple(sorted(texts & special)), "" in texts and None not in cells
            found.append(TextColumn(column.name, kind, words, any(map(_is_code, texts)), blank, varied))
    return tuple(found)


def _is_code(text: str) -> bool:
    if not text.strip()[-1:].isdigit():
        return False
    try:
        return spelled(float(text)) != text
    except ValueError:
        return False
