"""Prices messages and reads them strictly. Whatever in one goes unpriced would make a certificate false."""

from collections.abc import Mapping, Sequence
from typing import Any

from flint import arb

from riskcert.bounds.exact import float_above, working_precision
from riskcert.errors import RiskcertError


def nats(options: int, among: int = 1) -> float:
    """ln(options / among), rounded up: the price of narrowing equally likely options down to `among` of them."""
    with working_precision():
        return float_above((arb(options) / among).log())


def refusal(fault: str) -> RiskcertError:
    return RiskcertError(f"The certificate's message is not one that its learner can send: {fault}. Get the original.")


def fields(message: Mapping[str, Any], *names: str) -> list[Any]:
    """The values of exactly these keys."""
    if set(message) != set(names):
        raise refusal(f"it must hold {', '.join(names) or 'nothing'}{' and nothing else' if names else ''}")
    return [message[name] for name in names]


def choice(value: Any, options: int) -> int:
    """One of the whole numbers from 0 to options - 1."""
    if type(value) is not int or not 0 <= value < options:
        raise refusal(f"{value!r:.40} is not a whole number from 0 to {options - 1}")
    return value


def items(value: Any) -> list[Any]:
    if not isinstance(value, list):
        raise refusal(f"{value!r:.40} is not a list")
    return value


def choices(value: Any, options: Sequence[int]) -> tuple[int, ...]:
    """A list with one `choice` for each number of options."""
    if len(items(value)) != len(options):
        raise refusal(f"{value!r:.40} should have {len(options)} entries")
    return tuple(map(choice, value, options))


def check_distinct(named: Sequence[Any]) -> None:
    if len(set(named)) < len(named):
        raise refusal("it names the same thing twice")
