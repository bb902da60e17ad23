"""Verifies the certificate of a finished model: it fills the table again by the same rules, and compares the claims."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import cache
from typing import TYPE_CHECKING, Any

import numpy as np

from riskcert.data.results import Outputs
from riskcert.errors import RiskcertError
from riskcert.estimators.finished_recipe import ANSWERS, FILE, FUNCTION, PREDICTIONS, from_matrix
from riskcert.estimators.versions import changed_versions
from riskcert.methods.intake import Observations
from riskcert.models.scoring import shuffled
from riskcert.protocol.checking import FAILED, NOT_CHECKED, NOT_NEEDED, NOT_REPEATED, NOT_REPRODUCED, PASSED, Level
from riskcert.protocol.claim import Claim
from riskcert.workflows.finished import check_is_one_predictor, request_for
from riskcert.workflows.table import TableRequest, verify_table

if TYPE_CHECKING:
    from riskcert.estimators.finished import Finished

ONLY_CLEANED = (
    "The recorded results hold only for cleaned cells, without outer spaces or units. On the cells as written, "
    "{who} answers otherwise. If that is how it gets them in use, certify it again with --cells as-written."
)
_MISREAD = (
    "The release that issued this certificate misread the model: called as its own library calls it, the model does "
    "not give the recorded results. Certify it again."
)
_ABOUT_THE_MODEL = {
    PREDICTIONS: (NOT_REPEATED, "No model was given, so nothing shows what produced the predictions."),
    FUNCTION: (NOT_REPEATED, "The function was not asked again, so the archive's answers are taken as its own."),
    FILE: (PASSED, "The model that is scored has the SHA-256 that the certificate names."),
}


def finished_levels(
    model: "Finished", observations: Callable[[], Observations], given: Callable[[], Any]
) -> tuple[tuple[Level, ...], tuple[Claim, ...], list[str]]:
    """All levels but the archive's, the claims as found here, and any warnings.

    `given` gives the user's `CertifiedRows`. Where an earlier release cleaned their cells, the model is first tried on
    the cells as they are written.
    """
    certificate, predictor, record = model.certificate_, model.predictor_, model.predictor_.record
    request, observed, warnings = request_for(model.settings_, predictor), cache(observations), []

    def levels_on(rows: Callable[[], Any]) -> tuple[dict[str, Level], tuple[Claim, ...]]:
        return verify_table(certificate, request, observed, lambda data: _outputs(model, rows(), data))

    if record.kind == FUNCTION and ANSWERS not in predictor.stored:
        levels, found = verify_table(
            certificate, _AsStated(**vars(request), stated=certificate.claims), observed, _none
        )
        if levels["loss"].ok:
            levels["loss"] = Level("loss", NOT_REPEATED, "The file holds none of the function's answers.")
    else:
        levels, found = levels_on(lambda: given().written() if given().written else given().X)
        if levels["data"].ok and not levels["loss"].ok and given().written:
            levels, found = levels_on(lambda: given().X)
            warnings += [ONLY_CLEANED.format(who="the model")] * levels["loss"].ok
    if (loss := levels["loss"]).status == FAILED and predictor.call is not None and record.kind != FUNCTION:
        if changes := changed_versions(certificate):
            loss = replace(loss, status=NOT_REPRODUCED, detail=f"{loss.detail} This machine differs: {changes}.")
        if record.call is None:
            loss = replace(loss, detail=f"{loss.detail} {'Otherwise: ' * bool(changes)}{_MISREAD}")
    about = _ABOUT_THE_MODEL.get(
        record.kind, (PASSED, "The model that is scored is the one that the certificate names.")
    )
    if not predictor.is_pinned:
        about = (PASSED, "The model gives the outputs that the archive holds. Its digest is an earlier release's own.")
    middle = [Level("picks", NOT_NEEDED, "No bound depends on how picks were found."), Level("predictor", *about)]
    if not levels["data"].ok:
        middle = [Level(level.name, NOT_CHECKED, "It needs the right data.") for level in middle]
    return (levels["data"], *middle, loss, levels["arithmetic"]), found, warnings


@dataclass(frozen=True)
class _AsStated(TableRequest):
    """Takes the claims on trust, so that δ, the assumptions and the class counts are still checked."""

    stated: tuple[Claim, ...] = ()

    def claims(self, data: Observations, outputs: Outputs) -> tuple[Claim, ...]:
        return self.stated


def _none(data: Observations) -> Outputs:
    return Outputs(data.y[:0])


def _outputs(model: "Finished", X: Any, data: Observations) -> Outputs:
    predictor, record = model.predictor_, model.predictor_.record
    if record.kind == FUNCTION:
        if len(answers := predictor.stored[ANSWERS]) != len(data.y):
            raise RiskcertError("The archive does not hold one answer for each row. Get the original.")
        if not predictor.is_pinned:
            predictor.check_answers(model.rows_for_model(X), np.arange(len(answers)))
        return from_matrix(answers, record.meaning)
    if predictor.call is None:
        return model.table(X)
    rows = model.rows_for_model(X)
    order = shuffled(rows, data.y)
    if (expression := predictor.call.expression_for(rows, order)) != (record.call or expression):
        raise RiskcertError(f"The model is called as {expression}, and not as the certificate says.")
    outputs = predictor.outputs(rows, order=order)
    check_is_one_predictor(model.settings_, predictor, predictor.call, data, rows, outputs, order)
    return outputs
