"""`riskcert certify`: certify a finished model, or its predictions, on rows that it has never seen."""

import argparse
from dataclasses import replace
from typing import TYPE_CHECKING, Any

from riskcert.cli import flags, values
from riskcert.cli.claims import CLAIM_FLAGS, LOSS_FLAGS, claim_parameters, spelt_as
from riskcert.cli.flags import Purpose, add_flags, flag, under
from riskcert.cli.gate import RESULT_FLAGS, check_requirement
from riskcert.cli.reading import FIRST_READING_FLAGS, read_options
from riskcert.errors import RiskcertError

if TYPE_CHECKING:
    from riskcert.cli.data import TrainingData
    from riskcert.workflows.finished import Asked, Table


def configure(parser: argparse.ArgumentParser) -> None:
    add_flags(
        parser,
        flag("data DATA", "labelled rows that the model has never seen, a table of values, or an evaluation log"),
        flag("--out FILE", "where to save the certificate, with the model unless that holds code"),
        *under(
            Purpose.MODEL,
            flag("--model FILE", "an XGBoost, LightGBM, CatBoost, ONNX or skops file, or an MLflow folder"),
            flag("--predictions COL", "a column that holds the model's predictions, in place of --model"),
            flag("--scores COL...", "a column with the positive class's score, or one column for each class"),
            flag(
                "--output",
                "what the numbers from the model or in --scores are, if that is unclear",
                choices=["labels", "probabilities", "logits", "margins"],
            ),
            flag(
                "--model-classes LABEL...",
                "the labels that the model's class numbers or scores stand for (default: in sorted order)",
                action="store",
            ),
            flag(
                "--surrogate ARCHIVE",
                "a certified model of the same task, by which to certify --model on unlabelled DATA",
            ),
        ),
        *values.VALUE_FLAGS,
        *FIRST_READING_FLAGS,
        *LOSS_FLAGS,
        *CLAIM_FLAGS,
        *RESULT_FLAGS,
        *under(Purpose.OUTPUT, flag("--keep-rows", "has no effect, since a finished model's archive never holds rows")),
        flags.ALLOW_PICKLE,
        flags.SCHEDULER,
        first=("--target", "--model", "--predictions", "--value", "--group", "--delta", "--require"),
    )


def run(arguments: argparse.Namespace) -> int:
    from riskcert.cli.data import check_output
    from riskcert.cli.job import conclude, keep

    inputs = (arguments.data, *arguments.more, arguments.model, arguments.surrogate, arguments.plan, arguments.against)
    check_output(arguments.out, *inputs)
    result = values.issue(arguments) if values.is_about_values(arguments) else _certified(arguments)
    keep(arguments, result)
    return conclude(arguments, result, {}, [])


def _certified(arguments: argparse.Namespace) -> Any:
    from riskcert.protocol.catalogue import METRICS

    table = prepare(arguments)
    first = METRICS.get(table.settings.claims[0])
    check_requirement(table.plan().requirements, is_rate=first is not None and first.is_rate)
    return table.certified() if arguments.model else table.certificate()


def prepare(arguments: argparse.Namespace) -> "Table":
    from riskcert.cli.job import read_with_side_columns
    from riskcert.workflows.finished import call_of, model_table, predictions_table

    columns = [*filter(None, [arguments.predictions]), *(arguments.scores or ())]
    if bool(columns) == bool(arguments.model) or (arguments.surrogate and columns):
        raise RiskcertError(
            "Give either --model FILE, or --predictions COL, --scores COL or both. --surrogate needs --model."
        )
    if arguments.model:
        call = call_of(arguments.model, allow_pickle=arguments.allow_pickle)
        if arguments.surrogate:
            return _by_surrogate(arguments, call)
        data = read_with_side_columns(arguments, call=call, in_pieces=True)
        return model_table(call, data.X, data.y, _asked(arguments, data, data.y))
    if arguments.target is None:
        raise RiskcertError("Name the column of true labels with --target.")
    has_labels = bool(arguments.predictions)
    data = read_with_side_columns(arguments, features=columns, label_features=columns[:has_labels], in_pieces=True)
    predicted, scores = data.X[:, 0] if has_labels else None, data.X[:, int(has_labels) :] if arguments.scores else None
    return predictions_table(data.y, predicted, scores, _asked(arguments, data, data.y))


def _asked(arguments: argparse.Namespace, data: "TrainingData", labels: Any) -> "Asked":
    """The flags as the arguments of `certify`. A label is given the spelling of the data, which may also lack it."""
    from riskcert.cli.job import job_options
    from riskcert.data.inputs import distinct_labels
    from riskcert.workflows.finished import Asked

    found = distinct_labels(labels) if arguments.positive or arguments.model_classes else []
    parameters = dict(claim_parameters(arguments, None).values())
    parameters |= {"positive": spelt_as(arguments.positive, found)} if arguments.positive else {}
    options, old_model = job_options(arguments, data)
    named = {name: options.pop(name) for name in ("subgroups", "against", "plan")}
    return Asked(
        **named,
        task=arguments.task or "auto",
        output=arguments.output or "auto",
        classes=arguments.model_classes and [spelt_as(label, found) for label in arguments.model_classes],
        parameters=parameters
        | {name: value for name, value in (options | {"old_model": old_model}).items() if value is not None},
    )


def _by_surrogate(arguments: argparse.Namespace, call: Any) -> "Table":
    """The surrogate reads the file by its own record, and the model gets the same columns as they are written."""
    import numpy as np

    from riskcert.cli.data import TrainingData, read_as_before, read_for_model, reading_for
    from riskcert.io.archive import load
    from riskcert.io.model_files import check_cells
    from riskcert.io.sources import Dataset
    from riskcert.io.sources.dataset import AS_WRITTEN, CLEANED
    from riskcert.workflows.surrogate import surrogate_table

    surrogate, options = load(arguments.surrogate), read_options(arguments)
    task = surrogate.certificate_.task
    reading = dict(surrogate.certificate_.reading or reading_for(task.layout))

    def read(cells: str) -> Dataset:
        return read_as_before(arguments.data, reading | {"cells": cells}, options, labelled=False)

    own = read_for_model(arguments.data, task, reading, options, labelled=False)
    try:
        rows = read(arguments.cells or AS_WRITTEN)
    except RiskcertError as error:
        raise RiskcertError(f"{error} If the model takes it without its unit, give --cells cleaned.") from None
    check_cells(call, rows, None if arguments.cells else lambda: read(CLEANED))
    data = TrainingData(rows.X, None, None, False, reading | {"cells": arguments.cells or AS_WRITTEN})
    asked = _asked(arguments, data, task.labels if task.is_classification else np.zeros(1))
    return surrogate_table(call, surrogate, rows.X, replace(asked, subgroups=None), surrogate_rows=own.X)
