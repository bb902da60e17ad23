"""Brings the user's data together, with the columns that claims read and no model sees."""

from collections.abc import Callable
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np

from riskcert.data import inputs
from riskcert.data.digest import digest_data
from riskcert.data.results import AGAINST
from riskcert.data.rows import take_as_given
from riskcert.errors import RiskcertError
from riskcert.estimators.cautions import check_spelling
from riskcert.learners.finished.adapters import Estimator, adapter_for
from riskcert.methods.intake import Observations
from riskcert.methods.sample import CHUNK_ROWS
from riskcert.methods.seen_rows import check_unseen_by
from riskcert.protocol.seeds import random_keys, run_key


def with_old_model(data: Observations, X: Any, against: Any) -> Observations:
    return data if against is None else replace(data, side={**data.side, AGAINST: _old_predictions(against, X, data)})


def in_random_order(X: Any, y: np.ndarray) -> np.ndarray:
    """The rows' positions, shuffled by the data's own digest, so that a row's neighbours tell nothing of its label."""
    numbers = y if y.dtype.kind in "biuf" else np.unique(y, return_inverse=True)[1]
    return np.argsort(random_keys(run_key(0, digest_data(X, numbers)), "tag", np.arange(len(y))))


def predictions_by_tag(predict: Callable[[Any], Any], X: Any, y: np.ndarray) -> np.ndarray:
    order = in_random_order(X, y)
    parts = np.array_split(order, -(-len(order) // CHUNK_ROWS))
    batches = [inputs.as_array(predict(take_as_given(X, part))).copy() for part in parts]  # it may reuse its buffer
    return np.concatenate(batches)[np.argsort(order)]


def _predict_of(model: Any) -> Callable[[Any], Any]:
    """An old model finds its columns as a certified one does. A garbled one would flatter the new model."""
    if hasattr(model, "certificate_"):
        return model.predict
    adapter = adapter_for(model)
    ask = partial(adapter.ask, scored=False) if isinstance(adapter, Estimator) else adapter.ask
    return lambda rows: ask(rows).values


def _old_predictions(against: Any, X: Any, data: Observations) -> np.ndarray:
    task = data.task
    if hasattr(against, "certificate_"):
        check_unseen_by(against, X)
    if callable(getattr(against, "predict", against)):
        try:
            against = predictions_by_tag(_predict_of(against), X, data.y)
        except RiskcertError:
            raise
        except Exception as error:
            raise RiskcertError(
                f"The old model could not predict ({type(error).__name__}: {str(error).strip():.300}). "
                "Pass a fitted model of these columns, or its predictions."
            ) from error
    try:
        predictions = inputs.as_targets(against, X, classification=task.is_classification)
    except RiskcertError as error:
        raise RiskcertError(
            f"The old model's predictions must fit the target (y) in kind and number: {error}"
        ) from None
    if not task.is_classification:
        return task.encode(predictions)
    # A label that the data lack is wrong on every row.
    known = np.isin(predictions, task.labels)
    unknown = np.unique(predictions[~known]).tolist()
    check_spelling(unknown, task.labels.tolist(), "The old model")
    # Predicting a strange label in place of one of the data's would flatter the new model.
    if unknown and not np.isin(task.labels, predictions).all():
        raise RiskcertError(
            f"The old model predicts {unknown[:5]!s:.200}, which are not labels of the target. Spell them the same way."
        )
    encoded = np.full(len(known), -1, dtype=np.int64)
    encoded[known] = task.encode(predictions[known])
    return encoded


def check_against(estimator: Any, data: Observations) -> None:
    claimed = "difference" in (getattr(estimator, "claims", None) or ())
    if claimed and AGAINST not in data.side:
        raise RiskcertError("A claim about the difference needs the old model: against= or --against.")
    if AGAINST in data.side and not claimed:
        raise RiskcertError(
            f"No theorem here sets {type(estimator).__name__} against an old model. Use Pick-to-Learn, or certify."
        )
