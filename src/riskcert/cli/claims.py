"""The flags that say what is claimed and declared, shared by fit and certify."""

import argparse
from typing import TYPE_CHECKING, Any

from riskcert.cli.gate import named_number
from riskcert.cli.output import note
from riskcert.errors import RiskcertError

if TYPE_CHECKING:
    from riskcert.data.task import Task

LOSSES = ("zero_one", "cross_entropy", "brier", "mae", "mse", "rmse", "tolerance")
DECLARATIONS = {
    "issuer": "who issues the certificate",
    "date": "its date",
    "model_name": "the model's name",
    "model_version": "the model's version",
    "dataset": "the data set's name",
    "population": "whom or what the rows were drawn from",
    "intended_use": "what the model is for",
}
# flag: the estimator's parameter
_PARAMETERS = {
    "seed": "random_state",
    "claim": "claims",
    **{name: name for name in ("delta", "loss", "target_range", "tolerance", "per_class", "grid_size")},
    **{name: name for name in ("by", "gap", "positive", "two_sided", "threshold", "abstain", "sets")},
    **{name: name for name in ("interval", "interval_width")},
}


class _Once(argparse.Action):
    def __call__(self, parser: Any, namespace: argparse.Namespace, values: Any, option_string: Any = None) -> None:
        if getattr(namespace, self.dest) is not None:
            parser.error(f"a model has one {self.dest}; give one target, and ask for the other with --require")
        setattr(namespace, self.dest, values)


def add_loss_arguments(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument_group(
        "the loss and the confidence", "Choose them before looking at the data."
    ).add_argument
    add("--delta", metavar="D", type=float, help="the chance that the certificate is false (default 0.01)")
    add("--seed", metavar="S", type=_seed, help="with the data, it fixes the split and the model (default 0); or fresh")
    add("--task", choices=["classification", "regression"], help="found from the target unless given")
    add("--loss", metavar="L", type=_name, choices=LOSSES, help=", ".join(LOSSES))
    add(
        "--target-range", metavar=("LO", "HI"), type=float, nargs=2, help="the range of a real target, known beforehand"
    )
    add("--tolerance", metavar="T", type=float, help="the largest miss that counts as right, for --loss tolerance")
    add("--per-class", action="store_const", const=True, help="also certify the error rate on each class")
    add("--grid-size", metavar="N", type=int, help="how many recipes you are trying in all; they share δ")


def add_claim_arguments(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument_group("the claims", "All of them hold together, so each takes a share of δ.").add_argument
    metrics = (
        "error, accuracy, recall, false_alarms, specificity, precision, npv, f1, balanced_error, auc, selection_rate, "
        "calibration, or a loss"
    )
    add("--claim", metavar="NAME", type=_name, nargs="+", action="extend", help=metrics)
    add("--by", metavar="COL", nargs="+", action="extend", help="repeat the claims for each value of these columns")
    add("--gap", action="store_const", const=True, help="with --by: limit the largest difference between subgroups")
    add("--positive", metavar="LABEL", help="the class that recall, precision and a threshold are about")
    add("--two-sided", action="store_const", const=True, help="give an interval for each metric, with the counts")
    add(
        "--threshold",
        metavar="[METRIC=]X",
        type=named_number,
        action=_Once,
        help="a score such as 0.25, or a target such as recall=0.9",
    )
    add("--abstain", metavar="RATE", type=float, help="decline rows so that at most this share of the rest is wrong")
    add("--sets", metavar="P", type=float, help="give sets of classes that hold the label in this share of new cases")
    add("--interval", metavar="P", type=float, help="give intervals that cover this share of new targets")
    add("--against", metavar="FILE_OR_COL", help="an old model or its predictions: bound the new loss minus the old")
    add("--against-classes", metavar="LABEL", nargs="+", help="the label of each of the old model's class numbers")
    add("--against-is-weak", action="store_true", help="the old model really does worse than a constant")
    add("--plan", metavar="FILE", help="a TOML file that holds the flags; see `riskcert plan`")
    add = parser.add_argument_group(
        "declarations", "Shown in the report as declared; nothing checks them."
    ).add_argument
    for name, meaning in DECLARATIONS.items():
        add(f"--{name.replace('_', '-')}", metavar="TEXT", help=meaning)


def _name(text: str) -> str:
    return text.lower().replace("-", "_")


def _seed(text: str) -> int | str:
    try:
        return text if text == "fresh" else int(text)
    except ValueError:
        raise argparse.ArgumentTypeError(f"{text!r} is neither a whole number nor fresh") from None


def claim_parameters(arguments: argparse.Namespace, task: "Task | None") -> dict[str, tuple[str, Any]]:
    """For each of these flags that was given, the estimator's parameter and its value."""
    import numpy as np

    from riskcert.io.sources import check_labels

    given = {flag: value for flag in _PARAMETERS if (value := getattr(arguments, flag, None)) is not None}
    if 0.5 < given.get("delta", 0) < 1:
        note("Warning: --delta is the chance that the certificate is false. For 95% confidence, use 0.05.")
    if "tolerance" in given and "loss" not in given:
        given["loss"] = "tolerance"
    if "threshold" in given:
        name, value = given["threshold"]
        given["threshold"] = value if name == "bound" else {name: value}
    if "positive" in given and task is not None and task.classes is not None:
        try:
            given["positive"] = check_labels(np.array([given["positive"]]), task.labels).tolist()[0]
        except RiskcertError:
            raise RiskcertError(
                f"--positive {given['positive']!r} is not one of the labels {list(task.classes[:20])}."
            ) from None
    if given.get("seed") == "fresh":
        given["seed"] = None
    return {
        flag: (_PARAMETERS[flag], tuple(value) if isinstance(value, list) else value) for flag, value in given.items()
    }


def spelt_as(label: str, found: list[Any]) -> Any:
    """A label from the command line, as the data have it. They may lack it altogether."""
    from riskcert.io.sources.labels import label_key

    key = label_key(label)
    unseen = (
        label
        if isinstance(key, str) or any(isinstance(one, str) for one in found)
        else int(key)
        if key.is_integer()
        else key
    )
    return next((one for one in found if label_key(one) == key), unseen)


def declarations_of(arguments: argparse.Namespace) -> dict[str, str]:
    return {name: value for name in DECLARATIONS if (value := getattr(arguments, name, None))}
