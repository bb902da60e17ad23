"""What is to be certified: the losses, their ranges and each one's share of δ, fixed without the certified rows."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from riskcert.errors import RiskcertError
from riskcert.protocol import losses
from riskcert.protocol.budget import Budget
from riskcert.protocol.learner import Setup
from riskcert.protocol.losses import CustomLoss, Loss

# Further losses take compression bounds, which hardly feel δ. These weights are part of the archive format.
_WEIGHTS = {"headline": 19, "also": 1, "classes": 19}
_RANGE_MARGIN = 0.1


@dataclass(frozen=True)
class Quantity:
    """A loss to certify, on all rows or on those of one class."""

    loss: Loss
    budget: Budget
    words: str
    only_class: int | None = None


@dataclass(frozen=True)
class Criteria:
    """A goal with its ranges worked out. The first quantity is the headline."""

    quantities: tuple[Quantity, ...]
    limits: tuple[float, float] | None  # predictions are kept within these
    tolerance: float | None  # a regressor's row is inappropriate when missed by more
    assumptions: tuple[str, ...]


@dataclass(frozen=True)
class Goal:
    loss: str | CustomLoss = "zero_one"
    also: Sequence[str] = ()
    per_class: bool = False
    target_range: Any = None  # (low, high); {"assumed": (low, high)} when read off all the data; None for the prior's
    tolerance: float | None = None
    sigma: float | None = None

    def criteria(self, setup: Setup, budget: Budget) -> Criteria:
        names = [self.loss, *self.also]
        known = losses.CLASSIFICATION_LOSSES if setup.task.is_classification else losses.REGRESSION_LOSSES
        for name in names:
            if not isinstance(name, CustomLoss) and not (isinstance(name, str) and name in known):
                raise RiskcertError(f"There is no loss {name!r} for this task. Use {', '.join(known)} or a CustomLoss.")
        clipped = self.sigma is None and any(name in ("mae", "mse", "rmse") for name in names)
        limits, assumptions = self._limits(setup) if clipped or self.target_range is not None else (None, ())
        tolerance = self._tolerance(setup) if "tolerance" in names or self.tolerance is not None else None
        built = [self._loss(name, setup, limits, tolerance) for name in names]
        assumptions += tuple(
            f"The {loss.name} loss is sub-Gaussian with σ = {loss.sigma:.12g} for every model that could be built."
            for loss in built
            if loss.sigma is not None
        )
        used = {"headline": True, "also": bool(self.also), "classes": self.per_class}
        shares = budget.split({name: weight * used[name] for name, weight in _WEIGHTS.items()})
        quantities = [Quantity(built[0], shares["headline"], built[0].words)]
        quantities += [Quantity(loss, shares["also"].one_of(len(self.also)), loss.words) for loss in built[1:]]
        if self.per_class:
            classes, errors = setup.task.classes or (), losses.classification_loss("zero_one")
            quantities += [
                Quantity(errors, shares["classes"].one_of(len(classes)), f"error rate on class {label!r}", index)
                for index, label in enumerate(classes)
            ]
        return Criteria(tuple(quantities), limits, tolerance, assumptions)

    def _loss(
        self, name: str | CustomLoss, setup: Setup, limits: tuple[float, float] | None, tolerance: float | None
    ) -> Loss:
        if isinstance(name, CustomLoss):
            return name.for_task(setup.task)
        if setup.task.is_classification:
            return losses.classification_loss(name)
        if name == "tolerance" and tolerance is not None:
            return losses.tolerance_loss(tolerance)
        if self.sigma is not None or limits is None:
            return losses.regression_loss(name, None, losses.positive(self.sigma, "sigma"))
        return losses.regression_loss(name, limits[1] - limits[0], None)

    def _limits(self, setup: Setup) -> tuple[tuple[float, float], tuple[str, ...]]:
        if isinstance(self.target_range, dict):
            low, high = losses.finite_range(self.target_range.get("assumed"), "target_range")
            origin = (
                f"The target range [{low:.12g}, {high:.12g}] was read off all the data, certified rows included, "
                "and is assumed to have been known beforehand. The bound does not pay for that."
            )
        elif self.target_range is not None:
            low, high = losses.finite_range(self.target_range, "target_range")
            origin = f"The target range [{low:.12g}, {high:.12g}] was declared without looking at the certified rows."
        else:
            low, high = widened_range(_prior_targets(setup, "a range", "target_range=(low, high) or --target-range"))
            origin = (
                f"The target range [{low:.12g}, {high:.12g}] is that of the prior rows, widened by 10% at each end."
            )
        clipping = "Predictions are kept within it; for a target outside it, the loss certified is the clipped one."
        return (low, high), (f"{origin} {clipping}",)

    def _tolerance(self, setup: Setup) -> float:
        if self.tolerance is not None:
            return losses.positive(self.tolerance, "tolerance")
        return float(f"{0.5 * _prior_targets(setup, 'a tolerance', 'tolerance= or --tolerance').std():.3g}")


def widened_range(targets: np.ndarray) -> tuple[float, float]:
    low, high = float(targets.min()), float(targets.max())
    margin = _RANGE_MARGIN * (high - low)
    low, high = losses.finite_range((low - margin, high + margin), "The range of the targets")
    digits = 3 - math.floor(math.log10(high - low))  # ends that a person can read
    return round(low, digits), round(high, digits)


def _prior_targets(setup: Setup, needed: str, remedy: str) -> np.ndarray:
    targets = np.concatenate([setup.prior.y, setup.validation.y])
    if len(targets) < 2 or targets.min() == targets.max():
        cause = "the prior rows' targets do not vary" if len(targets) > 1 else f"there is {len(targets)} sample in them"
        raise RiskcertError(
            f"This loss needs {needed} that does not come from the certified rows, and the prior rows cannot give it: "
            f"{cause if len(targets) else 'there are none'} (n_samples={setup.n + len(targets)}). "
            f"Declare {remedy}, or set aside prior rows with prior_fraction= or --prior."
        )
    return targets
