"""What is to be certified: the metrics, their ranges and each one's share of δ, fixed without the certified rows."""

import numbers
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any

from riskcert.data.observations import subgroup_key
from riskcert.data.task import Task
from riskcert.errors import RiskcertError
from riskcert.protocol import losses, ranges
from riskcert.protocol.budget import Budget
from riskcert.protocol.claim import Scale
from riskcert.protocol.decision import CANDIDATES, Decision
from riskcert.protocol.estimand import Estimand
from riskcert.protocol.learner import Setup
from riskcert.protocol.losses import CustomLoss, Loss
from riskcert.protocol.metrics import CLASSES, METRICS, NUMBERS, THRESHOLD_TARGETS, Among, metric_name

# These weights are part of the archive format.
_WEIGHTS = {"claims": 19, "also": 1, "classes": 19, "subgroups": 19}
_MOST_ESTIMANDS = 5_000


@dataclass(frozen=True)
class Criteria:
    """A goal worked out for one split."""

    estimands: tuple[Estimand, ...]
    steering: Estimand  # the plain loss
    decision: Decision  # as far as it is fixed beforehand
    target: tuple[Estimand, float] | None  # one of `estimands`, and the value that a decision is chosen to certify
    on_candidates: bool  # whether that decision must be one of `CANDIDATES`, since other claims pay for those
    tolerance: float | None  # a regressor's row is inappropriate when missed by more
    assumptions: tuple[str, ...]


@dataclass(frozen=True)
class Goal:
    """The fields are the estimators' parameters of the same names."""

    loss: str | CustomLoss = "zero_one"
    also: Sequence[str] = ()
    per_class: bool = False
    target_range: Any = None  # (low, high); {"assumed": (low, high)} when read off all the data; None for the prior's
    tolerance: float | None = None
    sigma: float | None = None
    claims: Sequence[str] = ()
    positive: Any = None
    two_sided: bool = False
    threshold: float | Mapping[str, float] | None = None
    abstain: float | None = None
    interval: float | None = None
    old_model: str | None = None  # which one a difference is from
    predictor: str = "the model"

    def target(self) -> tuple[str, float] | None:
        """The metric and the value for which a threshold, a least confidence or a width is to be chosen."""
        asked = list(self.threshold.items()) if isinstance(self.threshold, Mapping) else []
        if isinstance(self.threshold, Mapping) and (
            len(asked) != 1 or metric_name(str(asked[0][0])) not in THRESHOLD_TARGETS
        ):
            raise RiskcertError(f"A threshold is a number, or one target for {', '.join(THRESHOLD_TARGETS)}.")
        asked += [
            (name, value) for name, value in (("error", self.abstain), ("coverage", self.interval)) if value is not None
        ]
        if self.abstain is not None and self.threshold is not None:
            raise RiskcertError("A model either takes a threshold or abstains. Leave one of the two out.")
        for name, value in asked:
            if not isinstance(value, numbers.Real) or not 0 < float(value) < 1:
                raise RiskcertError(f"The target for {name} must lie between 0 and 1, not {value!r}. Write 90% as 0.9.")
        return (metric_name(asked[0][0]), float(asked[0][1])) if asked else None

    def names(self) -> list[str | CustomLoss]:
        """The metrics claimed: those asked for, or else the loss or the target, and then what a target costs."""
        target = (self.target() or [None])[0]
        cost = {"recall": "false_alarms", "error": "abstention", "npv": "specificity", "coverage": None}.get(
            str(target), "recall"
        )
        unasked = [self.loss] if target in (None, "coverage") else []
        listed = [*(self.claims or unasked), *([target, cost] if target else [])]
        return list(dict.fromkeys(metric_name(name) if isinstance(name, str) else name for name in listed if name))

    def criteria(self, setup: Setup, budget: Budget) -> Criteria:
        task, names, target = setup.task, self.names(), self.target()
        also = [metric_name(name) if isinstance(name, str) else name for name in self.also]
        self._check(setup, [*names, *also])
        plain = metric_name(self.loss) if isinstance(self.loss, str) else self.loss
        used = [*names, *also, *([plain] if "difference" in names else [])]
        clipped = self.sigma is None and any(name in ("mae", "mse", "rmse") for name in used)
        limits, assumptions = (
            ranges.limits(self.target_range, setup) if clipped or self.target_range is not None else (None, ())
        )
        wants_tolerance = "tolerance" in [*used, plain] or self.tolerance is not None
        tolerance = ranges.tolerance(self.tolerance, setup) if wants_tolerance else None
        build = _Builder(self, task, limits, tolerance)

        present = {"claims": True, "also": bool(also), "classes": self.per_class, "subgroups": bool(task.subgroups)}
        shares = budget.split({name: weight * present[name] for name, weight in _WEIGHTS.items()})
        estimands = build.all(names, shares["claims"], one_sided=target and target[0])
        chosen = next(one for one in estimands if one.metric == target[0]) if target else None
        estimands += build.all(also, shares["also"]) if also else []
        if self.per_class:
            estimands += build.per_class(shares["classes"].one_of(len(task.labels)))
        for column, values in task.subgroups:
            share = shares["subgroups"].one_of(len(task.subgroups) * len(values))
            for index, value in enumerate(values):
                estimands += [
                    replace(one, where={column: value, **one.where}, subgroup=(subgroup_key(column), index))
                    for one in build.all(names, share)
                ]
        if len(estimands) > _MOST_ESTIMANDS:
            raise RiskcertError(f"That is more than {_MOST_ESTIMANDS:,} claims. Ask for fewer metrics or subgroups.")
        pays = [chosen is not None and _pays_for_candidates(one, chosen) for one in estimands]
        estimands = [
            replace(one, budget=one.budget.one_of(len(CANDIDATES))) if paying else one
            for one, paying in zip(estimands, pays, strict=True)
        ]
        steering = Estimand.of(build.loss(plain), shares["claims"])
        if names[0] == plain and chosen is not estimands[0]:
            steering = estimands[0] = replace(estimands[0], steers=True)
        assumptions += tuple(
            f"The {loss.name} loss is sub-Gaussian with σ = {loss.sigma:.12g} for every model that could be built."
            for loss in {one.loss.name: one.loss for one in estimands}.values()
            if loss.sigma is not None
        )
        if "difference" in names:
            assumptions += (
                f"The old model{f' ({self.old_model})' * bool(self.old_model)} never saw the certified rows.",
            )
        fixed = None if self.threshold is None or target else ranges.finite(self.threshold, "threshold")
        decision = Decision(limits, None if self.threshold is None else build.positives()[0], fixed)
        aim = (chosen, target[1]) if chosen and target else None
        return Criteria(tuple(estimands), steering, decision, aim, any(pays), tolerance, assumptions)

    def _check(self, setup: Setup, names: list[Any]) -> None:
        task = setup.task
        known = [
            name for name, metric in METRICS.items() if metric.task != (NUMBERS if task.is_classification else CLASSES)
        ]
        older = Goal(self.loss, self.also, self.per_class, self.target_range, self.tolerance, self.sigma)
        if setup.version == 1 and (self != older or task.subgroups):
            raise RiskcertError("Format 1 had no such claims. Get the original file.")
        plain = losses.CLASSIFICATION_LOSSES if task.is_classification else losses.REGRESSION_LOSSES
        if not isinstance(self.loss, CustomLoss) and not (isinstance(self.loss, str) and self.loss in plain):
            raise RiskcertError(
                f"There is no loss {self.loss!r} for this task. Use {', '.join(plain)} or a CustomLoss."
            )
        for name in [*names, self.loss]:
            if isinstance(name, CustomLoss):
                if metric_name(str(name.name)) in METRICS and setup.version > 1:
                    raise RiskcertError(
                        f"The name {name.name!r} is that of a built-in metric. Give the CustomLoss another."
                    )
            elif not isinstance(name, str) or metric_name(name) not in known:
                raise RiskcertError(
                    f"There is no loss or metric {name!r} for this task. Use one of {', '.join(known)}."
                )
        needs = {"abstention": ("abstain", self.abstain), "coverage": ("interval", self.interval)}
        for name, (option, value) in needs.items():
            if name in names and value is None:
                raise RiskcertError(f"A claim about {name} needs {option}= or --{option}.")
        if self.interval is not None and task.subgroups:
            raise RiskcertError(
                "The intervals' width is chosen on all rows, and no theorem here covers a subgroup at that width. "
                "Certify the subgroup's rows by themselves, or leave out --by."
            )
        if self.threshold is not None and len(task.classes or ()) != 2:
            raise RiskcertError("A threshold separates two classes. Keep two with --classes, or use --abstain.")


def _pays_for_candidates(estimand: Estimand, target: Estimand) -> bool:
    """Whether a claim moves with the chosen decision, on rows that its choice read or that predictions select."""
    if estimand is target or target.metric == "coverage":
        return False
    moves = estimand.answered_only or estimand.loss.binary or estimand.loss.is_custom
    by_label = {(one.among is Among.POSITIVE) == (one.label == target.label) for one in (estimand, target)}
    apart = len(by_label) == 2 and all(one.among in (Among.POSITIVE, Among.NEGATIVE) for one in (estimand, target))
    return moves and estimand.metric != "auc" and not apart


@dataclass(frozen=True)
class _Builder:
    goal: Goal
    task: Task
    limits: tuple[float, float] | None
    tolerance: float | None

    def all(self, names: Sequence[Any], budget: Budget, one_sided: Any = None) -> list[Estimand]:
        """Each name takes an equal share, and divides it among its classes and sides."""
        estimands = []
        for name in names:
            own = list(self._one(name, budget))
            own += [one.other_side() for one in own] if self.goal.two_sided and name != one_sided else []
            estimands += [
                replace(one, budget=budget.one_of(len(names) * len(own)), predictor=self.goal.predictor) for one in own
            ]
        return estimands

    def per_class(self, budget: Budget) -> list[Estimand]:
        errors = Estimand.of(
            self.loss("error"),
            budget,
            among=Among.POSITIVE,
            answered_only=self._abstains,
            predictor=self.goal.predictor,
        )
        return [
            replace(errors, words=f"error rate on class {label!r}", where={"class": label}, label=index)
            for index, label in enumerate(self.task.classes or ())
        ]

    @property
    def _abstains(self) -> bool:
        return self.goal.abstain is not None

    def _one(self, name: str | CustomLoss, budget: Budget) -> Iterator[Estimand]:
        if isinstance(name, CustomLoss):
            yield Estimand.of(self.loss(name), budget, answered_only=self._abstains)
            return
        metric, classes = METRICS[name], self.task.classes or ()
        answered = self._abstains and name not in ("abstention", "auc")
        if name == "difference":
            loss = self.loss(self.goal.loss)
            if loss.sigma is not None or loss.needs_probabilities or loss.scale.root:
                raise RiskcertError("A difference is of the error rate, mae, mse, tolerance or a clipped CustomLoss.")
            scale, words = (
                Scale(-loss.scale.width, 2 * loss.scale.width),
                f"difference from the old model in {loss.words}",
            )
            yield Estimand(name, words, loss, scale, budget, answered_only=answered)
            return
        labels = (
            self.positives() if metric.of_one_class else range(len(classes)) if name == "balanced_error" else [None]
        )
        for label in labels:
            loss = losses.one_class_loss(label or 0) if metric.of_one_class else self.loss(metric.loss)
            scale = replace(loss.scale, flipped=metric.higher_is_better, harmonic=name == "f1")
            words = (metric.words or loss.words) + (f" for {classes[label or 0]!r}" if metric.of_one_class else "")
            where = {"class": classes[label or 0]} if metric.of_one_class and len(labels) > 1 else {}
            words += " among answered rows" * answered
            yield Estimand(name, words, loss, scale, budget, where, metric.among, label, answered_only=answered)

    def positives(self) -> Sequence[int]:
        """The class named; or the greater of two numbers; or else each class in turn."""
        classes, positive = list(self.task.classes or ()), self.goal.positive
        if positive is not None and positive not in classes:
            raise RiskcertError(f"The positive class {positive!r} is not one of the labels {classes[:20]}.")
        if positive is not None or (len(classes) == 2 and not isinstance(classes[1], str)):
            return [1 if positive is None else classes.index(positive)]
        if self.goal.threshold is not None:
            raise RiskcertError(f"Say which of the labels {classes} the threshold flags, with positive= or --positive.")
        return range(len(classes))

    def loss(self, name: str | CustomLoss) -> Loss:
        if isinstance(name, CustomLoss):
            return name.for_task(self.task)
        if name in ("declined", "uncovered"):
            return losses.declined_loss() if name == "declined" else losses.uncovered_loss()
        if self.task.is_classification:
            return losses.classification_loss("zero_one" if name == "error" else name)
        if name == "tolerance" and self.tolerance is not None:
            return losses.tolerance_loss(self.tolerance)
        if self.goal.sigma is not None:
            return losses.regression_loss(name, None, losses.positive(self.goal.sigma, "sigma"))
        # Without a range the loss is not claimed, and only steers.
        return losses.regression_loss(name, self.limits[1] - self.limits[0] if self.limits else 1.0, None)
