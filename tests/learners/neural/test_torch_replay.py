"""A fit depends on its recipe and rows alone, and leaves the process as it found it."""

import random

import numpy as np
import pytest
from soundness import GridWorld, assert_round_trip

torch = pytest.importorskip("torch")

from torch import nn  # noqa: E402

from riskcert import P2LClassifier, TorchLearner, load, save, verify  # noqa: E402
from riskcert.learners.neural import runtime  # noqa: E402

X, Y = GridWorld().draw(200, 0)
needs_gpu = pytest.mark.skipif(not torch.cuda.is_available(), reason="needs a CUDA GPU")


def build():
    return nn.Sequential(nn.Linear(2, 32), nn.BatchNorm1d(32), nn.ReLU(), nn.Dropout(0.2), nn.Linear(32, 2))


def jitter(batch):
    return batch + 0.01 * (torch.randn_like(batch) + random.random() + np.random.rand())


def estimator(**settings):
    learner = TorchLearner(build, **{"augment": jitter, "device": "cpu", **settings})
    return P2LClassifier(learner, prior_fraction=0, select="final", max_steps=5)


def process_state():
    return (
        torch.get_rng_state().tolist(),
        random.getstate(),
        np.random.get_state()[1].tolist(),
        np.random.get_state()[2],
        torch.get_num_threads(),
        torch.are_deterministic_algorithms_enabled(),
        torch.get_float32_matmul_precision(),
        torch.is_grad_enabled(),
        torch.utils.deterministic.fill_uninitialized_memory,
    )


@pytest.fixture(scope="module")
def reference():
    return estimator().fit(X, Y)


def test_callers_state_is_left_alone(tmp_path):
    before = process_state()
    model = estimator(threads=torch.get_num_threads() + 1).set_params(max_steps=1).fit(X, Y)
    assert_round_trip(model, X, Y, tmp_path, estimator=model.estimator)
    assert model.certificate_.environment["threads"] == torch.get_num_threads() + 1
    assert process_state() == before


def test_callers_state_is_put_back_after_an_error():
    before = process_state()
    with pytest.raises(ZeroDivisionError):
        estimator(threads=torch.get_num_threads() + 1, augment=lambda batch: 1 / 0).fit(X, Y)
    assert process_state() == before


def test_callers_seeds_and_modes_do_not_reach_the_fit(reference):
    with runtime.seeded(99, runtime.CPU), torch.inference_mode(), torch.autocast("cpu"), torch.device("meta"):
        again = estimator().fit(X, Y)
    assert again.certificate_.predictor_digest == reference.certificate_.predictor_digest
    other_seed = estimator().set_params(random_state=1).fit(X, Y)
    assert other_seed.certificate_.predictor_digest != reference.certificate_.predictor_digest


def test_verify_restores_the_recorded_threads_and_precision(reference, tmp_path):
    save(reference, tmp_path / "m.riskcert")
    other = reference.certificate_.environment | {"threads": 3, "default_dtype": "torch.float64"}
    with runtime.restored(other):
        assert verify(tmp_path / "m.riskcert", X, Y, estimator=reference.estimator).ok
        assert (torch.get_num_threads(), torch.get_default_dtype()) == (3, torch.float64)


@pytest.mark.skipif(not hasattr(torch.backends, "fp32_precision"), reason="needs PyTorch 2.9")
def test_reduced_precision_is_off_during_a_session(reference):
    matmul = torch.backends.mkldnn.matmul
    usual, matmul.fp32_precision = matmul.fp32_precision, "bf16"
    try:
        with reference.estimator.session(reference.certificate_.environment):
            assert matmul.fp32_precision == "ieee"
        assert matmul.fp32_precision == "bf16"
    finally:
        matmul.fp32_precision = usual


def test_outputs_are_the_same_to_the_bit_in_any_batch_and_mode(reference):
    together = reference.predict_proba(X)
    reference.predictor_.module.train()
    apart = np.concatenate([reference.predict_proba(part) for part in np.split(X, [1, 2, 40])])
    np.testing.assert_array_equal(apart, together)


def test_interrupted_run_resumes_to_the_same_certificate(reference, tmp_path):
    def interrupt(step):
        if step.step == 2:
            raise KeyboardInterrupt

    journal = tmp_path / "journal"
    assert estimator().fit(X, Y, progress=interrupt, journal=journal).certificate_.stop_reason == "interrupted"
    assert estimator().fit(X, Y, journal=journal).certificate_ == reference.certificate_


def test_other_hardware_names_the_level_and_the_cause(tmp_path, monkeypatch):
    here = runtime.describe

    def elsewhere(device):
        return here(device) | {"device": "cuda:7", "gpu": "another GPU"}

    with monkeypatch.context() as other_machine:
        other_machine.setattr(runtime, "describe", elsewhere)
        other_machine.setattr(torch, "randn_like", lambda batch: torch.randn(batch.shape) * (1 + 1e-4))
        model = estimator().fit(X, Y)
    save(model, tmp_path / "m.riskcert")
    verification = verify(tmp_path / "m.riskcert", X, Y, estimator=model.estimator)
    level = next(level for level in verification.levels if level.name == "predictor")
    assert not verification.ok
    assert level.status == "not reproduced"
    assert "device was cuda:7, is cpu" in level.detail
    np.testing.assert_array_equal(load(tmp_path / "m.riskcert", estimator=model.estimator).predict(X), model.predict(X))


@needs_gpu
@pytest.mark.parametrize("name", ["mlp", "cnn"])
def test_gpu_fit_replays_and_keeps_the_gpus_random_state(name, tmp_path):
    labels = np.arange(200) % 2
    images = np.random.default_rng(0).random((200, 12, 12)) + 0.1 * labels[:, None, None]
    before = torch.cuda.get_rng_state()
    learner = TorchLearner(name, module_params={"dropout": 0.2})
    model = P2LClassifier(learner, prior_fraction=0.1, select="final", max_steps=5).fit(images, labels)
    assert model.certificate_.environment["device"] == "cuda:0"
    assert model.predictor_.device.type == "cuda"
    assert_round_trip(model, images, labels, tmp_path)
    assert torch.equal(torch.cuda.get_rng_state(), before)


@needs_gpu
def test_gpu_keeps_rows_on_the_device():
    predictor, memo = estimator(device="cuda").fit(X, Y).predictor_, {}
    first = predictor.outputs(X, memo).scores
    assert memo["uploaded"].is_cuda
    np.testing.assert_array_equal(predictor.outputs(np.zeros_like(X), memo).scores, first)
