import json

import numpy as np
import pytest
from sklearn.base import clone
from sklearn.linear_model import LogisticRegression, Ridge
from sklearn.tree import DecisionTreeClassifier
from soundness import GridWorld

from riskcert import GibbsClassifier, ImageKernelLearner, P2LClassifier, P2LRegressor, RiskcertError, bounds, compare
from riskcert.report.against_holdout import holdout_sentences
from riskcert.report.comparison import LIMIT_LABEL, comparison_table, plot_comparison
from riskcert.workflows.compare import LABELS, OPTIONAL
from riskcert.workflows.holdout import holdout_of

WORLD = GridWorld(noise=0.03)
(X, y), TEST = WORLD.draw(200, 0), WORLD.draw(300, 1)
MODEL = P2LClassifier(DecisionTreeClassifier(random_state=0), delta=0.05, random_state=3)


@pytest.fixture(scope="module")
def comparison():
    return compare(MODEL, X, y, test=TEST)


def test_each_entry_is_what_a_user_would_get_by_hand(comparison):
    assert not hasattr(MODEL, "certificate_")
    by_hand = {
        "holdout": holdout_of(MODEL),
        "certified": P2LClassifier(**MODEL.get_params(deep=False)),
        "final": P2LClassifier(**MODEL.get_params(deep=False) | {"select": "final"}),
        "no-prior": P2LClassifier(**MODEL.get_params(deep=False) | {"prior_fraction": 0}),
    }
    for name, model in by_hand.items():
        assert comparison[name].bound == model.fit(X, y).certificate_.bound
        assert comparison[name].test_loss == pytest.approx(1 - model.score(*TEST))
    errors = round(by_hand["holdout"].certificate_.empirical_loss * 40)
    assert comparison["holdout"].bound == bounds.holdout(n=40, errors=errors, delta=0.05)
    assert comparison["uncertified"].test_loss == pytest.approx(1 - clone(MODEL.estimator).fit(X, y).score(*TEST))


def test_hindsight_is_no_worse_than_any_holdout_shown(comparison):
    splits = [holdout_of(MODEL, held_out).fit(X, y).certificate_.bound for held_out in (0.2, 0.4, 0.6, 0.8, 0.9)]
    assert comparison["hindsight"].bound == min(splits)


def test_the_table_and_plot_show_every_entry(comparison):
    table, legend = comparison_table(comparison), plot_comparison(comparison).svg()
    assert [entry.name for entry in comparison.entries] == list(LABELS)
    assert all(label in table and label in legend for label in LABELS.values())
    assert "For comparison only" in table
    assert json.loads(json.dumps(comparison.to_json()))["entries"][0]["bound"] == comparison["holdout"].bound


def test_test_rows_are_set_aside_by_whole_groups_and_never_trained_on():
    groups = np.arange(200) // 5
    labels = np.random.default_rng(0).integers(2, size=40)[groups]
    found = compare(
        DecisionTreeClassifier(), groups[:, None], labels, groups=groups, skip=set(OPTIONAL) - {"uncertified"}
    )
    assert (found.rows, found.test_rows, found["holdout"].n) == (160, 40, 7)
    assert found["uncertified"].test_loss >= 0.125  # a tree that had seen any row of each test group would be right


def test_a_class_that_training_never_saw_counts_as_wrong():
    labels = np.where(np.arange(300) < 150, 7, TEST[1])
    found = compare(MODEL, X, y, test=(TEST[0], labels), skip=OPTIONAL)
    assert 0.5 <= found["holdout"].test_loss < 0.6 and 0.5 <= found["certified"].test_loss < 0.6


def test_a_regressor_without_a_range_says_what_could_not_run():
    found = compare(Ridge(), X, X[:, 0] + y)
    assert found.loss == "mae" and found["holdout"].bound > found["holdout"].test_loss > 0
    assert "no prior rows: not run. This loss needs a range" in comparison_table(found)
    rmse = compare(P2LRegressor(Ridge(), loss="rmse", target_range=(-1, 2)), X, X[:, 0] + y)
    assert rmse["no-prior"].k > 0 and rmse["uncertified"].test_loss > found["uncertified"].test_loss


def test_a_learner_with_fixed_features_gets_the_same_holdout():
    images = np.random.default_rng(0).integers(256, size=(60, 8, 8), dtype=np.uint8)
    labels, model = images[:, :4].mean(axis=(1, 2)) > 128, P2LClassifier(ImageKernelLearner())
    found = compare(model, images, labels, test=(images, labels), skip=["final", "no-prior", "gibbs"])
    assert found["holdout"].bound == holdout_of(model).fit(images, labels).certificate_.bound


def test_an_interrupted_fit_ends_the_comparison():
    class Interrupted(DecisionTreeClassifier):
        def fit(self, X, y):
            if len(y) == 65:  # the prior rows and one pick
                raise KeyboardInterrupt
            return super().fit(X, y)

    with pytest.raises(KeyboardInterrupt):
        compare(P2LClassifier(Interrupted(), prior_fraction=0.4, select="final"), X, y)


@pytest.mark.parametrize(
    ("rows", "settings", "message"),
    [
        (200, {"skip": ["holdout"]}, "must be one of"),
        (200, {"test_fraction": 1}, "test_fraction"),
        (4, {}, "too few"),
        (200, {"test": (X, y + 5)}, "No test label"),
    ],
)
def test_bad_input_is_named(rows, settings, message):
    with pytest.raises(RiskcertError, match=message):
        compare(MODEL, X[:rows], y[:rows], **settings)


def test_an_estimator_with_a_method_of_its_own_is_held_out_too():
    model = GibbsClassifier("stumps", prediction="best", random_state=3)
    found = compare(model, X, y, test=TEST)
    assert [entry.label for entry in found.entries][1:] == [LABELS["hindsight"], "GibbsClassifier"]
    assert found["certified"].bound == model.fit(X, y).certificate_.bound
    prior = holdout_of(MODEL).fit(X, y).fitted_.kept.setup.prior.positions
    errors = np.delete(model.fit(X[prior], y[prior]).predict(X) != y, prior).sum()
    assert found["holdout"].bound == bounds.holdout(n=40, errors=errors, delta=0.01)


def test_the_limit_is_the_test_error_of_the_model_of_all_rows_on_as_many_new_ones(comparison):
    errors = round(200 * comparison["uncertified"].test_loss)
    assert comparison.limit == comparison.to_json()["limit"] == bounds.holdout(n=200, errors=errors, delta=0.05)
    assert LIMIT_LABEL in comparison_table(comparison)
    real = compare(Ridge(), X, X[:, 0] + y, skip=set(OPTIONAL) - {"uncertified"})
    assert real["uncertified"].test_loss < real.limit < real["holdout"].bound


@pytest.mark.parametrize(
    "asked", [{"claims": ["recall", "error"], "by": ["site"]}, {"threshold": {"recall": 0.6}}, {"abstain": 0.3}]
)
def test_every_entry_makes_the_models_own_first_claim(asked):
    model, sites = P2LClassifier(LogisticRegression(), delta=0.05, **asked), {"site": np.arange(200) % 2}
    sites = sites if "by" in asked else None
    found = compare(model, X, y, test=TEST, subgroups=sites, skip=["final", "no-prior"])
    first = clone(model).set_params(prior_fraction=0.8, max_steps=0).fit(X, y, subgroups=sites).certificate_.claims[0]
    assert (found["holdout"].bound, found.quantity, found.side) == (first.bound, first.quantity, first.side)
    assert found.limit is None
    assert (found["hindsight"].bound - first.bound) * (1 if first.side == "at_least" else -1) >= 0
    assert "gibbs" not in [entry.name for entry in found.entries]
    assert first.quantity in " ".join(comparison_table(found).split()) and plot_comparison(found).svg()


def test_subgroups_follow_their_rows_when_some_are_set_aside():
    model = P2LClassifier(LogisticRegression(), by=["site"])
    assert compare(model, X, y, subgroups={"site": np.arange(200) % 2}, skip=OPTIONAL)["holdout"].n == 32
    with pytest.raises(RiskcertError, match="one value for each"):
        compare(model, X, y, subgroups={"site": [0, 1]})


def test_a_holdout_is_set_only_against_a_claim_of_its_own_kind():
    rival = holdout_of(MODEL).fit(X, y).certificate_
    recall, both = (
        clone(MODEL).set_params(claims=claims).fit(X, y).certificate_ for claims in (["recall"], ["recall", "error"])
    )
    assert "does not claim" in holdout_sentences(recall, rival)[0]
    assert holdout_sentences(recall) == ["This certificate is itself a plain hold-out."]
    verdict = "tighter" if rival.bound < both.claims[1].bound else "looser"
    assert holdout_sentences(both, rival)[0].endswith(f"for the error rate, which is {verdict}.")


def test_a_hold_out_takes_the_rows_to_be_independent_when_its_model_does():
    assert holdout_of(P2LClassifier(independent=True)).independent
    assert not holdout_of(P2LClassifier()).independent
