"""Warns of a fit whose certificate may not hold, for a reason that lies outside the recipe."""

import inspect
import math
import sys
import warnings
from typing import Any

import numpy as np

from riskcert.data.coded import counts_of
from riskcert.data.results import AGAINST
from riskcert.errors import RiskcertWarning
from riskcert.methods.intake import Observations
from riskcert.protocol.remarks import Remark, remark

_PREPROCESSED = (
    "This model was fitted as the last step of a Pipeline. If an earlier step learns from the data, it has seen the "
    "certified rows and the certificate does not hold. Put the Pipeline inside: P2LClassifier(make_pipeline(...))."
)
_SEARCHED = (
    "This model was chosen by a parameter search that has seen the certified rows, so its certificate does not hold. "
    "Set grid_size to the number of settings, use riskcert.sweep, or put the search inside the certified estimator."
)
# Each of these maps a row by itself, and learns nothing from the others.
_ROW_BY_ROW = (
    "Normalizer", "Binarizer", "PolynomialFeatures", "HashingVectorizer", "FeatureHasher", "AdditiveChi2Sampler",
)  # fmt: skip


def misuse_notes(grid_size: int) -> tuple[Remark, ...]:
    """Warn, and give the certificate a note, if the fit in progress was called by a Pipeline or a search.

    An estimator is told nothing about what wraps it, so the call stack is the only place to look.
    """
    notes: dict[str, str] = {}
    frame, pipelines = inspect.currentframe(), sys.modules.get("sklearn.pipeline")
    while frame is not None:
        caller = frame.f_locals.get("self") if frame.f_code.co_name == "fit" else None
        if pipelines and isinstance(caller, pipelines.Pipeline) and any(_learns(one) for _, one in caller.steps[:-1]):
            notes["fitted_after_preprocessing"] = _PREPROCESSED
        if hasattr(caller, "best_params_") and grid_size < _settings_tried(frame.f_locals.get("results")):
            notes["chosen_by_search"] = _SEARCHED
        frame = frame.f_back
    for note in notes.values():
        warnings.warn(note, RiskcertWarning, stacklevel=3)
    return tuple(map(remark, notes))


def _learns(step: Any) -> bool:
    """Whether a step of a Pipeline may carry something of one row into another."""
    if step is None or isinstance(step, str):  # "passthrough"
        return False
    name = type(step).__name__
    if not type(step).__module__.startswith("sklearn."):
        return True
    if name == "Pipeline":
        return any(_learns(inner) for _, inner in step.steps)
    if name == "FunctionTransformer":
        return not (step.func is None or isinstance(step.func, np.ufunc))
    return name not in _ROW_BY_ROW


def _settings_tried(results: Any) -> float:
    """While a search refits its winner, `cv_results_` is not set yet, and is a local variable of its `fit`."""
    known = isinstance(results, dict) and "params" in results
    return len(results["params"]) if known else math.inf


def label_notes(data: Observations) -> tuple[Remark, ...]:
    """A predicted label that no row has may be a rare class, or the same class in another code."""
    if data.task.classes is None:
        return ()
    classes = len(data.task.classes)
    counted = data.y if len(np.unique(data.y[:1000])) < classes else data.y[:1000]  # the first rows mostly settle it
    absent = data.task.labels[counts_of(counted, classes) == 0].tolist()
    strange = np.count_nonzero(data.side.get(AGAINST, 0) == -1)
    notes = [remark("absent_labels", labels=absent[:10])] * bool(absent)
    return (*notes, *[remark("old_model_strange_labels", rows=f"{strange:,}")] * bool(strange))
