"""Read users' data files. The same values give the same arrays, whatever the format or dialect."""

import importlib
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from riskcert.io.sources.dataset import Dataset as Dataset
    from riskcert.io.sources.dataset import ReadOptions as ReadOptions
    from riskcert.io.sources.labels import check_labels as check_labels
    from riskcert.io.sources.predictions import labels_as_typed as labels_as_typed
    from riskcert.io.sources.predictions import unseen_value_notes as unseen_value_notes
    from riskcert.io.sources.read import read_dataset as read_dataset
    from riskcert.io.sources.read import read_like as read_like
    from riskcert.io.sources.record import reading_for_columns as reading_for_columns
    from riskcert.io.sources.record_size import check_reading_size as check_reading_size

# Loaded on first use, so that the process that decodes a file starts with little more than its decoder.
_HOMES = {
    "Dataset": "dataset",
    "ReadOptions": "dataset",
    "check_labels": "labels",
    "check_reading_size": "record_size",
    "labels_as_typed": "predictions",
    "read_dataset": "read",
    "read_like": "read",
    "reading_for_columns": "record",
    "unseen_value_notes": "predictions",
}


def __getattr__(name: str) -> Any:
    if name not in _HOMES:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    return getattr(importlib.import_module(f"{__name__}.{_HOMES[name]}"), name)
