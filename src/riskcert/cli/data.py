"""Reads the data that a command names, for training or as a saved model expects it, and passes on the notes."""

import argparse
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import TYPE_CHECKING, Any

from riskcert.cli.flags import given_flags
from riskcert.cli.output import note
from riskcert.cli.reading import read_options
from riskcert.cli.sampling import NEED_A_COLUMN, observe_arguments, with_recorded_columns, with_sampling_columns
from riskcert.data.task import Task
from riskcert.errors import ImageSizeError, RiskcertError
from riskcert.io.atomic import check_writable, replacing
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
from riskcert.io.sources.dataset import AS_WRITTEN
from riskcert.io.sources.pieces import Piece
from riskcert.io.sources.rules import CURRENT, FIRST, ReadingRules
from riskcert.io.sources.trained_cells import with_cells_as_fitted
from riskcert.protocol.certificate import Certificate
from riskcert.report.models import finished_model

if TYPE_CHECKING:
    from riskcert.models.calls import Call

_SMALLEST_COLOUR_PHOTOGRAPH, _SMALLEST_GREY_PHOTOGRAPH = 24, 64  # pixels a side


@dataclass(frozen=True, eq=False)
class TrainingData:
    X: Any
    y: Any
    groups: Any
    images: bool
    reading: Any
    test: Dataset | None = None
    side: Mapping[str, Any] = field(default_factory=dict)
    sampling: Mapping[str, Any] = field(default_factory=dict)  # keyword arguments of `observe`, `groups` among them


def read_training_data(
    arguments: argparse.Namespace, *, out_of_core: bool = False, call: "Call | None" = None, **options: Any
) -> TrainingData:
    """`options` are fields of `ReadOptions` that no flag sets."""
    if out_of_core:
        if not arguments.target or arguments.classes or options.get("side"):
            raise RiskcertError("Out of core, --target must name a column; --classes, --by and --against do not apply.")
        if refused := given_flags(arguments, NEED_A_COLUMN):
            raise RiskcertError(f"{refused[0]} needs its column in memory. Leave out --out-of-core.")
        X = ParquetRows(arguments.data, arguments.target, arguments.drop or ())
        for sentence in X.notes:
            note(sentence)
        sampling = {"independent": arguments.independent, "prevalence": arguments.prevalence}
        record = X.reading | {"file": Path(arguments.data).name}
        return TrainingData(X, X.targets(), None, False, record, sampling=sampling)
    reading = with_sampling_columns(replace(read_options(arguments), **options), arguments)
    if call is None:
        dataset = _read_for_learner(arguments, reading)
    else:
        from riskcert.io.model_files import read_for_call

        dataset = read_for_call(call, arguments.data, replace(reading, cells=arguments.cells))
    dataset, sampling = observe_arguments(arguments, dataset)
    check_reading_size(_noted(dataset).reading)
    images = dataset.kind == "images"
    return TrainingData(
        dataset.X,
        dataset.y,
        dataset.groups,
        images,
        dataset.reading | {"file": Path(arguments.data).name},
        dataset.test,
        dataset.side,
        sampling,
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
    path: str,
    task: Task,
    reading: Mapping[str, Any] | None,
    options: ReadOptions,
    *,
    labelled: bool,
    rules: ReadingRules = CURRENT,
) -> Dataset:
    """Another file, in the columns and labels of a task. `reading` is None for a model fitted from Python."""
    dataset = read_as_before(path, reading or reading_for(task, rules), options, labelled=labelled)
    if not isinstance(path, Piece):  # the notes of many pieces are for the caller to merge
        _noted(dataset)
    if reading is None:
        dataset = with_cells_as_fitted(dataset, path, task.text_columns or (), options, labelled=labelled)
    return with_known_labels(dataset, task, path) if labelled else dataset


def with_known_labels(dataset: Dataset, task: Task, path: str) -> Dataset:
    if not task.is_classification or dataset.y is None:
        return dataset
    try:
        return replace(dataset, y=check_labels(dataset.y, task.labels))
    except RiskcertError as error:
        raise RiskcertError(f"{path}: {error}") from None


def reading_rules(certificate: Certificate) -> ReadingRules:
    """For a certificate that was issued from Python, and so has no record of a reading."""
    return CURRENT if certificate.rules.current_reader else FIRST


def reading_of(certificate: Certificate) -> Mapping[str, Any]:
    """How to read a file for a certificate, also for one that was issued from Python."""
    if certificate.reading is not None:
        return certificate.reading
    reading = reading_for(certificate.task, reading_rules(certificate))
    return reading | (
        {"cells": AS_WRITTEN}
        if finished_model(certificate.recipe).get("kind") in ("object", "file", "function")
        else {}
    )


def as_written(
    path: str, certificate: Certificate, options: ReadOptions, *, labelled: bool
) -> Callable[[], Any] | None:
    """What reads a file's cells as they are written, for a model file of an earlier release, which cleaned them."""
    reading = reading_of(certificate)
    if "cells" in reading or finished_model(certificate.recipe).get("kind") != "file":
        return None
    return lambda: read_as_before(path, {**reading, "cells": AS_WRITTEN}, options, labelled=labelled).X


def rows_to_predict(model: Any, path: str, rows: Dataset, arguments: argparse.Namespace, *, labelled: bool) -> Any:
    """The features of `rows`, unless the model of an earlier release got other cells than those."""
    if (written := as_written(path, model.certificate_, read_options(arguments), labelled=labelled)) is None:
        return rows.X
    from riskcert.io.archive.old_formats.finished_models import cells_for

    return cells_for(model, rows.X, written, arguments.cells)


def certified_rows(path: str, certificate: Certificate, options: ReadOptions) -> Dataset:
    """The file that a certificate was issued on. Labels that the task lacks are left as they are."""
    reading = reading_of(certificate)
    if reading.get("out_of_core") and (Path(path).is_dir() or Path(path).suffix in (".parquet", ".pq")):
        X: Any = ParquetRows.like(path, reading, options.target)
        return Dataset(X, X.targets())
    if certificate.reading is None and certificate.task.subgroups:
        reading = {**reading, "side": [str(name) for name, _ in certificate.task.subgroups]}
    # Earlier releases, and models that were fitted from Python, have rules for cells that need the whole column.
    in_pieces = (
        options.in_pieces
        and certificate.rules.checks_sample
        and not (certificate.reading is None and certificate.task.text_columns)
    )
    options = with_recorded_columns(replace(options, in_pieces=in_pieces), reading)
    try:
        dataset = _noted(read_as_before(path, reading, options, labelled=True))
    except RiskcertError as error:
        if certificate.reading is not None or certificate.task.layout.columns:
            raise
        raise RiskcertError(
            f"{error} This certificate was issued from Python on a plain array, so it names no columns. Give a file "
            "with just that array's columns and the target, or pass the arrays to riskcert.verify."
        ) from None
    texts = () if certificate.reading else certificate.task.text_columns or ()
    return with_cells_as_fitted(dataset, path, texts, options, labelled=True)


def given_model(arguments: argparse.Namespace) -> dict[str, Any]:
    """The file of `--model`, as the user code that an archive is opened with."""
    if not arguments.model:
        return {}
    from riskcert.io.model_files import open_model_file

    return {"estimator": open_model_file(arguments.model, allow_pickle=arguments.allow_pickle)}


def check_output(path: str | None, *inputs: str | None, flag: str = "--out") -> None:
    """Refuse, before any work, an output that cannot be written or that would replace an input."""
    if path is None:
        return
    if any(Path(source).resolve() == Path(path).resolve() for source in inputs if source):
        raise RiskcertError(f"{flag} {path} would overwrite an input file. Name another file.")
    check_writable(path)


def check_plot(path: str | None, *inputs: str | None, flag: str) -> None:
    if path and Path(path).suffix.lower() not in (".svg", ".png", ".pdf"):
        raise RiskcertError(f"{flag} {path} is no picture. End its name in .svg, .png or .pdf.")
    check_output(path, *inputs, flag=flag)


def save_plot(figure: Any, path: str) -> None:
    with replacing(path) as file:
        figure.savefig(file, format=Path(path).suffix[1:].lower(), dpi=150)
    note(f"Saved {path}.")


def _read_for_learner(arguments: argparse.Namespace, options: ReadOptions) -> Dataset:
    learner = vars(arguments).get("learner")
    if learner == "image" and options.image_size is None:
        from riskcert.io.image_rows import IMAGE_ENCODER, holds_image_files, read_photographs

        if holds_image_files(arguments.data):
            given = dict(text.partition("=")[::2] for text in arguments.param)
            encoder = given.get("estimator__encoder") or given.get("encoder") or IMAGE_ENCODER
            dataset = read_photographs(arguments.data, encoder, options)
            if dataset.y is None:
                raise RiskcertError(f"{arguments.data}: Its images have no labels. Give each class a subfolder.")
            return dataset
    try:
        dataset = read_dataset(arguments.data, options)
    except ImageSizeError as error:
        if learner == "auto":
            raise RiskcertError(f"{error} For photographs, --learner image takes any size and shape.") from None
        raise
    if learner == "auto" and dataset.kind == "images" and _could_be_photographs(dataset.X.shape[1:]):
        note(
            "If these are photographs, --learner image usually certifies a far lower error: it starts from a "
            "pretrained encoder. If you try both, give each --grid-size 2."
        )
    return dataset


def _could_be_photographs(shape: tuple[int, ...]) -> bool:
    """By shape alone, since advice drawn from the rows would make the choice of learner depend on them."""
    return min(shape[:2]) >= (_SMALLEST_COLOUR_PHOTOGRAPH if len(shape) == 3 else _SMALLEST_GREY_PHOTOGRAPH)


def read_as_before(path: str, reading: Mapping[str, Any], options: ReadOptions, *, labelled: bool) -> Dataset:
    """`read_like`, or the reader of photographs if the first file went through that."""
    if "frame" in reading:
        from riskcert.io.image_rows import holds_image_files, read_photographs_like

        if holds_image_files(path):
            return read_photographs_like(path, reading, options, labelled=labelled)
    return read_like(path, dict(reading), options, labelled=labelled)


def reading_for(task: Task, rules: ReadingRules = CURRENT) -> dict[str, Any]:
    layout, words = task.layout, {word for column in task.text_columns or () for word in column.words}
    if layout.columns and all(isinstance(column.name, str) for column in layout.columns):
        reading = reading_for_columns([(str(column.name), column.kind) for column in layout.columns], rules=rules)
        # The model itself knows in which columns such a word is a value, and in which it marks a missing one.
        return reading | {"missing_text": sorted({*reading["missing_text"]} - words)}
    return reading_for_columns(
        None, shape=layout.shape or None, images=layout.dtype == "uint8" and len(layout.shape) > 1, rules=rules
    )


def _noted(dataset: Dataset) -> Dataset:
    for sentence in dataset.notes:
        note(sentence)
    return dataset
