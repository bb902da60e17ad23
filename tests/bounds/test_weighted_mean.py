"""Gaffke's bound and the bound for strata: exact values, edge cases and coverage."""

import functools
import subprocess
import sys
from fractions import Fraction

import mpmath as mp
import numpy as np
import pytest
from hypothesis import example, given, settings
from hypothesis import strategies as st
from scipy.stats import binom, t

from riskcert import bounds

losses = st.sampled_from([0.0, 1e-12, 0.3, 0.3 + 1e-9, 0.5, 1 - 2**-53, 1.0]) | st.floats(0, 1)
weights = st.sampled_from([1.0, 1.0, 0.0, 1e-300, 1e-9, 0.05]) | st.floats(0, 1)
deltas = st.sampled_from([1e-300, 1e-12, 0.01, 0.01, 0.2]) | st.floats(1e-6, 0.2)


def cells(counts):
    return st.lists(st.tuples(losses, weights, counts), min_size=1, max_size=4)


def as_arguments(sample):
    return dict(zip(("losses", "row_weights", "counts"), zip(*sample, strict=True), strict=True))


def exact_p_value(sample, mean):
    """K by the race between the positive and the negative exponentials, which shares nothing with the product's sum."""
    values = [mp.mpf(w) * (mp.mpf(mean) - x) for x, w, count in sample for _ in range(count)] + [mp.mpf(mean) - 1]
    behind = [-value for value in values if value < 0]
    chances = [mp.mpf(1)] * len(behind) + [mp.mpf(0)]
    for ahead in (value for value in values if value > 0):
        for j in reversed(range(len(behind))):
            chances[j] = (behind[j] * chances[j] + ahead * chances[j + 1]) / (ahead + behind[j])
    return chances[0]


@settings(max_examples=100)
@given(cells(st.integers(0, 20)), deltas | st.sampled_from([0.5, 0.9, 0.999]))
@example([(0.3, 1.0, 2000), (0.9, 1.0, 1)], 0.01)
@example([(0.3, 1.0, 2000), (0.31, 1.0, 1)], 0.7)
@example([(0.1, 1.0, 2000), (1.0, 0.5, 3)], 1e-300)
def test_gaffke_against_the_exact_recursion(sample, delta):
    arguments = {**as_arguments(sample), "delta": delta}
    value = bounds.gaffke(**arguments)
    assert bounds.proves("gaffke", value, arguments)
    with mp.workdps(50):
        assert value == 1 or exact_p_value(sample, value) <= delta
        lower = value * (1 - (1e-6 if delta <= 0.2 else 1e-3))
        assert exact_p_value(sample, lower) > delta
    assert not bounds.proves("gaffke", lower, arguments)


@settings(max_examples=100)
@given(cells(st.integers(0, 20)), losses)
def test_the_p_value_against_the_exact_recursion(sample, mean):
    with mp.workdps(50):
        exact = exact_p_value(sample, min(mean, 1 - 2**-53))
        assert min(exact, 1) <= bounds.gaffke_p_value(mean=mean, **as_arguments(sample)) <= exact * 1.001 + 1e-300


@given(cells(st.sampled_from([0, 1, 20, 10**4, 10**9])), deltas | st.just(0.9))
def test_stratified_against_its_definition(sample, delta):
    def rich(mean):
        gains = [(max(w * (mean - x) / (1 - mean), -1), count) for x, w, count in sample]
        wealth = mp.fsum(mp.fprod((1 + stake * gain) ** count for gain, count in gains) for stake in bounds.STAKES)
        return wealth * delta >= len(bounds.STAKES)

    arguments = {**as_arguments(sample), "delta": delta}
    value = bounds.stratified(**arguments)
    assert bounds.proves("stratified", value, arguments)
    with mp.workdps(50):
        assert value == 1 or rich(mp.mpf(value))
        assert not rich(mp.mpf(value) * (1 - 1e-7))


@pytest.mark.parametrize(("n", "errors"), [(1, 0), (5, 5), (100, 7), (10**9, 0), (10**9, 1), (10**9, 10**7)])
@pytest.mark.parametrize("delta", [1e-300, 0.01, 0.6, 1])
def test_on_errors_gaffke_is_holdout(n, errors, delta):
    expected = bounds.holdout(n=n, errors=errors, delta=delta)
    sample = {"counts": [n - errors, errors, 9], "row_weights": [3, 3, 0], "max_weight": 3, "delta": delta}
    assert bounds.gaffke(losses=[0, 1, 0.5], **sample) == expected
    # A loss that is not quite 0 takes the general route.
    assert bounds.gaffke(losses=[1e-40, 1, 0.5], **sample) == pytest.approx(expected, rel=1e-6, abs=0)


@pytest.mark.parametrize("name", ["gaffke", "stratified"])
def test_a_long_list_gives_what_its_histogram_gives(name):
    random = np.random.default_rng(0)
    values, scales, counts = random.beta(1, 5, 2000), random.random(2000), random.integers(1, 40, 2000)
    short = bounds.BOUNDS[name](losses=values, row_weights=scales, counts=counts, delta=0.01)
    arguments = {"losses": np.repeat(values, counts), "row_weights": np.repeat(scales, counts), "delta": 0.01}
    long = bounds.BOUNDS[name](**arguments)
    assert long == pytest.approx(short, rel=2e-7)
    assert bounds.proves(name, long, arguments)
    assert not bounds.proves(name, short * (1 - 1e-8), arguments)


@pytest.mark.parametrize("name", ["gaffke", "stratified"])
def test_a_range_of_weights_gives_the_worst_case_within_it(name):
    bound = functools.partial(bounds.BOUNDS[name], losses=[0.1, 0.9], counts=[300, 20], delta=0.01)
    corners = [bound(row_weights=[first, second]) for first in (0.4, 0.5) for second in (0.7, 1)]
    assert bound(row_weights=[[0.4, 0.5], [0.7, 1]]) == pytest.approx(max(corners), rel=1e-8)


@pytest.mark.parametrize("name", ["gaffke", "stratified"])
@pytest.mark.parametrize(
    "sample",
    [
        {"losses": []},
        {"losses": [], "counts": [], "row_weights": np.empty((0, 2))},
        {"losses": [0.2], "counts": [0]},
        {"losses": [0.2] * 20_000, "row_weights": [0] * 20_000},
        {"losses": [1, 1], "row_weights": [0.5, 1]},
    ],
)
def test_without_evidence_the_bound_is_1(name, sample):
    assert bounds.BOUNDS[name](**sample, delta=0.01) == 1
    assert bounds.gaffke_p_value(mean=0.9, **sample) == 1


@pytest.mark.parametrize("name", ["gaffke", "stratified"])
@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"losses": [0, np.nan]}, "losses must"),
        ({"losses": [0, 1.5]}, "losses must"),
        ({"counts": [1, 0.5]}, "whole numbers"),
        ({"counts": [1e12, 1e12]}, "sum to at most"),
        ({"row_weights": [1]}, "one entry for each"),
        ({"row_weights": [1, 2]}, "between 0 and max_weight"),
        ({"row_weights": [1, np.nan]}, "between 0 and max_weight"),
        ({"row_weights": [1, -1]}, "between 0 and max_weight"),
        ({"max_weight": 0.5}, "between 0 and max_weight"),
        ({"max_weight": 0}, "above 0"),
        ({"row_weights": [[1, 0.5], [0, 1]]}, "low at most high"),
        ({"row_weights": [[1, 1], [1]]}, "list of numbers"),
        ({"row_weights": ["1", "1"]}, "list of numbers"),
        ({"delta": 0}, "delta must"),
    ],
)
def test_arguments_outside_the_domain_are_refused(name, change, message):
    with pytest.raises(ValueError, match=message):
        bounds.BOUNDS[name](**{"losses": [0, 0.5], "delta": 0.01, **change})


def test_strata_certify_a_precision_and_a_balanced_error_tightly():
    shares = [0.003 / 600, 0.997 / 10_000]
    flagged = {"losses": [0, 1], "counts": [480, 8], "row_weights": shares, "max_weight": shares[1]}
    assert 1 - bounds.stratified(**flagged, delta=0.01) >= 0.48
    assert bounds.stratified(losses=[0, 1], counts=[900, 100], delta=0.01) <= 0.142


def rejections(name, limit, samples, **arguments):
    """How often a bound is at or below `limit`, over these counts."""
    distinct, repeats = np.unique(samples, axis=0, return_counts=True)
    return repeats @ [bounds.proves(name, limit, {**arguments, "counts": row}) for row in distinct] / len(samples)


@pytest.mark.slow
def test_gaffke_fails_nearly_as_often_as_delta_allows_and_no_more():
    values, scales, chances = np.array([0.1, 0.3, 0.9, 0.6]), np.array([2, 1, 2, 0]), np.array([0.4, 0.2, 0.2, 0.2])
    truth = (values * scales) @ chances / (scales @ chances)
    samples = np.random.default_rng(0).multinomial(1000, chances, 1500)
    arguments = {"losses": values, "row_weights": scales, "max_weight": 2, "delta": 0.3}
    assert 0.25 < rejections("gaffke", truth, samples, **arguments) < 0.32
    # A bound that is lower by 1% of itself is caught.
    assert rejections("gaffke", truth * 1.01, samples[:500], **arguments) > 0.35


@pytest.mark.slow
def test_gaffke_covers_rare_rows_of_large_weight_where_the_t_interval_does_not():
    values, scales, chances = np.array([0.1, 0.2, 1]), np.array([1, 1, 50]), np.array([0.495, 0.495, 0.01])
    truth = (values * scales) @ chances / (scales @ chances)
    samples = np.random.default_rng(0).multinomial(200, chances, 2000)
    arguments = {"losses": values, "row_weights": scales, "max_weight": 50}
    # The 13% of samples that hold no heavy row give the truth away just when delta passes that share.
    assert rejections("gaffke", truth, samples, **arguments, delta=0.12) <= 0.12
    assert 0.1 < rejections("gaffke", truth, samples, **arguments, delta=0.15) <= 0.15
    totals = samples @ scales
    means = samples @ (values * scales) / totals
    errors = np.sqrt((samples * (scales * (values - means[:, None])) ** 2).sum(axis=1)) / totals
    assert np.mean(means + t.isf(0.01, 199) * errors < truth) > 0.1


def test_stratified_covers_and_a_bound_that_ignores_the_shares_does_not():
    sizes, shares, rates = np.array([30, 15]), np.array([0.1, 0.9]), np.array([0.05, 0.3])
    scales, truth = np.repeat(shares / sizes, 2), shares @ rates
    weighted = {"losses": [0, 1, 0, 1], "row_weights": scales, "max_weight": scales.max(), "delta": 0.2}
    failures = np.zeros(3)
    for errors in np.ndindex(*sizes + 1):
        chance, counts = binom.pmf(errors, sizes, rates).prod(), np.c_[sizes - errors, errors].ravel()
        if chance < 1e-7:
            failures[0] += chance
            continue
        limit = bounds.stratified(**weighted, counts=counts)
        measured = shares @ (errors / sizes)
        pooled = bounds.stratified(losses=[0, 1, 0, 1], counts=counts, delta=0.2)
        failures += chance * (np.array([limit, (limit + 4 * measured) / 5, pooled]) < truth)
    assert 0.002 < failures[0] <= 0.2 < min(failures[1:])


def test_the_budget_of_a_target_is_the_last_count_that_passes():
    for n, risk, delta in (1000, 0.0214, 0.01), (100, 0.0214, 0.01), (10**9, 0.3, 1e-300), (40, 0.9, 0.7):
        budget = bounds.target_budget(n=n, risk=risk, delta=delta)
        assert binom.logcdf(budget, n, risk) <= np.log(delta) < binom.logcdf(budget + 1, n, risk)
        for found in range(max(budget, 0), budget + 2):
            arguments = {"n": n, "found": found, "delta": delta, "risk": risk}
            assert bounds.target(**arguments) == (risk if found == budget else 1)
            assert bounds.proves("target", risk, arguments) == (found == budget)
            assert not bounds.proves("target", np.nextafter(risk, 0), arguments)


def test_a_target_is_decided_exactly_at_a_tie():
    tie = float(Fraction(3, 4) ** 20 + 5 * Fraction(3, 4) ** 19)
    assert bounds.target_budget(n=20, risk=0.25, delta=tie) == 1
    assert bounds.target_budget(n=20, risk=0.25, delta=np.nextafter(tie, 0)) == 0
    edges = (0, 0.5, 0.5), (5, 0, 0.5), (5, 1, 0.5), (5, 0.5, 1)
    assert [bounds.target_budget(n=n, risk=risk, delta=delta) for n, risk, delta in edges] == [-1, -1, 4, 5]
    with pytest.raises(ValueError, match="found must"):
        bounds.target(n=5, found=6, delta=0.5, risk=0.5)


def test_importing_the_bounds_loads_no_heavy_library():
    code = (
        "import sys, riskcert.bounds; print(*{'scipy.stats', 'scipy.optimize', 'sklearn'} & set(sys.modules), end='')"
    )
    assert subprocess.run([sys.executable, "-c", code], capture_output=True, check=True).stdout == b""
