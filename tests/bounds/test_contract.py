"""The accuracy contract at the edges of the domain, against the defining equations evaluated in mpmath."""

import math

import mpmath as mp
import numpy as np
import pytest
from hypothesis import example, given
from hypothesis import strategies as st

from riskcert import bounds
from riskcert.bounds import wealth

deltas = st.sampled_from([1e-300, 1e-12, 0.01, 0.5, 1 - 2**-53]) | st.floats(1e-300, 0.999)
messages = st.sampled_from([0.0, 0.0, 30.0, 1e6, 1e300])
rows = st.sampled_from([1, 2, 10**4, 10**6, 10**9]) | st.integers(1, 500)
units = st.sampled_from([0.0, 5e-324, 1e-12, 0.5, 1 - 2**-53, 1.0]) | st.floats(0, 1)


@pytest.fixture(autouse=True)
def digits():
    with mp.workdps(70):
        yield


@st.composite
def splits(draw):
    """A total and a part of it, near either end."""
    n = draw(rows)
    part = draw(st.integers(0, min(n - 1, 150)))
    return n, draw(st.sampled_from([part, n - 1 - part]))


def at(n, j, r):
    return mp.binomial(n, j) * r**j * (1 - r) ** (n - j)


def at_most(n, j, r):
    return mp.fsum(at(n, i, r) for i in range(j + 1))


def tails(n, j, r):
    """P[X ≤ j] and P[X > j]: the short one by its sum, and the other as the rest, with digits to spare."""
    with mp.workdps(400):
        short = at_most(n, j, r) if 2 * j < n else at_most(n, n - j - 1, 1 - r)
        return (short, 1 - short) if 2 * j < n else (1 - short, short)


def cost(n, k, delta, message):
    return mp.log(mp.binomial(n, k) * mp.pi**2 * (k + 1) ** 2 / 6 / delta) + message


def divergence(q, p):
    q = mp.mpf(q)
    return 0 if p <= q else (q * mp.log(q / p) if q else 0) + (1 - q) * (mp.log1p(-q) - mp.log1p(-p))


def check(name, is_above, **arguments):
    value = bounds.BOUNDS[name](**arguments)
    assert value == 1 or (value < 1 and is_above(mp.mpf(value)))
    assert not is_above(mp.mpf(value) / (1 + mp.mpf("1e-7")))
    assert bounds.proves(name, value, arguments)
    assert not bounds.proves(name, value * (1 - 1e-6), arguments)


@given(splits(), deltas)
def test_holdout(split, delta):
    n, errors = split
    check("holdout", lambda r: tails(n, errors, r)[0] <= delta, n=n, errors=errors, delta=delta)


@given(splits(), st.integers(0, 300), deltas, messages)
def test_binomial_tail_and_point(split, k, delta, message):
    m, errors = split
    nats = cost(m + k, k, delta, message)
    arguments = {"n": m + k, "k": k, "errors": errors, "delta": delta, "message_nats": message}
    if 2 * errors < m:
        check("binomial_tail", lambda r: -mp.log(at_most(m, errors, r)) >= nats, **arguments)
    check("binomial_point", lambda r: r * m > errors and -mp.log(at(m, errors, r) * (m + k + 1)) >= nats, **arguments)


@pytest.mark.parametrize("delta", [1e-300, 0.01, 0.99])
def test_half_of_a_billion_rows_wrong(delta):
    n, half = 10**9, 10**9 // 2

    def upper_beta_tail(r):
        # P[X ≤ half] as an integral over the rate, which shares nothing with the series that the bound sums.
        scale = at(n - 1, half, r)
        points = [r + mp.mpf(2) ** power / 10**7 for power in range(13)]
        return n * scale * mp.quad(lambda t: at(n - 1, half, t) / scale, [r, *points], method="gauss-legendre")

    with mp.workdps(30):
        check("holdout", lambda r: upper_beta_tail(r) <= delta, n=n, errors=half, delta=delta)


@given(splits(), deltas)
def test_p2l(split, delta):
    n, k = split
    check("p2l", lambda r: r * n > k and delta * tails(n, k, r)[1] >= r * n * at(n, k, r), n=n, k=k, delta=delta)


@given(st.integers(0, 25), st.integers(1, 25), deltas | st.just(1.0))
def test_two_sided_p2l(k, m, delta):
    n = k + m

    def psi(r):
        terms = (math.comb(j, k) * (1 - r) ** (j - n) / (2 if j < n else 6) for j in range(k, 4 * n + 1) if j != n)
        return delta * mp.fsum(terms) / n / math.comb(n, k)

    check("p2l", lambda r: psi(r) >= 1, n=n, k=k, delta=delta, two_sided=True)


@given(splits(), units, deltas, messages)
def test_mean_loss_bounds(split, q, delta, message):
    n, k = split
    m, nats = n - k, cost(n, k, delta, message)
    arguments = {"n": n, "k": k, "mean_loss": q, "delta": delta, "message_nats": message}
    check("chernoff", lambda r: m * divergence(q, r) >= nats, **arguments)
    check("kl", lambda r: m * divergence(q, r) >= nats + mp.log(2 * mp.sqrt(m)), **arguments)
    check("catoni", lambda r: r >= mp.expm1(-2 * mp.mpf(q) - nats / m) / mp.expm1(-2), c=2, **arguments)


@given(rows, units, st.floats(0, 1e3), deltas)
def test_pac_bayes_bounds(n, q, nats, delta):
    arguments = {"n": n, "kl_divergence": nats, "delta": delta}
    budget = (2 * nats + mp.log(2 * mp.sqrt(n) / delta)) / n
    check("tandem", lambda r: divergence(q, r / 4) >= budget, tandem_loss=q, **arguments)
    total = nats + mp.log(mp.mpf(n + 1) / delta)
    check("gibbs", lambda r: divergence(q, r) * n * 0.75 >= total, gibbs_risk=q, mean_size=n / 4, **arguments)


@given(st.lists(st.tuples(units, st.sampled_from([1, 20, 10**4, 10**8])), min_size=1, max_size=6), deltas, messages)
@example([(0.0, 10**9)], 1.0, 0.0)
@example([(1.0, 10**9), (0.0, 1000)], 0.01, 0.0)
@example([(1 - 2**-53, 1), (0.0, 10**4)], 0.01, 1e4)
def test_betting(histogram, delta, message):
    losses, counts = zip(*histogram, strict=True)
    n = sum(counts)
    nats = cost(n, 0, delta, message)

    def rich(mean):
        total = mp.fsum(
            mp.fprod((1 - mp.mpf(stake) + stake * (1 - mp.mpf(x)) / (1 - mean)) ** count for x, count in histogram)
            for stake in bounds.STAKES
        )
        return mp.log(total / len(bounds.STAKES)) >= nats

    check("betting", rich, n=n, k=0, losses=losses, counts=counts, delta=delta, message_nats=message)


@given(
    st.lists(st.tuples(units, st.sampled_from([1, 20, 10**4, 10**8])), min_size=1, max_size=4),
    st.sampled_from([0, 0, 1, 30, 10**6]),
    deltas,
    st.lists(
        st.tuples(units | st.sampled_from([0.99, 1 - 1e-9]), st.sampled_from([0.0, 1e-300, 2**-20, 0.125, 0.25])),
        min_size=1,
        max_size=4,
    ),
)
@example([(0.0, 10**9)], 0, 1 - 2**-53, [(0.3, 0.5), (1.0, 0.5)])
@example([(0.0, 10**9), (1.0, 1)], 2, 0.01, [(1 - 2**-53, 1.0)])
@example([(0.1, 10**4), (1 - 2**-53, 20), (0.995, 20)], 0, 0.01, [(1 - 1e-9, 0.5), (0.99, 1e-300), (1.0, 0.5)])
@example([(0.2, 100)], 0, 1.0, [(0.0, 0.5), (0.4, 0.5)])
@example([(0.2, 100)], 3, 0.01, [(0.4, 0.25), (0.4, 0.25), (1.0, 0.5)])
def test_stable(histogram, k, delta, portfolio):
    (losses, counts), (stakes, weights) = zip(*histogram, strict=True), zip(*portfolio, strict=True)

    def rich(mean):
        total = mp.fsum(
            weight
            * (1 - mp.mpf(stake)) ** k
            * mp.fprod((1 - mp.mpf(stake) + stake * (1 - mp.mpf(x)) / (1 - mean)) ** count for x, count in histogram)
            for stake, weight in portfolio
        )
        return total * delta >= 1

    arguments = {"losses": losses, "counts": counts, "stakes": stakes, "weights": weights}
    check("stable", rich, n=sum(counts) + k, k=k, delta=delta, **arguments)


@given(rows, units, st.floats(0, 1e3), deltas, st.sampled_from([1e-9, 0.5, 6.0, 1e3]))
def test_gibbs_catoni(n, q, nats, delta, c):
    exact = mp.expm1(-c * mp.mpf(q) - (nats - mp.log(delta)) / (n * 0.75)) / mp.expm1(-c)
    check(
        "gibbs_catoni", lambda r: r >= exact, n=n, gibbs_risk=q, kl_divergence=nats, mean_size=n / 4, delta=delta, c=c
    )


@given(rows, units, deltas)
def test_u_statistic(n, q, delta):
    check("u_statistic", lambda r: n * divergence(q, r) >= -mp.log(delta), n=n, mean_loss=q, delta=delta)


def test_the_logarithm_that_betting_relies_on_is_well_within_its_allowance():
    near_edges = np.outer([0.5, 1, 2], math.sqrt(2) + np.linspace(-1e-3, 1e-3, 101)).ravel() - 1
    values = np.concatenate([np.geomspace(1e-200, 1e17, 300), -np.geomspace(1e-200, 1 - 2**-53, 300), near_edges])
    pairs = zip(values.tolist(), wealth.log1p(values).tolist(), strict=True)
    assert max(abs(ours / mp.log1p(value) - 1) for value, ours in pairs) < wealth.LOG_ERROR / 4


@given(splits())
def test_message_costs_round_the_safe_way(split):
    n, k = split
    exact = mp.log(mp.binomial(n, k))
    assert exact <= bounds.log_choose(n, k) <= exact * (1 + 1e-14)
    assert bounds.log_zeta(k) <= mp.log(6 / (mp.pi * (k + 1)) ** 2) <= bounds.log_zeta(k) * (1 - 1e-14)


@given(units, st.sampled_from([1e-300, 1e-20, 1e-3, 5.0, 1e300]))
def test_kl_inverse(q, budget):
    value = bounds.kl_inverse(mean=q, budget=budget)
    assert value == 1 or divergence(q, mp.mpf(value)) >= budget
    assert divergence(q, mp.mpf(value) / (1 + 1e-7)) < budget
