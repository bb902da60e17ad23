"""Sets of classes that hold the label in a certified share of cases."""

import csv
import io
import json

import numpy as np
import polars as pl
import pytest
from claims.world import LABELS, PICKS, ROWS, WEIGHTS, Shifting, draw
from scipy.stats import binom
from sklearn.linear_model import LogisticRegression
from soundness import assert_round_trip, assert_tight_coverage

from riskcert import P2LClassifier, certify_predictions
from riskcert.cli.main import main
from riskcert.errors import RiskcertError, TargetNotMetError
from riskcert.learners.recipes import describe


def certified(of_label, **asked):
    """The model gives the true class these scores, and the two others half of the rest each."""
    y = np.arange(len(of_label)) % 3
    scores = np.where(np.arange(3) == y[:, None], of_label[:, None], (1 - of_label[:, None]) / 2)
    return certify_predictions(y, scores=scores, **asked).claims[0]


@pytest.mark.slow
@pytest.mark.parametrize("kind", ["plain", "ties", "groups"])
def test_sets_cover(kind):
    missed = []
    for seed in range(50):
        uniform = np.random.default_rng(seed).random(600)
        groups = np.repeat(np.arange(600), np.where(uniform > 0.5, 4, 1)) if kind == "groups" else None
        scores = np.floor(uniform * 200) / 200 if kind == "ties" else uniform if groups is None else uniform[groups]
        # The true class's score is uniform, so the share that scores less than the cut is the cut itself.
        missed.append(certified(scores, sets=0.8, delta=0.1, groups=groups).decision["least_score"])
    assert_tight_coverage(missed, [0.2] * len(missed), 0.1)


@pytest.mark.slow
def test_sets_cover_after_picks():
    model = P2LClassifier(Shifting(), sets=0.8, delta=0.1, **PICKS)
    inside = [model.fit(*draw(3000, seed)).predict_set(ROWS)[np.arange(len(ROWS)), LABELS] for seed in range(12)]
    assert (model.certificate_.method, model.certificate_.k) == ("target", 8)
    assert_tight_coverage(~np.array(inside) @ WEIGHTS, [0.2] * 12, 0.1)


@pytest.mark.parametrize("decimals", [1, 9])
def test_the_cut_is_the_order_statistic(decimals):
    scores = np.random.default_rng(0).random(300).round(decimals)
    claim = certified(scores, sets=0.9, delta=0.05)
    least = np.sort(scores)[int(binom.ppf(0.05, 300, 0.1)) - 1]
    assert (claim.decision["least_score"], claim.measured) == pytest.approx((least, np.mean(scores >= least)))
    sizes = (scores >= least) + 2 * ((1 - scores) / 2 >= least)
    assert claim.details["set_sizes"] == np.bincount(sizes).tolist()


def test_what_is_refused():
    scores = np.linspace(0.01, 0.99, 60)
    with pytest.raises(TargetNotMetError, match="60 such rows are too few"):
        certified(scores, sets=0.99)
    for wrong, message in [({"sets": 90}, "Write 90% as 0.9"), ({"abstain": 0.1}, "one of a threshold")]:
        with pytest.raises(RiskcertError, match=message):
            certified(scores, **{"sets": 0.5} | wrong)


def test_the_sets_that_ship_are_those_certified(tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    generator = np.random.default_rng(0)
    X = pl.DataFrame(generator.normal(size=(600, 3)), ["a", "b", "c"])
    y = np.array(["=1", 'say "a", b', "é"])[(X.to_numpy() + generator.normal(size=(600, 3))).argmax(axis=1)]
    model = P2LClassifier(LogisticRegression(), sets=0.9, prior_fraction=0.3).fit(X, y)
    sets = assert_round_trip(model, X, y, tmp_path).predict_set(X)
    certified_rows = np.setdiff1d(np.arange(600), model.fitted_.kept.setup.prior.positions)
    inside = (sets & (model.classes_ == y[:, None])).any(axis=1)
    assert inside[certified_rows].mean() == pytest.approx(model.certificate_.claims[0].measured)
    assert f"the mean size was {sets[certified_rows].sum(axis=1).mean():.3g}" in str(model.certificate_)
    X.write_csv("new.csv")
    assert main(["predict", "model.riskcert", "new.csv"]) == 0
    printed = [json.loads(row["set"]) for row in csv.DictReader(io.StringIO(capsys.readouterr().out))]
    assert printed == [model.classes_[members].tolist() for members in sets]


def test_a_recipe_without_sets_or_a_gap_is_described_as_it_was_released():
    assert not {"sets", "gap"} & describe(P2LClassifier())["parameters"].keys()
    assert not hasattr(P2LClassifier(), "predict_set")
