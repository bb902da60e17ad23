"""A pool of voters: one learner fitted on each of some sets of rows that are drawn by the run's key."""

import math
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from typing import Any

import joblib
import numpy as np

from riskcert import bounds
from riskcert.data.rows import Rows, private_copy
from riskcert.errors import RiskcertError
from riskcert.methods.compression import messages, stored
from riskcert.methods.compression.method import Refit
from riskcert.methods.gibbs.voters import MOST_PAIRED_VOTERS, Family, Name, Voters, pair_counts
from riskcert.methods.sample import Sample
from riskcert.methods.scoring import checked_outputs
from riskcert.protocol.budget import Budget
from riskcert.protocol.evidence import Evidence, HoldOut
from riskcert.protocol.learner import Predictor, Setup
from riskcert.protocol.seeds import random_keys

_BATCHES_PER_WORKER = 8


@dataclass(frozen=True, eq=False)
class FittedVoters(Voters):
    predictors: list[Predictor]
    members: list[int]  # of the pool

    def on(self, X: Any) -> Callable[[int], np.ndarray]:
        return lambda voter: checked_outputs(self.predictors[voter], private_copy(X)).prediction

    def arrays(self) -> dict[str, np.ndarray]:
        arrays = {"members": stored.of_table([[member] for member in self.members], 1)}
        for member, predictor in zip(self.members, self.predictors, strict=True):
            if not (own := predictor.arrays()):
                return {}
            arrays |= {f"{member}/{name}": array for name, array in own.items()}
        return arrays

    def derived_from_rows(self) -> tuple[str, ...]:
        # Phrases that differ only in their leading count are told once, with the largest.
        most: dict[str, int] = {}
        kinds: dict[str, type[str]] = {}
        for phrase in (phrase for predictor in self.predictors for phrase in predictor.derived_from_rows()):
            first, _, rest = phrase.partition(" ")
            count, words = (int(digits), rest) if (digits := first.replace(",", "")).isdecimal() else (0, phrase)
            most[words], kinds[words] = max(count, most.get(words, 0)), type(phrase)
        return tuple(
            kinds[words](f"for each voter, {f'up to {count:,} ' if count else ''}{words}")
            for words, count in most.items()
        )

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

    def usual_divergence(self, setup: Setup) -> float:
        return math.log(self.count) / 2

    def rows_left_by_two(self, sample: Sample) -> int:
        if self.count > MOST_PAIRED_VOTERS:
            return sample.n - 2 * max(self._size(sample.n, voter) for voter in range(len(self.sizes)))
        return int(pair_counts(self.left_out(sample)).min())

    def single_evidence(self, setup: Setup, size: int, budget: Budget) -> tuple[Evidence, Budget]:
        return HoldOut(), budget.one_of(self.count)

    def build(self, setup: Setup, picked: Rows, names: Sequence[Name]) -> Voters:
        members = [name[0] for name in names]
        return FittedVoters(list(self.each(self.fit, members, setup, picked)), members)

    def restore(self, setup: Setup, picked: Rows, count: int, arrays: stored.Arrays) -> Voters:
        members = stored.table(arrays, "members", range(self.count))[:, 0].tolist()
        own: dict[str, dict[str, np.ndarray]] = {str(member): {} for member in members}
        for name, array in arrays.items():
            member, _, inner = name.partition("/")
            own.get(member, {})[inner] = array
        if not len(own) == len(members) == count or not all(own.values()):
            raise stored.damaged("members")
        rows = [picked.take(self._members(setup, picked.positions, at)) if len(picked) else picked for at in members]
        restored = [self.runtime.restore(setup, its, {}, parts) for its, parts in zip(rows, own.values(), strict=True)]
        return FittedVoters(restored, members)

    def fit(self, voter: int, setup: Setup, rows: Rows) -> Predictor:
        return self.runtime.rebuild(setup, rows.take(self._members(setup, rows.positions, voter)), {})

    def left_out(self, sample: Sample) -> np.ndarray:
        certified, left_out = sample.certified_units(), np.ones((self.count, sample.n), dtype=bool)
        for voter in range(self.count):
            left_out[voter, self._members(sample.setup, certified, voter)] = False
        return left_out

    def each(self, task: Callable[..., Any], voters: Sequence[int], *shared: Any) -> Iterator[Any]:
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
