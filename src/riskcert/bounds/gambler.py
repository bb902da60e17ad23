"""The mean μ at which a gambler, who splits some capital among stakes and bets that losses are below μ, gets rich."""

import math
from collections.abc import Sequence

import numpy as np
from flint import arb

from riskcert.bounds.exact import Crossing
from riskcert.bounds.wealth import (
    NEGLIGIBLE_NATS,
    STEEP,
    Floats,
    blocks,
    log_wealth,
    log_wealth_all_in,
    log_wealth_steep,
)

# Floats cannot tell whether a goal of fewer nats than this is met, and then no stake is negligible either.
_FINE_GOAL = 1e-4


class Gambler:
    """ln Σ over the stakes λ of exp(log_capital)·Π [1 + λ(μ - x)/(1 - μ)] over the losses x, which grows with μ.

    `picks` only steers the search: what they cost must be in `log_capital` already.
    """

    def __init__(
        self, losses: Floats, counts: Floats, stakes: Floats, log_capital: Sequence[arb], picks: int = 0
    ) -> None:
        self.losses, self.counts, self.stakes, self.log_capital = losses, counts, stakes, log_capital
        self.rows, self.picks = float(counts.sum()), picks
        self._rough_capital = np.array([float(log) for log in log_capital])
        self._gentle = stakes <= STEEP
        self._steep = (stakes > STEEP) & (stakes < 1)
        # One loss of exactly 1 ruins the gambler who stakes everything.
        self._all_in = float(np.log1p(-losses) @ counts) if losses.max() < 1 else -math.inf

    def reaches(self, goal: arb) -> Crossing:
        """The smallest μ at which the log-wealth is `goal`."""
        nats = float(goal)
        coarse = nats > _FINE_GOAL

        def excess(mean: float) -> arb:
            return self._proved(mean, NEGLIGIBLE_NATS if coarse else np.finfo(float).max) - goal

        def estimate(mean: float) -> float:
            return float(np.logaddexp.reduce(self._rough(mean))) - nats

        return Crossing(excess, 0.0, self._guess(nats), estimate if coarse else None)

    def _proved(self, mean: float, negligible: float) -> arb:
        """A ball that is at or below the log-wealth."""
        rough = self._rough(mean)
        matters = rough >= rough.max() - negligible
        gentle = np.flatnonzero(matters & self._gentle).tolist()
        logs = dict(zip(gentle, log_wealth(self.losses, self.counts, mean, self.stakes[gentle]), strict=True))
        for place in np.flatnonzero(matters & ~self._gentle).tolist():
            if self._steep[place]:
                logs[place] = log_wealth_steep(self.losses, self.counts, mean, float(self.stakes[place]))
            else:
                logs[place] = log_wealth_all_in(self.losses, self.counts, mean)
        # Lower ends are enough to prove the excess positive, and keep exp from widening the balls.
        return sum(((log.lower() + self.log_capital[place]).lower().exp() for place, log in logs.items()), arb(0)).log()

    def _rough(self, mean: float) -> Floats:
        """The log-wealth at each stake, in floats."""
        logs = np.where(self.stakes == 1, self._all_in - self.rows * math.log1p(-mean), 0.0)
        gentle, steep = self.stakes[self._gentle], self.stakes[self._steep, None]
        for block, weights in blocks(self.losses, self.counts):
            logs[self._gentle] += np.log1p(np.outer(gentle / (1 - mean), mean - block)) @ weights
            if len(steep):
                gains = steep / (1 - mean) * (mean - block)
                near_ruin = np.log(1 - steep + steep * (1 - block) / (1 - mean))
                logs[self._steep] += np.log1p(gains, out=near_ruin, where=gains > -STEEP) @ weights
        return logs + self._rough_capital

    def _guess(self, nats: float) -> float:
        rows = self.rows + self.picks
        average = (float(self.losses @ self.counts) + self.picks) / rows
        variance = (float((self.losses - average) ** 2 @ self.counts) + self.picks * (1 - average) ** 2) / rows
        budget = nats / rows
        return average + max(math.sqrt(2 * variance * budget), -(1 - average) * math.expm1(-budget))
