"""What a bound is made of, found by computing it again with its costs taken away."""

from typing import Any

from riskcert import bounds
from riskcert.protocol.claim import Claim


def bound_parts(claim: Claim) -> list[tuple[str, float]]:
    """Three labelled amounts that add up to the bound."""
    free: dict[str, Any] = dict(claim.arguments)
    if claim.method == "p2l":
        free["k"] -= claim.k
    elif "k" in free and free["k"] < free["n"]:
        free.update(n=free["n"] - free["k"], k=0, **({"message_nats": 0.0} if "message_nats" in free else {}))
    free.update({name: 0.0 for name in ("kl_divergence", "log_prior_mass", "mean_size") if name in free})
    measured = min(claim.empirical_loss, claim.bound)
    if_fixed = min(max(claim.scale.limit(bounds.BOUNDS[claim.method](**free)), measured), claim.bound)
    return [
        ("Loss measured", measured),
        ("Margin for a finite sample", if_fixed - measured),
        ("Price of learning from these rows", claim.bound - if_fixed),
    ]
