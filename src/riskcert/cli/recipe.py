"""The flags that choose a learner and its settings, shared by the commands that train."""

import argparse
import json
from typing import TYPE_CHECKING, Any

from riskcert.cli.output import note
from riskcert.errors import RiskcertError
from riskcert.estimators.presets import LEARNERS, Request, preset

if TYPE_CHECKING:
    import numpy as np

    from riskcert.estimators.base import CertifiedEstimator

# flag: the estimator's parameter
_PARAMETERS = {
    "prior": "prior_fraction",
    "seed": "random_state",
    "vote": "prediction",
    **{name: name for name in ("delta", "select", "loss", "target_range", "tolerance", "per_class", "grid_size")},
    **{name: name for name in ("ranking", "max_steps", "max_time")},
}
_REGRESSION_LOSSES = ("mae", "mse", "rmse", "tolerance")
_FEW_CLASSES, _MOST_CLASSES = 20, 2000


def add_recipe_arguments(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument_group("the recipe", "Choose it before looking at the data.").add_argument
    add("--learner", metavar="NAME", default="auto", help=f"one of {', '.join(LEARNERS)}")
    add("--prior", metavar="F", type=float, help="the share of rows set aside to train on freely; the papers use 0")
    add("--delta", metavar="D", type=float, help="the chance that the certificate is false (default 0.01)")
    add("--select", choices=["tightest", "final"], help="the checkpoint to certify (default tightest)")
    add("--seed", metavar="S", type=int, help="the seed of the split and of the model (default 0)")
    add("--task", choices=["classification", "regression"], help="found from the target unless given")
    losses = ["zero_one", "cross_entropy", "brier", *_REGRESSION_LOSSES]
    add("--loss", metavar="L", type=lambda name: name.lower().replace("-", "_"), choices=losses, help=", ".join(losses))
    add(
        "--target-range", metavar=("LO", "HI"), type=float, nargs=2, help="the range of a real target, known beforehand"
    )
    add("--tolerance", metavar="T", type=float, help="the largest miss that counts as right, for --loss tolerance")
    add("--per-class", action="store_const", const=True, help="also certify the error rate on each class")
    add("--vote", action="store_const", const="vote", help="with gibbs: predict by majority vote, and certify that")
    add("--ranking", choices=["worst", "least_wrong", "tag", "diverse"], help="which wrong rows to pick first")
    add("--max-steps", metavar="N", type=int, help="stop after this many steps")
    add("--max-time", metavar="SECONDS", type=float, help="stop picking after this long")
    add("--grid-size", metavar="N", type=int, help="how many recipes you are trying in all; they share δ")
    add("--param", metavar="NAME=VALUE", action="append", default=[], help="any other parameter, such as C=10")


def wants_classes(arguments: argparse.Namespace, y: "np.ndarray", *, images: bool = False) -> bool:
    """Whether the target holds classes. Where that is a judgement, a note says so."""
    import numpy as np

    real_flags = arguments.loss in _REGRESSION_LOSSES or arguments.target_range or arguments.tolerance is not None
    class_flags = arguments.classes or arguments.per_class or (arguments.loss and not real_flags)
    if arguments.task == "regression" or (real_flags and not arguments.task):
        return False
    if y.dtype.kind == "f" and not (arguments.task or class_flags):
        return False
    values, counts = np.unique(y, return_counts=True)
    if y.dtype.kind == "i" and len(values) > 2 and not (arguments.task or class_flags or images):
        numbered = (
            values[0] in (0, 1) and values[-1] - values[0] < len(values) and counts.min() * 5 > counts.mean() > 10
        )
        classes = bool(len(values) <= _FEW_CLASSES or numbered)
        taken, other = ("classes", "regression") if classes else ("amounts", "classification")
        note(f"The target's {len(values):,} whole numbers are taken as {taken}; --task {other} says otherwise.")
        return classes
    if len(values) < 2:
        raise RiskcertError(
            f"Every row has the target {values[0].item()!r}, so there is nothing to learn. Check --target."
        )
    if len(values) > max(_FEW_CLASSES, min(_MOST_CLASSES, len(y) // 2)) and not arguments.task:
        raise RiskcertError(
            f"The target has {len(values):,} different labels in {len(y):,} rows, such as {values[0].item()!r:.40}. "
            "Name another column with --target, or insist with --task classification."
        )
    return True


def request_for(arguments: argparse.Namespace, X: Any, y: "np.ndarray", *, images: bool) -> Request:
    from riskcert.estimators import inputs

    classification = wants_classes(arguments, y, images=images)
    y = inputs.as_targets(y, X, classification=classification)
    return Request(inputs.task_of(X, y, classification=classification), len(y), images)


def estimator_for(arguments: argparse.Namespace, request: Request, learner: str | None = None) -> "CertifiedEstimator":
    """The learner's preset with the flags applied."""
    from riskcert.workflows.grid import with_parameters

    learner = learner or arguments.learner
    estimator = preset(learner, request)
    given = {flag: value for flag in _PARAMETERS if (value := getattr(arguments, flag)) is not None}
    if "tolerance" in given and "loss" not in given:
        given["loss"] = "tolerance"
    for flag in [flag for flag in given if _PARAMETERS[flag] not in estimator.get_params(deep=False)]:
        if flag == "select":
            note(f"--select is ignored: {learner} has no checkpoints to choose from.")
        elif given[flag] != "zero_one":
            kind = "classification" if request.task.is_classification else "regression"
            raise RiskcertError(f"--{flag.replace('_', '-')} does not apply to {kind} with {learner}. Leave it out.")
        del given[flag]
    parameters = {
        _PARAMETERS[flag]: tuple(value) if isinstance(value, list) else value for flag, value in given.items()
    }
    return with_parameters(estimator, parameters | dict(map(_parameter, arguments.param)))


def _parameter(text: str) -> tuple[str, Any]:
    name, equals, value = text.partition("=")
    if not equals:
        raise RiskcertError(f"--param takes NAME=VALUE, not {text!r}.")
    try:
        return name, json.loads({"None": "null", "True": "true", "False": "false"}.get(value, value))
    except ValueError:
        return name, value
