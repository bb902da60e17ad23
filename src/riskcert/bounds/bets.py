"""The betting bound, which adapts to the variance of a loss in [0, 1]."""

import math

import numpy as np
from flint import arb
from numpy.typing import ArrayLike

from riskcert.bounds.cost import compression_cost
from riskcert.bounds.exact import VACUOUS, Crossing, Exact, bound
from riskcert.bounds.wealth import Floats, blocks, log_wealth, log_wealth_all_in
from riskcert.errors import RiskcertError

# The λ grid. It is part of the certificate format: changing it changes what every betting certificate means.
STAKES = (0.002, 0.004, 0.008, 0.016, 0.03, 0.05, 0.08, 0.13, 0.2, 0.3, 0.42, 0.55, 0.68, 0.8, 0.88, 0.94, 0.98, 1.0)
# Wealth is never negative, so a proof may leave out the stakes that are this many nats behind the best.
_NEGLIGIBLE = 30


@bound
def betting(
    *, n: int, k: int, losses: ArrayLike, delta: float, message_nats: float = 0.0, counts: ArrayLike | None = None
) -> Exact:
    """Upper limit on the risk of a sample-compressed predictor, for a loss in [0, 1], from the losses themselves.

    The smallest μ at which Π [1 + λ(μ - x)/(1 - μ)] over the losses x, averaged over λ in `STAKES`, reaches exp(cost).
    Holds for all compression sets and messages at once, with probability 1 - delta. Rounded up.
    The caller promises that rows are i.i.d. and that `losses` are those of the n - k unpicked rows: one each, or, with
    `counts`, each value with the number of rows that have it.
    """
    unpicked, cost = compression_cost(n, k, delta, message_nats)
    values, weights = _histogram(losses, counts, unpicked)
    if unpicked == 0 or values.min() == 1:
        return VACUOUS
    goal = cost + arb(len(STAKES)).log()
    gambler = _Gambler(values, weights, goal)
    return Crossing(gambler.excess, 0.0, gambler.guess(), gambler.estimate)


class _Gambler:
    """ln(total wealth over the stakes) - goal, as a function of μ: proved in `excess`, approximated in `estimate`."""

    def __init__(self, losses: Floats, counts: Floats, goal: arb) -> None:
        self.losses, self.counts, self.goal = losses, counts, goal
        self.rows = float(counts.sum())
        self.stakes = np.array(STAKES[:-1])
        # One loss of exactly 1 ruins the gambler who stakes everything.
        self.all_in = float(np.log1p(-losses) @ counts) if losses.max() < 1 else -math.inf

    def excess(self, mean: float) -> arb:
        rough = self._rough_log_wealth(mean)
        matters = rough >= rough.max() - _NEGLIGIBLE
        logs = log_wealth(self.losses, self.counts, mean, self.stakes[matters[:-1]])
        if matters[-1]:
            logs.append(log_wealth_all_in(self.losses, self.counts, mean))
        # Lower ends are enough to prove the excess positive, and keep exp from widening the balls.
        return sum((log.lower().exp() for log in logs), arb(0)).log() - self.goal

    def estimate(self, mean: float) -> float:
        return float(np.logaddexp.reduce(self._rough_log_wealth(mean))) - float(self.goal)

    def guess(self) -> float:
        average = float(self.losses @ self.counts) / self.rows
        variance = float((self.losses - average) ** 2 @ self.counts) / self.rows
        budget = float(self.goal) / self.rows
        return average + max(math.sqrt(2 * variance * budget), -(1 - average) * math.expm1(-budget))

    def _rough_log_wealth(self, mean: float) -> Floats:
        logs = np.zeros(len(STAKES))
        for block, weights in blocks(self.losses, self.counts):
            logs[:-1] += np.log1p(np.outer(self.stakes / (1 - mean), mean - block)) @ weights
        logs[-1] = self.all_in - self.rows * math.log1p(-mean)
        return logs


def _histogram(losses: ArrayLike, counts: ArrayLike | None, rows: int) -> tuple[Floats, Floats]:
    """The checked losses that occur, and how often each does."""
    values = _vector("losses", losses)
    if not np.all((values >= 0) & (values <= 1)):
        raise RiskcertError("losses must all be between 0 and 1, with no NaN. Scale them by a range fixed in advance.")
    if counts is None:
        if len(values) != rows:
            raise RiskcertError(f"losses must hold one value for each of the {rows} unpicked rows, not {len(values)}.")
        distinct, repeats = np.unique(values, return_counts=True)
        return distinct, repeats.astype(np.float64)
    weights = _vector("counts", counts)
    if len(weights) != len(values):
        raise RiskcertError(f"counts must have one entry for each of the {len(values)} losses, not {len(weights)}.")
    if not np.all((weights >= 0) & (weights <= rows) & (weights == np.floor(weights))) or weights.sum() != rows:
        raise RiskcertError(f"counts must be whole numbers, none negative, that sum to the {rows} unpicked rows.")
    return values[weights > 0], weights[weights > 0]


def _vector(name: str, values: ArrayLike) -> Floats:
    try:
        array = np.asarray(values)
    except (TypeError, ValueError) as error:
        raise RiskcertError(f"{name} must be a flat list of numbers.") from error
    if array.ndim != 1 or array.dtype.kind not in "biuf":
        raise RiskcertError(f"{name} must be a flat list of numbers.")
    return array.astype(np.float64)
