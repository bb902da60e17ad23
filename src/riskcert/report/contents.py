"""What a report says, whether as a page or as Markdown."""

from typing import Any

from riskcert.protocol.certificate import Certificate
from riskcert.protocol.claim import SUM
from riskcert.report import phrases, tables
from riskcert.report.facts import Facts, model_facts
from riskcert.report.models import finished_model, has_model
from riskcert.report.verdicts import rows_needed, verdicts
from riskcert.report.verify_command import FileNames, verify_command

_MOST_FEATURES = 300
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
    counts = (tables.class_table, tables.set_size_table, tables.confusion_table)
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
        "facts": [*model_facts(certificate), *_features(certificate)],
        "claims": tables.claim_table(certificate, overall, caption) if several else None,
        "subgroups": tables.subgroup_table(certificate),
        "rows_needed": rows_needed(certificate),
        "reliability": tables.reliability_table(certificate),
        "counts": list(filter(None, (table(certificate) for table in counts))),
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


def _features(certificate: Certificate) -> Facts:
    """What the model is given. Where only its outputs were certified, the columns are no features."""
    layout = certificate.task.layout
    if not has_model(certificate.recipe) or not layout.shape:
        return []
    names = [one.name for at, one in enumerate(layout.columns) if isinstance(one.name, str) and at not in layout.blank]
    if not names:
        return [("Features", f"Each row is {' × '.join(f'{size:,}' for size in layout.shape)} values, with no names.")]
    more = f", and {len(names) - _MOST_FEATURES:,} more" * (len(names) > _MOST_FEATURES)
    listed = ", ".join(f"{name!r:.220}" for name in names[:_MOST_FEATURES])
    return [("Features", f"The model is given {phrases.counted(len(names), 'column')}: {listed}{more}.")]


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
