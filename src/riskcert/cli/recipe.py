"""The flags that choose a learner and its settings, shared by the commands that train."""

import argparse
import json
from typing import TYPE_CHECKING, Any

from riskcert.cli.claims import LOSS_FLAGS, claim_parameters
from riskcert.cli.flags import Purpose, flag, given_flags, spelt, under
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
_RANKINGS = ("worst", "least_wrong", "tag", "diverse", "noisy_worst")
_FEW_CLASSES, _MOST_CLASSES = 20, 2000


RECIPE_FLAGS = LOSS_FLAGS + under(
    Purpose.TRAINING,
    flag("--learner NAME", f"the kind of model to train: {', '.join(LEARNERS)} (default auto)", default="auto"),
    flag("--prior F", "the share of rows to train on freely, which are not certified; the papers use 0", type=float),
    flag(
        "--select",
        "certify the step with the tightest bound (the default), or the last one",
        choices=["tightest", "final"],
    ),
    flag("--ranking RULE", f"which wrongly predicted rows to pick first: {', '.join(_RANKINGS)}", choices=_RANKINGS),
    flag("--max-steps N", "stop picking rows after this many steps", type=int),
    flag("--max-time SECONDS", "stop picking rows after this long", type=float),
    flag(
        "--vote", "with --learner gibbs: predict by majority vote, and certify that", action="store_const", const="vote"
    ),
    flag("--param NAME=VALUE", "set any other parameter, such as C=10; may be repeated", action="append", default=[]),
)


def wants_classes(arguments: argparse.Namespace, y: "np.ndarray", *, images: bool = False) -> bool:
    """Whether the target holds classes. Where that is a judgement, a note says so."""
    import numpy as np

    losses = {arguments.loss, *(getattr(arguments, "claim", None) or ())}
    real_flags = losses & set(_REGRESSION_LOSSES) or given_flags(arguments, ("target_range", "tolerance", "interval"))
    class_flags = given_flags(arguments, ("classes", "per_class", "positive", "threshold", "abstain", "sets")) or (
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
    given = {key: (name, value) for key, name in _PARAMETERS.items() if (value := getattr(arguments, key)) is not None}
    parameters = accepted(given | claim_parameters(arguments, request.task), estimator, request.task, learner)
    return with_parameters(estimator, parameters | dict(map(_parameter, arguments.param)))


def accepted(given: dict[str, tuple[str, Any]], estimator: Any, task: "Task", called: str) -> dict[str, Any]:
    """The parameters that these flags set. A flag that the estimator has no use for is an error."""
    known = estimator.get_params(deep=False)
    for key, (name, value) in given.items():
        shown, kind = spelt(key), "classification" if task.is_classification else "regression"
        if name in known or value in ("zero_one", ("error",)):
            continue
        if key == "select":
            note(f"--select is ignored: {called} has no checkpoints to choose from.")
        elif key in _NAMED_CLAIMS and not known.keys() & {"threshold", "interval"}:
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
