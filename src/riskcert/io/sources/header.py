"""Find a grid's header, if it has one, and the row where its data start."""

import re
from collections.abc import Collection
from itertools import pairwise

import numpy as np
import polars as pl

from riskcert.io.sources.names import PLAIN_TARGETS, name_key
from riskcert.io.sources.numbers import MISSING_NUMBER, UNITS
from riskcert.io.sources.rules import ReadingRules

SAMPLE_ROWS = 200
_MOST_TITLE_ROWS = 60
# Numbers, dates, times and truth values: what a column's name is unlikely to be.
_VALUE = re.compile(
    r"[-+−(]?[$€£¥]?\s?[-+−]?[.,]?\d[\d\s.,:/'+TZ-]*(e[-+]?\d+)?\)?(\s?[%$€£¥]|\s[^\d\s]{1,8})?|true|false|[-+]?inf",
    re.IGNORECASE,
)

Row = tuple[str | None, ...]


class HeaderFinder:
    """Judges the first rows of a grid by how they differ from the rows below. The grid has no blank rows."""

    def __init__(self, cells: pl.DataFrame, lines: np.ndarray, widths: np.ndarray, rules: ReadingRules) -> None:
        self.cells, self.lines, self.widths, self.rules = cells, lines, widths, rules
        sample = max(20, min(SAMPLE_ROWS, 200_000 // cells.width))
        self.rows: list[Row] = cells.head(sample).rows()
        self.filled = [sum(cell is not None for cell in row) for row in self.rows]
        half = len(self.rows) // 2
        self.width = int(np.sort(widths[half : len(self.rows)])[(len(self.rows) - half) // 2])
        below = [[cell for cell in column if cell is not None] for column in zip(*self.rows[half:], strict=True)]
        self.used = max(1, sum(bool(column) for column in below[: self.width]))
        self.value_columns = [at for at, column in enumerate(below) if _mostly_values(column[-25:])]

    def find(self, known: Collection[str] | None) -> tuple[int | None, int]:
        """The header's row and the first row of data.

        `known` holds the names that are expected: none if no header is, and None if nothing is known.
        """
        top = range(min(len(self.rows), _MOST_TITLE_ROWS))
        header = self._by_names(top, known) if known else None
        if header is None:
            header = self._by_contrast(top)
        if header is None:
            first = next((at for at in top if not self._is_title(at)), 0)
            if not self._is_header(first, expected=known is None or bool(known)):
                return None, first
            header = first
        return header, self.data_start(header)

    def data_start(self, header: int) -> int:
        start = header + 1
        while start < len(self.rows) - 1 and self._is_annotation(self.rows[start]):
            start += 1
        return start

    def _by_names(self, top: range, known: Collection[str]) -> int | None:
        keys = {name_key(name) for name in known}
        hits = [len(keys & {name_key(cell) for cell in self.rows[at] if cell}) for at in top]
        best = int(np.argmax(hits))
        numbers_only = all(_is_value(key) for key in keys)  # a row of data can hold such names
        return best if 2 * hits[best] > len(keys) and not numbers_only else None

    def _by_contrast(self, top: range) -> int | None:
        """The fullest of the leading rows that have words where the rows below have values."""
        best = None
        for at in top:
            words, values = self._words_and_values(at)
            full = 2 * self.filled[at] > self.used and not self._is_comment(at)
            if full and words > values:
                best = at if best is None or self._replaces(at, best) else best
            elif best is not None and (values or full) and self.widths[at] == self.width:
                break
            elif full and values and self.widths[at] == self.width and not self._is_detail(at):
                return None
        return best

    def _replaces(self, at: int, above: int) -> bool:
        """Whether a row of words is a better header than one above it."""
        if self._is_annotation(self.rows[at]) or self.widths[at] > self.width + 1:
            return False
        after_gap = self.lines[at] > self.lines[at - 1] + 1
        return bool(
            self.filled[at] > self.filled[above]
            or (after_gap and self.filled[at] == self.filled[above])
            or (self.widths[at] == self.width and self.widths[above] not in (self.width, self.width - 1))
            or (_names_a_target(self.rows[at]) and not _names_a_target(self.rows[above]))
        )

    def _words_and_values(self, at: int) -> tuple[int, int]:
        cells = [cell for column in self.value_columns if (cell := self.rows[at][column])]
        values = sum(map(_is_value, cells))
        return sum(cell not in MISSING_NUMBER for cell in cells) - values, values

    def _is_comment(self, at: int) -> bool:
        return (self.rows[at][0] or "").startswith(("#", "```")) and self.widths[at] != self.width

    def _is_detail(self, at: int) -> bool:
        """Whether a row that could be data is one of a few pairs such as "Exported:, 2024-01-31" above a table."""
        gap_follows = bool((np.diff(self.lines[at : at + 6]) > 1).any())
        return self.filled[at] <= 2 and (gap_follows or (self.rows[at][0] or "").endswith(":"))

    def _is_title(self, at: int) -> bool:
        if self._is_comment(at):
            return True
        words, values = self._words_and_values(at)
        if self.widths[at] == self.width:
            sparse = self.used > 1 and (self.filled[at] == 1 or 2 * self.filled[at] < self.used)
            return sparse and not values and not self._recurs(at)
        sparse = 2 * self.filled[at] <= self.used
        return (words > values or not values or self._is_detail(at)) and (sparse or bool(words))

    def _recurs(self, at: int) -> bool:
        """Whether a word in this row is also a category in the rows below."""
        words = [(column, cell) for column, cell in enumerate(self.rows[at]) if cell and not _is_value(cell)]
        return any(sum(row[column] == cell for row in self.rows[at + 1 :]) > 2 for column, cell in words)

    def _is_header(self, at: int, *, expected: bool) -> bool:
        """For a row that has no more words than values above the columns of values."""
        row = self.rows[at]
        if len(self.rows) == at + 1:
            return expected and not any(_is_value(cell) for cell in row if cell)
        words, values = self._words_and_values(at)
        if values and self._counts_up(at, words):
            return True
        if values and not _names_a_target(row):
            return words >= values and not self._recurs(at)
        # A name does not come back among the values below it, and a category does.
        body = self.cells.slice(at + 1, 20_000)
        repeats = body.select(pl.all_horizontal(pl.nth(i).eq_missing(cell) for i, cell in enumerate(row))).to_series()
        if 50 * repeats.sum() < len(repeats):  # files joined with their headers
            body = body.filter(~repeats)
        votes = [
            not (column == cell).any()
            for cell, column in zip(row, body, strict=True)
            if cell and not _is_value(cell) and 3 * column.n_unique() <= len(column)
        ]
        if self.value_columns and not values and not words:  # only missing values stand above the numbers
            return False
        return 2 * sum(votes) > len(votes) if votes else expected

    def _counts_up(self, at: int, words: int) -> bool:
        """Whether the names are 0, 1, 2... or years, above rows that are nothing like that."""

        def run(row: Row) -> int:
            cells = [cell for cell in row if cell and _is_value(cell)]
            whole = all(cell.isascii() and cell.isdigit() and len(cell) < 7 for cell in cells)
            return len(cells) if whole and all(int(b) - int(a) == 1 for a, b in pairwise(cells)) else 0

        def years(row: Row) -> bool:
            cells = [cell for cell in row if cell and _is_value(cell)]
            rising = len(cells) >= 3 and all(a < b for a, b in pairwise(cells))
            return rising and all(re.fullmatch(r"(19|20)\d\d", cell) for cell in cells)

        if years(self.rows[at]):
            return not any(re.fullmatch(r"(19|20)\d\d", cell or "") for cell in self.rows[at + 1])
        length = run(self.rows[at])
        below = [row[column] or "" for row in self.rows[at + 1 : at + 6] for column in self.value_columns]
        fractions = sum("." in cell or "," in cell for cell in below) > len(below) / 2
        return not run(self.rows[at + 1]) and (length >= 6 or (length >= 2 and (fractions or words > 0)))

    def _is_annotation(self, row: Row) -> bool:
        """Whether a row holds units, or is a rule of dashes."""
        cells = [cell for cell in row if cell]
        if len(row) > 1 and all(re.fullmatch(r"-|[-=:+]{3,}", cell) for cell in cells):
            return True
        over_values = [cell for column in self.value_columns if (cell := row[column]) and cell not in MISSING_NUMBER]
        units = sum(cell in UNITS or bool(re.fullmatch(r"[\[(]\D.*[\])]|\D{1,4}/\w{1,4}", cell)) for cell in cells)
        unitless = cells.count("-") if self.rules.dashes_among_units else 0
        return bool(over_values) and not any(map(_is_value, over_values)) and 2 * units > len(cells) - unitless


def _is_value(cell: str) -> bool:
    return len(cell) < 64 and _VALUE.fullmatch(cell) is not None


def _names_a_target(row: Row) -> bool:
    return any(name_key(cell) in PLAIN_TARGETS for cell in row if cell and len(cell) > 1)


def _mostly_values(cells: list[str]) -> bool:
    present = [cell for cell in cells if cell not in MISSING_NUMBER]
    return bool(present) and sum(map(_is_value, present)) >= 0.8 * len(present)
