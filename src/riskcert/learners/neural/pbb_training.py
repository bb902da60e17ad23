"""Trains a Gaussian posterior by stochastic gradient descent on a PAC-Bayes bound. No certificate relies on this."""

import math
from collections.abc import Callable, Iterable
from dataclasses import dataclass

import torch
from torch import Tensor
from torch.nn import functional

from riskcert.data.rows import Rows
from riskcert.learners.neural.pbb_network import GaussianNetwork, forward_with
from riskcert.methods.method import Step
from riskcert.protocol.losses import LEAST_PROBABILITY

OBJECTIVES = ("quadratic", "classic", "lambda")
LARGEST_LOSS = -math.log(LEAST_PROBABILITY)
HIGHEST_RATE = 0.01
# With the automatic rate, the KL term alone would undo a shift in this share of the steps.
MEMORY = 0.25
LOSS_SMOOTHING = 0.05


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
