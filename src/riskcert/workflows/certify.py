"""Certifies a model that the user already has, or only its predictions."""

import contextlib
import copy
import os
import sys
from collections.abc import Iterable, Mapping, Sequence
from typing import Any

import numpy as np
from sklearn.base import BaseEstimator, is_classifier, is_regressor
from sklearn.exceptions import NotFittedError
from sklearn.utils.validation import check_is_fitted

from riskcert.data.digest import digest_data, digest_json
from riskcert.data.rows import count_rows, take
from riskcert.errors import RiskcertError
from riskcert.estimators import inputs
from riskcert.estimators.finished import FinishedClassifier, FinishedRegressor, given_answers
from riskcert.estimators.goals import listed
from riskcert.estimators.journal import JournalFile
from riskcert.estimators.parameters import check_choice, check_whole
from riskcert.estimators.side_data import in_random_order
from riskcert.io.model_files import open_model_file
from riskcert.learners.finished.adapters import OUTPUTS, Answers, as_array
from riskcert.learners.finished.model import FUNCTION, PREDICTIONS, FinishedModel
from riskcert.learners.fitted import predicted_labels
from riskcert.protocol.certificate import Certificate
from riskcert.protocol.losses import REGRESSION_LOSSES
from riskcert.protocol.plan import Plan

Finished = FinishedClassifier | FinishedRegressor
_MOST_SPARE_LABELS = 1000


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
        What a classifier without `predict` returns. By default a module's real numbers are logits, and others' are
        probabilities.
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
        estimator, X, y = by_surrogate(finished, surrogate, X, output=output, classes=classes, **parameters)
        return estimator.fit(X, y, plan=plan)
    X = inputs.as_features(X)
    y = inputs.as_targets(y, X, classification=False if task == "regression" else None)
    classification = _is_classification(model, y, task, parameters)
    subgroups = _with_subgroups(parameters, subgroups)
    if finished.kind != FUNCTION:
        estimator = finished_estimator(finished, X, y, classification, output, classes, parameters)
        return estimator.fit(X, y, groups=groups, subgroups=subgroups, against=against, plan=plan)
    # Calls may cost money, so whatever is wrong with the request is found first.
    rehearsal = _estimator(FinishedModel(FUNCTION), [], classification, parameters)
    check_whole("batch_size", batch_size, 1)
    _rehearse(rehearsal, X, y, groups, subgroups, against, plan)
    answers = _ask_once(finished, X, y, batch_size, journal)
    estimator = finished_estimator(finished, X, y, classification, output, classes, parameters, answers)
    encoding = inputs.task_of(X, y, classification=classification, labels=estimator._spare_labels())
    estimator.estimator._weights = {"answers": estimator.estimator.matrix(answers, encoding)}
    return estimator.fit(X, y, groups=groups, subgroups=subgroups, against=against, plan=plan)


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
    X = (
        (predicted, scores)
        if predicted is not None and scores is not None
        else scores
        if predicted is None
        else predicted
    )
    X = (
        X
        if isinstance(X, tuple) and scores is not None and predicted is not None
        else list(X)
        if isinstance(X, tuple)
        else X
    )
    answers = given_answers(X)
    y = inputs.as_targets(y, answers.values, classification=False if task == "regression" else None)
    subgroups, classification = (
        _with_subgroups(parameters, subgroups),
        scores is not None or _is_classification(None, y, task, parameters),
    )
    estimator = predictions_estimator(answers, predicted is not None, y, classification, output, classes, parameters)
    return estimator.fit(X, y, groups=groups, subgroups=subgroups, against=against, plan=plan).certificate_


def predictions_estimator(
    answers: Answers,
    has_labels: bool,
    y: np.ndarray,
    classification: bool,
    output: str,
    classes: Sequence[Any] | None,
    parameters: Mapping[str, Any],
) -> Finished:
    finished = FinishedModel(PREDICTIONS, "predictions" if has_labels else "scores")
    scores, output = answers.scores if has_labels else answers.values, "probabilities" if output == "auto" else output
    if scores is not None:
        check_choice("output", output, OUTPUTS[2:])
        finished.scores = output if has_labels else None
        if (
            output == "probabilities"
            and _reads_probabilities(has_labels, parameters)
            and not 0 <= scores.min() <= scores.max() <= 1
        ):
            raise RiskcertError(
                f"The scores run from {scores.min():g} to {scores.max():g}, so they are no probabilities. "
                "Say what they "
                "are with output='logits' or 'margins' (--output), or give a threshold."
            )
    return finished_estimator(
        finished, None, y, classification, "labels" if has_labels else output, classes, parameters, answers
    )


def _reads_probabilities(has_labels: bool, parameters: Mapping[str, Any]) -> bool:
    claims, threshold = (
        {*listed(parameters.get("claims")), str(parameters.get("loss"))} - {"None"},
        parameters.get("threshold"),
    )
    on_candidates = parameters.get("abstain") is not None or (
        isinstance(threshold, Mapping) and threshold.keys() & {"precision", "npv"}
    )
    return bool(
        on_candidates
        or claims & {"cross_entropy", "brier"}
        or not (has_labels or threshold is not None or claims == {"auc"})
    )


def finished_estimator(
    finished: FinishedModel,
    X: Any,
    y: np.ndarray,
    classification: bool,
    output: str,
    classes: Sequence[Any] | None,
    parameters: Mapping[str, Any],
    answers: Answers | None = None,
) -> Finished:
    """An unfitted estimator, with what the model's outputs mean worked out from their form."""
    check_choice("output", output, OUTPUTS)
    if not classification:
        return _estimator(finished, [], False, parameters)
    finished, adapter, found = copy.copy(finished), finished._adapter, inputs.distinct_labels(y)
    if answers is None:
        answers = finished.ask(take(X, np.unique(np.linspace(0, count_rows(X) - 1, 64).astype(np.int64))))
    values, inner = answers.values, getattr(adapter, "model", None)
    own = predicted_labels(getattr(inner, "booster", inner))
    if adapter is not None:
        finished.scores = adapter.score_kind
    if output == "auto":
        flags = len(found) <= 2 and (isinstance(found[0], str) or set(found) <= {0, 1})
        is_scores = values.ndim == 2 or (values.dtype.kind == "f" and (flags or finished.kind != FUNCTION))
        has_predict = hasattr(inner, "predict") and values.ndim == 1 and (own is not None or not flags)
        output = (
            "labels"
            if finished.scores or has_predict or not is_scores
            else getattr(adapter, "output", "auto").replace("auto", "probabilities")
        )
    finished.output, scores = output, answers.scores if output == "labels" else values
    if output == "labels" and values.ndim != 1:
        raise RiskcertError(f"Predictions must be one label for each row, not an array of shape {values.shape}.")
    width = None if scores is None else 2 if scores.ndim == 1 else scores.shape[1]
    seen = inputs.distinct_labels(values) if output == "labels" else []
    if scores is not None and own is not None and len(own) != width and output == "labels":
        finished.scores, width = None, None  # margins of one class against another
    named = (
        own.tolist() if own is not None else list(range(width)) if width and set(seen) <= set(range(width)) else None
    )
    order = _order(
        named,
        width,
        found,
        classes,
        parameters.get("positive")
        if finished.kind == PREDICTIONS and scores is not None and scores.ndim == 1
        else None,
        seen,
    )
    counts_from_zero = named is not None and named == list(range(len(named))) and finished.kind != PREDICTIONS
    finished.classes, finished.numbered = order, output == "labels" and counts_from_zero and order != named
    predicted = order if finished.numbered else [*order, *seen]
    return _estimator(finished, _labels(found, predicted, y), True, parameters)


def _order(
    named: list[Any] | None,
    width: int | None,
    found: list[Any],
    classes: Sequence[Any] | None,
    scored: Any,
    seen: list[Any],
) -> list[Any]:
    """The label of each of the model's classes. `scored` is the one that a single column of scores is for."""
    if classes is not None:
        return np.asarray(classes).tolist()
    alike = not seen or isinstance(seen[0], str) == isinstance(found[0], str)
    known = sorted({*found, *(seen if alike else ())})
    if scored is not None and len(others := [label for label in known if label != scored] or [0] * (scored == 1)) == 1:
        return [others[0], scored]
    if named is None:
        return known if width else []
    if named != list(range(len(named))) or set(found) <= set(named):
        return named
    if len(found) == len(named):
        return found
    if isinstance(found[0], str) or not set(found) & set(named):
        raise RiskcertError(
            f"The model numbers {len(named)} classes from 0, and the data have the labels {found[:10]}. List the label "
            "of each class, in order, with classes= or --model-classes."
        )
    return named


def _labels(found: list[Any], predicted: list[Any], y: np.ndarray) -> list[Any]:
    """The data's labels and the model's. A prediction that is no label of the data is simply wrong."""
    spare = [label for label in dict.fromkeys(predicted) if label not in set(found)]
    if len(spare) > _MOST_SPARE_LABELS or any(isinstance(label, float) and not label.is_integer() for label in spare):
        raise RiskcertError(
            f"The predictions, such as {spare[0]!r:.40}, are no labels. Pass probabilities as scores (--scores), "
            "or use task='regression' (--task)."
        )
    if any(isinstance(label, str) != isinstance(found[0], str) for label in spare) or (
        len(spare) == len(set(predicted)) > 1
    ):
        raise RiskcertError(
            f"The model predicts {spare[:5]}, but the labels are {found[:5]}. Spell them the same way, or say which "
            "label each class number stands for with classes= or --model-classes."
        )
    kind = (
        bool if y.dtype.kind == "b" and set(spare) <= {0, 1} else str if isinstance(found[0], str) else type(found[0])
    )
    return sorted([*found, *map(kind, spare)])


def _estimator(
    finished: FinishedModel, labels: list[Any], classification: bool, parameters: Mapping[str, Any]
) -> Finished:
    estimator = FinishedClassifier(finished, labels=labels) if classification else FinishedRegressor(finished)
    if unknown := parameters.keys() - estimator.get_params(deep=False).keys() - {"estimator", "labels", "surrogate"}:
        kind = "classifier" if classification else "regressor"
        raise RiskcertError(f"certify takes no {min(unknown)}= for a {kind}. If it is no {kind}, say so with task=.")
    vars(estimator).update(parameters)
    return estimator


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
    by = parameters.get("by")
    if not (isinstance(by, Mapping) or hasattr(by, "columns")):
        return subgroups
    parameters["by"] = list(by.columns if hasattr(by, "columns") else by)
    return by


def _rehearse(
    estimator: Finished, X: Any, y: np.ndarray, groups: Any, subgroups: Any, against: Any, plan: Plan | None
) -> None:
    placeholder = None if against is None else y
    planned, resolved, data = estimator._planned(X, y, groups, subgroups, placeholder, plan or Plan())
    if len(data.task.classes or (0, 1)) > 1:  # with one label in the data, the answers may bring the other
        procedure: Any = resolved._procedure(data.task, planned.recipe)
        sample = procedure.split(data)
        procedure.method.accountant(sample).check(procedure.method.criteria(sample.setup), with_picks=False)


def _ask_once(
    finished: FinishedModel, X: Any, y: np.ndarray, batch_size: int, journal: str | os.PathLike[str] | None
) -> Answers:
    order = in_random_order(X, y)
    with contextlib.ExitStack() as stack:
        run = digest_json([finished.name, digest_data(X, order)])
        file = None if journal is None else stack.enter_context(JournalFile(journal, run))
        answers = [answer for batch in (file.records() if file else ()) for answer in batch]
        for start in _with_progress(range(len(answers), len(order), batch_size), f"Asking {finished.name}"):
            try:
                batch = finished.ask(take(X, order[start : start + batch_size])).values.tolist()
            except RiskcertError as error:
                kept = (
                    f"The journal keeps {len(answers):,} answers; call again to go on."
                    if file
                    else "With journal=FILE, no answer is lost."
                )
                raise RiskcertError(f"{error} {kept}") from error.__cause__
            if file:
                file.record(batch)
            answers += batch
    if len(answers) != len(order) or any(answer is None for answer in answers):
        raise RiskcertError("The function must give an answer for every row. Return a label of your own for a refusal.")
    return Answers(given_answers(as_array(answers)).values[np.argsort(order)])


def _with_progress(starts: range, description: str) -> Iterable[int]:
    from rich.console import Console
    from rich.markup import escape
    from rich.progress import track

    shown = sys.stderr.isatty() or "ipykernel" in sys.modules
    return track(starts, escape(description), console=Console(stderr=True), transient=True) if shown else starts
