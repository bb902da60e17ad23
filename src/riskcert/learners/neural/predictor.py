"""A trained module with its input and output scales, as the protocol's fixed predictor."""

from dataclasses import astuple, dataclass
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn import functional

from riskcert.data.rows import Rows, count_rows
from riskcert.data.task import Task
from riskcert.errors import ArchiveError, RiskcertError
from riskcert.learners import stored
from riskcert.learners.neural import network
from riskcert.learners.neural.inputs import ImageInputs, Inputs, TableInputs
from riskcert.learners.table_encoder import TableEncoder
from riskcert.protocol.learner import Outputs, Predictor

# Scaled rows are four to eight times the size of byte images, so only this many batches of them exist at once.
BATCHES_AT_ONCE = 16
SCALES_PREFIX = "scales/"


@dataclass(frozen=True)
class ClassHead:
    """Reads a module's outputs as one logit for each class, or as one logit for the second of two classes."""

    classes: int

    @property
    def outputs(self) -> int:
        return self.classes

    def read(self, outputs: Tensor) -> Tensor:
        if outputs.shape[1] == 1 and self.classes == 2:
            return torch.cat([torch.zeros_like(outputs), outputs], dim=1)
        if outputs.shape[1] != self.classes:
            raise RiskcertError(
                f"The module gives {outputs.shape[1]} outputs for each row, but there are {self.classes} classes. "
                "End it with one logit for each class."
            )
        return outputs

    def targets(self, y: np.ndarray, device: torch.device) -> Tensor:
        return torch.tensor(y, dtype=torch.int64, device=device)

    def loss(self, outputs: Tensor, targets: Tensor) -> Tensor:
        return functional.cross_entropy(self.read(outputs), targets)

    def fitted(self, outputs: Tensor, targets: Tensor) -> bool:
        return bool((self.read(outputs).argmax(dim=1) == targets).all())

    def decode(self, outputs: Tensor) -> Outputs:
        logits = self.read(outputs).double()
        return Outputs(logits.argmax(dim=1).numpy(), logits.softmax(dim=1).numpy())


@dataclass(frozen=True)
class ValueHead:
    """Reads a module's one output as the target, in units of `spread` about `mean`."""

    mean: float
    spread: float
    outputs = 1

    def read(self, outputs: Tensor) -> Tensor:
        if outputs.shape[1] != 1:
            raise RiskcertError(f"The module gives {outputs.shape[1]} outputs for each row. Regression needs one.")
        return outputs[:, 0]

    def targets(self, y: np.ndarray, device: torch.device) -> Tensor:
        return torch.tensor((y - self.mean) / self.spread, device=device)

    def loss(self, outputs: Tensor, targets: Tensor) -> Tensor:
        # Picks are the rows missed by most, so they hold the outliers, which a squared loss would chase.
        return functional.smooth_l1_loss(self.read(outputs), targets.to(outputs.dtype), beta=0.5)

    def fitted(self, outputs: Tensor, targets: Tensor) -> bool:
        """Real targets are never met exactly, so training ends when the loss stalls."""
        return False

    def decode(self, outputs: Tensor) -> Outputs:
        return Outputs(self.read(outputs).double().numpy() * self.spread + self.mean)


Head = ClassHead | ValueHead


class TorchPredictor(Predictor):
    """`module` maps `inputs` of the rows to what `head` reads. Only the update that builds it may change it."""

    def __init__(self, module: nn.Module, inputs: Inputs, head: Head, batch_size: int) -> None:
        self.scales: dict[str, np.ndarray] = {}  # `inputs` and `head` as arrays, where an archive holds them
        self.module, self.inputs, self.head, self.batch_size = module, inputs, head, batch_size
        self.probabilistic = isinstance(head, ClassHead)
        self.nbytes = sum(tensor.nbytes for tensor in network.tensors_of(module).values())

    @property
    def device(self) -> torch.device:
        return next(self.module.parameters()).device

    def outputs(self, X: Any, memo: dict[Any, Any] | None = None) -> Outputs:
        if not count_rows(X):
            return self.head.decode(torch.empty(0, self.head.outputs))
        with network.unchanged(self.module):
            outputs = self.score(self._uploaded(X, memo)).cpu()
        if not outputs.isfinite().all():
            raise RiskcertError("The network's outputs are NaN or infinite. Scale X, or lower learning_rate.")
        return self.head.decode(outputs)

    def _uploaded(self, X: Any, memo: dict[Any, Any] | None) -> Tensor:
        encoder = self.inputs.encoder
        # On the CPU a plain upload costs next to nothing, and keeping it would double the data's memory.
        if memo is None or (self.device.type == "cpu" and encoder is None):
            return self.inputs.upload(X, self.device)
        if "uploaded" not in memo or memo["encoder"] is not encoder:
            memo.update(encoder=encoder, uploaded=self.inputs.upload(X, self.device))
        return memo["uploaded"]

    def score(self, rows: Tensor) -> Tensor:
        """The module's outputs for uploaded rows, left on the device."""
        self.module.eval()
        parts = (self.inputs.finish(part, self.module) for part in rows.split(BATCHES_AT_ONCE * self.batch_size))
        return torch.cat([network.score(self.module, part, self.batch_size) for part in parts])

    def upload(self, rows: Rows) -> tuple[Tensor, Tensor]:
        return self.inputs.upload(rows.X, self.device), self.head.targets(rows.y, self.device)

    def arrays(self) -> dict[str, np.ndarray]:
        return network.export_arrays(self.module) | self.scales

    def derived_from_rows(self) -> tuple[str, ...]:
        return ("the network's weights", *(["the inputs' means, spreads and category names"] * bool(self.scales)))


def scale_arrays(inputs: Inputs, head: Head) -> dict[str, np.ndarray]:
    """The scales of the inputs and the target as arrays, so that a network loads without the rows that gave them."""
    fitted = [inputs.mean, inputs.spread] if isinstance(inputs, ImageInputs) else inputs.encoder
    target = list(astuple(head)) if isinstance(head, ValueHead) else None
    if fitted is None and target is None:
        return {}
    return {
        SCALES_PREFIX + name: array for name, array in stored.to_arrays([fitted, list(inputs.shape), target]).items()
    }


def with_stored_scales(inputs: Inputs, head: Head, arrays: dict[str, np.ndarray], task: Task) -> tuple[Inputs, Head]:
    """The inverse of `scale_arrays`. `inputs` and `head` were fitted on no rows, and only say which kinds to make."""
    own = {name.removeprefix(SCALES_PREFIX): array for name, array in arrays.items() if name.startswith(SCALES_PREFIX)}
    fitted, shape, target = stored.from_arrays(own)
    if isinstance(fitted, TableEncoder):
        inputs = TableInputs(fitted, tuple(shape))
    elif isinstance(inputs, ImageInputs):
        inputs = ImageInputs(inputs.shape, inputs.channels_last, *map(float, fitted))
    if (target is None) != task.is_classification:
        raise ArchiveError("The stored network does not suit the archive's task. Get the original file.")
    return inputs, head if target is None else ValueHead(*map(float, target))
