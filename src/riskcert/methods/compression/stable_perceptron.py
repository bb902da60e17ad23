"""The perceptron as a stable compression scheme.

Its kernel and its limits on updates are fixed without the certified rows. Each update is on the next wrong row in tag
order, so a row that is never that one can be dropped without changing any update: every set of rows between the picks
and the sample gives the same picks and the same predictor. The replay checks that rounding keeps to this.
"""

import math
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from riskcert.data.rows import Rows
from riskcert.errors import NotReproducibleError
from riskcert.methods.compression import messages
from riskcert.methods.compression.cells import CellTable
from riskcert.methods.compression.perceptron import LEVELS, Perceptron, PerceptronRun, PerceptronRuntime, likely_levels
from riskcert.methods.fixed import GoalMethod
from riskcert.methods.method import Controls, Outcome, Step
from riskcert.methods.sample import Sample
from riskcert.protocol.accountant import COMPRESSION_BOUNDS, Accountant
from riskcert.protocol.budget import Budget
from riskcert.protocol.evidence import Compressed, Evidence, HoldOut, StablePicks
from riskcert.protocol.goal import Goal
from riskcert.protocol.learner import Predictor, Runtime, Setup
from riskcert.protocol.remarks import remark

# Weights of δ, where there may be picks. They are part of the archive format.
_SHARES = {"end": 19.0, "compression": 1.0}
_FEWEST_PRIOR_ROWS = 20


@dataclass(frozen=True)
class Schedule:
    level: int  # of the kernel
    on_prior: int  # the most updates on the prior rows alone
    on_all: int  # the most updates after those, on all rows; with 0 the certified rows are a hold-out


@dataclass
class StablePerceptron(GoalMethod):
    linear: bool
    scheduler: Callable[[Setup], Schedule]  # any function will do, since a `Setup` holds no certified row
    goal: Goal
    budget: Budget
    bound: str = "auto"
    runtime: Runtime = field(default_factory=PerceptronRuntime)
    _last: tuple[Setup, Schedule] | None = None

    def schedule(self, setup: Setup) -> Schedule:
        if self._last is None or self._last[0] is not setup:
            self._last = setup, self.scheduler(setup)
        return self._last[1]

    def accountant(self, sample: Sample) -> Accountant:
        return sample.accountant(_SHARES if self.schedule(sample.setup).on_all else {"holdout": 1.0}, self.bound)

    def evidence(self, sample: Sample, units: np.ndarray, message: Mapping[str, Any]) -> Evidence:
        replayed = _replayed(message)
        if self.schedule(sample.setup).on_all:
            return StablePicks(len(units), 0.0, step=0, at_end=True) if replayed else Compressed(len(units))
        if len(units):
            raise messages.refusal("the prior rows allow no picks, but some are listed")
        return Compressed(0) if self.bound in COMPRESSION_BOUNDS else HoldOut()

    def _run(self, setup: Setup, certified: Rows) -> tuple[PerceptronRun, np.ndarray]:
        """The finished run on the prior rows and these, and the position in the data of each update's row."""
        schedule, rows = self.schedule(setup), setup.prior + certified.in_tag_order()
        run = PerceptronRun(setup, CellTable(rows.X), rows.y, schedule.level, self.linear)
        updated = run.finish(schedule.on_prior, among=len(setup.prior)) + run.finish(schedule.on_all)
        return run, rows.positions[updated]

    def rebuild(self, setup: Setup, picked: Rows, message: Mapping[str, Any]) -> Perceptron:
        _replayed(message)
        return self._run(setup, picked)[0].predictor()

    def _picks(self, sample: Sample) -> tuple[np.ndarray, Perceptron, bool]:
        """The units that cause an update, their predictor, and whether they alone make the very same updates."""
        setup, units = sample.setup, np.empty(0, dtype=np.int64)
        if not self.schedule(setup).on_all:
            return units, self._run(setup, sample.rows(units))[0].predictor(), True
        updated = self._run(setup, sample.rows(sample.certified_units()))[1]
        units = sample.units_at(updated)
        units = units[sample.is_certified(units)]
        alone, again = self._run(setup, sample.rows(units))
        return units, alone.predictor(), np.array_equal(updated, again)

    def fit(self, sample: Sample, controls: Controls) -> Outcome:
        self.accountant(sample)  # refuses an unknown bound before any work
        units, predictor, replayed = self._picks(sample)
        message = {"replayed": replayed}
        claims = self.measure(sample, predictor, units, message)
        step = Step(0, len(units), claims[0].empirical_loss, None, claims[0].bound, claims[0].method, sample.n)
        controls.progress(step)
        return Outcome(
            predictor, units, message, claims, (step,), 0, notes=(remark("updates_not_replayed"),) * (not replayed)
        )

    def replay(self, sample: Sample, units: np.ndarray, message: Mapping[str, Any]) -> Predictor | None:
        if not _replayed(message):
            return None
        found, predictor, alone_agree = self._picks(sample)
        if not alone_agree or not np.array_equal(found, units):
            raise NotReproducibleError("The perceptron updates on other rows than the certificate lists.")
        return predictor


def _replayed(message: Mapping[str, Any]) -> bool:
    (replayed,) = messages.fields(message, "replayed")
    if type(replayed) is not bool:
        raise messages.refusal("replayed must be true or false")
    return replayed


def choose_schedule(linear: bool, max_updates: int, setup: Setup) -> Schedule:
    """Choose the kernel and the limits on updates from the prior rows alone, so that any choice is valid.

    It makes a trial run on the prior rows, split in the same proportion as the data. That shows which level of the
    kernel does best, and whether picks would tighten the bound.
    """
    prior = setup.prior
    if len(prior) < _FEWEST_PRIOR_ROWS:
        # Columns of unit spread lie at a squared distance of about twice their number.
        level = LEVELS // 2 + round(math.log2(2 * setup.task.layout.width)) - 2
        return Schedule(level, 0, max_updates)
    table, free = CellTable(prior.X), max(1, len(prior) ** 2 // (len(prior) + setup.n))

    def start(level: int) -> PerceptronRun:
        return PerceptronRun(setup, table, prior.y, level, linear)

    costs = []
    for level in likely_levels(setup, table, linear):
        stop, run = _best_stop(start(level), max_updates, free), start(level)
        run.finish(stop, among=free)
        costs.append((np.count_nonzero(run.wrong[free:]), False, level))
        updated = run.finish(max_updates - stop)
        # A pick costs as much as an error.
        run.wrong[updated] = True
        costs.append((np.count_nonzero(run.wrong[free:]), True, level))
    _, picks_pay, level = min(costs)
    stop = _best_stop(start(level), max_updates, len(prior))
    return Schedule(level, stop, (max_updates - stop) * picks_pay)


def _best_stop(run: PerceptronRun, most: int, among: int) -> int:
    """The number of updates on the first `among` rows that leaves fewest of them wrong."""
    errors = [among + 1, *(int(run.wrong[:among].sum()) for _ in run.updates(most, among))]
    return int(np.argmin(errors))
