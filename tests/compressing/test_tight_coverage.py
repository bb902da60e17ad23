"""Cases in which each bound lies within 15% of the true risk, on rows sorted by the target and with one seed."""

import numpy as np
import pytest
from models import Nearest
from sklearn.base import BaseEstimator, ClassifierMixin, clone
from soundness import GridWorld, assert_tight_coverage, sorted_by_target

from riskcert import (
    CompressedPerceptron,
    CompressedSVC,
    CompressedTreeClassifier,
    GibbsClassifier,
    SetCoveringMachine,
    search_subset,
)
from riskcert.methods.compression.search import covering, subsets
from riskcert.methods.gibbs import search

pytestmark = pytest.mark.slow
DELTA, RUNS = 0.2, 12
WORLD = GridWorld(noise=0.42)


def samples(rows):
    return (sorted_by_target(*WORLD.draw(rows, seed)) for seed in range(RUNS))


@pytest.fixture(autouse=True)
def short_searches(monkeypatch):
    """A bound holds whatever the search finds, and these cases need many rows but few picks."""
    monkeypatch.setattr(search, "_MOST_DISTANCES", 1)
    monkeypatch.setattr(covering, "_MOST_CENTRES", 4)
    monkeypatch.setattr(covering, "_MOST_FINALISTS", 2)
    monkeypatch.setattr(covering, "_WIDEST_BEAM", 1)
    monkeypatch.setattr(subsets, "_MOST_FIRST_ROWS", 4)
    monkeypatch.setattr(subsets, "_MOST_ROUNDS", 1)


@pytest.mark.parametrize(
    ("model", "rows", "method"),
    [
        (GibbsClassifier(Nearest(), n_voters=8, sizes=[10, 100]), 1500, "gibbs_catoni"),
        (GibbsClassifier(Nearest(), n_voters=8, sizes=[10, 100], bound="theorem_4"), 2000, "gibbs"),
        *((GibbsClassifier(family, n_voters=10), 5000, "gibbs_catoni") for family in ("stumps", "balls", "pairs")),
    ],
    ids=repr,
)
def test_the_gibbs_classifier_and_its_best_voter(model, rows, method):
    drawn, alone = [], []
    for X, y in samples(rows):
        gibbs, _, best = model.set_params(delta=DELTA).fit(X, y).certificate_.claims
        voter = model.predictor_.voters.on(WORLD.points)(model.certificate_.message["best"])
        drawn.append((WORLD.risk(model.predict_proba(WORLD.points)[:, 1]), gibbs.bound))
        alone.append((WORLD.risk(voter), best.bound))
        assert gibbs.method == method
    assert_tight_coverage(*np.transpose(drawn), DELTA)
    assert_tight_coverage(*np.transpose(alone), best.delta)


class ColumnBySize(ClassifierMixin, BaseEstimator):
    def fit(self, X, y):
        self.column_ = len(y) - 1
        return self

    def predict(self, X):
        return X[:, self.column_]


@pytest.mark.parametrize(("stray", "rows", "method"), [(0, 2000, "gibbs_catoni"), (1, 12_000, "tandem")])
def test_the_vote(stray, rows, method, monkeypatch):
    """On 60% of rows five voters of ten err, and the tie is lost. On the others, `stray` voters err."""
    monkeypatch.setattr(search, "whole_weights", lambda weights: np.ones(len(weights), dtype=np.int64))
    model, bounds = GibbsClassifier(ColumnBySize(), prediction="vote", n_voters=10, sizes=list(range(1, 11))), []
    for seed in range(RUNS):
        generator = np.random.default_rng(seed)
        y = (generator.random(rows) < 0.6).astype(int)
        wrong = generator.random((rows, 10)).argsort(axis=1) < np.where(y, 5, stray)[:, None]
        X, y = sorted_by_target(y[:, None] ^ wrong, y)
        bounds.append(model.set_params(delta=DELTA).fit(X, y).certificate_.bound)
        assert model.certificate_.method == method
        assert not model.predict(X).any()
    assert_tight_coverage([0.6] * RUNS, bounds, DELTA)


@pytest.mark.parametrize(
    ("model", "rows", "method"),
    [
        (SetCoveringMachine(penalties=1), 5000, "binomial_tail"),
        (SetCoveringMachine(penalties=1, rule_type="balls"), 6000, "binomial_tail"),
        (SetCoveringMachine(penalties=1, posterior=True), 5000, "gibbs_catoni"),
        (SetCoveringMachine(penalties=1, posterior=True, bound="theorem_4"), 5000, "gibbs"),
        (SetCoveringMachine(penalties=1, posterior=True, rule_type="balls"), 6000, "gibbs_catoni"),
        (CompressedTreeClassifier(max_leaves=8), 5000, "binomial_tail"),
        (CompressedPerceptron(form="searched", max_updates=4, prior_fraction=0), 6000, "binomial_tail"),
        (CompressedPerceptron(max_updates=20, prior_fraction=0), 2000, "p2l"),
        (CompressedPerceptron("rbf", max_updates=20, prior_fraction=0), 2000, "p2l"),
        (CompressedSVC(), 8000, "binomial_tail"),
    ],
    ids=repr,
)
def test_a_learner_that_compresses(model, rows, method):
    risks, certificates = [], []
    for X, y in samples(rows):
        model = clone(model).set_params(delta=DELTA).fit(X, y)
        drawn = method.startswith("gibbs")
        risks.append(WORLD.risk(model.predictor_.scores(WORLD.points)[:, 1] if drawn else model.predict(WORLD.points)))
        certificates.append(model.certificate_)
    assert {certificate.method for certificate in certificates} == {method}
    assert any(certificate.k or certificate.message.get("soft_rules") for certificate in certificates)
    assert_tight_coverage(risks, [certificate.bound for certificate in certificates], DELTA)


def test_a_perceptron_whose_prior_rows_choose_its_schedule():
    models = [CompressedPerceptron(max_updates=20, delta=DELTA).fit(X, y) for X, y in samples(1000)]
    risks = [WORLD.risk(model.predict(WORLD.points)) for model in models]
    assert "holdout" in {model.certificate_.method for model in models}
    assert_tight_coverage(risks, [model.certificate_.bound for model in models], DELTA)


def test_a_searched_subset():
    models = [search_subset(Nearest(), X, y, max_evaluations=12, delta=DELTA) for X, y in samples(6000)]
    assert any(model.certificate_.k for model in models)
    risks = [WORLD.risk(model.predict(WORLD.points)) for model in models]
    assert_tight_coverage(risks, [model.certificate_.bound for model in models], DELTA)
