"""Labels and groups as arrays, the filter on classes, and the match with a trained model's labels."""

import re
from collections import defaultdict
from collections.abc import Iterable, Sequence
from contextlib import suppress

import numpy as np
import polars as pl

from riskcert.data.coded import Coded
from riskcert.data.labels import label_key
from riskcert.errors import RiskcertError
from riskcert.io.sources.dataset import ReadOptions
from riskcert.io.sources.rules import ReadingRules
from riskcert.io.sources.wording import listed, typed


def label_array(values: pl.Series) -> np.ndarray:
    """int64 if every value is whole, else float64, else str. A missing value is NaN, or None among objects."""
    if values.dtype == pl.String:
        if values.null_count():
            return values.to_numpy()
        distinct = values.unique()
        longest = distinct.str.len_chars().to_numpy().max(initial=0)
        if longest > 200 and longest * len(values) > 100_000_000:  # numpy pads every label to the longest
            raise RiskcertError(f"Column {values.name!r} holds long texts, not labels. Choose another column.")
        return distinct.to_numpy().astype(str)[values.cast(pl.Enum(distinct)).to_physical().to_numpy()]
    numbers = values.to_numpy()
    whole = (np.abs(numbers) <= 2**53).all() and (numbers == np.round(numbers)).all()
    return numbers.astype(np.int64 if whole else np.float64)


def _is_code(label: object) -> bool:
    """Whether it is text such as 1.10 or 007, which may be another label than the number that it spells."""
    return isinstance(label, str) and re.fullmatch(r"-?(0[0-9]+|[0-9]*\.[0-9]*[1-9][0-9]*)", label) is not None


def _meant_by(asked: str, alike: list[object], rules: ReadingRules) -> list[object]:
    """Those that a user means, among the labels with the same key."""
    return [asked] if rules.keeps_codes and asked in alike and any(map(_is_code, alike)) else alike


def _by_key(labels: Iterable[object]) -> dict[str | float, list[object]]:
    groups = defaultdict(list)
    for label in labels:
        groups[label_key(label)].append(label)
    return groups


def rename_labels(cells: pl.Series, pairs: Sequence[Sequence[str]], rules: ReadingRules) -> pl.Series:
    """Apply --label-map to a column of text."""
    found = _by_key(cells.drop_nulls().unique())
    changes = {cell: new for old, new in pairs for cell in _meant_by(old, found[label_key(old)], rules)}
    return cells.replace(changes) if changes else cells


def class_mask(y: np.ndarray, options: ReadOptions, notes: list[str], *, all_present: bool) -> np.ndarray:
    """The rows whose label is one of --classes."""
    classes, found = options.classes, np.unique(y).tolist()
    by_key = _by_key(found)
    meant = {asked: _meant_by(str(asked), by_key[label_key(asked)], options.rules) for asked in classes}
    absent = [asked for asked in classes if not meant[asked]]
    if absent and (all_present or len(absent) == len(classes)):
        raise RiskcertError(
            f"No row has the label {listed(absent)}, which --classes asks for. The labels are {listed(found, 20)}."
            + (_likely_cause(found, absent) or " Check --classes and --target.")
        )
    wanted = {label for labels in meant.values() for label in labels}
    others = [label for label in found if label not in wanted]
    mask = ~np.isin(y, others) if others else np.ones(len(y), bool)
    notes.append(f"Kept the {mask.sum():,} of {len(y):,} rows whose label is one of {listed(classes)}.")
    if cause := _likely_cause(others, classes):
        notes.append(f"Some labels that were left out resemble those kept.{cause}")
    return mask


def check_labels(y: np.ndarray, classes: Sequence[object] | np.ndarray) -> np.ndarray:
    """The labels of a file in the spelling and type of a trained model's classes. One that is no class is refused."""
    if isinstance(y, Coded):
        with suppress(RiskcertError):  # the whole column is checked below, to count the rows
            return Coded(check_labels(y.values, classes), y.codes)
    known = np.asarray(classes)
    exact = {str(label): at for at, label in enumerate(known.tolist())}
    alike = {label_key(label): at for at, label in enumerate(known.tolist())}
    distinct, inverse, counts = np.unique(np.asarray(y), return_inverse=True, return_counts=True)
    found = [exact.get(str(label), alike.get(label_key(label), -1)) for label in distinct.tolist()]
    positions = np.array(found, dtype=np.int64)
    if (positions < 0).any():
        unknown = distinct[positions < 0].tolist()
        raise RiskcertError(
            f"{counts[positions < 0].sum():,} of {len(y):,} rows have unknown labels: {listed(unknown)}. "
            f"The model was trained on {listed(known.tolist(), 20)}."
            + (_likely_cause(unknown, known.tolist()) or " Check --target, or rename each with --label-map OLD NEW.")
        )
    return known[positions[inverse]]


def _likely_cause(unknown: Iterable[object], known: Iterable[object]) -> str:
    def bare(label: object) -> str | float:
        return label_key(" ".join(str(label).casefold().strip(" .;'\"").split()))

    by_bare = {bare(label): str(label) for label in known}
    pairs = [(str(label), by_bare[bare(label)]) for label in unknown if bare(label) in by_bare][:10]
    if not pairs:
        return ""
    full_stop = all(old == new + "." for old, new in pairs)
    cause = "end in a full stop" if full_stop else "differ in letter case, spacing or punctuation"
    flags = " ".join(f"--label-map {typed(old)} {typed(new)}" for old, new in pairs)
    return f" The file's labels {cause}. If they mean the same, give {flags}"
