"""`--against`: an old model's predictions, from a column of the data, a model file or a riskcert archive."""

import argparse
import hashlib
import json
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import numpy as np

from riskcert.cli.claims import spelt_as
from riskcert.cli.output import note
from riskcert.cli.reading import read_options
from riskcert.errors import RiskcertError, malformed
from riskcert.io.sources import ReadOptions, read_dataset

_COLUMN, _FILE, _CLASSES = "the column ", "the file with SHA-256 ", ", with the classes "


@dataclass(frozen=True)
class OldModel:
    name: str
    is_column: bool
    classes: tuple[str, ...] = ()  # the label of each class number, for a model file that has no labels

    @classmethod
    def named(cls, name: str | None, classes: Sequence[str] | None = None) -> "OldModel | None":
        return None if name is None else cls(name, not Path(name).is_file(), tuple(classes or ()))

    @classmethod
    def recorded(cls, label: str | None, given: str | None) -> "OldModel":
        """The one that a certificate names. A file must be given again."""
        if label is not None and label.startswith(_COLUMN) and given is None:
            return cls(label.removeprefix(_COLUMN), True)
        listed = "" if label is None or label.startswith(_COLUMN) else label.partition(_CLASSES)[2]
        with malformed("old model"):
            old = cls.named(given, list(map(str, json.loads(listed or "[]"))))
        if old is None:
            raise RiskcertError(
                f"The certificate compares with an old model ({label or 'unnamed'}). Give it with --against."
            )
        return old

    @property
    def label(self) -> str:
        if self.is_column:
            return _COLUMN + self.name
        digest = hashlib.sha256(Path(self.name).read_bytes()).hexdigest()
        return _FILE + digest + (_CLASSES + json.dumps(self.classes, ensure_ascii=False) if self.classes else "")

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
        return _ask(self.name, self.classes, path, options, y, getattr(arguments, "allow_pickle", False))


def _ask(
    file: str, order: Sequence[str], path: str, options: ReadOptions, y: np.ndarray, allow_pickle: bool
) -> np.ndarray:
    from riskcert.cli.data import read_as_before
    from riskcert.cli.model_reading import as_the_model_would, columns_behind, unknown_categories
    from riskcert.data.inputs import distinct_labels, task_of
    from riskcert.estimators.interpretation import finished_estimator
    from riskcert.estimators.side_data import predictions_by_tag
    from riskcert.io.archive import load
    from riskcert.io.model_files import is_archive, open_model_file
    from riskcert.methods.seen_rows import check_unseen_by

    if is_archive(file):
        model = load(file)
        if model.certificate_.reading is None:
            X = read_dataset(path, options).X
        else:
            reading = {**model.certificate_.reading, "classes": list(options.classes), "side": None}
            X = read_as_before(path, reading, replace(options, target=None), labelled=True).X
        check_unseen_by(model, X)
        return predictions_by_tag(model.predict, X, y)
    finished = open_model_file(file, allow_pickle=allow_pickle)
    features = columns_behind(finished.input_names, path, options) if finished.input_names else None
    options = replace(options, features=features, drop=() if features else options.drop)
    X = as_the_model_would(finished, path, options, read_dataset(path, options)).X
    for warning in unknown_categories(finished, X):
        note(f"Warning: {file}: {warning}")
    classes = y.dtype.kind not in "iuf" or finished.own_labels() is not None or finished.score_kind is not None
    own, listed = finished.own_labels(), None
    if order and (own is None or own == list(range(len(own)))):
        listed = [spelt_as(label, distinct_labels(y)) for label in order]
    estimator = finished_estimator(finished, X, y, classes, "auto", listed, {})
    if not listed and own is not None and list(estimator.estimator.classes) != own:
        note(
            f"The old model's classes are taken to be {list(estimator.estimator.classes)[:10]}, in that order; "
            "--against-classes says otherwise."
        )
    task, pinned = task_of(X, y, classification=classes, labels=estimator._spare_labels()), estimator.estimator
    return predictions_by_tag(
        lambda rows: task.decode(pinned.reader(task).outputs(pinned.matrix(pinned.ask(rows), task)).prediction), X, y
    )
