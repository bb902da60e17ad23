"""Brings the user's data together, with the columns that claims read and no model sees."""

from collections.abc import Callable, Mapping, Sequence
from functools import partial
from typing import Any

import numpy as np

from riskcert.data.columns import column_names, plain_column, plain_values
from riskcert.data.digest import digest_data
from riskcert.data.observations import AGAINST, Observations, subgroup_key
from riskcert.data.rows import count_rows, is_pandas, is_polars, take_as_given
from riskcert.data.task import Task
from riskcert.errors import RiskcertError
from riskcert.estimators import inputs
from riskcert.estimators.cautions import check_spelling, check_unseen_by
from riskcert.learners.finished.adapters import Estimator, adapter_for
from riskcert.protocol.learner import VERSION
from riskcert.protocol.sample import CHUNK_ROWS
from riskcert.protocol.seeds import random_keys, run_key

_MOST_SUBGROUPS = 200


def observations(task: Task, X: Any, y: np.ndarray, groups: Any, subgroups: Any, against: Any) -> Observations:
    """`X` and `y` as `inputs` gives them, and the rest as the user does."""
    side = {subgroup_key(name): _indices(name, _column(name, X, subgroups), values) for name, values in task.subgroups}
    data = Observations(task.layout.conform(X), task.encode(y), task, inputs.as_groups(groups, len(y)), side)
    if against is not None:
        side[AGAINST] = _old_predictions(against, X, data)
    return data


def subgroups_of(names: Sequence[str], X: Any, given: Any) -> tuple[tuple[str, tuple[Any, ...]], ...]:
    """Each column's values, in order. Like the label set, they count as part of the task."""
    found = []
    for name in dict.fromkeys(names):
        values = {_value(cell) for cell in _distinct(_column(name, X, given))[0]}
        if len(values) > _MOST_SUBGROUPS:
            raise RiskcertError(
                f"Column {name!r} has {len(values):,} values, past the limit of {_MOST_SUBGROUPS} subgroups. "
                "Put them into bands first. For the rows of one patient or user, use groups= or --group."
            )
        found.append(
            (
                name,
                tuple(
                    sorted(
                        values,
                        key=lambda value: (
                            value is None,
                            isinstance(value, str),
                            value or 0 if not isinstance(value, str) else value,
                        ),
                    )
                ),
            )
        )
    return tuple(found)


def _column(name: str, X: Any, given: Any) -> np.ndarray:
    for source in (given, X):
        if isinstance(source, Mapping) and name in source:
            column = plain_values(inputs.as_array(source[name]))
        elif (is_pandas(source) or is_polars(source)) and name in column_names(source):
            column = plain_column(source, column_names(source).index(name))
        elif (
            isinstance(source, np.ndarray)
            and source.ndim == 2
            and isinstance(name, int)
            and 0 <= name < source.shape[1]
        ):
            column = plain_column(source, name)
        else:
            continue
        if column.shape != (count_rows(X),):
            raise RiskcertError(
                f"The subgroup column {name!r} must have one value for each of the {count_rows(X):,} rows."
            )
        return column
    raise RiskcertError(
        f"The subgroup column {name!r} is not in X. Add it there, or pass subgroups={{{name!r}: values}}."
    )


def _distinct(column: np.ndarray) -> tuple[list[Any], np.ndarray]:
    if column.dtype.kind != "O":
        values, inverse = np.unique(column, return_inverse=True)
        return values.tolist(), inverse
    numbers: dict[Any, int] = {}
    inverse = np.fromiter((numbers.setdefault(cell, len(numbers)) for cell in column), np.int64, len(column))
    return list(numbers), inverse


def _value(cell: Any) -> Any:
    if isinstance(cell, float):
        return None if cell != cell else int(cell) if cell.is_integer() else cell if abs(cell) < np.inf else str(cell)
    return cell


def _indices(name: str, column: np.ndarray, values: tuple[Any, ...]) -> np.ndarray:
    distinct, inverse = _distinct(column)
    if {_value(cell) for cell in distinct} != set(values) or len(set(values)) < len(values):
        raise RiskcertError(f"The values of the subgroup column {name!r} are not those that the certificate lists.")
    return np.array([values.index(_value(cell)) for cell in distinct], dtype=np.int64)[inverse]


def in_random_order(X: Any, y: np.ndarray) -> np.ndarray:
    """The rows' positions, shuffled by the data's own digest, so that a row's neighbours tell nothing of its label."""
    numbers = y if y.dtype.kind in "biuf" else np.unique(y, return_inverse=True)[1]
    return np.argsort(random_keys(run_key(0, digest_data(X, numbers), VERSION), "tag", np.arange(len(y))))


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
