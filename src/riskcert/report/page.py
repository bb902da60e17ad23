"""The report: one self-contained HTML page that an auditor can read without the papers."""

import json
import os
import warnings
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import jinja2
from markupsafe import Markup

from riskcert.errors import RevealsRowsWarning, RiskcertError
from riskcert.io.atomic import write_text
from riskcert.methods.sample import KeptRows
from riskcert.protocol.certificate import Certificate
from riskcert.report import phrases, plots
from riskcert.report.contents import contents
from riskcert.report.markdown import render_markdown
from riskcert.report.picked_rows import picked_rows
from riskcert.report.reliability import reliability
from riskcert.report.terminal import beside_holdout, rules_of
from riskcert.report.verify_command import FileNames, stores_model

_MOST_SUBGROUP_PLOTS = 8


def write_report(
    model: Any,
    path: str | os.PathLike[str],
    *,
    include_data: bool = True,
    archive_name: str = "model.riskcert",
    holdout: Certificate | None = None,
    format: str | None = None,
    data_name: str | None = None,
    against_name: str | None = None,
    unlabelled_name: str | None = None,
) -> None:
    """Write a fitted model's report.

    Parameters
    ----------
    model : fitted riskcert estimator, or Certificate
    path : str or path
    include_data : bool, default=True
        Without it, the page shows no row, image or rule. Markdown never does.
    archive_name, data_name, against_name, unlabelled_name : str, optional
        What the archive and the other files are called, for the command that verifies it.
    holdout : Certificate, optional
        That of an 80/20 hold-out of the same model, to show beside this one on the page.
    format : {"html", "markdown"}, optional
        A page, or a section for a model card. By default Markdown if `path` ends in .md, and otherwise a page.

    Raises
    ------
    RiskcertError
        If the model is not fitted, or the file cannot be written.

    Examples
    --------
    >>> from sklearn.datasets import load_wine
    >>> from riskcert import P2LClassifier
    >>> write_report(P2LClassifier().fit(*load_wine(return_X_y=True)), "card.md")
    """
    if isinstance(model := getattr(model, "certificate", model), Certificate):  # a design holds its certificate
        certificate, include_data, stored = model, False, True
    elif hasattr(model, "certificate_"):
        certificate, stored = model.certificate_, stores_model(model.fitted_.fingerprint)
    else:
        raise RiskcertError("Only a fitted riskcert estimator has a report. Call fit or load first.")
    names = FileNames(archive_name, data_name, against_name, unlabelled_name, stored)
    if is_markdown(format, path):
        return write_text(path, render_markdown(certificate, names))
    kept, rules = (model.fitted_.kept, rules_of(model)) if include_data else (None, [])
    shows_rows = kept is not None and bool(len(kept.picked) or rules)
    write_text(path, render_page(certificate, kept, rules, names, holdout), private=shows_rows)
    if shows_rows:
        message = f"{path} shows training rows, so only you can read it. include_data=False leaves them out."
        warnings.warn(message, RevealsRowsWarning, stacklevel=2)
    return None


def is_markdown(format: str | None, path: str | os.PathLike[str] | None) -> bool:
    if format not in (None, "html", "markdown"):
        raise RiskcertError(f"There is no format {format!r} for a report. Use html or markdown.")
    if Path(path or "").suffix.lower() in (".pdf", ".doc", ".docx"):
        raise RiskcertError("A report is HTML or Markdown. Write an .html file, and print it from a browser for a PDF.")
    return format == "markdown" if format else Path(path or "").suffix.lower() in (".md", ".markdown")


def render_page(
    certificate: Certificate,
    kept: KeptRows | None,
    rules: Sequence[str],
    names: FileNames,
    holdout: Certificate | None = None,
) -> str:
    environment = jinja2.Environment(
        loader=jinja2.PackageLoader("riskcert.report"), autoescape=True, undefined=jinja2.StrictUndefined
    )
    columns = (certificate.reading or {}).get("columns") or []
    dates = frozenset(column["name"] for column in columns if "dates" in column)
    first, subgroups = certificate.claims[0], plots.plot_subgroups(certificate, most=_MOST_SUBGROUP_PLOTS)
    ran = len(certificate.history) > 1 and certificate.picks
    return environment.get_template("page.html").render(
        **contents(certificate, names),
        unit="rows" if certificate.groups is None else "groups",
        picks=len(certificate.picks),
        run_plot=_inline(plots.plot_run(certificate)) if ran else None,
        parts_plot=_inline(plots.plot_bound_parts(certificate)) if phrases.has_rows(first) else None,
        threshold_plot=_inline(plots.plot_threshold(certificate)) if plots.threshold_curve(certificate) else None,
        reliability_plot=_inline(plots.plot_reliability(certificate)) if reliability(certificate) else None,
        time_plot=_inline(over_time) if (over_time := plots.plot_over_time(certificate)) else None,
        subgroup_plots=list(map(_inline, subgroups)),
        holdout=beside_holdout(certificate, holdout),
        examples=None if kept is None else picked_rows(kept, dates),
        rules=rules,
        recipe=_settings(certificate),
    )


def _inline(plot: plots.Plot) -> Markup:
    return Markup(plot.svg())  # matplotlib escapes the text in its SVG


def _settings(certificate: Certificate) -> str:
    """The recipe, less what was left unset and any limit on picks that were never made."""
    parameters = {
        name: value
        for name, value in certificate.recipe["parameters"].items()
        if value is not None and (certificate.picks or "pick" not in name)
    }
    return json.dumps({**certificate.recipe, "parameters": parameters}, indent=1, ensure_ascii=False)
