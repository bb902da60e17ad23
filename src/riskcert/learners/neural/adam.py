"""PyTorch's fused Adam kernel, called without `torch.optim.Optimizer`.

That class gives the same bits. But it imports the compiler on first use, which takes longer than a small fit, and it
refuses an embedding's sparse gradients.
"""

from collections.abc import Iterable

import torch
from torch import Tensor
from torch.optim.adam import adam


class Adam:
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
