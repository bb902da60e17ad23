"""Certifies a model that the user already has, or only its predictions. The command calls these same functions."""

import os
from collections.abc import Sequence
from typing import TYPE_CHECKING, Any

from riskcert.errors import RiskcertError
from riskcert.protocol.certificate import Certificate
from riskcert.protocol.plan import Plan
from riskcert.workflows.finished import Asked, call_of, model_table, predictions_table

if TYPE_CHECKING:
    from riskcert.estimators.finished import Finished


def certify(
    model: Any,
    X: Any,
    y: Any = None,
    *,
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
) -> "Finished":
    """Certify a finished model on rows that it has never seen, with all of them as the hold-out and all of δ.

    Parameters
    ----------
    model : estimator, PyTorch module, booster, ONNX session, MLflow model, function, or path
        A function takes a batch of rows. It is asked about each row once, and need not be deterministic.
    X, y, subgroups, against, plan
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
        Open a file or folder that holds a pickle or code, and run that code. It is never put in an archive.
    **parameters
        `delta`, `claims`, `by`, `positive`, `two_sided`, `threshold`, `abstain`, `interval`, `loss`, `target_range`
        and the like, as for `P2LClassifier` and `P2LRegressor`; and how the rows were drawn, such as `groups`, as for
        their `fit`.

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
    call = call_of(model, allow_pickle=allow_pickle)
    asked = Asked(subgroups, against, plan, task, output, classes, parameters)
    if surrogate is None:
        return model_table(call, X, y, asked, batch_size=batch_size, journal=journal).certified()
    from riskcert.workflows.surrogate import surrogate_table

    if y is not None:
        raise RiskcertError("With a surrogate the rows are unlabelled. Leave out y, or certify on the labels.")
    return surrogate_table(call, surrogate, X, asked).certified()


def certify_predictions(
    y: Any,
    predicted: Any = None,
    scores: Any = None,
    *,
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
        A missing prediction, or one that is no label, counts as wrong.
    scores : array, optional
        The positive class's score, or a column for each class. Without `predicted`, the highest wins.
    output : {"probabilities", "logits", "margins"}
        What the scores are.
    subgroups, against, plan, task, classes, **parameters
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
    asked = Asked(subgroups, against, plan, task, output, classes, parameters)
    return predictions_table(y, predicted, scores, asked).certificate()
