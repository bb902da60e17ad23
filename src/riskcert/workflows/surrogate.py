"""A model trained on every labelled row, certified through a surrogate and unlabelled rows."""

import json
import os
import tempfile
from collections.abc import Sequence
from dataclasses import asdict, replace
from pathlib import Path
from typing import Any

import numpy as np

from riskcert.data import inputs
from riskcert.data.digest import digest_arrays
from riskcert.data.rows import count_rows
from riskcert.errors import RiskcertError
from riskcert.estimators.base import CertifiedEstimator
from riskcert.estimators.finished import Finished, FinishedClassifier, FinishedRegressor
from riskcert.estimators.goals import listed
from riskcert.estimators.interpretation import finished_estimator
from riskcert.estimators.side_data import predictions_by_tag
from riskcert.io.archive import Archive, load, read_archive
from riskcert.io.archive.loading import restored
from riskcert.io.archive.saving import archive_of
from riskcert.learners.finished.model import LEARNT, SURROGATE, FinishedModel
from riskcert.learners.scikit import as_learner
from riskcert.methods.sample import Sample
from riskcert.methods.seen_rows import check_unseen_by
from riskcert.protocol.certificate import Certificate
from riskcert.protocol.plan import Plan
from riskcert.workflows.grid import with_parameters

_OTHER_CLAIMS = ("also", "per_class", "by", "two_sided", "threshold", "abstain", "interval", "sets", "gap")


def fit_on_all_rows(
    estimator: CertifiedEstimator, X: Any, y: Any, unlabelled: Any, *, plan: Plan | None = None, **options: Any
) -> Finished:
    """Train on every labelled row, and certify that model through a surrogate and unlabelled rows.

    Parameters
    ----------
    estimator : P2LClassifier or P2LRegressor
        Unfitted. As it stands it gives the surrogate, with half of its δ; its learner then trains on all rows.
    X, y, plan, **options
        As for its `fit`.
    unlabelled : array or data frame
        Other rows from the same source, whose labels are not needed.

    Returns
    -------
    FinishedClassifier or FinishedRegressor
        The model of all rows. Check it with `verify(path, unlabelled, labelled=(X, y))`.

    Raises
    ------
    RiskcertError
        If the learner cannot be stored, or anything but the error rate or the mean absolute error is claimed.

    Examples
    --------
    >>> from sklearn.datasets import load_breast_cancer
    >>> from riskcert import P2LClassifier, fit_on_all_rows
    >>> X, y = load_breast_cancer(return_X_y=True)
    >>> fit_on_all_rows(P2LClassifier(), X[::2], y[::2], X[1::2]).certificate_.method
    'sum'
    """
    plan = plan or Plan()
    if (
        not hasattr(estimator, "select")
        or options.get("groups") is not None
        or options.get("against") is not None
        or any(getattr(estimator, name, None) not in (None, False, (), "auto") for name in _OTHER_CLAIMS)
        or set(listed(getattr(estimator, "claims", None))) - {"error", "mae"}
        or set(plan.requirements) - {"bound", "error", "mae"}
    ):
        raise RiskcertError(
            "Unlabelled rows certify the error rate or the mean absolute error of a Pick-to-Learn learner, without "
            "groups. Leave out any other claim, subgroup, threshold or old model."
        )
    half: dict[str, Any] = {"delta": estimator.delta / 2}
    surrogate: Any = with_parameters(estimator, half).fit(X, y, plan=Plan(reading=plan.reading), **options)
    task, setup = surrogate.certificate_.task, surrogate.fitted_.kept.setup
    resolved = restored(_as_archive(_content(surrogate))).estimator
    learner, features = as_learner(resolved), task.layout.conform(inputs.as_features(X))
    labels = task.encode(inputs.as_targets(y, features, classification=task.is_classification))
    with learner.session(learner.environment()):
        split = Sample(features, labels, task, seed=setup.seed, validation_fraction=len(setup.validation) / len(labels))
        sample = split.prepared(learner)
        weights = learner.start(
            replace(sample.setup, prior=sample.rows(sample.certified_units()).in_tag_order())
        ).arrays()
    if not weights:
        raise RiskcertError(
            "This learner's model cannot be stored. "
            "Train it yourself, and use certify(model, unlabelled, surrogate=...)."
        )
    finished = FinishedModel(
        LEARNT, f"{type(resolved).__name__} of all {len(labels):,} rows", digest_arrays(weights), learner=resolved
    )
    finished._weights = weights
    model, rows, targets = by_surrogate(finished, surrogate, unlabelled, grid_size=estimator.grid_size, **half)
    return model.fit(rows, targets, plan=plan, notes=surrogate.certificate_.note_codes)


def by_surrogate(
    finished: FinishedModel,
    surrogate: Any,
    X: Any,
    *,
    output: str = "auto",
    classes: Sequence[Any] | None = None,
    **parameters: Any,
) -> tuple[Finished, Any, np.ndarray]:
    """An unfitted estimator, the unlabelled rows, and the surrogate's predictions as their targets."""
    if extra := parameters.keys() - {"delta", "grid_size", "random_state"}:
        raise RiskcertError(
            f"A surrogate gives one claim, of its own loss, so {min(extra)} does not apply. Leave it out."
        )
    original = load(surrogate) if isinstance(surrogate, str | os.PathLike) else surrogate
    if not hasattr(original, "certificate_"):
        raise RiskcertError("The surrogate must be a fitted riskcert model, or the path of its archive.")
    if void := original.certificate_.void:
        raise RiskcertError(f"The surrogate's certificate is void: {void[0]}")
    content = _content(original)
    model = restored(_as_archive(content))
    task = model.certificate_.task
    X, y = targets_of(model, X)
    check_unseen_by(original, X, certified_too=True)
    parameters |= {"surrogate": description(model.certificate_), **fixed_parameters(model)}
    if finished.kind == LEARNT:
        estimator = (FinishedClassifier if task.is_classification else FinishedRegressor)(finished, **parameters)
    else:
        known = task.labels if task.is_classification else y
        estimator = finished_estimator(finished, X, known, task.is_classification, output, classes, parameters)
    if task.classes is not None:
        estimator.labels = getattr(estimator, "labels", None) or list(task.classes)
    estimator.estimator._attachments = {SURROGATE: np.frombuffer(content, dtype=np.uint8)}
    return estimator, X, y


def fixed_parameters(surrogate: Any) -> dict[str, Any]:
    if surrogate.certificate_.task.is_classification:
        return {}
    return {"target_range": surrogate.fitted_.decision.limits or surrogate.target_range}


def targets_of(surrogate: Any, X: Any) -> tuple[Any, np.ndarray]:
    certificate = surrogate.certificate_
    if (
        certificate.groups is not None
        or (certificate.reading or {}).get("classes")
        or surrogate.__sklearn_tags__().non_deterministic
    ):
        raise RiskcertError(
            "A surrogate must be one fixed model, certified on all classes and without groups. Use the default."
        )
    if surrogate.fitted_.decision.least_confidence is not None or certificate.claims[0].predictor.startswith(
        "whatever"
    ):
        raise RiskcertError("A surrogate must be a model that answers every row. Use the default.")
    X = certificate.task.layout.conform(inputs.as_features(X))
    return X, predictions_by_tag(surrogate.predict, X, np.zeros(count_rows(X)))


def description(certificate: Certificate) -> str:
    """What the new certificate takes over from the surrogate's."""
    stated = {
        "claim": {name: value for name, value in asdict(certificate.claims[0]).items() if name != "of"},
        "delta": certificate.delta,
        "assumptions": certificate.assumptions,
    }
    return json.dumps({**stated, "predictor_digest": certificate.predictor_digest}, sort_keys=True)


def surrogate_in(archive: Archive) -> Archive | None:
    if archive.certificate.recipe["parameters"].get("surrogate") is None:
        return None
    if SURROGATE not in archive.fingerprint.weights:
        raise RiskcertError("The archive lacks its surrogate. Get the original file.")
    inner = _as_archive(archive.fingerprint.weights[SURROGATE].tobytes())
    if inner.certificate.recipe["parameters"].get("surrogate") is not None:
        raise RiskcertError("A surrogate must be certified on labelled rows. Get the original file.")
    return inner


def _content(model: Any) -> bytes:
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder, "surrogate.riskcert")
        archive_of(model).write(path)
        return path.read_bytes()


def _as_archive(content: bytes) -> Archive:
    with tempfile.TemporaryDirectory() as folder:
        (path := Path(folder, "surrogate.riskcert")).write_bytes(content)
        return read_archive(path)
