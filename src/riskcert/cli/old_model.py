"""`--against`: an old model's predictions, from a column of the data, a model file or a riskcert archive."""

import argparse
import hashlib
from collections.abc import Mapping
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import numpy as np

from riskcert.cli.reading import read_options
from riskcert.errors import RiskcertError
from riskcert.io.sources import ReadOptions, read_dataset

_COLUMN, _FILE = "the column ", "the file with SHA-256 "


@dataclass(frozen=True)
class OldModel:
    name: str
    is_column: bool

    @classmethod
    def named(cls, name: str | None) -> "OldModel | None":
        return None if name is None else cls(name, not Path(name).is_file())

    @classmethod
    def recorded(cls, label: str | None, given: str | None) -> "OldModel":
        """The one that a certificate names. A file must be given again."""
        if label is not None and label.startswith(_COLUMN) and given is None:
            return cls(label.removeprefix(_COLUMN), True)
        if (old := cls.named(given)) is None:
            raise RiskcertError(
                f"The certificate compares with an old model ({label or 'unnamed'}). Give it with --against."
            )
        return old

    @property
    def label(self) -> str:
        return (
            _COLUMN + self.name if self.is_column else _FILE + hashlib.sha256(Path(self.name).read_bytes()).hexdigest()
        )

    def predictions(
        self, path: str, reading: Mapping[str, Any], y: Any, side: Mapping[str, Any], arguments: argparse.Namespace
    ) -> np.ndarray:
        if self.is_column:
            return np.asarray(side[self.name])
        target = next((entry["name"] for entry in reading.get("columns") or () if entry["role"] == "target"), None)
        given = read_options(arguments)
        options = replace(
            given,
            target=target,
            classes=reading["classes"],
            label_map=[tuple(pair) for pair in reading["label_map"]],
            drop=[entry["name"] for entry in reading.get("columns") or () if entry["role"] in ("dropped", "group")]
            if "features" not in reading
            else [],
            group=None,
        )
        return _ask(self.name, path, options, y, getattr(arguments, "allow_pickle", False))


def _ask(file: str, path: str, options: ReadOptions, y: np.ndarray, allow_pickle: bool) -> np.ndarray:
    from riskcert.cli.data import as_pandas_would, columns_behind, read_as_before
    from riskcert.estimators.inputs import task_of
    from riskcert.estimators.interpretation import finished_estimator
    from riskcert.estimators.side_data import predictions_by_tag
    from riskcert.io.archive import load
    from riskcert.io.model_files import is_archive, open_model_file

    if is_archive(file):
        model = load(file)
        if model.certificate_.reading is None:
            return predictions_by_tag(model.predict, read_dataset(path, options).X, y)
        reading = {**model.certificate_.reading, "classes": list(options.classes), "side": None}
        return predictions_by_tag(
            model.predict, read_as_before(path, reading, replace(options, target=None), labelled=True).X, y
        )
    finished = open_model_file(file, allow_pickle=allow_pickle)
    features = columns_behind(finished.input_names, path, options) if finished.input_names else None
    options = replace(options, features=features, drop=() if features else options.drop)
    X = as_pandas_would(path, options, read_dataset(path, options)).X
    classes = y.dtype.kind not in "iuf" or finished.own_labels() is not None or finished.score_kind is not None
    estimator = finished_estimator(finished, X, y, classes, "auto", None, {})
    task, pinned = task_of(X, y, classification=classes, labels=estimator._spare_labels()), estimator.estimator
    return predictions_by_tag(
        lambda rows: task.decode(pinned.reader(task).outputs(pinned.matrix(pinned.ask(rows), task)).prediction), X, y
    )
