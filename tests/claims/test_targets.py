"""Thresholds for a target, and abstention."""

import re
from collections import defaultdict

import numpy as np
import pytest
from claims.world import PICKS, ROWS, Shifting, as_loss, draw, score, site, true_value
from scipy.stats import binom
from soundness import assert_tight_coverage, covers

from riskcert import P2LClassifier, certify, certify_predictions
from riskcert.errors import TargetNotMetError
from riskcert.protocol.decision import CANDIDATES
from riskcert.protocol.targets import _STARTS, _Test

TARGETS = [
    {"threshold": {"recall": 0.8}},
    {"threshold": {"false_alarms": 0.2}},
    {"threshold": {"specificity": 0.7}},
    {"threshold": {"precision": 0.75}},
    {"threshold": {"npv": 0.8}},
    {"abstain": 0.12},
]


def on_holdout(X, y, **asked):
    certificate, scores = certify_predictions(y, scores=score(X), **asked), score(ROWS)
    if "threshold" in asked:
        return certificate, (scores >= certificate.threshold).astype(int), None
    least = certificate.claims[0].decision["least_confidence"]
    return certificate, (scores > 0.5).astype(int), np.maximum(scores, 1 - scores) < least


def after_picks(X, y, **asked):
    model = P2LClassifier(Shifting(), **PICKS, **asked).fit(X, y)
    predicted = model.predict(ROWS)
    declined = np.equal(predicted, None)
    return model.certificate_, np.where(declined, 0, predicted).astype(int), declined if "abstain" in asked else None


@pytest.mark.parametrize("issue", [on_holdout, after_picks])
@pytest.mark.parametrize("asked", TARGETS, ids=str)
def test_the_target_and_its_cost_are_covered(issue, asked):
    records = defaultdict(list)
    for seed in range(8):
        certificate, predicted, declined = issue(*draw(20_000, seed), delta=0.2, **asked)
        for at, claim in enumerate(certificate.claims):
            true = true_value(claim, predicted, declined=declined)
            records[at].append((as_loss(claim, true), as_loss(claim, claim.bound)))
    assert len(records) == 2
    for pairs in records.values():
        assert_tight_coverage(*np.transpose(pairs), 0.1)


@pytest.mark.parametrize("decimals", [1, 9])
def test_recall_and_false_alarms_take_the_order_statistic(decimals):
    generator = np.random.default_rng(0)
    y = np.repeat([0, 1], [900, 80])
    scores = generator.beta(2 + 2 * y, 3).round(decimals)
    misses, alarms = (int(binom.ppf(0.025, rows, 0.2)) - 1 for rows in (80, 900))
    for_recall = certify_predictions(y, scores=scores, threshold={"recall": 0.8}, delta=0.05)
    assert for_recall.threshold == np.sort(scores[y == 1])[misses]
    for_alarms = certify_predictions(y, scores=scores, threshold={"false_alarms": 0.2}, delta=0.05)
    assert for_alarms.threshold == np.nextafter(np.sort(scores[y == 0])[-1 - alarms], 2)
    assert (for_recall.bound, for_alarms.bound) == (0.8, 0.2)


def test_after_picks_the_order_statistic_pays_for_the_picks_of_its_class():
    X, y = draw(900, 1)
    X[:, 0] += np.linspace(0, 1e-3, 900)
    model = P2LClassifier(Shifting(), threshold={"recall": 0.8}, **PICKS).fit(X, y)
    claim, picked = model.certificate_.claims[0], np.isin(np.arange(900), model.compression_indices_)
    k, rows = int(y[picked].sum()), (y == 1) & ~picked
    missed = int(np.sum(model.predict(X)[rows] == 0))
    assert 0 < k < 8
    assert binom.cdf(k + missed, y.sum(), 0.2) <= claim.delta < binom.cdf(k + missed + 1, y.sum(), 0.2)


def in_sequence(scores, y, target, delta):
    """Every candidate in turn, by scipy."""
    chosen, held = None, 0
    for candidate in CANDIDATES[::-1]:
        held += candidate in _STARTS
        flagged, share = y[scores >= candidate], delta * held / len(_STARTS)
        if held and len(flagged) and binom.cdf(np.sum(flagged == 0), len(flagged), 1 - target) < share:
            chosen = candidate, share
        else:
            held = 0
    return chosen


@pytest.mark.parametrize(("seed", "target"), [(0, 0.6), (1, 0.75), (2, 0.83), (3, 0.45)])
def test_precision_is_tested_in_sequence_with_carried_shares(seed, target):
    X, y = draw(1500, seed)
    certificate = certify_predictions(y, scores=score(X), threshold={"precision": target}, delta=0.1)
    expected = in_sequence(score(X), y, target, 0.05)
    assert (certificate.threshold, certificate.claims[0].delta) == pytest.approx(expected)


def test_many_false_candidates_are_passed_no_more_often_than_one(monkeypatch):
    """Precision is just under the target at every threshold, so each certificate issued is false."""
    monkeypatch.setattr(_Test, "not_met", lambda *_: TargetNotMetError())  # its search for another target is slow
    issued, best_of_all = [], []
    for seed in range(60):
        generator = np.random.default_rng(seed)
        scores, y = np.sort(generator.random(400))[::-1], (generator.random(400) < 0.699).astype(int)
        best_of_all.append(binom.cdf(np.cumsum(1 - y), np.arange(1, 401), 0.3).min() < 0.2)
        try:
            issued.append(bool(certify_predictions(y, scores=scores, threshold={"precision": 0.7}, delta=0.4)))
        except TargetNotMetError:
            issued.append(False)
    assert covers(issued, 0.2)
    assert not covers(best_of_all, 0.2)


def test_a_rare_class_with_low_scores_gets_a_threshold():
    generator = np.random.default_rng(0)
    scores = 0.15 * generator.random(20_000) ** 4
    y = (generator.random(20_000) < scores).astype(int)
    assert 0 < certify_predictions(y, scores=scores, threshold={"precision": 0.06}).threshold < 0.07


ALL = ["error", "recall", "false_alarms", "specificity", "precision", "balanced_error", "auc", "brier"]
FREE = {"auc", "brier"}


@pytest.mark.parametrize(
    ("asked", "free"),
    [
        ({"threshold": {"recall": 0.8}}, FREE | {"false_alarms", "specificity"}),
        ({"threshold": {"false_alarms": 0.2}}, FREE | {"recall"}),
        ({"threshold": {"precision": 0.7}}, FREE),
        ({"abstain": 0.15}, {"auc"}),
    ],
)
def test_claims_that_the_choice_could_favour_pay_for_every_candidate(asked, free):
    X, y = draw(2000, 0)
    claims = certify_predictions(y, scores=score(X), claims=ALL, by=site(X), **asked).claims
    (target,) = [claim for claim in claims if claim.decision]
    assert next(iter(target.decision.values())) in CANDIDATES
    same = {"accuracy": "error", "specificity": "false_alarms"}
    events = [claim if claim is target else same.get(claim.metric, claim.metric) for claim in claims if not claim.where]
    each = 0.01 / 2 / (1 + len({event for event in events if event is not target}))
    for claim in claims:
        for label, part in enumerate(claim.parts or [claim]):
            other_class = {"recall": 0, "false_alarms": 1}.get(target.metric) == label and claim.parts
            times = 1 if claim is target or claim.metric in free or other_class else len(CANDIDATES)
            share = each / (2 if claim.where else 1) / len(claim.parts or [claim])
            assert claim is target or part.delta * times == pytest.approx(share)


@pytest.mark.parametrize("metric", ["recall", "false_alarms", "precision"])
def test_a_target_out_of_reach_names_the_best_within_it(metric):
    X, y = draw(150, 0)
    step = -0.001 if metric == "false_alarms" else 0.001
    with pytest.raises(TargetNotMetError, match="best target") as error:
        certify_predictions(y, scores=score(X), threshold={metric: -step if step < 0 else 0.999})
    best = float(re.search(r"met is (0\.\d+)", str(error.value))[1])
    assert certify_predictions(y, scores=score(X), threshold={metric: best}, grid_size=2).bound == best
    with pytest.raises(TargetNotMetError):
        certify_predictions(y, scores=score(X), threshold={metric: best + step}, grid_size=2)


class SinglePrecision:
    """Scores a row alone one float32 step lower than in a batch, as a network may."""

    classes_ = np.array([0, 1])

    def predict(self, X):
        return (X[:, 0] > 0).astype(int)

    def predict_proba(self, X):
        scores = np.where(X[:, 0] > 0, 0.7, 0.2) - (len(X) == 1) * 6e-8
        return np.column_stack([1 - scores, scores])


def test_rows_tied_at_the_threshold_are_flagged_in_any_batch():
    X, y = draw(500, 0)
    model = certify(SinglePrecision(), X, y, threshold={"recall": 0.5})
    assert model.predict(X[-1:]).tolist() == [1]
    assert model.certificate_.threshold == pytest.approx(0.7, rel=1e-4)


def test_margins_and_a_named_positive_class():
    X, y = draw(3000, 0)
    labels = np.array(["kept", "gone"])[y]
    asked = {"output": "margins", "positive": "gone", "threshold": {"precision": 0.75}}
    certificate = certify_predictions(labels, scores=X[:, 0], **asked)
    assert certificate.claims[0].measured == pytest.approx(y[X[:, 0] >= certificate.threshold].mean())
    assert 0.75 < certificate.claims[0].measured < 0.8
