"""The values of a column that claims are repeated by, and each row's index among them."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from riskcert.data.coded import Coded, recoded
from riskcert.data.columns import column_names, plain_column, plain_values
from riskcert.data.inputs import as_array
from riskcert.data.rows import count_rows, is_pandas, is_polars
from riskcert.errors import RiskcertError

_MOST_SUBGROUPS = 200


def subgroups_of(names: Sequence[str], X: Any, given: Any) -> tuple[tuple[str, tuple[Any, ...]], ...]:
    """Each column's values, in order. Like the label set, they count as part of the task."""
    found = []
    for name in dict.fromkeys(names):
        values = {_value(cell) for cell in _distinct(subgroup_column(name, X, given))[0]}
        if len(values) > _MOST_SUBGROUPS:
            raise RiskcertError(
                f"Column {name!r} has {len(values):,} values, past the limit of {_MOST_SUBGROUPS} subgroups. "
                "Put them into bands first. For the rows of one patient or user, use groups= or --group."
            )
        found.append((name, tuple(sorted(values, key=_order))))
    return tuple(found)


def subgroup_column(name: str, X: Any, given: Any) -> Any:
    column: Any
    for source in (given, X):
        if isinstance(source, Mapping) and isinstance(own := source.get(name), Coded):
            column = Coded(plain_values(as_array(own.values)), own.codes)
        elif isinstance(source, Mapping) and name in source:
            column = plain_values(as_array(source[name]))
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


def _distinct(column: np.ndarray | Coded) -> tuple[list[Any], np.ndarray]:
    if isinstance(column, Coded):
        return column.values.tolist(), column.codes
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


def indices_among(name: str, column: np.ndarray, values: tuple[Any, ...]) -> np.ndarray:
    distinct, inverse = _distinct(column)
    if {_value(cell) for cell in distinct} != set(values) or len(set(values)) < len(values):
        raise RiskcertError(f"The values of the subgroup column {name!r} are not those that the certificate lists.")
    return recoded([values.index(_value(cell)) for cell in distinct], inverse)


def _order(value: Any) -> tuple[bool, bool, Any]:
    """Numbers, then texts, then the missing value."""
    return value is None, isinstance(value, str), 0 if value is None else value
