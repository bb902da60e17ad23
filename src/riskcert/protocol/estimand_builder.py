"""From the name of a metric to its estimands: which loss, on which rows, in which words. It shares out no δ."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any

from riskcert.data.observations import subgroup_key
from riskcert.data.task import Task
from riskcert.errors import RiskcertError
from riskcert.protocol import losses
from riskcert.protocol.budget import Budget
from riskcert.protocol.claim import Scale
from riskcert.protocol.estimand import Estimand
from riskcert.protocol.losses import CustomLoss, Loss
from riskcert.protocol.metrics import METRICS, Among

Name = str | CustomLoss
_UNFUNDED = Budget.of(0.0)  # no bound accepts it, so an estimand that `Goal` gave no share cannot be claimed


@dataclass(frozen=True)
class EstimandBuilder:
    task: Task
    plain: Name  # the estimator's loss, which a difference is of
    limits: tuple[float, float] | None
    tolerance: float | None
    sigma: float | None
    positive: Any
    abstains: bool  # if so, claims are about the rows that are answered

    def of(self, name: Name) -> list[Estimand]:
        """One estimand, or one for each class."""
        if isinstance(name, CustomLoss):
            return [Estimand.of(self.loss(name), _UNFUNDED, answered_only=self.abstains)]
        if name == "difference":
            return [self._difference()]
        if name == "balanced_error":
            return [self._named(name, label) for label in range(len(self.task.labels))]
        if not METRICS[name].of_one_class:
            return [self._named(name, None)]
        labels, classes = self.positives(), self.task.classes or ()
        found = [self._named(name, label) for label in labels]
        return (
            found if len(found) == 1 else [replace(one, where={"class": classes[at]}) for at, one in enumerate(found)]
        )

    def errors_by_class(self) -> list[Estimand]:
        errors = Estimand.of(self.loss("error"), _UNFUNDED, among=Among.POSITIVE, answered_only=self.abstains)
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
        if isinstance(name, CustomLoss):
            return name.for_task(self.task)
        if name in ("declined", "uncovered"):
            return losses.declined_loss() if name == "declined" else losses.uncovered_loss()
        if self.task.is_classification:
            return losses.classification_loss("zero_one" if name == "error" else name)
        if name == "tolerance" and self.tolerance is not None:
            return losses.tolerance_loss(self.tolerance)
        if self.sigma is not None:
            return losses.regression_loss(name, None, losses.positive(self.sigma, "sigma"))
        # Without a range the loss is not claimed, and only steers.
        return losses.regression_loss(name, self.limits[1] - self.limits[0] if self.limits else 1.0, None)

    def _named(self, name: str, label: int | None) -> Estimand:
        metric, answered = METRICS[name], self.abstains and name not in ("abstention", "auc")
        if metric.of_one_class and label is not None:
            loss, words = losses.one_class_loss(label), f"{metric.words} for {(self.task.classes or ())[label]!r}"
        else:
            loss = self.loss(metric.loss)
            words = metric.words or loss.words
        words += " among answered rows" * answered
        scale = replace(loss.scale, flipped=metric.higher_is_better, harmonic=name == "f1")
        return Estimand(name, words, loss, scale, _UNFUNDED, among=metric.among, label=label, answered_only=answered)

    def _difference(self) -> Estimand:
        loss = self.loss(self.plain)
        if loss.sigma is not None or loss.needs_probabilities or loss.scale.root:
            raise RiskcertError("A difference is of the error rate, mae, mse, tolerance or a clipped CustomLoss.")
        words = f"difference from the old model in {loss.words}" + " among answered rows" * self.abstains
        scale = Scale(-loss.scale.width, 2 * loss.scale.width)
        return Estimand("difference", words, loss, scale, _UNFUNDED, answered_only=self.abstains)


def in_subgroup(estimand: Estimand, column: str, index: int, value: Any) -> Estimand:
    name = "class column" if column == "class" else column  # "class" is the key of a claim about one class
    return replace(estimand, where={name: value, **estimand.where}, subgroup=(subgroup_key(column), index))
