"""The flags that say how to read a data file, shared by every command that reads one."""

import argparse
import dataclasses
from typing import TYPE_CHECKING, Any

from riskcert.cli.sampling import add_sampling_arguments

if TYPE_CHECKING:
    from riskcert.io.sources import ReadOptions

# The cells of a finished model have a flag, but it must not change how other columns are read.
_WITHOUT_A_FLAG = ("cells", "side", "features", "label_features", "not_features", "keep_unused", "labelled", "rules")


def add_reading_arguments(parser: argparse.ArgumentParser, *, task: bool) -> None:
    """`task` adds the flags that define what is learned, which a saved model already records."""
    add = parser.add_argument
    add("--target", metavar="COL", help="the column to predict: a name, or a position (0 is the first, -1 the last)")
    if task:
        add("--drop", metavar="COL", nargs="+", action="extend", help="columns to leave out")
        add("--classes", metavar="LABEL", nargs="+", action="extend", help="keep only the rows with these labels")
        add_sampling_arguments(parser)

    add = parser.add_argument_group(
        "reading the file", "Found from the file; a message says when one is needed."
    ).add_argument
    add("--sheet", metavar="NAME", help="the sheet of a workbook: a name, or a number from 1")
    add("--delimiter", metavar="CHAR", help="a character, tab or space")
    add("--decimal", metavar="MARK", choices=[".", ","], help="the decimal mark: . or ,")
    add("--encoding", metavar="NAME", help="such as utf-8, cp1251 or shift_jis")
    add("--no-quotes", action="store_true", help="read quotes as ordinary characters")
    add("--header", metavar="LINE", type=_header, help="the header's line number, or none")
    add("--skip-rows", metavar="N", type=_count, help="leave out the first N lines")
    add("--skip-lines", metavar="LINE", type=_count, nargs="+", action="extend", help="leave out these lines")
    add(
        "--missing", metavar="TEXT", nargs="+", action="extend", help="what marks a missing value, in place of ? and NA"
    )
    add("--date-format", metavar="FORMAT", help="day-first, month-first, year-first, serial, or such as %%d/%%m/%%Y")
    add("--percent", choices=["fractions", "points"], help="whether 5%% is 0.05 or 5 where it is a plain number")
    add(
        "--cells",
        choices=["as-written", "cleaned"],
        help="whether a model file gets cells with their outer spaces and units, as pandas reads them, or without",
    )
    add("--label-map", metavar=("OLD", "NEW"), nargs=2, action="append", help="rename a label; may be repeated")
    if task:
        add("--text", metavar="COL", nargs="+", action="extend", help="read these columns as text or categories")
        add("--number", metavar="COL", nargs="+", action="extend", help="read these columns as numbers")
        add("--image-size", metavar=("WIDTH", "HEIGHT"), type=_count, nargs=2, help="scale every image to this size")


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
