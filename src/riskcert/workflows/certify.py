"""Certifies a model that the user already has, or only its predictions."""

import os
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
from sklearn.base import BaseEstimator, is_classifier, is_regressor
from sklearn.exceptions import NotFittedError
from sklearn.utils.validation import check_is_fitted

from riskcert.data import inputs
from riskcert.data.rows import count_rows, take, take_as_given
from riskcert.errors import RiskcertError
from riskcert.estimators.base import CertifiedEstimator
from riskcert.estimators.finished import Finished, given_answers
from riskcert.estimators.interpretation import finished_estimator, predictions_estimator, with_model
from riskcert.io.model_files import open_model_file
from riskcert.learners.finished.adapters import Answers, adapter_for
from riskcert.learners.finished.columns import is_frame
from riskcert.learners.finished.model import FUNCTION, OBJECT, FinishedModel
from riskcert.methods.sample import CHUNK_ROWS
from riskcert.methods.seen_rows import check_unseen_by
from riskcert.protocol.certificate import Certificate
from riskcert.protocol.losses import REGRESSION_LOSSES
from riskcert.protocol.parameters import check_choice, check_whole
from riskcert.protocol.plan import Plan
from riskcert.workflows.asking import ask_once, rehearse

_ROWS_COMPARED = 2048


def certify(
    model: Any,
    X: Any,
    y: Any = None,
    *,
    groups: Any = None,
    subgroups: Any = None,
    against: Any = None,
    plan: Plan | None = None,
    surrogate: Any = None,
    task: str = "auto",
    output: str = "auto",
    classes: Sequence[Any] | None = None,
    batch_size: int = 64,
    journal: str | os.PathLike[str] | None = None,
    allow_pickle: bool = False,
    **parameters: Any,
) -> Finished:
    """Certify a finished model on rows that it has never seen, with all of them as the hold-out and all of δ.

    Parameters
    ----------
    model : estimator, PyTorch module, booster, ONNX session, function, or path of a model file
        A function takes a batch of rows. It is asked about each row once, and need not be deterministic.
    X, y, groups, subgroups, against, plan
        As for `P2LClassifier.fit`. With a `surrogate`, X is unlabelled rows and there is no y.
    surrogate : fitted riskcert estimator or path, optional
        A certified model of the same task. The claim is its bound plus the two models' disagreement; the δs add.
    task : {"auto", "classification", "regression"}
    output : {"auto", "labels", "probabilities", "logits", "margins"}
        What a classifier without `predict` returns. By default the real numbers of a module or a bare ONNX graph are
        logits, and others' are probabilities.
    classes : sequence, optional
        The label of each of the model's scores or class numbers. By default, the labels in sorted order.
    batch_size, journal
        For a function: the rows in one call, and a file that keeps its answers, from which a second call resumes.
    allow_pickle : bool
        Open a pickled file, which runs any code that it holds. It is never put in an archive.
    **parameters
        `delta`, `claims`, `by`, `positive`, `two_sided`, `threshold`, `abstain`, `interval`, `loss`, `target_range`
        and the like, as for `P2LClassifier` and `P2LRegressor`.

    Returns
    -------
    FinishedClassifier or FinishedRegressor
        With `certificate_` and `predict`, ready for `save`.

    Raises
    ------
    RiskcertError
        For bad input, or a claim that no theorem covers. `TargetNotMetError` if a target cannot be certified.

    Examples
    --------
    >>> from sklearn.datasets import load_iris
    >>> from sklearn.svm import SVC
    >>> from riskcert import certify
    >>> X, y = load_iris(return_X_y=True)
    >>> certify(SVC().fit(X[::2], y[::2]), X[1::2], y[1::2]).certificate_.method
    'holdout'
    """
    _check_fitted(model)
    finished = (
        open_model_file(model, allow_pickle=allow_pickle)
        if isinstance(model, str | os.PathLike)
        else FinishedModel.of(model)
    )
    if surrogate is not None:
        from riskcert.workflows.surrogate import by_surrogate

        if y is not None or groups is not None:
            raise RiskcertError(
                "With a surrogate the rows are unlabelled. Leave out y and groups, or certify on the labels."
            )
        estimator, rows, y = by_surrogate(finished, surrogate, X, output=output, classes=classes, **parameters)
        return _checked_against(model, estimator.fit(rows, y, plan=plan), inputs.as_features(X))
    X = inputs.as_features(X)
    if isinstance(model, CertifiedEstimator):
        check_unseen_by(model, X)
    y = inputs.as_targets(y, X, classification=False if task == "regression" else None)
    classification = _is_classification(model, y, task, parameters)
    subgroups = _with_subgroups(parameters, subgroups)
    if finished.kind != FUNCTION:
        estimator = finished_estimator(finished, X, y, classification, output, classes, parameters)
        estimator.fit(X, y, groups=groups, subgroups=subgroups, against=against, plan=plan)
        return _checked_against(model, estimator, X)
    rehearsal = with_model(FinishedModel(FUNCTION), [], classification, parameters)
    check_whole("batch_size", batch_size, 1)
    rehearse(rehearsal, X, y, groups, subgroups, against, plan)
    answers, notes = ask_once(finished, X, y, batch_size, journal)
    estimator = finished_estimator(finished, X, y, classification, output, classes, parameters, answers)
    encoding = inputs.task_of(X, y, classification=classification, labels=estimator._spare_labels())
    estimator.estimator._weights = {"answers": estimator.estimator.matrix(answers, encoding)}
    return estimator.fit(X, y, groups=groups, subgroups=subgroups, against=against, plan=plan, notes=notes)


def certify_predictions(
    y: Any,
    predicted: Any = None,
    scores: Any = None,
    *,
    groups: Any = None,
    subgroups: Any = None,
    against: Any = None,
    plan: Plan | None = None,
    task: str = "auto",
    output: str = "probabilities",
    classes: Sequence[Any] | None = None,
    **parameters: Any,
) -> Certificate:
    """Certify whatever produced these predictions or scores, on rows that it had never seen.

    Parameters
    ----------
    y : array
        The true labels or numbers.
    predicted : array, optional
    scores : array, optional
        The positive class's score, or a column for each class. Without `predicted`, the highest wins.
    output : {"probabilities", "logits", "margins"}
        What the scores are.
    groups, subgroups, against, plan, task, classes, **parameters
        As for `certify`. `by` may also map each column's name to its values.

    Returns
    -------
    Certificate
        `save` takes it, and `verify(path, predicted, y)` checks it; with both, pass `(predicted, scores)`.

    Raises
    ------
    RiskcertError
        As `certify` does.

    Examples
    --------
    >>> from riskcert import certify_predictions
    >>> certificate = certify_predictions([0, 1] * 500, [0, 1] * 495 + [1, 0] * 5, claims=["error", "recall"])
    >>> [(claim.metric, claim.side, round(claim.bound, 3)) for claim in certificate.claims]
    [('error', 'at_most', 0.021), ('recall', 'at_least', 0.972)]
    """
    if predicted is None and scores is None:
        raise RiskcertError("There is nothing to certify. Pass predicted, scores or both.")
    given = [list(part) if isinstance(part, tuple) else part for part in (predicted, scores) if part is not None]
    X = tuple(given) if len(given) == 2 else given[0]
    answers = given_answers(X)
    y = inputs.as_targets(y, answers.values, classification=False if task == "regression" else None)
    subgroups, classification = (
        _with_subgroups(parameters, subgroups),
        scores is not None or _is_classification(None, y, task, parameters),
    )
    estimator = predictions_estimator(answers, predicted is not None, y, classification, output, classes, parameters)
    return estimator.fit(X, y, groups=groups, subgroups=subgroups, against=against, plan=plan).certificate_


def _checked_against(model: Any, certified: Finished, X: Any) -> Finished:
    """What was scored is a copy of the model, on rows in the archive's form. It must do as the user's own call does."""
    finished = certified.estimator
    if not finished.has_predict:
        return certified
    # Only a frame changes its form, perhaps in just the few rows that a claim about a rare class rests on.
    count = count_rows(X) if is_frame(X) else min(count_rows(X), _ROWS_COMPARED)
    positions = np.linspace(0, count_rows(X) - 1, count).round().astype(np.int64)
    own, layout = adapter_for(model) if finished.kind == OBJECT else finished, certified.certificate_.task.layout
    differing = 0
    with finished.session(certified.certificate_.environment):
        for part in np.array_split(positions, -(-count // CHUNK_ROWS)):
            rows = take_as_given(X, part)
            scored = finished.ask(take(layout.conform(rows), np.arange(len(part))))
            differing += _rows_that_differ(scored, own.ask(rows))
    if differing:
        raise RiskcertError(
            f"The model answers otherwise on {differing:,} of {count:,} rows once they are in the "
            "form that riskcert stores: gaps as NaN, unordered categories sorted, and no index. "
            "Certify its predict function, which gets the rows as they are, or a column of its predictions."
        )
    return certified


def _rows_that_differ(mine: Answers, theirs: Answers) -> int:
    def differ(one: np.ndarray, other: np.ndarray) -> np.ndarray:
        same = np.isclose(one, other, 1e-4, 1e-4 * np.std(other)) if one.dtype.kind == "f" else one == other
        return np.asarray(~same.reshape(len(one), -1).all(axis=1))

    found = differ(mine.values, theirs.values)
    if mine.scores is not None and theirs.scores is not None:
        moved = (mine.scores != theirs.scores).reshape(len(found), -1).any(axis=1)
        # Where the scores moved by rounding alone, another label is a tie broken the other way.
        found = differ(mine.scores, theirs.scores) | (found & ~moved)
    return int(np.count_nonzero(found))


def _check_fitted(model: Any) -> None:
    if isinstance(model, BaseEstimator) and hasattr(model, "fit"):
        try:
            check_is_fitted(model)
        except NotFittedError:
            if not type(model).__module__.startswith(("sklearn", "xgboost", "lightgbm", "riskcert")):
                return  # a user's wrapper may have nothing to fit
            raise RiskcertError(
                f"The {type(model).__name__} is not fitted. "
                "Fit it on other rows, or let P2LClassifier or P2LRegressor train it."
            ) from None


def _is_classification(model: Any, y: np.ndarray, task: str, parameters: Mapping[str, Any]) -> bool:
    check_choice("task", task, ("auto", "classification", "regression"))
    if task != "auto":
        return task == "classification"
    if isinstance(model, BaseEstimator) and (is_classifier(model) or is_regressor(model)):
        return bool(is_classifier(model))
    real = (
        parameters.keys() & {"target_range", "tolerance", "sigma", "interval"}
        or parameters.get("loss") in REGRESSION_LOSSES
    )
    return not real and not (y.dtype.kind == "f" and (y != np.round(y)).any())


def _with_subgroups(parameters: dict[str, Any], subgroups: Any) -> Any:
    """`by` may bring its own values, which are data and no part of the recipe."""
    by: Any = parameters.get("by")
    if not (isinstance(by, Mapping) or hasattr(by, "columns")):
        return subgroups
    parameters["by"] = list(by.columns if hasattr(by, "columns") else by)
    return by
