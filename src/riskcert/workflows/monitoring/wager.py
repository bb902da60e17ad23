"""A sequential test of "the mean loss is at most B", by betting against it.

While that holds, each factor 1 + λ·w(x - B)/B of a loss x ≥ 0 and a weight w in [0, 1] has a mean of at most 1, for any
stake λ in [0, 1]. One unit of capital is spread over stakes and over starting batches, so the wealth is a non-negative
supermartingale, and by Ville's inequality it ever reaches 1/α with probability at most α. These constants are part of
the state's format.
"""

import math
from dataclasses import dataclass, field

import numpy as np

# The entries of a vector of sums: all the units, those that count, their weight, and their weighted loss. The rest are
# the logarithm of the product of their factors, at each stake.
DRAWN, UNITS, WEIGHT, LOSS, GROWTH = 0, 1, 2, 3, slice(4, None)

_AT_ONCE = 0.5  # the capital that is staked from the first batch; the rest is kept for later starts
_RELEASE_UNITS = 1000
_LEAST_RISE, _MOST_ODDS = 2.0**-6, 16.0
_LOSSES_AT_A_TIME = 1 << 16
_LEAST_RECENT = 30


def stakes(limit: float) -> np.ndarray:
    """Each is the best stake for some rise in the odds of an error: by 1/64, by 1/32, and so on."""
    least = min(limit, 1.0) * _LEAST_RISE
    odds = least * 2.0 ** np.arange(math.ceil(math.log2(_MOST_ODDS / least)) + 1)
    return odds / (1 + odds)


def bet_sums(limit: float, losses: np.ndarray, counts: np.ndarray, weights: np.ndarray | float = 1.0) -> np.ndarray:
    """The sums for units that have each loss so many times. Those of several tables add up to those of the whole."""
    excess, where = np.unique(weights * (losses / limit - 1), return_inverse=True)
    times, bets = np.bincount(where, counts), stakes(limit)
    pieces = (slice(start, start + _LOSSES_AT_A_TIME) for start in range(0, len(excess), _LOSSES_AT_A_TIME))
    growth = sum((np.log1p(np.outer(bets, excess[at])) @ times[at] for at in pieces), np.zeros(len(bets)))
    weighed = counts * weights
    return np.array([counts.sum(), counts[weighed > 0].sum(), weighed.sum(), weighed @ losses, *growth])


@dataclass
class Wager:
    units: float = 0.0
    weight: float = 0.0
    loss: float = 0.0
    reserve: float = 1.0  # the capital that is not yet staked. It falls slowly, and never runs out
    log_wealth: list[float] = field(default_factory=list)  # at each stake, summed over the starts so far
    recent: list[float] = field(default_factory=lambda: [0.0] * 3)  # units, weight and loss
    waiting: list[list[float]] = field(default_factory=list)  # the sums of each part, until all parts have a row

    def add(self, sums: np.ndarray, fee: float = 0.0) -> None:
        """Bet on a batch, and pay `fee` nats."""
        wealth = np.array(self.log_wealth or [-math.inf] * len(sums[GROWTH]))
        # A start's capital follows from earlier batches alone, so a batch may end whenever its owner likes.
        if (kept := (1 - _AT_ONCE) / math.sqrt(1 + self.units / _RELEASE_UNITS)) < self.reserve:
            wealth, self.reserve = np.logaddexp(wealth, math.log((self.reserve - kept) / len(wealth))), kept
        self.log_wealth, own = (wealth + sums[GROWTH] - fee).tolist(), sums[[UNITS, WEIGHT, LOSS]]
        self.units, self.weight, self.loss = (own + np.array([self.units, self.weight, self.loss])).tolist()
        # The recent rows are the last batch. One that is too small to judge by is topped up from those before it.
        earlier = np.clip((_LEAST_RECENT - sums[UNITS]) / (self.recent[0] or 1), 0, 1)
        self.recent = (own + earlier * np.array(self.recent)).tolist()

    @property
    def log_evidence(self) -> float:
        """The logarithm of all the wealth, which starts at 1."""
        return float(np.logaddexp.reduce([math.log(self.reserve), *self.log_wealth]))
