"""Random changes to training images. They draw on the step's seed alone, so the certificate does not pay for them."""

import torch
from torch import Tensor
from torch.nn import functional

from riskcert.errors import RiskcertError

# The largest change of each kind: radians, log scale (twice), shear, and shift (twice) as a share of half the side.
LIMITS = (0.26, 0.15, 0.15, 0.2, 0.12, 0.12)


def random_affine(images: Tensor) -> Tensor:
    """Turn, stretch, shear and shift each ([channels,] height, width) image a little. No flips: they change letters."""
    if images.ndim == 3:
        return random_affine(images[:, None])[:, 0]
    if images.ndim != 4 or not images.is_floating_point():
        raise RiskcertError(f"augment='affine' needs images, not rows of shape {tuple(images.shape[1:])}. Use None.")
    count, _, height, width = images.shape
    draws = torch.rand(len(LIMITS), count, dtype=images.dtype, device=images.device) * 2 - 1
    angle, log_across, log_down, shear, right, down = (draw * limit for draw, limit in zip(draws, LIMITS, strict=True))
    cos, sin, across, tall = angle.cos(), angle.sin(), log_across.exp(), log_down.exp()
    # The grid runs from -1 to 1 along both sides, so a true rotation needs their ratio.
    aspect = height / width
    rows = [across * cos, (shear - tall * sin) * aspect, right, across * sin / aspect, tall * cos, down]
    grid = functional.affine_grid(torch.stack(rows, 1).view(count, 2, 3), list(images.shape), align_corners=False)
    return functional.grid_sample(images, grid, padding_mode="border", align_corners=False)
