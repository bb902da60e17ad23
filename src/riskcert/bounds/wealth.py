"""A ball around the logarithm of a gambler's wealth, Π [1 + stake·(μ - x)/(1 - μ)] over the losses x.

There can be millions of factors, so their logarithms are summed in floats, with a radius that covers every rounding.
Only operations that IEEE 754 specifies exactly are used: the platform's own logarithm is not trusted.
"""

import math
from collections.abc import Iterator

import numpy as np
from flint import arb
from numpy.typing import NDArray

from riskcert.bounds.exact import ROUNDOFF

Floats = NDArray[np.float64]

_LN_2 = 0.6931471805599453
_SQRT_2 = 1.4142135623730951
_BLOCK = 1024
# The relative error of `log1p`. A count of its roundings gives under 20·ROUNDOFF; the series' remainder is under 1.
LOG_ERROR = 64 * ROUNDOFF
# Above this stake a factor can be so near 0 that 1 + gain, in floats, has few correct digits.
STEEP = 0.98
# Wealth is never negative, so a proof may leave out the stakes that are this many nats behind the best.
NEGLIGIBLE_NATS = 30


def log1p(values: Floats) -> Floats:
    """ln(1 + y) for y > -1, as e·ln 2 + 2·atanh(r / (2 + r)), where 1 + y = 2^e·(1 + r) and 1 + r is within √2 of 1."""
    if values.size and values.min() > -0.25 and values.max() < 0.25:
        return _log1p_near_zero(values)
    shifted = 1 + values
    exponent = np.frexp(shifted * _SQRT_2)[1] - 1
    # For e = 0, y itself keeps the digits that 1 + y drops.
    return exponent * _LN_2 + _log1p_near_zero(np.where(exponent == 0, values, np.ldexp(shifted, -exponent) - 1))


def _log1p_near_zero(values: Floats) -> Floats:
    ratio = values / (2 + values)
    square = ratio * ratio
    series = np.full_like(values, 1 / 19)
    for odd in range(17, 0, -2):
        series *= square
        series += 1 / odd
    return 2 * ratio * series


def blocks(losses: Floats, counts: Floats) -> Iterator[tuple[Floats, Floats]]:
    """Short runs of the data, so that memory and the error of a float sum do not grow with the rows."""
    for start in range(0, len(losses), _BLOCK):
        yield losses[start : start + _BLOCK], counts[start : start + _BLOCK]


def log_wealth(losses: Floats, counts: Floats, mean: float, stakes: Floats) -> list[arb]:
    """The log-wealth at each stake in [0, 1), for 0 < mean < 1."""
    # A gain takes four roundings and is at least -stake, so its logarithm's relative error grows by 1/(1 - stake).
    gains = ((np.outer(stakes / (1 - mean), mean - block), weights) for block, weights in blocks(losses, counts))
    return log_product(gains, 8 * ROUNDOFF / (1 - stakes))


def log_wealth_steep(losses: Floats, counts: Floats, mean: float, stake: float) -> arb:
    """The log-wealth at one stake in (STEEP, 1). The factors near 0 are worked out in balls, one at a time."""
    gains = stake / (1 - mean) * (mean - losses)
    safe = gains > -STEEP
    total = arb(0)
    if safe.any():
        runs = ((block[None], weights) for block, weights in blocks(gains[safe], counts[safe]))
        (total,) = log_product(runs, np.array([8 * ROUNDOFF / (1 - STEEP)]))
    for loss, repeats in zip(losses[~safe].tolist(), counts[~safe].tolist(), strict=True):
        total += repeats * (1 - arb(stake) + stake * (1 - arb(loss)) / (1 - arb(mean))).log()
    return total


def log_wealth_all_in(losses: Floats, counts: Floats, mean: float) -> arb:
    """The log-wealth at stake 1, where a factor is (1 - x)/(1 - μ). No loss may be 1."""
    (kept,) = log_product(((-block[None], weights) for block, weights in blocks(losses, counts)), np.zeros(1))
    return kept - int(counts.sum()) * arb(-mean).log1p()


def log_product(gains: Iterator[tuple[Floats, Floats]], input_error: Floats) -> list[arb]:
    """Σ weight·ln(1 + gain) along each row. The gains' own errors move a logarithm by `input_error`, relatively."""
    sums, magnitudes, longest = [], [], _BLOCK
    for block, weights in gains:
        logs, weights, longest = log1p(block), np.ascontiguousarray(weights), max(longest, len(weights))
        sums.append(logs @ weights)
        magnitudes.append(np.abs(logs) @ weights)
    # A sum of m products, in any order, is off by about m·ROUNDOFF of their magnitudes; fsum rounds once.
    # The factor 2 covers second-order terms, and 1e-300 covers underflow.
    radii = (input_error + LOG_ERROR + 2 * longest * ROUNDOFF) * np.sum(magnitudes, axis=0) + 1e-300
    return [arb(math.fsum(parts), radius) for parts, radius in zip(np.transpose(sums), radii.tolist(), strict=True)]
