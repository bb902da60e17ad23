"""After picks, a threshold or an interval is false nearly as often as its share of δ allows, and no more often."""

import numpy as np
import pytest
from scipy.stats import binom
from sklearn.base import BaseEstimator
from soundness import covers

from riskcert import P2LClassifier, P2LRegressor
from riskcert.protocol.learner import Learner, Outputs, Predictor

RUN = {"prior_fraction": 0, "select": "final", "max_steps": 1, "batch_size": 3, "ranking": "worst", "delta": 0.9}
RUN |= {"shares": {"end": 99, "compression": 1}}


class Fixed(Predictor):
    """It ignores its picks, which are the hardest rows. So the bound has nothing to spare."""

    exact = probabilistic = True

    def __init__(self, classifies):
        self.classifies = classifies

    def outputs(self, X, memo=None):
        x = X[:, 0]
        return Outputs((x > 0.5).astype(int), np.column_stack([1 - x, x])) if self.classifies else Outputs(0.0 * x)


class FixedLearner(Learner, BaseEstimator):
    deterministic = True

    def start(self, setup):
        return Fixed(setup.task.is_classification)

    def update(self, setup, previous, picked, added):
        return previous


def recall(x):
    """The positives' scores are uniform, so the threshold is the share of them that it misses."""
    X, y = np.r_[x, x[:5] / 100][:, None], np.arange(len(x) + 5) < len(x)
    certificate = P2LClassifier(FixedLearner(), threshold={"recall": 0.85}, **RUN).fit(X, y).certificate_
    return certificate.claims[0], certificate.threshold


def interval(x):
    model = P2LRegressor(
        FixedLearner(), interval=0.85, claims=["coverage"], target_range=(0, 1), **RUN | {"delta": 0.4}
    )
    claim = model.fit(x[:, None], x).certificate_.claims[0]
    return claim, 1 - claim.decision["half_width"]


@pytest.mark.slow
@pytest.mark.parametrize("run", [recall, interval])
def test_tight_coverage(run):
    claims, risks = zip(*(run(np.random.default_rng(seed).random(50)) for seed in range(120)), strict=True)
    assert {(claim.method, claim.k) for claim in claims} == {("target", 3)}
    allowed = binom.cdf(claims[0].arguments["found"], 50, 0.15)
    assert 0.75 * claims[0].delta < allowed <= claims[0].delta
    false = np.array(risks) > 0.15
    assert covers(false, allowed)
    assert false.mean() > 0.75 * allowed
    assert not covers(np.array(risks) > 0.8 * 0.15, allowed)
