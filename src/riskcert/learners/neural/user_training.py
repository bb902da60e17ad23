"""The user's own optimiser, loss or training function, called with only what a certificate allows it to see."""

import copy
import inspect
from collections.abc import Callable, Iterable
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn

from riskcert.data.rows import Rows
from riskcert.errors import NotReproducibleError, RiskcertError
from riskcert.learners.neural.predictor import Head, TorchPredictor, ValueHead
from riskcert.protocol.learner import Setup


class UserOptimiser:
    """A new `torch.optim.Optimizer`, whose own rates the trainer's schedule scales."""

    def __init__(self, build: Callable[..., Any], weights: Iterable[Tensor], rate: float | str) -> None:
        self.weights = [weight for weight in weights if weight.requires_grad]
        options = {} if isinstance(rate, str) else {"lr": rate}
        _check_call(build, "optimiser", "the weights" + " and lr" * bool(options), self.weights, **options)
        self.optimiser = build(list(self.weights), **options)
        if not isinstance(self.optimiser, torch.optim.Optimizer):
            raise RiskcertError(
                f"optimiser must return a torch.optim.Optimizer, but returned a {type(self.optimiser).__name__}."
            )
        # One that was kept from an earlier call would go on changing an earlier step's predictor.
        moved = {id(weight) for group in self.optimiser.param_groups for weight in group["params"]}
        if not moved <= set(map(id, self.weights)):
            raise RiskcertError("optimiser must build a new optimiser on each call, from the weights that it is given.")
        self.rates = [(group, group["lr"]) for group in self.optimiser.param_groups if group.get("lr") is not None]

    def step(self, share: float, backward: Callable[[], Tensor]) -> None:
        """One step at this share of its rates. L-BFGS and its kin call `backward` several times."""
        for group, rate in self.rates:
            group["lr"] = rate * share

        def closure() -> Tensor:
            self._clear()
            return backward()

        self.optimiser.step(closure)
        self._clear()

    def _clear(self) -> None:
        for weight in self.weights:
            weight.grad = None


def checked_loss(function: Callable[[Tensor, Tensor], Tensor], head: Head) -> Callable[[Tensor, Tensor], Tensor]:
    """`function` on the module's outputs as `head` reads them."""
    _check_call(function, "training_loss", "outputs and targets", None, None)
    own = copy.deepcopy(function) if isinstance(function, nn.Module) else function

    def loss(outputs: Tensor, targets: Tensor) -> Tensor:
        value = own(head.read(outputs), targets.to(outputs.dtype) if isinstance(head, ValueHead) else targets)
        if not isinstance(value, Tensor) or value.numel() != 1 or (outputs.requires_grad and not value.requires_grad):
            raise RiskcertError(
                "training_loss must return one number for the batch, as a tensor computed from the outputs. "
                "End it with .mean(), and not with .item() or .detach()."
            )
        return value

    return loss


def call_train(
    train: Callable[..., Any], predictor: TorchPredictor, rows: Rows, setup: Setup, added: int, seed: int
) -> None:
    """Let `train` change the module of a predictor that is still being built, on the picks or the prior rows."""
    module = predictor.module

    def tensors(some: Rows) -> tuple[Tensor, Tensor]:
        inputs, targets = predictor.upload(some if len(some) else rows.take(np.arange(1)))
        inputs = predictor.inputs.finish(inputs, module)
        targets = targets.to(next(module.parameters()).dtype) if targets.is_floating_point() else targets
        return inputs[: len(some)].clone(), targets[: len(some)].clone()

    on_request: dict[str, Callable[[], Any]] = {
        "prior": lambda: tensors(rows.take(np.arange(0)) if rows is setup.prior else setup.prior),
        "validation": lambda: tensors(setup.validation),
        "added": lambda: added,
        "seed": lambda: seed,
    }
    options = {name: make() for name, make in on_request.items() if name in inspect.signature(train).parameters}
    _check_call(train, "train", "the module, inputs and targets", None, None, None, **options)
    with torch.enable_grad():
        returned = train(module.train(), *tensors(rows), **options)
    if isinstance(returned, nn.Module) and returned is not module:
        raise RiskcertError("train must change the module that it is given. Copy weights in with load_state_dict.")
    # The function may keep the module, and must not be able to change a predictor once it is built.
    module.zero_grad(set_to_none=True)
    with torch.no_grad():
        predictor.module = copy.deepcopy(module).eval()


def check_repeats(first: TorchPredictor, second: TorchPredictor) -> None:
    again = second.arrays()
    for name, weights in first.arrays().items():
        if name not in again or not np.array_equal(weights, again[name], equal_nan=True):
            raise NotReproducibleError(
                f"The training code does not repeat: twice from the same weights, rows and seed it gave another "
                f"{name!r}, so nobody could verify its certificate. Keep nothing between calls, and draw only from the "
                "global generators of PyTorch, NumPy and Python, or from one made with the seed parameter of train."
            )


def _check_call(function: Callable[..., Any], name: str, wanted: str, *arguments: Any, **options: Any) -> None:
    try:
        inspect.signature(function).bind(*arguments, **options)
    except TypeError as error:
        raise RiskcertError(f"{name} is called with {wanted}, but cannot take them: {error}.") from error
    except ValueError:
        pass  # a built-in function has no signature to check
