"""What a Gibbs classifier is made of: a family of voters with a prior, and a weighted committee drawn from it."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Sequence
from typing import Any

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
