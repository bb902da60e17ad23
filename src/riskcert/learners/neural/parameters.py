"""The values that the networks' parameters may take."""

import math
from collections.abc import Callable, Mapping
from numbers import Integral, Real
from typing import Any

from torch import Tensor

from riskcert.errors import RiskcertError
from riskcert.learners.neural.network import SHAPE_PARAMETERS
from riskcert.learners.neural.runtime import MOST_THREADS

Rule = tuple[str, Callable[[Any], bool]]


def _whole(least: int, most: int = 100_000) -> Rule:
    words = f"a whole number from {least} to {most:,}"
    return words, lambda value: isinstance(value, Integral) and least <= int(value) <= most


def _word(*words: str) -> Rule:
    return " or ".join(map(repr, words)), lambda value: isinstance(value, str) and value in words


def _is_state_dict(value: Any) -> bool:
    return isinstance(value, Mapping) and bool(value) and all(isinstance(part, Tensor) for part in value.values())


def _is_function(value: Any) -> bool:
    return callable(value) and not isinstance(value, type)


_AUTO = _word("auto")
_NONE: Rule = ("None", lambda value: value is None)
_RATE: Rule = ("a positive number", lambda value: isinstance(value, Real) and 0 < float(value) < math.inf)
_ALLOWED: dict[str, tuple[Rule, ...]] = {
    "module": (_word("mlp", "cnn"), ("a function that builds a module", callable)),
    "module_params": (("a dict", lambda value: isinstance(value, Mapping)), _NONE),
    "stop": (_word("fitted", "validation"),),
    "learning_rate": (_RATE, _AUTO),
    "batch_size": (_whole(1), _AUTO),
    "max_epochs": (_whole(1),),
    "patience": (_whole(1),),
    "pretrain_epochs": (_whole(0),),
    "pretrain_learning_rate": (_RATE, _AUTO),
    "augment": (("a function", callable), _word("affine", "auto"), _NONE),
    "optimiser": (("a class or function that builds one, such as torch.optim.SGD", callable), _NONE),
    "training_loss": (("a function of outputs and targets, such as nn.CrossEntropyLoss()", _is_function), _NONE),
    "train": (("a function of the module, inputs and targets", _is_function), _NONE),
    "inputs": (_word("raw", "image", "table", "auto"),),
    "independent_checkpoint": (("a state dict of tensors", _is_state_dict), _NONE),
    "device": (("a name such as 'cpu'", lambda value: isinstance(value, str)),),
    "threads": (_whole(1, MOST_THREADS), _NONE),
}
# The parameters that only the built-in loops read, each with the values that leave it unset.
_LOOP_SETTINGS = {
    "optimiser": (None,), "training_loss": (None,), "augment": ("auto", None), "stop": ("fitted",),
    "learning_rate": ("auto",), "pretrain_learning_rate": ("auto",), "batch_size": ("auto",),
}  # fmt: skip


def check_count(name: str, value: Any, least: int) -> None:
    wanted, allows = _whole(least)
    if not allows(value):
        raise RiskcertError(f"{name} must be {wanted}, not {value!r:.40}.")


def check_parameters(params: Mapping[str, Any]) -> None:
    for name, rules in _ALLOWED.items():
        if name in params and not any(allows(params[name]) for _, allows in rules):
            wanted = " or ".join(words for words, _ in rules)
            raise RiskcertError(f"TorchLearner's {name} must be {wanted}, not {params[name]!r:.80}.")
    if isinstance(params.get("module"), str) and set(SHAPE_PARAMETERS) & set(params.get("module_params") or ()):
        raise RiskcertError(
            "The data set a built-in network's input_shape and outputs. Take them out of module_params."
        )
    if params.get("train") and (
        unused := [name for name, unset in _LOOP_SETTINGS.items() if params[name] not in unset]
    ):
        raise RiskcertError(f"train does all the training, so {unused[0]} would be ignored. Set it inside train.")
