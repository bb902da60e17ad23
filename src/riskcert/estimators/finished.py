"""The estimators that `certify` returns: a finished model, with all rows as its hold-out and all of δ."""

import json
import math
from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace
from fractions import Fraction
from functools import partial
from typing import Any

import numpy as np

from riskcert.data import inputs
from riskcert.data.columns import plain_column
from riskcert.data.layout import Layout
from riskcert.data.rows import is_polars, take_as_given
from riskcert.data.task import Task, few_codes
from riskcert.errors import RiskcertError
from riskcert.estimators.goals import ClassifierGoal, NamedClaims, RegressorGoal
from riskcert.learners.finished.adapters import Answers, as_array
from riskcert.learners.finished.columns import is_frame
from riskcert.learners.finished.model import FILE, FUNCTION, LEARNT, PREDICTIONS, FinishedModel
from riskcert.methods.answered import Answered
from riskcert.methods.disagreement import Disagreement
from riskcert.methods.holdout import Holdout
from riskcert.methods.issuing import BY_TAG, COLUMNS, Procedure
from riskcert.methods.method import Method
from riskcert.protocol.budget import Budget
from riskcert.protocol.certificate import claim_from_json
from riskcert.protocol.tally import rounded_up


class _FinishedEstimator(NamedClaims):
    prior_fraction = 0.0
    _trains = False
    estimator: FinishedModel
    labels: Sequence[Any] = ()
    surrogate: str | None

    def _spare_labels(self) -> tuple[Any, ...]:
        return tuple(self.labels)

    def _features(self, X: Any) -> Any:
        """Predictions and scores become one matrix of answers."""
        finished = self.estimator
        if finished.kind != PREDICTIONS:
            return inputs.as_features(X)
        task = Task(Layout("array", ()), tuple(self.labels) or None, "object" if _is_text(self.labels) else None)
        only_labels = finished.output == "labels" and finished.scores is None and self.labels and is_polars(X)
        if only_labels and not finished.numbered and (codes := _codes(X.to_series(0), self.labels)) is not None:
            return codes[:, None]
        return finished.matrix(
            given_answers(X, with_scores=finished.output == "labels" and finished.scores is not None), task
        )

    def _cutter(self, given: Any, conformed: Any) -> Callable[[np.ndarray], Any]:
        names = list(conformed.columns) if is_frame(conformed) and is_polars(conformed) == is_polars(given) else None
        if self.estimator.kind == FUNCTION and names and is_frame(given) and set(names) <= set(given.columns):
            return partial(take_as_given, given[names])
        return super()._cutter(given, conformed)

    def method(self, task: Task, budget: Budget) -> Method:
        finished = self.estimator
        if not isinstance(finished, FinishedModel):
            raise RiskcertError("This estimator is made by certify(model, X, y). Call that.")
        if finished.kind == PREDICTIONS and tuple(self.labels) != (task.classes or ()):  # they encode the predictions
            raise RiskcertError("The recipe's labels are not the certificate's. Get the original file.")
        goal = replace(self.goal(), clips_predictions=finished.kind == LEARNT)
        method: Holdout
        if self.surrogate is not None:
            stated = json.loads(self.surrogate)
            if finished.kind in (FUNCTION, PREDICTIONS):
                raise RiskcertError("With a surrogate, the model must be an estimator, a module, a booster or a file.")
            method = Disagreement(
                finished, goal, budget, claim_from_json(stated["claim"]), tuple(stated["assumptions"])
            )
        elif finished.kind == FUNCTION:
            method = Answered(finished, goal, budget, finished.reader(task))
            method.not_repeated = "The function was not asked again, so the archive's answers are taken as its own."
        elif finished.kind == PREDICTIONS:
            method = Holdout(finished, replace(goal, predictor="whatever produced the predictions"), budget)
            method.not_repeated = "No model was given, so nothing shows what produced the predictions."
        else:
            method = Holdout(finished, goal, budget)
        tied = (
            "has the SHA-256 that the certificate names"
            if finished.kind == FILE
            else "is the one that the certificate names"
        )
        method.learns = False
        method.takes_stored_weights = method.not_repeated or f"The model that is scored {tied}."
        return method

    def _procedure(self, task: Task, recipe: Any = None) -> Procedure:
        procedure = super()._procedure(task, recipe)
        delta = procedure.delta
        if self.surrogate is not None:
            delta = rounded_up(Fraction(delta) + Fraction(json.loads(self.surrogate)["delta"]))
            delta = next(
                (
                    short
                    for digits in range(1, 17)
                    if (short := float(f"{delta:.{digits}g}")) >= delta and math.isclose(short, delta)
                ),
                delta,
            )
        return replace(
            procedure, delta=delta, user_code=False, chunks=COLUMNS if self.estimator.kind == PREDICTIONS else BY_TAG
        )


def _is_text(labels: Sequence[Any]) -> bool:
    return bool(labels) and isinstance(labels[0], str)


def _codes(column: Any, labels: Sequence[Any]) -> np.ndarray | None:
    """Millions of labels are slow as Python objects, and quick to compare where they lie."""
    if column.null_count() or column.dtype.is_numeric() == isinstance(labels[0], str | bool):
        return None
    return few_codes(lambda label: (column == label).to_numpy(), labels, len(column))


def given_answers(X: Any, *, with_scores: bool = False) -> Answers:
    """Predictions or scores as users hold them. With both, a pair, or a table whose first column is the predictions."""
    if isinstance(X, tuple) and len(X) == 2 and np.ndim(X[0]):
        both = Answers(given_answers(X[0]).values, given_answers(X[1]).values)
        if len(X[0]) != len(X[1]):
            raise RiskcertError(f"There are {len(X[0]):,} predictions and {len(X[1]):,} scores. Give one for each row.")
        return both
    if is_frame(X) or with_scores:
        X = X if is_frame(X) else np.asarray(X)
        first, *others = (plain_column(X, at) for at in range(X.shape[1]))
        if with_scores:
            return given_answers((first, np.column_stack(others))) if others else Answers(as_array(first))
        X = np.column_stack([first, *others]) if others else first
    values = as_array(X)
    if values.ndim not in (1, 2) or not len(values) or values.dtype.kind not in "biufU":
        raise RiskcertError(
            "Predictions and scores need a label or a number for every row. Fill in or remove the gaps."
        )
    if values.dtype.kind == "f" and not np.isfinite(values).all():
        row = int(np.argwhere(~np.isfinite(values))[0][0])
        raise RiskcertError(
            f"The prediction or score of row {row} (counting from 0) is missing or infinite. Fill it in."
        )
    return Answers(values)


class FinishedClassifier(ClassifierGoal, _FinishedEstimator):
    """What `certify` returns for a classifier. Its parameters are those of `certify`."""

    def __init__(
        self,
        estimator: Any = None,
        *,
        labels: Sequence[Any] = (),
        delta: float = 0.01,
        loss: Any = "zero_one",
        also: Any = (),
        per_class: bool = False,
        claims: Sequence[str] | None = None,
        by: Sequence[str] | None = None,
        positive: Any = None,
        two_sided: bool = False,
        threshold: float | Mapping[str, float] | None = None,
        abstain: float | None = None,
        sets: float | None = None,
        gap: bool = False,
        old_model: str | None = None,
        surrogate: str | None = None,
        grid_size: int = 1,
        independent: bool = False,
        random_state: int | None = 0,
    ) -> None:
        self._keep_parameters(locals())


class FinishedRegressor(RegressorGoal, _FinishedEstimator):
    """What `certify` returns for a regressor. Its parameters are those of `certify`."""

    def __init__(
        self,
        estimator: Any = None,
        *,
        delta: float = 0.01,
        loss: Any = "mae",
        also: Any = (),
        target_range: tuple[float, float] | str | None = None,
        tolerance: float | None = None,
        sigma: float | str | None = None,
        claims: Sequence[str] | None = None,
        by: Sequence[str] | None = None,
        two_sided: bool = False,
        interval: float | None = None,
        gap: bool = False,
        old_model: str | None = None,
        surrogate: str | None = None,
        grid_size: int = 1,
        independent: bool = False,
        random_state: int | None = 0,
    ) -> None:
        self._keep_parameters(locals())

    def resolve(self, task: Task, units: int) -> None:
        # There are no prior rows to give a range, and intervals need none.
        if self.interval is not None and self.claims is None and self.target_range is None and self.loss == "mae":
            self.claims = ["coverage"]


Finished = FinishedClassifier | FinishedRegressor
