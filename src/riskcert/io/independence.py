"""Signs that rows are not independent draws from one distribution, which every certificate assumes.

These are hints. A file can pass them all and still not be i.i.d.
"""

import math
import re
import zlib
from dataclasses import replace

import numpy as np
import polars as pl

from riskcert.io.sources import Dataset
from riskcert.io.sources.wording import listed, shown, typed

_MIN_ROWS = 20
_MOST_ROWS = 1_000_000
_MANY_DUPLICATES = 0.05
_ORDER_SAMPLE = 20_000
_ORDER_COLUMNS = 200
_STRONG_CORRELATION = 0.5

_ID_WORDS = {"id", "uuid", "guid", "identifier", "key", "index", "idx", "rowid", "serial", "email", "filename"}
_UNIT_WORDS = {
    *("subject", "patient", "participant", "person", "user", "customer", "client", "account", "student", "household"),
    *("speaker", "writer", "author", "session", "device", "animal", "mouse", "donor", "volunteer", "respondent"),
}
_NUMBERING_WORDS = {"#", "no", "nr", "num", "number", "code", "name"}
_TIME_WORDS = {"time", "timestamp", "date", "datetime", "year", "month", "week", "day", "epoch", "ts"}


def independence_warnings(dataset: Dataset) -> list[str]:
    """Look for duplicates, identifiers, groups and order.

    Parameters
    ----------
    dataset : Dataset
        The rows. A very long one is sampled.

    Returns
    -------
    list of str
        A warning, with its remedy, for each sign.

    Examples
    --------
    >>> independence_warnings(Dataset(pl.DataFrame({"id": np.arange(50.0)}), np.arange(50) % 2))[0][:36]
    "Column 'id' looks like an identifier"
    """
    outputs = {entry["name"] for entry in dataset.reading.get("columns") or () if entry.get("labels")}
    if isinstance(dataset.X, pl.DataFrame) and outputs:  # a model's answers say nothing of how rows were drawn
        dataset = replace(dataset, X=dataset.X.drop(outputs, strict=False))
    if len(dataset.X) < _MIN_ROWS or not dataset.X.shape[1]:
        return []
    # One named column of numbers is a model's score, and different rows often get the same.
    scores = len(set(dataset.reading.get("features") or ()) - outputs) == 1 and _is_one_number(dataset.X)
    y, groups = (None if part is None else part[:_MOST_ROWS] for part in (dataset.y, dataset.groups))
    head = replace(dataset, X=dataset.X[:_MOST_ROWS], y=y, groups=groups)
    where = f"In the first {_MOST_ROWS:,} rows: " if len(dataset.X) > _MOST_ROWS else ""
    return ([] if scores else _duplicates(dataset, head)) + [where + warning for warning in _other_signs(head)]


def _other_signs(dataset: Dataset) -> list[str]:
    warnings = []
    if isinstance(dataset.X, pl.DataFrame):
        dates = {entry["name"] for entry in dataset.reading.get("columns") or () if "dates" in entry}
        others = [column for column in dataset.X if column.name not in dates]
        identifiers = [column.name for column in others if _is_identifier(column)]
        groups = [column for column in others if column.name not in identifiers and _is_group(column)]
        warnings += [_identifier_warning(name) for name in identifiers[:3]]
        if dataset.groups is None:
            warnings += [_group_warning(column) for column in groups[:3]]
            # Rows sorted by a group look ordered too, and the group's warning has the better remedy.
            warnings += _sorted_by_time(dataset.X, dates) or ([] if groups else _serial(dataset, identifiers))
    elif dataset.X.ndim == 2 and dataset.groups is None:
        warnings += _serial(dataset, [])
    return warnings


def _is_one_number(X: pl.DataFrame | np.ndarray) -> bool:
    return isinstance(X, pl.DataFrame) and X.dtypes == [pl.Float64]


def _words(name: str) -> list[str]:
    return [word.lower() for word in re.findall(r"[A-Z]+(?![a-z])|[A-Z]?[a-z]+|#", name)]


def _duplicates(dataset: Dataset, head: Dataset) -> list[str]:
    X = dataset.X
    if isinstance(X, pl.DataFrame):
        features = X.hash_rows()
    else:  # two checksums make 64 bits
        flat = np.ascontiguousarray(X).reshape(len(X), -1)
        features = pl.Series([zlib.crc32(row) << 32 | zlib.adler32(row) for row in flat], dtype=pl.UInt64)
    # A sample by hash keeps a row and its copies together, however far apart they lie.
    one_in = -(-len(X) // _MOST_ROWS)
    rows = np.flatnonzero(features.to_numpy() % one_in == 0)
    keys = pl.DataFrame({"X": features.gather(rows)} | ({} if dataset.y is None else {"y": dataset.y[rows]}))
    # Copies inside one group are one unit already.
    keys = keys if dataset.groups is None else keys.with_columns(group=dataset.groups[rows]).unique().drop("group")
    copies = min(len(X) - 1, one_in * (keys.height - keys.n_unique()))
    if copies <= max(2, _MANY_DUPLICATES * len(X)) or _repeats_by_chance(head.X, len(X)):
        return []
    return [
        f"{'About ' * (one_in > 1)}{copies:,} of {len(X):,} rows ({copies / len(X):.0%}) repeat another row exactly. "
        "If they are copies rather than separate observations, the certificate is too optimistic: "
        "remove them before fitting."
    ]


def _repeats_by_chance(X: pl.DataFrame | np.ndarray, rows: int) -> bool:
    """Whether so few rows are possible that independent draws must repeat, as with a few yes-or-no columns."""
    possible = 1
    for column in X if isinstance(X, pl.DataFrame) else X.reshape(len(X), -1).T:
        distinct = column.n_unique() if isinstance(column, pl.Series) else len(np.unique(column))
        possible *= distinct
        if possible > 10 * rows or distinct > len(X) / 10:
            return False
    return True


def _is_discrete(column: pl.Series) -> bool:
    """Whole numbers, or text as short as a name."""
    if column.dtype == pl.String:
        return bool((column.head(1000).str.len_chars() <= 64).all())
    return bool((column == column.round()).all())


def _names_a_unit(name: str) -> bool:
    words = _words(name)
    if not words:
        return False
    stem = words[:-1] if words[-1] in _NUMBERING_WORDS and len(words) > 1 else words
    return (
        words[-1] in _ID_WORDS - {"index", "key"} or words[0] == "id" or "".join(stem).removesuffix("id") in _UNIT_WORDS
    )


def _is_identifier(column: pl.Series) -> bool:
    named = _names_a_unit(column.name) or column.name.lower() in _ID_WORDS
    head = column.head(1000)
    if head.n_unique() < 0.95 * len(head) or not _is_discrete(column) or column.n_unique() < 0.95 * len(column):
        return False
    if column.dtype == pl.String:  # short sentences are unique too
        return named or (head.str.count_matches(" ") > 0).sum() < len(head) / 10
    values = column.drop_nulls().to_numpy()
    return named or bool(values.max() - values.min() < 1.05 * len(values))


def _is_group(column: pl.Series) -> bool:
    return _names_a_unit(column.name) and _is_discrete(column) and column.drop_nulls().n_unique() >= 5


def _identifier_warning(name: str) -> str:
    return (
        f"Column {shown(name)} looks like an identifier: nearly every row has its own value. It says nothing about "
        f"new rows, and can give away the order of the file. Leave it out with --drop {typed(name)}."
    )


def _group_warning(column: pl.Series) -> str:
    return (
        f"Column {shown(column.name)} looks like a group: {len(column):,} rows share {column.n_unique():,} values. "
        "Rows of one group are seldom independent, so the certificate may be far too optimistic for a new group. "
        f"Make the group the unit with --group {typed(column.name)}."
    )


def _sorted_by_time(X: pl.DataFrame, dates: set[str]) -> list[str]:
    for column in X:
        if column.dtype == pl.Float64 and (column.name in dates or _TIME_WORDS & set(_words(column.name))):
            steps = np.diff(column.drop_nulls().to_numpy())
            up, down = int((steps > 0).sum()), int((steps < 0).sum())
            if max(up, down) >= 5 and min(up, down) <= 0.02 * max(up, down):
                return [
                    f"The rows are in time order, by column {shown(column.name)}. The certificate is about new rows "
                    "drawn like these, not about later ones. Test on the latest rows with --test, and if close rows "
                    "are alike, make a day or a batch the unit with --group."
                ]
    return []


def _serial(dataset: Dataset, ignored: list[str]) -> list[str]:
    """Neighbours that resemble each other. Each class is ranked alone, so sorting by class shows nothing."""
    X, y = dataset.X[:_ORDER_SAMPLE], None if dataset.y is None else dataset.y[:_ORDER_SAMPLE]
    frame = X if isinstance(X, pl.DataFrame) else pl.from_numpy(X[:, :_ORDER_COLUMNS], orient="row").fill_nan(None)
    numeric = [column for column in frame if column.dtype == pl.Float64 and column.name not in ignored]
    if not numeric:
        return []
    label = pl.Series(np.zeros(len(X)) if y is None else y)
    by_class = label.n_unique() <= len(label) / 10
    if not by_class and (label.is_sorted() or label.is_sorted(descending=True)):
        return []  # sorted by a numeric target, which says nothing about how rows were drawn
    classes = label if by_class else pl.Series(np.zeros(len(X)))
    threshold = max(_STRONG_CORRELATION, 4 / math.sqrt(len(X)))
    varied = [column for column in numeric[:_ORDER_COLUMNS] if column.n_unique() > 10]
    alike = [column.name for column in varied if _neighbour_correlation(column, classes) > threshold]
    # One such column only shows that the file was sorted by it.
    if len(alike) < max(2, len(varied) / 2):
        return []
    return [
        f"Neighbouring rows resemble each other in {listed(alike, 3)}, as in a file that is in time order or was "
        "collected in runs. Such rows are not independent, so the certificate may be too optimistic. If a column "
        "names the run, day or subject, make it the unit with --group COL."
    ]


def _neighbour_correlation(column: pl.Series, classes: pl.Series) -> float:
    rank = pl.col("value").rank()
    centred = ((rank - rank.mean()) / pl.len()).over("class")
    ranks = pl.DataFrame({"value": column, "class": classes}).drop_nulls().select(centred).to_series().to_numpy()
    spread = float(ranks @ ranks)
    return float(ranks[1:] @ ranks[:-1]) / spread if spread else 0.0
