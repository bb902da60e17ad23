"""PAC-Bayes with Backprop: a Gaussian prior around a random or pretrained network, and a posterior trained from it."""

import math
from collections.abc import Callable, Mapping
from contextlib import AbstractContextManager
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import torch

from riskcert.data.rows import Rows
from riskcert.errors import RiskcertError
from riskcert.learners.neural import runtime
from riskcert.learners.neural.inputs import ImageInputs, Inputs, RawInputs, TableInputs
from riskcert.learners.neural.learner import TorchLearner
from riskcert.learners.neural.pbb_network import GaussianNetwork, gaussian_layers
from riskcert.learners.neural.pbb_training import Momentum, PosteriorTraining
from riskcert.learners.neural.predictor import ClassHead, Head, TorchPredictor
from riskcert.learners.neural.training import Trainer
from riskcert.methods.method import Step
from riskcert.methods.pac_bayes import PosteriorLearner, RandomisedPredictor
from riskcert.protocol.learner import Predictor, Setup
from riskcert.protocol.remarks import Remark
from riskcert.protocol.seeds import derive_seed

# The automatic σ₀ of a layer is this over √(inputs of one unit).
LEARNT_SPREAD, RANDOM_SPREAD = 0.1, 1.0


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
