"""A whole certificate in plain words, as it prints itself in a terminal or a notebook."""

import html
from collections.abc import Callable, Sequence
from typing import TYPE_CHECKING

from riskcert.report import phrases, tables
from riskcert.report.facts import Facts, model_facts
from riskcert.report.models import model_name
from riskcert.report.phrases import sentences
from riskcert.report.remarks import remark_words
from riskcert.report.scope import scope_sentences
from riskcert.report.verdicts import rows_needed, verdicts

if TYPE_CHECKING:
    from riskcert.protocol.certificate import Certificate

# What a certificate asks this module for.
__all__ = ["facts", "model_name", "notebook_html", "remark_words", "scope_sentences", "sentences", "summary"]

_MOST_SUBGROUP_SENTENCES = 10
_MOST_CLASSES_COUNTED = 10
_LABEL_WIDTH = 11


def facts(certificate: "Certificate") -> Facts:
    return [
        *(("Required", verdict) for _, verdict in verdicts(certificate)),
        *model_facts(certificate),
        *(("Subgroup", need) for need in rows_needed(certificate)),
        *(("Note", note) for note in certificate.notes),
    ]


def headlines(certificate: "Certificate") -> tuple[list[str], list[tables.TextTable]]:
    """The claims as sentences, with a table in place of those about subgroups if they are many; and any counts."""
    said, shown = sentences(certificate), []
    overall = [
        text
        for text, sides in zip(said, phrases.by_metric(certificate.claims), strict=True)
        if not phrases.subgroup(sides[0])
    ]
    if len(said) - len(overall) > _MOST_SUBGROUP_SENTENCES:
        said, shown = overall, [tables.subgroup_table(certificate)]
    if (
        certificate.recipe["parameters"].get("two_sided")
        and len(certificate.task.classes or ()) <= _MOST_CLASSES_COUNTED
    ):
        shown.append(tables.confusion_table(certificate))
    return said, [table for table in shown if table]


def summary(
    certificate: "Certificate", extra: Sequence[tuple[str, str]] = (), line: Callable[[str, str], str] = str.__add__
) -> str:
    """`line` joins a label to its text, and may wrap it."""
    if certificate.void:
        return "\n".join(line("", text) for text in (*sentences(certificate), *certificate.void))
    said, shown = headlines(certificate)
    lines = [line("", text) for text in said]
    for table in shown:
        lines += ["", line("", table.caption), *table.lines()]
    labelled = [
        line(f"{label + ':' if label else '':<{_LABEL_WIDTH}}", text) for label, text in (*facts(certificate), *extra)
    ]
    return "\n".join(
        [*lines, "", *labelled, "", "Assumptions:", *(line("- ", text) for text in certificate.assumptions)]
    )


def notebook_html(certificate: "Certificate") -> str:
    def row(tag: str, cells: Sequence[str]) -> str:
        return "".join(f'<{tag} style="text-align:left">{html.escape(cell)}</{tag}>' for cell in cells)

    if certificate.void:
        return f"<p><strong>{html.escape(summary(certificate))}</strong></p>"
    said, shown = headlines(certificate)
    claims = "".join(f"<p><strong>{html.escape(text)}</strong></p>" for text in said)
    for table in shown:
        body = "".join(f"<tr>{row('td', cells)}</tr>" for cells in table.rows)
        claims += f"<p>{html.escape(table.caption)}</p><table><tr>{row('th', table.header)}</tr>{body}</table>"
    rows = "".join(f"<tr>{row('th', [label])}{row('td', [text])}</tr>" for label, text in facts(certificate))
    return f"<div>{claims}<table>{rows}</table><p>Assumptions:</p><ul>{row('li', certificate.assumptions)}</ul></div>"
