import numpy as np
import pytest
from models import Nearest
from sklearn.base import clone
from sklearn.datasets import load_iris
from soundness import GridWorld, assert_round_trip, sample_of

from riskcert import (
    CompressedPerceptron,
    CompressedSVC,
    CompressedTreeClassifier,
    GibbsClassifier,
    RiskcertError,
    SetCoveringMachine,
    bounds,
    certify_subset,
    save,
    search_subset,
    verify,
)
from riskcert.data.digest import digest_arrays
from riskcert.errors import NotReproducibleError
from riskcert.estimators import compressing
from riskcert.methods.compression.stable_perceptron import Schedule, StablePerceptron
from riskcert.methods.method import Controls

X, Y = GridWorld(noise=0).draw(300, 0)


def method_and_sample(model, X, y, groups=None, key=None):
    task = model.certificate_.task
    resolved = model.resolved(task, y, len(y))
    return resolved.checked_method(task), sample_of(resolved, X, y, task, groups, key)


def schedule(monkeypatch, on_prior, on_all):
    monkeypatch.setattr(compressing, "choose_schedule", lambda *_: Schedule(64, on_prior, on_all))


@pytest.mark.parametrize("kernel", ["linear", "rbf"])
@pytest.mark.parametrize(
    ("noise", "prior", "grouped"), [(0, 0, False), (0.1, 0, True), (0.1, 0.1, False), (0, 0.1, True)]
)
def test_dropping_unpicked_rows_changes_nothing(kernel, noise, prior, grouped, monkeypatch):
    schedule(monkeypatch, 5, 40)
    (features, y), groups = GridWorld(noise=noise).draw(300, 1), np.arange(300) // 2 if grouped else None
    y = y + (features[:, 1] > 0.7)
    model = CompressedPerceptron(kernel, prior_fraction=prior).fit(features, y, groups=groups)
    method, sample = method_and_sample(model, features, y, groups)
    picks, generator = sample.units_at(model.compression_indices_), np.random.default_rng(0)
    others = np.setdiff1d(sample.certified_units(), picks)
    assert model.certificate_.method == ("stable" if grouped else "p2l")
    assert len(picks) > 3 < len(others)
    for share in (0, 0.1, 0.5, 0.9):
        kept = np.union1d(picks, others[generator.random(len(others)) < share])
        monkeypatch.setattr(sample, "certified_units", lambda kept=kept: kept)
        outcome = method.fit(sample, Controls())
        np.testing.assert_array_equal(outcome.units, picks)
        assert digest_arrays(outcome.predictor.arrays()) == digest_arrays(model.predictor_.arrays())


def test_the_schedule_reads_no_certified_row():
    model = CompressedPerceptron("rbf").fit(X, Y)
    method, sample = method_and_sample(model, X, Y)
    prior = np.isin(np.arange(300), sample.setup.prior.positions)
    other = method_and_sample(model, np.where(prior[:, None], X, 9 * X), np.where(prior, Y, 1 - Y), key=sample.key)
    assert method.schedule(sample.setup) == other[0].schedule(other[1].setup)


def test_errors_left_count_as_picks_and_the_fallback_has_its_share():
    certificate = CompressedPerceptron(max_updates=6, prior_fraction=0).fit(X, Y).certificate_
    errors = round(certificate.empirical_loss * (300 - certificate.k))
    assert errors > 0
    assert certificate.bound == pytest.approx(bounds.p2l(n=300, k=certificate.k + errors, delta=0.0095))


def test_with_no_picks_allowed_it_is_a_holdout_with_all_of_delta(monkeypatch, tmp_path):
    schedule(monkeypatch, 30, 0)
    model = CompressedPerceptron().fit(X, Y)
    assert (model.certificate_.method, model.certificate_.claims[0].delta) == ("holdout", 0.01)
    assert_round_trip(model, X, Y, tmp_path)
    method, sample = method_and_sample(model, X, Y)
    with pytest.raises(RiskcertError, match="no picks"):
        method.measure(sample, model.predictor_, sample.certified_units()[:1], {"replayed": False})


def test_a_failed_replay_falls_back_on_the_compression_bound(monkeypatch, tmp_path):
    honest = StablePerceptron._picks
    monkeypatch.setattr(StablePerceptron, "_picks", lambda *arguments: (*honest(*arguments)[:2], False))
    model = CompressedPerceptron(prior_fraction=0).fit(X, Y)
    assert (model.certificate_.method, model.certificate_.claims[0].delta) == ("binomial_tail", pytest.approx(0.0005))
    assert "withheld" in model.certificate_.notes[-1]
    assert_round_trip(model, X, Y, tmp_path)
    method, sample = method_and_sample(model, X, Y)
    with pytest.raises(NotReproducibleError, match="other rows"):
        method.replay(sample, model.compression_indices_, {"replayed": True})


def test_verify_refuses_picks_that_were_searched_for(monkeypatch, tmp_path):
    honest = StablePerceptron._picks

    def fewer(method, sample):
        units = honest(method, sample)[0][:-1]
        return units, method.rebuild(sample.setup, sample.rows(units), {"replayed": True}), True

    with monkeypatch.context() as patched:
        patched.setattr(StablePerceptron, "_picks", fewer)
        save(CompressedPerceptron(prior_fraction=0).fit(X, Y), tmp_path / "model.riskcert")
    assert "other rows than the certificate lists" in str(verify(tmp_path / "model.riskcert", X, Y))


def test_the_stable_bound_by_name_and_for_each_class(tmp_path):
    features, y = load_iris(return_X_y=True)
    model = CompressedPerceptron("rbf", prior_fraction=0, bound="stable", per_class=True).fit(features, y)
    assert {claim.method for claim in model.certificate_.claims} == {"stable"}
    assert_round_trip(model, features, y, tmp_path)


def test_a_compression_bound_by_name_takes_the_searched_form():
    certificate = CompressedPerceptron(bound="kl").fit(X, Y).certificate_
    assert (certificate.method, certificate.recipe["parameters"]["form"]) == ("kl", "searched")
    assert CompressedPerceptron(form="stable", bound="kl").fit(X, Y).certificate_.claims[0].delta == 0.01


@pytest.mark.parametrize(
    "fit",
    [
        CompressedPerceptron(form="searched", bound="stable").fit,
        CompressedSVC(bound="stable").fit,
        CompressedTreeClassifier(bound="stable").fit,
        SetCoveringMachine(bound="stable").fit,
        lambda X, y: search_subset(Nearest(), X, y, bound="stable"),
        lambda X, y: certify_subset(Nearest(), X, y, [0, 1], bound="stable"),
    ],
)
def test_the_stable_bound_is_refused_for_what_is_not_stable(fit):
    with pytest.raises(RiskcertError, match="stable bound is false"):
        fit(X, Y)


@pytest.mark.parametrize("model", [SetCoveringMachine(posterior=True), GibbsClassifier("stumps")], ids=repr)
def test_the_stable_bound_is_refused_for_a_posterior(model):
    with pytest.raises(RiskcertError, match="theorem_4"):
        clone(model).set_params(bound="stable").fit(X, Y)
