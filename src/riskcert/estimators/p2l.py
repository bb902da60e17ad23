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
from riskcert.learners.curve import prefix_outputs
from riskcert.learners.fitted import predicted_labels
from riskcert.learners.scikit import as_learner
from riskcert.methods.method import Method
from riskcert.methods.pick_to_learn.forecast import Forecaster
from riskcert.methods.pick_to_learn.loop import PickRules
from riskcert.methods.pick_to_learn.method import PickToLearn
from riskcert.methods.pick_to_learn.ranking import check_ranking
from riskcert.methods.pick_to_learn.run import StopRules
from riskcert.methods.pick_to_learn.split import FRACTIONS, goal_for_adviser, settle_split
from riskcert.protocol.budget import Budget
from riskcert.protocol.learner import Learner
from riskcert.protocol.parameters import check_between, check_choice, check_whole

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

    def _hold_out(self) -> None:
        if self.max_steps not in (None, 0) or self.select != "tightest" or self.prior_fraction == 0:
            super()._hold_out()
        self.max_steps = 0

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
            stakes_on_errors=self.bound == "stable" or defaults.resembles_quick_models(learner),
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
    estimator : scikit-learn classifier, Pipeline or riskcert learner, optional
        Unfitted. By default `BlendLearner`, or `ImageKernelLearner` for images.
    delta : float
        The probability that the certificate is false.
    prior_fraction : float or "auto"
        The share of rows set aside to train on freely; 0 is the papers' setting. "auto" takes 40% to 80%, by the
        learning curve of the rows taken so far.
    select : {"tightest", "final"}
        Certify the checkpoint with the best bound, or the last one. "tightest" makes no picks if the prior rows show
        that they will not pay, unless `max_steps`, `shares` or `bound` is set.
    max_steps : int, optional
        The limit on steps. 0 gives a plain hold-out.
    max_picks : int, None or "auto"
        The limit on picked rows.
    max_time : float, optional
        The limit on seconds of picking.
    patience : int, None or "auto"
        Stop after more than this many checkpoints without a lower loss.
    loss : {"zero_one", "cross_entropy", "brier"} or CustomLoss
        What the run watches, and what is certified unless `claims` says otherwise.
    also : sequence of str, or "auto"
        More losses to certify, with a twentieth of δ between them.
    per_class : bool
        Also certify the error rate on each class, with δ shared.
    ranking : {"worst", "noisy_worst", "least_wrong", "tag", "diverse", "auto"} or callable
        Which wrong row is picked first. `function(row, badness, picked)` gives one row's priority.
    batch_size : int or "auto"
    batch_growth : float or "auto"
        Each step picks up to max(batch_size, batch_growth × picks so far) rows.
    blocks : int or "auto"
        Score one of this many blocks of rows at a time, until the batch is full.
    validation_fraction : float or "auto"
        The share of rows set aside for the learner's own early stopping.
    shares : mapping of str to float, or "auto"
        Weights of δ for "holdout", "end", "checkpoints", "steps" and "compression".
    bound : str
        "auto"; "stable", in place of `p2l`; or the name of the one compression bound to use.
    trained_on_other_data : bool
        Declares that a fitted `estimator` never saw these rows.
    grid_size : int
        How many recipes are being tried in all. Each gets an equal share of δ.
    independent : bool
        The rows are independent draws as they stand, so copies count in full and no question is asked.
    random_state : int or None
        The seed of every unseeded part of `estimator` and, hashed with the data, of the split and the tags.
    claims : sequence of str, optional
        The metrics to certify together, such as ["recall", "false_alarms"]. Each takes an equal share of δ.
    by : sequence of str, optional
        Columns of X, or of `fit`'s `subgroups`. Every claim is repeated for each of their values.
    positive : label, optional
        The class that recall, precision and the like are about. By default the greater of two numbers, or else each
        class in turn.
    two_sided : bool
        Give each claim a limit on its other side too, at half its share.
    old_model : str, optional
        The certificate's name for the model that `fit` is given as `against`.
    threshold : float or mapping of str to float, optional
        With two classes, the score from which `positive` is predicted; or a target such as {"recall": 0.9}, for
        which a threshold is chosen and certified.
    abstain : float, optional
        Decline the least confident rows, so that the error rate among the others is at most this.
    sets : float, optional
        Certify that the sets of `predict_set` hold the label in at least this share of new cases.
    gap : bool
        For each claim and each column of `by`, also limit the largest difference between two subgroups.

    Attributes
    ----------
    certificate_ : Certificate
    compression_indices_ : ndarray of int
        Positions of the picked rows in X, in pick order.
    history_ : list of Step
        One record for each step.
    classes_ : ndarray

    Examples
    --------
    >>> from sklearn.datasets import load_iris
    >>> from sklearn.svm import SVC
    >>> model = P2LClassifier(SVC(C=10)).fit(*load_iris(return_X_y=True))
    >>> model.certificate_.bound < 0.25
    True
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
        independent: bool = False,
        random_state: int | None = 0,
        claims: Sequence[str] | None = None,
        by: Sequence[str] | None = None,
        positive: Any = None,
        two_sided: bool = False,
        old_model: str | None = None,
        threshold: float | Mapping[str, float] | None = None,
        abstain: float | None = None,
        sets: float | None = None,
        gap: bool = False,
    ) -> None:
        self._keep_parameters(locals())


class P2LRegressor(RegressorGoal, _PickToLearnEstimator):
    """Pick-to-Learn for real targets. Parameters not listed here are those of `P2LClassifier`.

    Parameters
    ----------
    loss : {"mae", "mse", "rmse", "tolerance"} or CustomLoss
        "tolerance" is the rate of misses by more than `tolerance`.
    target_range : tuple of two floats, "data" or None
        (low, high), known beforehand. None takes it from the prior rows. "data" takes it from all rows, which the
        certificate then lists as an assumption.
    tolerance : float, optional
        A row is picked only if missed by more. For the "tolerance" loss, None takes it from the prior rows.
    sigma : float or "data", optional
        Assume the loss sub-Gaussian with this σ instead of clipping it. "data" is half its range in the data.
    interval : float, optional
        Certify that `predict_interval` covers at least this share of new targets.
    interval_width : {"constant", "varying"}
        "varying" scales each row's interval by a spread that is learnt on the prior rows.

    Examples
    --------
    >>> from sklearn.datasets import load_diabetes
    >>> from sklearn.linear_model import Ridge
    >>> X, y = load_diabetes(return_X_y=True)
    >>> model = P2LRegressor(Ridge(alpha=0.1), target_range=(0, 400), interval=0.9).fit(X, y)
    >>> model.certificate_.bound < 70, model.predict_interval(X[:3]).shape
    (True, (3, 2))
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
        independent: bool = False,
        random_state: int | None = 0,
        claims: Sequence[str] | None = None,
        by: Sequence[str] | None = None,
        two_sided: bool = False,
        old_model: str | None = None,
        interval: float | None = None,
        interval_width: str = "constant",
        gap: bool = False,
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
