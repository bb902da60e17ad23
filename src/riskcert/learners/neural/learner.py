"""Pick-to-Learn for any PyTorch module."""

import contextlib
import copy
import math
from collections.abc import Callable, Iterator, Mapping
from typing import Any, Self

import numpy as np
from sklearn.base import BaseEstimator
from torch import Tensor, nn

from riskcert.data.digest import digest_arrays
from riskcert.data.rows import Rows
from riskcert.data.task import Task
from riskcert.errors import RiskcertError
from riskcert.learners.neural import architectures, checks, network, runtime
from riskcert.learners.neural.augmentation import random_affine
from riskcert.learners.neural.inputs import ImageInputs, Inputs, RawInputs, TableInputs, mean_and_spread
from riskcert.learners.neural.parameters import check_parameters
from riskcert.learners.neural.predictor import ClassHead, Head, TorchPredictor, ValueHead
from riskcert.learners.neural.training import Augment, Trainer
from riskcert.protocol.learner import Learner, Predictor, Setup
from riskcert.protocol.seeds import derive_seed

BUILT_IN: dict[str, Callable[..., nn.Module]] = {"mlp": architectures.mlp, "cnn": architectures.cnn}
# Adam moves every weight by about the learning rate, so this over √weights is the rate for steps of one length.
STEP_LENGTH = 0.33
HIGHEST_RATE = 0.05
PRETRAINING_SPEED_UP = 6
WIDE_ROW = 256  # values in a row, from which scoring every row at every step costs more than the training


class TorchLearner(Learner, BaseEstimator):
    """Trains a network on the picks, each step starting from the last step's weights.

    Parameters
    ----------
    module : "mlp", "cnn", or a function or class that builds a new `nn.Module`
        It is given `input_shape` and `outputs` if it has parameters of those names. The module returns one logit
        for each class (or one in all, for two classes), or one value for regression.
    module_params : further keyword arguments for it
    stop : "fitted" or "validation"
        "fitted" trains in short rounds until the picks are right or their loss stalls. "validation" is the paper's
        rule: `max_epochs`, or `patience` epochs without a lower loss on the validation rows.
    learning_rate : Adam's; "auto" is 0.33 / √(trainable weights), at most 0.05
    batch_size : rows in a training batch; "auto" is 64 for dense layers alone, else 32
    pretrain_epochs, pretrain_learning_rate : for the prior rows; "auto" is six times the learning rate
    augment : a function of a batch of inputs, "affine", None, or "auto" (affine where inputs are "image")
    inputs : "raw", "image", "table" or "auto"
        "auto" leaves arrays as they are for your own module, and otherwise goes by the shape of a row.
    independent_checkpoint : a state dict to start from, which you declare never saw the certified rows
    device : "auto", "cpu" or a CUDA device
    threads : CPU threads; None is PyTorch's current number. The certificate records it.
    """

    order_dependent = True
    exact_memo = True
    probabilistic = True
    cache_bytes = 2 << 30

    def __init__(
        self,
        module: str | Callable[..., nn.Module] = "mlp",
        *,
        module_params: Mapping[str, Any] | None = None,
        stop: str = "fitted",
        learning_rate: float | str = "auto",
        batch_size: int | str = "auto",
        max_epochs: int = 200,
        patience: int = 3,
        pretrain_epochs: int = 6,
        pretrain_learning_rate: float | str = "auto",
        augment: str | Augment | None = "auto",
        inputs: str = "auto",
        independent_checkpoint: Mapping[str, Tensor] | None = None,
        device: str = "auto",
        threads: int | None = None,
    ) -> None:
        self.module = module
        self.module_params = module_params
        self.stop = stop
        self.learning_rate = learning_rate
        self.batch_size = batch_size
        self.max_epochs = max_epochs
        self.patience = patience
        self.pretrain_epochs = pretrain_epochs
        self.pretrain_learning_rate = pretrain_learning_rate
        self.augment = augment
        self.inputs = inputs
        self.independent_checkpoint = independent_checkpoint
        self.device = device
        self.threads = threads

    @property
    def pretrained(self) -> bool:  # type: ignore[override]
        return self.independent_checkpoint is not None

    @classmethod
    def paper(cls, module: str = "cnn", *, dropout: float = 0.2, learning_rate: float = 1e-3, **params: Any) -> Self:
        """The recipe of Bazinet et al. (2024), at one point of their grid of dropouts and learning rates."""
        recipe = {"stop": "validation", "batch_size": 64, "augment": None, "pretrain_epochs": 50}
        recipe |= {"pretrain_learning_rate": 1e-3, "module_params": {"dropout": dropout}}
        return cls(module, learning_rate=learning_rate, **(recipe | params))  # type: ignore[arg-type]

    def loop_defaults(self, task: Task) -> dict[str, Any]:
        also = ("cross_entropy",) if task.is_classification else ()
        if self.stop == "validation":
            plain_loop = {"ranking": "worst", "batch_size": 1, "batch_growth": 0.0, "blocks": 1}
            return {"also": also, "validation_fraction": 0.1, **plain_loop}
        if task.layout.width < WIDE_ROW:
            return {"also": also}
        return {"also": also, "ranking": "worst", "batch_size": 1, "batch_growth": 0.05, "blocks": 16}

    def environment(self) -> dict[str, Any]:
        check_parameters(self.get_params(deep=False))
        described = runtime.describe(runtime.choose_device(self.device))
        return described if self.threads is None else described | {"threads": int(self.threads)}

    @contextlib.contextmanager
    def session(self, environment: Mapping[str, Any]) -> Iterator[None]:
        with super().session(environment), runtime.restored(environment):
            yield

    def assumptions(self) -> tuple[str, ...]:
        sentences = []
        if self._built_in() is None:
            sentences.append("The code that builds the network holds nothing computed from the certified rows.")
        if callable(self.augment) and self.augment is not random_affine:
            sentences.append("The augmentation function holds nothing computed from the certified rows.")
        if self.independent_checkpoint is not None:
            digest = digest_arrays(network.as_arrays(self.independent_checkpoint))
            sentences.append(
                f"The starting checkpoint (SHA-256 {digest}) was neither trained nor chosen on the certified rows."
            )
        return tuple(sentences)

    def start(self, setup: Setup) -> Predictor:
        check_parameters(self.get_params(deep=False))
        if self.stop == "validation" and not len(setup.validation):
            raise RiskcertError("stop='validation' needs validation rows. Set validation_fraction, or stop='fitted'.")
        predictor = self._untrained(setup, *self._scales(setup, setup.prior))
        if len(setup.prior) and self.pretrain_epochs:
            rate = self.pretrain_learning_rate
            rate = PRETRAINING_SPEED_UP * self._rate(predictor.module) if isinstance(rate, str) else rate
            with runtime.seeded(derive_seed(setup.seed, "pretraining"), predictor.device):
                trainer = self._trainer(predictor, rate)
                if self.stop == "validation":
                    trainer.fit_with_validation(setup.prior, setup.validation, self.pretrain_epochs, self.patience)
                else:
                    trainer.fit_prior(setup.prior, self.pretrain_epochs)
        return predictor

    def update(self, setup: Setup, previous: Predictor, picked: Rows, added: int) -> Predictor:
        assert isinstance(previous, TorchPredictor)
        inputs, head = previous.inputs, previous.head
        if not len(setup.prior) and len(picked).bit_length() > (len(picked) - added).bit_length():
            inputs, head = self._scales(setup, picked)
        if inputs.suits_weights_of(previous.inputs):
            predictor = TorchPredictor(copy.deepcopy(previous.module), inputs, head, previous.batch_size)
        else:
            predictor = self._untrained(setup, inputs, head)
        with runtime.seeded(derive_seed(setup.seed, "update", len(picked)), predictor.device):
            trainer = self._trainer(predictor, self._rate(predictor.module))
            if self.stop == "validation":
                trainer.fit_with_validation(picked, setup.validation, self.max_epochs, self.patience)
            else:
                trainer.fit_picks(picked, setup.prior)
        return predictor

    def restore(
        self, setup: Setup, picked: Rows, message: Mapping[str, Any], arrays: dict[str, np.ndarray]
    ) -> Predictor:
        predictor = self._untrained(setup, *self._scales(setup, picked))
        network.import_arrays(predictor.module, arrays)
        return predictor

    def _built_in(self) -> Callable[..., nn.Module] | None:
        return next((build for name, build in BUILT_IN.items() if self.module in (name, build)), None)

    def _kind_of_inputs(self, task: Task) -> str:
        if self.inputs != "auto":
            return self.inputs
        if self._built_in() is None:
            return "table" if task.layout.columns and not self.pretrained else "raw"
        return "image" if len(task.layout.shape) > 1 or self._built_in() is architectures.cnn else "table"

    def _scales(self, setup: Setup, picked: Rows) -> tuple[Inputs, Head]:
        """The maps into and out of the network, fitted on the prior rows or else on the first 2^j picks.

        They change only when the picks double, because each change upsets the weights learnt so far.
        """
        task, kind = setup.task, self._kind_of_inputs(setup.task)
        known = setup.prior if len(setup.prior) else picked.take(np.arange(1 << len(picked).bit_length() >> 1))
        inputs: Inputs = RawInputs(task.layout.shape, "int" in (task.layout.dtype or ""))
        if kind != "raw":
            inputs = ImageInputs.fit(known.X) if kind == "image" else TableInputs(known.X)
        if task.classes is not None:
            return inputs, ClassHead(len(task.classes))
        # A checkpoint already predicts in the target's own units.
        return inputs, ValueHead(0.0, 1.0) if self.pretrained else ValueHead(*mean_and_spread(known.y))

    def _untrained(self, setup: Setup, inputs: Inputs, head: Head) -> TorchPredictor:
        module, reseeded = (self._build(inputs, head, derive_seed(setup.seed, "weights", draw)) for draw in (0, 1))
        checks.check_fresh(module, reseeded, self.independent_checkpoint or {})
        network.load_checkpoint(module, self.independent_checkpoint or {})
        checks.check_rowwise(module, inputs.finish(inputs.probe(), module))
        if setup.task.is_classification:
            checks.check_logits(reseeded, inputs.finish(inputs.probe(), module))
        device = runtime.choose_device(self.device)
        # The batch that keeps a CPU's cache warm would leave a GPU idle.
        batch_size = 1024 if device.type == "cuda" else 256 if _is_dense(module) else 32
        return TorchPredictor(module.to(device), inputs, head, batch_size)

    def _build(self, inputs: Inputs, head: Head, seed: int) -> nn.Module:
        """A new module, made on the CPU so that it starts the same on every device, and tried on one blank row."""
        with runtime.seeded(seed, runtime.CPU):
            factory = self._built_in() or self.module
            module = network.call_factory(factory, self.module_params or {}, inputs.shape, head.outputs)
            head.read(network.first_call(module, inputs.finish(inputs.probe()[:1], module)))
        return module

    def _rate(self, module: nn.Module) -> float:
        if not isinstance(self.learning_rate, str):
            return self.learning_rate
        weights = sum(weight.numel() for weight in module.parameters() if weight.requires_grad)
        return min(HIGHEST_RATE, STEP_LENGTH / math.sqrt(weights))

    def _trainer(self, predictor: TorchPredictor, rate: float) -> Trainer:
        size = (64 if _is_dense(predictor.module) else 32) if isinstance(self.batch_size, str) else self.batch_size
        affine = self.augment == "affine" or (self.augment == "auto" and isinstance(predictor.inputs, ImageInputs))
        augment = random_affine if affine else self.augment if callable(self.augment) else None
        return Trainer(predictor, rate, size, augment)


def _is_dense(module: nn.Module) -> bool:
    """Whether each weight is used once a row. Then only a large batch repays reading the weights from memory."""
    reusing = (nn.Conv1d, nn.Conv2d, nn.Conv3d, nn.RNNBase, nn.MultiheadAttention, nn.Embedding)
    return not any(isinstance(layer, reusing) for layer in module.modules())
