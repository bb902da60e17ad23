"""Puts a user's `fit` and `violation` on the pick loop. docs/guides/designs.md says why each certificate here holds.

The loop's rows are the positions of the examples, so it never has to know what an example is.
"""

import math
from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np

from riskcert import bounds
from riskcert.data.examples import Examples
from riskcert.data.layout import Layout
from riskcert.data.rows import Rows
from riskcert.data.task import Task
from riskcert.errors import NotReproducibleError, RiskcertError, TargetNotMetError
from riskcert.methods import guards
from riskcert.methods.method import Controls, Step
from riskcert.methods.pick_to_learn.loop import PickLoop, PickRules, Stage, replay
from riskcert.methods.pick_to_learn.run import PickRun, StopRules
from riskcert.methods.sample import Sample
from riskcert.methods.scoring import NO_PICKS, not_among
from riskcert.protocol.accountant import Accountant
from riskcert.protocol.budget import Budget
from riskcert.protocol.claim import Claim, Scale
from riskcert.protocol.decision import Decision
from riskcert.protocol.evidence import Evidence, Forecast, StablePicks
from riskcert.protocol.goal import Criteria, most_loss
from riskcert.protocol.learner import Learner, Outputs, Predictor, Setup
from riskcert.protocol.losses import Loss
from riskcert.protocol.metrics import Metric
from riskcert.protocol.remarks import Remark, remark
from riskcert.protocol.tally import Tally
from riskcert.protocol.targets import Choice

# The verifier repeats the run, so these constants are part of the archive format.
TASK = Task(Layout("array", (), "int64"))
_SHARES = {"end": 99, "steps": 1}  # "steps" pays for Ctrl-C
_BATCH_GROWTH = 0.02  # one pick at a time up to 100, and then a run that makes no progress still ends soon
_DROPPED_BITS = 28
_STAKES = [step / 40 for step in range(1, 41)]
_WEIGHTS = [(step * (40 - step) + 8) / 10_980 for step in range(1, 41)]  # most where 2 to 100 picks do best

_WHY_NO_MODEL = (
    "If no solution satisfies all of them, relax the constraints. If it needs more examples to start from, raise "
    "prior_fraction."
)


@dataclass(frozen=True)
class Problem(Learner):
    examples: Examples
    fit: Callable[[Any], Any]
    measure: Callable[[Any, Any], Any]
    measure_name: str  # "violation", or a region's "score"

    cache_bytes = -1  # no past model is kept, since `fit` may return the same object each time, changed

    def start(self, setup: Setup) -> "Fitted":
        return self.fitted(setup, NO_PICKS)

    def update(self, setup: Setup, previous: Predictor, picked: Rows, added: int) -> "Fitted":
        return self.fitted(setup, picked.positions)

    def fitted(self, setup: Setup, picks: np.ndarray) -> "Fitted":
        positions = np.concatenate([setup.prior.positions, picks])
        try:
            return Fitted(self, self.fit(self.examples.take(positions)), len(positions))
        except Exception as error:
            failure = RiskcertError(
                f"fit failed on {len(positions):,} example(s), with {type(error).__name__}: {error!s:.300}. "
                f"{_WHY_NO_MODEL}"
            )
            if len(positions):
                raise failure from error
            return Fitted(self, None, 0, failure)


@dataclass(eq=False)
class Fitted(Predictor):
    problem: Problem
    model: Any
    fitted_on: int
    failure: Exception | None = None

    def values(self, positions: np.ndarray) -> np.ndarray:
        """The user's violation or score for each of these examples."""
        if self.failure is not None:
            raise self.failure
        name, some = self.problem.measure_name, self.problem.examples.take(positions)
        try:
            return _checked(self.problem.measure(self.model, some), len(positions), name, allow_nan=not self.fitted_on)
        except Exception as error:
            if self.model is None:
                raise RiskcertError(f"fit returned None on {self.fitted_on:,} example(s). {_WHY_NO_MODEL}") from error
            if isinstance(error, RiskcertError):
                raise
            raise RiskcertError(
                f"{name}(model, examples) failed, with {type(error).__name__}: {error!s:.300}. It is given several "
                "examples at once, and must return a number for each."
            ) from error

    def outputs(self, X: Any, memo: dict[Any, Any] | None = None) -> Outputs:
        """A priority for each example, which is above 0 if the loop may pick it.

        It is the value's leading bits read as an integer, which keeps the order of the values and gives infinity a
        place. The last bits can depend on the batch, so they are rounded off, and the tags break the ties.
        """
        try:
            values = self.values(X)
        except RiskcertError:
            if self.fitted_on:
                raise
            values = np.full(len(X), np.inf)  # there is no model before the first example, so any may be picked
        rounded = ((np.abs(values).view(np.int64) >> _DROPPED_BITS - 1) + 1) >> 1
        if self.problem.measure_name == "score":
            return Outputs(np.copysign(rounded, values) + 2.0 ** (64 - _DROPPED_BITS))
        return Outputs(np.where(values > 0, rounded + 1.0, 0.0))


def _checked(given: Any, count: int, name: str, *, allow_nan: bool) -> np.ndarray:
    """A model of no examples, such as their mean, may well give NaN. That then counts as infinity."""
    values = np.asarray(given)
    if values.shape not in ((count,), (count, 1)) or values.dtype.kind not in "biuf":
        raise RiskcertError(
            f"{name} must return one number for each example, but for {count:,} it gave {values.dtype} values of shape "
            f"{values.shape}. With several constraints, return the largest for each example, as with .max(axis=1)."
        )
    values = values.astype(np.float64).ravel()
    if allow_nan:
        values[np.isnan(values)] = np.inf
    if np.isnan(values).any() or np.ma.is_masked(given):
        raise RiskcertError(
            f"{name} returned NaN, which is neither above nor below a limit. Check that the solver succeeded, and "
            "return numpy.inf for an example on which the model fails."
        )
    return values


@dataclass(frozen=True, eq=False)
class Solution:
    model: Any
    picks: np.ndarray
    level: float  # an example is inappropriate where its value is above this
    room: float  # the part of the level that only allows for rounding
    claim: Claim
    values: np.ndarray  # of the certified examples
    history: tuple[Step, ...]
    stop_reason: str
    notes: tuple[Remark, ...]


def violation_metric(is_region: bool, budget: Budget) -> Metric:
    """The share of examples whose output is above 0, or for a region the share of the others."""
    name, words = ("coverage", "coverage") if is_region else ("violation", "violation rate")
    loss = Loss(name, words, lambda outputs, y: outputs.prediction > 0, Scale(), binary=True)
    predictor = "the region" if is_region else "the design"
    return Metric(name, words, loss, Scale(flipped=is_region), budget, steers=True, predictor=predictor)


@dataclass(frozen=True)
class Solver:
    """Runs one problem to its claim. Issuing and verifying both call `solve`."""

    problem: Problem
    sample: Sample
    budget: Budget
    target: float | None = None  # a design's risk, or a region's coverage
    exact: bool = False
    batch_size: int = 1
    max_picks: int | None = None

    @property
    def is_region(self) -> bool:
        return self.problem.measure_name == "score"

    @cached_property
    def metric(self) -> Metric:
        metric = violation_metric(self.is_region, self.budget)
        return metric if self.target is None else replace(metric, target=most_loss(metric, self.target))

    @cached_property
    def accountant(self) -> Accountant:
        if self.target is not None:  # only a run that reaches its own end is certified, so that has all of δ
            return Accountant(self.sample.n, {"end": 1})
        # Stakes select the stable bound. It is the one that holds after picks are dropped, and p2l is not.
        return Accountant(
            self.sample.n, _SHARES, forecast=Forecast(pick_stakes=(_STAKES, _WEIGHTS) if self.exact else None)
        )

    def solve(self, controls: Controls, interrupted_at: int | None = None) -> Solution:
        """`interrupted_at` repeats a run that Ctrl-C ended at that step."""
        affordable = self._affordable()
        limit = min((one for one in (affordable, self.max_picks) if one is not None), default=None)
        rules = PickRules("worst", self.batch_size, _BATCH_GROWTH * (not self.is_region), 1, interrupted_at, limit)
        run = PickRun(self._loop(self.sample, rules), self.accountant, _as_stable, StopRules("final"), controls)
        reason, stage = run.run(), run.last.stage
        if reason == "interrupted" and self.target is not None:
            raise KeyboardInterrupt
        at_end = reason != "interrupted" and interrupted_at is None
        # Ctrl-C may have come while `fit` was changing the last model in place.
        first = self.values(stage.predictor if at_end else self.refit(stage.units))
        slack = guards.slack(first)

        picks, final = stage.units, self._replayed(stage, rules)
        if self.exact and at_end and self.target is None:  # against a target, every pick counts
            final = self.refit(picks := self._without_redundant(picks, first, slack))
        assert isinstance(final, Fitted)
        values, positions = self.values(final), self._positions()
        if not guards.agree(values, first, slack):
            raise NotReproducibleError(guards.NOT_REPEATABLE)

        unpicked = not_among(positions, picks)
        level, room = _level(values[unpicked], (affordable or 0) - len(picks)) if self.is_region else (0.0, 0.0)
        guards.check_values_alone(lambda some: final.values(positions[some]), values, unpicked, level, slack)
        tally = Tally.of_errors(int((values[unpicked] > level).sum()), self.sample.n - len(picks))
        claim = self._claim(tally, StablePicks(len(picks), 0.0, stage.step, at_end), level)

        last = Step(stage.step, len(picks), claim.measured, tally.errors, claim.bound, claim.method, self.sample.n)
        notes = []
        if not self.is_region and (worst := values[~unpicked].max(initial=0.0)) > slack:
            notes.append(remark("picks_violated", count=np.count_nonzero(values[~unpicked] > 0), worst=f"{worst:.3g}"))
        history = (*run.history[: stage.step], last)
        return Solution(final.model, picks, level, room, claim, values, history, reason, tuple(notes))

    def _affordable(self) -> int | None:
        """How many picks and violated examples the target allows, if there is one."""
        risk, n, delta = self.metric.target, self.sample.n, self.budget.delta
        if risk is not None and (found := bounds.target_budget(n=n, risk=risk, delta=delta)) < 0:
            raise TargetNotMetError(
                f"{n:,} certified examples are too few for the target {self.target:g}. It needs "
                f"{math.ceil(math.log(delta) / math.log1p(-risk)):,} even with no picks. Add examples, or ease it."
            )
        return None if risk is None else found

    def _loop(self, sample: Sample, rules: PickRules) -> PickLoop:
        criteria = Criteria((self.metric,), self.metric, Decision())
        return PickLoop(self.problem, sample, rules, criteria, self.problem.start(sample.setup), tallies=False)

    def refit(self, picks: np.ndarray) -> Fitted:
        return self.problem.fitted(self.sample.setup, picks[np.argsort(self.sample.tags(picks))])

    def _positions(self) -> np.ndarray:
        return np.concatenate([chunk.positions for chunk in self.sample.chunks()])

    def values(self, fitted: Predictor) -> np.ndarray:
        assert isinstance(fitted, Fitted)
        return np.concatenate([fitted.values(chunk.positions) for chunk in self.sample.chunks()])

    def _replayed(self, stage: Stage, rules: PickRules) -> Predictor:
        """Every bound here needs the picks alone to give the same picks. Returns the last model of that run."""
        loop = self._loop(self.sample.restricted_to(stage.units), rules)
        if (reached := replay([loop], stage.units, stage.batches, {})).step < stage.step:
            raise NotReproducibleError(guards.NOT_REPEATABLE)
        return reached.predictor

    def _without_redundant(self, picks: np.ndarray, values: np.ndarray, slack: float) -> np.ndarray:
        """Drop each pick without which `fit` finds the same solution, and one that satisfies the dropped picks too."""
        if values.max() > slack:  # the solver is plainly not exact
            return picks
        positions = self._positions()
        for pick in picks.tolist():
            fewer = picks[picks != pick]
            try:
                found = self.values(self.refit(fewer))
            except RiskcertError:  # such as a programme that is unbounded without it
                continue
            if guards.agree(found, values, slack) and (found[not_among(positions, fewer)] <= 0).all():
                picks = fewer
        return picks

    def _claim(self, tally: Tally, evidence: Evidence, level: float) -> Claim:
        claim = self.accountant.claim(self.metric, tally, evidence)
        if self.target is None:
            return claim
        if claim.value >= 1:
            raise TargetNotMetError(
                f"The target {self.target:g} allows {self._affordable()} picks and violated examples in all, and this "
                f"run has {evidence.k + tally.errors:,}. Use more examples or a simpler design. Another target on the "
                "same examples is a second attempt, so double grid_size."
            )
        decision = {"level": level} if self.is_region else {"target_risk": self.target}
        return Choice(self.metric, self.target, decision, self.budget).claimed(self.accountant, tally, evidence)


def _as_stable(stage: Stage, at_end: bool) -> Evidence:
    return StablePicks(len(stage.units), 0.0, stage.step, at_end)


def _level(scores: np.ndarray, allowed: int) -> tuple[float, float]:
    """The least level with no more than `allowed` scores above it, and the room that it leaves for rounding."""
    edge, finite = float(np.sort(scores)[-allowed - 1]), scores[np.isfinite(scores)]
    if not math.isfinite(edge):
        raise TargetNotMetError(
            "So many scores are infinite that no finite level has this coverage. Use a score that stays finite."
        )
    room = 0.0 if edge.is_integer() else 1e-12 * abs(edge) + 1e-6 * min(abs(edge), float(np.ptp(finite)))
    return edge + room, room
