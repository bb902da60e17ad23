"""The selection rate, and the largest gap between subgroups."""

import json
from pathlib import Path

import numpy as np
import polars as pl
import pytest
from claims.world import PICKS, ROWS, WEIGHTS, Shifting, draw, score, site
from scipy.stats import norm
from soundness import assert_margin_is_needed, assert_tight_coverage

from riskcert import P2LClassifier, P2LRegressor, Plan, certify_predictions
from riskcert.cli.main import main
from riskcert.data.results import Outputs
from riskcert.errors import RiskcertError
from riskcert.protocol.decision import CANDIDATES
from riskcert.protocol.losses import selected_loss


def gaps(certificate):
    return [claim for claim in certificate.claims if claim.metric == "gap"]


def selection_gap(seed, rates, shares, rows=600, **asked):
    """From a file that is sorted by subgroup and then by prediction, which blocks in file order would not survive."""
    generator = np.random.default_rng(seed)
    band = generator.choice(len(rates), rows, p=shares)
    selected, y = (generator.random((2, rows)) < [np.take(rates, band), np.full(rows, 0.5)]).astype(int)
    at = np.lexsort((selected, band))
    certificate = certify_predictions(
        y[at], selected[at], claims=["selection_rate"], by={"band": band[at]}, gap=True, **asked
    )
    return gaps(certificate)[0], band, selected


@pytest.mark.slow
@pytest.mark.parametrize(
    ("rates", "shares"), [((0.6, 0.3), (0.4, 0.6)), ((0.45, 0.2, 0.7, 0.45), (0.3, 0.2, 0.3, 0.2))], ids=["2", "4"]
)
def test_a_gap_covers(rates, shares):
    claims = [selection_gap(seed, rates, shares, delta=0.06)[0] for seed in range(50)]
    assert claims[0].delta == pytest.approx(0.02)
    assert_margin_is_needed(np.ptp(rates), claims)


@pytest.mark.slow
def test_a_gap_covers_where_groups_span_the_subgroups():
    claims = []
    for seed in range(12):
        generator = np.random.default_rng(seed)
        groups, band = np.repeat(np.arange(1500), 4), generator.integers(3, size=6000)
        # All rows of a group share one random number, so they are far from independent.
        selected = (generator.random(1500)[groups] < np.take([0.2, 0.5, 0.8], band)).astype(int)
        y = generator.integers(2, size=6000)
        asked = {"claims": ["selection_rate"], "by": {"band": band}, "gap": True, "delta": 0.3}
        claims += gaps(certify_predictions(y, selected, groups=groups, **asked))
    assert (claims[0].n, claims[0].delta) == (1500, pytest.approx(0.1))
    assert_tight_coverage([0.6] * 12, [claim.bound for claim in claims], 0.1)


@pytest.mark.slow
def test_a_gap_covers_after_picks():
    model, pairs = P2LClassifier(Shifting(), claims=["selection_rate"], by=["band"], gap=True, delta=0.3, **PICKS), []
    bands = np.digitize(ROWS[:, 0] + 4 * ROWS[:, 1], [2.0, 5.5])
    for seed in range(6):
        X, y = draw(6000, seed)
        model.fit(X, y, subgroups={"band": np.digitize(X[:, 0] + 4 * X[:, 1], [2.0, 5.5])})
        rates = np.bincount(bands, WEIGHTS * model.predict(ROWS)) / np.bincount(bands, WEIGHTS)
        (claim,) = gaps(model.certificate_)
        pairs.append((np.ptp(rates), claim.bound))
    assert claim.k == 8
    assert claim.delta == pytest.approx(0.1 * 0.87, rel=0.15)
    assert claim.is_proved()
    assert_tight_coverage(*np.transpose(pairs), 0.1)


@pytest.mark.parametrize("share", [0.5, 0.4, 0.1])
def test_the_margin_is_near_the_normal_one(share):
    claim, band, selected = selection_gap(0, (0.5, 0.3), (share, 1 - share), rows=4000)
    error = np.sqrt(sum(selected[band == at].var() / np.sum(band == at) for at in (0, 1)))
    assert 0.85 < (claim.bound - claim.measured) / (norm.isf(claim.delta) * error) < 1.15


def test_measured_values_are_those_of_fairlearn():
    metrics = pytest.importorskip("fairlearn.metrics")
    X, y = draw(900, 0)
    predicted, band = (score(X) > 0.5).astype(int), np.random.default_rng(0).choice(list("abc"), 900)
    theirs = {
        "selection_rate": metrics.selection_rate,
        "recall": metrics.true_positive_rate,
        "false_alarms": metrics.false_positive_rate,
    }
    frame = metrics.MetricFrame(metrics=theirs, y_true=y, y_pred=predicted, sensitive_features=band)
    certificate = certify_predictions(y, predicted, claims=list(theirs), by={"band": band}, gap=True)
    assert {claim.of: claim.measured for claim in gaps(certificate)} == pytest.approx(frame.difference().to_dict())
    assert [claim.details["highest"] for claim in gaps(certificate)] == frame.by_group.idxmax().tolist()
    for claim in certificate.claims[3:12]:
        assert claim.measured == pytest.approx(frame.by_group[claim.metric][claim.where["band"]])


def test_a_gap_pays_for_every_threshold_that_its_rows_could_have_chosen():
    X, y = draw(900, 0)
    certificate = certify_predictions(y, scores=score(X), threshold={"recall": 0.8}, by=site(X), gap=True, delta=0.06)
    shares = {claim.of: claim.delta for claim in gaps(certificate)}
    assert shares == pytest.approx({"recall": 0.01 / len(CANDIDATES), "false_alarms": 0.01})


def test_twenty_subgroups_state_one_pair():
    claim, *_ = selection_gap(0, np.linspace(0.2, 0.6, 20), [0.05] * 20, rows=4000)
    assert len(claim.parts) == 1
    assert 0.4 < claim.bound < 0.65
    with pytest.raises(RiskcertError, match="2 to 20 subgroups"):
        selection_gap(0, [0.5] * 21, None)


def test_a_subgroup_without_such_rows_leaves_the_gap_open():
    y = np.arange(200) % 2
    (claim,) = gaps(certificate := certify_predictions(y, y, claims=["recall"], by={"y": y}, gap=True))
    assert claim.bound >= 1
    assert "was not measured" in str(certificate)


def test_no_answer_is_not_a_selection():
    assert selected_loss(0).scaled(Outputs(np.array([0, -1, 1])), np.zeros(3, int)).tolist() == [1, 0, 0]


def test_a_regressors_gap_is_in_its_own_units():
    X = np.random.default_rng(0).uniform(size=(2000, 2))
    y, band = X[:, 0] + np.where(X[:, 1] > 0.5, 3, 1), X[:, 1] > 0.5
    model = P2LRegressor(Shifting(), by=["band"], gap=True, target_range=(0, 4)).fit(X, y, subgroups={"band": band})
    (claim,) = gaps(model.certificate_)
    assert (claim.of, claim.measured, claim.details["highest"]) == ("mae", pytest.approx(2), True)
    assert 2 < claim.bound < 2.2


def test_what_has_no_gap():
    X, y = draw(300, 0)
    asked = {"scores": score(X), "by": site(X), "gap": True}
    certificate = certify_predictions(y, claims=["auc", "error", "f1"], **asked)
    assert [claim.of for claim in gaps(certificate)] == ["error"]
    assert "No gap is claimed in auc or f1" in str(certificate)
    for wrong, message in [
        ({"claims": ["auc"]}, "is neither"),
        ({"by": None}, "A gap is between subgroups"),
        ({"plan": Plan({"gap": 10})}, "write 10% as 0.1"),
    ]:
        with pytest.raises(RiskcertError, match=message):
            certify_predictions(y, **asked | wrong)
    with pytest.raises(RiskcertError, match="rows of equal weight"):
        P2LClassifier(Shifting(), by=["site"], gap=True).fit(X, y, subgroups=site(X), prevalence=0.1)


def test_the_command_gates_on_a_gap(tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    X, y = draw(3000, 0)
    pl.DataFrame({"p": score(X), "site": np.where(X[:, 1], "<b>", "a"), "y": y}).write_csv("d.csv")
    Path("plan.toml").write_text('target = "y"\nscores = ["p"]\nby = ["site"]\ngap = true\nclaim = ["selection_rate"]')
    assert main(["certify", "d.csv", "--plan", "plan.toml", "--out", "m.riskcert", "--json"]) == 0
    claim = json.loads(capsys.readouterr().out)["claims"][-1]
    assert (claim["metric"], claim["of"], claim["by"], claim["side"]) == ("gap", "selection_rate", "site", "at_most")
    verify = ["verify", "m.riskcert", "--data", "d.csv", "--plan", "plan.toml", "--require"]
    assert [main([*verify, f"gap={limit}"]) for limit in (0.1, 0.01, 10)] == [0, 1, 2]
    assert main(["certify", "d.csv", "--target", "y", "--scores", "p", "--by", "site", "--require", "gap=0.001"]) == 1
    assert "gap by 'site' in error rate at most 0.1%: NOT MET" in capsys.readouterr().out
