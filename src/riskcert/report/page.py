"""The report: one self-contained HTML page that an auditor can read without the papers."""

import json
import os
import shlex
from collections.abc import Sequence

import jinja2
from markupsafe import Markup

from riskcert.errors import RiskcertError
from riskcert.estimators.base import CertifiedEstimator
from riskcert.io.atomic import write_text
from riskcert.learners.recipes import needs_code
from riskcert.protocol.certificate import Certificate
from riskcert.protocol.sample import KeptRows
from riskcert.report import wording as statement
from riskcert.report.against_holdout import holdout_sentences
from riskcert.report.picked_rows import picked_rows
from riskcert.report.plots import plot_bound_parts, plot_run
from riskcert.report.terminal import rules_of


def write_report(
    model: CertifiedEstimator,
    path: str | os.PathLike[str],
    *,
    include_data: bool = True,
    archive_name: str = "model.riskcert",
    holdout: Certificate | None = None,
) -> None:
    """Write a fitted model's report. Without `include_data` it shows no row, image or rule.

    `holdout` is the certificate of an 80/20 hold-out of the same model, to show beside this one.
    """
    if not hasattr(model, "certificate_"):
        raise RiskcertError("Only a fitted riskcert estimator has a report. Call fit or load first.")
    kept, rules = (model.fitted_.kept, rules_of(model)) if include_data else (None, [])
    write_text(path, render_page(model.certificate_, kept, rules, archive_name, holdout))


def render_page(
    certificate: Certificate,
    kept: KeptRows | None,
    rules: Sequence[str],
    archive_name: str,
    holdout: Certificate | None = None,
) -> str:
    environment = jinja2.Environment(
        loader=jinja2.PackageLoader("riskcert.report"), autoescape=True, undefined=jinja2.StrictUndefined
    )
    columns = (certificate.reading or {}).get("columns") or []
    dates = frozenset(column["name"] for column in columns if "dates" in column)
    return environment.get_template("page.html").render(
        certificate=certificate,
        amount=statement.amount,
        confidence=statement.confidence(certificate.delta),
        # matplotlib escapes the text in its SVG.
        run_plot=Markup(plot_run(certificate).svg()) if len(certificate.history) > 1 else None,
        parts_plot=Markup(plot_bound_parts(certificate).svg()),
        holdout=holdout_sentences(certificate, holdout),
        picked=None if kept is None else picked_rows(kept, dates),
        rules=rules,
        command=_verify_command(certificate, archive_name),
        recipe=json.dumps(certificate.recipe, indent=1, ensure_ascii=False),
    )


def _verify_command(certificate: Certificate, archive_name: str) -> str:
    needed = [name for name, value in certificate.recipe["parameters"].items() if needs_code(value)]
    if not needed and (certificate.groups is None or certificate.reading):
        return f"riskcert verify {shlex.quote(archive_name)} --data DATA"
    more = "".join(f", {name}=..." for name in [*needed, *(["groups"] if certificate.groups else [])])
    return f"import riskcert\nprint(riskcert.verify({archive_name!r}, X, y{more}))"
