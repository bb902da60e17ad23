"""A network whose dense and convolutional layers have Gaussian weights.

The module itself always holds the prior's weights and stays in eval mode. Drawn weights take their place only inside
a call to one of those layers, so whatever else the module does (other layers, reading a weight directly) is the same
under prior and posterior and costs no KL.

Fresh weights for each row, exactly. A dense layer that is called once, on one vector x for each row, gives outputs
that are independent Gaussians with mean μx + μ_b and variance σ²x² + σ_b², whatever earlier layers drew. So the
outputs can be drawn in place of the weights (local reparameterisation, Kingma et al. 2015). That is not so where a
weight is used twice for one row, as in a convolution or a dense layer along a sequence: outputs are then correlated,
and drawing them separately would be another predictor, which the KL does not pay for. Such layers get real weights
for each row. A module that calls a layer twice, or folds other things into the batch, takes one row at a time.
"""

from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from functools import partial
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn import functional

from riskcert.data.rows import count_rows
from riskcert.errors import RiskcertError
from riskcert.learners.neural import network
from riskcert.learners.neural.predictor import TorchPredictor
from riskcert.methods.pac_bayes import Gaussians, RandomisedPredictor, Sampler
from riskcert.protocol.learner import Outputs

Weights = Mapping[str, Tensor]  # by names such as "0.weight" and "0.bias"
LayerCall = Callable[[str, Any, Tensor], Tensor]
_GAUSSIAN_TYPES = (nn.Linear, nn.Conv1d, nn.Conv2d, nn.Conv3d)
_LEAST_INPUT = 1e-100  # a smaller one, which only a float64 network can have, counts as zero


def gaussian_layers(module: nn.Module) -> dict[str, Any]:
    """Subclasses compute in ways of their own, so they stay fixed, as frozen layers do."""
    layers: dict[str, Any] = {name: layer for name, layer in module.named_modules() if type(layer) in _GAUSSIAN_TYPES}
    return {name: layer for name, layer in layers.items() if layer.weight.requires_grad}


class GaussianNetwork(RandomisedPredictor):
    def __init__(self, base: TorchPredictor, means: Weights, sigmas: Weights) -> None:
        self.base, self.means, self.sigmas = base, means, sigmas

    def gaussians(self) -> Gaussians:
        means, sigmas = network.as_arrays(self.means), network.as_arrays(self.sigmas)
        return {name: (means[name], sigmas[name]) for name in means}

    def fixed_arrays(self) -> dict[str, np.ndarray]:
        return self.base.arrays()

    def arrays(self) -> dict[str, np.ndarray]:
        parts = {"prior": self.fixed_arrays(), "mean": network.as_arrays(self.means)}
        parts["sigma"] = network.as_arrays(self.sigmas)
        return {f"{part}/{name}": array for part, arrays in parts.items() for name, array in arrays.items()}

    def sampler(self, seed: int) -> Sampler:
        return _Draws(self, torch.Generator(self.base.device).manual_seed(seed))


def forward_with(module: nn.Module, weights: Weights, inputs: Tensor) -> Tensor:
    """The module's outputs with one set of weights for all rows."""
    with _calling(module, lambda name, layer, x: _apply(layer, x, *_of_layer(weights, name))):
        return network.forward(module, inputs)


class _Draws(Sampler):
    def __init__(self, predictor: GaussianNetwork, generator: torch.Generator) -> None:
        self.base, self.means, self.sigmas = predictor.base, predictor.means, predictor.sigmas
        self.generator, self.module = generator, predictor.base.module
        self.wide_means = {name: mean.double() for name, mean in self.means.items()}
        self.variances = {name: sigma.double().square() for name, sigma in self.sigmas.items()}
        probe = self.base.inputs.finish(self.base.inputs.probe().to(self.base.device), self.module)
        self.batched = all(_once_a_row(self.module, probe[:1].expand(size, *probe.shape[1:])) for size in (2, 3))

    def network(self) -> Callable[[Any], Outputs]:
        return partial(self._outputs, partial(forward_with, self.module, self._all_weights()), self.base.batch_size)

    def per_row(self, X: Any) -> Outputs:
        if self.batched:
            return self._outputs(self._forward_per_row, self.base.batch_size, X)
        return self._outputs(lambda row: forward_with(self.module, self._all_weights(), row), 1, X)

    def _outputs(self, forward: Callable[[Tensor], Tensor], size: int, X: Any) -> Outputs:
        base = self.base
        if not count_rows(X):
            return base.outputs(X)
        with torch.no_grad():
            batches = base.inputs.upload(X, base.device).split(size)
            # The copy keeps a module that works in place away from the caller's rows.
            outputs = torch.cat([forward(base.inputs.finish(rows, self.module).clone()) for rows in batches]).cpu()
        if not outputs.isfinite().all():
            raise RiskcertError("The network's outputs are NaN or infinite. Scale X, or lower learning_rate.")
        return base.head.decode(outputs)

    def _noise(self, like: Tensor, *rows: int) -> Tensor:
        return torch.randn((*rows, *like.shape), generator=self.generator, dtype=like.dtype, device=like.device)

    def _weight(self, name: str, *rows: int) -> Tensor:
        return self._noise(self.means[name], *rows).mul_(self.sigmas[name]).add_(self.means[name])

    def _all_weights(self) -> Weights:
        return {name: self._weight(name) for name in self.means}

    def _forward_per_row(self, inputs: Tensor) -> Tensor:
        called: set[str] = set()

        def call(name: str, layer: Any, x: Tensor) -> Tensor:
            if name in called or not _holds_rows(layer, x, len(inputs)):
                raise RiskcertError(
                    f"The module's use of its layer {name!r} changes with the data, so weights cannot be drawn for "
                    "each row. Call each layer in the same way for all rows."
                )
            called.add(name)
            if x.ndim == 2:
                # In float32 a variance could underflow where its mean does not, leaving a network without its noise.
                wide = functional.hardshrink(x.double(), _LEAST_INPUT)
                mean = functional.linear(wide, *_of_layer(self.wide_means, name))
                variance = functional.linear(wide.square(), *_of_layer(self.variances, name))
                return (mean + variance.sqrt() * self._noise(mean.to(x.dtype))).to(x.dtype)
            weights = [self._weight(key, len(x)) for key in (f"{name}.weight", f"{name}.bias") if key in self.means]
            return torch.vmap(partial(_apply, layer))(x, *weights)

        with _calling(self.module, call):
            return network.forward(self.module, inputs)


def _once_a_row(module: nn.Module, inputs: Tensor) -> bool:
    """Whether each Gaussian layer is called at most once, with the rows along its input's first axis."""
    calls: list[tuple[str, bool]] = []

    def call(name: str, layer: Any, x: Tensor) -> Tensor:
        calls.append((name, _holds_rows(layer, x, len(inputs))))
        return _apply(layer, x, layer.weight, layer.bias)

    with torch.no_grad(), _calling(module, call):
        network.forward(module, inputs.clone())
    return len(calls) == len(dict(calls)) and all(dict(calls).values())


def _holds_rows(layer: Any, x: Tensor, rows: int) -> bool:
    return len(x) == rows and x.ndim >= layer.weight.ndim


def _of_layer(weights: Weights, name: str) -> tuple[Tensor, Tensor | None]:
    return weights[f"{name}.weight"], weights.get(f"{name}.bias")


def _apply(layer: Any, x: Tensor, weight: Tensor, bias: Tensor | None = None) -> Tensor:
    return functional.linear(x, weight, bias) if type(layer) is nn.Linear else layer._conv_forward(x, weight, bias)


@contextmanager
def _calling(module: nn.Module, call: LayerCall) -> Iterator[None]:
    """Send each call of a Gaussian layer to `call`."""
    layers = gaussian_layers(module)
    for name, layer in layers.items():
        layer.forward = partial(call, name, layer)
    try:
        yield
    finally:
        for layer in layers.values():
            del layer.forward
