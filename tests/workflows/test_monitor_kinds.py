"""Each kind of claim, on new rows where it only just holds, and on rows where it does not.

A world takes the true value of its claim, and gives a certificate and a way to draw a batch. Where rows have unequal
weights, their plain mean is far worse than the claim, so a monitor that ignored the weights would alarm.
"""

import itertools
import math
from dataclasses import replace

import numpy as np
import pytest
from soundness import covers

from riskcert import RiskcertError, certify_predictions, certify_values, monitor, pick_region, pick_to_learn
from riskcert.data.results import Outputs, Results
from riskcert.report.monitoring import monitor_summary
from riskcert.workflows.monitoring.state import Account
from riskcert.workflows.monitoring.wager import Wager

pytestmark = pytest.mark.filterwarnings("ignore::riskcert.RiskcertWarning")
ROWS, ALPHA = 400, 0.2


def labels(generator, rates, **columns):
    y = generator.integers(2, size=ROWS)
    return {"X": y ^ (generator.random(ROWS) < rates), "y": y, **columns}


def errors(generator, rate):
    return labels(generator, rate)


def weighted(generator, rate):
    """Half of the rows stand for a tenth of the population, and are wrong 80% of the time."""
    heavy = generator.random(ROWS) < 0.5
    return labels(generator, np.where(heavy, (rate - 0.08) / 0.9, 0.8), weights=np.where(heavy, 9, 1))


def strata(generator, rate):
    common = np.arange(ROWS) < 150
    return labels(generator, np.where(common, (rate - 0.08) / 0.9, 0.8), strata=np.where(common, "common", "rare"))


def prevalence(generator, precision):
    """A tenth of the population is positive. Positives are found 90% of the time."""
    y = np.arange(ROWS) % 2
    return {"X": 1 * (generator.random(ROWS) < np.where(y, 0.9, 0.1 * (1 / precision - 1))), "y": y}


def balanced(generator, rate):
    y = 1 * (np.arange(ROWS) < 100)
    return {"X": y ^ (generator.random(ROWS) < np.where(y, 0.5 * rate, 1.5 * rate)), "y": y}


def grouped(generator, rate, *, pooled=False):
    """A group of one row or four is wholly right or wholly wrong. Those that weigh less are wrong more often."""
    sizes = generator.choice([1, 4], size=ROWS // 2)
    rates = np.where(sizes == 1, 3, 0.5) if pooled else np.where(sizes == 1, 0.4, 1.6)
    groups = np.repeat(np.arange(len(sizes)), sizes)
    y = generator.integers(2, size=len(groups))
    return {"X": y ^ (generator.random(len(sizes)) < rate * rates)[groups], "y": y, "groups": groups}


def pooled(generator, rate):
    return grouped(generator, rate, pooled=True)


def gap(generator, difference):
    site = generator.choice(3, size=ROWS, p=[0.5, 0.3, 0.2])
    return labels(generator, np.where(site == 1, 0.1, 0.1 + difference), subgroups={"site": site})


def calibration(generator, error):
    """Low scores are too low, and high ones too high."""
    scores = generator.uniform(0.3, 0.35, ROWS) + 0.35 * generator.integers(2, size=ROWS)
    return {"X": scores, "y": 1 * (generator.random(ROWS) < scores + error * np.sign(0.5 - scores))}


def sets(generator, coverage):
    """The label's score is 0.3 or 0.01. Sets that cover 80% must take every class with 0.3."""
    y, own = generator.integers(3, size=ROWS), np.where(generator.random(ROWS) < coverage, 0.3, 0.01)
    return {"X": np.where(np.arange(3) == y[:, None], own[:, None], (1 - own[:, None]) / 2), "y": y}


def values(generator, mean):
    return {"X": 1 + 4 * generator.beta(mean - 1, 5 - mean, ROWS)}


def gain(generator, mean):
    old = generator.uniform(0.3, 0.7, ROWS)
    return {"X": old + mean + generator.uniform(-0.1, 0.1, ROWS), "against": old}


def judged(generator, mean):
    """The judge passes everything."""
    truth = 1.0 * (generator.random(ROWS) < mean)
    return {"X": np.where(np.arange(ROWS) % 3, np.nan, truth), "judge": np.ones(ROWS)}


def quantile(generator, ninetieth):
    return {"X": generator.exponential(ninetieth / math.log(10), ROWS)}


def of_predictions(**asked):
    return lambda X, y, **columns: certify_predictions(y, X, **asked, **columns)


def of_scores(**asked):
    return lambda X, y: certify_predictions(y, scores=X, **asked)


def of_values(**asked):
    return lambda X, **columns: certify_values(X, **asked, **columns)


WORLDS = {  # how to certify, the true value then, and a later one that breaks the claim
    errors: (of_predictions(), 0.15, 0.3),
    weighted: (of_predictions(max_weight=9), 0.15, 0.4),
    strata: (of_predictions(stratum_shares={"common": 0.9, "rare": 0.1}), 0.15, 0.4),
    prevalence: (of_predictions(prevalence=0.1, claims=["precision"]), 0.6, 0.2),
    balanced: (of_predictions(claims=["balanced_error"]), 0.15, 0.4),
    grouped: (of_predictions(), 0.1, 0.3),
    pooled: (of_predictions(max_group_size=4), 0.1, 0.3),
    gap: (of_predictions(by=["site"], gap=True), 0.05, 0.5),
    calibration: (of_scores(claims=["calibration"]), 0.0, 0.3),
    sets: (of_scores(sets=0.8), 0.95, 0.7),
    values: (of_values(value_range=(1, 5)), 4.0, 3.6),
    gain: (of_values(claims=["gain"]), 0.1, 0.03),
    judged: (of_values(), 0.8, 0.5),
    quantile: (of_values(quantile=0.9, lower_is_better=True), 1.0, 2.0),
}


def alarms(subject, batches):
    watch = monitor(subject, ALPHA)
    for batch in batches:
        watch.update(**batch)
    return watch.claims[-1].alarm_at is not None


@pytest.mark.slow
@pytest.mark.parametrize("world", WORLDS, ids=lambda world: world.__name__)
def test_false_alarms_stay_within_alpha_and_a_real_change_alarms(world):
    (issue, before, after), generator = WORLDS[world], np.random.default_rng(0)
    certificate = issue(**world(generator, before))
    certificate = replace(certificate, claims=certificate.claims[-1:])  # so that this claim has all of α
    bound = certificate.bound
    assert covers([alarms(certificate, [world(generator, bound) for _ in range(3)]) for _ in range(25)], ALPHA)
    assert all(alarms(certificate, [world(generator, after) for _ in range(3)]) for _ in range(2))
    watch = monitor(certificate)
    for _ in range(5):
        watch.update(**world(generator, bound))
    assert watch.claims[0].measured == pytest.approx(0.1 if world is quantile else bound, abs=0.045)
    assert not watch.unwatched and "No alarm" in monitor_summary(watch)


@pytest.mark.parametrize("is_region", [False, True])
def test_designs_and_regions(is_region):
    generator = np.random.default_rng(0)
    examples = generator.random(ROWS)
    if is_region:
        found = pick_region(examples, np.min, lambda least, some: some - least, coverage=0.9)
    else:
        found = pick_to_learn(examples, np.max, lambda height, some: some - height)
    risk = 1 - found.certificate.bound if is_region else found.certificate.bound

    def batches(rate):
        return [{"X": generator.uniform(0, (found.model + found.level) / (1 - rate), ROWS)} for _ in range(3)]

    assert covers([alarms(found, batches(risk)) for _ in range(25)], ALPHA)
    assert alarms(found, batches(2.5 * risk))
    assert monitor(found).update(examples).rows == 0
    with pytest.raises(RiskcertError, match="100 of the 1,000 examples are distinct"):
        monitor(found).update(np.repeat(generator.random(100), 10))
    assert monitor(found).update(np.append(examples, [0.5, 2.0])).claims[0].measured == 0.5


def mean_wealth(watch, batches, chances):
    """The exact mean of the evidence over all errors, where each batch lists its rows' labels and side columns."""
    mean, chances = 0.0, np.array(chances)
    for outcome in map(np.array, itertools.product((0, 1), repeat=len(chances))):
        account, wrong = Account([Wager(units=4000.0) for _ in watch.wagers]), iter(outcome)
        for number, (y, side) in enumerate(batches, 1):
            predicted = np.array([label ^ next(wrong) for label in y])
            results = Results(np.array(y), Outputs(predicted), {name: np.array(one) for name, one in side.items()})
            account.add(number, watch, [watch.sums(results)], 0.0)
        mean += math.exp(account.log_evidence) * np.where(outcome, chances, 1 - chances).prod()
    return mean


def last_watch(world):
    issue, before, _ = WORLDS[world]
    watch = monitor(issue(**world(np.random.default_rng(0), before)))._watches[-1]
    return watch, watch.claim.bound


def test_the_mean_wealth_at_the_limit_is_one_or_just_below():
    watch, bound = last_watch(errors)
    assert mean_wealth(watch, [([0], {})] * 5, [bound] * 5) == pytest.approx(1, abs=1e-12)
    assert mean_wealth(watch, [([0], {})] * 5, [bound * 1.01] * 5) > 1
    watch, bound = last_watch(weighted)
    assert mean_wealth(watch, [([0, 0], {"weight": [9, 2]})] * 2, [bound] * 4) == pytest.approx(1, abs=1e-12)

    # The rows of the first batch wait for the other class, stratum or subgroup.
    watch, bound = last_watch(balanced)
    assert mean_wealth(watch, [([0, 0], {}), ([1, 1], {})], [bound] * 4) == pytest.approx(1, abs=1e-12)
    assert 0.5 < mean_wealth(watch, [([0] * 4, {}), ([1], {})], [1.8 * bound] * 4 + [0.2 * bound]) < 1
    watch, bound = last_watch(strata)
    batches = [([0] * 3, {"stratum": [1] * 3}), ([0] * 2, {"stratum": [0] * 2})]
    assert 0.5 < mean_wealth(watch, batches, [0.8] * 3 + [(bound - 0.08) / 0.9] * 2) < 1
    watch, bound = last_watch(gap)
    watch.wagers[1:] = []  # the first subgroup's rate less the second's
    pair = [([0], {"by site": [0]}), ([0], {"by site": [1]})]
    assert mean_wealth(watch, pair, [0.3 + bound, 0.3]) == pytest.approx(1, abs=1e-12)
    assert 0.9 < mean_wealth(watch, [([0] * 5, {"by site": [0, 0, 0, 1, 1]})], [0.3 + bound] * 3 + [0.3] * 2) < 1


@pytest.mark.parametrize("world", [weighted, strata, gap, calibration])
def test_the_sums_of_chunks_add_up(world):
    (watch, _), batch = last_watch(world), world(np.random.default_rng(1), 0.2)
    issue, before, _ = WORLDS[world]
    subject = monitor(issue(**world(np.random.default_rng(0), before)))._subject
    first = np.arange(ROWS) < 120
    whole, *chunks = (watch.sums(one) for (one,) in subject.batch(**batch).tables([first | True, first, ~first]))
    assert sum(chunks) == pytest.approx(whole)


def test_a_gap_in_real_values_and_each_of_several_models():
    generator = np.random.default_rng(0)

    def draw(rows, lower):
        site = generator.integers(2, size=rows)
        return {"a": generator.normal(0.8, 0.02, rows), "b": generator.normal(0.7 - lower * site, 0.02)}, {"site": site}

    scores, by = draw(1000, 0.0)
    watch = monitor(certify_values(scores, by=by, gap=True))
    scores, by = draw(2000, 0.04)
    gaps = [one for one in watch.update(dict(reversed(scores.items())), subgroups=by).claims if one.claim.of]
    assert [(one.claim.predictor, one.alarm_at) for one in gaps] == [("'a'", None), ("'b'", 1)]
    assert gaps[1].measured == pytest.approx(scores["b"][by["site"] == 0].mean() - scores["b"][by["site"] == 1].mean())


def test_what_has_no_fair_bet_is_listed():
    batch = grouped(np.random.default_rng(0), 0.1)
    asked = {"claims": ["error", "balanced_error"], "by": {"half": batch["groups"] % 2}, "gap": True}
    watch = monitor(certify_predictions(batch["y"], batch["X"], groups=batch["groups"], **asked))
    assert {claim.metric for claim, _ in watch.unwatched} == {"balanced_error", "gap"}
    assert {one.claim.metric for one in watch.claims} == {"error"}
    assert "no bet on such a combination is fair" in " ".join(monitor_summary(watch).split())
