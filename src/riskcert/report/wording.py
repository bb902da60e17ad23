"""A certificate in plain words. Bounds are rounded up and confidence down, so the words never claim more."""

from collections.abc import Mapping
from decimal import ROUND_CEILING, ROUND_HALF_EVEN, Context, Decimal
from typing import Any

from riskcert.protocol.claim import Claim

STOP_REASONS = {
    "fitted": "The run ended because no unpicked row was left wrong.",
    "max_steps": "The run ended at its step limit.",
    "max_picks": "The run ended at its limit on picks, with rows still wrong, as happens on noisy data.",
    "patience": "The run ended because more picks had stopped lowering the loss, as happens on noisy data.",
    "no_gain": "The run ended because it had so many picks that no later step could give a tighter bound.",
    "no_progress": "The run ended because picks were not lowering the bound, as happens on noisy data.",
    "max_time": "The run ended at its time limit.",
    "interrupted": "The run was interrupted.",
}

_METHODS = {
    "holdout": "a plain hold-out, with the exact binomial bound",
    "p2l": "the Pick-to-Learn bound, which counts picks and errors left",
    "binomial_tail": "sample compression, with the exact binomial tail",
    "betting": "sample compression, with a bound that adapts to the variance",
    "gibbs": "PAC-Bayes for a randomised, sample-compressed classifier",
    "gibbs_consistent": "PAC-Bayes over classifiers that make no error",
    "tandem": "PAC-Bayes for a majority vote, from how often two voters err together",
    "pac_bayes_monte_carlo": "PAC-Bayes for a randomised network, with its loss estimated by sampling",
}


def standard_assumptions(*, grouped: bool, grid_size: int, outside_code: bool) -> tuple[str, ...]:
    units = "Groups" if grouped else "Rows"
    choice = "" if grid_size == 1 else f" It is one of {grid_size} recipes, and δ is shared equally among them."
    return (
        f"{units} are independent draws from one distribution (i.i.d.), and new data come from the same one.",
        "The recipe (model, parameters, seed, loss) was fixed before the certified rows were seen; trying several "
        f"and keeping the best needs a share of δ for each.{choice}",
        "The label set, column names and column kinds are part of the task. No column was scaled, encoded or chosen, "
        "and no row removed, by looking at the certified rows beforehand.",
        *(["The code passed in with the recipe holds nothing learnt from the certified rows."] if outside_code else []),
    )


def amount(value: float, is_rate: bool, *, up: bool = False) -> str:
    """A loss to three significant digits, or four when it is not a rate."""
    context = Context(prec=3 if is_rate else 4, rounding=ROUND_CEILING if up else ROUND_HALF_EVEN)
    number = context.create_decimal(Decimal(value)).scaleb(2 if is_rate else 0).normalize()
    return f"{number:f}{'%' if is_rate else ''}"


def confidence(delta: float) -> str:
    percent = Context(prec=400).subtract(Decimal(100), Decimal(repr(delta)).scaleb(2))
    return f"{percent.normalize():f}%" if delta >= 1e-9 else f"1 - {delta:g}"


def sentence(claim: Claim, delta: float, *, grouped: bool) -> str:
    where = "on a new group, averaged over groups," if grouped else "on new data"
    return (
        f"With {confidence(delta)} confidence, the {claim.quantity} of {claim.predictor} {where} is at most "
        f"{amount(claim.bound, claim.is_rate, up=True)}."
    )


def evidence(claim: Claim, total: int, unit: str) -> list[tuple[str, str]]:
    method = _METHODS.get(claim.method, "sample compression")
    if claim.k == 0 and claim.method == "betting":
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
