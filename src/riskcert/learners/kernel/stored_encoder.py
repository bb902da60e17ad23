"""A fitted `TableEncoder`, without standardizing, as numeric arrays."""

from typing import Any

import numpy as np

from riskcert.learners.kernel.stored import Stored, as_bytes
from riskcert.learners.table_encoder import TableEncoder


def encoder_arrays(encoder: TableEncoder) -> dict[str, np.ndarray]:
    return {
        "categories": as_bytes([[position, list(values)] for position, values in encoder.categories_.items()]),
        "crowded": encoder.crowded_.astype(np.int32),
        "numeric": encoder.numeric_.astype(np.int32),
        "gappy": encoder.gappy_.astype(np.int32),
        "fill": encoder.fill_ + 0.0,  # which of two equal zeros is the median depends on the sorting routine
    }


def read_encoder(stored: Stored, columns: int) -> TableEncoder:
    """The encoder of a table with this many columns."""
    encoder, listed = TableEncoder(), stored.words("categories")
    stored.require(isinstance(listed, list) and all(_is_vocabulary(entry, columns) for entry in listed), "categories")
    encoder.n_features_in_ = columns
    encoder.categories_ = {at: {value: code for code, value in enumerate(values)} for at, values in listed}
    encoder.crowded_ = stored.indices("crowded", 0, columns)
    encoder.numeric_ = stored.indices("numeric", 0, columns)
    encoder.gappy_ = stored.indices("gappy", 0, len(encoder.numeric_))
    for name, positions in (("numeric", encoder.numeric_), ("gappy", encoder.gappy_)):
        stored.require((np.diff(positions) > 0).all(), name)
    encoder.fill_ = stored.read("fill", len(encoder.numeric_))
    return encoder


def _is_vocabulary(entry: Any, columns: int) -> bool:
    match entry:
        case [int(position), list(values)] if 0 <= position < columns:
            plain = all(value is None or isinstance(value, str | float) for value in values)
            return plain and len(set(values)) == len(values) <= TableEncoder().max_categories
    return False
