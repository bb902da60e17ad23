"""A sample of units, each with a loss and a weight, as `gaffke` and `stratified` see it.

At a trial mean μ, a unit of loss x and weight w has the gain w·(μ - x) / (W·(1 - μ)), where W is the largest weight
that a unit could have. A gain is at least -1, it rises with μ, and at the true mean its expectation is 0. Both bounds
ask whether the gains are too large for that, so rounding a gain down is always safe.
"""

import functools
import math
from collections.abc import Callable, Iterator
from dataclasses import dataclass

import numpy as np
from flint import arb
from numpy.typing import ArrayLike

from riskcert.bounds.domain import MAX_ROWS, positive
from riskcert.bounds.exact import ROUNDOFF, Crossing
from riskcert.bounds.histogram import checked_counts, checked_losses, vector
from riskcert.bounds.wealth import Floats
from riskcert.errors import RiskcertError

# Cells are read this many at a time, which fits the processor's cache.
BLOCK = 8192
# The summary merges the cells whose gains agree in their sign, their exponent and their 7 leading bits.
_DROPPED_BITS = 16
# Merging loses under 1e-5 of the variance, so the summary's bound is low by less than this share of its margin.
_SUMMARY_ERROR = 4e-6


@dataclass(frozen=True)
class Units:
    """Cells of `counts` equal units. Their weights lie between `lightest` and `heaviest`, which may be one array."""

    losses: Floats
    counts: Floats
    lightest: Floats
    heaviest: Floats
    max_weight: float

    @property
    def is_short(self) -> bool:
        """Whether the cells are few enough to be their own summary."""
        return len(self.losses) <= 2 * BLOCK

    def gains(self, mean: float) -> Iterator[tuple[Floats, Floats]]:
        """The gains at a mean in [0, 1), rounded down, with their counts, a block at a time."""
        for block in self._blocks():
            gains = (mean - self.losses[block]) * (1 / (1 - mean)) * self._weights(block, mean)
            # That took six roundings and this takes another. 1e-300 covers underflow.
            gains -= np.abs(gains) * (8 * ROUNDOFF) + 1e-300
            yield np.maximum(gains, -1.0, out=gains), self.counts[block]

    def rough_gains(self, mean: float) -> tuple[Floats, Floats]:
        """All the gains and their counts at once, to steer a proof. Call it on a summary."""
        gains, counts = zip(*self.gains(mean), strict=True)
        return np.concatenate(gains), np.concatenate(counts)

    def summary(self, mean: float) -> "Units":
        """A few thousand cells that behave nearly as these do near `mean`. It may steer a proof, but not enter it."""
        if self.is_short:
            return self
        bins = 2 ** (32 - _DROPPED_BITS)
        counts, weights, losses = np.zeros((3, bins))
        for block in self._blocks(8 * BLOCK):
            weight = self._weights(block, mean)
            gains = ((mean - self.losses[block]) * weight).astype(np.float32)
            places = (gains.view(np.uint32) >> _DROPPED_BITS).astype(np.intp)
            weight *= self.counts[block]
            counts += np.bincount(places, self.counts[block], bins)
            weights += np.bincount(places, weight, bins)
            losses += np.bincount(places, weight * self.losses[block], bins)
        # A cell of no weight keeps the summary from being empty.
        kept = np.append(np.flatnonzero(weights[1:]) + 1, 0)
        average = np.minimum(weights[kept] / np.maximum(counts[kept], 1), 1)
        return Units(np.minimum(losses[kept] / np.maximum(weights[kept], 1e-300), 1), counts[kept], average, average, 1)

    def errors_among(self) -> tuple[int, int] | None:
        """The numbers of units and of errors, if every unit has a loss of 0 or 1 and either full weight or none."""
        units = errors = 0
        for block in self._blocks():
            present = (self.counts[block] > 0) & (self.heaviest[block] > 0)
            losses, counts = self.losses[block][present], self.counts[block][present]
            if np.any((losses > 0) & (losses < 1)) or np.any(self.lightest[block][present] < self.max_weight):
                return None
            units, errors = units + int(counts.sum()), errors + int(counts @ losses)
        return units, errors

    def guess(self, nats: float) -> tuple[float, float]:
        """The measured mean, and how far above it a bound at the level exp(-nats) may lie."""
        # The sums start from the unit that was not seen, which has full weight and a loss of 1.
        total = loss = 1.0
        for block in self._blocks():
            weights = self.heaviest[block] / self.max_weight * self.counts[block]
            total, loss = total + float(weights.sum()), loss + float(weights @ self.losses[block])
        mean, squares = loss / total, 0.0
        for block in self._blocks():
            deviations = (self.losses[block] - mean) * (self.heaviest[block] / self.max_weight)
            squares += float((deviations * deviations) @ self.counts[block])
        normal = math.sqrt(squares * max(2 * nats - math.log1p(4 * math.pi * nats), 0)) / total
        return mean, min(max(normal, -(1 - mean) * math.expm1(-nats / total)), 0.99 * (1 - mean))

    def _blocks(self, size: int = BLOCK) -> Iterator[slice]:
        return (slice(start, start + size) for start in range(0, len(self.losses), size))

    def _weights(self, block: slice, mean: float) -> Floats:
        """As shares of the largest weight, and at the end of each range that gives the lower gain."""
        if self.lightest is self.heaviest:
            return self.lightest[block] / self.max_weight
        return np.where(self.losses[block] < mean, self.lightest[block], self.heaviest[block]) / self.max_weight


@dataclass(frozen=True)
class Rejection:
    """The least mean that a test rejects at the level exp(-nats), or 1 if there is none.

    `log_p_value(units, summary, mean)` is a ball whose upper end is at or above the logarithm of the test's p-value,
    which falls as the mean rises. The search runs on the summary, and the proof on every unit.
    """

    units: Units
    log_p_value: Callable[[Units, Units, float], arb]
    nats: arb
    # A cheaper stand-in for `log_p_value` on a summary, if there is one.
    estimate: Callable[[Units, float], float] | None = None

    def is_at_most(self, value: float) -> bool:
        if self.units.is_short or not 0 < value < 1:
            return value >= 1 or (value > 0 and bool(self._excess(self.units, self.units, value) > 0))
        # The search's own summary comes first, so that whatever `round_up` returns is proved again in the same way.
        places = sum(self.units.guess(float(self.nats))), value
        return any(self._excess(self.units, self.units.summary(place), value) > 0 for place in places)

    def round_up(self) -> float:
        nats = float(self.nats)
        mean, margin = self.units.guess(nats)
        summary = self.units.summary(mean + margin)

        def estimate(value: float) -> float:
            if self.estimate:
                return -nats - self.estimate(summary, value)
            return float(self._excess(summary, summary, value).lower())

        # The first part lets a machine that steers the proof a little differently prove the same value.
        slack = 1e-9 * (mean + margin) + (0 if self.units.is_short else _SUMMARY_ERROR * margin)
        excess = functools.partial(self._excess, self.units, summary)
        return Crossing(excess, 0.0, mean + margin, estimate, step=margin / 20, slack=slack).round_up()

    def _excess(self, units: Units, summary: Units, mean: float) -> arb:
        return -self.nats - self.log_p_value(units, summary, mean)


def checked_units(
    losses: ArrayLike, counts: ArrayLike | None, row_weights: ArrayLike | None, max_weight: float
) -> Units:
    """The arguments of `gaffke` and `stratified`, after checking them."""
    values, most = checked_losses(losses), positive("max_weight", max_weight)
    repeats = np.broadcast_to(1.0, len(values)) if counts is None else checked_counts(counts, len(values), None)
    if repeats.sum() > MAX_ROWS:
        raise RiskcertError(f"counts must sum to at most {MAX_ROWS}.")
    weights = np.broadcast_to(1.0, len(values)) if row_weights is None else _weights(row_weights)
    if len(weights) != len(values):
        raise RiskcertError(
            f"row_weights must have one entry for each of the {len(values)} losses, not {len(weights)}."
        )
    if len(values) and not 0 <= weights.min() <= weights.max() <= most:
        raise RiskcertError(
            f"row_weights, which are 1 by default, must all be between 0 and max_weight ({most:g}), with no NaN. "
            "Give the largest weight that a row could have as max_weight."
        )
    if weights.ndim == 1:
        return Units(values, repeats, weights, weights, most)
    if np.any(weights[:, 0] > weights[:, 1]):
        raise RiskcertError("Each pair in row_weights must be [low, high], with low at most high.")
    return Units(values, repeats, weights[:, 0], weights[:, 1], most)


def _weights(row_weights: ArrayLike) -> Floats:
    try:
        array = np.asarray(row_weights)
        return vector("row_weights", array.ravel()).reshape(-1, 2) if array.shape[1:] == (2,) else vector("", array)
    except (TypeError, ValueError) as error:
        raise RiskcertError("row_weights must be a list of numbers, or of pairs [low, high].") from error
