"""Named metrics, their two sides, classes, subgroups and differences."""

from collections import defaultdict
from fractions import Fraction

import numpy as np
import pandas as pd
import pytest
from claims.world import PICKS, ROWS, Shifting, as_loss, draw, score, site, true_value
from models import Nearest
from scipy.optimize import brentq
from scipy.special import rel_entr
from scipy.stats import binomtest
from sklearn.metrics import roc_auc_score
from soundness import assert_tight_coverage

from riskcert import CustomLoss, GibbsClassifier, P2LClassifier, P2LRegressor, Plan, bounds, certify_predictions
from riskcert.errors import RiskcertError, RiskcertWarning

RATES = ["error", "accuracy", "recall", "false_alarms", "specificity", "precision", "npv", "f1", "balanced_error"]


def on_holdout(X, y, **asked):
    certificate = certify_predictions(y, scores=score(X), subgroups=site(X), against=X[:, 2].astype(int), **asked)
    return certificate, (score(ROWS) > 0.5).astype(int), score(ROWS)


def after_picks(X, y, **asked):
    model = P2LClassifier(Nearest(), **PICKS, **asked).fit(X, y, subgroups=site(X), against=X[:, 2].astype(int))
    assert model.certificate_.picks
    return model.certificate_, model.predict(ROWS), None


@pytest.mark.parametrize(
    ("issue", "asked", "count"),
    [
        (on_holdout, {"claims": [*RATES, "auc"], "two_sided": True, "per_class": True}, 24),
        (on_holdout, {"claims": ["recall", "precision", "auc", "brier"], "by": ["site"]}, 15),
        (after_picks, {"claims": RATES[2:], "per_class": True}, 10),
        (after_picks, {"claims": ["precision"], "two_sided": True, "by": ["site"]}, 12),
    ],
)
def test_every_claim_covers_its_true_value(issue, asked, count):
    records = defaultdict(list)
    for seed in range(6):
        certificate, predicted, scores = issue(*draw(20_000, seed), delta=0.5, **asked)
        events = [claim for claim in certificate.claims if claim.metric not in ("accuracy", "specificity")]
        assert sum(Fraction(claim.delta) for claim in events) <= 0.5 + 1e-15
        for at, claim in enumerate(certificate.claims):
            records[at].append((as_loss(claim, true_value(claim, predicted, scores)), as_loss(claim, claim.bound)))
    assert len(records) == count
    for claim, pairs in zip(certificate.claims, records.values(), strict=True):
        assert_tight_coverage(*np.transpose(pairs), claim.delta)


def test_holdout_intervals_are_those_of_scipy():
    X, y = draw(500, 0)
    flagged, names = score(X) > 0.5, ["recall", "specificity", "precision", "npv", "f1"]
    certificate = certify_predictions(y, flagged.astype(int), claims=names, two_sided=True, by=site(X), delta=0.1)
    among = dict(zip(names, [y == 1, y == 0, flagged, ~flagged, flagged | (y == 1)], strict=True))
    assert len(certificate.claims) == 30
    for claim in certificate.claims:
        rows = among[claim.metric] & (X[:, 1] == claim.where["site"] if claim.where else True)
        share = 0.1 / (40 if claim.where else 20)
        limits = binomtest(int((flagged == y)[rows].sum()), int(rows.sum())).proportion_ci(1 - 2 * share)
        limit = limits.low if claim.side == "at_least" else limits.high
        assert claim.bound == pytest.approx(2 * limit / (1 + limit) if claim.metric == "f1" else limit, rel=1e-6)
    assert certificate.claims[0].details["confusion"] == np.bincount(2 * y + flagged).reshape(2, 2).tolist()


def test_the_auc_counts_ties_as_half_and_rests_on_the_rarer_class():
    X, y = draw(900, 0)
    scores = score(X).round(1)
    (claim,) = certify_predictions(y, scores=scores, claims=["auc"]).claims
    auc = roc_auc_score(y, scores)
    limit = brentq(lambda p: rel_entr(auc, p) + rel_entr(1 - auc, 1 - p) - np.log(100) / y.sum(), 1e-9, auc)
    assert (claim.measured, claim.bound) == pytest.approx((auc, limit), rel=1e-6)


def test_a_pick_counts_against_each_side():
    X, y = draw(600, 0)
    model = P2LClassifier(Shifting(), claims=["recall", "precision"], two_sided=True, by=["site"], **PICKS)
    model.fit(X, y, subgroups=site(X))
    picked, flagged = np.isin(np.arange(600), model.compression_indices_), model.predict(X) == 1
    for claim in model.certificate_.claims:
        rows = (y == 1 if claim.metric == "recall" else flagged) & (X[:, 1] == claim.where.get("site", X[:, 1]))
        k = np.sum(picked & rows) if claim.metric == "recall" else 8
        losses = ((flagged == y) == (claim.side == "at_most"))[rows & ~picked].astype(float)
        expected = bounds.stable(n=len(losses) + k, k=k, losses=losses, delta=claim.delta)
        assert (claim.k, claim.value) == (k, pytest.approx(expected))


def test_many_classes_are_each_set_against_the_rest():
    y = np.repeat(["a", "b", "c"], [200, 50, 3])
    predicted = np.where(np.arange(253) % 10, y, "b")
    claims = certify_predictions(y, predicted, claims=["precision", "balanced_error"]).claims
    assert [claim.where for claim in claims] == [{"class": "a"}, {"class": "b"}, {"class": "c"}, {}]
    assert [claim.measured for claim in claims[:3]] == pytest.approx([1, 50 / 71, 1])
    limits = [bounds.holdout(n=n, errors=errors, delta=0.01 / 6) for n, errors in [(200, 20), (50, 0), (3, 1)]]
    assert claims[3].bound == pytest.approx(np.mean(limits))


def test_a_rate_over_no_rows_claims_nothing():
    claims = certify_predictions([0, 1] * 20, [0] * 40, claims=["precision"], two_sided=True).claims
    assert [claim.bound for claim in claims] == pytest.approx([0, 1])


def test_a_regressor_is_set_against_an_old_one():
    found = []
    for seed in range(12):
        y = np.sort(np.random.default_rng(seed).random(1500))
        asked = {"against": np.full(1500, 0.9), "target_range": (0, 1), "two_sided": True, "delta": 0.4}
        claims = certify_predictions(y, np.full(1500, 0.5), **asked).claims[2:]
        found += [(as_loss(claim, 0.25 - 0.41), as_loss(claim, claim.bound)) for claim in claims]
    assert_tight_coverage(*np.transpose(found), 0.1)


def test_an_old_label_that_the_data_lack_is_never_taken_for_another():
    cost = CustomLoss(lambda y, predicted: 1.0 * (y != predicted), loss_range=(0, 1), name="cost")
    with pytest.raises(RiskcertError, match="old model gives no label"):
        certify_predictions([0, 1] * 20, [0, 1] * 20, loss=cost, against=[0, 7] + [0, 1] * 19)


def test_sigma_is_assumed_of_each_subgroup_that_is_claimed():
    y = np.linspace(0, 1, 100)
    certificate = certify_predictions(y, y + 0.1, sigma=1.0, by={"half": y > 0.5})
    assert any("on the rows that each claim is about" in sentence for sentence in certificate.assumptions)


X, y = draw(200, 0)
GROUPS = np.arange(200) // 2


@pytest.mark.parametrize(
    ("model", "given", "cause"),
    [
        (P2LClassifier(Shifting(), claims=["auc"], **PICKS), {}, "AUC after picks"),
        (P2LClassifier(Shifting(), claims=["auc"]), {"groups": GROUPS}, "independent rows"),
        (P2LClassifier(Shifting(), claims=["precision"], **PICKS), {"groups": GROUPS}, "groups and picks"),
        (P2LClassifier(Shifting(), by=[1], **PICKS), {"groups": GROUPS}, "groups and picks"),
        (P2LClassifier(Shifting(), abstain=0.3, **PICKS), {"groups": GROUPS}, "groups and picks"),
        (P2LRegressor(Shifting(), interval=0.5, target_range=(0, 1), **PICKS), {"groups": GROUPS}, "groups and picks"),
        (GibbsClassifier(), {"plan": Plan({"recall": 0.5})}, "no theorem for recall"),
        (GibbsClassifier(), {"against": y}, "no theorem for difference"),
        (P2LClassifier(Nearest(), threshold={"recall": 0.5}), {}, "finite score"),
        (P2LClassifier(Shifting(), threshold={"f1": 0.5}), {}, "one target for"),
        (P2LClassifier(Shifting(), threshold={}), {}, "one target for"),
        (P2LClassifier(Shifting(), threshold={"recall": 90}), {}, "between 0 and 1"),
        (P2LClassifier(Shifting(), threshold=0.5, abstain=0.1), {}, "one of a threshold"),
        (P2LClassifier(Shifting(), claims=["mae"]), {}, "no loss or metric"),
        (P2LClassifier(Shifting(), claims=[["recall"]]), {}, "no loss or metric"),
        (P2LClassifier(Shifting(), claims=["abstention"]), {}, "needs abstain"),
        (P2LClassifier(Shifting(), claims=["difference"]), {}, "needs the old model"),
        (P2LClassifier(Shifting(), also=["difference"]), {}, "out of also"),
        (P2LClassifier(Shifting(), claims=["recall"], positive=2), {}, "not one of the labels"),
        (P2LClassifier(Shifting(), per_class=True, positive=2), {}, "not one of the labels"),
        (P2LRegressor(Shifting(), interval=0.5, by=[1]), {}, "another claim about coverage"),
        (P2LRegressor(Shifting(), interval=0.5, also=["coverage"]), {}, "another claim about coverage"),
    ],
)
def test_refusals(model, given, cause):
    with pytest.raises(RiskcertError, match=cause):
        model.fit(X, y, **given)


def test_a_subgroup_called_class_is_not_lost_behind_a_label():
    labels = np.array(["died", "lived"])[y]
    asked = {"claims": ["recall"], "by": {"class": X[:, 1]}}
    assert certify_predictions(labels, labels, **asked).claims[-1].where == {"class column": 1, "class": "lived"}
    claims = certify_predictions(labels, labels, positive="lived", **asked).claims
    assert [claim.where for claim in claims] == [{}, {"class column": 0}, {"class column": 1}]


def test_subgroups_given_as_groups_get_a_hint():
    frame = pd.DataFrame({"sex": np.where(X[:, 1], "F", "M")})
    with pytest.warns(RiskcertWarning, match="by= or --by"):
        certify_predictions(y, y, groups=frame.sex)


def test_the_balanced_error_of_like_classes_is_one_claim():
    y = np.repeat(np.arange(10), 100)
    predicted = np.where(np.arange(1000) % 10, y, (y + 1) % 10)
    (claim,) = certify_predictions(y, predicted, claims=["balanced_error"]).claims
    assert claim.method == "stratified" and claim.measured == pytest.approx(0.1) and 0.12 < claim.bound <= 0.142


def test_claims_that_are_one_event_share_one_share():
    X, y = draw(500, 0)
    error, accuracy = certify_predictions(y, scores=score(X), plan=Plan({"accuracy": 0.5})).claims
    assert error.delta == accuracy.delta == 0.01
    assert accuracy.bound == pytest.approx(1 - error.bound)
