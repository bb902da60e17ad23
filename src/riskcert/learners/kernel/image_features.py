"""Fixed features of one image: which way its edges run, and its colours, on coarse grids. Nothing here is learnt."""

import math
from typing import Any

import numpy as np

from riskcert.errors import RiskcertError
from riskcert.learners.kernel.arithmetic import PORTABLE, Arithmetic
from riskcert.learners.kernel.expansion import snap

_SIDE = 28  # every image is resampled to this
_DIRECTIONS = 8
_EDGE_GRID, _EDGE_BLUR = 7, 2.0
_COLOUR_GRID, _COLOUR_WEIGHT = 4, 1.5
_SPREAD = 0.23 * _SIDE  # the standard deviation that a figure's ink is scaled to
_STRETCH = 0.6  # how far its narrow side is stretched to match: 0 keeps its proportions, 1 makes it square
_BATCH_PIXELS = 1 << 16


def image_features(images: np.ndarray, *, align: bool = True, arithmetic: Arithmetic = PORTABLE) -> np.ndarray:
    """One snapped float32 row for each image of shape (H, W, channels). A row depends on its own image alone."""
    channels = images.shape[3]
    features = np.empty((len(images), _EDGE_GRID**2 * _DIRECTIONS + _COLOUR_GRID**2 * channels), dtype=np.float32)
    batch = max(1, _BATCH_PIXELS // max(_SIDE**2, math.prod(images.shape[1:])))
    for start in range(0, len(images), batch):
        planes = _resample(_unit_range(images[start : start + batch]).transpose(0, 3, 1, 2), _SIDE, arithmetic)
        grey = planes[:, :3].mean(axis=1)
        colours = _resample(planes, _COLOUR_GRID, arithmetic).reshape(len(planes), -1)
        colours *= _COLOUR_WEIGHT / math.sqrt(colours.shape[1])
        edges = _edges(_aligned(grey, arithmetic) if align else grey, arithmetic)
        features[start : start + batch] = snap(np.hstack([edges, colours]))
    return features


def as_images(X: Any, shape: tuple[int, ...] | None) -> np.ndarray:
    """A view of shape (n, H, W, channels). Flat rows need `shape`, unless they are square and grey."""
    try:
        images = X.toarray() if hasattr(X, "toarray") else np.asarray(X)
        images = images if images.dtype.kind in "biuf" else images.astype(np.float64)
    except (TypeError, ValueError):
        raise RiskcertError(
            "image-kernel needs pixels, but X holds text. For a table use the kernel learner."
        ) from None
    pixels = math.prod(images.shape[1:])
    if shape is None and images.ndim == 2 and math.isqrt(pixels) ** 2 == pixels:
        shape = (math.isqrt(pixels),) * 2
    shape = tuple(shape or images.shape[1:])
    if len(shape) not in (2, 3) or math.prod(shape) != pixels or min(shape) < 1:
        raise RiskcertError(
            f"Rows of shape {images.shape[1:]} cannot be read as images of shape {shape}. Pass an array of shape "
            "(n, height, width) or (n, height, width, channels), or set image_shape. For a table use 'kernel'."
        )
    images = images.reshape(len(images), *shape, *[1] * (3 - len(shape)))
    channels_first = len(shape) == 3 and shape[0] <= 4 < shape[2]
    return images.transpose(0, 2, 3, 1) if channels_first else images


def _unit_range(images: np.ndarray) -> np.ndarray:
    if images.dtype == np.uint8:
        return images.astype(np.float32) / 255
    values = images.astype(np.float64)
    if not np.isfinite(values).all():
        raise RiskcertError("An image has a NaN or infinite pixel. Fill it in, or drop that image.")
    # The range of other types is unknown, and may not be read off other rows.
    return (values / np.maximum(np.abs(values).max(axis=(1, 2, 3), keepdims=True), 1)).astype(np.float32)


def _resample(planes: np.ndarray, side: int, arithmetic: Arithmetic) -> np.ndarray:
    """Resize the last two axes. Each plane is its own matrix product, so the batch cannot change its rounding."""
    planes = np.ascontiguousarray(planes)
    if planes.shape[-2:] == (side, side):
        return planes
    return _filtered(planes, _triangles(planes.shape[-2], side), _triangles(planes.shape[-1], side), arithmetic)


def _filtered(planes: np.ndarray, down: np.ndarray, across: np.ndarray, arithmetic: Arithmetic) -> np.ndarray:
    return arithmetic.product(arithmetic.product(down, planes), across.T)


def _offsets(size: int, cells: int) -> np.ndarray:
    """The distance of each pixel from the middle of each cell."""
    return np.arange(size) - ((np.arange(cells) + 0.5) * size / cells - 0.5)[:, None]


def _triangles(size: int, cells: int) -> np.ndarray:
    weights = np.maximum(1 - np.abs(_offsets(size, cells)) / max(1, size / cells), 0)
    return (weights / weights.sum(axis=1, keepdims=True)).astype(np.float32)


def _aligned(grey: np.ndarray, arithmetic: Arithmetic) -> np.ndarray:
    """A figure on a plain ground is centred, set upright and scaled by its moments. A photograph is left as it is."""
    border = np.hstack([grey[:, 0], grey[:, -1], grey[:, 1:-1, 0], grey[:, 1:-1, -1]])
    ground = np.median(border, axis=1, keepdims=True)
    figure = grey - ground[:, :, None]
    ink = np.abs(figure)
    plain = np.abs(border - ground) <= 0.05 * ink.max(axis=(1, 2))[:, None]
    strength = np.clip((plain.mean(axis=1) - 0.5) / 0.25, 0, 1).astype(np.float32)

    axis = np.arange(_SIDE, dtype=np.float32) - (_SIDE - 1) / 2
    by_row, by_column = ink.sum(axis=2), ink.sum(axis=1)
    mass = by_row.sum(axis=1) + 1e-12

    def mean(profile: np.ndarray, values: np.ndarray) -> np.ndarray:
        return (profile * values).sum(axis=1) / mass

    middle_y, middle_x = mean(by_row, axis), mean(by_column, axis)
    variance_y = np.maximum(mean(by_row, axis**2) - middle_y**2, 0.25)
    covariance = mean((ink * axis).sum(axis=2), axis) - middle_x * middle_y
    slant = np.clip(covariance / variance_y, -1, 1)
    variance_x = mean(by_column, axis**2) - middle_x**2 - 2 * slant * covariance + slant**2 * variance_y
    spreads = np.sqrt(np.stack([variance_y, np.maximum(variance_x, 0.25)]))
    power = arithmetic.power
    zoom_y, zoom_x = power(power(spreads, _STRETCH) * power(spreads.max(axis=0), 1 - _STRETCH) / _SPREAD, strength)

    down = zoom_y[:, None, None] * axis[:, None]
    across = zoom_x[:, None, None] * axis + (strength * slant)[:, None, None] * down
    return _sample(figure, down + (strength * middle_y)[:, None, None], across + (strength * middle_x)[:, None, None])


def _sample(images: np.ndarray, down: np.ndarray, across: np.ndarray) -> np.ndarray:
    """Bilinear values at offsets from the middle of each image, with zeros beyond its edges."""
    width = _SIDE + 3
    padded = np.pad(images, ((0, 0), (1, 2), (1, 2))).ravel()
    down, across = (np.clip(offset + (_SIDE + 1) / 2, 0, _SIDE + 1) for offset in (down, across))
    row, column = np.floor(down), np.floor(across)
    at = (np.arange(len(images))[:, None, None] * width + row.astype(np.int64)) * width + column.astype(np.int64)
    upper, lower = padded[at], padded[at + width]
    upper += (across - column) * (padded[at + 1] - upper)
    lower += (across - column) * (padded[at + width + 1] - lower)
    return upper + (down - row) * (lower - upper)


def _edges(grey: np.ndarray, arithmetic: Arithmetic) -> np.ndarray:
    """Sobel energy by direction, pooled on a grid, with contrast evened out within each cell and over the image."""
    identity = np.eye(_SIDE, dtype=np.float32)
    ahead, behind = (identity[np.clip(np.arange(_SIDE) + step, 0, _SIDE - 1)] for step in (1, -1))
    smooth, slope = ahead + 2 * identity + behind, ahead - behind
    dx, dy = _filtered(grey, smooth, slope, arithmetic), _filtered(grey, slope, smooth, arithmetic)
    energy = (dx * dx + dy * dy).ravel()
    turn = (arithmetic.arctan2(dy, dx).ravel() + 2 * math.pi) * (_DIRECTIONS / (2 * math.pi))
    whole = np.floor(turn)
    upper_share = energy * (turn - whole)
    direction, first = whole.astype(np.int64), np.arange(len(energy)) * _DIRECTIONS
    wrapped = np.arange(2 * _DIRECTIONS) % _DIRECTIONS
    maps = np.zeros(len(energy) * _DIRECTIONS, dtype=np.float32)
    maps[first + wrapped[direction]] = energy - upper_share
    maps[first + wrapped[direction + 1]] = upper_share

    pool = arithmetic.exp(-0.5 * np.minimum(np.square(_offsets(_SIDE, _EDGE_GRID) / _EDGE_BLUR), 50)).astype(np.float32)
    bands = arithmetic.product(pool, maps.reshape(len(grey), _SIDE, -1))
    cells = arithmetic.product(pool, bands.reshape(len(grey), _EDGE_GRID, _SIDE, _DIRECTIONS))
    cells = arithmetic.power(cells.reshape(len(grey), -1, _DIRECTIONS), 0.3)
    cells -= 0.7 * cells.mean(axis=2, keepdims=True)
    contrast = np.square(cells).sum(axis=2)
    cells /= arithmetic.power(contrast + 0.1 * contrast.mean(axis=1, keepdims=True) + 1e-12, 0.25)[:, :, None]
    flat = cells.reshape(len(grey), -1)
    return flat / np.sqrt(np.square(flat).sum(axis=1, keepdims=True) + 1e-3)
