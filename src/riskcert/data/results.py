"""The table of results: one row for each example, with no feature and no model. It is all that the core is given."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np

# The names of the side columns, which claims read and no model sees.
AGAINST = "against"  # an old model's predictions or values
JUDGE = "judge"  # a judge's value for each row, where only some rows have a true one
WEIGHT = "weight"
TIME = "time"
STRATUM = "stratum"  # an index into the declared strata


def subgroup_key(column: str) -> str:
    """The name of the side column that holds each row's subgroup, as an index."""
    return f"by {column}"


@dataclass(frozen=True, eq=False)
class Outputs:
    """What a model gave for some rows.

    A prediction of -1 for a class, or NaN for a number, means that the model gave no usable answer. Such a row counts
    as wrong in every metric, since leaving it out would flatter the model. Its scores must still be finite.
    """

    prediction: np.ndarray  # class indices, or real numbers
    scores: np.ndarray | None = None  # a column for each class of the task, higher meaning likelier
    spread: np.ndarray | None = None  # how far off a regressor expects to be, up to a common factor; above 0
    declined: np.ndarray | None = None  # set by a `Decision`, never by a predictor
    members: np.ndarray | None = None  # likewise: whether each class is in the row's prediction set
    ranking: np.ndarray | None = None  # ordered as `scores`, but without the ties that rounding to 0 or 1 makes

    @classmethod
    def joined(cls, parts: Sequence["Outputs"]) -> "Outputs":
        columns = zip(*(vars(part).values() for part in parts), strict=True)
        return cls(*map(_joined, columns))

    def take(self, which: np.ndarray | slice) -> "Outputs":
        return replace(self, **{name: part[which] for name, part in vars(self).items() if part is not None})

    @property
    def unanswered(self) -> np.ndarray:
        return np.isnan(self.prediction) if self.prediction.dtype.kind == "f" else self.prediction < 0


@dataclass(frozen=True, eq=False)
class Results:
    """The results on some whole units. A unit is what a bound counts: a row, or a group of adjacent rows.

    A large table arrives as several of these, in any order.
    """

    y: np.ndarray  # class indices, or real targets
    outputs: Outputs
    side: Mapping[str, np.ndarray] = field(default_factory=dict)
    starts: np.ndarray | None = None  # the first row of each group; None where each row is a unit
    picked: np.ndarray | None = None  # for each unit, whether the model was trained on it; None if none was
    tags: np.ndarray | None = None  # a random key for each unit, for the claims that need a shuffle

    @classmethod
    def joined(cls, parts: Sequence["Results"]) -> "Results":
        if len(parts) == 1:
            return parts[0]
        firsts = np.cumsum([0, *(len(part.y) for part in parts[:-1])])
        starts = [None if one.starts is None else one.starts + first for one, first in zip(parts, firsts, strict=True)]
        return cls(
            _joined([part.y for part in parts]),
            Outputs.joined([part.outputs for part in parts]),
            {name: _joined([part.side[name] for part in parts]) for name in parts[0].side},
            _joined(starts),
            ~_joined([part.unpicked for part in parts]),
            _joined([part.tags for part in parts]),
        )

    @property
    def unpicked(self) -> np.ndarray:
        """For each unit, whether the model was not trained on it."""
        units = len(self.y if self.starts is None else self.starts)
        return np.ones(units, dtype=bool) if self.picked is None else ~self.picked

    @property
    def sizes(self) -> np.ndarray:
        """The number of rows in each unit."""
        return np.ones(len(self.y), np.int64) if self.starts is None else np.diff(self.starts, append=len(self.y))

    def unit_sums(self, values: np.ndarray) -> np.ndarray:
        """A value for each row, summed over each unit."""
        return values if self.starts is None else np.add.reduceat(values.astype(np.float64), self.starts)

    def for_each_row(self, values: np.ndarray) -> np.ndarray:
        """A value for each unit, repeated for its rows."""
        return values if self.starts is None else np.repeat(values, self.sizes)


def _joined(columns: Sequence[Any]) -> Any:
    return None if any(column is None for column in columns) else np.concatenate(columns)
