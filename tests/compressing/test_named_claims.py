"""Named metrics and subgroups for the learners that choose their own compression set."""

import numpy as np
import pytest
from sklearn.linear_model import LogisticRegression
from soundness import GridWorld, assert_round_trip, covers

from riskcert import (
    CompressedPerceptron,
    CompressedSVC,
    CompressedTreeClassifier,
    Plan,
    RiskcertError,
    SetCoveringMachine,
    certify_subset,
)

WORLD = GridWorld(noise=0.03)
X, Y = WORLD.draw(150, 0)
X = np.column_stack([X, X[:, 1] > 0])
ASKED = {"claims": ["recall", "precision"], "positive": 0, "by": 2, "gap": True, "independent": True}
LEARNERS = {
    "scm": lambda: SetCoveringMachine(**ASKED).fit(X, Y),
    "tree": lambda: CompressedTreeClassifier(**ASKED).fit(X, Y),
    "perceptron": lambda: CompressedPerceptron(**ASKED, prior_fraction=0, max_updates=20).fit(X, Y),
    "svm": lambda: CompressedSVC(**ASKED).fit(X, Y),
    "subset": lambda: certify_subset(LogisticRegression(), X, Y, np.arange(8), **ASKED),
}


@pytest.mark.parametrize("name", LEARNERS)
def test_claims_share_delta_and_verify(name, tmp_path):
    model = LEARNERS[name]()
    claims = model.certificate_.claims
    assert claims[0].quantity.endswith("for 0")
    assert [claim.metric for claim in claims] == ["recall", "precision"] * 3 + ["gap"] * 2
    assert sum(claim.delta for claim in claims) <= 0.01 + 1e-15
    assert_round_trip(model, X, Y, tmp_path)


def test_a_requirement_and_an_old_model_add_their_claims():
    model = CompressedTreeClassifier(independent=True).fit(X, Y, plan=Plan({"recall": 0.2}), against=1 - Y)
    assert [claim.metric for claim in model.certificate_.claims] == ["error", "recall", "difference"]


def test_unused_parameters_stay_out_of_the_recipe():
    assert "claims" not in CompressedTreeClassifier(independent=True).fit(X, Y).certificate_.recipe["parameters"]


@pytest.mark.parametrize(
    ("estimator", "reason"),
    [
        (CompressedSVC(claims=["auc"]), "pairs of rows"),
        (CompressedPerceptron(claims=["auc"], prior_fraction=0, max_updates=20), "pairs of rows"),
        (CompressedSVC(claims=["calibration"]), "needs class probabilities"),
        (SetCoveringMachine(claims=["recall"], posterior=True), "only an upper limit on the overall error"),
        (SetCoveringMachine(by=2, posterior=True), "only an upper limit on the overall error"),
    ],
)
def test_the_rest_is_refused_with_the_reason(estimator, reason):
    with pytest.raises(RiskcertError, match=reason):
        estimator.set_params(independent=True).fit(X, Y)


@pytest.mark.slow
def test_recall_and_precision_cover():
    chance, false = np.where(WORLD.clean, 1 - WORLD.noise, WORLD.noise), []
    options = {"claims": ["recall", "precision"], "delta": 0.3, "prior_fraction": 0, "max_updates": 10}
    for seed in range(40):
        model = CompressedPerceptron(**options, independent=True).fit(*WORLD.draw(200, seed))
        flagged = model.predict(WORLD.points)
        truths = (chance * flagged).sum() / np.array([chance.sum(), max(flagged.sum(), 1)])
        false.append(truths - [claim.bound for claim in model.certificate_.claims])
    assert covers(np.min(false, axis=1) < 0, 0.3)
    assert not covers(np.min(false, axis=1) < 0.15, 0.3)
