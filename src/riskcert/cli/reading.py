"""The flags that say how to read a data file, shared by every command that reads one."""

import argparse
import dataclasses
from typing import TYPE_CHECKING, Any

from riskcert.cli.flags import Purpose, flag, under
from riskcert.cli.sampling import SAMPLING_FLAGS

if TYPE_CHECKING:
    from riskcert.io.sources import ReadOptions

# The cells of a finished model have a flag, but it must not change how other columns are read.
_WITHOUT_A_FLAG = (
    "cells", "side", "features", "label_features", "not_features", "keep_unused", "labelled", "in_pieces", "rules",
)  # fmt: skip


def read_options(arguments: argparse.Namespace) -> "ReadOptions":
    from riskcert.io.sources import ReadOptions  # loads polars, which --help should not wait for

    flags = [field.name for field in dataclasses.fields(ReadOptions) if field.name not in _WITHOUT_A_FLAG]
    given = {name: getattr(arguments, name, None) for name in flags}
    return ReadOptions(**{name: _frozen(value) for name, value in given.items() if value is not None})


def _frozen(value: Any) -> Any:
    return tuple(map(_frozen, value)) if isinstance(value, list) else value


def _count(text: str) -> int:
    if not (text.isascii() and text.isdigit() and len(text) < 10):
        raise argparse.ArgumentTypeError(f"{text!r} is not a whole number of 0 or more")
    return int(text)


def _header(text: str) -> str | int:
    return text.lower() if text.lower() in ("auto", "none") else _count(text)


READING_FLAGS = under(
    Purpose.READING,
    flag("--target COL", "the column of true labels or amounts: a name, or a position (0 is the first, -1 the last)"),
    flag("--sheet NAME", "which sheet of a workbook to read: its name, or its number counted from 1"),
    flag("--delimiter CHAR", "what separates the columns: a character, or the word tab or space"),
    flag("--decimal MARK", "the decimal mark, which is . or ,", choices=[".", ","]),
    flag("--encoding NAME", "the text encoding, such as utf-8, cp1251 or shift_jis"),
    flag("--no-quotes", "read quotation marks as ordinary characters"),
    flag("--header LINE", "the number of the line that holds the column names, or none", type=_header),
    flag("--skip-rows N", "leave out the first N lines", type=_count),
    flag("--skip-lines LINE...", "leave out the lines with these numbers", type=_count),
    flag("--missing TEXT...", "the words that mark a missing value, in place of ? and NA"),
    flag("--date-format FORMAT", "how dates are written: day-first, month-first, year-first, serial or like %d/%m/%Y"),
    flag("--percent", "whether 5% is read as 0.05 or as 5 among plain numbers", choices=["fractions", "points"]),
    flag(
        "--cells",
        "whether a model file gets cells as pandas reads them, or cleaned of outer spaces and units",
        choices=["as-written", "cleaned"],
    ),
    flag("--label-map OLD NEW", "read the label OLD as NEW; may be repeated", action="append"),
)
# These also define what is learned, so a command that opens an archive finds them recorded there.
FIRST_READING_FLAGS = [
    *READING_FLAGS,
    *SAMPLING_FLAGS,
    *under(
        Purpose.COLUMNS,
        flag("--drop COL...", "columns that the model must not use, such as a customer's number"),
        flag("--classes LABEL...", "keep only the rows with these labels"),
        flag("--text COL...", "read these columns as text or categories"),
        flag("--number COL...", "read these columns as numbers"),
        flag("--image-size WIDTH HEIGHT", "scale every image to this size, in pixels", type=_count),
    ),
]
