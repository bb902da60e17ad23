"""Each way of sampling covers a known truth, on samples for which the bound for plain rows is shown to be false."""

import numpy as np
import pytest
from scipy.special import ndtr
from soundness import covers

from riskcert import certify_predictions
from riskcert.errors import TargetNotMetError

pytestmark = pytest.mark.slow
DELTA = 0.2


def wrong(generator, chance):
    """Labels, and predictions that miss each with its chance."""
    y = generator.integers(2, size=len(chance))
    return {"y": y, "predicted": y ^ (generator.random(len(chance)) < chance)}


def whole_groups_are_right_or_wrong(generator):
    groups = np.repeat(np.arange(40), 30)
    return wrong(generator, (generator.random(40) < 0.3)[groups] * 1.0), {"groups": groups}, 0.3


def hard_groups_are_small(generator):
    hard = generator.random(100) < 0.3
    groups = np.repeat(np.arange(100), np.where(hard, 1, 10))
    return wrong(generator, np.where(hard, 0.8, 0.1)[groups]), {"groups": groups}, 0.3 * 0.8 + 0.7 * 0.1


def rare_hard_groups_are_large(generator):
    hard = generator.random(100) < 0.02
    groups = np.repeat(np.arange(100), np.where(hard, 50, 2))
    truth = (0.02 * 50 + 0.98 * 2 * 0.05) / (0.02 * 50 + 0.98 * 2)
    return wrong(generator, np.where(hard, 1, 0.05)[groups]), {"groups": groups, "max_group_size": 50}, truth


def rare_rows_have_large_weights(generator):
    heavy = generator.random(200) < 0.01  # a sample often has none or one, and they are a third of the population
    truth = (0.01 * 50 * 0.9 + 0.99 * 0.05) / (0.01 * 50 + 0.99)
    return wrong(generator, np.where(heavy, 0.9, 0.05)), {"weights": np.where(heavy, 50, 1), "max_weight": 50}, truth


def the_easy_stratum_is_over_sampled(generator):
    strata = np.repeat(["easy", "hard"], [300, 60])
    sampling = {"strata": strata, "stratum_shares": {"easy": 0.3, "hard": 0.7}}
    return wrong(generator, np.where(strata == "hard", 0.3, 0.05)), sampling, 0.3 * 0.05 + 0.7 * 0.3


def precision_at_a_known_prevalence(generator):
    y = np.repeat([1, 0], [200, 1000])
    predicted = (generator.random(1200) < np.where(y, 0.8, 0.02)).astype(int)
    truth = 0.01 * 0.8 / (0.01 * 0.8 + 0.99 * 0.02)
    return {"y": y, "predicted": predicted, "claims": ["precision"]}, {"prevalence": 0.01}, truth


def precision_in_groups(generator):
    """A few patients have many scans flagged in error, and the others one flagged rightly."""
    noisy = np.repeat(generator.random(60) < 0.1, 20)
    y = (~noisy & (np.arange(1200) % 20 == 0)).astype(int)
    asked = {"y": y, "predicted": y | noisy, "claims": ["precision"]}
    return asked, {"groups": np.arange(1200) // 20}, 0.9 / (0.9 + 0.1 * 20)


def every_row_is_copied(generator):
    rows = np.tile(np.arange(60), 30)
    asked = {name: values[rows] for name, values in wrong(generator, np.full(60, 0.3)).items()}
    return asked, {"other_columns": {"x": generator.normal(size=60)[rows]}}, 0.3


def the_error_has_risen(generator):
    time = np.arange(1000)
    return wrong(generator, np.where(time < 700, 0.05, 0.2)), {"time": time}, 0.2


def false_certificates(world, judge, trials=60):
    """For each trial, whether the certificate is false: with the sampling, and as if the rows were plain."""
    found = []
    for seed in range(trials):
        asked, sampling, truth = world(np.random.default_rng(seed))
        own = []
        for how in (sampling, {"independent": True}):
            try:
                own.append(judge(certify_predictions(**asked, **how, delta=DELTA), truth))
            except TargetNotMetError:
                own.append(None)
        found.append(own)
    return zip(*found, strict=True)


@pytest.mark.parametrize(
    "world",
    [
        whole_groups_are_right_or_wrong,
        hard_groups_are_small,
        rare_hard_groups_are_large,
        rare_rows_have_large_weights,
        the_easy_stratum_is_over_sampled,
        precision_at_a_known_prevalence,
        precision_in_groups,
        every_row_is_copied,
        the_error_has_risen,
    ],
)
def test_a_limit_covers(world):
    def is_false(certificate, truth):
        return certificate.bound > truth if certificate.claims[0].side == "at_least" else certificate.bound < truth

    own, naive = false_certificates(world, is_false)
    assert covers(own, DELTA)
    assert not covers(naive, DELTA)


def shifted(generator, kind):
    """A shift for each row; how the rows were drawn; and the population's mixture of normal shifts."""
    if kind == "groups":  # a group's rows nearly share their value
        groups = np.repeat(np.arange(60), 25)
        values = 0.99 * generator.normal(size=60)[groups] + (1 - 0.99**2) ** 0.5 * generator.normal(size=1500)
        return values, {"groups": groups}, {0.0: 1.0}
    if kind == "weights":
        hard = generator.random(600) < 0.1
        sampling, share = {"weights": np.where(hard, 9, 1), "max_weight": 9}, 0.5
    else:
        hard = np.arange(600) < 100
        sampling, share = {"strata": hard, "stratum_shares": {True: 0.5, False: 0.5}}, 0.5
    return generator.normal(size=600) - 2 * hard, sampling, {0.0: 1 - share, -2.0: share}


def share_below(mixture, value):
    return sum(share * ndtr(value - shift) for shift, share in mixture.items())


@pytest.mark.parametrize("kind", ["groups", "weights", "strata"])
@pytest.mark.parametrize("target", ["recall", "interval"])
def test_a_target_covers(target, kind):
    def world(generator):
        values, sampling, mixture = shifted(generator, kind)
        if target == "interval":
            return {"y": values, "predicted": np.zeros(len(values)), "interval": 0.7}, sampling, mixture
        y = generator.integers(2, size=len(values))
        return {"y": y, "scores": values + y - 1, "output": "margins", "threshold": {"recall": 0.7}}, sampling, mixture

    def is_false(certificate, mixture):
        if target == "recall":
            return 1 - share_below(mixture, certificate.threshold) < 0.7
        (width,) = (claim.decision["half_width"] for claim in certificate.claims if claim.decision)
        return share_below(mixture, width) - share_below(mixture, -width) < 0.7

    own, naive = false_certificates(world, is_false, 50 if kind == "groups" else 16)
    assert None not in own
    assert covers(own, DELTA)
    assert not covers(naive, DELTA)


def test_the_balanced_error_is_one_claim_over_strata():
    y = np.repeat(np.arange(10), 100)
    claim = certify_predictions(y, (y + (np.arange(1000) % 10 == 0)) % 10, claims=["balanced_error"]).claims[0]
    assert (claim.method, 0.1 < claim.bound <= 0.142) == ("stratified", True)
