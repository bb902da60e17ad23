"""Says how a certificate's rows were drawn, which of them count, and what the plainer means were."""

from typing import TYPE_CHECKING

from riskcert.protocol.claim import Claim
from riskcert.report import phrases
from riskcert.report.phrases import amount, counted

if TYPE_CHECKING:
    from riskcert.protocol.certificate import Certificate
    from riskcert.report.plots import Plot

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


def plot_over_time(certificate: "Certificate") -> "Plot | None":
    """The first claim's measure in each period, with its limit over the certified ones. None without a time."""
    import numpy as np
    from matplotlib.dates import ConciseDateFormatter
    from matplotlib.ticker import FuncFormatter

    from riskcert.report.plots import BLUE, GREY, ORANGE, Plot, plain_frame

    claim, sampling = certificate.claims[0], certificate.sampling
    if not (periods := claim.details.get("over_time")):
        return None
    kind = "datetime64[us]" if isinstance(sampling.since, str) else "float64"
    edges = np.array([*(start for start, _, _ in periods), sampling.until], dtype=kind)
    certified, measured = np.array([sampling.since, sampling.until], dtype=kind), [value for _, _, value in periods]
    figure = Plot(figsize=(5.4, 3.2), layout="constrained")
    axes = figure.subplots()
    axes.axvspan(*certified, color=BLUE, alpha=0.08, linewidth=0)
    axes.step(edges, [*measured, measured[-1]], where="post", color=GREY, marker=".", label="Measured")
    axes.plot(certified, [claim.bound] * 2, color=ORANGE, marker="|", label=f"Certified: {phrases.limits([claim])}")
    axes.yaxis.set_major_formatter(FuncFormatter(lambda value, _: amount(value, claim.is_rate)))
    axes.set_ylabel(phrases.quantity(claim).partition(" (")[0].capitalize(), parse_math=False)
    if isinstance(sampling.since, str):
        axes.xaxis.set_major_formatter(ConciseDateFormatter(axes.xaxis.get_major_locator()))
    axes.set_xlabel("Time")
    axes.legend(frameon=False)
    plain_frame(axes)
    return figure
