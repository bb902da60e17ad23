"""Pick-to-Learn for any scikit-learn estimator or riskcert learner."""

import math
from collections.abc import Mapping, Sequence
from functools import partial
from typing import Any

from sklearn.base import is_classifier

from riskcert.data.task import Task
from riskcert.errors import RiskcertError
from riskcert.estimators import defaults
from riskcert.estimators.goals import ClassifierGoal, NamedClaims, RegressorGoal
from riskcert.estimators.parameters import check_between, check_choice, check_whole
from riskcert.learners.curve import prefix_outputs
from riskcert.learners.fitted import predicted_labels
from riskcert.learners.scikit import as_learner
from riskcert.methods.pick_to_learn.forecast import Forecaster
from riskcert.methods.pick_to_learn.loop import PickRules
from riskcert.methods.pick_to_learn.method import PickToLearn
from riskcert.methods.pick_to_learn.ranking import check_ranking
from riskcert.methods.pick_to_learn.run import StopRules
from riskcert.methods.pick_to_learn.split import FRACTIONS, goal_for_adviser, settle_split
from riskcert.protocol.budget import Budget
from riskcert.protocol.learner import Learner
from riskcert.protocol.method import Method

_MOST_BLOCKS = 4096


class _PickToLearnEstimator(NamedClaims):
    select: str
    max_steps: int | None
    max_picks: Any
    max_time: float | None
    patience: Any
    ranking: Any
    batch_size: Any
    batch_growth: Any
    blocks: Any
    shares: Any
    bound: str
    trained_on_other_data: bool
    validation_fraction: Any

    def _spare_labels(self) -> tuple[Any, ...]:
        labels = predicted_labels(self.estimator) if self.trained_on_other_data and is_classifier(self) else None
        return () if labels is None else tuple(labels.tolist())

    def _learner(self) -> Learner:
        return as_learner(self.estimator, trained_on_other_data=self.trained_on_other_data)

    def _fractions(self) -> tuple[Any, Any]:
        return FRACTIONS[0] if _is_auto(self.prior_fraction) else self.prior_fraction, self.validation_fraction

    def _counts_errors(self, task: Task) -> bool:
        return task.is_classification or self.loss == "tolerance"

    def resolve(self, task: Task, units: int) -> None:
        if self.estimator is None:
            self.estimator = defaults.default_estimator(task)
        learner = as_learner(self.estimator, trained_on_other_data=self.trained_on_other_data)
        counts_errors = self._counts_errors(task)
        automatic = defaults.loop_defaults(units, counts_errors=counts_errors, prior_fraction=self.prior_fraction)
        if learner.pretrained:  # a curve that starts from nothing does not describe it
            automatic["prior_fraction"] = defaults.fixed_fraction(counts_errors=counts_errors)
        automatic |= (own := learner.loop_defaults(task))
        if not counts_errors and self.prior_fraction == 0 and self.select == "tightest":
            automatic |= defaults.regression_from_picks(own)
        for name, value in automatic.items():
            if _is_auto(getattr(self, name)):
                setattr(self, name, value)
        trained_start = self.prior_fraction != 0 or learner.pretrained
        goal = self.goal()
        # A pick counts against every claim, while only the plain loss says whether it has paid.
        beyond_the_loss = (
            len(goal.names()) > 1 or goal.names()[0] not in ("error", self.loss) or goal.two_sided or task.subgroups
        )
        if beyond_the_loss and trained_start and self.select == "tightest" and self.max_steps is None:
            self.max_steps = 0
        # Shares stay "auto" where the prior rows may still give all of δ to the hold-out.
        open_to_forecast = self.select == "tightest" and self.max_steps is None and self.bound == "auto"
        if not (open_to_forecast and self.prior_fraction != 0):
            self.shares = self._shares(task, learner)

    def _shares(self, task: Task, learner: Learner) -> Any:
        if not _is_auto(self.shares):
            return self.shares
        return defaults.default_shares(
            select=self.select,
            counts_errors=self._counts_errors(task),
            trained_start=self.prior_fraction != 0 or learner.pretrained,
            max_steps=self.max_steps,
        )

    def method(self, task: Task, budget: Budget) -> Method:
        check_choice("select", self.select, ("tightest", "final"))
        check_ranking(self.ranking)
        for name in ("max_steps", "max_picks", "patience"):
            check_whole(name, getattr(self, name), 0, optional=True)
        for name in ("batch_size", "blocks"):
            check_whole(name, getattr(self, name), 1)
        check_between("blocks", self.blocks, 1, _MOST_BLOCKS + 1)
        check_between("batch_growth", self.batch_growth, 0, math.inf)
        if self.max_time is not None:
            check_between("max_time", self.max_time, 0, math.inf)
        learner = self._learner()
        shares = self._shares(task, learner)
        if not isinstance(shares, Mapping):
            raise RiskcertError(f"shares must be 'auto' or a dict of weights, not {self.shares!r}.")
        sizes = [value if value is None else int(value) for value in (self.max_steps, self.max_picks)]
        fallback = defaults.fixed_fraction(counts_errors=self._counts_errors(task))
        adviser = Forecaster(
            prefix_outputs,
            goal_for_adviser(self.goal()),
            budget,
            shares,
            fallback if _is_auto(self.prior_fraction) else None,
            may_pick=self.max_steps != 0,
            must_pick=not _is_auto(self.shares),
        )
        return PickToLearn(
            learner,
            self.goal(),
            budget,
            PickRules(self.ranking, int(self.batch_size), float(self.batch_growth), int(self.blocks), *sizes),
            StopRules(self.select, self.patience, self.max_time),
            shares,
            self.bound,
            None if learner.pretrained or self.prior_fraction == 0 else partial(settle_split, adviser),
        )


def _is_auto(value: Any) -> bool:
    return isinstance(value, str) and value == "auto"


class P2LClassifier(ClassifierGoal, _PickToLearnEstimator):
    """Trains `estimator` on the prior rows and on the rows that it gets wrong, and certifies the result.

    Parameters
    ----------
    estimator : an unfitted scikit-learn classifier or Pipeline, or a learner such as `TorchLearner`
    delta : the probability that the certificate is false
    prior_fraction : the share of rows set aside to train on freely; 0 is the papers' setting
    select : "tightest" certifies the checkpoint with the best bound, "final" the last one
    max_steps, max_picks, max_time : limits on steps, picked rows and seconds
    patience : stop after more than this many checkpoints without a lower loss
    loss : "zero_one", "cross_entropy", "brier" or a `CustomLoss`; `also` names more losses to certify
    per_class : also certify the error rate on each class, with δ shared
    ranking : "worst", "least_wrong", "tag", "diverse", or `function(row, badness, picked)` giving a priority
    batch_size, batch_growth : each step picks up to max(batch_size, batch_growth × picks so far) rows
    blocks : score one of this many blocks of rows at a time, until the batch is full
    validation_fraction : the share of rows set aside for the learner's own early stopping
    shares : weights of δ for "holdout", "end", "steps" and "compression"
    bound : "auto", or the name of the one compression bound to use
    trained_on_other_data : declares that a fitted `estimator` never saw these rows
    grid_size : how many recipes are being tried in all; each gets an equal share of δ
    random_state : the seed of the split, of the tags and of every unseeded part of `estimator`

    Attributes
    ----------
    certificate_ : the `Certificate`
    compression_indices_ : positions of the picked rows in X, in pick order
    history_ : one record for each step
    """

    def __init__(
        self,
        estimator: Any = None,
        *,
        delta: float = 0.01,
        prior_fraction: float | str = "auto",
        select: str = "tightest",
        max_steps: int | None = None,
        max_picks: int | str | None = "auto",
        max_time: float | None = None,
        patience: int | str | None = "auto",
        loss: Any = "zero_one",
        also: Any = "auto",
        per_class: bool = False,
        ranking: Any = "auto",
        batch_size: int | str = "auto",
        batch_growth: float | str = "auto",
        blocks: int | str = "auto",
        validation_fraction: float | str = "auto",
        shares: Mapping[str, float] | str = "auto",
        bound: str = "auto",
        trained_on_other_data: bool = False,
        grid_size: int = 1,
        random_state: int | None = 0,
        claims: Sequence[str] | None = None,
        by: Sequence[str] | None = None,
        positive: Any = None,
        two_sided: bool = False,
        old_model: str | None = None,
        threshold: float | Mapping[str, float] | None = None,
        abstain: float | None = None,
    ) -> None:
        self._keep_parameters(locals())


class P2LRegressor(RegressorGoal, _PickToLearnEstimator):
    """Pick-to-Learn for real targets. Parameters not listed here are those of `P2LClassifier`.

    Parameters
    ----------
    loss : "mae", "mse", "rmse", "tolerance" (the rate of misses by more than `tolerance`) or a `CustomLoss`
    target_range : (low, high), known beforehand; None takes it from the prior rows; "data" takes it from all rows,
        which the certificate then lists as an assumption
    tolerance : a row is picked only if missed by more; for the "tolerance" loss, None takes it from the prior rows
    sigma : assume the loss sub-Gaussian with this σ instead of clipping it; "data" is half its range in the data
    """

    interval: float | None
    interval_width: str

    def __init__(
        self,
        estimator: Any = None,
        *,
        loss: Any = "mae",
        target_range: tuple[float, float] | str | None = None,
        tolerance: float | None = None,
        sigma: float | str | None = None,
        delta: float = 0.01,
        prior_fraction: float | str = "auto",
        select: str = "tightest",
        max_steps: int | None = None,
        max_picks: int | str | None = "auto",
        max_time: float | None = None,
        patience: int | str | None = "auto",
        also: Any = "auto",
        ranking: Any = "auto",
        batch_size: int | str = "auto",
        batch_growth: float | str = "auto",
        blocks: int | str = "auto",
        validation_fraction: float | str = "auto",
        shares: Mapping[str, float] | str = "auto",
        bound: str = "auto",
        trained_on_other_data: bool = False,
        grid_size: int = 1,
        random_state: int | None = 0,
        claims: Sequence[str] | None = None,
        by: Sequence[str] | None = None,
        two_sided: bool = False,
        old_model: str | None = None,
        interval: float | None = None,
        interval_width: str = "constant",
    ) -> None:
        self._keep_parameters(locals())

    def _learner(self) -> Learner:
        check_choice("interval_width", self.interval_width, ("constant", "varying"))
        learner = super()._learner()
        if self.interval_width == "constant":
            return defaults.for_picks_alone(learner) if self.prior_fraction == 0 else learner
        if self.interval is None:
            raise RiskcertError("interval_width needs interval= or --interval.")
        from riskcert.learners.spread import WithSpread

        return WithSpread(learner)


def pick_to_learn(estimator: Any, task: Task) -> P2LClassifier | P2LRegressor:
    return P2LClassifier(estimator) if task.is_classification else P2LRegressor(estimator)
