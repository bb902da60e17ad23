"""What is to be certified, and each claim's share of δ. Both are fixed without the certified rows."""

import numbers
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from fractions import Fraction
from typing import Any

from riskcert.data.results import subgroup_key
from riskcert.errors import RiskcertError
from riskcert.protocol import losses, ranges
from riskcert.protocol.budget import Budget
from riskcert.protocol.catalogue import (
    CLASSES,
    METRICS,
    NUMBERS,
    TARGET_COSTS,
    THRESHOLD_TARGETS,
    VALUES,
    Among,
    metric_name,
)
from riskcert.protocol.decision import CANDIDATES, Decision
from riskcert.protocol.definitions import Definitions, Name, gap_of
from riskcert.protocol.learner import Setup
from riskcert.protocol.losses import UserLoss
from riskcert.protocol.metrics import Metric
from riskcert.protocol.remarks import Remark, remark
from riskcert.protocol.sampling import Sampling
from riskcert.protocol.tally import rounded_up

# These weights of δ are part of the archive format.
_WEIGHTS = {"claims": 19, "also": 1, "classes": 19, "subgroups": 19, "gaps": 19}
_MOST_CLAIMS = 5_000
_ONE_SIDED = ("calibration",)
# A user's loss with one of these names could be taken for the built-in one. The others are too common to reserve.
_RESERVED = METRICS.keys() - {"mean", "quantile", "gain", "gap", "calibration", "selection_rate"}
OWN_LOSS = "loss"  # among the claims, it stands for the goal's loss


@dataclass(frozen=True)
class Criteria:
    """A goal worked out for one split."""

    metrics: tuple[Metric, ...]
    steering: Metric  # the plain loss
    decision: Decision  # as far as it is fixed beforehand
    target: tuple[Metric, float] | None = None  # one of `metrics`, and the value that a decision is chosen to certify
    on_candidates: bool = False  # whether that decision must be one of `CANDIDATES`, since other claims pay for those
    tolerance: float | None = None  # a regressor's row is inappropriate when missed by more
    assumptions: tuple[Remark, ...] = ()
    classes: int = 0

    @property
    def needs_table(self) -> bool:
        return self.target is not None or any(metric.needs_table for metric in self.metrics)

    @property
    def needs_scores(self) -> bool:
        return bool(self.classes) and (self.target is not None or any(one.name == "auc" for one in self.metrics))


def most_loss(metric: Metric, target: float) -> float:
    """The mean loss that a target allows, rounded down."""
    return -rounded_up(Fraction(target) - 1) if metric.scale.flipped else target


@dataclass(frozen=True)
class Goal:
    """The fields are the estimators' parameters of the same names."""

    loss: Name = "zero_one"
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
    sets: float | None = None
    gap: bool = False
    old_model: str | None = None  # which one a difference is from
    predictor: str = "the model"
    clips_predictions: bool = True  # not those of a finished model, which is used as it is

    def target(self) -> tuple[str, float] | None:
        """The metric and the value for which a threshold, a least confidence, a width or a set is to be chosen."""
        given = (("error", self.abstain), ("coverage", self.interval), ("coverage", self.sets))
        asked = [(name, value) for name, value in given if value is not None]
        if len(asked) + (self.threshold is not None) > 1:
            raise RiskcertError(
                "A model takes one of a threshold, abstention, intervals and sets. Leave the others out."
            )
        if isinstance(self.threshold, Mapping):
            if len(self.threshold) != 1 or metric_name(str(*self.threshold)) not in THRESHOLD_TARGETS:
                raise RiskcertError(f"A threshold is a number, or one target for {', '.join(THRESHOLD_TARGETS)}.")
            asked = [(metric_name(name), value) for name, value in self.threshold.items()]
        for name, value in asked:
            if not isinstance(value, numbers.Real) or not 0 < float(value) < 1:
                raise RiskcertError(f"The target for {name} must lie between 0 and 1, not {value!r}. Write 90% as 0.9.")
        return next(((name, float(value)) for name, value in asked), None)

    def names(self) -> list[Name]:
        """The metrics claimed: those asked for, or else the loss or the target, and then what a target costs."""
        target = self._target_name()
        asked = [self.loss if name == OWN_LOSS else name for name in self.claims if name != "gap"]
        # Prediction sets take all of δ, since the error of the single likeliest class is not what their user wants.
        asked = asked or ([self.loss] if target is None or self.interval is not None else [])
        added = [] if target is None else [target, *TARGET_COSTS[target]]
        return list(dict.fromkeys(map(_spelt, [*asked, *added])))

    def criteria(self, setup: Setup, budget: Budget) -> Criteria:
        names, also, target = self.names(), [_spelt(name) for name in self.also], self.target()
        self._check(setup, names, also)
        definitions, assumptions = self._definitions(setup, [*names, *also])
        present = {"claims": True, "also": also, "classes": self.per_class, "subgroups": setup.task.subgroups}
        present["gaps"] = self.gap or "gap" in self.claims
        shares = budget.split({name: weight * bool(present[name]) for name, weight in _WEIGHTS.items()})
        events = {name: self._event(name, definitions, setup) for name in [*names, *also]}
        metrics = self._metrics(definitions, names, also, events, shares)

        aim, on_candidates = None, False
        if target is not None:
            at = next(at for at, one in enumerate(metrics) if one.name == target[0])
            chosen = replace(metrics[at], target=most_loss(metrics[at], target[1]))
            paying = [_paying_for_candidates(one, chosen, setup.sampling) for one in metrics]
            paying[at] = metrics[at] = chosen
            metrics, aim, on_candidates = paying, (chosen, target[1]), paying != metrics

        steering = Metric.of(definitions.loss(definitions.plain), shares["claims"])
        if names[0] == definitions.plain and names[0] != self._target_name():
            # Claims that stand on one share must take the very same bound, so they are given the same stakes.
            twins = [name for name in names[1:] if events[name] == events[names[0]]]
            for at in (0, *([one.name for one in metrics].index(str(twin)) for twin in twins)):
                metrics[at] = replace(metrics[at], steers=True)
            steering = metrics[0]
        return Criteria(
            tuple(metrics), steering, self._decision(definitions), aim, on_candidates, definitions.tolerance,
            assumptions + self._assumptions(metrics), len(setup.task.classes or ()),
        )  # fmt: skip

    def _event(self, name: Name, definitions: Definitions, setup: Setup) -> Name:
        """One name for the claims that are true or false together, such as "error ≤ 2%" and "accuracy ≥ 98%"."""
        same: dict[Name, Name] = {"accuracy": "error", "specificity": "false_alarms", "rmse": "mse"}
        if len(setup.task.classes or ()) == len(definitions.positives()) == 2:  # each class is the positive in turn
            same |= {"specificity": "recall", "false_alarms": "recall", "npv": "precision"}
        if not setup.rules.shared_events or self.sigma is not None:
            return name
        return f"target for {name}" if name == self._target_name() else same.get(name, name)

    def _metrics(
        self,
        definitions: Definitions,
        names: list[Name],
        also: list[Name],
        events: Mapping[Name, Name],
        shares: Mapping[str, Budget],
    ) -> list[Metric]:
        """Each share is divided equally: among columns, then their values, then events, then classes and sides."""

        def of_names(listed: list[Name], budget: Budget, one_sided: Sequence[Any] = _ONE_SIDED) -> list[Metric]:
            found, each = [], budget.one_of(len({events[name] for name in listed}))
            for name in listed:
                own = definitions.of(name)
                own += [one.other_side() for one in own] if self.two_sided and name not in one_sided else []
                found += sharing(own, each)
            return found

        def sharing(own: list[Metric], budget: Budget) -> list[Metric]:
            return [one.funded(budget.one_of(len(own))).changed(predictor=self.predictor) for one in own]

        columns = definitions.task.subgroups
        metrics = of_names(names, shares["claims"], (*_ONE_SIDED, self._target_name()))
        metrics += of_names(also, shares["also"]) if also else []
        metrics += sharing(definitions.errors_by_class(), shares["classes"]) if self.per_class else []
        for column, values in columns:
            each = of_names(names, shares["subgroups"].one_of(len(columns)).one_of(len(values)))
            metrics += [_in_subgroup(one, column, *value) for value in enumerate(values) for one in each]
        if "gaps" in shares:
            # The AUC, say, has no gap. That is an error only if none of the claims has one.
            compared = [name for name in names if definitions.of(name)[0].has_gap] or names
            distinct = len({events[name] for name in compared})
            for column, values in columns:
                for name in compared:
                    gaps = [
                        gap_of([_in_subgroup(one, column, *value) for value in enumerate(values)], one, column)
                        for one in definitions.of(name)
                    ]
                    metrics += sharing(gaps, shares["gaps"].one_of(len(columns)).one_of(distinct))
        if sum(len(one.parts) if one.name == "balanced_error" else 1 for one in metrics) > _MOST_CLAIMS:
            raise RiskcertError(f"That is more than {_MOST_CLAIMS:,} claims. Ask for fewer metrics or subgroups.")
        return metrics

    def _target_name(self) -> str | None:
        return None if (target := self.target()) is None else target[0]

    def _definitions(self, setup: Setup, claimed: list[Name]) -> tuple[Definitions, tuple[Remark, ...]]:
        """With a range and a tolerance where some loss needs them, and the assumption that a range brings."""
        plain = _spelt(self.loss)
        used = [*claimed, *([plain] if "difference" in claimed else [])]
        clipped = self.sigma is None and any(name in ("mae", "mse", "rmse") for name in used)
        ranged, tolerant = clipped or self.target_range is not None, "tolerance" in [*used, plain]
        limits, assumptions = ranges.limits(self.target_range, setup, self.clips_predictions) if ranged else (None, ())
        tolerance = ranges.tolerance(self.tolerance, setup) if tolerant or self.tolerance is not None else None
        abstains = self.abstain is not None
        found = Definitions(setup.task, plain, limits, tolerance, self.sigma, self.positive, abstains)
        if self.interval is not None and setup.rules.bounded_intervals:
            found = replace(found, interval_limits=ranges.interval_limits(self.target_range, limits, setup))
        return found, assumptions

    def _decision(self, definitions: Definitions) -> Decision:
        positives, limits = definitions.positives(), definitions.limits
        if self.threshold is None:
            return Decision(limits if self.clips_predictions else None, interval_limits=definitions.interval_limits)
        if len(positives) > 1:
            raise RiskcertError(
                f"Say which of the labels {definitions.task.labels.tolist()} the threshold flags, with positive= or "
                "--positive."
            )
        return Decision(limits, positives[0], None if self.target() else ranges.finite(self.threshold, "threshold"))

    def _assumptions(self, metrics: list[Metric]) -> tuple[Remark, ...]:
        # A loss that is sub-Gaussian on all rows need not be so, with the same σ, on some of them.
        found = [
            remark("sub_gaussian" + "_in_each" * one.is_conditional, loss=one.loss.name, sigma=f"{one.loss.sigma:.12g}")
            for one in metrics
            if one.loss.sigma is not None
        ]
        if any(one.paired for one in metrics):
            found.append(remark("old_model_unseen", name=f" ({self.old_model})" if self.old_model else ""))
        return tuple(found)

    def _check(self, setup: Setup, names: list[Name], also: list[Name]) -> None:
        task = setup.task
        losses_only = Goal(self.loss, self.also, self.per_class, self.target_range, self.tolerance, self.sigma)
        if not setup.rules.named_metrics and (self != losses_only or task.subgroups):
            raise RiskcertError("The archive's format had no such claims. Get the original file.")
        plain = losses.CLASSIFICATION_LOSSES if task.is_classification else losses.REGRESSION_LOSSES
        if not isinstance(self.loss, UserLoss) and not (isinstance(self.loss, str) and self.loss in plain):
            raise RiskcertError(
                f"There is no loss {self.loss!r} for this task. Use {', '.join(plain)} or a CustomLoss."
            )
        for name in [*names, *also, _spelt(self.loss)]:
            _check_name(name, setup)
        covering, other = ("sets", "interval") if task.is_classification else ("interval", "sets")
        if getattr(self, other) is not None:
            raise RiskcertError(f"{other} is not for this task. Use {covering}= or --{covering}.")
        for name, option in (("abstention", "abstain"), ("coverage", covering)):
            if name in [*names, *also] and getattr(self, option) is None:
                raise RiskcertError(f"A claim about {name} needs {option}= or --{option}.")
        if {"difference", "gap"} & set(also):
            raise RiskcertError("A difference is claimed with against=, and a gap with gap=. Leave them out of also.")
        if self._target_name() == "coverage" and (task.subgroups or "coverage" in also):
            raise RiskcertError(
                "The size of the intervals or sets is chosen on all rows, and no theorem here covers another claim "
                "about coverage at that size. Certify a subgroup's rows by themselves, or leave out --by and also."
            )
        if self.threshold is not None and len(task.classes or ()) != 2:
            raise RiskcertError("A threshold separates two classes. Keep two with --classes, or use --abstain.")
        self._check_gap(setup)

    def _check_gap(self, setup: Setup) -> None:
        if (self.gap or "gap" in self.claims) and not setup.task.subgroups:
            raise RiskcertError("A gap is between subgroups. Name their column with by= or --by.")


def _spelt(name: Name) -> Name:
    return name if isinstance(name, UserLoss) else metric_name(str(name))


def _check_name(name: Name, setup: Setup) -> None:
    other_task = NUMBERS if setup.task.is_classification else CLASSES
    known = [key for key, definition in METRICS.items() if definition.task not in (other_task, VALUES)]
    if isinstance(name, str) and name not in known:
        raise RiskcertError(f"There is no loss or metric {name!r} for this task. Use one of {', '.join(known)}.")
    if isinstance(name, UserLoss) and metric_name(str(name.name)) in _RESERVED and setup.rules.named_metrics:
        raise RiskcertError(f"The name {name.name!r} is that of a built-in metric. Give the CustomLoss another.")


def _in_subgroup(metric: Metric, column: str, index: int, value: Any) -> Metric:
    name = "class column" if column == "class" else column  # "class" is the key of a claim about one class
    return metric.changed(where={name: value, **metric.where}, subgroup=(subgroup_key(column), index))


def _paying_for_candidates(metric: Metric, target: Metric, sampling: Sampling) -> Metric:
    """A claim that the choice of a threshold could have favoured must hold at every candidate, and pays for each."""
    if metric.parts:
        return replace(metric, parts=tuple(_paying_for_candidates(part, target, sampling) for part in metric.parts))
    if target.name == "coverage" or metric.name == "auc":
        return metric  # no other loss reads the width or the sets, and the AUC reads only the scores
    if not (metric.answered_only or metric.loss.binary or metric.loss.is_custom):
        return metric  # neither its rows nor its loss read the decision
    # A choice that read only the positive rows is independent of the negative ones, and the other way round. That
    # fails for groups, which can hold both classes, and for strata, in which more of one class means less of the other.
    tied = sampling.grouped or (bool(sampling.stratum_shares) and not sampling.strata_are_classes)
    if {_only_class(metric), _only_class(target)} == {0, 1} and not tied:
        return metric
    return replace(metric, budget=metric.budget.one_of(len(CANDIDATES)))


def _only_class(metric: Metric) -> int | None:
    """Of two classes, the one whose rows are counted, if the label alone decides which count."""
    if metric.label is None or metric.reads_prediction:
        return None
    return {Among.POSITIVE: metric.label, Among.NEGATIVE: 1 - metric.label}.get(metric.among)
