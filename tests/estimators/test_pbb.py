import pickle
from fractions import Fraction

import mpmath
import numpy as np
import polars as pl
import pytest
from archives import edited
from scipy.stats import norm
from sklearn.base import clone
from soundness import GridWorld, assert_tight_coverage, sorted_by_target

from riskcert import RiskcertError, load, save, verify
from riskcert.cli.main import main
from riskcert.data.digest import digest_arrays, digest_json
from riskcert.methods import pac_bayes
from riskcert.methods.pac_bayes import gaussian_kl
from riskcert.protocol.tally import Tally

torch = pytest.importorskip("torch")
from torch import nn  # noqa: E402

from riskcert import PBBClassifier  # noqa: E402

WORLD = GridWorld(noise=0.05)
X, y = WORLD.draw(300, 0)


def linear():
    return nn.Linear(2, 1)


def small(**params):
    quick = {"module_params": {"hidden_layer_sizes": (8,)}, "epochs": 5, "draws": 2000, "threads": 1}
    return PBBClassifier(**quick | params)


def chance_of_one(model, points):
    """Exact, for one logit that is linear in Gaussian weights."""
    (weight, weight_sigma), (bias, bias_sigma) = model.predictor_.gaussians().values()
    return norm.cdf((points @ weight[0] + bias) / np.sqrt(points**2 @ weight_sigma[0] ** 2 + bias_sigma**2))


@pytest.fixture(scope="module")
def model():
    return small().fit(X, y)


@pytest.fixture
def path(model, tmp_path):
    save(model, tmp_path / "model.riskcert")
    return tmp_path / "model.riskcert"


def test_the_bound_covers_the_true_risk():
    world, risks, bounds = GridWorld(noise=0.4), [], []
    for seed in range(8):
        model = PBBClassifier(linear, prior_fraction=0, delta=0.2, epochs=5, draws=30_000, learning_rate=0.2, threads=1)
        model.set_params(batch_size=1000).fit(*sorted_by_target(*world.draw(5000, seed)))
        risks.append(world.risk(chance_of_one(model, world.points)))
        bounds.append(model.certificate_.bound)
    assert np.mean(risks) < 0.47
    assert_tight_coverage(risks, bounds, 0.2)


def test_the_bound_covers_the_true_risk_with_a_draw_for_each_pass():
    model = PBBClassifier(lambda: nn.Linear(2, 5), prior_fraction=0, epochs=1, sampling="per_pass", draws=150)
    model.set_params(delta=0.2, threads=1)
    generators = map(np.random.default_rng, range(6))
    samples = (sorted_by_target(one.normal(size=(1000, 2)), one.integers(5, size=1000)) for one in generators)
    # The labels are noise, so every classifier errs on four rows in five.
    assert_tight_coverage([0.8] * 6, [model.fit(*rows).certificate_.bound for rows in samples], 0.2)


@pytest.mark.parametrize("sampling", ["per_row", "per_pass"])
def test_the_estimate_and_predict_both_follow_the_posterior(sampling):
    draws = 30_000 if sampling == "per_row" else 400
    model = PBBClassifier(linear, prior_fraction=0, epochs=20, sampling=sampling, draws=draws, threads=1).fit(X, y)
    wrong = np.abs(chance_of_one(model, X) - y).mean()
    assert model.certificate_.empirical_loss == pytest.approx(wrong, abs=2 / draws**0.5)
    point = np.array([[0.2, -0.2]])
    first, second = (model.predict(np.repeat(point, 20_000, axis=0)) for _ in range(2))
    assert first.mean() == pytest.approx(chance_of_one(model, point)[0], abs=0.025)
    assert 0.05 < first.mean() < 0.95
    assert (first != second).any()


class Twice(nn.Module):
    def __init__(self):
        super().__init__()
        self.layer = nn.Linear(2, 1, bias=False)

    def forward(self, rows):
        return self.layer(rows) + self.layer(rows)


class Folded(Twice):
    def forward(self, rows):
        return self.layer(rows.repeat_interleave(2, dim=0)).view(len(rows), 2).sum(dim=1)


class Along(Twice):
    def forward(self, rows):
        return self.layer(torch.stack([rows, rows], dim=1)).sum(dim=1)


class Convolved(nn.Module):
    def __init__(self):
        super().__init__()
        self.layer = nn.Conv1d(1, 1, 2, stride=2, bias=False)

    def forward(self, rows):
        return self.layer(rows.repeat(1, 2)[:, None]).sum(dim=2)


@pytest.mark.parametrize("module", [Twice, Folded, Along, Convolved])
def test_a_weight_used_twice_in_a_row_is_drawn_once(module):
    model = PBBClassifier(module, prior_fraction=0, prior_sigma=0.5, epochs=0, draws=1, threads=1).fit(X[:20], y[:20])
    scores = model.predictor_.sampler(1).per_row(np.ones((800, 2))).scores
    # The logit is 2(w₁ + w₂). Drawing each use by itself would give a variance of 1, and one draw for all rows 0.
    assert np.log(scores[:, 1] / scores[:, 0]).var() == pytest.approx(2.0, rel=0.15)


@pytest.mark.parametrize("scale", [1.0, 1e-24])
def test_noise_survives_inputs_whose_squares_underflow(scale):
    model = PBBClassifier(lambda: nn.Linear(2, 2, bias=False), prior_fraction=0, prior_sigma=1e3, epochs=0, draws=1)
    assert 0.4 < model.fit(X[:20], y[:20]).predict(np.full((800, 2), scale)).mean() < 0.6


class Mixing(Twice):
    def forward(self, rows):
        return self.layer(4 * rows / (rows.abs().max() + 1e-8))


def test_a_module_that_mixes_rows_is_refused():
    rows = np.random.default_rng(0).random((300, 2)) ** 4
    with pytest.raises(RiskcertError, match="other rows"):
        PBBClassifier(Mixing, prior_fraction=0, epochs=0, draws=1).fit(rows, y)


def test_secret_draws_catch_a_forger_whose_seeded_draws_are_lucky(tmp_path, monkeypatch):
    sampled = pac_bayes._sampled_losses

    def lucky(sample, sampler, sampling, passes):
        tallies = sampled(sample, sampler, sampling, passes)
        return tallies if sampling == "per_row" else {name: Tally(tally.units) for name, tally in tallies.items()}

    monkeypatch.setattr(pac_bayes, "_sampled_losses", lucky)
    save(small(prior_fraction=0, epochs=0, sampling="per_pass", draws=40).fit(X, y), tmp_path / "lucky.riskcert")
    assert "Fresh draws" in str(verify(tmp_path / "lucky.riskcert", X, y))


def test_few_rows_take_few_draws():
    assert (
        small(prior_fraction=0, draws="auto").fit(X[:4], [0, 1, 0, 1]).certificate_.claims[0].arguments["draws"] == 400
    )


def test_the_prior_depends_on_the_prior_rows_alone(model, monkeypatch):
    monkeypatch.setattr("riskcert.protocol.sampling.run_key", lambda *_: model.fitted_.kept.setup.key)
    others = np.setdiff1d(np.arange(len(y)), model.fitted_.kept.setup.prior.positions)
    changed_X, changed_y = X.copy(), y.copy()
    changed_X[others], changed_y[others] = 3 * X[others] + 1, 1 - y[others]
    other = clone(model).fit(changed_X, changed_y)
    assert digest_arrays(other.predictor_.fixed_arrays()) == digest_arrays(model.predictor_.fixed_arrays())
    assert other.certificate_.predictor_digest != model.certificate_.predictor_digest
    assert model.certificate_.n == len(others) == 150


def test_every_part_comes_out_of_one_delta():
    certificate = small(delta=0.05, grid_size=5, prior_fraction=0, draws=1).fit(X, y).certificate_
    assert [claim.loss for claim in certificate.claims] == ["zero_one", "cross_entropy"]
    spent = sum(Fraction(claim.arguments[part]) for claim in certificate.claims for part in ("delta", "delta_draws"))
    assert 0.00999 < spent <= Fraction(0.05) / 5


def test_a_group_is_one_draw():
    certificate = small(prior_fraction=0, draws=70).fit(X, y, groups=np.arange(300) // 10).certificate_
    assert (certificate.n, certificate.claims[0].arguments["draws"]) == (30, 90)


@pytest.mark.parametrize("objective", ["quadratic", "classic", "lambda"])
def test_each_objective_lowers_the_bound(objective):
    model = PBBClassifier(linear, prior_fraction=0, objective=objective, draws=3000, threads=1)
    untrained = clone(model).set_params(epochs=0).fit(X, y).certificate_.bound
    assert model.set_params(epochs=100).fit(X, y).certificate_.bound < untrained - 0.1


@pytest.mark.parametrize("distance", [0.0, 1e-7, 1e-3, 10.0])
def test_kl_is_rounded_up(distance):
    generator = np.random.default_rng(0)
    centre, scale = generator.normal(size=200).astype(np.float32), np.full(200, 0.03, dtype=np.float32)
    mean, sigma = (part * np.float32(1 + distance * generator.random(200)) for part in (centre, scale))
    with mpmath.workprec(200):
        rows = [[mpmath.mpf(float(value)) for value in row] for row in zip(mean, sigma, centre, scale, strict=True)]
        exact = sum(mpmath.log(t / s) + (s**2 + (m - c) ** 2) / (2 * t**2) - 0.5 for m, s, c, t in rows)
        assert exact <= gaussian_kl({"w": (mean, sigma)}, {"w": (centre, scale)}) <= exact * (1 + 1e-9) + 1e-9


def test_it_loads_pickles_and_verifies(model, path):
    assert verify(path, X, y).ok
    for copy in (load(path), pickle.loads(pickle.dumps(model))):
        np.testing.assert_array_equal(copy.predictor_.fingerprint(X), model.predictor_.fingerprint(X))


@pytest.mark.parametrize(
    ("rows", "params"),
    [
        (pl.DataFrame({"a": np.where(y, X[:, 0], np.nan), "b": np.where(X[:, 1] > 0, "up", "down")}), {}),
        (np.repeat(np.uint8(100 * (X[:, 0] + 1)), 4).reshape(-1, 2, 2), {"inputs": "image"}),
        (X, {"prior_fraction": 0}),
    ],
    ids=["table", "images", "no prior rows"],
)
def test_it_is_exported_without_rows(rows, params, tmp_path):
    model = small(prior_epochs=1, epochs=1, draws=300, **params).fit(rows, y)
    save(model, tmp_path / "bare.riskcert", rows=False)
    loaded = load(tmp_path / "bare.riskcert")
    assert not len(loaded.fitted_.kept.setup.prior)
    np.testing.assert_array_equal(loaded.predictor_.fingerprint(rows), model.predictor_.fingerprint(rows))
    verification = verify(tmp_path / "bare.riskcert", rows, y)
    assert verification.ok, str(verification)


def test_verify_refuses_inputs_that_the_prior_rows_do_not_give(model, path):
    arrays = model.predictor_.arrays()
    (name,) = (name for name in arrays if "scales/" in name and arrays[name].dtype == np.float64)
    changed = {name: arrays[name] * (1 + 1e-12)}
    forged = edited(
        path,
        lambda document: document.update(predictor_digest=digest_json([digest_arrays(arrays | changed), None])),
        arrays=("predictor.safetensors", lambda stored: stored.update(changed)),
    )
    assert "does not rest on the prior" in str(verify(forged, X, y))


@pytest.mark.parametrize(
    ("names", "factor"),
    [
        (["mean/1.weight"], 1.5),
        (["prior/1.weight", "mean/1.weight"], 1.5),
        (["sigma/1.bias"], 1e-20),
        (["sigma/1.bias"], -1),
    ],
)
def test_verify_prices_the_stored_posterior_against_the_rebuilt_prior(model, path, names, factor):
    arrays = model.predictor_.arrays()
    changed = {name: arrays[name] * np.float32(factor) for name in names}
    forged = edited(
        path,
        lambda document: document.update(predictor_digest=digest_json([digest_arrays(arrays | changed), None])),
        arrays=("predictor.safetensors", lambda stored: stored.update(changed)),
    )
    assert verify(forged, X, y).failed == ("loss",)


@pytest.mark.parametrize(("name", "value"), [("draws", 10**9), ("n", 300), ("mean_loss", 0.0), ("delta", 0.01)])
def test_verify_refuses_better_evidence_than_there_is(path, name, value):
    forged = edited(path, lambda document: document["claims"][0]["arguments"].update({name: value}))
    assert "loss" in verify(forged, X, y).failed


@pytest.mark.parametrize(
    "params",
    [{"objective": "best"}, {"sampling": "all"}, {"draws": 0}, {"prior_sigma": 0}, {"momentum": 1}, {"epochs": -1}],
)
def test_bad_parameters_are_named(params):
    with pytest.raises(RiskcertError, match=next(iter(params))):
        small(**params).fit(X, y)


def test_the_command_fits_and_verifies_images(tmp_path):
    images = np.repeat(np.uint8(200 * y[:40]), 36).reshape(40, 6, 6)
    np.savez(tmp_path / "images.npz", X=images, y=y[:40])
    data, out = str(tmp_path / "images.npz"), str(tmp_path / "model.riskcert")
    flags = ["--learner", "pbb", "--prior", "0", "--param", "epochs=1", "--param", "draws=80", "--out", out]
    assert main(["fit", data, *flags]) == 0
    assert main(["verify", out, "--data", data]) == 0


@pytest.mark.parametrize("column", [np.where(y, "yes", "no"), np.where(y, np.nan, 1)])
def test_text_and_gaps_need_prior_rows(column):
    with pytest.raises(RiskcertError, match="prior_fraction"):
        small(prior_fraction=0).fit(pl.DataFrame({"a": X[:, 0], "b": column}), y)
