"""What a Gibbs classifier is made of: a family of voters with a prior, and a weighted committee drawn from it."""

import math
from abc import ABC, abstractmethod
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any, Self

import numpy as np

from riskcert.data.rows import Rows, count_rows, take
from riskcert.methods.compression.stored import Arrays
from riskcert.methods.sample import Sample
from riskcert.protocol.budget import Budget
from riskcert.protocol.evidence import Evidence
from riskcert.protocol.learner import Outputs, Predictor, Runtime, Setup

Name = tuple[int, ...]
"""Tells a voter from all others of its family: two different names are two different (set, message) pairs."""

# Past this many voters, a table with an entry for every two of them is not kept.
MOST_PAIRED_VOTERS = 1024
LARGEST_WEIGHT = 1 << 30
_PAIRING_ROWS = 8192
# Each term of the tandem loss takes a handful of roundings, and their sum one more.
_ROUNDING_MARGIN = 1 + 2.0**-46


class Voters(ABC):
    """Some voters, each a fixed function of its own compression set, its message and the prior rows."""

    @abstractmethod
    def on(self, X: Any) -> Callable[[int], np.ndarray]:
        """A function from a voter's position to its class indices for these rows."""

    @abstractmethod
    def arrays(self) -> dict[str, np.ndarray]:
        """What `Family.restore` needs, or nothing if some voter cannot be stored."""

    @abstractmethod
    def derived_from_rows(self) -> tuple[str, ...]: ...

    def fitted_models(self) -> list[Predictor]:
        """The voters that run the user's code, whose promises need checking."""
        return []


class Family(ABC):
    """A set of voters and a prior on it, fixed without the certified rows."""

    runtime: Runtime

    @abstractmethod
    def read_name(self, setup: Setup, picks: int, name: Any) -> Name:
        """A name from a message. Refuse any that the prior does not cover."""

    @abstractmethod
    def build(self, setup: Setup, picked: Rows, names: Sequence[Name]) -> Voters:
        """These voters, from the picks in tag order."""

    @abstractmethod
    def restore(self, setup: Setup, picked: Rows, count: int, arrays: Arrays) -> Voters:
        """The `count` voters that gave `arrays`. The rows are unprepared, and an exported archive has none."""

    @abstractmethod
    def own_units(self, sample: Sample, units: np.ndarray, name: Name) -> np.ndarray:
        """The voter's compression set, given the picks in tag order."""

    @abstractmethod
    def log_prior(self, setup: Setup, name: Name) -> float:
        """ln P of this voter, rounded down."""

    @abstractmethod
    def usual_divergence(self, setup: Setup) -> float:
        """A guess at KL(Q̄‖P), which only sets how many values of c are tried."""

    @abstractmethod
    def rows_left_by_two(self, sample: Sample) -> int:
        """At most the number of rows that any two voters of the whole family both leave out."""

    @abstractmethod
    def single_evidence(self, setup: Setup, size: int, budget: Budget) -> tuple[Evidence, Budget]:
        """What holds for each voter of the family at once, and at which share."""


class Committee(Predictor):
    """Voters with whole-number weights. Its scores are the share of the weight that each class gets."""

    probabilistic = True

    def __init__(self, voters: Voters, weights: np.ndarray, setup: Setup) -> None:
        self.voters, self.weights = voters, weights
        self.classes, self.stored = len(setup.task.labels), setup.rules.stored_models

    def arrays(self) -> dict[str, np.ndarray]:
        voters = self.voters.arrays() if self.stored else {}
        return {**voters, "weights": self.weights[:, None]} if voters else {}

    def derived_from_rows(self) -> tuple[str, ...]:
        return ("the voters' weights", *self.voters.derived_from_rows())

    def outputs(self, X: Any, memo: dict[Any, Any] | None = None) -> Outputs:
        """The majority vote."""
        votes = self._votes(X)
        return Outputs(votes.argmax(axis=1), votes / self.weights.sum())

    def scores(self, X: Any) -> np.ndarray:
        return self._votes(X) / self.weights.sum()

    def fingerprint(self, X: Any) -> np.ndarray:
        return self.scores(X)

    def _votes(self, X: Any) -> np.ndarray:
        rows, predict = np.arange(count_rows(X)), self.voters.on(X)
        votes = np.zeros((len(rows), self.classes), dtype=np.int64)
        for voter in np.flatnonzero(self.weights).tolist():
            votes[rows, predict(voter)] += self.weights[voter]
        return votes


class SamplingCommittee(Committee):
    def outputs(self, X: Any, memo: dict[Any, Any] | None = None) -> Outputs:
        """The prediction of a voter drawn afresh for every row."""
        # A seeded generator would give every new process, and so every one-row request, the same voter.
        tickets = np.random.default_rng().integers(self.weights.sum(), size=count_rows(X))
        drawn = np.searchsorted(np.cumsum(self.weights), tickets, side="right")
        prediction = np.empty(len(drawn), dtype=np.int64)
        for voter in np.unique(drawn).tolist():
            rows = np.flatnonzero(drawn == voter)
            prediction[rows] = self.voters.on(take(X, rows))(voter)
        return Outputs(prediction)


def pair_counts(masks: np.ndarray) -> np.ndarray:
    """For every two rows of a boolean matrix, the number of columns in which both are true."""
    counts = np.zeros((len(masks), len(masks)), dtype=np.int64)
    for start in range(0, masks.shape[1], _PAIRING_ROWS):
        part = masks[:, start : start + _PAIRING_ROWS].astype(np.float32)  # exact, as no sum passes 2²⁴
        counts += (part @ part.T).astype(np.int64)
    return counts


def pair_rates(together: np.ndarray, left_out: np.ndarray) -> np.ndarray:
    """How often each two voters err together on the rows that both left out; 1 where there is no such row."""
    return np.where(left_out > 0, together / np.maximum(left_out, 1), 1.0)


@dataclass(frozen=True, eq=False)
class Scores:
    """How a committee does on the certified rows, with each voter judged only on the rows that it left out."""

    errors: np.ndarray  # of each voter
    tandem_loss: float  # the mean, over two voters drawn by weight, of how often both err; rounded up
    vote_loss: float  # each row judged by the voters that left it out, and counted by their weight; enters no bound

    @classmethod
    def of(
        cls, sample: Sample, voters: Voters, sets: Sequence[np.ndarray], weights: np.ndarray, rows_left_by_two: int
    ) -> Self:
        count, paired = len(sets), len(sets) <= MOST_PAIRED_VOTERS
        errors = np.zeros(count, dtype=np.int64)
        together, left_out = np.zeros((2, count * paired, count * paired), dtype=np.int64)
        squares, outvoted, judged = 0, 0.0, 0.0
        for chunk in sample.chunks():
            if not (rows := len(chunk.units)):
                continue
            predict, at = voters.on(chunk.features()), np.arange(rows)
            order = np.argsort(chunk.units)
            ascending = chunk.units[order]
            votes = np.zeros((rows, len(sample.task.labels)), dtype=np.int64)
            wrong_masks, unpicked_masks = [], []
            for voter, own in enumerate(sets):
                prediction, unpicked = predict(voter), _not_among(ascending, order, own)
                wrong = (prediction != chunk.y) & unpicked
                errors[voter] += np.count_nonzero(wrong)
                votes[at, prediction] += weights[voter] * unpicked
                if paired:
                    wrong_masks.append(wrong)
                    unpicked_masks.append(unpicked)
            if paired:
                together += pair_counts(np.array(wrong_masks))
                left_out += pair_counts(np.array(unpicked_masks))
            present = votes.sum(axis=1)
            squares += sum(mass * mass for mass in (present - votes[at, chunk.y]).tolist())
            outvoted += math.fsum(present[votes.argmax(axis=1) != chunk.y])
            judged += math.fsum(present)
        total = int(weights.sum())
        if paired:
            shares = weights / total
            tandem = math.fsum((np.outer(shares, shares) * pair_rates(together, left_out)).ravel())
        else:
            # Dividing every pair's count by the least number of rows that any pair has can only raise the loss.
            tandem = squares / (total * total * max(rows_left_by_two, 1))
        return cls(errors, min(1.0, tandem * _ROUNDING_MARGIN), outvoted / judged)


def _not_among(units: np.ndarray, order: np.ndarray, own: np.ndarray) -> np.ndarray:
    """Which rows of a chunk are not in `own`. `order` sorts the chunk into the ascending `units`."""
    at = np.minimum(np.searchsorted(units, own), len(units) - 1)
    outside = np.ones(len(units), dtype=bool)
    outside[order[at[units[at] == own]]] = False
    return outside
