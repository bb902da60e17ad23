"""Losses of single rows, and the scale that takes each to [0, 1]."""

import math
from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import partial
from typing import Any

import numpy as np

from riskcert.data.results import Outputs
from riskcert.data.task import Task
from riskcert.errors import RiskcertError
from riskcert.protocol.catalogue import CUSTOM, metric_name
from riskcert.protocol.claim import Scale

LEAST_PROBABILITY = 1e-5
CALIBRATION_BINS = 5  # of equal width. The limit takes a bound for each of 2⁵ choices of signs, so they must be few
CLASSIFICATION_LOSSES = ("zero_one", "cross_entropy", "brier")
REGRESSION_LOSSES = ("mae", "mse", "rmse", "tolerance")


@dataclass(frozen=True)
class Loss:
    name: str
    words: str  # what its mean is called
    function: Callable[[Outputs, np.ndarray], np.ndarray]
    scale: Scale
    binary: bool = False  # only 0 and 1
    sigma: float | None = None  # set when the loss is assumed sub-Gaussian instead of clipped
    needs_probabilities: bool = False
    is_custom: bool = False
    has_worst: bool = True  # false for the selection rate, in which neither value is the bad one

    @property
    def metric(self) -> str:
        return CUSTOM if self.is_custom else metric_name(self.name)

    @property
    def has_cap(self) -> bool:
        """Whether a row's loss can lie outside the range, and is then cut off at it."""
        return self.sigma is None and (self.is_custom or self.name in ("mae", "mse", "rmse"))

    def is_cut(self, values: np.ndarray) -> np.ndarray:
        return (values < self.scale.offset) | (values > self.scale.offset + self.scale.width)

    def uncapped(self, outputs: Outputs, y: np.ndarray) -> np.ndarray:
        """Each row's loss in its own units. A row with no answer has the largest loss of the range."""
        unanswered = outputs.unanswered if self.has_worst else np.zeros(len(y), dtype=bool)
        if some := unanswered.any():
            if self.sigma is not None:
                raise RiskcertError(
                    "A row has no prediction, and a loss with no range has no worst case. Give a range."
                )
            outputs = replace(outputs, prediction=np.where(unanswered, 0, outputs.prediction))
        with np.errstate(over="ignore"):
            values = np.asarray(self.function(outputs, y))
        if values.shape != y.shape:
            raise RiskcertError(f"The loss {self.name!r} gave shape {values.shape}. It must give one value a row.")
        if self.binary and values.dtype == bool:
            return values | unanswered
        values = values.astype(np.float64, copy=False)
        values = np.where(unanswered, self.scale.offset + self.scale.width, values) if some else values
        if np.isnan(values).any() or (self.sigma is not None and not np.isfinite(values).all()):
            raise RiskcertError(f"The loss {self.name!r} is NaN or infinite on some row. Check the model's outputs.")
        return values

    def to_unit(self, values: np.ndarray) -> np.ndarray:
        """Those losses clipped and taken to [0, 1], or as they are when sub-Gaussian."""
        if self.binary or self.sigma is not None:
            return values
        return np.clip((values - self.scale.offset) / self.scale.width, 0.0, 1.0)

    def scaled(self, outputs: Outputs, y: np.ndarray) -> np.ndarray:
        return self.to_unit(self.uncapped(outputs, y)).astype(np.float64, copy=False)


class UserLoss:
    """A loss that the user supplies. `riskcert.CustomLoss` is the class that they call."""

    function: Callable[[Any, Any], Any]
    loss_range: tuple[float, float] | None
    sigma: float | None
    probabilities: bool
    name: str

    def for_task(self, task: Task) -> Loss:
        if (self.loss_range is None) == (self.sigma is None):
            raise RiskcertError("A CustomLoss needs either loss_range=(low, high) or sigma=. Give exactly one.")
        function = partial(_call_custom, self.function, task, self.probabilities)
        words = f"mean {self.name} loss"
        if self.loss_range is None:
            sigma = positive(self.sigma, "sigma")
            return Loss(
                self.name, words, function, Scale(), sigma=sigma, needs_probabilities=self.probabilities, is_custom=True
            )
        low, high = finite_range(self.loss_range, "loss_range")
        words += f" (each row's clipped to [{low:.12g}, {high:.12g}])"
        return Loss(
            self.name, words, function, Scale(low, high - low), needs_probabilities=self.probabilities, is_custom=True
        )


def finite_range(value: Any, name: str) -> tuple[float, float]:
    try:
        low, high = (float(end) for end in value)
    except (TypeError, ValueError):
        low = high = math.nan
    if not (low < high and math.isfinite((high - low) * (high - low))):
        raise RiskcertError(f"{name} must be two finite numbers, the lower first, not {value!r}.")
    return low, high


def positive(value: Any, name: str) -> float:
    if not isinstance(value, int | float | np.number) or not 0 < value < math.inf:
        raise RiskcertError(f"{name} must be a positive number, not {value!r}.")
    return float(value)


def classification_loss(name: str) -> Loss:
    if name == "zero_one":
        return Loss(name, "error rate", _wrong, Scale(), binary=True)
    if name == "cross_entropy":
        words = f"mean cross-entropy (probabilities clamped at {LEAST_PROBABILITY:g})"
        return Loss(name, words, _cross_entropy, Scale(0.0, -math.log(LEAST_PROBABILITY)), needs_probabilities=True)
    return Loss(name, "Brier score (half the squared distance to the label)", _brier, Scale(), needs_probabilities=True)


def tolerance_loss(tolerance: float) -> Loss:
    words = f"rate of missing the target by more than {tolerance:.12g}"
    return Loss("tolerance", words, partial(_missed, tolerance), Scale(), binary=True)


def regression_loss(name: str, width: float | None, sigma: float | None) -> Loss:
    """The absolute or squared error, clipped where a row is missed by more than `width`, or else sub-Gaussian."""
    words = {"mae": "mean absolute error", "mse": "mean squared error", "rmse": "root mean squared error"}[name]
    function = _absolute_error if name == "mae" else _squared_error
    if width is None:
        return Loss(name, words, function, Scale(root=name == "rmse"), sigma=sigma)
    scale = Scale(0.0, width if name == "mae" else width * width, root=name == "rmse")
    return Loss(name, f"{words} (each row's error counted up to {width:.12g})", function, scale)


def one_class_loss(label: int) -> Loss:
    return Loss("zero_one", "error rate", partial(_wrong_about, label), Scale(), binary=True)


def declined_loss() -> Loss:
    return Loss("abstention", "rate of abstention", _declined, Scale(), binary=True)


def _wrong_about(label: int, outputs: Outputs, y: np.ndarray) -> np.ndarray:
    return (outputs.prediction == label) != (y == label)


def _declined(outputs: Outputs, y: np.ndarray) -> Any:
    return outputs.declined


def selected_loss(label: int) -> Loss:
    """A row with no answer is not selected. Counting it as selected could hide a subgroup that gets no answers."""
    return Loss("selection_rate", "selection rate", partial(_selected, label), Scale(), binary=True, has_worst=False)


def _selected(label: int, outputs: Outputs, y: np.ndarray) -> np.ndarray:
    return outputs.prediction == label


def miscalibration_loss(label: int | None, signs: tuple[int, ...]) -> Loss:
    """The outcome less its predicted probability, times the sign of that probability's bin."""
    function = partial(_signed_miscalibration, label, np.array(signs))
    return Loss("calibration", "calibration error", function, Scale(-1.0, 2.0), needs_probabilities=True)


def binned_probabilities(label: int | None, outputs: Outputs, y: np.ndarray) -> tuple[np.ndarray, ...]:
    """Each row's bin, its probability of this class or else of its likeliest one, and whether that came true."""
    assert outputs.scores is not None
    classes = outputs.scores.argmax(axis=1) if label is None else label
    probability = outputs.scores[np.arange(len(y)), classes].astype(np.float64).clip(0.0, 1.0)
    return np.minimum(probability * CALIBRATION_BINS, CALIBRATION_BINS - 1).astype(np.int64), probability, y == classes


def _signed_miscalibration(label: int | None, signs: np.ndarray, outputs: Outputs, y: np.ndarray) -> np.ndarray:
    bins, probability, outcome = binned_probabilities(label, outputs, y)
    return signs[bins] * (outcome - probability)


def _outside_set(outputs: Outputs, y: np.ndarray) -> np.ndarray:
    assert outputs.members is not None
    return ~outputs.members[np.arange(len(y)), y]


def uncovered_loss(limits: tuple[float, float], *, sets: bool) -> Loss:
    if sets:
        return Loss("coverage", "rate of labels outside the sets", _outside_set, Scale(), binary=True)
    return Loss("coverage", "rate of targets outside the intervals", partial(_uncovered, limits), Scale(), binary=True)


def _uncovered(limits: tuple[float, float], outputs: Outputs, y: np.ndarray) -> np.ndarray:
    assert outputs.spread is not None  # a `Decision` has made it the half-width
    outside = (y < limits[0]) | (y > limits[1])
    return outside | (y < outputs.prediction - outputs.spread) | (y > outputs.prediction + outputs.spread)


def _wrong(outputs: Outputs, y: np.ndarray) -> np.ndarray:
    return outputs.prediction != y


def _cross_entropy(outputs: Outputs, y: np.ndarray) -> np.ndarray:
    assert outputs.scores is not None
    return -np.log(np.maximum(outputs.scores[np.arange(len(y)), y].astype(np.float64), LEAST_PROBABILITY))


def _brier(outputs: Outputs, y: np.ndarray) -> np.ndarray:
    assert outputs.scores is not None
    misses = outputs.scores.astype(np.float64)
    misses[np.arange(len(y)), y] -= 1.0
    return 0.5 * np.square(misses).sum(axis=1)


def _absolute_error(outputs: Outputs, y: np.ndarray) -> np.ndarray:
    return np.abs(outputs.prediction - y)


def _squared_error(outputs: Outputs, y: np.ndarray) -> np.ndarray:
    return np.square(outputs.prediction - y)


def _missed(tolerance: float, outputs: Outputs, y: np.ndarray) -> np.ndarray:
    return _absolute_error(outputs, y) > tolerance


def _call_custom(function: Callable[[Any, Any], Any], task: Task, soft: bool, outputs: Outputs, y: np.ndarray) -> Any:
    return function(task.decode(y.copy()), np.array(outputs.scores) if soft else task.decode(outputs.prediction.copy()))
