"""Reads the data that a command names, for training or as a saved model expects it, and passes on the notes."""

import argparse
from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any

from riskcert.cli.output import note
from riskcert.cli.reading import read_options
from riskcert.data.layout import Layout
from riskcert.data.task import Task
from riskcert.errors import RiskcertError
from riskcert.io.atomic import check_writable
from riskcert.io.independence import independence_warnings
from riskcert.io.parquet_rows import ParquetRows
from riskcert.io.sources import (
    Dataset,
    ReadOptions,
    check_labels,
    check_reading_size,
    read_dataset,
    read_like,
    reading_for_columns,
)
from riskcert.protocol.certificate import Certificate


@dataclass(frozen=True, eq=False)
class TrainingData:
    X: Any
    y: Any
    groups: Any
    images: bool
    reading: Mapping[str, Any]
    test: Dataset | None = None
    warnings: tuple[str, ...] = ()
    side: Mapping[str, Any] = field(default_factory=dict)


def read_training_data(arguments: argparse.Namespace, *, out_of_core: bool = False, **options: Any) -> TrainingData:
    """`options` are fields of `ReadOptions` that no flag sets."""
    if out_of_core:
        if not arguments.target or arguments.classes or arguments.group or options.get("side"):
            raise RiskcertError(
                "Out of core, --target must name a column; --classes, --group, --by and --against do not apply."
            )
        X = ParquetRows(arguments.data, arguments.target, arguments.drop or ())
        y = X.targets()
        reading = _reading_for(Layout.of(X))
        kind = "number" if y is not None and y.dtype.kind in "if" else "text"
        reading["columns"].append({"name": arguments.target, "role": "target", "kind": kind})
        return TrainingData(X, y, None, False, reading | {"out_of_core": True})
    dataset = _noted(read_dataset(arguments.data, replace(read_options(arguments), **options)))
    check_reading_size(dataset.reading)
    warnings = tuple(independence_warnings(dataset))
    for warning in warnings:
        note(f"Warning: {warning}")
    images = dataset.kind == "images"
    return TrainingData(
        dataset.X, dataset.y, dataset.groups, images, dataset.reading, dataset.test, warnings, dataset.side
    )


def read_test_set(arguments: argparse.Namespace, data: TrainingData, task: Task) -> Dataset | None:
    """Read before training, so that a fault in it costs no time."""
    if arguments.test is None:
        return None if data.test is None else with_known_labels(data.test, task, arguments.data)
    given = read_options(arguments)
    options = ReadOptions(decimal=given.decimal, encoding=given.encoding, date_format=given.date_format)
    test = read_for_model(arguments.test, task, data.reading, options, labelled=True)
    return test if test.test is None else with_known_labels(test.test, task, arguments.test)


def read_for_model(
    path: str, task: Task, reading: Mapping[str, Any] | None, options: ReadOptions, *, labelled: bool
) -> Dataset:
    """Another file, in the columns and labels of a task. `reading` is None for a model fitted from Python."""
    dataset = _noted(read_like(path, dict(reading or _reading_for(task.layout)), options, labelled=labelled))
    return with_known_labels(dataset, task, path) if labelled else dataset


def with_known_labels(dataset: Dataset, task: Task, path: str) -> Dataset:
    if not task.is_classification or dataset.y is None:
        return dataset
    try:
        return replace(dataset, y=check_labels(dataset.y, task.labels))
    except RiskcertError as error:
        raise RiskcertError(f"{path}: {error}") from None


def certified_rows(path: str, certificate: Certificate, options: ReadOptions) -> Dataset:
    """The file that a certificate was issued on. Labels that the task lacks are left as they are."""
    reading = certificate.reading or _reading_for(certificate.task.layout, certificate.protocol_version)
    if reading.get("out_of_core") and (Path(path).is_dir() or Path(path).suffix in (".parquet", ".pq")):
        target = str(reading["columns"][-1]["name"])
        if options.target not in (None, target):
            raise RiskcertError(f"The certificate's target is {target!r}, not {options.target!r}.")
        X: Any = ParquetRows(path, target)
        return Dataset(X, X.targets())
    if certificate.reading is None and certificate.task.subgroups:
        reading = {**reading, "side": [str(name) for name, _ in certificate.task.subgroups]}
    return _noted(read_like(path, dict(reading), options, labelled=True))


def check_output(path: str | None, *inputs: str | None) -> None:
    """Refuse, before any work, an output that cannot be written or that would replace an input."""
    if path is None:
        return
    if any(Path(source).resolve() == Path(path).resolve() for source in inputs if source):
        raise RiskcertError(f"--out {path} would overwrite an input file. Name another file.")
    check_writable(path)


def _reading_for(layout: Layout, rules: int = 2) -> dict[str, Any]:
    if layout.columns and all(isinstance(column.name, str) for column in layout.columns):
        return reading_for_columns([(str(column.name), column.kind) for column in layout.columns], rules=rules)
    return reading_for_columns(
        None, shape=layout.shape or None, images=layout.dtype == "uint8" and len(layout.shape) > 1, rules=rules
    )


def _noted(dataset: Dataset) -> Dataset:
    for sentence in dataset.notes:
        note(sentence)
    return dataset
