"""A claim in plain words. Bounds are rounded outwards and confidence down, so the words never claim more."""

import re
from collections.abc import Sequence
from decimal import ROUND_CEILING, ROUND_FLOOR, ROUND_HALF_EVEN, Context, Decimal
from typing import TYPE_CHECKING

from riskcert.protocol.catalogue import CUSTOM, METRICS, Among
from riskcert.protocol.claim import AT_LEAST, NO_ROWS, Claim
from riskcert.protocol.sampling import PLAIN, Sampling

if TYPE_CHECKING:
    from riskcert.protocol.certificate import Certificate

_QUALIFIED = re.compile(r"[^(]* (on|for|among|from|of) ")
_DOUBTS = {
    "uncapped": "with no cap on a row's loss, {} is measured",
    "over_rows": "pooled over the rows of all groups, {} is measured",
    "test": "the test set measures {}, which clearly contradicts that",
}


def amount(value: float | Decimal, is_rate: bool, *, up: bool = False, down: bool = False) -> str:
    """A loss to three significant digits, or four when it is not a rate."""
    context = Context(
        prec=3 if is_rate else 4, rounding=ROUND_CEILING if up else ROUND_FLOOR if down else ROUND_HALF_EVEN
    )
    number = context.create_decimal(Decimal(value)).scaleb(2 if is_rate else 0).normalize()
    return f"{number:f}{'%' if is_rate else ''}"


def as_typed(value: float, is_rate: bool) -> str:
    """A figure that the user chose, with all of its digits."""
    return f"{Decimal(repr(float(value))).scaleb(2 if is_rate else 0).normalize():f}{'%' * is_rate}"


def counted(number: int, noun: str) -> str:
    return f"{number:,} {noun}{'s' * (number != 1)}"


def confidence(delta: float) -> str:
    percent = Context(prec=400).subtract(Decimal(100), Decimal(repr(delta)).scaleb(2))
    return f"{percent.normalize():f}%" if delta >= 1e-9 else f"1 - {delta:g}"


def limit(claim: Claim) -> str:
    """The bound, rounded outwards. A target is shown as it was typed."""
    if claim.decision:
        return as_typed(claim.bound, claim.is_rate)
    # No rate passes 100%, though the bound's last bit may.
    value = min(claim.bound, 1.0) if claim.is_rate else claim.bound
    return amount(value, claim.is_rate, up=claim.side != AT_LEAST, down=claim.side == AT_LEAST)


def side(claim: Claim) -> str:
    return claim.side.replace("_", " ")


def limits(sides: Sequence[Claim]) -> str:
    """Such as "at most 2%", or "between 1% and 2%"."""
    if len(sides) == 2:
        return "between {} and {}".format(*map(limit, sorted(sides, key=lambda one: one.side != AT_LEAST)))
    return f"{side(sides[0])} {limit(sides[0])}"


def has_rows(claim: Claim) -> bool:
    """Whether anything was measured for it."""
    return all(map(has_rows, claim.parts)) if claim.parts else claim.method != NO_ROWS and claim.n > claim.k


def measured(claim: Claim) -> str:
    return amount(claim.measured, claim.is_rate) if has_rows(claim) else "no rows"


def quantity(claim: Claim) -> str:
    of_one_class = claim.metric in METRICS and METRICS[claim.metric].of_one_class
    words = claim.quantity.replace(" for ", " for class ", 1) if of_one_class else claim.quantity
    # The stored words of these two kinds do not say that declined rows are left out.
    return words + " among answered rows" * (claim.answered_only and (claim.metric == CUSTOM or _is_on_class(claim)))


def _is_on_class(claim: Claim) -> bool:
    return claim.metric == "error" and "class" in claim.where


def subgroup(claim: Claim) -> str:
    """Such as "sex is 'F'", or nothing for a claim about everyone."""
    named = [(name, value) for name, value in claim.where.items() if name != "class"]  # that is in its quantity
    return " and ".join(f"{name} is {'missing' if value is None else repr(value)}" for name, value in named)


def is_about_all_rows(claim: Claim) -> bool:
    among = METRICS[claim.metric].among if claim.metric in METRICS else Among.ALL
    partial = _is_on_class(claim) or claim.answered_only or claim.metric == "gap"
    return among is Among.ALL and not partial and not subgroup(claim)


def group_noun(certificate: "Certificate") -> str:
    """The groups of an evaluation log are its questions, unless the user named others."""
    source = certificate.is_about_values and certificate.recipe["parameters"]["source"]
    return "question" if source and source.get("logs") and not source.get("group") else "group"


def population(claim: Claim, sampling: Sampling = PLAIN, group: str = "group") -> str:
    """What the claim is an average over."""
    named = subgroup(claim)
    where = f"{' where ' * bool(named)}{named}"
    period = "" if sampling.since is None else f" like those from {sampling.since} to {sampling.until}"
    if sampling.max_group_size:
        return f"on new rows{where}, pooled over new {group}s{period},"
    if sampling.grouped:
        return f"on a new {group}{period}{where}, averaged over {group}s,"
    drawn = f"new {'distinct rows' if sampling.distinct_rows else 'data'}{period}{where}"
    text = f"{'in' if _is_on_class(claim) else 'on'} {drawn}"
    if sampling.strata_are_classes and len(sampling.stratum_shares) == 2:
        label, share = min(sampling.stratum_shares, key=lambda pair: pair[1])
        return f"{text}, if {as_typed(float(f'{share:.12g}'), True)} of all rows are of class {label!r},"
    if sampling.stratum_shares:
        return f"{text}, with the strata in their declared shares,"
    return text + ", from the population that the weights stand for," * sampling.is_weighted


def doubt(claim: Claim, requirement: float) -> str:
    """Why a bound that is within a requirement does not meet it."""
    if (reason := claim.doubts(requirement)[0]) == "clipped":
        return "only with many errors cut off at the range"
    return _DOUBTS[reason].format(amount(claim.details[reason], claim.is_rate))


def by_metric(claims: Sequence[Claim]) -> list[list[Claim]]:
    """Each claim by itself, or with the other side of its interval."""
    sides: dict[str, list[Claim]] = {}
    for claim in claims:
        sides.setdefault(repr((claim.predictor, claim.quantity, claim.where)), []).append(claim)
    return [
        own
        for pair in sides.values()
        for own in ([pair] if len({claim.side for claim in pair}) == len(pair) else [[one] for one in pair])
    ]


def sentences(certificate: "Certificate") -> list[str]:
    """A sentence for each claim, and one for both sides of a metric."""
    if certificate.void:
        return ["This certificate does not hold, so it makes no claim."]
    delta, sampling, group = certificate.delta, certificate.sampling, group_noun(certificate)
    return [sentence(sides, delta, sampling, group) for sides in by_metric(certificate.claims)]


def sentence(sides: list[Claim], delta: float, sampling: Sampling, group: str) -> str:
    claim, opening = sides[0], f"With {confidence(delta)} confidence"
    if "sigma" in claim.arguments:
        opening = f"If the loss is sub-Gaussian with σ = {claim.arguments['sigma']:.12g}, then w{opening[1:]}"
    subject = f"the {quantity(claim)} of {claim.predictor}"
    if _QUALIFIED.match(claim.quantity) and claim.predictor.startswith("the "):
        subject = f"{claim.predictor}'s {quantity(claim)}"
    clipped = " Many errors were cut off at that limit, so the full loss is larger." * claim.heavily_clipped
    empty = " No certified row is of this kind, so that says nothing." * (claim.method == NO_ROWS)
    return f"{opening}, {subject} {population(claim, sampling, group)} is {limits(sides)}.{clipped}{empty}"
