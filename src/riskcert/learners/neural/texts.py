"""What the text learners take: the text of each row, and their whole-number parameters."""

from numbers import Integral
from typing import Any

import numpy as np
import scipy.sparse

from riskcert.data.columns import column_names, plain_column
from riskcert.errors import RiskcertError


def texts_of(X: Any) -> list[str]:
    """A row's text columns joined by line breaks. A missing cell is an empty text."""
    if scipy.sparse.issparse(X) or len(X.shape) > 2:
        raise RiskcertError("This learner needs texts. Pass a list of strings, or a table of text columns.")
    X = X[:, None] if len(X.shape) == 1 else X
    names = range(X.shape[1]) if isinstance(X, np.ndarray) else column_names(X)
    columns = [[_text(cell, name) for cell in plain_column(X, at).tolist()] for at, name in enumerate(names)]
    return ["\n".join(cells) for cells in zip(*columns, strict=True)]


def _text(cell: Any, column: Any) -> str:
    if isinstance(cell, str):
        return cell.encode(errors="replace").decode()  # tokenizers refuse half a surrogate pair
    if cell is None or cell != cell:
        return ""
    raise RiskcertError(
        f"This learner needs texts, but column {column!r} holds {cell!r:.40}. Leave it out (--drop), or make it text."
    )


def check_counts(**counts: tuple[Any, int]) -> None:
    """Each is a parameter's value and the least allowed."""
    for name, (value, least) in counts.items():
        if not isinstance(value, Integral) or not least <= int(value) <= 100_000:
            raise RiskcertError(f"{name} must be a whole number from {least} to 100,000, not {value!r:.40}.")
