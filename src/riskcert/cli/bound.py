"""`riskcert bound`: a calculator for the bounds, and for the rows that a target needs."""

import argparse
import inspect
import json
import math
from collections.abc import Callable, Iterable
from decimal import ROUND_CEILING, Context, Decimal
from typing import Any

from riskcert.errors import RiskcertError

_NUMBERS = {
    "n": "certified rows, the picked ones included",
    "k": "picked rows; for p2l, picked rows plus errors left",
    "errors": "errors on the unpicked rows",
    "mean_loss": "mean loss on the unpicked rows",
    "delta": "probability that the bound fails (default 0.01)",
    "message_nats": "length of the message, in nats",
    "c": "catoni's parameter",
    "sigma": "sub-Gaussian scale of the loss",
    "lam": "sub_gaussian's parameter",
    "gibbs_risk": "empirical risk of the Gibbs classifier",
    "kl_divergence": "divergence of the posterior from the prior",
    "mean_size": "mean size of the voters' compression sets",
    "log_prior_mass": "logarithm of the voters' prior mass",
    "draws": "Monte Carlo draws",
    "delta_draws": "probability that the Monte Carlo estimate fails",
    "tandem_loss": "how often two voters err together",
    "target": "for rows: the bound to reach",
    "error_rate": "for rows: the error rate you expect (default 0)",
}
_LISTS = {"losses": "for betting: the unpicked rows' losses", "counts": "for betting: how many rows have each loss"}


def configure(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "name",
        nargs="?",
        help="a bound, such as p2l, holdout, binomial_tail or kl; 'rows' to plan; nothing to compare all that apply",
    )
    for name, meaning in _NUMBERS.items():
        parser.add_argument(_flags([name]), type=number, metavar="X", help=meaning)
    for name, meaning in _LISTS.items():
        parser.add_argument(_flags([name]), type=number, nargs="+", metavar="X", help=meaning)
    parser.add_argument("--two-sided", action="store_true", default=None, help="for p2l: the looser, two-sided form")
    parser.add_argument("--method", help="for rows: the bound to plan for (default holdout, or p2l with --k)")
    parser.add_argument("--json", action="store_true", help="print one JSON object")


def run(arguments: argparse.Namespace) -> int:
    names = [*_NUMBERS, *_LISTS, "two_sided", "method"]
    given = {name: getattr(arguments, name) for name in names if getattr(arguments, name) is not None}
    given.setdefault("delta", 0.01)
    if arguments.name is None:
        record, text = _compare(given)
    elif arguments.name == "rows":
        record, text = _plan(given)
    else:
        record, text = _single(arguments.name.replace("-", "_"), given)
    print(json.dumps(record) if arguments.json else text)
    return 0


def number(text: str) -> float:
    """A flag's value: an int when it is whole, so that 1e9 is a row count. argparse shows this name in its errors."""
    value = float(text)
    return int(value) if value.is_integer() and abs(value) < 2**53 else value


def _single(name: str, given: dict[str, Any]) -> tuple[dict[str, Any], str]:
    from riskcert.bounds import BOUNDS

    if name not in BOUNDS:
        raise RiskcertError(f"There is no bound named {name!r}. Choose one of: {', '.join(sorted(BOUNDS))}, rows.")
    _check_flags(name, BOUNDS[name], given)
    value = BOUNDS[name](**given)
    failure = " + ".join(str(given[share]) for share in ("delta", "delta_draws") if share in given)
    text = f"{name}: risk at most {_rounded_up(value)}, except with probability {failure}"
    return {"method": name, "bound": _finite(value), "arguments": given}, text


def _plan(given: dict[str, Any]) -> tuple[dict[str, Any], str]:
    from riskcert.bounds import rows_needed

    _check_flags("rows", rows_needed, given)
    given = {"error_rate": 0, "method": "p2l" if given.get("k") else "holdout", **given}
    method = given["method"] = given["method"].replace("-", "_")
    rows = rows_needed(**given)
    picked = f", {given['k']} of them picked," if given.get("k") else ""
    text = (
        f"{rows} rows{picked} certify {given['target']} by {method} at delta {given['delta']}, "
        f"if the error rate you observe is {given['error_rate']}"
    )
    return {"method": method, "rows": rows, "arguments": given}, text


def _compare(given: dict[str, Any]) -> tuple[dict[str, Any], str]:
    from riskcert.bounds import BOUNDS

    values, used = {}, {"delta"}
    # p2l goes last, so that the others have checked the errors that it adds to k.
    for name in sorted(BOUNDS, key=lambda name: name == "p2l"):
        takes, needs = _parameters(BOUNDS[name])
        if needs <= given.keys() and _applies(name, takes, given):
            chosen = {flag: given[flag] for flag in takes if flag in given}
            used |= chosen.keys()
            if name == "p2l":
                chosen["k"] += given.get("errors", 0)
            values[name] = BOUNDS[name](**chosen)
    if not values:
        raise RiskcertError("No bound can be computed from these flags. Try: riskcert bound --n 1000 --k 20 --errors 0")
    if unused := [name for name in given if name not in used]:
        raise RiskcertError(f"No bound that these flags allow takes {_flags(unused)}. Name a bound to see its flags.")
    lines = [f"{name:<24}{_rounded_up(values[name])}" for name in sorted(values, key=values.__getitem__)]
    lines.append(f"For comparison only: each holds by itself, under its own conditions, at delta {given['delta']}.")
    lines.append("To claim the smallest, share delta out among them before you see the data.")
    if "p2l" in values:
        lines.append(f"p2l holds for Pick-to-Learn only, and counts {given.get('errors', 0)} errors left.")
    bounds = {name: _finite(value) for name, value in values.items()}
    return {"comparison_only": True, "bounds": bounds, "arguments": given}, "\n".join(lines)


def _applies(name: str, takes: list[str], given: dict[str, Any]) -> bool:
    """Whether a bound is about the situation that the flags describe: ignoring a cost would make it look too good."""
    if any(given.get(cost) and cost not in takes for cost in ("k", "message_nats")):
        return False
    return name != "p2l" or "errors" in given or not (given.get("mean_loss") or "losses" in given)


def _parameters(function: Callable[..., Any]) -> tuple[list[str], set[str]]:
    parameters = inspect.signature(function).parameters
    return list(parameters), {name for name, value in parameters.items() if value.default is value.empty}


def _check_flags(name: str, function: Callable[..., Any], given: dict[str, Any]) -> None:
    takes, needs = _parameters(function)
    if extra := [flag for flag in given if flag not in takes]:
        hint = " Add the errors left to --k." if name == "p2l" and "errors" in extra else ""
        raise RiskcertError(f"{name} does not take {_flags(extra)}. It takes {_flags(takes)}.{hint}")
    if missing := [flag for flag in takes if flag in needs and flag not in given]:
        raise RiskcertError(f"{name} needs {_flags(missing)}.")


def _flags(names: Iterable[str]) -> str:
    return ", ".join("--" + name.replace("_", "-") for name in names)


def _rounded_up(value: float) -> str:
    return f"{Context(prec=6, rounding=ROUND_CEILING).plus(Decimal(value)):g}"


def _finite(value: float) -> float | None:
    """JSON has no infinity."""
    return value if math.isfinite(value) else None
