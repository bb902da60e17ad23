import copy
import itertools

import numpy as np
import pytest
from models import Nearest
from sklearn.base import BaseEstimator, ClassifierMixin, clone
from sklearn.datasets import load_iris
from sklearn.linear_model import LogisticRegression
from sklearn.svm import SVC
from soundness import GridWorld, covers

from riskcert import GibbsClassifier, RiskcertError
from riskcert.methods.gibbs import scores as gibbs_scores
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
        resolved.method(certificate.task, Budget.of(model.delta)),
        resolved.split(X, y, certificate.task, None),
    )
    sets = [method.family.own_units(sample, model.compression_indices_, name) for name in certificate.message["voters"]]
    return method, sample, sets, np.array(list(map(model.predictor_.voters.on(X), range(len(sets)))))


@pytest.mark.parametrize(("voters", "runs"), [(Nearest(), 40), ("stumps", 30), ("balls", 30), ("pairs", 30)])
def test_all_three_claims_cover_their_true_risks(voters, runs):
    violations, slack = [], []
    for seed in range(runs):
        model = GibbsClassifier(voters, prediction="vote", n_voters=25, delta=0.2, random_state=seed)
        model.fit(*WORLD.draw(200, seed))
        best = model.predictor_.voters.on(WORLD.points)(model.certificate_.message["best"])
        risks = {
            "Gibbs classifier": WORLD.risk(model.predict_proba(WORLD.points)[:, 1]),
            "majority vote": WORLD.risk(model.predict(WORLD.points)),
            "best single voter": WORLD.risk(best),
        }
        violations.append(any(risks[name] > claim.bound for name, claim in claims_of(model).items()))
        slack.append(claims_of(model)["Gibbs classifier"].bound - risks["Gibbs classifier"])
    assert covers(violations, 0.2)
    assert np.mean(slack) < 0.2


@pytest.mark.parametrize(
    ("prediction", "words"),
    [("sample", "the Gibbs classifier"), ("vote", "the majority vote"), ("best", "the best single voter")],
)
def test_the_first_claim_is_for_predict_and_the_shares_fit_in_delta(prediction, words):
    model = GibbsClassifier(Nearest(), prediction=prediction, n_voters=10, delta=0.1, grid_size=2).fit(X, Y)
    assert model.certificate_.claims[0].predictor == words
    spent = {name: claim.arguments["delta"] for name, claim in claims_of(model).items()}
    # The vote takes the better of two bounds, and the best voter is one of ten.
    total = spent["Gibbs classifier"] + 2 * spent["majority vote"] + 10 * spent["best single voter"]
    assert total == pytest.approx(0.05)
    predictions = parts(model, X, Y)[3]
    if prediction == "best":
        np.testing.assert_array_equal(model.predict(X), predictions[model.certificate_.message["best"]])
    if prediction == "vote":
        weights = np.array(model.certificate_.message["weights"])
        np.testing.assert_array_equal(model.predict(X), 2 * weights @ predictions > weights.sum())


def test_each_voter_is_scored_on_its_own_unpicked_rows(monkeypatch):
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
    assert gibbs_scores.Scores.of(*scored).tandem_loss == pytest.approx(tandem)
    monkeypatch.setattr(gibbs_scores, "MOST_PAIRED_VOTERS", 1)
    assert tandem <= gibbs_scores.Scores.of(*scored).tandem_loss <= tandem * len(certified) / fewest


def test_the_pools_sets_come_from_the_seed_alone():
    def pool(X, y, seed):
        method, sample = parts(GibbsClassifier(Nearest(), n_voters=5, random_state=seed).fit(X, y), X, y)[:2]
        return [method.family.own_units(sample, None, (voter,)).tolist() for voter in range(5)]

    assert pool(X, Y, 1) == pool(*WORLD.draw(150, 9), 1) != pool(X, Y, 2)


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
    found = method.family.candidates(sample, print)
    assert sorted(found.errors[found.sizes > 0]) == sorted(expected)


def test_the_version_space_takes_corollary_11():
    features, y = (part[:100] for part in load_iris(return_X_y=True))
    model = GibbsClassifier("pairs", posterior="version_space").fit(features, y)
    weights, arguments = model.certificate_.message["weights"], model.certificate_.claims[0].arguments
    assert model.certificate_.method == "gibbs_consistent"
    assert len(set(weights)) == 1
    assert np.exp(arguments["log_prior_mass"]) == pytest.approx(len(weights) * 6 / (9 * np.pi**2) / 4950)
    assert model.certificate_.bound < claims_of(model)["best single voter"].bound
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
