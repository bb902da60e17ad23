"""The two networks of Bazinet et al. (2024), for any input shape."""

import math
from collections.abc import Sequence
from numbers import Integral, Real

import numpy as np
import torch
from torch import Tensor, nn

from riskcert.errors import RiskcertError

# Past this side, the dense layer after the convolutions would hold millions of weights for a few picks to set.
LARGEST_SIDE = 40
# Two unpadded 3×3 convolutions and a 2×2 pool leave nothing of a smaller image.
SMALLEST_UNPADDED_SIDE = 6


def mlp(
    input_shape: Sequence[int],
    outputs: int,
    *,
    hidden_layer_sizes: Sequence[int] = (600, 600, 600),
    dropout: float = 0.0,
) -> nn.Module:
    """Dense ReLU layers on the flattened row. The default widths are those in the paper's text."""
    _check_dropout(dropout)
    if not np.iterable(hidden_layer_sizes) or not all(isinstance(n, Integral) and n > 0 for n in hidden_layer_sizes):
        raise RiskcertError(
            f"hidden_layer_sizes must be whole numbers such as (64, 64), not {hidden_layer_sizes!r:.80}."
        )
    layers: list[nn.Module] = [nn.Flatten()]
    width = math.prod(input_shape)
    for next_width in hidden_layer_sizes:
        layers += [nn.Linear(width, next_width), nn.ReLU(inplace=True), nn.Dropout(dropout)]
        width = next_width
    return nn.Sequential(*layers, nn.Linear(width, outputs))


def cnn(input_shape: Sequence[int], outputs: int, *, dropout: float = 0.0) -> nn.Module:
    """Convolutions 3×3×32 and 3×3×64, a 2×2 max-pool and 128 dense units, on (channels, height, width) images.

    An image with a side over 40 pixels first passes through strided convolutions, each of which halves that side.
    """
    if len(input_shape) != 3:
        raise RiskcertError(
            f"cnn needs images, but each row has shape {tuple(input_shape)}. "
            "Pass X as (rows, height, width) or (rows, height, width, channels), or use mlp."
        )
    _check_dropout(dropout)
    channels, *sides = input_shape
    layers: list[nn.Module] = []
    while max(sides) > LARGEST_SIDE:
        down, across = (2 if side > LARGEST_SIDE else 1 for side in sides)
        layers += [nn.Conv2d(channels, 32, 3, stride=(down, across), padding=1), nn.ReLU(inplace=True)]
        channels, sides = 32, [math.ceil(sides[0] / down), math.ceil(sides[1] / across)]
    padded = min(sides) < SMALLEST_UNPADDED_SIDE
    pooled = [math.ceil(side / 2) if padded else (side - 4) // 2 for side in sides]
    layers += [
        nn.Conv2d(channels, 32, 3, padding=int(padded)),
        nn.ReLU(inplace=True),
        nn.Conv2d(32, 64, 3, padding=int(padded)),
        # ReLU and max commute, and pooling first leaves a quarter of the values to rectify.
        nn.MaxPool2d(2, ceil_mode=padded),
        nn.ReLU(inplace=True),
        FlattenChannelsLast(),
        nn.Dropout(dropout),
        nn.Linear(64 * math.prod(pooled), 128),
        nn.ReLU(inplace=True),
        nn.Dropout(dropout),
        nn.Linear(128, outputs),
    ]
    return nn.Sequential(*layers).to(memory_format=torch.channels_last)  # type: ignore[call-overload]


class FlattenChannelsLast(nn.Module):
    """Flatten images in the order in which channels-last memory holds them, which needs no copy."""

    def forward(self, images: Tensor) -> Tensor:
        return images.permute(0, 2, 3, 1).flatten(1)


def _check_dropout(dropout: float) -> None:
    if not isinstance(dropout, Real) or not 0 <= dropout < 1:
        raise RiskcertError(f"dropout must be at least 0 and below 1, not {dropout!r:.80}.")
