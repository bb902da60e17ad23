"""Whether each requirement is met, and how many rows a small subgroup would need."""

import math
from collections.abc import Iterator
from typing import TYPE_CHECKING, Any

from riskcert import bounds
from riskcert.errors import RiskcertError
from riskcert.protocol.claim import Claim
from riskcert.protocol.plan import required_of
from riskcert.report import phrases
from riskcert.report.facts import counts_rows

if TYPE_CHECKING:
    from riskcert.protocol.certificate import Certificate

_MOST_NAMED, _MOST_PLANNED = 3, 8
_SMALL = 0.25  # a subgroup is small if it has at most this share of the rows
_COUNTED_AS_ERRORS = ("abstention", "selection_rate", "tolerance")


def verdicts(certificate: "Certificate") -> list[tuple[bool, str]]:
    """For each requirement, whether it is met, and a sentence that says so."""
    found = []
    for name, limit in certificate.requirements.items():
        pairs = zip(certificate.claims, required_of(certificate.claims, {name: limit}), strict=True)
        claims = [claim for claim, required in pairs if required is not None]
        if not claims:
            found.append((False, f"{name} at {limit:g}: NOT MET. The certificate makes no such claim."))
            continue
        first, failing = claims[0], [claim for claim in claims if not claim.meets(limit)]
        alike = len({claim.quantity for claim in claims}) == 1
        asked = f"{phrases.quantity(first) if alike else name.replace('_', ' ')} {phrases.side(first)}"
        if certificate.void:
            verdict = "NOT MET. A note says that the certificate does not hold."
        elif len(claims) == 1:
            verdict = f"{'NOT MET' if failing else 'met'}. Certified: {_shortfall(first, limit)}."
        elif failing:
            named = [_shortfall(claim, limit) for claim in failing[:_MOST_NAMED]]
            more = [f"and {len(failing) - _MOST_NAMED:,} more"] * (len(failing) > _MOST_NAMED)
            verdict = f"NOT MET by {len(failing):,} of {len(claims):,} claims: {'; '.join(named + more)}."
        else:
            verdict = "met by both claims." if len(claims) == 2 else f"met by all {len(claims):,} claims."
        sentence = f"{asked[0].upper()}{asked[1:]} {phrases.as_typed(limit, first.is_rate)}: {verdict}"
        found.append((not failing and not certificate.void, sentence))
    return found


def _shortfall(claim: Claim, limit: float) -> str:
    named = phrases.subgroup(claim)
    of_class = f" for class {claim.where['class']!r}" if "class" in claim.where else ""
    of_gap = f" in {claim.of} by {claim.details.get('column')!r}" if claim.of else ""
    doubt = f", but {phrases.doubt(claim, limit)}" if claim.implies(limit) and claim.doubts(limit) else ""
    return f"{phrases.limit(claim)}{of_gap}{of_class}{' where ' * bool(named)}{named}{doubt}"


def rows_needed(certificate: "Certificate") -> list[str]:
    """A sentence for each subgroup that misses a requirement, or else is small and misses the overall limit."""
    short: dict[str, tuple[Claim, Claim, float | None]] = {}
    for found in sorted(_short_of_rows(certificate), key=lambda found: found[2] is None):
        short.setdefault(phrases.subgroup(found[0]), found)
    ranked = sorted(short.values(), key=lambda found: (found[2] is None, found[0].n))
    unit = "row" if certificate.groups is None else "group"
    sentences = [_plan(*found, unit) for found in ranked[:_MOST_PLANNED]]
    more = len(short) - len(sentences)
    return sentences + [f"For {phrases.counted(more, 'more subgroup')}, ask `riskcert bound rows`."] * bool(more)


def _short_of_rows(certificate: "Certificate") -> Iterator[tuple[Claim, Claim, float | None]]:
    claims = certificate.claims
    overall = {(claim.quantity, claim.side): claim for claim in reversed(claims) if not phrases.subgroup(claim)}
    natural = {claim.metric: claim.side for claim in reversed(claims)}  # a metric's own side comes before its other
    for claim, required in zip(claims, required_of(claims, certificate.requirements), strict=True):
        whole = overall.get((claim.quantity, claim.side))
        if whole is None or claim.side != natural[claim.metric] or not phrases.subgroup(claim):
            continue
        # Nobody aims to match the overall selection rate from below.
        small = claim.n <= _SMALL * whole.n and claim.metric != "selection_rate"
        if not claim.implies(required) if required is not None else small and not claim.implies(whole.bound):
            yield claim, whole, required


def _plan(claim: Claim, whole: Claim, required: float | None, unit: str) -> str:
    target = whole.bound if required is None else required
    aim = (
        f"match the overall {phrases.limit(whole)}"
        if required is None
        else f"meet the required {phrases.as_typed(required, claim.is_rate)}"
    )
    opening = (
        f"Where {phrases.subgroup(claim)}, the {phrases.quantity(claim)} rests on {phrases.counted(claim.n, unit)}"
    )
    hopeful = [
        one
        for one in (claim, whole)
        if phrases.has_rows(one) and (one.measured > target if claim.scale.flipped else one.measured < target)
    ]
    if required is None:  # a subgroup that only just beats the overall limit would need a vast number
        hopeful.sort(key=lambda one: -abs(one.measured - target))
    if not hopeful or (found := _need(claim, hopeful[0], target, unit)) is None:
        return f"{opening}. As the model was measured, no number of {unit}s would {aim}."
    need = "{:,} {}".format(*found)
    if hopeful[0] is not claim and found[0] <= claim.n:
        return f"{opening}. It falls short because it measured {phrases.measured(claim)}, and not for lack of {unit}s."
    if hopeful[0] is claim:
        return f"{opening}. About {need} would be needed to {aim}, at the {phrases.measured(claim)} measured."
    worse = f", and measured {phrases.measured(claim)}" * phrases.has_rows(claim)
    return f"{opening}{worse}. About {need} would be needed to {aim}, if it did as well as all rows."


def _need(claim: Claim, like: Claim, target: float, unit: str) -> tuple[int, str] | None:
    """The number and kind of rows at which `claim` would reach the target, if it measured what `like` did."""
    planned = claim.is_rate and unit == "row" and claim.metric in ("auc", "balanced_error", "difference")
    if not (planned or (counts_rows(like) and unit == "row")):  # the margin of a mean shrinks as the root of the rows
        return math.ceil(like.n * ((like.bound - like.measured) / (like.measured - target)) ** 2), f"{unit}s"
    more: dict[str, Any] = {}
    if claim.metric == "difference" and "counts" in like.arguments:
        pairs = zip(like.arguments["losses"], like.arguments["counts"], strict=True)
        differing = sum(count for loss, count in pairs if loss != 0.5) / (like.n - like.k)
        more["disagreement"] = min(1.0, differing + 1e-9)
    name = "error" if claim.metric in _COUNTED_AS_ERRORS else claim.metric
    try:
        need = bounds.rows_for_claim(
            claim=name, target=target, expected=like.measured, delta=claim.delta or like.delta, k=claim.k, **more,
            method="stable" if claim.k else None, share=0.5,  # any share makes it a subgroup
        )  # fmt: skip
    except RiskcertError:
        return None
    return need.rows_of_kind, need.kind.removesuffix(" in the subgroup")
