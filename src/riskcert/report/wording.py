"""A certificate in plain words. Bounds are rounded up and confidence down, so the words never claim more."""

import html
from collections.abc import Mapping
from decimal import ROUND_CEILING, ROUND_FLOOR, ROUND_HALF_EVEN, Context, Decimal
from typing import TYPE_CHECKING, Any

from riskcert.protocol.claim import AT_LEAST, Claim
from riskcert.report.scope import scope_sentences as scope_sentences

if TYPE_CHECKING:
    from riskcert.protocol.certificate import Certificate

STOP_REASONS = {
    "fitted": "The run ended because no unpicked row was left wrong.",
    "max_steps": "The run ended at its step limit.",
    "max_picks": "The run ended at its limit on picks, with rows still wrong, as happens on noisy data.",
    "patience": "The run ended because more picks had stopped lowering the loss, as happens on noisy data.",
    "no_gain": "The run ended because it had so many picks that no later step could give a tighter bound.",
    "no_progress": "The run ended because picks were not lowering the bound, as happens on noisy data.",
    "no_picks": "The prior rows showed that picks would not pay, so none were made.",
    "max_time": "The run ended at its time limit.",
    "interrupted": "The run was interrupted.",
}

_METHODS = {
    "holdout": "a plain hold-out, with the exact binomial bound",
    "p2l": "the Pick-to-Learn bound, which counts picks and errors left",
    "binomial_tail": "sample compression, with the exact binomial tail",
    "betting": "sample compression, with a bound that adapts to the variance",
    "stable": "stable compression, where a pick counts as one row with the largest loss",
    "u_statistic": "a plain hold-out, with Hoeffding's bound for pairs of rows",
    "mean": "the mean of a bound for each class",
    "no_rows": "no certified row is of this kind, so nothing is claimed",
    "gibbs_catoni": "PAC-Bayes for a randomised, sample-compressed classifier",
    "gibbs": "PAC-Bayes for a randomised, sample-compressed classifier",
    "gibbs_consistent": "PAC-Bayes over classifiers that make no error",
    "tandem": "PAC-Bayes for a majority vote, from how often two voters err together",
    "pac_bayes_monte_carlo": "PAC-Bayes for a randomised network, with its loss estimated by sampling",
}


def amount(value: float | Decimal, is_rate: bool, *, up: bool = False, down: bool = False) -> str:
    """A loss to three significant digits, or four when it is not a rate."""
    context = Context(
        prec=3 if is_rate else 4, rounding=ROUND_CEILING if up else ROUND_FLOOR if down else ROUND_HALF_EVEN
    )
    number = context.create_decimal(Decimal(value)).scaleb(2 if is_rate else 0).normalize()
    return f"{number:f}{'%' if is_rate else ''}"


def confidence(delta: float) -> str:
    percent = Context(prec=400).subtract(Decimal(100), Decimal(repr(delta)).scaleb(2))
    return f"{percent.normalize():f}%" if delta >= 1e-9 else f"1 - {delta:g}"


def limit(claim: Claim) -> str:
    """The bound, rounded outwards. A target is shown as it was typed."""
    value = Decimal(repr(claim.bound)) if claim.decision else claim.bound
    return amount(value, claim.is_rate, up=claim.side != AT_LEAST, down=claim.side == AT_LEAST)


def population(claim: Claim, *, grouped: bool = False) -> str:
    named = [
        f"{name} is {'missing' if value is None else repr(value)}"
        for name, value in claim.where.items()
        if name != "class"
    ]
    return (
        "on a new group, averaged over groups,"
        if grouped
        else f"on new data{' where ' * bool(named)}{' and '.join(named)}"
    )


def sentences(certificate: "Certificate") -> list[str]:
    """A sentence for each claim, and one for both sides of a metric."""
    sides: dict[str, list[Claim]] = {}
    for claim in certificate.claims:
        sides.setdefault(repr((claim.predictor, claim.quantity, claim.where)), []).append(claim)
    pairs = [
        [pair] if len({claim.side for claim in pair}) == len(pair) else [[one] for one in pair]
        for pair in sides.values()
    ]
    return [sentence(own, certificate.delta, grouped=certificate.groups is not None) for pair in pairs for own in pair]


def sentence(sides: list[Claim], delta: float, *, grouped: bool) -> str:
    claim, opening = sides[0], f"With {confidence(delta)} confidence"
    if "sigma" in claim.arguments:
        opening = f"If the loss is sub-Gaussian with σ = {claim.arguments['sigma']:.12g}, then w{opening[1:]}"
    value = f"{claim.side.replace('_', ' ')} {limit(claim)}"
    if len(sides) == 2:
        value = "between {} and {}".format(*map(limit, sorted(sides, key=lambda one: one.side != AT_LEAST)))
    clipped = " Many errors were cut off at that limit, so the full loss is larger." * claim.heavily_clipped
    subject = f"the {claim.quantity} of {claim.predictor} {population(claim, grouped=grouped)}"
    return f"{opening}, {subject} is {value}.{clipped}"


def facts(certificate: "Certificate") -> list[tuple[str, str]]:
    unit = "rows" if certificate.groups is None else "groups"
    lines = [
        ("Model", f"{certificate.model_name}; predictor digest {certificate.predictor_digest[:12]}"),
        *evidence(certificate.claims[0], certificate.groups or certificate.rows, unit),
    ]
    if certificate.threshold is not None:
        lines.append(("Threshold", f"The positive class is predicted from a score of {certificate.threshold:.6g} up."))
    if certificate.scope():
        lines.append(("Scope", " ".join(certificate.scope())))
    if certificate.stop_reason is not None and len(certificate.history) > 1:
        chosen = f"Step {certificate.chosen_step} of {certificate.history[-1].step} is certified."
        lines.append(("Run", f"{chosen} {STOP_REASONS[certificate.stop_reason]}"))
    return lines + [("Note", note) for note in certificate.notes]


def summary(certificate: "Certificate") -> str:
    lines = [f"{label + ':':<11}{text}" for label, text in facts(certificate)]
    return "\n".join(
        [*sentences(certificate), "", *lines, "", "Assumptions:", *(f"- {a}" for a in certificate.assumptions)]
    )


def notebook_html(certificate: "Certificate") -> str:
    escape, cell = html.escape, 'style="text-align:left"'
    claims = "".join(f"<p><strong>{escape(one)}</strong></p>" for one in sentences(certificate))
    rows = "".join(
        f"<tr><th {cell}>{label}</th><td {cell}>{escape(text)}</td></tr>" for label, text in facts(certificate)
    )
    assumptions = "".join(f"<li>{escape(assumption)}</li>" for assumption in certificate.assumptions)
    return f"<div>{claims}<table>{rows}</table><p>Assumptions:</p><ul>{assumptions}</ul></div>"


def evidence(claim: Claim, total: int, unit: str) -> list[tuple[str, str]]:
    method = _METHODS.get(claim.method, "sample compression")
    if claim.k == 0 and claim.method in ("betting", "stable"):
        method = "a plain hold-out, with a bound that adapts to the variance"
    used, where = f"{claim.k:,} of them picked to train on", f"the certified {unit} that it did not train on"
    if claim.method == "pac_bayes_monte_carlo":
        used = f"all trained on, to a KL divergence of {claim.arguments.get('kl_divergence', 0):.3g} from the prior"
        where = f"the certified {unit}, over {claim.arguments.get('draws', 0):,} independent draws"
    elif "kl_divergence" in claim.arguments or "log_prior_mass" in claim.arguments:
        used, where = f"each voter built from about {claim.k:,} of them", f"the certified {unit} that a voter left out"
    aside = f"; {total - claim.n:,} more set aside for training" if total > claim.n else ""
    return [
        ("Bound", f"{claim.method}: {method}"),
        ("Data", f"{claim.n:,} {unit} certified, {used}{aside}"),
        ("Measured", f"{amount(claim.empirical_loss, claim.is_rate)} on {where}"),
    ]


def model_name(recipe: Mapping[str, Any]) -> str:
    outer, inner = _class_name(recipe), recipe.get("parameters", {}).get("estimator")
    return f"{_class_name(inner)}, by {outer}" if isinstance(inner, Mapping) else outer


def _class_name(description: Mapping[str, Any]) -> str:
    name = str(description.get("class") or description.get("external")).rpartition(".")[2]
    if name != "Pipeline":
        return name
    try:
        return f"{_class_name(description['parameters']['steps'][-1]['tuple'][1])} in a Pipeline"
    except (AttributeError, LookupError, TypeError):
        return name
