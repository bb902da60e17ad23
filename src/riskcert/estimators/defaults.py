"""The values of "auto" parameters. They follow from the kind of task and the number of rows, never from data values."""

from typing import Any

from sklearn.ensemble import ExtraTreesClassifier, ExtraTreesRegressor

from riskcert.protocol.task import Task


def default_estimator(task: Task, units: int) -> Any:
    return ExtraTreesClassifier() if task.is_classification else ExtraTreesRegressor()


def loop_defaults(
    task: Task, units: int, *, select: str, counts_errors: bool, prior_fraction: Any = "auto"
) -> dict[str, Any]:
    """Settings of the pick loop, where the learner's own `loop_defaults` are silent.

    `counts_errors` says that the certified loss is 0 or 1, so that the loop ends by itself and p2l applies.
    """
    return {
        "prior_fraction": 0.5,
        "validation_fraction": 0.0,
        "ranking": "worst",
        "batch_size": 1,
        "batch_growth": 0.03,
        "blocks": 1,
        "max_picks": None,
        "patience": None if counts_errors else 10,
        "also": (),
    }


def default_shares(*, select: str, trained_start: bool, max_steps: int | None) -> dict[str, float]:
    """Weights for δ. "steps" keeps a run valid when it is cut short, and "compression" when its replay fails."""
    if max_steps == 0:
        return {"holdout": 1.0}
    if select == "final":
        return {"holdout": 0.1 if trained_start else 0.01, "end": 0.9, "steps": 0.03, "compression": 0.01}
    return {"holdout": 0.5 if trained_start else 0.01, "end": 0.35, "steps": 0.14, "compression": 0.01}
