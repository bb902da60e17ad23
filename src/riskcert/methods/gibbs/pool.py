"""A pool of voters: one learner fitted on each of some sets of rows that are drawn by the run's key."""

import math
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from typing import Any

import joblib
import numpy as np

from riskcert import bounds
from riskcert.data.rows import Rows
from riskcert.errors import RiskcertError
from riskcert.methods.compression import messages
from riskcert.methods.compression.refit import Refit
from riskcert.methods.gibbs.voters import MOST_PAIRED_VOTERS, Candidates, Family, Name, Voters, pair_counts, pair_rates
from riskcert.protocol.budget import Budget
from riskcert.protocol.evidence import Evidence, HoldOut
from riskcert.protocol.learner import Predictor, Setup, checked_outputs
from riskcert.protocol.method import Step
from riskcert.protocol.sample import Sample
from riskcert.protocol.seeds import random_keys

_BATCHES_PER_WORKER = 8


@dataclass(frozen=True, eq=False)
class FittedVoters(Voters):
    predictors: list[Predictor]

    def on(self, X: Any) -> Callable[[int], np.ndarray]:
        return lambda voter: checked_outputs(self.predictors[voter], X, None).prediction

    def fitted_models(self) -> list[Predictor]:
        return [predictor for predictor in self.predictors if predictor.fallback is None]


@dataclass
class VoterPool(Family):
    """The prior is uniform on the pool. Voters take `sizes` in turn: numbers of rows, or fractions of them."""

    runtime: Refit
    count: int
    sizes: Sequence[float]
    n_jobs: int | None = None

    def _size(self, n: int, voter: int) -> int:
        size = self.sizes[voter % len(self.sizes)]
        if isinstance(size, float):
            return min(n - 1, math.ceil(size * n))
        if size >= n:
            raise RiskcertError(f"A voter of {size} rows leaves none of the {n} certified rows to score. Lower sizes.")
        return int(size)

    def _members(self, setup: Setup, positions: np.ndarray, voter: int) -> np.ndarray:
        """Where the voter's rows are in `positions`: those with its least keys, so any superset gives the same rows."""
        size = self._size(setup.n, voter)
        if size > len(positions):
            raise RiskcertError("The picks lack some rows of a voter that the message names. Get the original.")
        keys = random_keys(setup.key, f"voter {voter}", positions)
        return np.sort(np.argpartition(keys, size - 1)[:size]) if size else np.empty(0, dtype=np.int64)

    def read_name(self, setup: Setup, picks: int, name: Any) -> Name:
        return messages.choices(name, [self.count])

    def own_units(self, sample: Sample, units: np.ndarray, name: Name) -> np.ndarray:
        certified = sample.certified_units()
        return certified[self._members(sample.setup, certified, name[0])]

    def log_prior(self, setup: Setup, name: Name) -> float:
        return -bounds.log_choose(self.count, 1)

    def rows_left_by_two(self, sample: Sample) -> int:
        if self.count > MOST_PAIRED_VOTERS:
            return sample.n - 2 * max(self._size(sample.n, voter) for voter in range(len(self.sizes)))
        return int(pair_counts(self._left_out(sample)).min())

    def single_evidence(self, setup: Setup, size: int, budget: Budget) -> tuple[Evidence, Budget]:
        return HoldOut(), budget.one_of(self.count)

    def build(self, setup: Setup, picked: Rows, names: Sequence[Name]) -> Voters:
        return FittedVoters(list(self._each(self._fit, [name[0] for name in names], setup, picked)))

    def _fit(self, voter: int, setup: Setup, rows: Rows) -> Predictor:
        return self.runtime.rebuild(setup, rows.take(self._members(setup, rows.positions, voter)), {})

    def _left_out(self, sample: Sample) -> np.ndarray:
        certified, left_out = sample.certified_units(), np.ones((self.count, sample.n), dtype=bool)
        for voter in range(self.count):
            left_out[voter, self._members(sample.setup, certified, voter)] = False
        return left_out

    def candidates(self, sample: Sample, progress: Callable[[Step], None]) -> Candidates:
        certified, left_out = sample.certified_units(), self._left_out(sample)
        wrong, sizes, failures = left_out.copy(), sample.n - left_out.sum(axis=1), []
        for voter, (mistakes, failure) in enumerate(self._each(self._mistakes, range(self.count), sample)):
            wrong[voter] &= mistakes
            failures.append(failure)
            progress(Step(voter, int(sizes[voter]), rows_scored=sample.n))
        if all(failures):
            raise failures[int(sizes.argmax())]

        def name(voters: np.ndarray) -> tuple[np.ndarray, list[Name]]:
            units = certified[~left_out[voters].all(axis=0)]
            return units[np.argsort(sample.tags(units))], [(voter,) for voter in voters.tolist()]

        paired = self.count <= MOST_PAIRED_VOTERS
        losses = pair_rates(pair_counts(wrong), pair_counts(left_out)) if paired else None
        return Candidates(sizes, wrong.sum(axis=1), np.full(self.count, -math.log(self.count)), name, losses)

    def _mistakes(self, voter: int, sample: Sample) -> tuple[np.ndarray, Exception | None]:
        """Which certified rows the voter gets wrong, and why a constant stands in for it, if one does."""
        predictor = self._fit(voter, sample.setup, sample.rows(self.own_units(sample, np.empty(0), (voter,))))
        wrong = np.zeros(sample.units, dtype=bool)
        for chunk in (chunk for chunk in sample.chunks() if len(chunk.y)):
            wrong[chunk.units] = checked_outputs(predictor, chunk.features(), None).prediction != chunk.y
        return wrong[sample.certified_units()], predictor.failure

    def _each(self, task: Callable[..., Any], voters: Sequence[int], *shared: Any) -> Iterator[Any]:
        """`task(voter, *shared)` for each voter, in order."""
        workers = min(joblib.effective_n_jobs(self.n_jobs), len(voters))
        if workers == 1:
            yield from (task(voter, *shared) for voter in voters)
            return
        # Processes rather than threads: liblinear and libsvm keep one random generator for the whole process.
        batches = np.array_split(voters, min(len(voters), workers * _BATCHES_PER_WORKER))
        jobs = (joblib.delayed(self._batch)(task, b.tolist(), self.runtime.environment(), shared) for b in batches)
        for results in joblib.Parallel(workers, backend="loky", return_as="generator", max_nbytes=None)(jobs):
            yield from results

    def _batch(self, task: Callable[..., Any], voters: list[int], environment: Any, shared: tuple[Any, ...]) -> Any:
        with self.runtime.session(environment):
            return [task(voter, *shared) for voter in voters]
