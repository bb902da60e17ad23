"""A certificate's tables as cells of text, for the terminal, the notebook, the page and Markdown alike."""

import re
from collections.abc import Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING

from riskcert.protocol.claim import Claim
from riskcert.protocol.plan import required_of
from riskcert.report import phrases
from riskcert.report.reliability import reliability

if TYPE_CHECKING:
    from riskcert.protocol.certificate import Certificate

NOT_MET = "NOT MET"
_MOST_CLASSES = 50
_LARGEST_SET = 10


@dataclass(frozen=True)
class TextTable:
    caption: str
    header: list[str]
    rows: list[list[str]]

    def without_blank_columns(self) -> "TextTable":
        used = [at for at in range(len(self.header)) if any(row[at] for row in self.rows)]
        return TextTable(
            self.caption, [self.header[at] for at in used], [[row[at] for at in used] for row in self.rows]
        )

    def lines(self) -> list[str]:
        """The header and the rows in aligned columns."""
        cells = [[re.sub(r"\s", " ", cell) for cell in row] for row in (self.header, *self.rows)]
        widths = [max(map(len, column)) for column in zip(*cells, strict=True)]
        return ["  " + "  ".join(map(str.ljust, row, widths)).rstrip() for row in cells]


def claim_table(certificate: "Certificate", claims: Sequence[Claim], caption: str) -> TextTable:
    """A row for each of these claims of the certificate, or for both sides of one."""
    limits = dict(
        zip(map(id, certificate.claims), required_of(certificate.claims, certificate.requirements), strict=True)
    )
    several = len({claim.predictor for claim in certificate.claims}) > 1
    of_subgroups, rows = any(map(phrases.subgroup, claims)), []
    for sides in phrases.by_metric(claims):
        claim, required, verdict = sides[0], "", ""
        for one in sides:
            if (limit := limits[id(one)]) is not None:
                required = f"{phrases.side(one)} {phrases.as_typed(limit, one.is_rate)}"
                verdict = "met" if one.meets(limit) and not certificate.void else NOT_MET
        rows.append([
            phrases.quantity(claim), claim.predictor * several, phrases.subgroup(claim) or "anywhere" * of_subgroups,
            f"{claim.n:,}", phrases.measured(claim), phrases.limits(sides), required, verdict,
        ])  # fmt: skip
    unit = "Rows" if certificate.groups is None else "Groups"
    header = ["Metric", "Of", "Where", unit, "Measured", "Certified", "Required", "Verdict"]
    return TextTable(caption, header, rows).without_blank_columns()


def subgroup_table(certificate: "Certificate") -> TextTable | None:
    claims = [claim for claim in certificate.claims if phrases.subgroup(claim)]
    if not claims:
        return None
    metrics = {name: at for at, name in enumerate(dict.fromkeys(claim.quantity for claim in claims))}
    caption = (
        f"With the same {phrases.confidence(certificate.delta)} confidence, all of these hold too, for "
        f"{claims[0].predictor} on new data in each subgroup:"
    )
    return claim_table(certificate, sorted(claims, key=lambda claim: metrics[claim.quantity]), caption)


def confusion_table(certificate: "Certificate") -> TextTable | None:
    counts, classes = certificate.claims[0].details.get("confusion"), certificate.task.classes
    if not counts or not classes:
        return None
    answered = any(claim.answered_only or "unanswered" in claim.details for claim in certificate.claims)
    which = ["were not picked"] * bool(certificate.picks) + ["were answered"] * answered
    caption = f"The {sum(map(sum, counts)):,} certified rows{' that ' * bool(which)}{' and '.join(which)}"
    caption += ", without their weights:" if certificate.sampling.is_weighted else ":"
    rows = [[f"Labelled {label!r}", *(f"{n:,}" for n in row)] for label, row in zip(classes, counts, strict=True)]
    return TextTable(caption, ["", *(f"Predicted {label!r}" for label in classes)], rows)


def set_size_table(certificate: "Certificate") -> TextTable | None:
    if not (sizes := certificate.claims[0].details.get("set_sizes")):
        return None
    counts = [*sizes[:_LARGEST_SET], sum(sizes[_LARGEST_SET:])]
    rows = [
        [f"{size}{' or more' * (size == _LARGEST_SET)}", f"{count:,}", phrases.amount(count / sum(sizes), True)]
        for size, count in enumerate(counts)
        if count
    ]
    return TextTable("The sizes of the sets, on the certified rows:", ["Classes in the set", "Rows", "Share"], rows)


def reliability_table(certificate: "Certificate") -> TextTable | None:
    if (found := reliability(certificate)) is None:
        return None
    rows = [
        [
            "{} to {}".format(*(phrases.amount(edge, True) for edge in one.edges)), f"{one.rows:,}",
            phrases.amount(one.predicted, True), phrases.amount(one.observed, True),
            "{} to {}".format(*(phrases.amount(end, True) for end in one.limits)) if one.limits else "",
        ]
        for one in found[1]
    ]  # fmt: skip
    header = ["Probability", "Rows", "Predicted", "Observed", "Limits, not certified"]
    return TextTable(
        "How often the predictions came true, on the certified rows:", header, rows
    ).without_blank_columns()


def class_table(certificate: "Certificate") -> TextTable | None:
    counts, classes = certificate.overview.get("class_counts"), certificate.task.classes
    if not counts or not classes:
        return None
    pairs = list(zip(classes, counts, strict=True))
    shown = pairs if len(pairs) <= _MOST_CLASSES else sorted(pairs, key=lambda pair: -pair[1])[:_MOST_CLASSES]
    rows = [[repr(label), f"{count:,}", phrases.amount(count / sum(counts), True)] for label, count in shown]
    some = f", in the {len(shown)} commonest of {len(pairs):,} classes" * (len(shown) < len(pairs))
    return TextTable(f"All {sum(counts):,} rows{some}:", ["Class", "Rows", "Share"], rows)
