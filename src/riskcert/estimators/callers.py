"""Spots the two ways in which scikit-learn itself lets certified rows into a recipe from outside the estimator."""

import inspect
import warnings

from sklearn.pipeline import Pipeline

from riskcert.errors import RiskcertWarning

_PREPROCESSED = (
    "This model was fitted as the last step of a Pipeline. If an earlier step learns from the data, it has seen the "
    "certified rows and the certificate does not hold. Put the Pipeline inside: P2LClassifier(make_pipeline(...))."
)
_SEARCHED = (
    "This model was chosen by a parameter search that has seen the certified rows, so its certificate does not hold. "
    "Set grid_size to the number of settings, use riskcert.sweep, or put the search inside the certified estimator."
)


def misuse_notes(grid_size: int) -> tuple[str, ...]:
    """Warn, and give the certificate a note, if the fit in progress was called by a Pipeline or a search.

    An estimator is told nothing about what wraps it, so the call stack is the only place to look.
    """
    notes, frame = {}, inspect.currentframe()
    while frame is not None:
        caller = frame.f_locals.get("self") if frame.f_code.co_name == "fit" else None
        if isinstance(caller, Pipeline) and len(caller.steps) > 1:
            notes[_PREPROCESSED] = None
        if hasattr(caller, "best_params_") and grid_size == 1:
            notes[_SEARCHED] = None
        frame = frame.f_back
    for note in notes:
        warnings.warn(note, RiskcertWarning, stacklevel=3)
    return tuple(notes)
