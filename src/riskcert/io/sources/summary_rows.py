"""Recognise the rows of totals, averages and the like that spreadsheets have below and among their data."""

import re

import numpy as np
import polars as pl

from riskcert.io.sources.rules import ReadingRules

_PLAIN_TOTAL = re.compile(r"(grand )?(totals?|sum|summe|gesamt)\s?:?", re.IGNORECASE)
_SUBTOTAL = r"sub-? ?totals?|zwischensumme|sous-total"
_TOTAL = (
    r"(grand |column |overall )?(totals?|sum)( \(.*\)| g[eé]n[eé]ral| geral| rows?)?|"
    rf"summe|gesamt(summe|ergebnis)?|insgesamt|totaal|totale|somme|suma|summa|итого|合計|合计|总计|{_SUBTOTAL}"
)
_AVERAGE = r"(grand |overall )?(averages?|avg|mean)|mittelwert|durchschnitt|moyenne|promedio|gemiddelde|平均"
_OTHER = r"median|min(imum)?|max(imum)?|count|n|anzahl|sd|st\.? ?dev|std\.?( ?dev)?|standard deviation|variance|range"
_MOST_AT_THE_END = 10


def _is(word: str, pattern: str) -> bool:
    return re.fullmatch(rf"(?:{pattern})\.?\s?[:=]?", word, re.IGNORECASE) is not None


def closing_summaries(cells: pl.DataFrame, rules: ReadingRules) -> list[str]:
    """The first word of each row at the end that summarises those above. A word that recurs is a category."""
    words: list[str] = []
    for row in range(cells.height - 1, max(1, cells.height - 1 - _MOST_AT_THE_END), -1):
        at, word = next((at, cell) for at, cell in enumerate(cells.row(row)) if cell)
        if not rules.all_summary_rows:
            return [word] if _PLAIN_TOTAL.fullmatch(word) and (cells.to_series(at) == word).sum() == 1 else []
        named = _is(word, f"{_TOTAL}|{_AVERAGE}|{_OTHER}") and (cells.to_series(at) == word).sum() == 1
        if not named and not _adds_up(cells.head(row), cells.row(row)):
            break
        words.insert(0, word if named else "")
    # Max may be a name and N a category, so one such word needs another, or an average, beside it.
    doubtful = [word for word in words if _is(word, _OTHER)]
    if len(doubtful) == 1 and words[0] in doubtful and not any(_is(word, _AVERAGE) for word in words):
        return words[1:]
    return words


def _adds_up(above: pl.DataFrame, row: tuple[str | None, ...]) -> bool:
    """Whether a row with no known word holds the sums of at least two columns, and no other number."""
    matched = 0
    for column, cell in zip(above, row, strict=True):
        if cell is None or not re.fullmatch(r"-?[0-9]+([.,][0-9]+)?", cell):
            continue
        total, places = float(cell.replace(",", ".")), len(re.sub(r"^-?[0-9]+[.,]?", "", cell))
        values = column.str.replace(",", ".", literal=True).cast(pl.Float64, strict=False).drop_nulls().to_numpy()
        with np.errstate(all="ignore"):
            error = abs(values.sum() - total)
        if not error <= 0.51 * 10.0**-places + 1e-9 * abs(total):
            return False
        matched += bool(np.count_nonzero(values) >= 10 and abs(total) > 3 * np.abs(values).max())
    return matched >= 2


def subtotals(cells: pl.DataFrame, closing: list[str]) -> np.ndarray:
    """The rows within a table that total a part of it: "Subtotal", or "North Total" above a grand total."""
    grand = any(word.lower().startswith("grand") for word in closing)
    pattern = (
        rf"(?i)^(?:(?:.* )?(?:{_SUBTOTAL})(?: .*)?|.* total|total(?: .*)?):?$" if grand else rf"(?i)^(?:{_SUBTOTAL}):?$"
    )
    return cells.select(pl.coalesce(pl.all()).str.contains(pattern)).to_series().to_numpy()
