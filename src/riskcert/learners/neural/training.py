"""The inner loops: descent on the picks until they are fitted, or until the validation loss stalls, and pretraining.

Every draw comes from PyTorch's global generators, which the caller seeds. Nothing is read back from the device
within a round or an epoch.
"""

import math
from collections.abc import Callable, Iterable, Iterator
from functools import partial

import torch
from torch import Tensor
from torch.nn import functional
from torch.nn.modules.batchnorm import _BatchNorm
from torch.optim.adam import adam

from riskcert.data.rows import Rows
from riskcert.errors import RiskcertError
from riskcert.learners.neural import network
from riskcert.learners.neural.predictor import TorchPredictor
from riskcert.learners.neural.user_training import UserOptimiser

Augment = Callable[[Tensor], Tensor]
Batch = tuple[Tensor, Tensor]

ROUND_STEPS = 8  # the fewest batches in a round
MOST_ROUNDS = 20
LEAST_PROGRESS = 0.1  # the share of the picks' loss that a round must remove to earn another
WARM_UP = 0.2  # the share of a schedule over which the learning rate rises; it then falls to zero
LEAST_PICK_SHARE = 0.25  # of a batch, when prior rows fill the rest
LEAST_PRETRAINING_STEPS = 500
BATCHES_AT_ONCE = 16  # scaled and augmented by one call
# Gradients from rows that are fitted with great confidence square to subnormal floats, which a CPU handles many
# times more slowly. Below this size they are dropped; it is a tenth of Adam's ε.
NEGLIGIBLE_GRADIENT = 1e-9
# The largest random change of each kind: the angle in radians, the logarithms of the horizontal and vertical scales,
# the shear, and the horizontal and vertical shifts as shares of half the side.
AFFINE_LIMITS = (0.26, 0.15, 0.15, 0.2, 0.12, 0.12)


class Trainer:
    """Trains the module of a predictor that is still being built, with a new optimiser.

    With the user's own optimiser, `learning_rate` is a factor on the rates that the user gave it.
    """

    def __init__(
        self,
        predictor: TorchPredictor,
        learning_rate: float,
        batch_size: int,
        augment: Augment | None,
        optimiser: UserOptimiser | None = None,
        loss: Callable[[Tensor, Tensor], Tensor] | None = None,
    ) -> None:
        self.predictor, self.module, self.device = predictor, predictor.module, predictor.device
        self.learning_rate, self.batch_size, self.augment = learning_rate, batch_size, augment
        self.optimiser = optimiser or Adam(self.module.parameters())
        self.loss = loss or predictor.head.loss
        self.batch_norms = [layer for layer in self.module.modules() if isinstance(layer, _BatchNorm)]

    def fit_picks(self, picked: Rows, prior: Rows) -> None:
        """Short rounds until every pick is right or their loss stalls.

        Prior rows are mixed in, and the rate is lowered by how far they outnumber the picks: on a few hard rows
        alone a pretrained network makes more new errors than it mends.
        """
        if isinstance(self.optimiser, Adam):
            # Momentum would outlast a round, and carry the weights past where the round's last steps settle them.
            self.optimiser.momentum = 0.0
        rows, targets = picks = self.predictor.upload(picked)
        share = len(picked) / (len(picked) + len(prior))
        from_picks = math.ceil(self.batch_size * max(share, LEAST_PICK_SHARE))
        if self.augment is None:
            from_picks = min(from_picks, len(picked))
        from_prior = min(len(prior), self.batch_size - from_picks)
        steps = max(ROUND_STEPS, math.ceil(len(picked) / from_picks))
        last_loss = math.inf
        for _ in range(MOST_ROUNDS):
            sources = [(picks, self._shuffled(len(picked), steps, from_picks))]
            if from_prior:
                rehearsed = prior.take(torch.randperm(len(prior))[: steps * from_prior].numpy())
                sources.append((self.predictor.upload(rehearsed), self._shuffled(len(rehearsed), steps, from_prior)))
            rates = _schedule(self.learning_rate * math.sqrt(share), steps)
            self._descend(self._batches(sources), rates, one_row=len(picked) + from_prior == 1)
            outputs = self.predictor.score(rows)
            loss = float(self.loss(outputs, targets))
            if (
                from_prior
                or self.predictor.head.fitted(outputs, targets)
                or not loss < (1 - LEAST_PROGRESS) * last_loss
            ):
                break
            last_loss = loss

    def fit_prior(self, prior: Rows, epochs: int, least_steps: int = LEAST_PRETRAINING_STEPS) -> None:
        """One rise and fall of the learning rate over these epochs, or over more if the rows are few."""
        size = min(self.batch_size, len(prior))
        steps = max(epochs * math.ceil(len(prior) / size), least_steps)
        batches = self._batches([(self.predictor.upload(prior), self._shuffled(len(prior), steps, size))])
        self._descend(batches, _schedule(self.learning_rate, steps), one_row=size == 1)

    def fit_with_validation(self, training: Rows, validation: Rows, epochs: int, patience: int) -> None:
        """The paper's rule: epochs at a constant rate, until `patience` in a row leave the validation loss no lower."""
        rows, (held_rows, held_targets) = self.predictor.upload(training), self.predictor.upload(validation)
        whole = len(training) // self.batch_size * self.batch_size
        lowest, stale = math.inf, 0
        for _ in range(epochs):
            order = self._epoch_order(len(training))
            for part in (order[:whole].view(-1, self.batch_size), order[None, whole:]):
                if part.numel():
                    rates = [self.learning_rate] * len(part)
                    self._descend(self._batches([(rows, part)]), rates, one_row=part.shape[1] == 1)
            loss = float(self.loss(self.predictor.score(held_rows), held_targets))
            lowest, stale = (loss, 0) if loss < lowest else (lowest, stale + 1)
            if stale >= patience:
                break

    def _epoch_order(self, count: int) -> Tensor:
        return torch.randperm(count, device=self.device)

    def _shuffled(self, count: int, steps: int, size: int) -> Tensor:
        """Row numbers for `steps` full batches, from one shuffle after another."""
        shuffles = torch.rand(math.ceil(steps * size / count), count, device=self.device).argsort(dim=1, stable=True)
        return shuffles.flatten()[: steps * size].view(steps, size)

    def _batches(self, sources: list[tuple[Batch, Tensor]]) -> Iterator[Batch]:
        """Each source is uploaded rows and, for each step, which of them join the batch."""
        for first in range(0, len(sources[0][1]), BATCHES_AT_ONCE):
            span = slice(first, first + BATCHES_AT_ONCE)
            rows = torch.cat([source[0][order[span]] for source, order in sources], dim=1)
            targets = torch.cat([source[1][order[span]] for source, order in sources], dim=1)
            inputs = self._augmented(self.predictor.inputs.finish(rows.flatten(0, 1), self.module))
            yield from zip(inputs.split(targets.shape[1]), targets, strict=True)

    def _augmented(self, inputs: Tensor) -> Tensor:
        changed = inputs if self.augment is None else self.augment(inputs)
        if not isinstance(changed, Tensor) or len(changed) != len(inputs):
            raise RiskcertError("augment must take a batch of rows and return a tensor with as many rows.")
        return changed

    def _descend(self, batches: Iterable[Batch], rates: list[float], *, one_row: bool) -> None:
        self.module.train()
        if one_row:
            # One row has no batch statistics, so it is normalised as it would be in scoring.
            for layer in self.batch_norms:
                layer.eval()
        with torch.enable_grad():
            for (inputs, targets), rate in zip(batches, rates, strict=True):
                if isinstance(self.optimiser, UserOptimiser):
                    self.optimiser.step(rate, partial(self._backward, inputs, targets))
                else:
                    self._backward(inputs, targets)
                    self.optimiser.step(rate)
        self.module.eval()

    def _backward(self, inputs: Tensor, targets: Tensor) -> Tensor:
        outputs = network.forward(self.module, inputs)
        outputs.register_hook(_without_negligible)
        loss = self.loss(outputs, targets)
        loss.backward()
        return loss.detach()


def _schedule(peak: float, steps: int) -> list[float]:
    return [
        peak * min(1.0, (step + 1) / (WARM_UP * steps), (1 - step / steps) / (1 - WARM_UP)) for step in range(steps)
    ]


def _without_negligible(gradient: Tensor) -> Tensor:
    return functional.hardshrink(gradient, NEGLIGIBLE_GRADIENT)


class Adam:
    """PyTorch's fused Adam kernel, called without `torch.optim.Adam`.

    That class gives the same weights to the last bit. But it imports PyTorch's compiler on first use, which takes
    longer than a small fit, and it refuses the sparse gradients of an embedding.
    """

    def __init__(self, weights: Iterable[Tensor], momentum: float = 0.9) -> None:
        self.momentum = momentum
        # Each weight with its two moments and its count of steps.
        self.states = [
            (weight, torch.zeros_like(weight), torch.zeros_like(weight), weight.new_zeros((), dtype=torch.float32))
            for weight in weights
            if weight.requires_grad
        ]
        self.fused = all(state[0].is_floating_point() for state in self.states)

    @torch.no_grad()
    def step(self, rate: float) -> None:
        """Move the weights that have a gradient, and clear it."""
        moving = [(*state, state[0].grad.to_dense()) for state in self.states if state[0].grad is not None]
        weights, means, squares, counts, gradients = ([state[part] for state in moving] for part in range(5))
        adam(
            weights, gradients, means, squares, [], counts, fused=self.fused, has_complex=not self.fused,
            lr=rate, beta1=self.momentum, beta2=0.999, eps=1e-8, weight_decay=0.0, amsgrad=False, maximize=False,
        )  # fmt: skip
        for weight in weights:
            weight.grad = None


def random_affine(images: Tensor) -> Tensor:
    """Turn, stretch, shear and shift each ([channels,] height, width) image a little.

    Images are never flipped, since that turns one letter into another. The changes depend only on the step's seed, so
    the certificate does not pay for them.
    """
    if images.ndim == 3:
        return random_affine(images[:, None])[:, 0]
    if images.ndim != 4 or not images.is_floating_point():
        raise RiskcertError(f"augment='affine' needs images, not rows of shape {tuple(images.shape[1:])}. Use None.")
    count, _, height, width = images.shape
    draws = torch.rand(len(AFFINE_LIMITS), count, dtype=images.dtype, device=images.device) * 2 - 1
    angle, log_across, log_down, shear, right, down = map(torch.mul, draws, AFFINE_LIMITS)
    cos, sin, across, tall = angle.cos(), angle.sin(), log_across.exp(), log_down.exp()
    # The grid runs from -1 to 1 along both sides, so a true rotation needs their ratio.
    aspect = height / width
    rows = [across * cos, (shear - tall * sin) * aspect, right, across * sin / aspect, tall * cos, down]
    grid = functional.affine_grid(torch.stack(rows, 1).view(count, 2, 3), list(images.shape), align_corners=False)
    return functional.grid_sample(images, grid, padding_mode="border", align_corners=False)
