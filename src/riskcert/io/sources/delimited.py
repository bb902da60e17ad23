"""Split delimited text into a grid. polars splits well-formed text, and the csv module the rest."""

import csv
import io
import re
from collections import Counter
from itertools import islice, zip_longest

import numpy as np
import polars as pl

from riskcert.errors import RiskcertError
from riskcert.io.sources import limits
from riskcert.io.sources.dataset import ReadOptions
from riskcert.io.sources.files import damaged
from riskcert.io.sources.raw import Grid

_NAMED = {"tab": "\t", "\\t": "\t", "space": " ", "whitespace": " ", "comma": ",", "semicolon": ";", "pipe": "|"}
_QUOTE, _NEWLINE = ord('"'), ord("\n")
_QUOTED = re.compile(r'"[^"]*"')
_DECIMAL_COMMA = re.compile(r"[-+]?\d+(,\d+)?([eE][-+]?\d+)?")

_Split = tuple[pl.DataFrame, np.ndarray, np.ndarray]  # cells, the line where each row starts, its width


def read_delimited(data: bytes, options: ReadOptions, *, one_column: bool = False) -> Grid:
    """`one_column` says that a lone column is expected, so spaces between words are not delimiters."""
    limits.check_shape(data.count(b"\n"), 1)
    data = _blank_lines(data if data.endswith(b"\n") else data + b"\n", options)
    delimiter = _NAMED.get(options.delimiter or "", options.delimiter)
    if hint := re.match(rb'"?sep=([ -~\t])"?\n', data):  # Excel's way to name the delimiter
        delimiter, data = delimiter or hint[1].decode(), data[hint.end() - 1 :]
    delimiter = delimiter or _sniff(data, one_column)
    if len(delimiter) != 1 or not delimiter.isascii() or delimiter in '"\r\n\0':
        raise RiskcertError(f"--delimiter takes one ASCII character, 'tab' or 'space', not {delimiter!r}.")
    notes: list[str] = []
    if delimiter == " ":
        cells, lines, widths = _split_on_spaces(data, quotes=not options.no_quotes)
    else:
        cells, lines, widths = _split(data, delimiter, not options.no_quotes, notes)
    return Grid(cells, lines, widths, {"format": "text", "delimiter": delimiter}, notes)


def _blank_lines(data: bytes, options: ReadOptions) -> bytes:
    """Empty the lines that the user skips, so that a stray quote in them does no harm and no line is renumbered."""
    last = min(max([options.skip_rows, *options.skip_lines]), len(data))
    if last <= 0:
        return data
    *lines, rest = data.split(b"\n", last)
    kept = (b"" if at <= options.skip_rows or at in options.skip_lines else line for at, line in enumerate(lines, 1))
    return b"\n".join([*kept, rest])


def _sniff(data: bytes, one_column: bool) -> str:
    """The delimiter that splits the most lines into the same number of fields."""
    start = len(data) - len(data.lstrip(b"\n")) if data.startswith(b"\n") else 0
    sample = data[start : start + (1 << 21)].decode(errors="ignore")
    every = [line.strip(" ") for line in islice(io.StringIO(_QUOTED.sub("q", sample)), 300) if line.strip()]
    lines = [line for line in every if not line.startswith(("#", "```"))] or every

    def agreement(counts: list[int]) -> float:
        commonest = Counter(count for count in counts if count).most_common(1)
        return commonest[0][1] / len(counts) if commonest else 0.0

    # On a tie the rarer character wins: "1,5;2,5" is two numbers with decimal commas.
    scores = {mark: agreement([line.count(mark) for line in lines]) for mark in "\t;|,"}
    best = max(scores, key=scores.__getitem__)
    if best == "," and scores[";"] >= 0.9 and all(re.search(r"\d,\d", line) for line in lines[len(lines) // 2 :]):
        return ";"
    fields = [line.split() for line in lines]
    spaces = 0.0 if one_column else agreement([len(row) - 1 for row in fields])
    spaced_numbers = all(_DECIMAL_COMMA.fullmatch(cell) for row in fields[1:] for cell in row)
    spaced_numbers = spaced_numbers and len(fields) > 1 and len(fields[0]) == len(fields[1])
    if spaces >= 0.6 and (scores[best] < 0.5 or (best == "," and spaced_numbers)):
        return " "
    if best == "\t" and spaces > scores[best] and spaces >= 0.95:  # aligned with a mix of tabs and spaces
        return " "
    return best if scores[best] else ","


def _split(data: bytes, delimiter: str, quotes: bool, notes: list[str]) -> _Split:
    mark = ord(delimiter)
    limits.check_shape(1, data.count(mark, 0, data.index(b"\n")) + 1)
    limits.check_shape(rows := data.count(b"\n"), data.count(mark) // rows + 1)
    text = np.frombuffer(data, np.uint8)
    quote_at = np.flatnonzero(text == _QUOTE) if quotes and b'"' in data else np.empty(0, np.int64)
    if not _well_quoted(text, quote_at, mark):
        if split := _split_loosely(data, delimiter, strict=True):
            return split
        if delimiter != "\t":
            return _split_despite_quotes(data, delimiter)
        notes.append("Quotes do not pair up, so they were read as ordinary characters.")
        quote_at = quote_at[:0]

    def unquoted(positions: np.ndarray) -> np.ndarray:
        return positions[np.searchsorted(quote_at, positions) % 2 == 0] if len(quote_at) else positions

    newlines = np.flatnonzero(text == _NEWLINE)
    ends = unquoted(newlines)
    widths = np.diff(np.searchsorted(unquoted(np.flatnonzero(text == mark)), ends), prepend=0) + 1
    lines = np.concatenate([[1], np.searchsorted(newlines, ends[:-1]) + 2])
    width = int(widths.max())
    limits.check_padding(len(widths), width, int(widths.sum()))
    # A header of our own sets the width, and stops polars from taking the first bytes for a compressed stream.
    names = delimiter.encode().join([b"%c" % (ord("a") + (mark == ord("a")))] * width)
    with damaged("delimited text"):
        cells = pl.read_csv(
            names + b"\n" + data, separator=delimiter, quote_char='"' if len(quote_at) else None, infer_schema=False
        )
    return cells, lines, widths


def _well_quoted(text: np.ndarray, quote_at: np.ndarray, mark: int) -> bool:
    """Whether quotes only ever enclose whole fields. The text ends in a newline, so index -1 is a line's start too."""
    edges = [mark, _NEWLINE, _QUOTE]
    return len(quote_at) % 2 == 0 and bool(
        np.isin(text[quote_at[::2] - 1], edges).all() and np.isin(text[quote_at[1::2] + 1], edges).all()
    )


def _split_loosely(data: bytes, delimiter: str, *, strict: bool) -> _Split | None:
    """Allows spaces before a quoted field and quotes inside a bare one. None if the quoting is worse than that."""
    spaced = re.search(rb'(?m)(^|%s) +"' % re.escape(delimiter.encode()), data) is not None
    reader = csv.reader(io.StringIO(data.decode() + "\n"), delimiter=delimiter, skipinitialspace=spaced, strict=strict)
    rows, ends = [], [0]
    usual_limit = csv.field_size_limit(len(data) + 1)
    try:
        for row in reader:
            rows.append(row or [""])
            ends.append(reader.line_num)
    except csv.Error:
        return None
    finally:
        csv.field_size_limit(usual_limit)
    if not strict and (spanning := np.flatnonzero(np.diff(ends) > 1)).size:
        raise RiskcertError(
            f"A quote on or after line {ends[spanning[0]] + 1} is not closed, so rows would run together. "
            "Close it, or give --no-quotes if quotes are ordinary characters in this file."
        )
    widths = np.array([len(row) for row in rows])
    limits.check_padding(len(rows), int(widths.max()), int(widths.sum()))
    columns = [pl.Series(str(at), cells, pl.String) for at, cells in enumerate(zip_longest(*rows))]
    return pl.DataFrame(columns), np.array(ends[:-1]) + 1, widths


def _split_despite_quotes(data: bytes, delimiter: str) -> _Split:
    split = _split_loosely(data, delimiter, strict=False)
    if split is None:
        raise RiskcertError("Its quotes cannot be paired. Give --no-quotes if they are ordinary characters.")
    return split


def _split_on_spaces(data: bytes, *, quotes: bool) -> _Split:
    lines = pl.Series([data.decode()]).str.split("\n").explode().str.strip_chars()
    token = r'"(?:[^"]|"")*"|[^ \t]+' if quotes else r"[^ \t]+"
    limits.check_shape(1, int(lines.str.count_matches(token).to_numpy().max()))
    # numpy.savetxt writes its header as a comment.
    fields = lines.str.replace(r"^#[ \t]+", "#").str.extract_all(token)
    widths = fields.list.len().to_numpy().astype(np.int64)
    width = max(1, int(widths.max()))
    limits.check_padding(len(widths), width, int(widths.sum()))
    cells = fields.to_frame("fields").select(
        pl.col("fields").list.get(at, null_on_oob=True).alias(str(at)) for at in range(width)
    )
    if quotes and b'"' in data:
        cells = cells.select(pl.all().str.replace(r'^"(.*)"$', "$1").str.replace_all('""', '"', literal=True))
    return cells, np.arange(1, len(widths) + 1), widths
