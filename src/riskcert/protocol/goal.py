"""What is to be certified, and each claim's share of δ. Both are fixed without the certified rows."""

import numbers
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any

from riskcert.errors import RiskcertError
from riskcert.protocol import losses, ranges
from riskcert.protocol.budget import Budget
from riskcert.protocol.decision import CANDIDATES, Decision
from riskcert.protocol.estimand import Estimand
from riskcert.protocol.estimand_builder import EstimandBuilder, Name, in_subgroup
from riskcert.protocol.learner import Setup
from riskcert.protocol.losses import CustomLoss
from riskcert.protocol.metrics import CLASSES, METRICS, NUMBERS, TARGET_COSTS, THRESHOLD_TARGETS, Among, metric_name

# These weights are part of the archive format.
_WEIGHTS = {"claims": 19, "also": 1, "classes": 19, "subgroups": 19}
_MOST_ESTIMANDS = 5_000
OWN_LOSS = "loss"  # among the claims, it stands for the goal's loss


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
    old_model: str | None = None  # which one a difference is from
    predictor: str = "the model"
    clips_predictions: bool = True  # not those of a finished model, which is used as it is

    def target(self) -> tuple[str, float] | None:
        """The metric and the value for which a threshold, a least confidence or a width is to be chosen."""
        asked = {
            name: value for name, value in (("error", self.abstain), ("coverage", self.interval)) if value is not None
        }
        if self.abstain is not None and self.threshold is not None:
            raise RiskcertError("A model either takes a threshold or abstains. Leave one of the two out.")
        if isinstance(self.threshold, Mapping):
            if len(self.threshold) != 1 or metric_name(str(*self.threshold)) not in THRESHOLD_TARGETS:
                raise RiskcertError(f"A threshold is a number, or one target for {', '.join(THRESHOLD_TARGETS)}.")
            asked |= {metric_name(name): value for name, value in self.threshold.items()}
        for name, value in asked.items():
            if not isinstance(value, numbers.Real) or not 0 < float(value) < 1:
                raise RiskcertError(f"The target for {name} must lie between 0 and 1, not {value!r}. Write 90% as 0.9.")
        return next(((name, float(value)) for name, value in asked.items()), None)

    def names(self) -> list[Name]:
        """The metrics claimed: those asked for, or else the loss or the target, and then what a target costs."""
        target = self._target_name()
        asked = [self.loss if name == OWN_LOSS else name for name in self.claims] or (
            [self.loss] if target in (None, "coverage") else []
        )
        added = [] if target is None else [target, *TARGET_COSTS[target]]
        return list(dict.fromkeys(map(_spelt, [*asked, *added])))

    def criteria(self, setup: Setup, budget: Budget) -> Criteria:
        names, also, target = self.names(), [_spelt(name) for name in self.also], self.target()
        self._check(setup, names, also)
        build, range_assumptions = self._builder(setup, [*names, *also])
        present = {"claims": True, "also": also, "classes": self.per_class, "subgroups": setup.task.subgroups}
        shares = budget.split({name: weight * bool(present[name]) for name, weight in _WEIGHTS.items()})
        estimands = self._estimands(build, names, also, shares)

        aim, on_candidates = None, False
        if target is not None:
            chosen = next(one for one in estimands if one.metric == target[0])
            for at, one in enumerate(estimands):
                if one is not chosen and _moves_with_choice(one, chosen):
                    estimands[at], on_candidates = replace(one, budget=one.budget.one_of(len(CANDIDATES))), True
            aim = chosen, target[1]

        steering = Estimand.of(build.loss(build.plain), shares["claims"])
        if names[0] == build.plain and names[0] != self._target_name():
            steering = estimands[0] = replace(estimands[0], steers=True)
        assumptions = range_assumptions + self._assumptions(estimands)
        return Criteria(
            tuple(estimands), steering, self._decision(build), aim, on_candidates, build.tolerance, assumptions
        )

    def _estimands(
        self, build: EstimandBuilder, names: list[Name], also: list[Name], shares: Mapping[str, Budget]
    ) -> list[Estimand]:
        """Each share is divided equally: among columns, then their values, then metrics, then classes and sides."""

        def of_metrics(listed: list[Name], budget: Budget, one_sided: str | None = None) -> list[Estimand]:
            found = []
            for name in listed:
                own = build.of(name)
                own += [one.other_side() for one in own] if self.two_sided and name != one_sided else []
                found += sharing(own, budget.one_of(len(listed)))
            return found

        def sharing(own: list[Estimand], budget: Budget) -> list[Estimand]:
            return [replace(one, budget=budget.one_of(len(own)), predictor=self.predictor) for one in own]

        estimands = of_metrics(names, shares["claims"], one_sided=self._target_name())
        estimands += of_metrics(also, shares["also"]) if also else []
        estimands += sharing(build.errors_by_class(), shares["classes"]) if self.per_class else []
        for column, values in build.task.subgroups:
            each = of_metrics(names, shares["subgroups"].one_of(len(build.task.subgroups)).one_of(len(values)))
            estimands += [in_subgroup(one, column, *value) for value in enumerate(values) for one in each]
        if len(estimands) > _MOST_ESTIMANDS:
            raise RiskcertError(f"That is more than {_MOST_ESTIMANDS:,} claims. Ask for fewer metrics or subgroups.")
        return estimands

    def _target_name(self) -> str | None:
        return None if (target := self.target()) is None else target[0]

    def _builder(self, setup: Setup, claimed: list[Name]) -> tuple[EstimandBuilder, tuple[str, ...]]:
        """With a range and a tolerance where some loss needs them, and the assumption that a range brings."""
        plain = _spelt(self.loss)
        used = [*claimed, *([plain] if "difference" in claimed else [])]
        clipped = self.sigma is None and any(name in ("mae", "mse", "rmse") for name in used)
        ranged, tolerant = clipped or self.target_range is not None, "tolerance" in [*used, plain]
        limits, assumptions = ranges.limits(self.target_range, setup, self.clips_predictions) if ranged else (None, ())
        tolerance = ranges.tolerance(self.tolerance, setup) if tolerant or self.tolerance is not None else None
        abstains = self.abstain is not None
        return EstimandBuilder(setup.task, plain, limits, tolerance, self.sigma, self.positive, abstains), assumptions

    def _decision(self, build: EstimandBuilder) -> Decision:
        positives = build.positives()
        if self.threshold is None:
            return Decision(build.limits if self.clips_predictions else None)
        if len(positives) > 1:
            raise RiskcertError(
                f"Say which of the labels {build.task.labels.tolist()} the threshold flags, with positive= or "
                "--positive."
            )
        return Decision(
            build.limits, positives[0], None if self.target() else ranges.finite(self.threshold, "threshold")
        )

    def _assumptions(self, estimands: list[Estimand]) -> tuple[str, ...]:
        # A loss that is sub-Gaussian on all rows need not be so, with the same σ, on some of them.
        sentences = [
            f"The {one.loss.name} loss is sub-Gaussian with σ = {one.loss.sigma:.12g} for every model that could be "
            f"built{', on the rows that each claim is about' * one.is_conditional}."
            for one in estimands
            if one.loss.sigma is not None
        ]
        if any(one.metric == "difference" for one in estimands):
            named = f" ({self.old_model})" if self.old_model else ""
            sentences.append(f"The old model{named} never saw the certified rows.")
        return tuple(dict.fromkeys(sentences))

    def _check(self, setup: Setup, names: list[Name], also: list[Name]) -> None:
        task = setup.task
        older = Goal(self.loss, self.also, self.per_class, self.target_range, self.tolerance, self.sigma)
        if setup.version == 1 and (self != older or task.subgroups):
            raise RiskcertError("Format 1 had no such claims. Get the original file.")
        plain = losses.CLASSIFICATION_LOSSES if task.is_classification else losses.REGRESSION_LOSSES
        if not isinstance(self.loss, CustomLoss) and not (isinstance(self.loss, str) and self.loss in plain):
            raise RiskcertError(
                f"There is no loss {self.loss!r} for this task. Use {', '.join(plain)} or a CustomLoss."
            )
        for name in [*names, *also, _spelt(self.loss)]:
            _check_name(name, setup)
        for name, option in (("abstention", "abstain"), ("coverage", "interval")):
            if name in [*names, *also] and getattr(self, option) is None:
                raise RiskcertError(f"A claim about {name} needs {option}= or --{option}.")
        if "difference" in also:
            raise RiskcertError("The difference is claimed with against= or --against. Leave it out of also.")
        if self.interval is not None and (task.subgroups or "coverage" in also):
            raise RiskcertError(
                "The intervals' width is chosen on all rows, and no theorem here covers another claim about coverage "
                "at that width. Certify a subgroup's rows by themselves, or leave out --by and also."
            )
        if self.threshold is not None and len(task.classes or ()) != 2:
            raise RiskcertError("A threshold separates two classes. Keep two with --classes, or use --abstain.")


def _spelt(name: Name) -> Name:
    return name if isinstance(name, CustomLoss) else metric_name(str(name))


def _check_name(name: Name, setup: Setup) -> None:
    other_task = NUMBERS if setup.task.is_classification else CLASSES
    known = [key for key, metric in METRICS.items() if metric.task != other_task]
    if isinstance(name, str) and name not in known:
        raise RiskcertError(f"There is no loss or metric {name!r} for this task. Use one of {', '.join(known)}.")
    if isinstance(name, CustomLoss) and metric_name(str(name.name)) in METRICS and setup.version > 1:
        raise RiskcertError(f"The name {name.name!r} is that of a built-in metric. Give the CustomLoss another.")


def _moves_with_choice(estimand: Estimand, target: Estimand) -> bool:
    """Whether a claim must hold at every candidate, since the choice among them could have favoured it."""
    if target.metric == "coverage" or estimand.metric == "auc":
        return False  # no other loss reads the width, and the AUC reads only the scores
    if not (estimand.answered_only or estimand.loss.binary or estimand.loss.is_custom):
        return False  # neither its rows nor its loss read the decision
    # A choice that read one class alone is independent of the rows of the other.
    classes = {_only_class(estimand), _only_class(target)}
    return classes != {0, 1}


def _only_class(estimand: Estimand) -> int | None:
    """Of two classes, the one whose rows are counted, if the label alone decides which count."""
    if estimand.label is None or estimand.reads_prediction:
        return None
    return {Among.POSITIVE: estimand.label, Among.NEGATIVE: 1 - estimand.label}.get(estimand.among)
