import copy
import itertools

import numpy as np
import pytest
from models import Nearest
from sklearn.base import BaseEstimator, ClassifierMixin, clone
from sklearn.datasets import load_iris
from sklearn.linear_model import LogisticRegression
from sklearn.svm import SVC
from soundness import GridWorld, sample_of

from riskcert import GibbsClassifier, RiskcertError, bounds
from riskcert.methods.compression.row_messages import catoni_grid
from riskcert.methods.gibbs import search
from riskcert.methods.gibbs import voters as gibbs_voters
from riskcert.methods.gibbs.search import family_candidates
from riskcert.protocol.budget import Budget

WORLD = GridWorld(noise=0.05)
X, Y = WORLD.draw(150, 0)


def claims_of(model):
    return {claim.predictor.removeprefix("the "): claim for claim in model.certificate_.claims}


def parts(model, X, y):
    """The method and sample of a fitted model, and each voter's own rows and predictions."""
    certificate = model.certificate_
    resolved = clone(model)
    resolved.resolve(certificate.task, len(y))
    method, sample = (
        resolved.method(certificate.task, Budget.of(model.delta).one_of(model.grid_size)),
        sample_of(resolved, X, y, certificate.task, None),
    )
    sets = [method.family.own_units(sample, model.compression_indices_, name) for name in certificate.message["voters"]]
    return method, sample, sets, np.array(list(map(model.predictor_.voters.on(X), range(len(sets)))))


@pytest.mark.parametrize(
    ("prediction", "words"),
    [("sample", "the Gibbs classifier"), ("vote", "the majority vote"), ("best", "the best single voter")],
)
def test_the_first_claim_is_for_predict_and_the_shares_fit_in_delta(prediction, words):
    model = GibbsClassifier(Nearest(), prediction=prediction, n_voters=10, delta=0.1, grid_size=2).fit(X, Y)
    assert model.certificate_.claims[0].predictor == words
    method, sample = parts(model, X, Y)[:2]
    gibbs, vote, best = (claims_of(model)[name] for name in ("Gibbs classifier", "majority vote", "best single voter"))
    values_of_c, tandem = method.catoni(sample.setup), 0.05 * (9 if prediction == "vote" else 1) / 20
    assert gibbs.arguments["c"] in values_of_c
    # Each c has a share, and the best voter is one of ten. "Twice Gibbs" is the Gibbs claim's own event.
    assert len(values_of_c) * gibbs.delta + tandem + 10 * best.delta == pytest.approx(0.05)
    assert (vote.arguments, vote.bound) == (gibbs.arguments, pytest.approx(2 * gibbs.bound))
    predictions = parts(model, X, Y)[3]
    if prediction == "best":
        np.testing.assert_array_equal(model.predict(X), predictions[model.certificate_.message["best"]])
    if prediction == "vote":
        weights = np.array(model.certificate_.message["weights"])
        np.testing.assert_array_equal(model.predict(X), 2 * weights @ predictions > weights.sum())


def test_each_voter_is_scored_on_its_own_unpicked_rows(monkeypatch):
    monkeypatch.setattr(search, "whole_weights", lambda weights: np.arange(1, len(weights) + 1))
    model = GibbsClassifier(Nearest(), n_voters=12, sizes=[5, 20, 0.4], prior_fraction=0.1).fit(X, Y)
    method, sample, sets, predictions = parts(model, X, Y)
    weights = np.array(model.certificate_.message["weights"])
    q, certified = weights / weights.sum(), sample.certified_units()
    assert {len(own) for own in sets} == {5, 20, 54}

    def rate(*voters):
        rows = np.setdiff1d(certified, np.concatenate([sets[voter] for voter in voters]))
        return (predictions[list(voters)][:, rows] != Y[rows]).all(axis=0).mean()

    assert model.certificate_.empirical_loss == pytest.approx(sum(q[v] * rate(v) for v in range(len(q))))
    tandem = sum(q[a] * q[b] * rate(a, b) for a, b in itertools.product(range(len(q)), repeat=2))
    pool = [method.family.own_units(sample, None, (voter,)) for voter in range(12)]
    fewest = min(len(certified) - len(np.union1d(a, b)) for a, b in itertools.product(pool, repeat=2))
    assert method.family.rows_left_by_two(sample) == fewest
    scored = sample, model.predictor_.voters, sets, weights, fewest
    assert gibbs_voters.Scores.of(*scored).tandem_loss == pytest.approx(tandem)
    monkeypatch.setattr(gibbs_voters, "MOST_PAIRED_VOTERS", 1)
    assert tandem <= gibbs_voters.Scores.of(*scored).tandem_loss <= tandem * len(certified) / fewest


def test_the_pools_sets_and_the_values_of_c_come_from_the_key_and_n_alone():
    model = GibbsClassifier(Nearest(), n_voters=5, sizes=30).fit(X, Y)
    method = parts(model, X, Y)[0]

    def pool(X, y, key):
        sample = sample_of(model, X, y, model.certificate_.task, None, key)
        return [method.family.own_units(sample, None, (at,)).tolist() for at in range(5)], method.catoni(sample.setup)

    assert pool(X, Y, 1) == pool(*WORLD.draw(150, 9), 1) != pool(X, Y, 2)


@pytest.mark.parametrize("voters", [Nearest(), "stumps"], ids=repr)
def test_catoni_is_tighter_than_theorem_4_which_is_there_by_name(voters):
    catoni, named = (GibbsClassifier(voters, n_voters=20, bound=bound).fit(X, Y) for bound in ("auto", "theorem_4"))
    assert (catoni.certificate_.method, named.certificate_.method) == ("gibbs_catoni", "gibbs")
    assert named.certificate_.claims[0].delta == pytest.approx(0.009)
    assert catoni.certificate_.bound < named.certificate_.bound


@pytest.mark.parametrize(("n", "divergence"), [(100, 1.0), (2000, 2.0), (2000, 60.0), (10**6, 10.0)])
@pytest.mark.parametrize("risk", [0, 0.001, 0.02, 0.2, 0.5])
def test_the_values_of_c_suit_every_risk(n, divergence, risk):
    evidence = {"n": n, "gibbs_risk": risk, "kl_divergence": divergence, "mean_size": 0}
    grid = catoni_grid(n, 0.01, divergence)
    least = min(bounds.gibbs_catoni(**evidence, delta=0.01 / len(grid), c=c) for c in grid)
    assert least < 1.005 * bounds.gibbs(**evidence, delta=0.01)


@pytest.mark.parametrize("family", ["stumps", "balls", "pairs"])
def test_a_family_is_scanned_as_enumeration_scores_it(family):
    generator = np.random.default_rng(0)
    cells = [[generator.choice([0.0, 1.0, 2.5, np.nan]), str(generator.choice(["a", "b"]))] for _ in range(9)]
    features, y = np.array(cells, dtype=object), np.arange(9) % 3
    method, sample = parts(GibbsClassifier(family).fit(features, y), features, y)[:2]
    rows, expected = sample.rows(np.arange(9)).in_tag_order(), []
    for own in itertools.combinations(range(9), method.family.size):
        for message in range(
            method.family.message_count(3, 2) * (family != "pairs" or len(set(rows.y[list(own)])) > 1)
        ):
            prediction = method.family.build(sample.setup, rows, [(*own, message)]).on(rows.X)(0)
            expected.append(np.delete(prediction != rows.y, own).sum())
    found = family_candidates(method.family, sample)
    assert sorted(found.errors[found.sizes > 0]) == sorted(expected)


def test_the_version_space_takes_corollary_11():
    features, y = (part[:100] for part in load_iris(return_X_y=True))
    model = GibbsClassifier("pairs", posterior="version_space", bound="theorem_4").fit(features, y)
    weights, arguments = model.certificate_.message["weights"], model.certificate_.claims[0].arguments
    assert model.certificate_.method == "gibbs_consistent"
    assert len(set(weights)) == 1
    assert np.exp(arguments["log_prior_mass"]) == pytest.approx(len(weights) * 6 / (9 * np.pi**2) / 4950)
    assert model.certificate_.bound < claims_of(model)["best single voter"].bound
    expected = -np.expm1((arguments["log_prior_mass"] + np.log(0.009)) / 98)
    assert model.set_params(bound="auto").fit(features, y).certificate_.bound == pytest.approx(expected)
    with pytest.raises(RiskcertError, match="version space is empty"):
        GibbsClassifier("pairs", posterior="version_space").fit(X, Y)


def test_the_tandem_bound_wins_where_voters_err_apart():
    class OneColumn(ClassifierMixin, BaseEstimator):
        def fit(self, X, y):
            self.column_ = int(X[:, 1:].sum()) % 40 + 1
            return self

        def predict(self, X):
            return X[:, self.column_]

    generator = np.random.default_rng(0)
    y = generator.integers(2, size=4000)
    features = y[:, None] ^ (generator.random((4000, 41)) < 0.15)
    model = GibbsClassifier(OneColumn(), prediction="vote", n_voters=40, sizes=20).fit(features, y)
    assert model.certificate_.method == "tandem"
    assert model.certificate_.bound < 1.1 * claims_of(model)["best single voter"].bound


def test_sampling_draws_a_voter_for_every_row_and_every_call():
    model = GibbsClassifier(Nearest(), n_voters=30, sizes=10).fit(X[:40], Y[:40])
    chances = model.predict_proba(X)[:, 1]
    row, chance = X[[np.abs(chances - 0.5).argmin()]], chances[np.abs(chances - 0.5).argmin()]
    assert 0.3 < chance < 0.7
    assert model.predict(np.repeat(row, 4000, axis=0)).mean() == pytest.approx(chance, abs=0.05)
    assert len({copy.deepcopy(model).predict(row)[0] for _ in range(50)}) == 2
    np.testing.assert_array_equal(model.predict_proba(X)[:, 1], chances)


def test_parallel_fits_give_the_serial_certificate():
    estimator = LogisticRegression(solver="saga", max_iter=20)
    serial, parallel = (GibbsClassifier(estimator, n_voters=6, n_jobs=jobs).fit(X, Y).certificate_ for jobs in (1, 2))
    assert (serial.claims, serial.message, serial.picks) == (parallel.claims, parallel.message, parallel.picks)
    assert serial.predictor_digest == parallel.predictor_digest


def test_a_voter_with_one_class_is_a_constant_but_a_pool_that_all_fails_is_an_error():
    assert GibbsClassifier(SVC(), n_voters=4, sizes=[1, 60]).fit(X, Y).certificate_.bound < 0.5
    with pytest.raises(RiskcertError, match="TableEncoder"):
        GibbsClassifier(SVC(), n_voters=4).fit(np.where(X > 0, "a", "b").astype(object), Y)


class Unseeded(ClassifierMixin, BaseEstimator):
    def fit(self, X, y):
        self.weights_ = np.random.default_rng().normal(size=(X.shape[1], 50))
        return self

    def predict(self, X):
        return (np.sin(X @ self.weights_ * 9).sum(axis=1) > 0).astype(int)


class BatchDependent(ClassifierMixin, BaseEstimator):
    def fit(self, X, y):
        return self

    def predict(self, X):
        return (X[:, 0] > X[:, 0].mean()).astype(int)


@pytest.mark.parametrize(
    ("parameters", "words"),
    [
        ({"estimator": Unseeded()}, "refit identically"),
        ({"estimator": BatchDependent()}, "row"),
        ({"estimator": SVC().fit(X, Y)}, "already fitted"),
        ({"estimator": "cones"}, "stumps"),
        ({"estimator": "stumps", "sizes": [5]}, "sizes does not apply"),
        ({"prediction": "mean"}, "prediction"),
        ({"posterior": "flat"}, "posterior"),
        ({"bound": "kl"}, "theorem_4"),
        ({"n_voters": 0}, "n_voters"),
        ({"n_jobs": 0}, "n_jobs"),
        ({"sizes": [150]}, "leaves none"),
        ({"sizes": [1.5]}, "sizes"),
        ({"sizes": []}, "sizes"),
    ],
)
def test_bad_settings_are_named(parameters, words):
    with pytest.raises(RiskcertError, match=words):
        GibbsClassifier(**{"n_voters": 3, **parameters}).fit(X, Y)
