"""Fitted scikit-learn, XGBoost and LightGBM models as numeric arrays and back, with no pickle."""

from collections.abc import Iterable, Mapping
from typing import Any

import numpy as np

from riskcert.errors import ArchiveError, RiskcertError
from riskcert.learners.stored.pools import PoolReader, PoolWriter
from riskcert.learners.stored.structure import NotStorableError, Reader, UserCode, Writer
from riskcert.learners.stored.traces import derived_from_rows, known_values

__all__ = ["NotStorableError", "derived_from_rows", "from_arrays", "known_values", "to_arrays"]


def to_arrays(model: Any, user_code: Iterable[Any] = ()) -> dict[str, np.ndarray]:
    """Store a fitted model as a few flat arrays.

    Two fits on the same rows give the same arrays, to the bit: timings, addresses, thread counts, version stamps and
    what only training needs are left out.

    Parameters
    ----------
    model : object
        A scikit-learn estimator or pipeline, an XGBoost or LightGBM estimator or booster, or lists, tuples and
        dictionaries of them and of plain values.
    user_code : iterable
        The user's own functions and objects inside the model. Each is stored as its digest alone.

    Returns
    -------
    dict of str to numpy.ndarray
        `model.structure`, which is JSON in UTF-8, and one array for each type of number.

    Raises
    ------
    NotStorableError
        If the model holds something that `from_arrays` could not rebuild.

    Examples
    --------
    >>> from sklearn.tree import DecisionTreeClassifier
    >>> arrays = to_arrays(DecisionTreeClassifier().fit([[0], [1]], ["no", "yes"]))
    >>> from_arrays(arrays).predict([[1]]).tolist()
    ['yes']
    """
    pools, parts = PoolWriter(), list(user_code)
    try:
        arrays = pools.arrays(Writer(pools, UserCode(parts)).write(model))
        from_arrays(arrays, parts)
    except RecursionError:
        raise NotStorableError("The model cannot be stored, because it is nested too deeply.") from None
    except ArchiveError as error:
        raise NotStorableError(f"The model cannot be stored, because it could not be read back: {error}") from error
    return arrays


def from_arrays(arrays: Mapping[str, np.ndarray], user_code: Iterable[Any] = ()) -> Any:
    """Rebuild the model that `to_arrays` stored. Nothing is trained, and no name in the arrays is imported.

    Parameters
    ----------
    arrays : mapping of str to numpy.ndarray
        What `to_arrays` gave.
    user_code : iterable
        The same functions and objects as were passed to `to_arrays`, in any order.

    Returns
    -------
    object
        The model, ready to predict.

    Raises
    ------
    ArchiveError
        If the arrays are damaged, name a class that is not on the allow-list, or hold an index out of range.
    CodeNeededError
        If a part of the user code is missing.
    MissingExtraError
        If the model needs XGBoost or LightGBM, and that is not installed.

    Examples
    --------
    >>> from_arrays(to_arrays({"weights": np.arange(3)}))
    {'weights': array([0, 1, 2])}
    """
    try:
        pools = PoolReader(arrays)
        model = Reader(pools, UserCode(list(user_code))).read(pools.structure)
        pools.check_used_up()
    except RiskcertError:
        raise
    except Exception as error:  # a damaged structure can trip any library in any way
        raise ArchiveError(
            f"The stored model is damaged ({type(error).__name__}: {error!s:.200}). Get the original file."
        ) from error
    return model
