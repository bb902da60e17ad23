"""The values of "auto" parameters. They follow from the kind of task and the number of rows, never from data values."""

from typing import Any

from riskcert.data.task import Task
from riskcert.learners.kernel import BlendLearner, ImageKernelLearner, KernelLearner
from riskcert.learners.kernel.from_picks import BlendFromPicks

_SMALLEST_IMAGE_SIDE = 8
# Beyond this the loop keeps nothing between passes over the rows, so it has to make few of them.
_MANY_ROWS = 80_000


def default_estimator(task: Task) -> Any:
    shape = task.layout.shape
    is_image = len(shape) in (2, 3) and sorted(shape)[-2] >= _SMALLEST_IMAGE_SIDE
    return ImageKernelLearner() if is_image else BlendLearner()


def for_picks_alone(estimator: Any) -> Any:
    """The form of a regressor to use without prior rows."""
    return BlendFromPicks(**estimator.get_params()) if type(estimator) is BlendLearner else estimator


def resembles_quick_models(learner: Any) -> bool:
    """Whether the learning curve's kernel and trees tell how many errors this learner will make."""
    return isinstance(learner, KernelLearner | ImageKernelLearner)


def fixed_fraction(*, counts_errors: bool) -> float:
    """The share of prior rows where no learning curve can be had. It is part of the archive format."""
    # A small error rate is certified mostly by the number of rows; a real-valued loss, by the model's quality.
    return 0.4 if counts_errors else 0.5


def loop_defaults(units: int, *, counts_errors: bool, prior_fraction: Any) -> dict[str, Any]:
    """Settings of the pick loop, where the learner's own `loop_defaults` are silent.

    `counts_errors` says that the certified loss is 0 or 1, so that the loop ends by itself and p2l applies.
    """
    return {
        "validation_fraction": 0.0,
        "ranking": "worst",
        "patience": None if counts_errors else 10,
        "also": (),
        **_pace(units, with_prior=prior_fraction != 0),
    }


def regression_from_picks(learner_defaults: dict[str, Any]) -> dict[str, Any]:
    """For a real-valued loss without prior rows. A step goes from one checkpoint to the next."""
    paced_itself = "batch_growth" in learner_defaults
    return {} if paced_itself else {"ranking": "noisy_worst", "batch_growth": 1 / 3}


def _pace(units: int, *, with_prior: bool) -> dict[str, Any]:
    """After prior rows a pick changes little, so large batches waste few picks. Without them, each pick counts."""
    if units <= _MANY_ROWS:
        size, growth = (max(1, units // 10_000), 0.15) if with_prior else (1, 0.03)
        return {"batch_size": size, "batch_growth": growth, "blocks": 1, "max_picks": None}
    if with_prior:
        return {"batch_size": 256, "batch_growth": 3.0, "blocks": 1, "max_picks": 1024}
    blocks = min(units // 20_000, 1024)
    return {"batch_size": 1, "batch_growth": 0.1, "blocks": blocks, "max_picks": 4096}


def default_shares(*, select: str, counts_errors: bool, trained_start: bool, max_steps: int | None) -> dict[str, float]:
    """Weights for δ. "steps" keeps a run valid when it is cut short, and "compression" when its replay fails.

    A recipe may keep shares="auto" for "tightest" with prior rows, so those weights are part of the archive format.
    """
    if max_steps == 0:
        return {"holdout": 1.0}
    if not counts_errors:
        if select == "final":
            return {"holdout": 0.02, "end": 0.7, "checkpoints": 0.17, "steps": 0.1, "compression": 0.01}
        if not trained_start:  # a squared error is often tightest before the first checkpoint
            return {"holdout": 0.01, "end": 0.02, "checkpoints": 0.66, "steps": 0.3, "compression": 0.01}
        return {"holdout": 0.75, "end": 0.02, "checkpoints": 0.2, "steps": 0.02, "compression": 0.01}
    if not trained_start:
        return {"holdout": 0.01, "end": 0.93, "steps": 0.05, "compression": 0.01}
    if select == "final":
        # A starting model that makes no error is also the final one, and takes the hold-out bound.
        return {"holdout": 0.1, "end": 0.87, "steps": 0.02, "compression": 0.01}
    return {"holdout": 0.75, "end": 0.22, "steps": 0.02, "compression": 0.01}
