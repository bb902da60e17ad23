"""The words for a certificate about values."""

import shlex
from collections.abc import Mapping
from typing import TYPE_CHECKING, Any

from riskcert.report import phrases
from riskcert.report.sampling import sampling_keywords

if TYPE_CHECKING:
    from riskcert.protocol.certificate import Certificate

_METHODS = {
    "gaffke": "the exact bound for a mean",
    "holdout": "the exact binomial bound on the share of values past the limit",
    "stratified": "a bound that weighs each stratum by its share",
    "stable": "a bound that holds at every moment, so that the asking could stop early",
    "no_rows": "no row is of this kind, so nothing is claimed",
}


def source_name(settings: Mapping[str, Any]) -> str:
    if settings["function"]:
        return f"the values of the function {settings['function']}"
    files = (settings["source"] or {}).get("logs")
    return f"the scores in {', '.join(files)}" if files else "values given in place of a model"


def value_facts(certificate: "Certificate") -> list[tuple[str, str]]:
    settings, first = certificate.recipe["parameters"], certificate.claims[0]
    unit = "row" if certificate.groups is None else phrases.group_noun(certificate)
    data = f"{phrases.counted(first.n, unit)} certified"
    if settings["function"] and (asked := certificate.message["asked"]) < certificate.rows:
        data += f"; the function was asked about {asked:,} of the {certificate.rows:,} examples"
    if "labels_alone" in first.details:
        data = f"{phrases.counted(first.n, 'labelled ' + unit)}, whose mean is {first.details['labels_alone']:.4g}; "
        more = first.details["judged_only"]
        data += f"the judge's values on {more:,} more correct it" if more else "too few others for the judge to help"
    overall = [sides[0] for sides in phrases.by_metric(certificate.claims) if not sides[0].where]
    several = len(settings["names"]) > 1 and settings["are_models"]
    measured = [f"{claim.quantity}{f' of {claim.predictor}' * several}: {phrases.measured(claim)}" for claim in overall]
    facts = [
        ("Model", certificate.model_name),
        ("Bound", f"{first.method}: {_METHODS.get(first.method, 'a hold-out')}"),
        ("Data", data),
        *(("" if at else "Measured", text) for at, text in enumerate(measured)),
    ]
    if "better_than" in certificate.message:
        worse: dict[str, list[str]] = {}
        for one, other in certificate.better_than:
            worse.setdefault(one, []).append(repr(other))
        shown = " ".join(f"{one!r} is better than {', '.join(others)}." for one, others in worse.items())
        none = "No model is shown to be better than another, which does not show that they are alike."
        facts.append(("Ranks", f"At the same confidence: {shown}" if shown else none))
    return facts + [("Scope", " ".join(certificate.scope()))] * bool(certificate.scope())


def value_verify_command(certificate: "Certificate", archive: str, data: str | None) -> tuple[str, str]:
    """The text that checks it, and that text's language."""
    settings = certificate.recipe["parameters"]
    if (flags := settings["source"]) is None:
        used = {"by": certificate.task.subgroups, "against": "gain" in settings["claims"], "judge": settings["judged"]}
        used = dict.fromkeys(sampling_keywords(certificate), True) | used
        given = [
            repr(archive),
            "examples" if settings["function"] else "values",
            *(f"{name}=..." for name in used if used[name]),
        ]
        return f"import riskcert\nprint(riskcert.verify({', '.join(given)}))", "python"
    files = flags.get("files") or [data or (certificate.reading or {}).get("file", "DATA")]
    files = [f"./{name}" if name.startswith("-") else name for name in (archive, *files)]
    old = ["--against", files.pop()] if flags.get("old") else []
    return shlex.join(["riskcert", "verify", files[0], "--data", *files[1:], *old]), "sh"
