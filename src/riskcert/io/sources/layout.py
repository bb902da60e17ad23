"""Cut the table out of a grid. Every row that is left out gets a note."""

import re
from collections.abc import Collection

import numpy as np
import polars as pl

from riskcert.errors import RiskcertError
from riskcert.io.sources import limits
from riskcert.io.sources.dataset import ReadOptions
from riskcert.io.sources.header import HeaderFinder, Row
from riskcert.io.sources.names import placeholder, tidy_names
from riskcert.io.sources.raw import Grid, RawTable
from riskcert.io.sources.rules import ReadingRules
from riskcert.io.sources.summary_rows import closing_summaries, subtotals
from riskcert.io.sources.wording import counted, listed, numbered

_BLANK = "Skipped blank"


def to_table(grid: Grid, options: ReadOptions, known: Collection[str] | None, *, is_whole: bool = True) -> RawTable:
    """`known` holds the expected column names, as for HeaderFinder.find. Unless `is_whole`, more rows follow."""
    written, lines, widths = grid.cells, grid.lines, grid.widths
    blank = _drop_blanks(grid, options)
    header, start = _locate(grid, options, known)
    names = None if header is None else grid.cells.row(header)
    above = [grid.lines[at] for at in range(start) if at != header]
    if above:
        grid.notes.append(
            f"Skipped {numbered(grid.line_word, above)} above the data, as titles or units. "
            "--header LINE or --header none overrides this."
        )
    if header is None and options.header == "auto":
        grid.notes.append("There is no header, so columns are called col0, col1... If there is one, give --header 1.")
    elif options.header == "auto" and any(re.fullmatch(r"-?[0-9.]+", name or "") for name in names or ()):
        grid.notes.append("The header holds numbers. If it is a row of data, give --header none.")
    grid.dialect["header_line"] = None if header is None else int(grid.lines[header])
    header_width = None if header is None else int(grid.widths[header])
    _keep(grid, np.arange(len(grid.lines)) >= start)
    _drop_asides(grid, names, options.rules, is_whole)
    if not len(grid.lines):
        raise RiskcertError("It has a header but no rows of data. If that line is data, give --header none.")
    width = _check_widths(grid, header_width)
    columns = grid.cells.get_columns()[:width]
    if names is not None and header_width is not None:
        columns, names = _pair_names(grid, columns, names, header_width)
    tidy = tidy_names(names or [None] * len(columns), grid.notes)
    named = [column.alias(name) for column, name in zip(columns, tidy, strict=True)]
    table = RawTable(named, header is not None, grid.lines, grid.dialect, grid.notes, grid.line_word)
    if not options.labelled and len(named) == len(options.features or ()):
        _restore_empty_rows(table, lines[blank & (np.maximum(widths, 1) >= len(named))])
    if options.cells is not None:
        kept = np.searchsorted(lines, grid.lines)
        table.written = {name: written[column.name].gather(kept) for column, name in zip(columns, tidy, strict=True)}
    return table


def _restore_empty_rows(table: RawTable, empty: np.ndarray) -> None:
    """In a table of nothing but values, an empty row is an example with none. Leaving it out would flatter."""
    empty = empty[empty > (table.dialect["header_line"] or 0)]
    if len(last := empty[empty > table.lines[-1]]):
        raise RiskcertError(
            f"It ends with the empty {numbered(table.line_word, last)}, which could be missing values or no rows at "
            "all. Write NA there, or remove what is empty."
        )
    if len(empty):
        order = np.argsort(lines := np.concatenate([table.lines, empty]))
        table.columns = [column.extend_constant(None, len(empty)).gather(order) for column in table.columns]
        table.lines, table.notes[:] = lines[order], [note for note in table.notes if not note.startswith(_BLANK)]


def _keep(grid: Grid, mask: np.ndarray) -> None:
    kept = np.flatnonzero(mask)
    if len(kept) and kept[-1] - kept[0] + 1 == len(kept):
        grid.cells = grid.cells.slice(int(kept[0]), len(kept))
    else:
        grid.cells = grid.cells.filter(pl.Series(mask))
    grid.lines, grid.widths = grid.lines[mask], grid.widths[mask]


def _filled(cells: pl.DataFrame) -> np.ndarray:
    counts = np.full(cells.height, cells.width)
    for column in cells:
        if column.null_count():
            counts -= column.is_null().to_numpy()
    return counts


def _drop_blanks(grid: Grid, options: ReadOptions) -> np.ndarray:
    """Returns which rows were blank."""
    longest = np.nan_to_num(grid.cells.select(pl.all().str.len_bytes().max()).to_numpy()[0])
    row = grid.cells.to_series(int(longest.argmax())).str.len_bytes().arg_max() or 0
    limits.check_cell(int(longest.max()), f"{grid.line_word} {grid.lines[row]}")
    grid.cells = grid.cells.select(pl.all().str.strip_chars())
    if (grid.cells.select(pl.all().str.len_bytes().min()).to_numpy() == 0).any():
        grid.cells = grid.cells.select(pl.when(pl.all() != "").then(pl.all()))
    skipped = (grid.lines <= options.skip_rows) | np.isin(grid.lines, list(options.skip_lines))
    content = (_filled(grid.cells) > 0) & ~skipped
    if not content.any():
        raise RiskcertError("It is empty. Check the export that wrote it.")
    first, last = np.flatnonzero(content)[[0, -1]]
    inside = first + np.flatnonzero(~(content | skipped)[first:last])
    if len(inside):
        grid.notes.append(f"{_BLANK} {numbered(grid.line_word, grid.lines[inside])}.")
    _keep(grid, content)
    return np.asarray(~content & ~skipped)


def _locate(grid: Grid, options: ReadOptions, known: Collection[str] | None) -> tuple[int | None, int]:
    if options.header == "none":
        return None, 0
    if options.header == "auto":
        return HeaderFinder(grid.cells, grid.lines, grid.widths, options.rules).find(known)
    found = np.flatnonzero(grid.lines == options.header)
    if not len(found):
        raise RiskcertError(f"--header {options.header} names a {grid.line_word} that is blank, skipped or absent.")
    return int(found[0]), int(found[0]) + 1


def _drop_asides(grid: Grid, names: Row | None, rules: ReadingRules, is_whole: bool) -> None:
    """Comments, repeats of the header, and totals or footnotes at the end."""

    def drop(mask: np.ndarray, what: str) -> None:
        if mask.any():
            grid.notes.append(f"Skipped {numbered(grid.line_word, grid.lines[mask])}, as {what}.")
            _keep(grid, ~mask)

    if grid.cells.width == 1 or len(grid.lines) < 2:
        return
    commented = grid.cells.to_series().str.contains("^(#|```)").fill_null(False).to_numpy()
    if commented.any():
        drop(commented & (grid.widths != np.median(grid.widths)), "comments")
    if names is not None:
        repeats = np.ones(len(grid.lines), bool)
        for column, name in zip(grid.cells, names, strict=True):
            repeats &= column.eq_missing(name).to_numpy()
            if not repeats.any():
                break
        drop(repeats, "a repeat of the header")
    if not is_whole:
        return
    rows = np.arange(len(grid.lines))
    tail = grid.cells.tail(8)
    for at in range(tail.height - 1, 0, -1):  # lone words that a blank line sets apart from the table
        words = [cell for cell in tail.row(at) if cell]
        if len(words) > 1 or not re.search(r"[^\W\d]{3}", words[0]):
            break
        row = len(rows) - tail.height + at
        if grid.lines[row] > grid.lines[row - 1] + 1:
            drop(rows >= row, "footnotes")
            break
    if closing := closing_summaries(grid.cells, rules):
        what = "a row of totals" if len(closing) == 1 else "rows of totals and other summaries"
        named = f" ({listed(filter(None, closing))})" if any(closing) else ""
        drop(grid.lines >= grid.lines[-len(closing)], what + named)
        if rules.all_summary_rows:
            drop(subtotals(grid.cells, closing), "subtotals")


def _check_widths(grid: Grid, header_width: int | None) -> int:
    """The table's width. Rows may differ from it only by empty fields at their end."""
    counts = np.bincount(grid.widths)
    width = int(counts.argmax())
    if header_width is not None and header_width < len(counts) and counts[header_width] >= counts[width] / 10:
        width = header_width
    used = max((at + 1 for at, column in enumerate(grid.cells[:, :width]) if column.count()), default=1)
    ragged = grid.widths < used
    if grid.cells.width > width:
        ragged |= _filled(grid.cells[:, width:]) > 0
    if ragged.any():
        row = int(ragged.argmax())
        line = grid.lines[row]
        others = f" So do {ragged.sum() - 1:,} more." if ragged.sum() > 1 else ""
        raise RiskcertError(
            f"Line {line} has {counted(grid.widths[row], 'field')}, not {width}.{others} Repair it, or leave it out "
            f"with --skip-lines {line}. If {grid.dialect.get('delimiter')!r} is not the delimiter, give --delimiter."
        )
    return width


def _pair_names(grid: Grid, columns: list[pl.Series], names: Row, header_width: int) -> tuple[list[pl.Series], Row]:
    """Line the header up with the columns, and leave out spacers: columns with no name and no values."""
    used = max(at + 1 for at, column in enumerate(columns) if column.count())
    named = max(at + 1 for at, name in enumerate(names) if name)
    if header_width == used - 1 and grid.dialect.get("delimiter") != "," and columns[0].is_unique().all():
        names = (None, *names)  # R writes no name above the row names
    elif header_width < used or named > len(columns):
        raise RiskcertError(
            f"The header on line {grid.dialect['header_line']} has {counted(header_width, 'field')}, and the rows "
            f"have {len(columns)}. Give --delimiter or --header LINE, or quote the values that hold the delimiter."
        )
    if names[0] and grid.dialect["format"] == "text":
        comment = r"^#(?=\w)" if grid.dialect["delimiter"] == " " else r"^# (?!of )"
        names = (re.sub(comment, "", names[0]), *names[1:])
    kept = [at for at, column in enumerate(columns) if names[at] or column.count()]
    if len(kept) < len(columns):
        grid.notes.append(f"Skipped {counted(len(columns) - len(kept), 'column')} with no name and no values.")
    if not names[kept[0]]:
        grid.dialect["unnamed_first"] = placeholder(0)
    return [columns[at] for at in kept], tuple(names[at] for at in kept)
