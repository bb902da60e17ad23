"""Says how a certificate's rows were drawn, which of them count, and what the plainer means were."""

from typing import TYPE_CHECKING

from riskcert.protocol.claim import Claim
from riskcert.report import phrases
from riskcert.report.phrases import amount, counted

if TYPE_CHECKING:
    from riskcert.protocol.certificate import Certificate

_MOST_SHOWN = 4
_PLAINER = {
    "over_rows": "pooled over the rows of all groups",
    "uncapped": "with no cap on a row's loss",
}


def sampling_facts(certificate: "Certificate") -> list[tuple[str, str]]:
    """Nothing for plain rows."""
    lines = [("Drawn", " ".join(said))] if (said := _how_drawn(certificate)) else []
    if certificate.sampling.since is not None:
        lines.append(("Period", _period(certificate)))
    overall = [claim for claim, *_ in phrases.by_metric(certificate.claims) if not phrases.subgroup(claim)]
    plainer = [text for claim in overall for text in _plainer(claim)]
    return lines + [("Also", " ".join([*plainer[:_MOST_SHOWN], "That is not certified."]))] * bool(plainer)


def _how_drawn(certificate: "Certificate") -> list[str]:
    sampling, rows, said = certificate.sampling, certificate.rows, []
    group = phrases.group_noun(certificate)
    if sampling.max_group_size:
        said.append(f"In {counted(certificate.groups or 0, group)}, whose {rows:,} rows are pooled.")
    elif sampling.grouped:
        said.append(f"In {counted(certificate.groups or 0, group)} of {rows:,} rows in all. Each {group} counts alike.")
    if sampling.max_weight is not None:
        said.append(f"At unequal rates, with weights of at most {sampling.max_weight:.12g}. The figures are weighted.")
    if sampling.stratum_shares:
        kind = "class" if sampling.strata_are_classes else "stratum"
        said.append(f"Separately from each {kind}. The figures are weighted to the population's shares.")
    if sampling.distinct_rows:
        said.append(f"Only {sampling.distinct_rows:,} of the {rows:,} rows are distinct, and copies count once.")
    if (first := certificate.claims[0]).details.get("bound_on_distinct_rows") is not None:
        said.append(f"In case the copies are true repeats, the limit on the {phrases.quantity(first)} allows for them.")
    units = f"{group}s" if sampling.grouped else "rows"
    return said + [f"The user states that the {units} are independent as they stand."] * sampling.independent


def _period(certificate: "Certificate") -> str:
    sampling, trained = certificate.sampling, certificate.overview.get("prior_rows")
    earlier = "The model was trained on earlier rows alone." if trained else "Earlier rows do not count."
    return f"The rows from {sampling.since} to {sampling.until} are certified. {earlier}"


def _plainer(claim: Claim) -> list[str]:
    name = phrases.quantity(claim).partition(" (")[0]
    shown = {
        words: amount(claim.details[key], claim.is_rate) for key, words in _PLAINER.items() if key in claim.details
    }
    return [
        f"Measured {words}, the {name} is {value}."
        for words, value in shown.items()
        if value != phrases.measured(claim)
    ]


def sampling_keywords(certificate: "Certificate") -> list[str]:
    """Those that `verify` needs for the columns that said how the rows were drawn."""
    sampling = certificate.sampling
    used = {
        "groups": sampling.grouped,
        "weights": sampling.max_weight is not None,
        "strata": sampling.stratum_shares and not sampling.strata_are_classes,
        "time": sampling.since is not None,
    }
    return [keyword for keyword in used if used[keyword]]
