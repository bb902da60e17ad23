"""Translates the certificates of formats 1 and 2 into today's. Nothing behind this point knows a format's number."""

import re
from collections.abc import Mapping
from dataclasses import asdict, replace
from typing import Any

from riskcert.errors import ArchiveError
from riskcert.protocol.remarks import Remark, remark
from riskcert.protocol.rules import CURRENT, Rules

FORMAT_2 = replace(
    CURRENT, made_up_probes=False, economical_blend=False, source_digests=False,
    checks_sample=False, needs_fallback_share=False, exact_mean_bound=False, balanced_as_strata=False,
    target_theorem=False, shared_events=False, plain_means=False, bounded_intervals=False,
)  # fmt: skip
FORMAT_1 = Rules(**dict.fromkeys(asdict(CURRENT), False) | {"split": "by_position"})  # type: ignore[arg-type]

_ORIGINS = {"assumed": "was read off all the data", "declared": "was declared without", "prior": "is that of the prior"}
_USES = {"for_predictions": "Predictions are kept within it.*", "for_errors": "An error beyond its width counts.*"}
_SUB_GAUSSIAN = r"The (?P<loss>.*) loss is sub-Gaussian with σ = (?P<sigma>\S+) for every model that could be built"
# These formats held sentences. Each pattern is enough of one to tell it from the others, and to find its values.
_SENTENCES = {
    "independent_rows": r"Rows are independent draws from one distribution.*",
    "independent_groups": r"Groups are independent draws from one distribution.*",
    "one_of_recipes": r"The recipe \(model, parameters, seed, loss\) was fixed.* It is one of (?P<count>\d+) recipes.*",
    "recipe_fixed": r"The recipe \(model, parameters, seed, loss\) was fixed.*",
    "task_fixed": r"The label set, column names and column kinds are part of the task.*",
    "user_code": r"The code passed in with the recipe holds nothing learnt from the certified rows\.",
    "subgroups_fixed": r"The values that the subgroup columns take are part of the task\.",
    **{
        f"{origin}_range_{use}": rf"The target range \[(?P<low>\S+), (?P<high>\S+)\] {opening}.* {ending}"
        for origin, opening in _ORIGINS.items()
        for use, ending in _USES.items()
    },
    "sub_gaussian_in_each": rf"{_SUB_GAUSSIAN}, on the rows that each claim is about\.",
    "sub_gaussian": rf"{_SUB_GAUSSIAN}\.",
    "model_unseen": r"The model never saw these rows: .*",
    "predictions_unseen": r"Whatever produced the predictions never saw these rows: .*",
    "predictions_own": r"The predictions are its own, .*",
    "answers_own": r"The answers in the archive are the function's own\..*",
    "class_order": r"Its classes are read as (?P<classes>.*), in that order, wherever it is used\.",
    "old_model_unseen": r"The old model(?P<name>.*) never saw the certified rows\.",
    "posterior_fixed": r"The posterior was fixed before its loss was estimated by sampling.*",
    "unlabelled_rows": r"The unlabelled rows come from the same distribution as the labelled ones.*",
    "for_surrogate": r"For the surrogate: (?P<assumption>.*)",
    "fitted_after_preprocessing": r"This model was fitted as the last step of a Pipeline.*",
    "chosen_by_search": r"This model was chosen by a parameter search that has seen the certified rows.*",
}


def translated(document: Mapping[str, Any]) -> Mapping[str, Any]:
    """The document of a certificate in today's form."""
    if document["format_version"] > 2:
        if Rules(**document["rules"]) not in (CURRENT, FORMAT_2, FORMAT_1):
            raise ArchiveError("The certificate names rules that no release has followed. Get the original file.")
        return document
    return {
        **document,
        "rules": asdict(FORMAT_2 if document.get("protocol_version") == 2 else FORMAT_1),
        "claims": [_with_conditions(claim, document) for claim in document["claims"]],
        "sampling": {"grouped": document["groups"] is not None},
        "assumption_codes": [asdict(coded(sentence)) for sentence in document["assumptions"]],
        "note_codes": [asdict(coded(sentence)) for sentence in document["notes"]],
    }


def _with_conditions(claim: Mapping[str, Any], document: Mapping[str, Any]) -> dict[str, Any]:
    """No claim of these formats recorded whether declined rows count, and format 1 named a class in words alone."""
    abstains = any("least_confidence" in one.get("decision", ()) for one in document["claims"])
    named = (one for one in document["task"]["classes"] or () if claim["quantity"] == f"error rate on class {one!r}")
    return {
        "where": next(({"class": label} for label in named), {}),
        **claim,
        "answered_only": abstains and claim.get("metric") not in ("abstention", "auc"),
        "parts": [_with_conditions(part, document) for part in claim.get("parts", ())],
    }


def coded(sentence: str) -> Remark:
    for code, pattern in _SENTENCES.items():
        if found := re.fullmatch(pattern, sentence, re.DOTALL):
            return remark(code, **found.groupdict())
    return remark("text", text=sentence)
