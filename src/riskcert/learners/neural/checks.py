"""Refuse the modules that no certificate can cover, before any training is spent on them."""

import contextlib
from collections.abc import Iterator, Mapping

import torch
from torch import Tensor, nn
from torch.nn.modules.batchnorm import _NormBase
from torch.nn.parameter import is_lazy

from riskcert.errors import RiskcertError
from riskcert.learners.neural.network import forward

# Initialisers that use no seed write a few constants (zeros, ones, an identity); trained weights hold many values.
MOST_CONSTANTS = 3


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
