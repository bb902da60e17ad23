"""Certifies any model through a certified surrogate: R(f) ≤ R(h) + how far f is from h on unlabelled rows.

Kääriäinen (2005); Bazinet, Zantedeschi and Germain, "Bound to Disagree". The targets of the table are the surrogate's
predictions, so the last term is a plain hold-out. A clipped absolute error obeys the same inequality.
"""

from collections.abc import Sequence
from dataclasses import replace

from riskcert.errors import RiskcertError
from riskcert.protocol.claim import SUM, Claim, combine


def through_surrogate(own: Claim, distances: Sequence[Claim]) -> Claim:
    """`own` is the surrogate's claim, and `distances` are the claims of the hold-out."""
    distance, *others = distances
    if others or own.where or own.decision or own.parts or "sigma" in own.arguments:
        raise RiskcertError("A surrogate gives one claim, about the mean loss over all rows.")
    same_loss = (own.metric, own.quantity, own.scale) == (distance.metric, distance.quantity, distance.scale)
    if own.metric not in ("error", "mae") or not same_loss:
        raise RiskcertError(
            f"No theorem carries the {own.quantity} from a surrogate to another model. Use a surrogate that is "
            "certified for its error rate or its mean absolute error."
        )
    parts = [replace(own, predictor="the surrogate"), replace(distance, quantity="disagreement with the surrogate")]
    clipped = {name: value for name, value in own.details.items() if name in ("clipped", "uncapped")}
    return replace(combine(SUM, parts), predictor=distance.predictor, details=clipped)
