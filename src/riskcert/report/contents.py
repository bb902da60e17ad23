"""What a report says, whether as a page or as Markdown."""

from typing import Any

from riskcert.protocol.certificate import Certificate
from riskcert.protocol.claim import SUM
from riskcert.report import phrases, tables
from riskcert.report.facts import model_facts
from riskcert.report.models import finished_model
from riskcert.report.verdicts import rows_needed, verdicts
from riskcert.report.verify_command import FileNames, verify_command

_DECLARED = {
    "model_name": "Model name",
    "model_version": "Model version",
    "issuer": "Issuer",
    "date": "Date",
    "dataset": "Data set",
    "population": "Population",
    "intended_use": "Intended use",
}
_REPLAYS = {
    None: "replays the training",
    "predictions": "reads the predictions",
    "function": "reads the stored answers",
}


def contents(certificate: Certificate, names: FileNames) -> dict[str, Any]:
    declared = certificate.declarations
    overall = [claim for claim in certificate.claims if not phrases.subgroup(claim)]
    several = len(phrases.by_metric(overall)) > 1
    caption = f"All of these hold together, with {phrases.confidence(certificate.delta)} confidence, on new data:"
    return {
        "title": " ".join(filter(None, (declared.get("model_name"), declared.get("model_version"))))
        or certificate.model_name,
        "headline": certificate.sentences()[0],
        "confidence": phrases.confidence(certificate.delta),
        "void": bool(certificate.void),
        "declared": [
            (_DECLARED.get(name, name), declared[name]) for name in {**_DECLARED, **declared} if name in declared
        ],
        "undeclared": [label.lower() for name, label in _DECLARED.items() if name not in declared],
        "verdicts": verdicts(certificate),
        "notes": certificate.notes,
        "facts": model_facts(certificate),
        "claims": tables.claim_table(certificate, overall, caption) if several else None,
        "subgroups": tables.subgroup_table(certificate),
        "rows_needed": rows_needed(certificate),
        "counts": [table for table in (tables.class_table(certificate), tables.confusion_table(certificate)) if table],
        "assumptions": certificate.assumptions,
        "rows": f"{certificate.rows:,}"
        if certificate.method != SUM
        else f"labelled and {certificate.rows:,} unlabelled",
        "replay": "reads the values"
        if certificate.is_about_values
        else _REPLAYS.get(finished_model(certificate.recipe).get("kind"), "runs the model on them"),
        "command": verify_command(certificate, names),
        "record": _record(certificate),
    }


def _record(certificate: Certificate) -> list[tuple[str, str]]:
    digests = {
        "Plan" if certificate.lodged is None else "Plan file": certificate.plan_digest,
        "Data": certificate.data_digest,
        "Side columns": certificate.side_digest,
        "Recipe": certificate.recipe_digest,
        "Model": finished_model(certificate.recipe).get("digest"),
        "Predictor": certificate.predictor_digest,
    }
    return [
        *((label, f"SHA-256 {digest}") for label, digest in digests.items() if digest),
        ("Processor", certificate.machine.get("processor", "not recorded")),
        ("BLAS", certificate.machine.get("blas", "not recorded")),
        ("Libraries", ", ".join(f"{name} {version}" for name, version in certificate.versions.items())),
    ]
