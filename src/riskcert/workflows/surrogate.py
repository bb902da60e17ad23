"""A model trained on every labelled row, certified through a surrogate and unlabelled rows."""

import json
import os
from dataclasses import asdict, replace
from typing import Any

import numpy as np

from riskcert.data import inputs
from riskcert.data.rows import count_rows
from riskcert.errors import RiskcertError
from riskcert.estimators.base import CertifiedEstimator
from riskcert.estimators.finished import Finished, LearntCall
from riskcert.estimators.finished_recipe import SURROGATE, Settings, listed
from riskcert.io.archive import load, read_archive, stored_rows
from riskcert.io.archive.loading import restored
from riskcert.io.archive.saving import archive_of
from riskcert.learners import recipes
from riskcert.learners.scikit import as_learner
from riskcert.methods.intake import COLUMN_KEYWORDS
from riskcert.methods.sample import Sample
from riskcert.methods.seen_rows import check_unseen_by
from riskcert.models.calls import CLASSIFICATION, REGRESSION, Call
from riskcert.models.scoring import ask, shuffled
from riskcert.protocol.certificate import Certificate, claim_from_json
from riskcert.protocol.plan import Plan
from riskcert.workflows.finished import Asked, Table, model_table
from riskcert.workflows.grid import with_parameters

_WITH_A_SURROGATE = {"delta", "grid_size", "random_state", "independent", "other_columns"}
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
        or any(options.get(name) is not None for name in (*COLUMN_KEYWORDS, "prevalence"))
        or options.get("against") is not None
        or any(getattr(estimator, name, None) not in (None, False, (), "auto") for name in _OTHER_CLAIMS)
        or set(listed(getattr(estimator, "claims", None))) - {"error", "mae"}
        or set(plan.requirements) - {"bound", "error", "mae"}
    ):
        raise RiskcertError(
            "Unlabelled rows certify the error rate or the mean absolute error of a Pick-to-Learn learner, without "
            "groups, weights, strata or a time. Leave out any other claim, subgroup, threshold or old model."
        )
    half: dict[str, Any] = {"delta": estimator.delta / 2}
    surrogate: Any = with_parameters(estimator, half).fit(X, y, plan=Plan(reading=plan.reading), **options)
    resolved = restored(archive_of(surrogate)).estimator
    learner, weights = as_learner(resolved), weights_of_all_rows(resolved, surrogate, X, y)
    if not weights:
        raise RiskcertError(
            "This learner's model cannot be stored. "
            "Train it yourself, and use certify(model, unlabelled, surrogate=...)."
        )
    call = LearntCall(resolved, stored_rows.without_rows(surrogate.fitted_.kept).setup, weights, learner.environment())
    call.name = f"{type(resolved).__name__} of all {surrogate.certificate_.rows:,} rows"
    shared = {"grid_size": estimator.grid_size, "independent": surrogate.certificate_.sampling.independent, **half}
    asked = Asked(plan=plan, parameters=shared, notes=surrogate.certificate_.note_codes)
    model = surrogate_table(call, surrogate, surrogate._served(unlabelled), asked).certified()
    task = replace(model.certificate_.task, text_columns=surrogate.certificate_.task.text_columns)
    model.certificate_ = replace(model.certificate_, task=task)
    model.fitted_ = replace(model.fitted_, seen=surrogate.fitted_.seen)  # it was trained on the labelled rows
    return model


def weights_of_all_rows(estimator: Any, surrogate: Any, X: Any, y: Any) -> dict[str, np.ndarray]:
    """Train on all of the surrogate's rows. `surrogate` must still have its own rows, to tell how many validate."""
    task, setup = surrogate.certificate_.task, surrogate.fitted_.kept.setup
    learner, features = as_learner(estimator), task.layout.conform(surrogate._served(X))
    labels = task.encode(inputs.as_targets(y, features, classification=task.is_classification))
    with learner.session(learner.environment()):
        split = Sample(
            features,
            labels,
            task,
            seed=setup.seed,
            validation_fraction=len(setup.validation) / len(labels),
            rules=setup.rules,
        )
        sample = split.prepared(learner)
        return learner.start(replace(sample.setup, prior=sample.rows(sample.certified_units()).in_tag_order())).arrays()


def surrogate_table(call: Call, surrogate: Any, X: Any, asked: Asked, *, surrogate_rows: Any = None) -> Table:
    """The model's table, with the surrogate's predictions as its targets.

    `surrogate_rows` are the same rows as the surrogate reads them, where that differs from `X`.
    """
    given = {name for name, value in asked.parameters.items() if value is not None and value is not False}
    if extra := (given | ({"against"} if asked.against is not None else set())) - _WITH_A_SURROGATE:
        raise RiskcertError(
            f"A surrogate gives one claim, of its own loss, so {min(extra)} does not apply. Leave it out."
        )
    if type(call) is Call and call.file is None:
        raise RiskcertError("With a surrogate, the model must be an estimator, a module, a booster or a file.")
    original = load(surrogate) if isinstance(surrogate, str | os.PathLike) else surrogate
    if not hasattr(original, "certificate_"):
        raise RiskcertError("The surrogate must be a fitted riskcert model, or the path of its archive.")
    if void := original.certificate_.void:
        raise RiskcertError(f"The surrogate's certificate is void: {void[0]}")
    content = archive_of(original).to_bytes()
    inner = read_archive(content)
    model, own_rows = restored(inner), X if surrogate_rows is None else surrogate_rows
    y, task = targets_of(model, own_rows), model.certificate_.task
    check_unseen_by(original, own_rows)
    parameters = {**asked.parameters, "surrogate": description(model.certificate_), **fixed_parameters(model)}
    asked = replace(asked, task=CLASSIFICATION if task.is_classification else REGRESSION, parameters=parameters)
    table = model_table(call, X, y, asked, labels=task.classes)
    table.predictor.stored[SURROGATE] = np.frombuffer(content, dtype=np.uint8)
    table.predictor.reveals = tuple(f"in its surrogate, {phrase}" for phrase in inner.reveals)
    return table


def fixed_parameters(surrogate: Any) -> dict[str, Any]:
    if surrogate.certificate_.task.is_classification:
        return {}
    declared = recipes.build(surrogate.certificate_.recipe["parameters"].get("target_range"))
    return {"target_range": surrogate.fitted_.decision.limits or declared}


def targets_of(surrogate: Any, X: Any) -> np.ndarray:
    certificate = surrogate.certificate_
    if (
        certificate.groups is not None
        or certificate.sampling.needs_holdout
        or (certificate.reading or {}).get("classes")
        or surrogate.__sklearn_tags__().non_deterministic
    ):
        raise RiskcertError(
            "A surrogate must be one fixed model, certified on all classes, and without groups, weights, strata or a "
            "time. Use the default."
        )
    has_no_model = getattr(surrogate.predictor_, "call", True) is None
    if surrogate.fitted_.decision.least_confidence is not None or has_no_model:
        raise RiskcertError("A surrogate must be a model that answers every row. Use the default.")
    X = inputs.as_features(X)
    return ask(Call(surrogate.predict), X, shuffled(X, np.zeros(count_rows(X)))).plain()


def description(certificate: Certificate) -> str:
    """What the new certificate takes over from the surrogate's."""
    stated = {
        "claim": asdict(certificate.claims[0]),
        "delta": certificate.delta,
        "assumptions": certificate.assumptions,
    }
    return json.dumps({**stated, "predictor_digest": certificate.predictor_digest}, sort_keys=True)


def check_taken_over(settings: Settings, surrogate: Any) -> None:
    """The recipe must state the surrogate's own claim, δ, assumptions and range."""
    stated, own = settings.stated_surrogate(), json.loads(description(surrogate.certificate_))
    same_claim = claim_from_json(stated.pop("claim")) == claim_from_json(own.pop("claim"))
    same_range = all(
        listed(getattr(settings, name)) == listed(value) for name, value in fixed_parameters(surrogate).items()
    )
    if not (same_claim and same_range and stated == own):
        raise RiskcertError("The claim or the range taken over from the surrogate is not the surrogate's.")
