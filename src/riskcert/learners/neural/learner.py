"""Pick-to-Learn for any PyTorch module."""

import contextlib
import copy
import math
from collections.abc import Callable, Iterator, Mapping
from dataclasses import KW_ONLY, dataclass, replace
from typing import Any, Self

import numpy as np
from sklearn.base import BaseEstimator
from torch import Tensor, nn

from riskcert.data.digest import digest_arrays
from riskcert.data.rows import Rows
from riskcert.data.task import Task
from riskcert.errors import RiskcertError
from riskcert.learners.neural import architectures, network, runtime, user_training
from riskcert.learners.neural.inputs import ImageInputs, Inputs, RawInputs, TableInputs, mean_and_spread
from riskcert.learners.neural.parameters import check_parameters
from riskcert.learners.neural.predictor import (
    SCALES_PREFIX,
    ClassHead,
    Head,
    TorchPredictor,
    ValueHead,
    scale_arrays,
    with_stored_scales,
)
from riskcert.learners.neural.training import Augment, Trainer, random_affine
from riskcert.protocol.learner import Learner, Predictor, Setup
from riskcert.protocol.seeds import derive_seed

BUILT_IN: dict[str, Callable[..., nn.Module]] = {"mlp": architectures.mlp, "cnn": architectures.cnn}
# Adam moves every weight by about the learning rate. A rate of STEP_LENGTH / √(number of weights) therefore gives steps
# of the same total length in any network.
STEP_LENGTH = 0.33
HIGHEST_RATE = 0.05
PRETRAINING_SPEED_UP = 6
WIDE_ROW = 256  # values in a row, from which scoring every row at every step costs more than the training


@dataclass(eq=False, repr=False)
class TorchLearner(Learner, BaseEstimator):
    """Trains a network on the picks, each step starting from the last step's weights.

    Parameters
    ----------
    module : {"mlp", "cnn"} or callable, default "mlp"
        A function or class that builds a new `nn.Module`. It is given `input_shape` and `outputs` if it has
        parameters of those names. The module returns one logit for each class (or one in all, for two classes), or
        one value for regression.
    module_params : dict, optional
        Further keyword arguments for it.
    stop : {"fitted", "validation"}, default "fitted"
        "fitted" trains in short rounds until the picks are right or their loss stalls. "validation" is the paper's
        rule: `max_epochs`, or `patience` epochs without a lower loss on the validation rows.
    learning_rate : float or "auto", default "auto"
        "auto" is 0.33 / √(trainable weights), at most 0.05; with your `optimiser`, it is that one's own rate.
    batch_size : int or "auto", default "auto"
        Rows in a training batch. "auto" is 64 for dense layers alone, else 32.
    max_epochs : int, default 200
    patience : int, default 3
        These two are for `stop="validation"`.
    pretrain_epochs : int, default 6
        Passes over the prior rows; 0 skips pretraining.
    pretrain_learning_rate : float or "auto", default "auto"
        "auto" is six times the learning rate; with your `optimiser`, it is the learning rate.
    augment : callable, "affine", "auto" or None, default "auto"
        A function from a batch of inputs to a batch. "auto" is "affine" where inputs are "image".
    optimiser : callable, optional
        Builds a `torch.optim.Optimizer` from a list of weights, anew at each step, in place of Adam. It is also given
        `lr` if `learning_rate` is a number.
    training_loss : callable, optional
        From logits of shape (rows, classes) and class indices, or from values and standardised targets, to one number.
        It changes what is minimised, and not what is certified.
    train : callable, optional
        `train(module, inputs, targets)` changes the module in place, instead of the built-in loops: once on the prior
        rows, then at each step on all picks so far. It is given `prior`, `validation`, `added` and `seed` if it has
        parameters of those names. The global generators are seeded, and it must give the same weights each time.
    inputs : {"auto", "raw", "image", "table"}, default "auto"
        "auto" leaves arrays as they are for your own module, and otherwise goes by the shape of a row.
    independent_checkpoint : dict of tensors, optional
        A state dict to start from, which you declare never saw the certified rows.
    device : str, default "auto"
        "auto", "cpu" or a CUDA device.
    threads : int, optional
        CPU threads; by default PyTorch's current number. The certificate records it.

    Raises
    ------
    RiskcertError
        In `fit`, for a bad parameter, a module that is no fixed function of one row, or training that does not repeat.

    Examples
    --------
    >>> from riskcert import P2LClassifier
    >>> X = np.random.default_rng(0).normal(size=(200, 2))
    >>> learner = TorchLearner(lambda: nn.Linear(2, 2), training_loss=nn.MultiMarginLoss())
    >>> model = P2LClassifier(learner, prior_fraction=0, select="final").fit(X, X[:, 0] > X[:, 1])
    >>> model.certificate_.bound < 0.25
    True
    """

    order_dependent = True
    exact_memo = True
    probabilistic = True
    cache_bytes = 2 << 30

    module: str | Callable[..., nn.Module] = "mlp"
    _: KW_ONLY
    module_params: Mapping[str, Any] | None = None
    stop: str = "fitted"
    learning_rate: float | str = "auto"
    batch_size: int | str = "auto"
    max_epochs: int = 200
    patience: int = 3
    pretrain_epochs: int = 6
    pretrain_learning_rate: float | str = "auto"
    augment: str | Augment | None = "auto"
    optimiser: Callable[..., Any] | None = None
    training_loss: Callable[[Tensor, Tensor], Tensor] | None = None
    train: Callable[..., Any] | None = None
    inputs: str = "auto"
    independent_checkpoint: Mapping[str, Tensor] | None = None
    device: str = "auto"
    threads: int | None = None

    @property
    def pretrained(self) -> bool:  # type: ignore[override]
        return self.independent_checkpoint is not None

    @classmethod
    def paper(cls, module: str = "cnn", *, dropout: float = 0.2, learning_rate: float = 1e-3, **params: Any) -> Self:
        """The recipe of Bazinet et al. (2024), at one point of their grid of dropouts and learning rates.

        Parameters
        ----------
        module : {"cnn", "mlp"}, default "cnn"
        dropout : float, default 0.2
        learning_rate : float, default 1e-3
        **params
            Any other parameter of `TorchLearner`, in place of the paper's value.

        Returns
        -------
        TorchLearner

        Examples
        --------
        >>> TorchLearner.paper("mlp").stop
        'validation'
        """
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
        if self._has_own_training():
            sentences.append("The code that trains the network holds nothing computed from the certified rows.")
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
        if not (len(setup.prior) and self.pretrain_epochs):
            return predictor
        return self._repeatably(predictor, lambda one: self._pretrain(one, setup), check=True)

    def update(self, setup: Setup, previous: Predictor, picked: Rows, added: int) -> Predictor:
        assert isinstance(previous, TorchPredictor)
        inputs, head = previous.inputs, previous.head
        if not len(setup.prior) and len(picked).bit_length() > (len(picked) - added).bit_length():
            inputs, head = self._scales(setup, picked)
        if inputs.suits_weights_of(previous.inputs):
            predictor = TorchPredictor(copy.deepcopy(previous.module), inputs, head, previous.batch_size)
            same = inputs is previous.inputs and head is previous.head
            predictor.scales = previous.scales if same else _scale_arrays(setup, inputs, head)
        else:
            predictor = self._untrained(setup, inputs, head)
        # The certified step is always run twice. Doing that for the first step too finds training code that does not
        # repeat before a whole run is spent on it.
        return self._repeatably(
            predictor, lambda one: self._step(one, setup, picked, added), check=added == len(picked)
        )

    def restore(
        self, setup: Setup, picked: Rows, message: Mapping[str, Any], arrays: dict[str, np.ndarray]
    ) -> Predictor:
        weights = {name: array for name, array in arrays.items() if not name.startswith(SCALES_PREFIX)}
        if len(weights) == len(arrays):
            scales = self._scales(setup, picked)
        else:
            none = picked.take(np.arange(0))
            scales = with_stored_scales(*self._scales(replace(setup, prior=none), none), arrays, setup.task)
        predictor = self._untrained(setup, *scales)
        network.import_arrays(predictor.module, weights)
        return predictor

    def _has_own_training(self) -> bool:
        return any(code is not None for code in (self.optimiser, self.training_loss, self.train))

    def _repeatably(
        self, predictor: TorchPredictor, train: Callable[[TorchPredictor], None], *, check: bool
    ) -> TorchPredictor:
        twin = copy.deepcopy(predictor) if check and self._has_own_training() else None
        train(predictor)
        if twin is not None:
            train(twin)
            user_training.check_repeats(predictor, twin)
        return predictor

    def _pretrain(self, predictor: TorchPredictor, setup: Setup) -> None:
        seed, rate = derive_seed(setup.seed, "pretraining"), self.pretrain_learning_rate
        if isinstance(rate, str):
            rate = self.learning_rate if self.optimiser else PRETRAINING_SPEED_UP * self._rate(predictor.module)
        with runtime.seeded(seed, predictor.device):
            if self.train is not None:
                user_training.call_train(self.train, predictor, setup.prior, setup, len(setup.prior), seed)
            elif self.stop == "validation":
                trainer = self._trainer(predictor, rate)
                trainer.fit_with_validation(setup.prior, setup.validation, self.pretrain_epochs, self.patience)
            else:
                self._trainer(predictor, rate).fit_prior(setup.prior, self.pretrain_epochs)

    def _step(self, predictor: TorchPredictor, setup: Setup, picked: Rows, added: int) -> None:
        seed = derive_seed(setup.seed, "update", len(picked))
        with runtime.seeded(seed, predictor.device):
            if self.train is not None:
                user_training.call_train(self.train, predictor, picked, setup, added, seed)
            elif self.stop == "validation":
                trainer = self._trainer(predictor, self.learning_rate)
                trainer.fit_with_validation(picked, setup.validation, self.max_epochs, self.patience)
            else:
                self._trainer(predictor, self.learning_rate).fit_picks(picked, setup.prior)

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
            inputs = ImageInputs.fit(known.X) if kind == "image" else TableInputs.fit(known.X)
        if task.classes is not None:
            return inputs, ClassHead(len(task.classes))
        # A checkpoint already predicts in the target's own units.
        return inputs, ValueHead(0.0, 1.0) if self.pretrained else ValueHead(*mean_and_spread(known.y))

    def _untrained(self, setup: Setup, inputs: Inputs, head: Head) -> TorchPredictor:
        module, reseeded = (self._build(inputs, head, derive_seed(setup.seed, "weights", draw)) for draw in (0, 1))
        network.check_fresh(module, reseeded, self.independent_checkpoint or {})
        network.load_checkpoint(module, self.independent_checkpoint or {})
        network.check_rowwise(module, inputs.finish(inputs.probe(), module))
        if setup.task.is_classification:
            network.check_logits(reseeded, inputs.finish(inputs.probe(), module))
        device = runtime.choose_device(self.device)
        # The batch that keeps a CPU's cache warm would leave a GPU idle.
        batch_size = 1024 if device.type == "cuda" else 256 if _is_dense(module) else 32
        predictor = TorchPredictor(module.to(device), inputs, head, batch_size)
        predictor.scales = _scale_arrays(setup, inputs, head)
        return predictor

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

    def _trainer(self, predictor: TorchPredictor, rate: float | str) -> Trainer:
        size = (64 if _is_dense(predictor.module) else 32) if isinstance(self.batch_size, str) else self.batch_size
        affine = self.augment == "affine" or (self.augment == "auto" and isinstance(predictor.inputs, ImageInputs))
        augment = random_affine if affine else self.augment if callable(self.augment) else None
        loss = None if self.training_loss is None else user_training.checked_loss(self.training_loss, predictor.head)
        if self.optimiser is not None:
            optimiser = user_training.UserOptimiser(self.optimiser, predictor.module.parameters(), rate)
            return Trainer(predictor, 1.0, size, augment, optimiser, loss)
        rate = self._rate(predictor.module) if isinstance(rate, str) else rate
        return Trainer(predictor, rate, size, augment, loss=loss)


def _scale_arrays(setup: Setup, inputs: Inputs, head: Head) -> dict[str, np.ndarray]:
    return scale_arrays(inputs, head) if setup.rules.stored_models else {}


def _is_dense(module: nn.Module) -> bool:
    """Whether each weight is used once a row. Then only a large batch repays reading the weights from memory."""
    reusing = (nn.Conv1d, nn.Conv2d, nn.Conv3d, nn.RNNBase, nn.MultiheadAttention, nn.Embedding)
    return not any(isinstance(layer, reusing) for layer in module.modules())
