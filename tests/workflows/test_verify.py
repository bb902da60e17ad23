import numpy as np
import pandas as pd
import pytest
from archives import edited
from models import blobs, line
from sklearn.linear_model import Ridge
from sklearn.svm import SVC

from riskcert import P2LClassifier, P2LRegressor, RiskcertError, bounds, certify_subset, load, save, verify

X, Y = blobs(150, noise=0.02)


@pytest.fixture
def path(tmp_path):
    model = P2LClassifier(SVC(C=10), prior_fraction=0.2, select="final", max_steps=6, batch_growth=0).fit(X, Y)
    save(model, tmp_path / "model.riskcert")
    return tmp_path / "model.riskcert"


def test_every_level_is_reported_with_what_no_replay_can_show(path):
    verification = verify(path, X, Y)
    assert [level.name for level in verification.levels] == [
        "archive",
        "data",
        "picks",
        "predictor",
        "loss",
        "arithmetic",
    ]
    assert {level.status for level in verification.levels} == {"passed"}
    assert "i.i.d." in str(verification)
    assert "fixed before" in str(verification)


def test_the_same_values_verify_in_another_container(path):
    assert verify(path, pd.DataFrame(X), Y.astype(float)).ok


@pytest.mark.parametrize(
    ("features", "labels"),
    [
        (X, np.r_[1 - Y[:1], Y[1:]]),
        (X, np.r_[7, Y[1:]]),
        (np.r_[np.nextafter(X[:1], 9), X[1:]], Y),
        (X[1:], Y[1:]),
        (X[::-1], Y[::-1]),
        (X[:, :2], Y),
    ],
)
def test_other_data_fail_the_data_level(path, features, labels):
    assert verify(path, features, labels).failed == ("data",)


def lower_bound(document):
    document["claims"][0]["bound"] *= 0.999999


def claim_again(**arguments):
    def edit(document):
        claim = document["claims"][0]
        claim["arguments"] |= {name: change(claim["arguments"][name]) for name, change in arguments.items()}
        claim["bound"] = claim["value"] = bounds.BOUNDS[claim["method"]](**claim["arguments"])

    return edit


def swap_picks(document):
    document["picks"][:2] = document["picks"][1::-1]


def parameters(document):
    return document["recipe"]["parameters"]


FORGERIES = [
    (lower_bound, "arithmetic"),
    (claim_again(k=lambda k: k - 1), "loss"),
    (claim_again(delta=lambda delta: 0.01), "loss"),
    (lambda document: document.update(delta=0.001), "loss"),
    (lambda document: [document[name].pop(0) for name in ("assumptions", "assumption_codes")], "loss"),
    (lambda document: document["claims"][0].update(empirical_loss=0.5), "loss"),
    (swap_picks, "picks"),
    (lambda document: document["picks"].pop(), "picks"),
    (lambda document: document["picks"].__setitem__(0, 10**6), "picks"),
    (lambda document: document["picks"].__setitem__(0, document["picks"][1]), "picks"),
    (lambda document: parameters(document).update(max_steps=50), "picks"),
    (lambda document: parameters(document).update(random_state=1), "picks"),
    (lambda document: parameters(document).update(prior_fraction=0.0), "picks"),
    (lambda document: parameters(document)["estimator"]["parameters"].update(C=0.1), "predictor"),
    (lambda document: document.update(predictor_digest="0" * 64), "predictor"),
]


@pytest.mark.parametrize(("edit", "level"), FORGERIES)
def test_a_forgery_fails_the_level_that_it_touches_even_with_fresh_digests(path, edit, level):
    assert level in verify(edited(path, edit), X, Y).failed
    assert "archive" not in verify(edited(path, edit), X, Y).failed


@pytest.mark.parametrize(
    "edit",
    [
        lambda document: document.update(bound=0.001),
        lambda document: parameters(document)["estimator"]["parameters"].update(cache_size=100),
        lambda document: parameters(document)["estimator"].update({"class": "os.system"}),
    ],
)
def test_any_edit_breaks_the_seal(path, edit):
    altered = edited(path, edit, reseal=False)
    assert "archive" in verify(altered, X, Y).failed
    with pytest.raises(RiskcertError, match="altered"):
        load(altered)


@pytest.mark.parametrize(
    ("member", "name", "level"),
    [("rows.safetensors", "X", "picks"), ("predictor.safetensors", "probe_outputs", "predictor")],
)
def test_a_changed_array_fails(path, member, name, level):
    assert level in verify(edited(path, arrays=(member, lambda arrays: arrays[name].__iadd__(0.5))), X, Y).failed


def test_a_hand_picked_subset_cannot_claim_the_p2l_bound(path, tmp_path):
    honest = load(path).certificate_
    chosen = certify_subset(SVC(C=10), X, Y, np.arange(30), prior_fraction=0.2)
    save(chosen, path)

    def as_a_run(document):
        batches = [1] * len(document["picks"])
        document.update(recipe=honest.recipe, message={"batches": batches, "replayed": True, "at_end": False})

    assert "picks" in verify(edited(path, as_a_run), X, Y).failed


def test_a_narrower_scale_is_caught(tmp_path):
    features, targets = line()
    save(P2LRegressor(Ridge()).fit(features, targets), tmp_path / "model.riskcert")

    def halve(document):
        document["claims"][0]["scale"]["width"] /= 2
        document["claims"][0]["bound"] /= 2

    assert verify(edited(tmp_path / "model.riskcert", halve), features, targets).failed == ("loss",)


def test_groups_are_part_of_the_data(tmp_path):
    groups = np.arange(150) % 50
    model = P2LClassifier(SVC(), prior_fraction=0.2, select="final", max_steps=2).fit(X, Y, groups=groups)
    save(model, tmp_path / "model.riskcert")
    assert (model.certificate_.n, len(model.compression_indices_)) == (40, 3 * model.certificate_.k)
    assert verify(tmp_path / "model.riskcert", X, Y, groups=groups.astype(str)).ok
    assert verify(tmp_path / "model.riskcert", X, Y).failed == ("data",)
    assert verify(tmp_path / "model.riskcert", X, Y, groups=np.sort(groups)).failed == ("data",)
    np.testing.assert_array_equal(load(tmp_path / "model.riskcert").predict(X), model.predict(X))


def test_a_library_upgrade_that_changes_the_refit_is_named(path, monkeypatch):
    older = edited(path, lambda document: document["versions"].update({"scikit-learn": "0.1"}))
    assert verify(older, X, Y).ok
    fit = SVC.fit
    monkeypatch.setattr(SVC, "fit", lambda self, X, y: fit(self.set_params(gamma=0.01), X, y))
    assert load(older).predict(X).tolist() == load(path).predict(X).tolist()
    verification = verify(older, X, Y)
    assert not verification.ok
    assert "not reproduced" in str(verification)
    assert "scikit-learn was 0.1" in str(verification)
