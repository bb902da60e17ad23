"""Shares of δ, exact tallies, and the price of each kind of stop."""

import math
from fractions import Fraction

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from models import Nearest, WarmPerceptron, blobs, interrupt_at
from sklearn.linear_model import LogisticRegression
from soundness import assert_round_trip

from riskcert import P2LClassifier, bounds
from riskcert.protocol.budget import Budget
from riskcert.protocol.claim import Scale
from riskcert.protocol.seeds import derive_seed, random_keys
from riskcert.protocol.tally import Tally
from riskcert.report.phrases import amount, confidence

SHARES = {"holdout": 2, "end": 5, "steps": 2, "compression": 1}
X, Y = blobs(300)


def fit(learner=None, progress=None, **parameters):
    parameters = {"prior_fraction": 0, "select": "final", "shares": SHARES, "batch_growth": 0} | parameters
    return P2LClassifier(learner or Nearest(), **parameters).fit(X, Y, progress=progress)


@given(st.floats(1e-200, 0.99), st.lists(st.floats(0.001, 100), min_size=1, max_size=6))
def test_shares_never_add_up_to_more_than_delta(delta, weights):
    shares = Budget.of(delta).split({str(at): weight for at, weight in enumerate(weights)})
    assert sum(Fraction(share.delta) for share in shares.values()) <= Fraction(delta)


def test_step_shares_add_up_to_just_under_one():
    first_steps = sum(Budget.of(1).at_step(step).delta for step in range(10_000))
    assert 0.9999 < first_steps + 6 / math.pi**2 / 10_000.5 <= 1


@given(st.lists(st.floats(0, 1), min_size=1, max_size=30), st.integers(0, 30))
def test_tallies_round_up_and_do_not_depend_on_the_cut(losses, cut):
    losses = np.array(losses)
    whole = Tally.of_losses(losses, bounded=True)
    parts = Tally.of_losses(losses[cut:], bounded=True) + Tally.of_losses(losses[:cut], bounded=True)
    assert (parts.total, parts.distribution()) == (whole.total, whole.distribution())
    assert 0 <= Fraction(whole.mean) - sum(map(Fraction, losses)) / len(losses) < 1e-15
    binned = np.repeat(*whole.distribution())
    assert (np.sort(losses) <= binned).all()
    assert (binned <= np.sort(losses) * 1.004 + 1e-9).all()


@given(st.floats(-1e6, 1e6), st.floats(1e-6, 1e6), st.booleans(), st.floats(0, 1))
def test_scaling_a_bound_rounds_up(offset, width, root, value):
    scale = Scale(offset, width, root)
    assert scale.covers(value, scale.limit(value))
    assert not scale.covers(value, scale.plain(value) - 1e-3)


def test_words_never_claim_more():
    assert amount(0.0045001, True, up=True) == "0.451%"
    assert amount(12.3401, False, up=True) == "12.35"
    assert (confidence(0.01), confidence(0.0005)) == ("99%", "99.95%")


def test_seeds_are_fixed_for_all_time():
    assert derive_seed(0, "a") == 1152541283
    assert random_keys(0, "tag", np.arange(2)).tolist() == [11849461760722483118, 14002733000179804295]


def test_a_run_that_ends_by_itself_takes_the_end_share():
    certificate = fit().certificate_
    assert (certificate.method, certificate.stop_reason, certificate.empirical_loss) == ("p2l", "fitted", 0)
    assert certificate.bound == pytest.approx(bounds.p2l(n=300, k=certificate.k, delta=0.005))


def test_errors_left_count_as_picks():
    model = fit(max_steps=3)
    errors = np.delete(model.predict(X) != Y, model.compression_indices_).sum()
    assert errors > 0
    assert model.certificate_.bound == pytest.approx(bounds.p2l(n=300, k=3 + errors, delta=0.005))


@pytest.mark.parametrize(
    ("reason", "options"),
    [("interrupted", {"progress": interrupt_at(9)}), ("patience", {"patience": 1})],
)
def test_any_other_stop_pays_for_its_step(reason, options, tmp_path):
    model = fit(**options)
    certificate, last = model.certificate_, model.history_[-1]
    share = 0.002 * 6 / (math.pi * (last.step + 1)) ** 2
    assert (certificate.stop_reason, certificate.method) == (reason, "p2l")
    assert certificate.bound == pytest.approx(bounds.p2l(n=300, k=last.k + last.errors, delta=share))
    assert_round_trip(model, X, Y, tmp_path, estimator=Nearest())


@pytest.mark.parametrize("blocks", [1, 4])
def test_a_time_limit_gives_a_certificate_that_verifies(blocks, tmp_path):
    model = fit(max_time=0, blocks=blocks, prior_fraction=0.1)
    assert (model.certificate_.stop_reason, model.certificate_.method) == ("max_time", "holdout")
    assert_round_trip(model, X, Y, tmp_path, estimator=Nearest())


def test_ctrl_c_during_an_update_keeps_the_last_finished_step(monkeypatch, tmp_path):
    update, calls = Nearest.update, []

    def interrupted_once(self, setup, previous, picked, added):
        calls.append(len(picked))
        if calls.count(5) == 1 and len(picked) == 5:
            raise KeyboardInterrupt
        return update(self, setup, previous, picked, added)

    monkeypatch.setattr(Nearest, "update", interrupted_once)
    model = fit(blocks=4)
    assert (model.certificate_.stop_reason, model.certificate_.k) == ("interrupted", 4)
    assert_round_trip(model, X, Y, tmp_path, estimator=Nearest())


def test_step_zero_with_prior_rows_is_a_holdout():
    model = fit(prior_fraction=0.5, max_steps=0, shares="auto")
    errors = np.delete(model.predict(X) != Y, model.fitted_.kept.setup.prior.positions).sum()
    assert (model.certificate_.method, model.certificate_.n, model.certificate_.k) == ("holdout", 150, 0)
    assert model.certificate_.bound == bounds.holdout(n=150, errors=errors, delta=0.01)


def test_tightest_takes_the_best_checkpoint_and_stops_when_none_can_beat_it():
    model = P2LClassifier(WarmPerceptron(), prior_fraction=0, patience=None).fit(*blobs(400, noise=0.15))
    assert model.certificate_.bound == min(step.bound for step in model.history_)
    assert model.certificate_.stop_reason == "no_gain"
    assert model.certificate_.k < model.history_[-1].k


def test_tightest_gives_up_early_on_noise(tmp_path):
    features, labels = blobs(4000, noise=0.3)
    model = P2LClassifier(LogisticRegression(), prior_fraction=0.4, max_steps=99).fit(features, labels)
    assert (model.certificate_.stop_reason, model.certificate_.method) == ("no_progress", "holdout")
    assert len(model.history_) == 5
    assert_round_trip(model, features, labels, tmp_path)


@pytest.mark.parametrize(("batch_size", "cuts"), [(1, 0), (2, 11)])
def test_a_failed_replay_withholds_p2l_and_pays_for_the_order(batch_size, cuts, tmp_path):
    learner = WarmPerceptron(jitter=5)
    model = fit(learner, max_picks=12, batch_size=batch_size)
    claim = model.certificate_.claims[0]
    assert claim.method == "binomial_tail"
    assert claim.arguments["message_nats"] == pytest.approx(math.lgamma(13) + (1 + cuts) * math.log(2))
    assert "withheld" in model.certificate_.summary()
    assert_round_trip(model, X, Y, tmp_path, estimator=learner)


def test_every_claim_and_every_setting_of_a_grid_takes_a_share():
    claims = fit(per_class=True, grid_size=4).certificate_.claims
    assert [claim.n for claim in claims] == [300, *np.bincount(Y)]
    assert sum(claim.arguments["delta"] for claim in claims) == pytest.approx(0.005 / 4)


@pytest.mark.parametrize("learner", [Nearest(), WarmPerceptron()])
@pytest.mark.parametrize("select", ["final", "tightest"])
def test_a_resumed_run_gives_the_same_certificate(learner, select, tmp_path):
    model, journal = P2LClassifier(learner, prior_fraction=0, select=select, blocks=3), tmp_path / "run.jsonl"
    whole = model.fit(X, Y).certificate_
    assert model.fit(X, Y, journal=journal, progress=interrupt_at(5)).certificate_.stop_reason == "interrupted"
    with journal.open("a") as file:
        file.write('{"step": {"st')
    assert model.fit(X, Y, journal=journal).certificate_ == whole
    with pytest.raises(ValueError, match="not the journal of this run"):
        model.fit(X[::-1], Y, journal=journal)
