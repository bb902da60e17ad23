"""The flags that choose a learner and its settings, shared by the commands that train."""

import argparse
import json
from typing import TYPE_CHECKING, Any

from riskcert.cli.claims import add_loss_arguments, claim_parameters
from riskcert.cli.output import note
from riskcert.errors import RiskcertError
from riskcert.estimators.presets import LEARNERS, Request, preset

if TYPE_CHECKING:
    import numpy as np

    from riskcert.data.task import Task
    from riskcert.estimators.base import CertifiedEstimator

# flag: the estimator's parameter
_PARAMETERS = {
    "prior": "prior_fraction",
    "vote": "prediction",
    **{name: name for name in ("select", "ranking", "max_steps", "max_time")},
}
_NAMED_CLAIMS = ("claim", "by", "positive", "two_sided", "threshold", "abstain", "interval", "sets", "gap")
_REGRESSION_LOSSES = ("mae", "mse", "rmse", "tolerance")
_FEW_CLASSES, _MOST_CLASSES = 20, 2000


def add_recipe_arguments(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument_group("the recipe", "Choose it before looking at the data.").add_argument
    add("--learner", metavar="NAME", default="auto", help=f"one of {', '.join(LEARNERS)}")
    add("--prior", metavar="F", type=float, help="the share of rows set aside to train on freely; the papers use 0")
    add("--select", choices=["tightest", "final"], help="the checkpoint to certify (default tightest)")
    add("--vote", action="store_const", const="vote", help="with gibbs: predict by majority vote, and certify that")
    add(
        "--ranking",
        choices=["worst", "least_wrong", "tag", "diverse", "noisy_worst"],
        help="which wrong rows to pick first",
    )
    add("--max-steps", metavar="N", type=int, help="stop after this many steps")
    add("--max-time", metavar="SECONDS", type=float, help="stop picking after this long")
    add("--param", metavar="NAME=VALUE", action="append", default=[], help="any other parameter, such as C=10")
    add_loss_arguments(parser)


def wants_classes(arguments: argparse.Namespace, y: "np.ndarray", *, images: bool = False) -> bool:
    """Whether the target holds classes. Where that is a judgement, a note says so."""
    import numpy as np

    losses = {arguments.loss, *(getattr(arguments, "claim", None) or ())}
    real_flags = losses & set(_REGRESSION_LOSSES) or _any_given(arguments, "target_range", "tolerance", "interval")
    class_flags = _any_given(arguments, "classes", "per_class", "positive", "threshold", "abstain", "sets") or (
        arguments.loss and not real_flags
    )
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


def _any_given(arguments: argparse.Namespace, *flags: str) -> bool:
    return any(getattr(arguments, flag, None) is not None for flag in flags)


def request_for(arguments: argparse.Namespace, X: Any, y: "np.ndarray", *, images: bool) -> Request:
    from riskcert.data import inputs

    classification = wants_classes(arguments, y, images=images)
    y = inputs.as_targets(y, X, classification=classification)
    return Request(inputs.task_of(X, y, classification=classification), len(y), images)


def estimator_for(arguments: argparse.Namespace, request: Request, learner: str | None = None) -> "CertifiedEstimator":
    """The learner's preset with the flags applied."""
    from riskcert.workflows.grid import with_parameters

    learner = learner or arguments.learner
    estimator = preset(learner, request)
    given = {
        flag: (name, value) for flag, name in _PARAMETERS.items() if (value := getattr(arguments, flag)) is not None
    }
    parameters = accepted(given | claim_parameters(arguments, request.task), estimator, request.task, learner)
    return with_parameters(estimator, parameters | dict(map(_parameter, arguments.param)))


def accepted(given: dict[str, tuple[str, Any]], estimator: Any, task: "Task", called: str) -> dict[str, Any]:
    """The parameters that these flags set. A flag that the estimator has no use for is an error."""
    known = estimator.get_params(deep=False)
    for flag, (name, value) in given.items():
        shown, kind = f"--{flag.replace('_', '-')}", "classification" if task.is_classification else "regression"
        if name in known or value in ("zero_one", ("error",)):
            continue
        if flag == "select":
            note(f"--select is ignored: {called} has no checkpoints to choose from.")
        elif flag in _NAMED_CLAIMS and not known.keys() & {"threshold", "interval"}:
            raise RiskcertError(
                f"{shown} needs a hold-out or stable picks, and no theorem covers it for {called}. "
                "Use a Pick-to-Learn learner such as the default, or certify the model on fresh rows."
            )
        else:
            raise RiskcertError(f"{shown} does not apply to {kind} with {called}. Leave it out.")
    return {name: value for name, value in given.values() if name in known}


def _parameter(text: str) -> tuple[str, Any]:
    name, equals, value = text.partition("=")
    if not equals:
        raise RiskcertError(f"--param takes NAME=VALUE, not {text!r}.")
    try:
        return name, json.loads({"None": "null", "True": "true", "False": "false"}.get(value, value))
    except ValueError:
        return name, value
