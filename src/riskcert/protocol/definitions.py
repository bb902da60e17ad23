"""From the name of a metric to its definition: which loss, on which rows, in which words. It shares out no δ."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from itertools import product
from typing import Any

from riskcert.data.task import Task
from riskcert.errors import RiskcertError
from riskcert.protocol import losses
from riskcert.protocol.budget import Budget
from riskcert.protocol.catalogue import METRICS, Among
from riskcert.protocol.claim import Scale
from riskcert.protocol.decision import UNLIMITED
from riskcert.protocol.losses import Loss, UserLoss
from riskcert.protocol.metrics import Metric

Name = str | UserLoss
UNFUNDED = Budget.of(0.0)  # no bound accepts it, so a metric that `Goal` gave no share cannot be claimed
_MOST_COMPARED = 20


@dataclass(frozen=True)
class Definitions:
    task: Task
    plain: Name  # the estimator's loss, which a difference is of
    limits: tuple[float, float] | None = None
    tolerance: float | None = None
    sigma: float | None = None
    positive: Any = None
    abstains: bool = False  # if so, claims are about the rows that are answered
    interval_limits: tuple[float, float] = UNLIMITED

    def of(self, name: Name) -> list[Metric]:
        """One metric, or one for each class."""
        if isinstance(name, UserLoss):
            return [Metric.of(self.loss(name), UNFUNDED, answered_only=self.abstains)]
        if name == "difference":
            return [self._difference()]
        if name == "calibration":
            return [self._calibration()]
        if name == "balanced_error":
            parts = tuple(self._named(name, label) for label in range(len(self.task.labels)))
            return [replace(parts[0], parts=parts)]
        if not METRICS[name].of_one_class:
            return [self._named(name, None)]
        labels, classes = self.positives(), self.task.classes or ()
        found = [self._named(name, label) for label in labels]
        return (
            found if len(found) == 1 else [replace(one, where={"class": classes[at]}) for at, one in enumerate(found)]
        )

    def errors_by_class(self) -> list[Metric]:
        errors = Metric.of(self.loss("error"), UNFUNDED, among=Among.POSITIVE, answered_only=self.abstains)
        return [
            replace(errors, words=f"error rate on class {label!r}", where={"class": label}, label=index)
            for index, label in enumerate(self.task.classes or ())
        ]

    def positives(self) -> Sequence[int]:
        """The class named; or the greater of two numbers; or else each class in turn."""
        classes = list(self.task.classes or ())
        if self.positive is None:
            return [1] if len(classes) == 2 and not isinstance(classes[1], str) else range(len(classes))
        if self.positive not in classes:
            raise RiskcertError(f"The positive class {self.positive!r} is not one of the labels {classes[:20]}.")
        return [classes.index(self.positive)]

    def loss(self, name: Name) -> Loss:
        if isinstance(name, UserLoss):
            return name.for_task(self.task)
        if name == "declined":
            return losses.declined_loss()
        if name == "uncovered":
            return losses.uncovered_loss(self.interval_limits, sets=self.task.is_classification)
        if self.task.is_classification:
            return losses.classification_loss("zero_one" if name == "error" else name)
        if name == "tolerance" and self.tolerance is not None:
            return losses.tolerance_loss(self.tolerance)
        if self.sigma is not None:
            return losses.regression_loss(name, None, losses.positive(self.sigma, "sigma"))
        # Without a range the loss is not claimed, and only steers.
        return losses.regression_loss(name, self.limits[1] - self.limits[0] if self.limits else 1.0, None)

    def _named(self, name: str, label: int | None) -> Metric:
        entry, answered = METRICS[name], self.abstains and name not in ("abstention", "auc")
        if entry.of_one_class and label is not None:
            loss = losses.selected_loss(label) if name == "selection_rate" else losses.one_class_loss(label)
            words = f"{entry.words} for {(self.task.classes or ())[label]!r}"
        else:
            loss = self.loss(entry.loss)
            words = entry.words or loss.words
        if name == "coverage" and self.task.is_classification:
            words = "coverage of the prediction sets"
        words += " among answered rows" * answered
        scale = replace(loss.scale, flipped=entry.higher_is_better, harmonic=name == "f1")
        return Metric(name, words, loss, scale, UNFUNDED, among=entry.among, label=label, answered_only=answered)

    def _difference(self) -> Metric:
        loss = self.loss(self.plain)
        if loss.sigma is not None or loss.needs_probabilities or loss.scale.root:
            raise RiskcertError("A difference is of the error rate, mae, mse, tolerance or a clipped CustomLoss.")
        words = f"difference from the old model in {loss.words}" + " among answered rows" * self.abstains
        scale = Scale(-loss.scale.width, 2 * loss.scale.width)
        return Metric("difference", words, loss, scale, UNFUNDED, answered_only=self.abstains, paired=True)

    def _calibration(self) -> Metric:
        """Of the positive class's probability; or with more classes and none named, of the likeliest class's."""
        positives = self.positives()
        label = positives[-1] if len(positives) <= 2 else None
        of = "top-class " * (label is None)
        words = f"expected {of}calibration error"
        if label is not None and len(self.task.labels) > 2:
            words += f" for class {(self.task.classes or ())[label]!r}"
        words += f" ({losses.CALIBRATION_BINS} equal bins)" + " among answered rows" * self.abstains
        parts = tuple(
            Metric("calibration", words, loss, loss.scale, UNFUNDED, label=label, answered_only=self.abstains)
            for signs in product((1, -1), repeat=losses.CALIBRATION_BINS)
            for loss in [losses.miscalibration_loss(label, signs)]
        )
        return replace(parts[0], parts=parts)


def gap_of(subgroups: Sequence[Metric], overall: Metric, column: str) -> Metric:
    """The largest difference in a metric between two of these subgroups."""
    scale, loss = overall.scale, overall.loss
    if not overall.has_gap:
        raise RiskcertError(
            f"A gap is a difference between two means or rates, and the {overall.words} is neither. "
            "Claim a rate such as error, recall or selection_rate, or leave out the gap."
        )
    if not 2 <= len(subgroups) <= _MOST_COMPARED:
        raise RiskcertError(
            f"A gap needs 2 to {_MOST_COMPARED} subgroups, and the column {column!r} has {len(subgroups)}. "
            "Use another column, or put its values into bands."
        )
    compared = overall.words if overall.label is None else overall.words.replace(" for ", " for class ", 1)
    words = f"largest gap by {column!r} in {compared}"
    wider = Scale(-scale.width, 2 * scale.width)
    return Metric("gap", words, loss, wider, UNFUNDED, where=overall.where, parts=tuple(subgroups))
