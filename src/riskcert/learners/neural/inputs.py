"""How rows become a network's input. Whatever is fitted here sees only prior rows and picks."""

from abc import ABC, abstractmethod
from dataclasses import dataclass
from typing import Any, Self

import numpy as np
import scipy.sparse
import torch
from torch import Tensor, nn

from riskcert.data.rows import take
from riskcert.errors import RiskcertError
from riskcert.learners.table_encoder import TableEncoder

# A spread taken from a few picks can put other rows thousands of spreads away, where a network's output is noise.
MOST_SPREADS = 20


class Inputs(ABC):
    """A fixed map from rows to input, in two stages, so that rows can stay on the device in their compact form."""

    shape: tuple[int, ...]  # of one row, as the module receives it

    @property
    def encoder(self) -> TableEncoder | None:
        """What `upload` depends on besides the rows, if anything."""
        return None

    @abstractmethod
    def upload(self, X: Any, device: torch.device) -> Tensor: ...

    def suits_weights_of(self, other: "Inputs") -> bool:
        """Whether each value means the same in both, so that training can go on from weights learnt on `other`."""
        return True

    def probe(self) -> Tensor:
        """Two made-up rows in uploaded form, of zeros and of ones, to try a module on."""
        return torch.stack([torch.zeros(self.shape), torch.ones(self.shape)])

    def finish(self, rows: Tensor, module: nn.Module) -> Tensor:
        """Uploaded rows as the module's input. The result may share their memory."""
        return rows.to(float_type(module))


@dataclass(frozen=True)
class RawInputs(Inputs):
    """Rows as they are, in the module's precision. Integers stay integers for a module that looks them up."""

    shape: tuple[int, ...]
    integers: bool

    def upload(self, X: Any, device: torch.device) -> Tensor:
        return as_tensor(X, device)

    def finish(self, rows: Tensor, module: nn.Module) -> Tensor:
        if self.integers and any(isinstance(m, nn.Embedding | nn.EmbeddingBag) for m in module.modules()):
            return rows.long()
        return super().finish(rows, module)


@dataclass(frozen=True)
class ImageInputs(Inputs):
    """Grey or colour images as (channels, height, width), standardised by one mean and one spread."""

    shape: tuple[int, ...]
    channels_last: bool
    mean: float
    spread: float

    @classmethod
    def fit(cls, images: Any) -> Self:
        shape = images.shape[1:] if len(images.shape) == 4 else (1, *images.shape[1:])
        if len(shape) != 3:
            raise RiskcertError(
                f"Images are needed, but each row has shape {images.shape[1:]}. "
                "Pass X as (rows, height, width) or (rows, height, width, channels), or use mlp."
            )
        channels_last = images.ndim == 4 and shape[2] < shape[0]
        if channels_last:
            shape = (shape[2], shape[0], shape[1])
        return cls(shape, channels_last, *mean_and_spread(images))

    def upload(self, X: Any, device: torch.device) -> Tensor:
        images = as_tensor(X, device)
        return images.permute(0, 3, 1, 2) if self.channels_last else images.reshape(len(images), *self.shape)

    def finish(self, rows: Tensor, module: nn.Module) -> Tensor:
        images = rows.to(float_type(module), copy=True, memory_format=torch.contiguous_format)
        return images.sub_(self.mean).div_(self.spread)


class TableInputs(Inputs):
    """A table's numbers standardised, its missing values filled in and its text as indicators."""

    def __init__(self, encoder: TableEncoder, shape: tuple[int, ...]) -> None:
        self._encoder, self.shape = encoder, shape

    @classmethod
    def fit(cls, X: Any) -> Self:
        encoder = TableEncoder(standardize=True).fit(X)
        return cls(encoder, encoder.transform(take(X, np.arange(0))).shape[1:])

    @property
    def encoder(self) -> TableEncoder:
        return self._encoder

    def upload(self, X: Any, device: torch.device) -> Tensor:
        return as_tensor(self.encoder.transform(X).clip(-MOST_SPREADS, MOST_SPREADS), device)

    def suits_weights_of(self, other: Inputs) -> bool:
        assert other.encoder is not None
        mine, theirs = self.encoder, other.encoder
        same_numbers = np.array_equal(mine.numeric_, theirs.numeric_) and np.array_equal(mine.gappy_, theirs.gappy_)
        return same_numbers and mine.categories_ == theirs.categories_


def mean_and_spread(values: np.ndarray) -> tuple[float, float]:
    """Mean and standard deviation of about a million of the values, and a usable pair for none or for equal ones."""
    if not values.size:
        return 0.0, 1.0
    some = values[: max(1, (1 << 20) // values[0].size)].astype(np.float64)
    mean, spread = float(some.mean()), float(some.std())
    return mean, spread if spread > 1e-9 * abs(mean) else abs(mean) or 1.0


def float_type(module: nn.Module) -> torch.dtype:
    return next((p.dtype for p in module.parameters() if p.is_floating_point()), torch.get_default_dtype())


def as_tensor(X: Any, device: torch.device) -> Tensor:
    values = X.toarray() if scipy.sparse.issparse(X) else np.asarray(X)
    if values.dtype.kind not in "biuf":
        try:
            values = values.astype(np.float64)
        except (TypeError, ValueError) as error:
            raise RiskcertError(f"The network needs numbers ({error}). Use inputs='table' to encode text.") from None
    if values.dtype.kind == "f" and not np.isfinite(values).all():
        raise RiskcertError("X holds NaN or infinite values. Replace them, or use inputs='table', which fills them in.")
    # PyTorch takes neither read-only nor byte-swapped arrays.
    return torch.from_numpy(np.require(values, values.dtype.newbyteorder("="), ["C", "W"])).to(device)
