"""Translates how format 2 recorded a finished model. Its recipe is left as it is, since digests cover it."""

import contextlib
from collections.abc import Callable, Mapping
from typing import Any

import numpy as np

from riskcert.errors import CodeNeededError, RiskcertError
from riskcert.estimators.finished_recipe import ANSWERS, FILE, FUNCTION, LEARNT, PREDICTIONS
from riskcert.io.model_files import matter
from riskcert.io.sources.dataset import AS_WRITTEN, CLEANED
from riskcert.models.scoring import ModelError


def is_old(recipe: Mapping[str, Any]) -> bool:
    return "numbered" in recipe["parameters"]["estimator"]["parameters"]


def translated(recipe: Mapping[str, Any]) -> Mapping[str, Any]:
    """The recipe's parameters in today's form."""
    parameters = recipe["parameters"]
    if not is_old(recipe):
        return parameters
    model = dict(parameters["estimator"]["parameters"])
    model["codes"] = list(range(len(model["classes"]))) if model.pop("numbered") else []
    model["labels"] = parameters.get("labels")
    # Scores outside 0 to 1 were taken for probabilities where only their order mattered, and nothing recorded that.
    by_order = parameters.get("threshold") is not None or parameters["claims"] == ["auc"]
    model["bounded"] = model["output"] == "probabilities" and len(model["classes"]) == 2 and not by_order
    model["bounded"] &= model["kind"] == PREDICTIONS
    if model["kind"] == LEARNT and model["labels"]:
        model["classes"] = model["labels"]
    return {**parameters, "estimator": {"parameters": model}}


def names_its_model(archive: Any) -> bool:
    """The predictor's digest also covered the stored arrays, which a file with the certificate alone lacks."""
    certificate = archive.certificate
    model = certificate.recipe["parameters"]["estimator"]
    return bool(
        archive.is_certificate_only
        or archive.surrogate is not None  # such a file, with the weights that `verify` has trained again
        or archive.fingerprint.digest_with(model, certificate.rules) == certificate.predictor_digest
    )


def check_by_outputs(predictor: Any, archive: Any, kept: Any) -> None:
    """For a model that has no digest. An object's outputs on the archive's rows are compared in any case."""
    predictor.is_pinned, record = False, predictor.record
    if (
        archive.is_exported
        or not len(kept.data_rows)
        or not (ANSWERS in predictor.stored or archive.fingerprint.outputs.size)
    ):
        raise CodeNeededError(
            "An earlier release made this certificate, and knew a riskcert model by outputs that this file lacks. "
            "Use the archive as that release saved it, or certify the model again."
        )
    if record.kind == FUNCTION:
        predictor.check_answers(kept.probe.X, kept.probe.positions)


def cells_for(model: Any, cleaned: Any, written: Callable[[], Any], asked: str | None) -> Any:
    """The rows on which a model file predicts as it did, given both readings of a new data file.

    The release cleaned every cell, and then gave it the spelling of the model's own categories where it could find
    those. The archive's rows are cleaned ones, with the outputs that they got. If these come out the same today,
    cleaning is all that was done. If not, the model knows the cells as they are written.
    """
    predictor, kept = model.predictor_, model.fitted_.kept
    if predictor.record.kind != FILE or predictor.call is None or asked == CLEANED or not hasattr(cleaned, "columns"):
        return cleaned
    try:
        rows = written()
    except RiskcertError:  # a column of numbers has units
        return cleaned
    if asked == AS_WRITTEN:
        return rows
    if len(kept.data_rows):
        with contextlib.suppress(ModelError):
            if np.allclose(predictor.fingerprint(kept.probe.X), model.fitted_.fingerprint.outputs, atol=1e-6):
                return cleaned
        return rows
    if matter(predictor.call, rows, cleaned):  # an exported archive has only made-up rows, which tell nothing
        raise RiskcertError("The model's answers depend on outer spaces or units. Give --cells as-written or cleaned.")
    return rows
