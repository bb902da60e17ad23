"""PAC-Bayes with Backprop: a Gaussian prior around a random or pretrained network, and a posterior trained from it."""

import math
from collections.abc import Callable, Iterable, Mapping
from contextlib import AbstractContextManager
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional

from riskcert.data.rows import Rows
from riskcert.errors import RiskcertError
from riskcert.learners.neural import runtime
from riskcert.learners.neural.inputs import ImageInputs, Inputs, RawInputs, TableInputs
from riskcert.learners.neural.learner import TorchLearner
from riskcert.learners.neural.pbb_network import GaussianNetwork, forward_with, gaussian_layers
from riskcert.learners.neural.predictor import ClassHead, Head, TorchPredictor
from riskcert.learners.neural.training import Trainer
from riskcert.methods.method import Step
from riskcert.methods.pac_bayes import PosteriorLearner, RandomisedPredictor
from riskcert.protocol.learner import Predictor, Setup
from riskcert.protocol.losses import LEAST_PROBABILITY
from riskcert.protocol.remarks import Remark
from riskcert.protocol.seeds import derive_seed

OBJECTIVES = ("quadratic", "classic", "lambda")
LARGEST_LOSS = -math.log(LEAST_PROBABILITY)
HIGHEST_RATE = 0.01
# With the automatic rate, the KL term alone would undo a shift in this share of the steps.
MEMORY = 0.25
LOSS_SMOOTHING = 0.05
# The automatic σ₀ of a layer is this over √(inputs of one unit).
LEARNT_SPREAD, RANDOM_SPREAD = 0.1, 1.0


def objective(name: str, loss: Tensor, complexity: Tensor, usual_loss: Tensor) -> Tensor:
    """The objectives of Pérez-Ortiz et al. (2021). `complexity` is [KL + ln(2√n / δ)] / n.

    λ is not learnt: it has a closed form, here at `usual_loss`, a running mean of the batches' losses.
    """
    if name == "quadratic":
        return ((loss + complexity / 2).sqrt() + (complexity / 2).sqrt()).square()
    if name == "classic":
        return loss + (complexity / 2).sqrt()
    lam = 2 / ((2 * usual_loss / complexity.detach() + 1).sqrt() + 1)
    return (loss + complexity / lam) / (1 - lam / 2)


class Momentum:
    """Gradient descent with momentum. Each weight's rate is `step`'s times its own factor."""

    def __init__(self, weights: Iterable[tuple[Tensor, float]], momentum: float) -> None:
        self.momentum = momentum
        self.states = [(weight, factor, torch.zeros_like(weight)) for weight, factor in weights]

    @torch.no_grad()
    def step(self, rate: float) -> None:
        for weight, factor, velocity in self.states:
            if weight.grad is not None:
                weight.sub_(velocity.mul_(self.momentum).add_(weight.grad), alpha=rate * factor)
                weight.grad = None


@dataclass(frozen=True)
class PosteriorTraining:
    """Stochastic gradient descent on a PAC-Bayes bound. No certificate relies on how well this works."""

    objective: str
    epochs: int
    batch_size: int
    learning_rate: float | str
    momentum: float
    loss_scale: float

    def run(
        self, prior: GaussianNetwork, rows: Rows, n: int, nats: float, progress: Callable[[Step], None]
    ) -> GaussianNetwork:
        """A weight is its prior mean + σ₀ (shift + exp(log_ratio) ε). Draws come from the global generator."""
        base, scales = prior.base, {name: float(sigma.flatten()[0]) for name, sigma in prior.sigmas.items()}
        shifts, log_ratios = (
            {name: torch.zeros_like(mean, requires_grad=True) for name, mean in prior.means.items()} for _ in range(2)
        )
        X, y = base.upload(rows)
        steps = self.epochs * math.ceil(len(y) / self.batch_size)
        moving = [
            pair
            for name, scale in scales.items()
            for pair in zip((shifts[name], log_ratios[name]), self._rates(scale, n, steps), strict=True)
        ]
        optimiser, step = Momentum(moving, self.momentum), 0
        usual_loss: Tensor | None = None
        for epoch in range(self.epochs):
            for batch in torch.randperm(len(y), device=base.device).split(self.batch_size):
                with torch.enable_grad():
                    weights, divergence = {}, torch.zeros((), device=base.device)
                    for name, mean in prior.means.items():
                        shift, log_ratio = shifts[name], log_ratios[name]
                        noise = log_ratio.exp() * torch.randn_like(mean)
                        weights[name] = mean + scales[name] * (shift + noise)
                        divergence = divergence + (shift.square() + (2 * log_ratio).expm1() - 2 * log_ratio).sum() / 2
                    logits = base.head.read(
                        forward_with(base.module, weights, base.inputs.finish(X[batch], base.module))
                    )
                    losses = functional.cross_entropy(logits, y[batch], reduction="none")
                    loss = losses.clamp(max=LARGEST_LOSS).mean() / self.loss_scale
                    usual_loss = (loss if usual_loss is None else usual_loss.lerp(loss, LOSS_SMOOTHING)).detach()
                    complexity = (divergence + nats) / n
                    value = objective(self.objective, loss, complexity, usual_loss)
                    value.backward(inputs=[weight for weight, _ in moving])
                # The noise of the last steps stays in the KL, so the automatic rate falls to zero.
                optimiser.step(1 - step / steps if self.learning_rate == "auto" else 1.0)
                step += 1
            progress(Step(epoch + 1, 0, rows_scored=len(y)))
        with torch.no_grad():
            means = {name: mean + scales[name] * shifts[name] for name, mean in prior.means.items()}
            return GaussianNetwork(base, means, {name: prior.sigmas[name] * log_ratios[name].exp() for name in means})

    def _rates(self, scale: float, n: int, steps: int) -> tuple[float, float]:
        """For the shift and the log ratio. A given rate is, as in the paper, for the means and the log spreads."""
        if not isinstance(self.learning_rate, str):
            return self.learning_rate / scale**2, self.learning_rate
        # The KL pulls a shift back with a force of about 1/n.
        rate = min(HIGHEST_RATE / scale**2, n * (1 - self.momentum) / (MEMORY * max(steps, 100)))
        return rate, rate / 2


class _UnscaledTable(RawInputs):
    def upload(self, X: Any, device: torch.device) -> torch.Tensor:
        try:
            return super().upload(X, device)
        except RiskcertError:
            raise RiskcertError(
                "X holds text, NaN or infinite values, which can only be encoded or filled in from prior rows. "
                "Replace them, or set prior_fraction above 0."
            ) from None


class PriorMeans(TorchLearner):
    """The network at the prior's centre: `start` builds it from the seed, and trains it on any prior rows."""

    momentum: float | None = None  # gradient descent with this momentum, in place of Adam

    def _scales(self, setup: Setup, picked: Rows) -> tuple[Inputs, Head]:
        """Without prior rows nothing may be measured, so only the range of a byte is used."""
        layout = setup.task.layout
        if len(setup.prior):
            return super()._scales(setup, picked)
        if self._kind_of_inputs(setup.task) == "table":
            return _UnscaledTable(layout.shape, False), ClassHead(len(setup.task.labels))
        inputs, head = super()._scales(setup, picked)
        assert not isinstance(inputs, TableInputs)
        if isinstance(inputs, ImageInputs) and layout.dtype == "uint8":
            inputs = replace(inputs, spread=255.0)
        return inputs, head

    def _trainer(self, predictor: TorchPredictor, rate: float | str) -> Trainer:
        trainer = super()._trainer(predictor, rate)
        if self.momentum is not None:
            weights = ((weight, 1.0) for weight in predictor.module.parameters())
            trainer.optimiser = Momentum(weights, self.momentum)  # type: ignore[assignment]
        return trainer


@dataclass
class BackpropLearner(PosteriorLearner):
    centre: PriorMeans
    prior_sigma: float | str
    training: PosteriorTraining

    def environment(self) -> dict[str, Any]:
        return self.centre.environment()

    def session(self, environment: Mapping[str, Any]) -> AbstractContextManager[None]:
        return self.centre.session(environment)

    def assumptions(self) -> tuple[Remark | str, ...]:
        return self.centre.assumptions()

    def prior(self, setup: Setup) -> RandomisedPredictor:
        return self._around(self.centre.start(setup), setup)

    def _around(self, base: Predictor, setup: Setup) -> GaussianNetwork:
        assert isinstance(base, TorchPredictor)
        base.module.eval()
        means, sigmas = {}, {}
        for name, layer in gaussian_layers(base.module).items():
            sigma = self.prior_sigma
            if isinstance(sigma, str):
                sigma = (LEARNT_SPREAD if len(setup.prior) else RANDOM_SPREAD) / math.sqrt(layer.weight[0].numel())
            for part in ("weight", "bias"):
                if (weight := getattr(layer, part)) is not None:
                    mean = means[f"{name}.{part}"] = weight.detach().clone(memory_format=torch.contiguous_format)
                    sigmas[f"{name}.{part}"] = torch.full_like(mean, sigma)
        if not means:
            raise RiskcertError("The module has no trainable nn.Linear or nn.Conv layer to randomise. Add one.")
        return GaussianNetwork(base, means, sigmas)

    def posterior(
        self, setup: Setup, prior: RandomisedPredictor, rows: Rows, nats: float, progress: Callable[[Step], None]
    ) -> RandomisedPredictor:
        assert isinstance(prior, GaussianNetwork)
        with runtime.seeded(derive_seed(setup.seed, "posterior"), prior.base.device):
            return self.training.run(prior, rows, setup.n, nats, progress)

    def restore(
        self, setup: Setup, picked: Rows, message: Mapping[str, Any], arrays: dict[str, np.ndarray]
    ) -> Predictor:
        fixed = {name.removeprefix("prior/"): array for name, array in arrays.items() if name.startswith("prior/")}
        restored = self._around(self.centre.restore(setup, setup.prior, message, fixed), setup)
        for part, tensors in (("mean", restored.means), ("sigma", restored.sigmas)):
            for name, tensor in tensors.items():
                array = arrays.get(f"{part}/{name}")
                if array is None or array.shape != tensor.shape or array.dtype.kind != "f":
                    raise RiskcertError(f"The stored posterior does not fit the module at {name!r}. Get the original.")
                tensor.copy_(torch.tensor(array))
        return restored
