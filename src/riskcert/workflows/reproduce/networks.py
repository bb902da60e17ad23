"""The paper's runs on MNIST: Pick-to-Learn on its two networks, their baselines, and PAC-Bayes with Backprop."""

import copy
import math
from collections.abc import Callable, Sequence
from dataclasses import replace
from typing import Any, Self

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn import functional

from riskcert import bounds
from riskcert.data import inputs
from riskcert.data.rows import Rows
from riskcert.estimators.p2l import P2LClassifier
from riskcert.learners.neural import architectures, runtime
from riskcert.learners.neural.learner import TorchLearner
from riskcert.learners.neural.predictor import TorchPredictor
from riskcert.learners.neural.training import Trainer
from riskcert.methods.method import Step
from riskcert.methods.sample import Sample, set_aside
from riskcert.protocol.learner import Predictor, Setup
from riskcert.protocol.losses import LEAST_PROBABILITY, classification_loss
from riskcert.protocol.seeds import derive_seed, random_keys
from riskcert.workflows.reproduce.paper import DELTA, VALIDATION_FRACTION, Split
from riskcert.workflows.reproduce.runs import GridRun, RunResult

LARGEST_CROSS_ENTROPY = -math.log(LEAST_PROBABILITY)
TEN_CLASS_BATCH = 32
_NEVER = 10**9  # as a patience, it stops nothing but asks for a full pass whenever the picks have grown by a quarter


class UnitPixels(nn.Module):
    """Grey images of bytes as one channel from 0 to 1. The built-in networks standardise by the picks instead."""

    def forward(self, images: Tensor) -> Tensor:
        return images.unsqueeze(1) / 255


def authors_cnn(input_shape: Sequence[int], outputs: int, *, dropout: float) -> nn.Module:
    """The CNN of the authors' public code.

    It is the built-in CNN, except that dropout removes whole channels after each convolution, and removes no single
    features after the pool.
    """
    built_in = architectures.cnn((1, *input_shape), outputs, dropout=dropout)
    layers = list(built_in.children())
    layers.remove(next(layer for layer in layers if isinstance(layer, nn.Dropout)))
    network = nn.Sequential(UnitPixels())
    for layer in layers:
        network.append(layer)
        # Scaling a channel commutes with pooling it, so the second dropout can follow the pool, where it costs less.
        if isinstance(layer, nn.ReLU) and not any(isinstance(earlier, nn.Linear) for earlier in network):
            network.append(nn.Dropout2d(dropout))
    return network


def clipped_cross_entropy(logits: Tensor, targets: Tensor) -> Tensor:
    """A row past the clip gives no gradient, so the network does not bend to a pick that it is sure is wrong."""
    return functional.cross_entropy(logits, targets, reduction="none").clamp(max=LARGEST_CROSS_ENTROPY).mean()


class _UnshuffledTrainer(Trainer):
    def _epoch_order(self, count: int) -> Tensor:
        """The authors never shuffle, so a row keeps its place among the others, which their random split gave it."""
        return torch.from_numpy(np.argsort(random_keys(0, "places", np.arange(count)))).to(self.device)


class AuthorsLearner(TorchLearner):
    """Trains as the authors' public code does, where that differs from `TorchLearner.paper`.

    It also keeps its latest predictor, since Tables 2 and 7 test one from the middle of the run.
    """

    latest: Predictor | None = None

    @classmethod
    def of(cls, model: str, **settings: Any) -> Self:
        learner = cls.paper(model, **settings)
        return learner.set_params(module=authors_cnn, inputs="raw") if model == "cnn" else learner

    def start(self, setup: Setup) -> Predictor:
        """Pretraining takes all of its epochs, with no clip."""
        plain = copy.copy(self).set_params(patience=max(1, self.pretrain_epochs), training_loss=None)
        return TorchLearner.start(plain, setup)

    def update(self, setup: Setup, previous: Predictor, picked: Rows, added: int) -> Predictor:
        self.latest = super().update(setup, previous, picked, added)
        return self.latest

    def _trainer(self, predictor: TorchPredictor, rate: float | str) -> Trainer:
        return _UnshuffledTrainer(predictor, float(rate), int(self.batch_size), None, loss=self.training_loss)


def certified(run: GridRun, data: Split, progress: Callable[[Step], None]) -> RunResult:
    settings = dict(run.settings)
    blocks, prior_fraction = settings.pop("blocks"), settings.pop("prior_fraction", 0.0)
    is_pair = run.dataset != "mnist"
    learner = AuthorsLearner.of(run.model, training_loss=None if is_pair else clipped_cross_entropy, **settings)
    n = len(data.y) - sum(set_aside(len(data.y), part) for part in (prior_fraction, VALIDATION_FRACTION))
    curve: list[tuple[int, float]] = []
    least: dict[str, Any] = {}

    def watch(step: Step) -> None:
        if step.errors is not None and learner.latest is not None:
            curve.append((step.step, _paper_bounds(n, step.k, step.errors)["kl_bound"]))
            if curve[-1][1] <= min(bound for _, bound in curve):
                least.update(predictor=learner.latest, k=step.k, errors=step.errors, bound=step.bound)
        progress(step)

    # Tables 3 and 8 are two views of one run, so its two claims have equal shares of δ.
    claims = ("error",) if is_pair else ("error", "cross_entropy")
    model = P2LClassifier(
        learner, delta=DELTA, grid_size=run.grid_size, prior_fraction=prior_fraction, select="final",
        validation_fraction=VALIDATION_FRACTION, batch_size=1 if is_pair else TEN_CLASS_BATCH, blocks=blocks,
        patience=_NEVER if is_pair else None, max_picks=None, claims=claims, also=(), random_state=run.seed,
        independent=True,
    ).fit(data.X, data.y, progress=watch)  # fmt: skip
    certificate, setup = model.certificate_, model.fitted_.kept.setup
    if certificate.stop_reason == "interrupted":
        raise KeyboardInterrupt
    k = certificate.k
    with learner.session(certificate.environment):
        result = {"n": n, **_held_out_losses(model.predictor_, setup, data)}
        result["final"] |= _paper_bounds(n, k, certificate.history[-1].errors or 0) | {"certificate": certificate.bound}
        if is_pair:
            result["final"]["p2l_bound"] = bounds.p2l(n=n, k=k, delta=DELTA, two_sided=True)
            held_out = _held_out_losses(least["predictor"], setup, data)["final"]
            # A step's own bound takes the share of δ that pays for stopping anywhere, and needs the picks replayed.
            held_out["certificate"] = least["bound"] if certificate.message["replayed"] else 1.0
            return result | {"curve": curve, "least_kl": held_out | _paper_bounds(n, least["k"], least["errors"])}
    entropy = certificate.claims[1]
    scaled = min(1.0, entropy.empirical_loss / LARGEST_CROSS_ENTROPY)
    result["cross_entropy"] |= {
        "train_loss": entropy.empirical_loss,
        "kl_bound": LARGEST_CROSS_ENTROPY * bounds.kl(n=n, k=k, mean_loss=scaled, delta=DELTA),
        "k": k,
        "certificate": entropy.bound,
    }
    return result


def baseline(run: GridRun, data: Split) -> RunResult:
    """Epochs on all training rows, until none is wrong."""
    task = inputs.task_of(data.X, data.y, classification=True)
    sample = Sample(data.X, task.encode(data.y), task, seed=run.seed, validation_fraction=VALIDATION_FRACTION)
    training = sample.rows(sample.certified_units())
    learner = AuthorsLearner.of(run.model, pretrain_epochs=0, **run.settings)
    with learner.session(learner.environment()):
        predictor = learner.start(replace(sample.setup, prior=training))
        assert isinstance(predictor, TorchPredictor)
        with runtime.seeded(derive_seed(run.seed, "baseline"), predictor.device):
            trainer = Trainer(predictor, run.settings["learning_rate"], int(learner.batch_size), None)
            for _ in range(learner.max_epochs):
                trainer.fit_with_validation(training, training.take(np.arange(1)), epochs=1, patience=1)
                if _all_right(predictor, training):
                    break
        return _held_out_losses(predictor, sample.setup, data)


def pac_bayes(run: GridRun, data: Split) -> RunResult:
    from riskcert.estimators.pbb import PBBClassifier

    settings = dict(run.settings)
    model = PBBClassifier(
        "cnn", module_params={"dropout": settings.pop("dropout")}, augment=None, delta=DELTA, grid_size=run.grid_size,
        prior_fraction=0.5, independent=True, random_state=run.seed, **settings,
    ).fit(data.X, data.y)  # fmt: skip
    certificate = model.certificate_
    with model.fitted_.runtime.session(certificate.environment):
        outputs = model.predictor_.outputs(data.test_X)
    result: RunResult = {"n": certificate.n}
    for view, claim in zip(("final", "cross_entropy"), certificate.claims, strict=True):
        # The paper gives PBB's cross-entropy on the scale of 0 to 1, and spends 0.01 on each of δ and δ′.
        arguments = {**claim.arguments, "delta": DELTA, "delta_draws": DELTA}
        result[view] = {
            "train_loss": arguments["mean_loss"],
            "test_loss": float(
                classification_loss(claim.loss).scaled(outputs, certificate.task.encode(data.test_y)).mean()
            ),
            "kl_bound": bounds.pac_bayes_monte_carlo(**arguments),
            "certificate": claim.value,
        }
    return result


def _paper_bounds(n: int, k: int, errors: int) -> dict[str, float]:
    """Each at the whole δ, and with nothing paid for the order of the picks."""
    rate = errors / max(1, n - k)
    return {
        "train_loss": rate,
        "kl_bound": bounds.kl(n=n, k=k, mean_loss=rate, delta=DELTA),
        "binomial_bound": bounds.binomial_approximation(n=n, k=k, errors=errors, delta=DELTA),
        "k": k,
    }


def _held_out_losses(predictor: Predictor, setup: Setup, data: Split) -> RunResult:
    result: RunResult = {"final": {}, "cross_entropy": {}}
    parts = {"validation_loss": (setup.validation.X, setup.validation.y)}
    for column, (X, y) in (parts | {"test_loss": (data.test_X, setup.task.encode(data.test_y))}).items():
        outputs = predictor.outputs(X)
        for view, name in (("final", "zero_one"), ("cross_entropy", "cross_entropy")):
            loss = classification_loss(name)
            result[view][column] = loss.scale.plain(float(loss.scaled(outputs, y).mean()))
    return result


def _all_right(predictor: Predictor, rows: Rows) -> bool:
    """Stops at the first error, which spares most of a pass in most epochs."""
    starts = range(0, len(rows), 1024)
    return all((predictor.outputs(rows.X[at : at + 1024]).prediction == rows.y[at : at + 1024]).all() for at in starts)
