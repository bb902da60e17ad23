"""The one table of metrics, for Python and the command: a loss, the rows that it is averaged over, and a side."""

from dataclasses import dataclass
from enum import Enum, auto

CLASSES, NUMBERS, EITHER = "classification", "regression", "classification or regression"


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
class Metric:
    task: str
    loss: str  # a name in `losses`, or one that `EstimandBuilder` or `Estimand` works out
    words: str | None = None  # None for those of the loss
    higher_is_better: bool = False  # the metric is 1 - the mean loss, and takes a lower limit
    among: Among = Among.ALL
    of_one_class: bool = False  # it sets a positive class against the rest
    is_rate: bool = True


METRICS = {
    "error": Metric(CLASSES, "zero_one"),
    "accuracy": Metric(CLASSES, "zero_one", "accuracy", True),
    "recall": Metric(CLASSES, "one_class", "recall", True, Among.POSITIVE, True),
    "false_alarms": Metric(CLASSES, "one_class", "rate of false alarms", False, Among.NEGATIVE, True),
    "specificity": Metric(CLASSES, "one_class", "specificity", True, Among.NEGATIVE, True),
    "precision": Metric(CLASSES, "one_class", "precision", True, Among.FLAGGED, True),
    "npv": Metric(CLASSES, "one_class", "negative predictive value (NPV)", True, Among.UNFLAGGED, True),
    "f1": Metric(CLASSES, "one_class", "F1 score", True, Among.POSITIVE_OR_FLAGGED, True),
    "balanced_error": Metric(CLASSES, "zero_one", "balanced error", among=Among.POSITIVE),
    "auc": Metric(CLASSES, "misordered", "AUC", True, of_one_class=True),
    "abstention": Metric(CLASSES, "declined", "rate of abstention"),
    "coverage": Metric(NUMBERS, "uncovered", "coverage of the prediction intervals", True),
    "difference": Metric(EITHER, "difference", is_rate=False),
    "cross_entropy": Metric(CLASSES, "cross_entropy", is_rate=False),
    "brier": Metric(CLASSES, "brier", is_rate=False),
    "mae": Metric(NUMBERS, "mae", is_rate=False),
    "mse": Metric(NUMBERS, "mse", is_rate=False),
    "rmse": Metric(NUMBERS, "rmse", is_rate=False),
    "tolerance": Metric(NUMBERS, "tolerance"),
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
