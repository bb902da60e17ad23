"""An upper limit on K = P[Σ y·E ≤ E₀], over the gains y, for independent standard exponentials E and E₀.

Count E₀ as one more gain, of -1, and let M(s) = Π 1/(1 + y·s). Take any θ in (0, 1) and any h > 0. By Poisson
summation, (h/2π)·Σ M(θ + ikh)/(θ + ikh), over all integers k, is K plus terms that are never negative. We keep the
terms with |kh| ≤ U. Beyond U, |M| falls at least as fast as the power P that it has there, so the others add up to at
most |M(θ + iU)|/(π·P).

θ, h and U are chosen in plain floats: a poor choice costs tightness, never validity. The sum itself uses only
operations that IEEE 754 specifies exactly, and adds the worst case of their roundings.
"""

import itertools
import math
from collections.abc import Iterator

import numpy as np
from flint import arb
from numpy.typing import NDArray

from riskcert.bounds.exact import ROUNDOFF
from riskcert.bounds.units import BLOCK, Units
from riskcert.bounds.wealth import Floats, log_product

Complexes = NDArray[np.complex128]

# Each error of the method is meant to be this many nats below K.
_DEPTH = 24
# More terms would be needed only when one or two units outweigh all the rest. The limit on what is left out then
# grows, and the bound loses digits rather than time.
_MOST_TERMS = 8192
# No float is as small as exp(-_BEYOND_FLOATS), so a rough limit is enough below that.
_BEYOND_FLOATS = 800
# Each unit that is multiplied out takes a tenth of a nat from |M| at U, so a fair choice of U leaves a few hundred.
_MOST_FACTORS = 2000
# The terms of the series for a logarithm at least halve each time. One this small ends it.
_NEGLIGIBLE = 1e-14
_ORDER = 64


def log_tail(units: Units, summary: Units, mean: float) -> arb:
    """A ball whose upper end is at or above ln K, for a mean in [0, 1)."""
    gains, counts = summary.rough_gains(mean)
    gains, counts = gains[counts > 0], counts[counts > 0]
    if not np.any(gains > 0):
        return arb(0)
    if _is_surely_positive(gains, counts):
        return _log_laplace(units, mean)
    gains, counts = np.append(gains, -1.0), np.append(counts, 1.0)
    if gains @ counts < -2 * _DEPTH * math.sqrt(gains**2 @ counts):
        return arb(0)
    theta = _saddle_point(gains, counts)
    tilts = ((block[None] * theta, repeats) for block, repeats in _with_unseen_unit(units, mean))
    # M(θ) is itself an upper limit on K, by Chernoff's argument.
    (log_wealth,) = log_product(tilts, np.array([2 * ROUNDOFF / (1 - theta)]))
    if log_wealth > _BEYOND_FLOATS:
        return -log_wealth
    reach, terms = _frequencies(gains / (1 + gains * theta), counts, theta, float(log_wealth))
    limit = _log_sum(units, mean, theta, reach, terms) - log_wealth
    if terms == _MOST_TERMS and (other := _log_laplace(units, mean)) < limit:
        return other
    return limit


def _with_unseen_unit(units: Units, mean: float) -> Iterator[tuple[Floats, Floats]]:
    """The gains in blocks, and the gain of -1 that stands for E₀."""
    blocks = units.gains(mean)
    gains, counts = next(blocks)
    return itertools.chain([(np.append(gains, -1.0), np.append(counts, 1.0))], blocks)


def _log_laplace(units: Units, mean: float) -> arb:
    """ln E exp(-S), for S = Σ y·E. Since P[S ≤ E₀] is at most exp(-S), and equal to it for S ≥ 0, this limits K."""
    if any(counts @ (gains == -1) for gains, counts in units.gains(mean)):
        return arb(0)
    blocks = ((np.where(counts > 0, gains, 0)[None], counts) for gains, counts in units.gains(mean))
    return -log_product(blocks, np.zeros(1))[0]


def _is_surely_positive(gains: Floats, counts: Floats) -> bool:
    """Whether S is so rarely negative that `_log_laplace` is exact. It is over by at most E exp(-s·S), for s > 1."""
    lowest = float(gains.min())
    if lowest > -1e-100:
        return True
    rates = [rate for rate in (8, 64) if rate * lowest > -1]
    return any((np.log1p(rate * gains) - np.log1p(gains)) @ counts > _DEPTH for rate in rates)


def _saddle_point(gains: Floats, counts: Floats) -> float:
    """About where M(θ)/θ is least. The terms of the sum cancel least there."""
    clipped = np.minimum(gains, 1)
    total, variance = float(clipped @ counts), float(clipped**2 @ counts)
    theta, low, high = min((total + math.sqrt(total**2 + 4 * variance)) / (2 * variance), 0.5), 0.0, 1 - 1e-6
    for _ in range(60):
        tilted = gains / (1 + gains * theta)
        slope, curvature = float(tilted @ counts) + 1 / theta, float(tilted**2 @ counts) + 1 / theta**2
        if slope**2 < 1e-4 * curvature:
            break
        low, high = (theta, high) if slope > 0 else (low, theta)
        theta += slope / curvature
        theta = theta if low < theta < high else (low + high) / 2
    return theta


def _frequencies(tilted: Floats, counts: Floats, theta: float, nats: float) -> tuple[float, int]:
    """U, and the number of steps h that it takes to get there."""
    squares = tilted**2
    deviation = math.sqrt(squares @ counts)
    # The surplus terms of Poisson's formula lie one period, 2π/h, to each side of the event.
    period = max((_DEPTH + 4 + max(nats, 0)) / theta, 8 * deviation - _DEPTH * float(tilted.min()))
    step, reach = 2 * math.pi / period, math.sqrt(2 * _DEPTH) / deviation
    while reach < _MOST_TERMS * step:
        fallen = float(np.log1p(squares * reach**2) @ counts) / 2
        if fallen > _DEPTH:
            break
        reach *= max(math.sqrt(_DEPTH / fallen), 1.1)
    terms = min(math.ceil(reach / step), _MOST_TERMS)
    return terms * step, terms


def _log_sum(units: Units, mean: float, theta: float, reach: float, terms: int) -> arb:
    """A ball whose upper end is at or above ln(K / M(θ)). It is 0, Chernoff's limit, where the sum gives nothing.

    With z = U·y/(1 + y·θ) and τ = t/U, M(θ + it)/M(θ) is Π 1/(1 + i·z·τ). The few factors with |z| > 1/2 are multiplied
    out. For the others, the series of ln(1 + i·z·τ) is summed over the units first, so that each unit is read once.
    """
    steep: list[float] = []
    powers, size, remainder, blocks = np.zeros(_ORDER + 1), 0.0, 0.0, 0
    for gains, counts in _with_unseen_unit(units, mean):
        scaled = gains * reach / (1 + gains * theta)
        sizes, counts = np.abs(scaled), np.ascontiguousarray(counts)
        size, blocks = size + float(sizes @ counts), blocks + 1
        large = np.flatnonzero(sizes > 0.5)
        if len(steep) + counts[large].sum() > _MOST_FACTORS:
            return arb(0)
        steep += np.repeat(scaled[large], counts[large].astype(np.intp)).tolist()
        scaled[large] = 0
        remainder += _add_power_sums(powers, scaled, counts)

    shares = np.arange(terms + 1) / terms
    real, imaginary, square = np.zeros(terms + 1), np.zeros(terms + 1), -shares * shares
    # -ln(1 + i·z·τ) is the sum of (-i·z·τ)^k / k, whose even terms are real and whose odd terms are imaginary.
    for order in range(2 * (int(np.flatnonzero(powers).max(initial=0) + 1) // 2), 0, -2):
        real = (real + powers[order] / order) * square
        imaginary = imaginary * square - powers[order - 1] / (order - 1)
    ratios, exp_error = _exp(real + 1j * (imaginary * shares))
    product, turn = np.ones(terms + 1, complex), -1j * shares
    for value in steep:
        product *= 1 + value * turn
    ratios *= product * (1 / (product.real**2 + product.imag**2))
    frequencies = shares * reach
    values = (ratios.real * theta + ratios.imag * frequencies) / (theta**2 + frequencies**2)
    magnitudes = np.abs(ratios.real) + np.abs(ratios.imag)

    # A relative error in z, in a power sum or in τ moves the logarithm of a term by at most twice that share of τ·Σ|z|.
    # z takes four roundings, one of them magnified by 1/(1 - θ), and a power sum takes one for each cell of a block.
    drift = 2 * ROUNDOFF * (4 / (1 - theta) + BLOCK + blocks + 64) * size
    # A complex product is off by under 3·ROUNDOFF, and the product of the steep factors is used three times.
    errors = drift * shares + 2 * remainder + exp_error + ROUNDOFF * (16 * len(steep) + 32)
    if not errors[-1] < 0.1:
        return arb(0)
    # The factor 2 covers second-order terms and the roundings of the errors themselves, and 1e-100 covers underflow.
    radius = 2 * float((errors * magnitudes) @ (1 / np.maximum(theta, frequencies))) + 1e-100
    values[0] /= 2
    # P is Σ z²/(1 + z²), and z² is at most 1/4 in the power sums. The factor 1.25 covers an error of 0.1 in ln |M|.
    decay = sum(value * value / (1 + value * value) for value in steep) + 0.8 * powers[2]
    left_out = 1.25 * (float(magnitudes[-1]) + 1e-100) / decay
    total = (arb(math.fsum(values.tolist()), radius) * reach / terms + left_out) / arb.pi()
    return total.upper().log() if total.is_finite() and total.upper() > 0 else arb(0)


def _add_power_sums(powers: Floats, values: Floats, counts: Floats) -> float:
    """Add Σ count·value^k to powers[k], for |value| ≤ 1/2. Returns a limit on Σ count·|value|^k over the k left out."""
    power = values * counts
    for order in range(2, _ORDER + 1, 2):
        powers[order - 1] += power.sum()
        even = float(power @ values)
        powers[order] += even
        if even < _NEGLIGIBLE:
            break
        power *= values
        power *= values
    return even


def _exp(exponents: Complexes) -> tuple[Complexes, float]:
    """exp of each value, by halving, Taylor's series and squaring, and a limit on the relative error."""
    largest = float(np.max(np.abs(exponents.real) + np.abs(exponents.imag)))
    halvings = max(math.frexp(largest)[1] + 2, 0)
    small, result = exponents * 2.0**-halvings, np.ones_like(exponents)
    for order in range(12, 0, -1):
        result *= small
        result *= 1 / order
        result += 1
    for _ in range(halvings):
        result *= result
    # Within 1/4 of 0 the series is off by under 12·ROUNDOFF. Each squaring doubles the error and adds 3·ROUNDOFF.
    return result, 16 * ROUNDOFF * 2.0**halvings
