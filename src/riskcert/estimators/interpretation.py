"""Works out what a finished model's outputs mean, from their form and the label set, and never from which are right."""

import copy
from collections.abc import Mapping, Sequence
from numbers import Real
from typing import Any

import numpy as np

from riskcert.data import inputs
from riskcert.data.rows import count_rows, take
from riskcert.errors import RiskcertError
from riskcert.estimators.cautions import check_spelling
from riskcert.estimators.finished import Finished, FinishedClassifier, FinishedRegressor
from riskcert.estimators.goals import listed
from riskcert.estimators.side_data import predictions_by_tag
from riskcert.learners.finished.adapters import OUTPUTS, Answers
from riskcert.learners.finished.model import FUNCTION, PREDICTIONS, FinishedModel
from riskcert.protocol.parameters import check_choice

_ROWS_TRIED = 64
_MOST_SPARE_LABELS = 1000
_ROUNDING = 1e-6
_MEANT = {"claim": "Use claims=.", "require": "Use plan=Plan(requirements=...).", "seed": "Use random_state=."}


def predictions_estimator(
    answers: Answers,
    has_labels: bool,
    y: np.ndarray,
    classification: bool,
    output: str,
    classes: Sequence[Any] | None,
    parameters: Mapping[str, Any],
) -> Finished:
    """An unfitted estimator for given predictions, scores or both."""
    finished = FinishedModel(PREDICTIONS, "predictions" if has_labels else "scores")
    scores = answers.scores if has_labels else answers.values
    output = "probabilities" if output == "auto" else output
    if scores is not None:
        check_choice("output", output, ("probabilities", "logits", "margins"))
        if scores.dtype.kind not in "biuf":
            raise RiskcertError(
                f"Scores must be numbers, not texts such as {scores.flat[0]!s:.40}. Pass labels as predictions."
            )
        finished.scores = output if has_labels else None
        if output == "probabilities":
            _check_probabilities(scores, has_labels, parameters)
    output = "labels" if has_labels else output
    return finished_estimator(finished, None, y, classification, output, classes, parameters, answers)


def _check_probabilities(scores: np.ndarray, has_labels: bool, parameters: Mapping[str, Any]) -> None:
    if (scores.min() < -_ROUNDING or scores.max() > 1 + _ROUNDING) and _needs_their_scale(has_labels, parameters):
        raise RiskcertError(
            f"The scores run from {scores.min():g} to {scores.max():g}, so they are no probabilities. "
            "Say what they are with output='logits' or 'margins' (--output), or give a threshold."
        )


def _needs_their_scale(has_labels: bool, parameters: Mapping[str, Any]) -> bool:
    """The AUC, a given threshold and an order statistic need only the order of the scores."""
    claims, threshold = set(listed(parameters.get("claims"))), parameters.get("threshold")
    targets = set(threshold) if isinstance(threshold, Mapping) else set()
    if parameters.get("abstain") or parameters.get("sets") or targets & {"precision", "npv"}:
        return True
    if {*claims, str(parameters.get("loss"))} & {"cross_entropy", "brier", "calibration"}:
        return True
    return not has_labels and threshold is None and claims != {"auc"}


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
    """An unfitted estimator. Without `answers`, the model is tried on a few rows."""
    check_choice("output", output, OUTPUTS)
    if not classification:
        return with_model(finished, [], False, parameters)
    finished, found, own = copy.copy(finished), inputs.distinct_labels(y), finished.own_labels()
    if answers is None:
        answers = finished.ask(take(X, np.unique(np.linspace(0, count_rows(X) - 1, _ROWS_TRIED).astype(np.int64))))
        if own is None and answers.values.ndim == 1 and (finished.score_kind or answers.values.dtype.kind != "f"):
            # Only its predictions show which labels it has, and a rare one may not be among the few rows tried.
            answers = Answers(predictions_by_tag(lambda rows: finished.ask(rows).values, X, y), answers.scores)
    finished.scores = finished.scores or finished.score_kind
    finished.output = _output_of(finished, answers.values, found) if output == "auto" else output
    gives_labels, threshold = finished.output == "labels", parameters.get("threshold")
    if "logits" in (finished.output, finished.scores) and isinstance(threshold, Real) and not 0 < float(threshold) < 1:
        raise RiskcertError(
            f"Logits are turned into probabilities, so the threshold must lie between 0 and 1, not at {threshold}. "
            "For a threshold on the scores as they are, use output='margins' (--output)."
        )
    if gives_labels and answers.values.ndim != 1:
        raise RiskcertError(
            f"Predictions must be one label for each row, not an array of shape {answers.values.shape}."
        )
    scores = answers.scores if gives_labels else answers.values
    if finished.output == "probabilities" and finished.kind != PREDICTIONS and answers.values.dtype.kind == "f":
        _check_probabilities(answers.values, answers.values.ndim == 2, parameters)  # the highest of several wins anyway
    width = None if scores is None else 2 if scores.ndim == 1 else scores.shape[1]
    if gives_labels and own is not None and width not in (None, len(own)):
        finished.scores, width = None, None  # margins of one class against another
    seen = inputs.distinct_labels(answers.values) if gives_labels else []
    numbers_classes = width is not None and set(seen) <= set(range(width))
    # A model that does not name its labels may predict the data's own, such as 1 and 2, and show only the 1 here.
    if own is None and numbers_classes and not (seen and set(seen) <= set(found) and len(found) == width):
        own = list(range(width or 0))

    positive = parameters.get("positive")
    if classes is not None:
        order = np.asarray(classes).tolist()
        if len(set(order)) != len(order) or len(order) != (len(own or ()) or width or len(order)):
            raise RiskcertError(f"classes= or --model-classes must name each of the model's classes once, not {order}.")
    elif finished.kind == PREDICTIONS and scores is not None and scores.ndim == 1 and positive is not None:
        order = [_the_other(positive, [*found, *seen]), positive]
    else:
        order = _placed(own, found) if own else sorted({*found, *_alike(seen, found)}) if width else []
    counts_from_zero = own == list(range(len(order))) and finished.kind != PREDICTIONS
    finished.classes, finished.numbered = order, gives_labels and counts_from_zero and order != own
    if classes is not None and gives_labels and not set(seen) <= set(order):
        finished.numbered |= set(seen) <= {*range(len(order)), *map(str, range(len(order)))}
    return with_model(finished, _labels(found, order if finished.numbered else [*order, *seen]), True, parameters)


def _output_of(finished: FinishedModel, values: np.ndarray, found: list[Any]) -> str:
    """Real numbers are scores, unless the model names its labels, or they could be the labels themselves."""
    could_be_a_score = len(found) <= 2 and (isinstance(found[0], str) or set(found) <= {0, 1})
    if finished.scores or (values.ndim == 1 and values.dtype.kind != "f"):
        return "labels"
    if values.ndim == 1 and finished.has_predict and (finished.own_labels() is not None or not could_be_a_score):
        return "labels"
    if values.ndim == 1 and finished.kind == FUNCTION and not could_be_a_score:
        return "labels"
    if finished.usual_output == "logits" and values.dtype.kind == "f" and 0 <= values.min() <= values.max() <= 1:
        if values.ndim == 1:  # read as a logit, a sigmoid's output is always positive
            raise RiskcertError(
                "The model's outputs lie between 0 and 1, so they may be probabilities or logits. "
                "Say which with output='probabilities' or 'logits' (--output)."
            )
        if np.allclose(values.sum(axis=-1), 1, atol=1e-2):
            return "probabilities"
    return finished.usual_output


def _alike(labels: list[Any], found: list[Any]) -> list[Any]:
    return [label for label in labels if isinstance(label, str) == isinstance(found[0], str)]


def _the_other(positive: Any, labels: list[Any]) -> Any:
    others = set(labels) - {positive} or ({0} if positive == 1 else set())
    if len(others) == 2 and positive not in labels:
        raise RiskcertError(f"The positive class {positive!r} is not one of the labels {sorted(others)}.")
    if len(others) != 1:
        raise RiskcertError(
            f"One column of scores sets {positive!r} against one other class, but the labels are {labels[:10]}. "
            "Give a column for each class, or name both with classes= or --model-classes, the scored one last."
        )
    return others.pop()


def _placed(own: list[Any], found: list[Any]) -> list[Any]:
    """The label of each of the model's classes. Numbers from 0 stand for other labels in their sorted order."""
    if own != list(range(len(own))) or set(found) <= set(own):
        return own
    if len(found) == len(own):
        return found
    if not set(found) & set(own):
        raise RiskcertError(
            f"The model numbers {len(own)} classes from 0, and the data have the labels {found[:10]}. "
            "List the label of each class, in order, with classes= or --model-classes."
        )
    return own


def _labels(found: list[Any], predicted: list[Any]) -> list[Any]:
    """The data's labels and the model's. A prediction that is no label of the data is simply wrong."""
    known = set(found)
    spare = [label for label in dict.fromkeys(predicted) if label not in known]
    if len(spare) > _MOST_SPARE_LABELS or any(isinstance(label, float) and not label.is_integer() for label in spare):
        raise RiskcertError(
            f"The predictions, such as {spare[0]!r:.40}, are no labels. "
            "Pass probabilities as scores (--scores), or use task='regression' (--task)."
        )
    check_spelling(spare, found, "The model")
    if _alike(spare, found) != spare or len(spare) == len(set(predicted)) > 1:
        raise RiskcertError(
            f"The model predicts {spare[:5]}, but the labels are {found[:5]}. Spell them the same way, or say which "
            "label each class number stands for with classes= or --model-classes."
        )
    return sorted([*found, *map(type(found[0]), spare)])


def with_model(
    finished: FinishedModel, labels: list[Any], classification: bool, parameters: Mapping[str, Any]
) -> Finished:
    kind = "classifier" if classification else "regressor"
    known = (FinishedClassifier if classification else FinishedRegressor)._get_param_names()
    if unknown := parameters.keys() - set(known):
        name, other = min(unknown), (FinishedRegressor if classification else FinishedClassifier)._get_param_names()
        remedy = f"If it is no {kind}, say so with task=." if name in other else _MEANT.get(name, "See help(certify).")
        raise RiskcertError(f"certify takes no {name}= for a {kind}. {remedy}")
    if classification:
        return FinishedClassifier(finished, labels=labels, **parameters)
    return FinishedRegressor(finished, **parameters)
