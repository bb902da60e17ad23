"""What can be wrong with a fit as a whole. Each check refuses it, or warns and gives the certificate a note."""

import inspect
import warnings

import numpy as np
from sklearn.pipeline import Pipeline

from riskcert.errors import NotReproducibleError, RiskcertWarning
from riskcert.learners.constant import Constant
from riskcert.protocol.fingerprint import Fingerprint
from riskcert.protocol.learner import Predictor, Runtime
from riskcert.protocol.method import Outcome
from riskcert.protocol.sample import KeptRows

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
    notes: dict[str, None] = {}
    frame = inspect.currentframe()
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


def check_restores(runtime: Runtime, kept: KeptRows, outcome: Outcome, fingerprint: Fingerprint) -> None:
    if fingerprint.weights:
        restored = runtime.restore(kept.setup, kept.picked, outcome.message, fingerprint.weights)
        if not Fingerprint.of(restored, runtime, kept).matches(fingerprint):
            raise NotReproducibleError(
                "The model's weights alone do not give its predictions, so a saved copy would not be the certified "
                "predictor. Keep all that a module learns in its parameters and registered buffers."
            )


def check_fallback(outcome: Outcome) -> None:
    predictor = outcome.predictor
    if isinstance(predictor, Constant) and predictor.failure is not None:
        # Unless the user cut the run short, it has had all the rows that it will get.
        if outcome.stop_reason not in (None, "max_steps", "max_time", "interrupted") and len(outcome.units):
            raise predictor.failure
        warnings.warn(fallback_note(predictor)[0], RiskcertWarning, stacklevel=3)


def range_note(y: np.ndarray, limits: tuple[float, float] | None) -> tuple[str, ...]:
    outside = 0 if limits is None else np.count_nonzero((y < limits[0]) | (y > limits[1]))
    if not outside:
        return ()
    note = f"{outside:,} of the {len(y):,} targets lie outside the target range, so the unclipped loss may be larger."
    if outside > len(y) / 20:
        warnings.warn(f"{note} Declare a range that holds them.", RiskcertWarning, stacklevel=3)
    return (note,)


def fallback_note(predictor: Predictor) -> tuple[str, ...]:
    if predictor.fallback is None:
        return ()
    return (f"The certified predictor is a constant that stands in for the model, because {predictor.fallback}",)
