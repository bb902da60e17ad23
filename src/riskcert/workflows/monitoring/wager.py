"""A sequential test of "the mean loss is at most B", by betting against it.

While that holds, each factor 1 + λ(x - B)/B of a loss x ≥ 0 has a mean of at most 1, for any stake λ in [0, 1]. One
unit of capital is spread over stakes and over starting batches, so the wealth is a non-negative supermartingale, and
by Ville's inequality it ever reaches 1/α with probability at most α. These constants are part of the state's format.
"""

import math
from dataclasses import dataclass, field

import numpy as np

_AT_ONCE = 0.5  # the capital that is staked from the first batch; the rest is kept for later starts
_RELEASE_ROWS = 1000
_LEAST_RISE, _MOST_ODDS = 2.0**-6, 16.0
_LOSSES_AT_A_TIME = 1 << 16


def stakes(limit: float) -> np.ndarray:
    """Each is the best stake for some rise in the odds of an error: by 1/64, by 1/32, and so on."""
    least = min(limit, 1.0) * _LEAST_RISE
    odds = least * 2.0 ** np.arange(math.ceil(math.log2(_MOST_ODDS / least)) + 1)
    return odds / (1 + odds)


def reserve(units: float) -> float:
    """The capital not yet staked once a start was made after this many units. It falls slowly, and never runs out."""
    return (1 - _AT_ONCE) / math.sqrt(1 + units / _RELEASE_ROWS)


@dataclass
class Wager:
    limit: float
    units: float = 0.0
    reserve: float = 1.0
    log_wealth: list[float] = field(default_factory=list)  # at each stake, summed over the starts so far

    def add(self, losses: np.ndarray, counts: np.ndarray, fee: float = 0.0) -> None:
        """Bet on a batch in which each loss occurs so many times, and pay `fee` nats."""
        bets = stakes(self.limit)
        wealth = np.array(self.log_wealth or [-math.inf] * len(bets))
        # A start's capital follows from earlier batches alone, so a batch may end whenever its owner likes.
        if (released := self.reserve - reserve(self.units)) > 0:
            wealth, self.reserve = np.logaddexp(wealth, math.log(released / len(bets))), reserve(self.units)
        for start in range(0, len(losses), _LOSSES_AT_A_TIME):
            part = slice(start, start + _LOSSES_AT_A_TIME)
            wealth += (np.log1p(np.outer(bets, losses[part] / self.limit - 1)) * counts[part]).sum(axis=1)
        self.log_wealth, self.units = (wealth - fee).tolist(), self.units + float(counts.sum())

    @property
    def log_evidence(self) -> float:
        """The logarithm of all the wealth, which starts at 1."""
        return float(np.logaddexp.reduce([math.log(self.reserve), *self.log_wealth]))
