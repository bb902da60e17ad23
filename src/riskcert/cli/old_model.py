"""`--against`: an old model, as a column of the data, a model file or a riskcert archive."""

import argparse
import json
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

from riskcert.cli.claims import spelt_as
from riskcert.cli.reading import read_options
from riskcert.errors import RiskcertError, malformed
from riskcert.estimators.side_data import OldModel
from riskcert.io.sources import Dataset, read_dataset
from riskcert.io.sources.dataset import AS_WRITTEN
from riskcert.protocol.certificate import Certificate
from riskcert.report.models import OLD_COLUMN

_FILE, _CLASSES = "the file with SHA-256 ", ", with the classes "


@dataclass(frozen=True)
class NamedOldModel:
    name: str
    is_column: bool
    classes: tuple[str, ...] = ()  # the label of each class number, for a model that has no labels

    @classmethod
    def named(cls, name: str | None, classes: Sequence[str] | None = None) -> "NamedOldModel | None":
        if name is None:
            return None
        return cls(name, not (Path(name).is_file() or Path(name, "MLmodel").is_file()), tuple(classes or ()))

    @classmethod
    def recorded(cls, label: str | None, given: str | None) -> "NamedOldModel":
        """The one that a certificate names. A file must be given again."""
        subject, _, listed = (label or "").partition(_CLASSES)
        with malformed("old model"):
            classes = tuple(map(str, json.loads(listed or "[]")))
        if subject.startswith(OLD_COLUMN) and given is None:
            return cls(subject.removeprefix(OLD_COLUMN), True, classes)
        if (old := cls.named(given, classes)) is None:
            raise RiskcertError(
                f"The certificate compares with an old model ({label or 'unnamed'}). Give it with --against."
            )
        return old

    @property
    def label(self) -> str:
        from riskcert.models.files import digest_of

        classes = _CLASSES + json.dumps(self.classes, ensure_ascii=False) if self.classes else ""
        return (OLD_COLUMN + self.name if self.is_column else _FILE + digest_of(self.name)) + classes

    def record(self, arguments: argparse.Namespace) -> dict[str, Any]:
        """What `verify` needs, beside the file itself, to give it the same rows."""
        named = [getattr(arguments, flag, None) for flag in ("group", "weight", "strata", "time", "predictions")]
        drops = [*(arguments.drop or ()), *filter(None, named), *(getattr(arguments, "scores", None) or ())]
        return {
            "against_file": Path(self.name).name,
            "against_cells": arguments.cells or AS_WRITTEN,
            "against_drops": drops,
        }

    def opened(
        self,
        path: str,
        reading: Mapping[str, Any],
        labels: Sequence[Any],
        side: Mapping[str, Any],
        arguments: argparse.Namespace,
        cells: str | None,
    ) -> OldModel:
        """The old model with its own reading of the data file. With `cells` of None, a doubt about them is asked."""
        classes = [spelt_as(label, list(labels)) for label in self.classes] or None
        old = OldModel(side.get(self.name), classes, weak=bool(getattr(arguments, "against_is_weak", False)))
        if self.is_column:
            return old
        from riskcert.cli.data import read_as_before
        from riskcert.io.archive import load
        from riskcert.io.archive.container import is_archive
        from riskcert.io.model_files import open_model_file, read_for_call

        columns = reading.get("columns") or ()
        options = replace(
            read_options(arguments),
            target=next((entry["name"] for entry in columns if entry["role"] == "target"), None),
            classes=reading["classes"],
            label_map=[tuple(pair) for pair in reading["label_map"]],
            missing=reading.get("missing"),
            drop=(),
            group=None,
        )
        dropped = [entry["name"] for entry in columns if entry["role"] in ("dropped", "group")]
        dropped = dropped if "features" not in reading else reading.get("against_drops") or []
        if not is_archive(self.name):
            call = open_model_file(self.name, allow_pickle=getattr(arguments, "allow_pickle", False))
            if (
                "against_cells" not in reading
                and classes is None
                and call.recorded.classes == tuple(range(len(labels)))
            ):
                old = replace(old, classes=list(labels))  # an earlier release took them in sorted order
            options = replace(options, cells=cells, drop=() if call.names_its_inputs else dropped)
            return replace(old, model=call, rows=read_for_call(call, path, options).X)
        model = load(self.name)
        if model.certificate_.reading is None:
            rows = read_dataset(path, replace(options, drop=dropped)).X
        else:
            own = {**model.certificate_.reading, "classes": list(options.classes), "side": None}
            rows = read_as_before(path, own, replace(options, target=None, missing=None), labelled=True).X
        return replace(old, model=model, classes=None, rows=rows)


def recorded_old_model(
    certificate: Certificate, path: str, rows: Dataset, arguments: argparse.Namespace, cells: str = AS_WRITTEN
) -> tuple[OldModel, str | None]:
    """The old model of a certificate on these rows, and why it is not that one, if it is not.

    `cells` is for the certificate of an earlier release, which did not record them.
    """
    label = certificate.recipe["parameters"].get("old_model")
    old = NamedOldModel.recorded(label and str(label), arguments.against)
    if old.is_column and old.name not in rows.side:
        raise RiskcertError(f"The certificate's old model is not the column {old.name!r}. Give that model's file.")
    if label not in (None, old.label):
        return OldModel(None), f"The old model is {label}, and not {old.label}."
    reading = {"against_cells": cells, **rows.reading} if certificate.reading is None else rows.reading
    labels, cells = certificate.task.classes or (), reading.get("against_cells", cells)
    return old.opened(path, reading, labels, rows.side, arguments, cells), None
