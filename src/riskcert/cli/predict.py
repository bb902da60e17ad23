"""`riskcert predict`: one prediction for each row of a file, as CSV."""

import argparse
import json
from dataclasses import replace
from typing import Any

from riskcert.cli.flags import (
    ALLOW_PICKLE,
    ARCHIVE,
    MODEL_AGAIN,
    NO_LIMITS,
    Purpose,
    add_flags,
    flag,
    under,
)
from riskcert.cli.output import note, print_data
from riskcert.cli.reading import READING_FLAGS, read_options
from riskcert.errors import RiskcertError


def configure(parser: argparse.ArgumentParser) -> None:
    add_flags(
        parser,
        ARCHIVE,
        flag("data DATA", "the rows to predict, whose columns are matched by name"),
        flag("--out CSV", "write the predictions to this file (default: standard output)"),
        flag("--probabilities", "add a column with the probability of each class"),
        *under(
            Purpose.OUTPUT,
            flag("--no-escape", "write a label such as =A1 without the apostrophe that stops spreadsheets running it"),
        ),
        MODEL_AGAIN,
        ALLOW_PICKLE,
        NO_LIMITS,
        *READING_FLAGS,
    )


def run(arguments: argparse.Namespace) -> int:
    from riskcert.cli.data import check_output, read_for_model, reading_of, rows_to_predict
    from riskcert.data.text_columns import text_columns_of
    from riskcert.estimators.finished_recipe import is_finished
    from riskcert.io.archive import load
    from riskcert.io.atomic import write_text
    from riskcert.io.csv_output import csv_text
    from riskcert.io.model_files import open_model_file
    from riskcert.io.sources.predictions import labels_as_typed, unseen_value_notes

    check_output(arguments.out, arguments.file, arguments.data)
    code = (
        {"estimator": open_model_file(arguments.model, allow_pickle=arguments.allow_pickle)} if arguments.model else {}
    )
    model = load(arguments.file, limits=not arguments.no_limits, **code)
    if arguments.probabilities and not hasattr(model, "predict_proba"):
        raise RiskcertError("This model gives no probabilities. Leave out --probabilities.")
    task, reading = model.certificate_.task, model.certificate_.reading
    if is_finished(model.certificate_.recipe) and task.text_columns is None:
        reading = reading_of(model.certificate_)
    elif task.text_columns is None and hasattr(model, "fitted_") and len(rows := model.fitted_.kept.data_rows):
        task = replace(task, text_columns=text_columns_of(rows.X, task.layout))  # an older archive has no such record
    dataset = read_for_model(
        arguments.data,
        task,
        reading,
        read_options(arguments),
        labelled=False,
        rules=2 if model.certificate_.rules.named_metrics else 1,
    )
    dataset = replace(dataset, X=rows_to_predict(model, arguments.data, dataset, arguments, labelled=False))
    columns: dict[str, Any] = {} if dataset.files is None else {"file": dataset.files}
    for sentence in unseen_value_notes(_known_values(model), dataset.X):
        note(sentence)
    predictions = model.predict(dataset.X)
    columns["prediction"] = labels_as_typed(reading, predictions) if task.is_classification else predictions
    if model.fitted_.decision.least_confidence is not None:
        columns["declined"] = [int(prediction is None) for prediction in predictions]
    if hasattr(model, "predict_interval"):
        columns["lower"], columns["upper"] = model.predict_interval(dataset.X).T
    if hasattr(model, "predict_set"):  # as JSON lists, since a label may hold any separator
        labels, sets = labels_as_typed(reading, task.labels), model.predict_set(dataset.X)
        columns["set"] = [json.dumps(labels[members].tolist(), ensure_ascii=False) for members in sets]
    if arguments.probabilities:
        names = [f"probability_{label}" for label in labels_as_typed(reading, task.labels).tolist()]
        columns |= dict(zip(names, model.predict_proba(dataset.X).T, strict=True))
    text = csv_text(columns, escape_formulas=not arguments.no_escape)
    if arguments.out:
        write_text(arguments.out, text)
        note(f"Wrote {dataset.X.shape[0]:,} predictions to {arguments.out}.")
    else:
        print_data(text)
    return 0


def _known_values(model: Any) -> dict[Any, Any]:
    """The values of each text column that the model was trained on, from its rows or else from itself."""
    from riskcert.data.columns import plain_column

    columns, kept = model.certificate_.task.layout.columns, model.fitted_.kept
    known = {columns[at].name: values for at, values in model.predictor_.known_values().items() if at < len(columns)}
    texts = [at for at, column in enumerate(columns) if column.kind == "text"]
    if texts and len(rows := kept.setup.prior + kept.picked):
        known |= {columns[at].name: set(plain_column(rows.X, at).tolist()) for at in texts}
    return known
