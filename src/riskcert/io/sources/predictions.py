"""Help in giving predictions back: labels as the user typed them, and values that the model never saw."""

from collections.abc import Iterable, Mapping
from typing import Any

import numpy as np
import polars as pl

from riskcert.io.sources.labels import label_key
from riskcert.io.sources.names import nearest
from riskcert.io.sources.numbers import read_written_numbers
from riskcert.io.sources.wording import listed, shown

_MOST_NOTES = 10


def labels_as_typed(reading: Mapping[str, Any] | None, predictions: Iterable[Any]) -> np.ndarray:
    """Spell a classifier's labels as its training file did, such as TRUE for 1 or 007 for 7.

    They come back as text if the file had a spelling of its own, and otherwise as they came.
    """
    labels = np.asarray(predictions)
    if not reading or not reading.get("spelling") or labels.dtype.kind not in "iufO":
        return labels
    # A spelling is read again for its value, so no record can give one class the name of another.
    spellings = reading["spelling"]
    mark = "," if reading.get("dialect", {}).get("decimal") == "," else "."
    written = read_written_numbers(pl.Series(spellings, dtype=pl.String)).by_mark[mark]
    typed = {label_key(text) if value is None else value: text for text, value in zip(spellings, written, strict=True)}
    if labels.dtype.kind == "O":  # None where the model declined to answer
        return np.array([typed.get(label, label) for label in labels.tolist()], dtype=object)
    distinct, inverse = np.unique(labels, return_inverse=True)
    return np.array([typed.get(label, str(label)) for label in distinct.tolist()], dtype=str)[inverse]


def unseen_value_notes(known: Mapping[Any, Iterable[Any]], X: Any) -> list[str]:
    """A note for each text column of a frame that has values which the model never saw, with any near matches.

    `known` has the values that it learnt from, by column. Other columns are passed over, as is free text, where nearly
    every value is new.
    """
    if not isinstance(X, pl.DataFrame):
        return []
    notes = {}
    for column in X:
        if column.dtype != pl.String or column.name not in known:
            continue
        seen = pl.Series([str(cell) for cell in known[column.name] if cell is not None], dtype=pl.String)
        distinct = seen.unique().sort()
        if not len(seen) or _is_free_text(distinct):
            continue
        unseen = column.filter(~column.is_in(distinct.implode())).alias("value")
        if len(unseen):
            values = unseen.value_counts().sort("count", "value", descending=[True, False])["value"]
            hints = ((value, nearest(value, distinct.to_list())) for value in values.head(6))
            share = f"{len(unseen):,} of {len(column):,} rows {'has' if len(unseen) == 1 else 'have'}"
            notes[column.name] = (
                f"In {shown(column.name)}, {share} a value that the model never saw: {listed(values)}."
                + "".join(f" Did you mean {shown(hint)} for {shown(value)}?" for value, hint in hints if hint)
            )
    more = [f"So do {listed(list(notes)[_MOST_NOTES:])}."] if len(notes) > _MOST_NOTES else []
    return [*list(notes.values())[:_MOST_NOTES], *more]


def _is_free_text(distinct: pl.Series) -> bool:
    return len(distinct) > 20 and 2 * (distinct.str.count_matches(" ") > 3).sum() > len(distinct)
