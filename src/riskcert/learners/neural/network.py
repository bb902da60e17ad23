"""A user's module: call its factory, run it, and move its tensors in and out."""

import copy
import inspect
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn

from riskcert.errors import RiskcertError

SHAPE_PARAMETERS = ("input_shape", "outputs")


def call_factory(factory: Any, params: Mapping[str, Any], input_shape: Sequence[int], outputs: int) -> nn.Module:
    """Our own copy of what the factory returns. It is given `input_shape` and `outputs` if it has such parameters."""
    if isinstance(factory, nn.Module) or not callable(factory):
        raise RiskcertError(
            f"TorchLearner needs a function or class that builds a module, not a {type(factory).__name__}: replay has "
            "to build it again from the seed. Pass, for example, lambda: nn.Linear(4, 2)."
        )
    signature = inspect.signature(factory)
    shapes = dict(zip(SHAPE_PARAMETERS, (tuple(input_shape), outputs), strict=True))
    arguments = {name: value for name, value in shapes.items() if name in signature.parameters} | dict(params)
    try:
        signature.bind(**arguments)
    except TypeError as error:
        raise RiskcertError(
            f"The function that builds the module cannot be called: {error}. Parameters named input_shape and outputs "
            "are filled in; give any others in module_params."
        ) from error
    # Without gradients, derived weights (weight_norm) are leaves, which can be copied.
    with torch.no_grad():
        module = factory(**arguments)
    if not isinstance(module, nn.Module):
        raise RiskcertError(f"The function must return a torch.nn.Module, but returned a {type(module).__name__}.")
    return copy.deepcopy(module).cpu().eval()


def first_call(module: nn.Module, row: Tensor) -> Tensor:
    """Run a new module on one row, twice over. Lazy layers take their shapes and weights here."""
    try:
        with torch.no_grad():
            outputs = forward(module, torch.cat([row, row]))
    except RiskcertError:
        raise
    except (RuntimeError, ValueError, IndexError) as error:
        raise RiskcertError(
            f"The module fails on rows of shape {tuple(row.shape[1:])} and type {row.dtype}: {error}. "
            "Give its function a parameter input_shape, and size the first layer by that."
        ) from error
    if not any(weight.requires_grad for weight in module.parameters()):
        raise RiskcertError("The module has no trainable weights. Unfreeze at least its last layer.")
    return outputs


def tensors_of(module: nn.Module) -> dict[str, Tensor]:
    """Every parameter and buffer, tied ones once, and including the buffers that `state_dict` leaves out."""
    return dict(module.named_parameters()) | dict(module.named_buffers())


def load_checkpoint(module: nn.Module, checkpoint: Mapping[str, Tensor]) -> None:
    """Load a state dict that may leave parts out, such as a new head, but holds nothing foreign."""
    try:
        foreign = module.load_state_dict(checkpoint, strict=False).unexpected_keys
    except (RuntimeError, TypeError) as error:
        raise RiskcertError(f"independent_checkpoint must be a state dict that fits the module: {error}") from error
    if foreign:
        raise RiskcertError(
            f"independent_checkpoint holds {foreign[0]!r}, which the module lacks. Rename or remove such entries."
        )


def forward(module: nn.Module, rows: Tensor) -> Tensor:
    """The module's outputs as (rows, outputs). Hugging Face's `.logits` and a flat vector are accepted."""
    result = module(rows)
    result = getattr(result, "logits", result)
    if isinstance(result, Tensor) and len(rows) == 1 and result.ndim < 2:
        result = result.reshape(1, -1)  # a bare squeeze() drops the rows' axis too
    if not isinstance(result, Tensor) or result.ndim not in (1, 2) or len(result) != len(rows):
        found = f"shape {tuple(result.shape)}" if isinstance(result, Tensor) else f"a {type(result).__name__}"
        raise RiskcertError(
            f"For {len(rows)} rows the module returned {found}. It must return one tensor of shape (rows, outputs)."
        )
    return result.reshape(len(rows), -1)


def score(module: nn.Module, rows: Tensor, batch_size: int) -> Tensor:
    """Outputs from batches that are all padded to one size.

    Kernels are chosen by shape, so padding keeps a row's last bits from depending on how many rows came with it.
    """
    parts = []
    with torch.no_grad():
        for batch in rows.split(batch_size):
            padding = batch[-1:].expand(batch_size - len(batch), *batch.shape[1:])
            # The copy also keeps a module that works in place away from the caller's rows.
            parts.append(forward(module, torch.cat([batch, padding]))[: len(batch)].clone())
    return torch.cat(parts)


def as_arrays(tensors: Mapping[str, Tensor]) -> dict[str, np.ndarray]:
    """Copies as numpy arrays. numpy has no bfloat16, and float32 holds it exactly."""
    return {
        name: (tensor.float() if tensor.dtype == torch.bfloat16 else tensor).detach().cpu().numpy().copy()
        for name, tensor in tensors.items()
    }


def export_arrays(module: nn.Module) -> dict[str, np.ndarray]:
    return as_arrays(tensors_of(module))


def import_arrays(module: nn.Module, arrays: Mapping[str, np.ndarray]) -> None:
    """The inverse of `export_arrays`, into a module of the same design."""
    tensors = tensors_of(module)
    for name in sorted(tensors.keys() | arrays.keys()):
        if name not in tensors or name not in arrays or tuple(tensors[name].shape) != arrays[name].shape:
            raise RiskcertError(
                f"The stored weights do not fit the module at {name!r}. Pass the function that it was fitted with."
            )
        tensors[name].detach().copy_(torch.tensor(arrays[name]))
