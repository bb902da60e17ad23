"""Printing bounds. A bound that is rounded to the nearest digit can come out below the true one."""

from decimal import ROUND_CEILING, Decimal, localcontext


def up(bound: float, spec: str) -> str:
    """Like `format(bound, spec)`, but rounding up."""
    with localcontext(rounding=ROUND_CEILING):
        return format(Decimal(float(bound)), spec)
