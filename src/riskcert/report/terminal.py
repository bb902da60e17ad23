"""Text for the terminal. Names and labels come from users' files, so nothing is read as markup or control codes."""

import re
import shutil
import textwrap
from typing import Any

from riskcert.protocol.certificate import Certificate
from riskcert.protocol.claim import SUM
from riskcert.report import phrases, wording
from riskcert.report.models import is_finished


def summary(model: Any, extra: list[tuple[str, str]], measured_holdout: Certificate | None = None) -> str:
    """A fitted model's claims, evidence, `extra` labelled lines, comparison with a hold-out and assumptions."""
    rules = [("Rules" if not at else "", rule) for at, rule in enumerate(rules_of(model))]
    certificate = getattr(model, "certificate_", model)
    beside = [] if certificate.is_about_values else beside_holdout(certificate, measured_holdout)
    holdout = [("Hold-out", " ".join(["For comparison only.", *beside]))] if beside else []
    return wording.summary(certificate, [*rules, *extra, *holdout], wrapped)


def beside_holdout(certificate: Certificate, measured: Certificate | None) -> list[str]:
    """The comparison with a hold-out, where the first claim is one that a plain hold-out makes too."""
    claim = certificate.claims[0]
    loss = certificate.recipe["parameters"].get("loss", "zero_one")
    plain = phrases.is_about_all_rows(claim) and not claim.scale.flipped and claim.metric != "difference"
    if plain and (claim.loss == loss or claim.metric == "custom") and certificate.threshold is None:
        trained_here = not is_finished(certificate.recipe) and claim.method != SUM
        if not (trained_here or measured):
            return []
        from riskcert.report.against_holdout import holdout_sentences  # which imports scikit-learn

        return holdout_sentences(certificate, measured)
    if measured is None:
        return []
    rival = measured.claims[0]
    return [f"An 80/20 hold-out of {rival.n:,} rows puts its {rival.quantity} at {phrases.limit(rival)} or less."]


def rules_of(model: Any) -> list[str]:
    return list(model.rules()) if callable(getattr(model, "rules", None)) else []


def wrapped(lead: str, text: str) -> str:
    width = max(60, shutil.get_terminal_size((120, 24)).columns)
    text = re.sub(r"[\r\n]", " ", text)
    return textwrap.fill(text, width, initial_indent=lead, subsequent_indent=" " * len(lead), break_on_hyphens=False)
