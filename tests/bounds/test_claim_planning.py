"""Plans for named claims, against SciPy's Clopper-Pearson limit and a scan of every size, and simulation."""

import itertools
import math

import numpy as np
import pytest
from scipy.stats import beta, betabinom, binom

from riskcert import bounds
from riskcert.errors import RiskcertError


def first(meets):
    return next(filter(meets, itertools.count(2)))


def lower_limit(n, delta, one_in=10):
    misses = math.ceil(n / one_in)
    return beta.ppf(delta, n - misses, misses + 1)


@pytest.mark.parametrize(
    ("claim", "where", "rows_for_each"),
    [
        ("accuracy", {}, 1),
        ("coverage", {}, 1),
        ("accuracy", {"share": 0.25}, 4),
        ("recall", {"prevalence": 0.2}, 5),
        ("recall", {"share": 0.2}, 5),
        ("recall", {"prevalence": 0.2, "share": 0.1}, 50),
        ("specificity", {"prevalence": 0.9}, 10),
        ("precision", {"share": 0.05}, 20),
        ("npv", {"share": 0.5}, 2),
    ],
)
def test_a_rate_needs_its_own_rows(claim, where, rows_for_each):
    need = bounds.rows_for_claim(claim=claim, target=0.8, expected=0.9, delta=0.05, **where)
    assert need.rows_of_kind == first(lambda n: lower_limit(n, 0.05) >= 0.8)
    assert (need.rows, need.side, need.method) == (need.rows_of_kind * rows_for_each, "at_least", "holdout")


def test_claims_and_sides_share_delta():
    need = bounds.rows_for_claim(claim="false_alarms", target=0.2, expected=0.1, delta=0.06, claims=3, two_sided=True)
    assert need.rows_of_kind == first(lambda n: lower_limit(n, 0.01) >= 0.8)
    assert (need.rows, need.kind, need.side) == (None, "negative rows", "at_most")


def test_f1_goes_through_the_rate_of_true_positives():
    # An F1 of 0.4 is a rate of 1/4.
    def limit(n):
        hits = n // 4
        rate = beta.ppf(0.05, hits, n - hits + 1)
        return 2 * rate / (1 + rate)

    need = bounds.rows_for_claim(claim="f1", target=0.3, expected=0.4, delta=0.05)
    assert need.rows_of_kind == first(lambda n: limit(n) >= 0.3)


def test_auc_counts_the_rarer_class():
    need = bounds.rows_for_claim(claim="auc", target=0.85, expected=0.9, prevalence=0.9, delta=0.01)
    divergence = 0.1 * math.log(0.1 / 0.15) + 0.9 * math.log(0.9 / 0.85)
    assert (need.rows_of_kind, need.rows) == (math.ceil(math.log(100) / divergence), 10 * need.rows_of_kind)


def test_balanced_error_is_one_claim_over_strata_or_gives_each_class_half_of_delta():
    def limit(n):
        rare, common = math.ceil(n / 10), math.ceil(3 * n / 10)
        counts = [n - rare, rare, 3 * n - common, common]
        return bounds.stratified(losses=[0, 1, 0, 1], counts=counts, row_weights=[3, 3, 1, 1], max_weight=3, delta=0.1)

    arguments = {"claim": "balanced_error", "target": 0.2, "expected": 0.1, "prevalence": 0.25, "delta": 0.1}
    assert bounds.rows_for_claim(**arguments).rows_of_kind == first(lambda n: limit(n) <= 0.2)
    need = bounds.rows_for_claim(**arguments, method="holdout")
    assert need.rows_of_kind == first(lambda n: lower_limit(n, 0.05) + lower_limit(3 * n, 0.05) >= 1.6)
    assert need.rows == 4 * need.rows_of_kind


def test_a_difference_needs_fewer_rows_when_the_models_mostly_agree():
    def limit(n):
        worse, better = math.ceil(n / 50), 3 * n // 100
        counts = [better, n - better - worse, worse]
        return 2 * bounds.gaffke(losses=[0, 0.5, 1], counts=counts, delta=0.01) - 1

    arguments = {"claim": "difference", "target": 0.03, "expected": -0.01, "delta": 0.01}
    rows = bounds.rows_for_claim(**arguments, disagreement=0.05).rows
    assert limit(rows) <= 0.03 < min(limit(rows - 1), limit(int(0.9 * rows)))
    assert bounds.rows_for_claim(**arguments).rows > 10 * rows


def test_after_picks_only_one_side_of_a_rate_over_all_rows_takes_p2l():
    arguments = {"target": 0.8, "delta": 0.01, "k": 10}
    assert bounds.rows_for_claim(claim="accuracy", **arguments).rows == bounds.rows_needed(
        target=0.2, delta=0.01, k=10, method="p2l"
    )
    size = first(lambda n: n > 10 and bounds.stable(n=n, k=10, losses=[0], counts=[n - 10], delta=0.01) <= 0.2)
    for claim in "accuracy", "precision":
        need = bounds.rows_for_claim(claim=claim, share=0.5, **arguments)
        assert (need.method, need.rows_of_kind, need.rows) == ("stable", size, 10 + 2 * (size - 10))


@pytest.mark.parametrize(("rate", "target"), [(0, 0.02), (0.001, 0.01), (0.01, 0.02), (0.1, 0.2), (0.45, 0.5)])
def test_the_chance_for_a_rate_holds_from_the_planned_size_on(rate, target):
    rows = bounds.rows_for_claim(target=target, expected=rate, power=0.8, delta=0.01).rows
    sizes = np.arange(rows - 1, 2 * rows)
    chances = binom.cdf(binom.ppf(0.01, sizes, target) - 1, sizes, rate)
    assert chances[0] < 0.8 <= chances[1]
    assert chances[1:].min() > 0.795


EVEN = np.linspace(0, 1, 41)
# Values, their chances, what to plan for, and the losses that the values are.
LAWS = {
    "ratings": (np.arange(1, 6), [0.04, 0.06, 0.1, 0.25, 0.55], {"target": 4, "value_range": (1, 5)}, EVEN[::-10]),
    "pass rates": (EVEN[::8], betabinom.pmf(range(6), 5, 0.8, 0.3), {"target": 0.68}, EVEN[::-8]),
    "costs": (EVEN, betabinom.pmf(range(41), 40, 3, 20), {"target": 0.15, "lower_is_better": True}, EVEN),
    "gain": (EVEN[::10] * 2 - 1, [0.02, 0.1, 0.7, 0.14, 0.04], {"claim": "gain", "target": 0}, EVEN[::-10]),
    "difference": (np.arange(-1, 2), [0.03, 0.95, 0.02], {"claim": "difference", "target": 0.01}, EVEN[::20]),
}


@pytest.mark.slow
@pytest.mark.parametrize("name", LAWS)
def test_the_chance_for_a_mean_is_met_in_simulation(name):
    values, chances, plan, losses = LAWS[name]
    mean = values @ chances
    spread = {"disagreement": 0.05} if name == "difference" else {"sd": math.sqrt((values - mean) ** 2 @ chances)}
    rows = bounds.rows_for_claim(**{"claim": "mean", **plan, **spread}, expected=mean, power=0.8, delta=0.01).rows
    goal = np.interp(plan["target"], values, losses)
    samples = np.random.default_rng(0).multinomial(rows, chances, 1000)
    met = np.mean([bounds.proves("gaffke", goal, {"losses": losses, "counts": row, "delta": 0.01}) for row in samples])
    assert 0.76 < met < 0.85


@pytest.mark.parametrize("claim", ["balanced_error", "auc", "f1"])
def test_a_better_chance_takes_more_rows(claim):
    arguments = {"claim": claim, "target": 0.6 if claim == "balanced_error" else 0.4, "expected": 0.5, "delta": 0.01}
    even, fair, good = (bounds.rows_for_claim(**arguments, power=power).rows_of_kind for power in (None, 0.8, 0.95))
    assert 1.3 * even < fair < good / 1.3


def test_values_that_never_vary_need_the_rows_of_the_closed_form():
    need = bounds.rows_for_claim(claim="mean", target=0.8, expected=0.9, sd=0, power=0.8, delta=0.01)
    assert need.rows == math.ceil(math.log(100) / math.log(0.9 / 0.8))


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"claim": "sensitivity"}, "Choose one of"),
        ({"expected": 0.8}, "Set the target below"),
        ({"claim": "false_alarms"}, "Set the target above"),
        ({"target": 80}, "target must"),
        ({"expected": 0.8000001}, "more than"),
        ({"prevalence": 0}, "prevalence must"),
        ({"share": 5}, "share must"),
        ({"claims": 0}, "claims must"),
        ({"two_sided": "no"}, "two_sided must"),
        ({"claim": "precision", "prevalence": 0.1}, "as share"),
        ({"claim": "accuracy", "prevalence": 0.1}, "do not depend on the prevalence"),
        ({"claim": "specificity", "prevalence": 1}, "needs negative rows"),
        ({"claim": "auc", "k": 1}, "after picks"),
        ({"k": 1, "method": "holdout"}, "takes the bound stable"),
        ({"k": 1, "method": "p2l"}, "takes the bound stable"),
        ({"power": 80}, "power must"),
        ({"sd": 0.1}, "for the claims mean and gain"),
        ({"claim": "mean", "expected": None}, "the mean that you expect"),
        ({"claim": "mean", "sd": 0.4}, "at most 0.3,"),
        ({"claim": "mean", "value_range": (1, 0)}, "the lower one first"),
        ({"claim": "mean", "value_range": (1, 5)}, "target must be between 1 and 5"),
        ({"claim": "mean", "lower_is_better": True}, "Set the target above"),
        ({"disagreement": 0.1}, "for the claim difference"),
        ({"claim": "difference", "expected": 0.2, "disagreement": 0.1}, "Raise disagreement"),
    ],
)
def test_what_cannot_be_planned_is_refused(change, message):
    with pytest.raises(RiskcertError, match=message):
        bounds.rows_for_claim(**{"claim": "recall", "target": 0.8, "expected": 0.9, "delta": 0.01, **change})
