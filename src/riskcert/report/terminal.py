"""Text for the terminal. Names and labels come from users' files, so nothing is read as markup or control codes."""

import re
import shutil
import textwrap
from typing import Any

from riskcert.protocol.certificate import Certificate
from riskcert.report.against_holdout import holdout_sentences

_LABEL_WIDTH = 11


def summary(model: Any, extra: list[tuple[str, str]], measured_holdout: Certificate | None = None) -> str:
    """A fitted model's claims, evidence, `extra` labelled lines, comparison with a hold-out and assumptions."""
    certificate: Certificate = model.certificate_
    rules = [("Rules" if not at else "", rule) for at, rule in enumerate(rules_of(model))]
    holdout = ("Hold-out", " ".join(["For comparison only.", *holdout_sentences(certificate, measured_holdout)]))
    facts = [*certificate.facts(), *rules, *extra, holdout]
    lines = [
        *(_wrapped("", sentence) for sentence in certificate.sentences()),
        "",
        *(_wrapped(f"{label + ':' if label else '':<{_LABEL_WIDTH}}", text) for label, text in facts),
        "",
        "Assumptions:",
        *(_wrapped("- ", assumption) for assumption in certificate.assumptions),
    ]
    return "\n".join(lines)


def rules_of(model: Any) -> list[str]:
    return list(model.rules()) if hasattr(model, "rules") else []


def _wrapped(lead: str, text: str) -> str:
    width = max(60, shutil.get_terminal_size((120, 24)).columns)
    text = re.sub(r"[\r\n]", " ", text)
    return textwrap.fill(text, width, initial_indent=lead, subsequent_indent=" " * len(lead), break_on_hyphens=False)
