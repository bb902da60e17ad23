"""`riskcert bound`: a calculator for the bounds, and for the rows that a target needs."""

import argparse
import dataclasses
import inspect
import json
import math
from collections.abc import Callable, Iterable
from decimal import ROUND_CEILING, Context, Decimal
from typing import TYPE_CHECKING, Any

from riskcert.cli.flags import JSON, Flag, Purpose, add_flags, flag, spelt, under
from riskcert.cli.output import say
from riskcert.errors import RiskcertError

if TYPE_CHECKING:
    from riskcert.bounds import ClaimRows

_EVIDENCE = {
    "--n X": "the number of certified rows, the picked ones included",
    "--k X": "the number of picked rows; for p2l, add the errors that are left",
    "--errors X": "the number of errors on the rows that were not picked",
    "--delta X": "the chance that the bound is false (default 0.01)",
    "--mean-loss X": "the mean loss on the rows that were not picked; for u_statistic, 1 - AUC",
    "--losses X...": "for gaffke, stratified, betting and stable: the losses of the rows that were not picked",
    "--counts X...": "how many rows have each of the losses (default: one each)",
    "--row-weights X...": "for gaffke and stratified: the weight of the rows that have each loss (default 1)",
    "--found X": "for the bound named target: the picked rows plus the errors that are left",
    "--message-nats X": "the length of the message that is sent with the picked rows, in nats",
    "--gibbs-risk X": "the Gibbs classifier's loss on the certified rows",
    "--kl-divergence X": "the KL divergence of the posterior from the prior",
    "--mean-size X": "the mean size of the voters' compression sets",
    "--log-prior-mass X": "the logarithm of the voters' prior mass",
    "--tandem-loss X": "how often two voters err together",
}
_PARAMETERS = {
    "--max-weight X": "for gaffke and stratified: the largest weight that a row could have (default 1)",
    "--risk X": "for the bound named target: the error rate to certify, fixed before the rows were seen",
    "--stakes X...": "for stable: stakes between 0 and 1, fixed before the rows were seen (default: those of betting)",
    "--weights X...": "for stable: a weight for each stake, which sum to at most 1 (default: equal)",
    "--c X": "for catoni and gibbs_catoni: the parameter C, fixed before the rows were seen",
    "--sigma X": "for sub_gaussian: the scale of the loss",
    "--lam X": "for sub_gaussian: the parameter λ, fixed before the rows were seen",
    "--draws X": "the number of Monte Carlo draws that estimated the Gibbs risk",
    "--delta-draws X": "the chance that the Monte Carlo estimate is too low",
}
_PLANNING = {
    "--target X": "for rows: the limit that you want to certify (for a recall, its lower limit)",
    "--error-rate X": "for rows: the error rate that you expect (default 0)",
    "--power X": "for rows: the chance that you want of reaching the target, such as 0.8",
    "--expected X": "the value of the metric that you expect (default: that of a model with no errors)",
    "--prevalence X": "the share of rows that are labelled positive",
    "--share X": "the share of all rows that the claim is about, such as a subgroup or the predicted positives",
    "--claims X": "how many claims share delta equally (default 1)",
    "--disagreement X": "for --claim difference: the share of rows on which just one model errs (default 1)",
    "--sd X": "for --claim mean or gain: the standard deviation of the values, or of their paired differences",
}
# What a comparison must say of the bounds that would be false for most predictors.
_CAVEATS = {
    "stable": "stable holds for stable schemes only, such as Pick-to-Learn or a hold-out: not for a searched subset.",
    "gaffke": "gaffke holds on a number of held-out units that was fixed beforehand: not after picks, nor for strata.",
    "stratified": "stratified holds on held-out rows. A row's weight is its stratum's share over that stratum's rows.",
    "target": "target holds for Pick-to-Learn only, and only if --risk was fixed before the rows were seen.",
    "u_statistic": "u_statistic holds on hold-out rows only. For 1 - AUC, n counts the rarer class.",
}


def configure(parser: argparse.ArgumentParser) -> None:
    add_flags(
        parser,
        flag(
            "name NAME",
            "a bound, such as holdout, p2l or kl; rows, to find the rows that a target needs; or nothing, to "
            "compare all bounds that apply",
            nargs="?",
        ),
        *under(Purpose.EVIDENCE, *_numbers(_EVIDENCE)),
        *under(Purpose.PARAMETERS, *_numbers(_PARAMETERS)),
        *under(Purpose.PLANNING, *_numbers(_PLANNING)),
        *under(
            Purpose.PARAMETERS,
            flag("--two-sided", "for p2l: the looser, two-sided form; for rows: plan for an interval", default=None),
        ),
        *under(
            Purpose.PLANNING,
            flag(
                "--claim NAME",
                "the metric: error (the default), accuracy, recall, false_alarms, specificity, precision, npv, f1, "
                "balanced_error, auc, coverage, difference, mean or gain",
            ),
            flag(
                "--range LO HI",
                "for --claim mean or gain: the range of the values (default 0 1)",
                dest="value_range",
                type=number,
            ),
            flag("--lower-is-better", "for --claim mean: the target is an upper limit", default=None),
            flag("--method NAME", "the bound to plan for (default: the one that a certificate uses)"),
        ),
        JSON,
        first=("--n", "--errors", "--k", "--delta", "--target", "--error-rate", "--power"),
    )


def _numbers(meanings: dict[str, str]) -> list[Flag]:
    return [flag(usage, meaning, type=number, action="store") for usage, meaning in meanings.items()]


def run(arguments: argparse.Namespace) -> int:
    others = ("name", "json", "command", "version")
    given = {name: value for name, value in vars(arguments).items() if name not in others and value is not None}
    given.setdefault("delta", 0.01)
    if arguments.name is None:
        record, text = _compare(given)
    elif arguments.name == "rows":
        record, text = _plan(given)
    else:
        record, text = _single(arguments.name.replace("-", "_"), given)
    say(json.dumps(record) if arguments.json else text)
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
    if name in _CAVEATS:
        text += "\n" + _CAVEATS[name]
    return {"method": name, "bound": _finite(value), "arguments": given}, text


def _plan(given: dict[str, Any]) -> tuple[dict[str, Any], str]:
    from riskcert.bounds import domain, rows_for_claim

    given |= {name: given[name].replace("-", "_") for name in ("claim", "method") if name in given}
    claim, asked = given.get("claim", "error"), dict(given)
    if "error_rate" in given:
        if claim != "error" or "expected" in given:
            raise RiskcertError(f"Leave out --error-rate, and give the {claim} that you expect with --expected.")
        asked["expected"] = domain.number("error_rate", asked.pop("error_rate"), 0, 1)
    _check_flags("rows", rows_for_claim, asked)
    need = rows_for_claim(**asked)
    supposed = "error_rate" if claim == "error" and "expected" not in given else "expected"
    arguments = {**given, supposed: need.expected, "method": need.method}
    return {"claim": claim, **dataclasses.asdict(need), "arguments": arguments}, _plan_text(claim, need, given)


def _plan_text(claim: str, need: "ClaimRows", given: dict[str, Any]) -> str:
    picked = f", {given['k']} of them picked," if given.get("k") else ""
    outcome = f", if the value you measure is {need.expected:.15g}"
    if "power" in given:
        outcome = f" with a chance of {100 * given['power']:.10g}%, if the true value is {need.expected:.15g}"
    lines = [
        f"{need.rows_of_kind} {need.kind}{picked} certify {claim} {need.side.replace('_', ' ')} {given['target']} "
        f"by {need.method} at delta {given['delta']}{outcome}"
    ]
    if need.rows is None:
        lacking = "--share" if claim in ("precision", "npv") else "--prevalence"
        lines.append(f"Give {lacking} to learn how many rows that is in all.")
    elif need.kind != "rows":
        lines.append(f"{need.rows} rows in all hold that many, on average.")
    if need.delta != given["delta"]:
        lines.append(f"Each {'side of each ' if given.get('two_sided') else ''}claim gets {need.delta:.6g} of delta.")
    if claim == "difference" and "disagreement" not in given:
        lines.append("That is the worst case. Give --disagreement, the share of rows on which just one model errs.")
    if claim in ("mean", "gain") and "sd" not in given:
        spread = "values" if claim == "mean" else "differences between the two models' values"
        lines.append(f"That is the worst case. Give --sd, the standard deviation of the {spread}.")
    if "power" not in given:
        lines.append("A sample may measure worse than you expect. Add --power 0.8 to plan for an 80% chance.")
    return "\n".join(lines)


def _compare(given: dict[str, Any]) -> tuple[dict[str, Any], str]:
    from riskcert.bounds import BOUNDS

    values, used = {}, {"delta"}
    # p2l goes last, so that the others have checked the errors that it adds to k.
    for name in sorted(BOUNDS, key=lambda name: name == "p2l"):
        takes, needs = _parameters(BOUNDS[name])
        if needs <= given.keys() and _applies(name, takes, given):
            chosen = {key: given[key] for key in takes if key in given}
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
    lines += [caveat for name, caveat in _CAVEATS.items() if name in values]
    bounds = {name: _finite(value) for name, value in values.items()}
    return {"comparison_only": True, "bounds": bounds, "arguments": given}, "\n".join(lines)


def _applies(name: str, takes: list[str], given: dict[str, Any]) -> bool:
    """Whether a bound is about the situation that the flags describe: ignoring a cost would make it look too good."""
    if any(given.get(cost) and cost not in takes for cost in ("k", "message_nats")):
        return False
    if "losses" in takes and "row_weights" not in takes and given.keys() & {"row_weights", "max_weight"}:
        return False
    return name != "p2l" or "errors" in given or not (given.get("mean_loss") or "losses" in given)


def _parameters(function: Callable[..., Any]) -> tuple[list[str], set[str]]:
    parameters = inspect.signature(function).parameters
    return list(parameters), {name for name, value in parameters.items() if value.default is value.empty}


def _check_flags(name: str, function: Callable[..., Any], given: dict[str, Any]) -> None:
    takes, needs = _parameters(function)
    if extra := [key for key in given if key not in takes]:
        hint = " Add the errors left to --k." if name == "p2l" and "errors" in extra else ""
        raise RiskcertError(f"{name} does not take {_flags(extra)}. It takes {_flags(takes)}.{hint}")
    if missing := [key for key in takes if key in needs and key not in given]:
        raise RiskcertError(f"{name} needs {_flags(missing)}.")


def _flags(names: Iterable[str]) -> str:
    return ", ".join(spelt(name.removeprefix("value_")) for name in names)


def _rounded_up(value: float) -> str:
    return f"{Context(prec=6, rounding=ROUND_CEILING).plus(Decimal(value)):g}"


def _finite(value: float) -> float | None:
    """JSON has no infinity."""
    return value if math.isfinite(value) else None
