"""Warns of a fit whose certificate may not hold, for a reason that lies outside the recipe."""

import inspect
import sys
import warnings
from typing import Any

import numpy as np

from riskcert.data.digest import digest_data
from riskcert.data.results import AGAINST
from riskcert.data.rows import RowSource, take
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
_FEW_DATA_SETS = (
    "The rows take very few different values and are sorted. "
    "Draw the shuffle afresh with random_state=None or --seed fresh."
)
_FEW_KINDS_OF_ROW, _ROWS_TRIED = 8, 48


def shuffle_notes(data: Observations, seed: Any) -> tuple[Remark, ...]:
    """Warn where hashing the data cannot stand in for a fresh key, which is behind the tags and voters too."""
    few = min(_FEW_KINDS_OF_ROW, len(data.y) // 3)  # in a tiny file, few kinds of row are no sign that rows repeat
    if seed is None or np.count_nonzero(data.y[1:] != data.y[:-1]) > few or isinstance(data.X, RowSource):
        return ()
    kinds = set()
    for row in np.linspace(0, len(data.y) - 1, _ROWS_TRIED).astype(np.int64)[:, None]:
        kinds.add(digest_data(take(data.X, row), data.y[row]))
        if len(kinds) > few:
            return ()
    warnings.warn(_FEW_DATA_SETS, RiskcertWarning, stacklevel=3)
    return (remark("few_data_sets"),)


def misuse_notes(grid_size: int) -> tuple[Remark, ...]:
    """Warn, and give the certificate a note, if the fit in progress was called by a Pipeline or a search.

    An estimator is told nothing about what wraps it, so the call stack is the only place to look.
    """
    notes: dict[str, str] = {}
    frame, pipelines = inspect.currentframe(), sys.modules.get("sklearn.pipeline")
    while frame is not None:
        caller = frame.f_locals.get("self") if frame.f_code.co_name == "fit" else None
        if pipelines and isinstance(caller, pipelines.Pipeline) and len(caller.steps) > 1:
            notes["fitted_after_preprocessing"] = _PREPROCESSED
        if hasattr(caller, "best_params_") and grid_size == 1:
            notes["chosen_by_search"] = _SEARCHED
        frame = frame.f_back
    for note in notes.values():
        warnings.warn(note, RiskcertWarning, stacklevel=3)
    return tuple(map(remark, notes))


def label_notes(data: Observations) -> tuple[Remark, ...]:
    """A predicted label that no row has may be a rare class, or the same class in another code."""
    if data.task.classes is None:
        return ()
    classes = len(data.task.classes)
    counted = data.y if len(np.unique(data.y[:1000])) < classes else data.y[:1000]  # the first rows mostly settle it
    absent = data.task.labels[np.bincount(counted, minlength=classes) == 0].tolist()
    strange = np.count_nonzero(data.side.get(AGAINST, 0) == -1)
    notes = [remark("absent_labels", labels=absent[:10])] * bool(absent)
    return (*notes, *[remark("old_model_strange_labels", rows=f"{strange:,}")] * bool(strange))
