"""The learner names of the command, each standing for one estimator with its default settings."""

import importlib
from collections.abc import Callable
from dataclasses import dataclass
from typing import TYPE_CHECKING

from riskcert.errors import RiskcertError, import_extra

if TYPE_CHECKING:
    from riskcert.data.task import Task
    from riskcert.estimators.base import CertifiedEstimator

# name: (the module here whose PRESETS has it, the extra that it needs)
LEARNERS = {
    **dict.fromkeys(("auto", "logistic", "svm", "tree", "forest", "extra-trees", "boosting"), ("classical", None)),
    **dict.fromkeys(("kernel", "image-kernel"), ("classical", None)),
    **{library: ("boosters", library) for library in ("xgboost", "lightgbm")},
    **dict.fromkeys(("mlp", "cnn"), ("neural", "torch")),
    **dict.fromkeys(("text", "transformer"), ("text", "text")),
    "image": ("image", "text"),
    "pbb": ("pbb", "torch"),
    **dict.fromkeys(("gibbs", "scm", "compressed-tree", "support-vectors"), ("compressing", None)),
    **dict.fromkeys(("perceptron", "kernel-perceptron", "search"), ("compressing", None)),
}


@dataclass(frozen=True)
class Request:
    """All that a preset may go by. It sees no data values."""

    task: "Task"
    rows: int
    images: bool = False


Preset = Callable[[Request], "CertifiedEstimator"]


def preset(name: str, request: Request) -> "CertifiedEstimator":
    """The unfitted estimator for a learner name. The command then sets its flags on it with `set_params`."""
    if name not in LEARNERS:
        raise RiskcertError(f"There is no learner {name!r}. Use one of {', '.join(LEARNERS)}.")
    module, extra = LEARNERS[name]
    if extra is not None:
        for needed in ("transformers", "torch") if extra == "text" else (extra,):
            import_extra(needed, extra)
    return importlib.import_module(f"{__name__}.{module}").PRESETS[name](request)
