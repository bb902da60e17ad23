"""The flags that say what is claimed and declared, shared by fit and certify."""

import argparse
from typing import TYPE_CHECKING, Any

from riskcert.cli.flags import Purpose, flag, spelt, under
from riskcert.cli.gate import named_number
from riskcert.cli.output import note
from riskcert.errors import RiskcertError

if TYPE_CHECKING:
    from riskcert.data.task import Task

LOSSES = ("zero_one", "cross_entropy", "brier", "mae", "mse", "rmse", "tolerance")
DECLARATIONS = {
    "issuer": "who issues the certificate",
    "date": "the date of the certificate",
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


def _name(text: str) -> str:
    return text.lower().replace("-", "_")


def _seed(text: str) -> int | str:
    try:
        return text if text == "fresh" else int(text)
    except ValueError:
        raise argparse.ArgumentTypeError(f"{text!r} is neither a whole number nor fresh") from None


_METRICS = (
    "error, accuracy, recall, false_alarms, specificity, precision, npv, f1, balanced_error, auc, selection_rate, "
    "calibration, or a loss"
)
LOSS_FLAGS = under(
    Purpose.CONFIDENCE,
    flag("--delta D", "δ, the chance that the certificate is false (default 0.01, for 99% confidence)", type=float),
    flag("--seed S", "the seed that fixes the split and the model (default 0), or fresh to draw one", type=_seed),
    flag(
        "--task", "say which this is, if the guess from the target is wrong", choices=["classification", "regression"]
    ),
    flag(
        "--loss L",
        f"how a mistake is measured: {', '.join(LOSSES)} "
        "(default: zero_one, which is the error rate, or mae for amounts)",
        type=_name,
        choices=LOSSES,
    ),
    flag("--target-range LO HI", "for regression: the range of the target, known before seeing the data", type=float),
    flag("--tolerance T", "for regression: a prediction within T of the target counts as right", type=float),
    flag("--per-class", "also certify the error rate on each class", default=None),
    flag("--grid-size N", "how many settings or models you are trying on these rows in all; they share δ", type=int),
)
CLAIM_FLAGS = [
    *under(
        Purpose.CLAIMS,
        flag("--claim NAME...", f"the metrics to certify: {_METRICS}", type=_name),
        flag("--positive LABEL", "the class that recall, precision and a threshold are about"),
        flag("--by COL...", "repeat the claims for each subgroup, that is, for each value of these columns"),
        flag("--gap", "with --by: also bound the largest difference between two subgroups", default=None),
        flag("--two-sided", "give both a lower and an upper limit for each metric, with the counts", default=None),
    ),
    *under(
        Purpose.DECISIONS,
        flag(
            "--threshold [METRIC=]X",
            "predict the positive class from this score up, such as 0.25; "
            "or choose the score for a target, such as recall=0.9",
            type=named_number,
            action=_Once,
        ),
        flag(
            "--abstain RATE", "let the model decline rows, so that at most this share of the rest is wrong", type=float
        ),
        flag("--sets P", "predict sets of classes that hold the true label in this share of new rows", type=float),
        flag("--interval P", "predict intervals that hold the true value in this share of new rows", type=float),
    ),
    *under(
        Purpose.OLD_MODEL,
        flag("--against FILE_OR_COL", "an old model or a column of its predictions; bound the new loss minus the old"),
        flag("--against-classes LABEL...", "the labels that the old model's class numbers stand for", action="store"),
        flag("--against-is-weak", "confirm that the old model really does worse than a constant prediction"),
    ),
    *under(Purpose.GATE, flag("--plan FILE", "take the flags from this pre-registered plan; see `riskcert plan`")),
    *under(Purpose.DECLARATIONS, *(flag(f"{spelt(name)} TEXT", meaning) for name, meaning in DECLARATIONS.items())),
]


def claim_parameters(arguments: argparse.Namespace, task: "Task | None") -> dict[str, tuple[str, Any]]:
    """For each of these flags that was given, the estimator's parameter and its value."""
    import numpy as np

    from riskcert.io.sources import check_labels

    given = {name: value for name in _PARAMETERS if (value := getattr(arguments, name, None)) is not None}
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
        name: (_PARAMETERS[name], tuple(value) if isinstance(value, list) else value) for name, value in given.items()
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
