"""Forecasts a run from a learning curve: how many rows to take, whether picks will pay, and where to put the stakes.

Only tightness rests on this file. The verifier repeats it, so its constants are part of the archive format.
"""

import math
from collections.abc import Callable, Mapping
from dataclasses import dataclass, replace
from statistics import NormalDist
from typing import Any

import numpy as np

from riskcert.bounds import stakes_for
from riskcert.errors import RiskcertError
from riskcert.methods.pick_to_learn.split import FRACTIONS, Advice
from riskcert.methods.sample import set_aside
from riskcert.protocol.budget import Budget
from riskcert.protocol.catalogue import Among
from riskcert.protocol.evidence import Forecast, Stakes
from riskcert.protocol.goal import Criteria, Goal
from riskcert.protocol.learner import Outputs, Setup
from riskcert.protocol.seeds import derive_seed

_FEWEST_UNITS = 24
_PREFIXES = (0.25, 0.5, 0.75)
_MOST_TRAINING_ROWS, _MOST_ROWS = 800, 2000
_MOST_SCORES = 200_000  # rows times classes
_ENOUGH_PRIOR_ROWS = 200_000  # more would cost much memory and time
_BEYOND_THE_CURVE = 50_000  # prior rows. A curve through 800 says nothing there, and errors left are mostly noise
_EXPONENTS = np.linspace(0, 1.2, 25)
_USUAL_EXPONENT, _EXPONENT_SPREAD = 0.45, 0.4
_LEVELS = np.linspace(-3, 3, 25)  # in standard errors
_SECOND_LOOK = 0.6
_PICKS_MUST_GAIN = 0.7  # their forecast is hopeful, as a pick that is mere noise teaches nothing

QuickModels = Callable[[Any, np.ndarray, int | None, list[int], int], list[list[Outputs]]]
"""(X, y, classes, sizes, seed) to each kind of model's outputs on the rows after each prefix."""


@dataclass(frozen=True, eq=False)
class Curve:
    """Mean loss = level × (units trained on) ^ -exponent, on a grid of both that is weighted by likelihood."""

    levels: np.ndarray
    exponents: np.ndarray
    weights: np.ndarray
    losses: np.ndarray  # of the longest prefix, which show how the losses are spread
    dispersion: float  # their variance, over that of a 0-or-1 loss with the same mean

    @classmethod
    def through(cls, sizes: np.ndarray, losses: list[np.ndarray]) -> "Curve":
        mean = float(losses[-1].mean())
        dispersion = max(float(losses[-1].var()) / (mean * (1 - mean)), 1e-9) if 0 < mean < 1 else 1.0
        # The likelihood is binomial, with as many trials as would give this variance.
        trials = np.array([len(part) for part in losses]) / dispersion
        errors = np.array([part.sum() for part in losses]) / dispersion + 0.1
        shapes = sizes ** -_EXPONENTS[:, None]
        spread = np.exp(_LEVELS / math.sqrt(errors.sum() + 1))
        levels = (errors.sum() / (shapes * trials).sum(axis=1))[:, None] * spread
        means = (levels[:, :, None] * shapes[:, None, :]).clip(1e-15, 1 - 1e-9)
        fit = (errors * np.log(means) + np.maximum(trials - errors, 0) * np.log1p(-means)).sum(axis=2)
        fit -= np.square((_EXPONENTS[:, None] - _USUAL_EXPONENT) / _EXPONENT_SPREAD) / 2
        weights = np.exp(fit - fit.max()).ravel()
        return cls(levels.ravel(), _EXPONENTS.repeat(len(_LEVELS)), weights / weights.sum(), losses[-1], dispersion)

    def means(self, trained: float) -> np.ndarray:
        return np.minimum(self.levels * trained**-self.exponents, 1.0)

    def expected(self, values: np.ndarray) -> float:
        return float(f"{(self.weights * values).sum():.5g}")  # rounded, as the last bits depend on the processor

    def means_while_picking(self, trained: int, n: int) -> np.ndarray:
        """The mean loss over n more units, for a learner that gains as much from its mistakes as from all of them."""
        return np.mean([self.means(trained + n * (part + 0.5) / 8) for part in range(8)], axis=0)

    def bound(self, means: np.ndarray, n: float, delta: float, *, exact: bool) -> float:
        """Roughly the bound to expect on n units: the binomial one if `exact`, or else one by betting."""
        nats = -math.log(delta)
        deviations = max(0.0, -NormalDist().inv_cdf(delta)) if exact else math.sqrt(2 * nats + 1)
        variance = self.dispersion * means * (1 - means)
        return self.expected(means + (nats / 2 + np.sqrt(nats**2 / 4 + deviations**2 * variance * n)) / n)


@dataclass(frozen=True)
class Forecaster:
    """An adviser for `settle_split`."""

    models: QuickModels
    goal: Goal
    budget: Budget
    shares: Mapping[str, float]
    fallback: float | None  # the fraction to take if there is no curve; None if the user has fixed the split
    may_pick: bool
    must_pick: bool
    stakes_on_errors: bool  # if not, picks take p2l, which beats stakes that are placed for another kind of model

    def __call__(self, setup: Setup) -> Advice:
        unadvised = Advice(self.fallback, Forecast())
        starts = _unit_starts(setup.prior.tags)
        if len(starts) < _FEWEST_UNITS:
            return unadvised
        if len(np.unique(setup.prior.y)) < 2:  # only picks could show a learner another target
            return unadvised
        try:
            criteria = self.goal.criteria(setup, self.budget)
        except RiskcertError:  # more prior rows may mend it, and if not the fit says what is wrong
            return unadvised
        counts_errors = criteria.steering.is_binary and len(starts) == len(setup.prior)
        if counts_errors and len(setup.prior) >= _BEYOND_THE_CURVE:
            return Advice(None, Forecast(self.must_pick or not self.may_pick))
        decides = self.fallback is not None or (self.may_pick and not self.must_pick)
        places = criteria.steering.steers and (not counts_errors or (self.may_pick and self.stakes_on_errors))
        needless = not (decides or places)
        curve = None if needless or criteria.steering.loss.sigma else _curve(self.models, setup, criteria, starts)
        if curve is None:
            return unadvised
        trained, n, fraction = len(starts), setup.n, None
        if self.fallback is not None:
            fraction, more = _best_fraction(curve, setup, criteria, trained, exact=counts_errors)
            # Where the curve had every row, more rows will make it surer.
            if fraction >= _SECOND_LOOK and trained < n and len(setup.prior) <= _MOST_TRAINING_ROWS:
                return Advice(_SECOND_LOOK, Forecast(), final=False)
            trained, n, fraction = trained + more, n - more, fraction if more else None
        return Advice(fraction, self._forecast(curve, criteria, trained, n, counts_errors=counts_errors))

    def _forecast(self, curve: Curve, criteria: Criteria, trained: int, n: int, *, counts_errors: bool) -> Forecast:
        budget = criteria.steering.budget
        shares = {name: share.delta for name, share in budget.split(self.shares).items()}
        at_stop = max(shares.get("end", 0.0), shares.get("checkpoints", 0.0) / 16) or budget.delta
        start, picking = curve.means(trained), curve.means_while_picking(trained, n)
        if counts_errors:
            picks, left = round(n * curve.expected(picking)), 0.0
            picking_bound = curve.bound(picking, n, at_stop, exact=False)
        else:
            # As if a pick were worth the rows that it is the worst of, up to ten.
            counts = [max(1, n // part) for part in (10, 30, 100, 300)]
            options = [
                (curve.bound(np.minimum(curve.means(trained + 10 * k) + k / n, 1), n, at_stop, exact=False), k)
                for k in counts
            ]
            picking_bound, picks = min(options)
            left = curve.expected(curve.means(trained + 10 * picks))
        pays = picking_bound < _PICKS_MUST_GAIN * curve.bound(start, n, budget.delta, exact=counts_errors)
        picks_pay = self.must_pick or not self.may_pick or pays
        places = self.may_pick and picks_pay and (self.stakes_on_errors or not counts_errors)
        return Forecast(
            picks_pay,
            None if counts_errors else _stakes(curve, curve.expected(start), n, 0, budget.delta),
            _stakes(curve, left, n, picks, at_stop) if places else None,
        )


def _unit_starts(tags: np.ndarray) -> np.ndarray:
    """The rows of a group are adjacent and share a tag."""
    return np.flatnonzero(np.append(True, tags[1:] != tags[:-1])[: len(tags)])


def _curve(models: QuickModels, setup: Setup, criteria: Criteria, starts: np.ndarray) -> Curve | None:
    classes = None if setup.task.classes is None else len(setup.task.classes)
    # Large groups are cut short, so that the subsample still holds many of them.
    lengths = np.diff(starts[: _MOST_ROWS + 1], append=len(setup.prior))[:_MOST_ROWS]
    lengths = np.minimum(lengths, max(4, _MOST_TRAINING_ROWS // len(starts)))
    lengths = lengths[np.cumsum(lengths) <= min(_MOST_ROWS, _MOST_SCORES // (classes or 1))]
    if len(lengths) < _FEWEST_UNITS:
        return None
    firsts = np.cumsum(lengths) - lengths
    rows = setup.prior.take(np.repeat(starts[: len(lengths)] - firsts, lengths) + np.arange(lengths.sum()))
    span = min(len(lengths), np.searchsorted(firsts, _MOST_TRAINING_ROWS) / _PREFIXES[-1])
    sizes = np.array([int(part * span) for part in _PREFIXES])
    limits = criteria.decision.limits
    kinds: list[list[np.ndarray]] = []
    for kind in models(rows.X, rows.y, classes, firsts[sizes].tolist(), derive_seed(setup.seed, "curve")):
        kinds.append([])
        for size, outputs in zip(sizes, kind, strict=True):
            kept = replace(outputs, prediction=outputs.prediction.clip(*limits)) if limits else outputs
            losses = criteria.steering.loss.scaled(kept, rows.y[firsts[size] :]).astype(np.float64)
            kinds[-1].append(np.add.reduceat(losses, firsts[size:] - firsts[size]) / lengths[size:])
    best = min(kinds, key=lambda losses: float(f"{losses[-2].sum() + losses[-1].sum():.6g}"), default=None)
    return None if best is None else Curve.through(sizes.astype(np.float64), best)


def _best_fraction(curve: Curve, setup: Setup, criteria: Criteria, trained: int, *, exact: bool) -> tuple[float, int]:
    """The fraction with the least expected hold-out bound, and how many more units it takes."""
    units = trained + len(_unit_starts(setup.validation.tags)) + setup.n
    counted, delta = (
        _least_share_counted(setup, criteria),
        (criteria.metrics[0].parts or criteria.metrics)[0].budget.delta,
    )
    options = []
    for fraction in FRACTIONS:
        more = max(0, set_aside(units, fraction) - trained)
        if not more or (more < setup.n and len(setup.prior) * (1 + more / trained) <= _ENOUGH_PRIOR_ROWS):
            bound = curve.bound(curve.means(trained + more), counted * (setup.n - more), delta, exact=exact)
            options.append((bound, fraction, more))
    return min(options)[1:]


def _least_share_counted(setup: Setup, criteria: Criteria) -> float:
    """A claim about one class or subgroup rests on fewer rows, so more of them have to be kept back."""
    share = 1 / max((len(values) for _, values in setup.task.subgroups), default=1)
    of_a_class = any(one.among is not Among.ALL or one.name == "auc" for one in criteria.metrics)
    if setup.task.classes is not None and of_a_class:
        share *= max(1, np.bincount(setup.prior.y, minlength=len(setup.task.classes)).min()) / len(setup.prior)
    return share


def _stakes(curve: Curve, mean: float, n: int, picks: int, delta: float) -> Stakes:
    scaled = curve.losses * float(f"{mean / (curve.losses.mean() or 1.0):.2g}")
    return stakes_for(n=n, k=picks, losses=np.minimum(scaled, 1.0), delta=delta)
