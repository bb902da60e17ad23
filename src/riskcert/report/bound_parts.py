"""What a bound is made of, found by computing it again with its costs taken away."""

import math
from typing import Any

from riskcert import bounds
from riskcert.protocol.claim import MEAN, SUM, Claim
from riskcert.report.phrases import has_rows


def bound_parts(claim: Claim) -> list[tuple[str, float]]:
    """Three labelled amounts that add up to the bound. For a lower limit, the last two are negative."""
    if claim.method == SUM:
        surrogate, *disagreements = claim.parts
        first = min(surrogate.bound, claim.bound) if not claim.scale.flipped else max(surrogate.bound, claim.bound)
        rest = claim.bound - first
        measured = math.copysign(min(sum(part.measured for part in disagreements), abs(rest)), rest)
        return [
            ("The surrogate's bound", first),
            ("Disagreement measured", measured),
            ("Margin on the disagreement", rest - measured),
        ]
    nearer, further = (max, min) if claim.scale.flipped else (min, max)
    measured = nearer(claim.measured, claim.bound)
    if_fixed = nearer(further(_if_fixed(claim), measured), claim.bound)
    return [
        ("Measured", measured),
        ("Margin for a finite sample", if_fixed - measured),
        ("Price of learning from these rows", claim.bound - if_fixed),
    ]


def _if_fixed(claim: Claim) -> float:
    """The bound of a model that had been fixed beforehand, and measured the same."""
    if claim.method == MEAN:
        return sum(map(_if_fixed, claim.parts)) / len(claim.parts)
    if claim.method == "target":
        n, errors = (claim.arguments[name] - claim.k for name in ("n", "found"))
        return claim.scale.limit(bounds.holdout(n=n, errors=errors, delta=claim.delta)) if n else claim.bound
    free: dict[str, Any] = dict(claim.arguments)
    if claim.method == "p2l":
        free["k"] -= claim.k
    elif "k" in free and free["k"] < free["n"]:
        free.update(n=free["n"] - free["k"], k=0, **({"message_nats": 0.0} if "message_nats" in free else {}))
    free.update({name: 0.0 for name in ("kl_divergence", "log_prior_mass", "mean_size") if name in free})
    if free == claim.arguments or not has_rows(claim):
        return claim.bound
    return claim.scale.limit(bounds.BOUNDS[claim.method](**free))
