"""What ships is what was certified, and a forged claim fails."""

import numpy as np
import pytest
from archives import edited
from claims.world import PICKS, Shifting, draw, site

from riskcert import P2LClassifier, P2LRegressor, load, save, verify

X, y = draw(700, 0)
REAL = X[:, 0] + np.random.default_rng(0).normal(size=700)
SIDE = {"subgroups": site(X), "against": X[:, 2].astype(int)}
KINDS = {
    "threshold": (P2LClassifier(Shifting(), threshold={"recall": 0.7}, by=["site"], two_sided=True), y, SIDE),
    "fixed": (P2LClassifier(Shifting(), threshold=0.3, positive=0, claims=["precision"]), y, {}),
    "abstain": (P2LClassifier(Shifting(), abstain=0.2), y, {}),
    "interval": (P2LRegressor(Shifting(), interval=0.8, claims=["coverage"], target_range=(-4, 4)), REAL, {}),
}


@pytest.fixture(scope="module", params=[{"prior_fraction": 0.1}, PICKS], ids=["hold-out", "picks"])
def saved(request, tmp_path_factory):
    paths = {kind: tmp_path_factory.mktemp(kind) / "model.riskcert" for kind in KINDS}
    for kind, (model, target, side) in KINDS.items():
        save(type(model)(**model.get_params(deep=False) | request.param).fit(X, target, **side), paths[kind])
    return paths


def verified(path, kind):
    return verify(path, X, KINDS[kind][1], estimator=Shifting(), **KINDS[kind][2])


@pytest.mark.parametrize("kind", KINDS)
def test_the_loaded_model_gives_the_certified_counts(saved, kind):
    model = load(saved[kind], estimator=Shifting())
    rows = np.setdiff1d(np.arange(700), [*model.compression_indices_, *model.fitted_.kept.setup.prior.positions])
    predicted, labels = model.predict(X[rows]), y[rows]
    if kind == "interval":
        low, high = model.predict_interval(X[rows]).T
        counted = (low <= REAL[rows]) & (REAL[rows] <= high)
    elif kind == "abstain":
        counted = (predicted != labels)[np.not_equal(predicted, None)]
        assert len(counted) < len(rows)
    else:
        counted = predicted[labels == 1] == 1 if kind == "threshold" else labels[predicted == 0] == 0
    claim = model.certificate_.claims[0]
    assert (claim.measured, claim.n - claim.k) == (pytest.approx(counted.mean()), len(counted))
    assert verified(saved[kind], kind).ok


def scaled(name, factor):
    return lambda document: document["claims"][0]["decision"].update(
        {name: document["claims"][0]["decision"][name] * factor}
    )


def swapped_subgroups(document):
    for claim in document["claims"]:
        claim["where"] = {name: 1 - value for name, value in claim["where"].items()}


def other_side(document):
    claim = document["claims"][1]
    claim["scale"]["flipped"], claim["bound"] = True, 1 - claim["value"] - 1e-9


def another_count(document):
    document["claims"][0]["details"]["confusion"][0][0] += 1


@pytest.mark.parametrize(
    ("kind", "edit"),
    [
        ("threshold", scaled("threshold", 1 + 1e-9)),
        ("threshold", lambda document: document["claims"][1].update(decision={"threshold": 0.9})),
        ("threshold", lambda document: document["claims"][0].update(bound=0.7 + 1e-9)),
        ("threshold", lambda document: document["claims"][-1].update(n=5000)),
        ("threshold", swapped_subgroups),
        ("threshold", other_side),
        ("threshold", another_count),
        ("fixed", lambda document: document["recipe"]["parameters"].update(threshold=0.1)),
        ("fixed", lambda document: document["recipe"]["parameters"].update(positive=1)),
        ("abstain", scaled("least_confidence", 0.9)),
        ("abstain", lambda document: document["claims"][0].update(decision={})),
        ("interval", scaled("half_width", 1 - 1e-9)),
    ],
)
def test_forgeries_fail(saved, kind, edit):
    levels = {level.name: level.ok for level in verified(edited(saved[kind], edit), kind).levels}
    assert (levels["archive"], levels["data"], levels["loss"]) == (True, True, False)
