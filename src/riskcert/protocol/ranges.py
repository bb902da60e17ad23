"""The range of a real target, and the tolerance: declared, or taken from the prior rows."""

import math
import numbers
from typing import Any

import numpy as np

from riskcert.errors import RiskcertError
from riskcert.protocol.learner import Setup
from riskcert.protocol.losses import finite_range, positive
from riskcert.protocol.remarks import Remark, remark

_MARGIN = 0.1


def limits(declared: Any, setup: Setup, clips_predictions: bool = True) -> tuple[tuple[float, float], tuple[Remark]]:
    """The range, and the assumption that says where it came from."""
    if isinstance(declared, dict):
        low, high = finite_range(declared.get("assumed"), "target_range")
        origin = "assumed"
    elif declared is not None:
        low, high = finite_range(declared, "target_range")
        origin = "declared"
    else:
        low, high = widened(np.array(_summary(setup, "a range", "target_range=(low, high) or --target-range")[:2]))
        origin = "prior"
    code = f"{origin}_range_{'for_predictions' if clips_predictions else 'for_errors'}"
    return (low, high), (remark(code, low=f"{low:.12g}", high=f"{high:.12g}"),)


def interval_limits(declared: Any, limits: tuple[float, float] | None, setup: Setup) -> tuple[float, float]:
    """Where intervals end: at the range, and at zero if no range is declared and no prior target is negative."""
    (low, high), (count, least, _, _) = limits or (-math.inf, math.inf), setup.target_summary()
    return max(low, 0.0) if declared is None and count and least >= 0 else low, high


def tolerance(declared: float | None, setup: Setup) -> float:
    if declared is not None:
        return positive(declared, "tolerance")
    return float(f"{0.5 * _summary(setup, 'a tolerance', 'tolerance= or --tolerance')[2]:.3g}")


def widened(targets: np.ndarray) -> tuple[float, float]:
    low, high = float(targets.min()), float(targets.max())
    margin = _MARGIN * (high - low)
    low, high = finite_range((low - margin, high + margin), "The range of the targets")
    digits = 3 - math.floor(math.log10(high - low))  # ends that a person can read
    return round(low, digits), round(high, digits)


def finite(value: Any, name: str) -> float:
    if isinstance(value, bool) or not isinstance(value, numbers.Real) or not math.isfinite(value):
        raise RiskcertError(f"{name} must be a finite number, not {value!r}.")
    return float(value)


def _summary(setup: Setup, needed: str, remedy: str) -> tuple[float, float, float]:
    count, low, high, deviation = setup.target_summary()
    if count < 2 or low == high:
        cause = "the prior rows' targets do not vary" if count > 1 else f"there is {count:.0f} sample in them"
        raise RiskcertError(
            f"This loss needs {needed} that does not come from the certified rows, and the prior rows cannot give it: "
            f"{cause if count else 'there are none'} (n_samples={setup.n + count:.0f}). "
            f"Declare {remedy}, or, when training, set aside prior rows with prior_fraction= or --prior."
        )
    return low, high, deviation
