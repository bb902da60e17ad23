"""A user's module: building it, refusing it if no certificate could cover it, running it, and copying its tensors."""

import contextlib
import copy
import inspect
from collections.abc import Iterator, Mapping, Sequence
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn.modules.batchnorm import _NormBase
from torch.nn.parameter import is_lazy

from riskcert.errors import RiskcertError

SHAPE_PARAMETERS = ("input_shape", "outputs")
# Initialisers that use no seed write a few constants (zeros, ones, an identity); trained weights hold many values.
MOST_CONSTANTS = 3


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


def check_fresh(module: nn.Module, reseeded: nn.Module, declared: Mapping[str, Tensor]) -> None:
    """Refuse weights that neither the seed nor the declared checkpoint explains: they may have seen certified rows."""
    others = dict(reseeded.named_parameters())
    aliases = module.state_dict(keep_vars=True)
    covered = {id(aliases[name]) for name in declared if name in aliases}
    free = {name: weights for name, weights in module.named_parameters() if id(weights) not in covered}
    fixed = [name for name, weights in free.items() if name in others and _same(weights, others[name])]
    # If nothing at all follows the seed, even a few values are suspect, unless they are zeros and ones.
    suspect = _is_not_blank if len(fixed) == len(free) else _is_varied
    unexplained = [name for name in fixed if suspect(free[name].detach())]
    unexplained += [
        f"{name}.running_mean"
        for name, layer in module.named_modules()
        if isinstance(layer, _NormBase) and layer.num_batches_tracked and id(layer.running_mean) not in covered
    ]
    if unexplained:
        raise RiskcertError(
            f"The module's {unexplained[0]!r} is the same under every seed, so the function returns a shared, trained "
            "or self-seeded module. Weights trained on the certified rows would make the certificate false. Build a "
            "new module on each call, without torch.manual_seed; or, if the weights never saw these rows, declare so "
            "with independent_checkpoint=module.state_dict()."
        )


def check_rowwise(module: nn.Module, rows: Tensor) -> None:
    """Refuse a module whose output for a row, in eval mode, is random or depends on other rows or earlier calls."""
    first, last = rows[:1], rows[-1:]
    with torch.no_grad(), unchanged(module):
        mixed = forward(module, torch.cat([last, first, last]))
        alone = forward(module, torch.cat([first, first, first]))
        again = forward(module, torch.cat([last, first, last]))
    if not torch.allclose(mixed, again, rtol=0, atol=0, equal_nan=True):
        raise RiskcertError(
            "The module gives two outputs for the same rows in eval mode, so it is no fixed predictor. "
            "Pass training=self.training to functional dropout, and add noise only while self.training."
        )
    # This looks for a design that mixes rows; the last bits may differ for harmless reasons.
    slack = 1e3 * torch.finfo(mixed.dtype).eps * (1 + float(mixed.nan_to_num(0.0, 0.0, 0.0).abs().max()))
    if not torch.allclose(mixed[1], alone[1], rtol=0, atol=slack, equal_nan=True):
        raise RiskcertError(
            "The module's output for a row depends on the other rows of its batch, so it is no fixed predictor. Look "
            "for BatchNorm with track_running_stats=False, or a recurrent or attention layer without batch_first=True."
        )


@contextlib.contextmanager
def unchanged(module: nn.Module) -> Iterator[None]:
    """Refuse a module whose buffers change, or whose parameters are written to, inside the block."""
    buffers = {name: tensor.clone() for name, tensor in module.named_buffers() if not is_lazy(tensor)}
    writes = {name: tensor._version for name, tensor in module.named_parameters() if not is_lazy(tensor)}
    yield
    changed = [name for name, tensor in module.named_parameters() if writes.get(name) != tensor._version]
    changed += [name for name, tensor in module.named_buffers() if not _same(tensor, buffers.get(name))]
    if changed:
        raise RiskcertError(
            f"Scoring rows in eval mode changes the module's {changed[0]!r}, so it would learn from unpicked rows. "
            "Update it only while self.training."
        )


def check_logits(module: nn.Module, rows: Tensor) -> None:
    """Refuse a classifier that ends in probabilities. Read as a logit, a sigmoid's output is always positive."""
    with torch.enable_grad():
        last = forward(module, rows).grad_fn
    while last is not None and last.name().startswith(("View", "Reshape", "Squeeze", "Unsqueeze", "Select")):
        last = last.next_functions[0][0]
    if last is not None and last.name().startswith(("Sigmoid", "Softmax")):
        raise RiskcertError("The module ends in a sigmoid or a softmax, but must return logits. Remove that last step.")


def _same(weights: Tensor, other: Tensor | None) -> bool:
    return other is not None and not is_lazy(weights) and weights.shape == other.shape and torch.equal(weights, other)


def _is_varied(weights: Tensor) -> bool:
    return len(weights.unique()) > MOST_CONSTANTS


def _is_not_blank(weights: Tensor) -> bool:
    return bool(((weights != 0) & (weights != 1)).any())
