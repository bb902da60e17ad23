"""What is predicted from what: the label set, the layout of the features, and the subgroups."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any

import numpy as np

from riskcert.data.coded import Coded, recoded
from riskcert.data.layout import Layout
from riskcert.data.text_columns import TextColumn
from riskcert.errors import RiskcertError

SLICE = 1 << 16  # labels are handled this many at a time, to keep temporary arrays small
FEW_CLASSES = 8


def few_codes(equal: Callable[[Any], np.ndarray], classes: Sequence[Any], rows: int) -> np.ndarray | None:
    """Class indices by one comparison for each class, far quicker than a search. None if that leaves a row over."""
    if len(classes) > FEW_CLASSES:
        return None
    codes, matched = np.zeros(rows, dtype=np.uint8), 0
    for index, label in enumerate(classes):
        same = equal(label)
        codes += same.view(np.uint8) * np.uint8(index)
        matched += int(np.count_nonzero(same))
    return codes if matched == rows else None


@dataclass(frozen=True)
class Task:
    layout: Layout
    classes: tuple[Any, ...] | None = None  # sorted; None for regression
    label_dtype: str | None = None
    subgroups: tuple[tuple[str, tuple[Any, ...]], ...] = ()  # each column that claims are repeated by, and its values
    text_columns: tuple[TextColumn, ...] | None = field(default=None, compare=False)  # only of a trained model

    @property
    def is_classification(self) -> bool:
        return self.classes is not None

    @cached_property
    def labels(self) -> np.ndarray:
        """The classes as an array, so that `labels[indices]` gives the user's own labels."""
        return np.array(self.classes, dtype=self.label_dtype)

    def encode(self, y: np.ndarray) -> np.ndarray:
        """Labels as class indices, or real targets as float64."""
        if not self.is_classification:
            return np.asarray(y, dtype=np.float64)
        if isinstance(y, Coded):
            return recoded(self._indices(y.values), y.codes)
        numbered = len(y) > SLICE and y.dtype == np.int64 and self.classes == tuple(range(len(self.labels)))
        if numbered and y.min() >= 0 and y.max() < len(self.labels):
            return y  # a copy would be the only memory that grows with the rows
        few = len(y) > SLICE and y.dtype.kind != "O" and (y.dtype.kind == "U") == isinstance(self.labels[0], str)
        if few and (codes := few_codes(lambda label: y == label, self.classes or (), len(y))) is not None:
            return codes.astype(np.int64)
        return np.concatenate([self._indices(y[start : start + SLICE]) for start in range(0, len(y) + 1, SLICE)])

    def _indices(self, y: np.ndarray) -> np.ndarray:
        try:
            indices = np.minimum(np.searchsorted(self.labels, y), len(self.labels) - 1)
            unknown = self.labels[indices] != y
        except TypeError:
            unknown = np.ones(len(y), dtype=bool)
        if unknown.any():
            raise RiskcertError(
                f"The label {y[unknown][:1].tolist()[0]!r} is not one of the classes {list(self.labels[:20].tolist())}."
                " Spell the labels as in the training data."
            )
        return indices

    def decode(self, values: np.ndarray) -> np.ndarray:
        return self.labels[values] if self.is_classification else values
