"""The one table of metrics, for Python and the command: a loss, the rows that it is averaged over, and a side."""

from dataclasses import dataclass
from enum import Enum, auto

CLASSES, NUMBERS, EITHER, VALUES = "classification", "regression", "classification or regression", "values"


class Among(Enum):
    """The rows that a mean is over. The last three depend on the prediction."""

    ALL = auto()
    POSITIVE = auto()
    NEGATIVE = auto()
    FLAGGED = auto()
    UNFLAGGED = auto()
    POSITIVE_OR_FLAGGED = auto()

    @property
    def reads_prediction(self) -> bool:
        return self in (Among.FLAGGED, Among.UNFLAGGED, Among.POSITIVE_OR_FLAGGED)


@dataclass(frozen=True)
class Entry:
    task: str
    loss: str  # a name in `losses`, or one that `Definitions` works out
    words: str | None = None  # None for those of the loss
    higher_is_better: bool = False  # the metric is 1 - the mean loss, and takes a lower limit
    among: Among = Among.ALL
    of_one_class: bool = False  # it sets a positive class against the rest
    is_rate: bool = True


METRICS = {
    "error": Entry(CLASSES, "zero_one"),
    "accuracy": Entry(CLASSES, "zero_one", "accuracy", True),
    "recall": Entry(CLASSES, "one_class", "recall", True, Among.POSITIVE, True),
    "false_alarms": Entry(CLASSES, "one_class", "rate of false alarms", False, Among.NEGATIVE, True),
    "specificity": Entry(CLASSES, "one_class", "specificity", True, Among.NEGATIVE, True),
    "precision": Entry(CLASSES, "one_class", "precision", True, Among.FLAGGED, True),
    "npv": Entry(CLASSES, "one_class", "negative predictive value (NPV)", True, Among.UNFLAGGED, True),
    "f1": Entry(CLASSES, "one_class", "F1 score", True, Among.POSITIVE_OR_FLAGGED, True),
    "selection_rate": Entry(CLASSES, "selected", "selection rate", of_one_class=True),
    "calibration": Entry(CLASSES, "calibration"),
    "gap": Entry(EITHER, "gap", is_rate=False),
    "balanced_error": Entry(CLASSES, "zero_one", "balanced error", among=Among.POSITIVE),
    "auc": Entry(CLASSES, "misordered", "AUC", True, of_one_class=True),
    "abstention": Entry(CLASSES, "declined", "rate of abstention"),
    "coverage": Entry(EITHER, "uncovered", "coverage of the prediction intervals", True),
    "difference": Entry(EITHER, "difference", is_rate=False),
    "cross_entropy": Entry(CLASSES, "cross_entropy", is_rate=False),
    "brier": Entry(CLASSES, "brier", is_rate=False),
    "mae": Entry(NUMBERS, "mae", is_rate=False),
    "mse": Entry(NUMBERS, "mse", is_rate=False),
    "rmse": Entry(NUMBERS, "rmse", is_rate=False),
    "tolerance": Entry(NUMBERS, "tolerance"),
    "mean": Entry(VALUES, "mean", is_rate=False),
    "quantile": Entry(VALUES, "quantile", is_rate=False),
    "gain": Entry(VALUES, "gain", higher_is_better=True, is_rate=False),
}
CUSTOM = "custom"  # the metric of every `CustomLoss`
THRESHOLD_TARGETS = ("recall", "false_alarms", "specificity", "precision", "npv")
# What gets worse as a target is made stricter, and so is claimed beside it. "error" is the target of abstention.
TARGET_COSTS = {
    "recall": ("false_alarms",),
    "false_alarms": ("recall",),
    "specificity": ("recall",),
    "precision": ("recall",),
    "npv": ("specificity",),
    "error": ("abstention",),
    "coverage": (),
}


def metric_name(name: str) -> str:
    """The key in `METRICS` for a name as typed, or for the name of a loss."""
    name = name.strip().lower().replace("-", "_").replace(" ", "_")
    return "error" if name == "zero_one" else name
