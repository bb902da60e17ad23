"""`riskcert predict`: one prediction for each row of a file, as CSV."""

import argparse
import contextlib
import json
import re
from dataclasses import replace
from functools import partial
from typing import Any

from riskcert.cli import flags
from riskcert.cli.flags import Purpose, add_flags, flag, under
from riskcert.cli.output import note, print_data
from riskcert.cli.reading import READING_FLAGS, read_options
from riskcert.errors import RiskcertError


def configure(parser: argparse.ArgumentParser) -> None:
    add_flags(
        parser,
        flags.ARCHIVE,
        flag("data DATA", "the rows to predict, whose columns are matched by name"),
        flag("--out CSV", "write the predictions to this file (default: standard output)"),
        flag("--probabilities", "add a column with the probability of each class"),
        *under(
            Purpose.OUTPUT,
            flag("--no-escape", "write a label such as =A1 without the apostrophe that stops spreadsheets running it"),
        ),
        flags.MODEL_AGAIN,
        flags.ALLOW_PICKLE,
        flags.SCHEDULER,
        flags.NO_LIMITS,
        *READING_FLAGS,
    )


def run(arguments: argparse.Namespace) -> int:
    from riskcert.cli.data import check_output, given_model
    from riskcert.data.passes import mapped
    from riskcert.io.archive import load
    from riskcert.io.atomic import replacing
    from riskcert.io.sources.read import large_table_pieces

    check_output(arguments.out, arguments.file, arguments.data)
    model = load(arguments.file, limits=not arguments.no_limits, **given_model(arguments))
    if arguments.probabilities and not hasattr(model, "predict_proba"):
        raise RiskcertError("This model gives no probabilities. Leave out --probabilities.")
    pieces = large_table_pieces(arguments.data, read_options(arguments)) or [arguments.data]
    task = partial(_predicted, model, arguments, _known_values(model))
    results = mapped(task, enumerate(pieces), len(pieces), "Predicting") if pieces[1:] else [task((0, pieces[0]))]
    rows, said = 0, set()
    with replacing(arguments.out) if arguments.out else contextlib.nullcontext() as file:
        for text, count, notes in results:
            for sentence in notes:  # a note that differs from an earlier one only in its counts is left out
                if len(pieces) == 1 or re.sub(r"[\d,]+", "", sentence) not in said:
                    said.add(re.sub(r"[\d,]+", "", sentence))
                    note(sentence if len(pieces) == 1 else f"Rows {rows + 1:,} to {rows + count:,}: {sentence}")
            rows += count
            file.write(text.encode()) if file else print_data(text)
    if arguments.out:
        note(f"Wrote {rows:,} predictions to {arguments.out}.")
    return 0


def _predicted(
    model: Any, arguments: argparse.Namespace, known: dict[Any, Any], piece: tuple[int, Any]
) -> tuple[str, int, list[str]]:
    """The lines of CSV for a file or a numbered piece of one, their number, and notes. Only the first has a header."""
    from riskcert.cli.data import read_for_model, reading_of, reading_rules, rows_to_predict
    from riskcert.data.text_columns import text_columns_of
    from riskcert.estimators.finished_recipe import is_finished
    from riskcert.io.csv_output import csv_text
    from riskcert.io.sources.predictions import labels_as_typed, unseen_value_notes

    (number, path), task, reading = piece, model.certificate_.task, model.certificate_.reading
    if is_finished(model.certificate_.recipe) and task.text_columns is None:
        reading = reading_of(model.certificate_)
    elif task.text_columns is None and hasattr(model, "fitted_") and len(rows := model.fitted_.kept.data_rows):
        task = replace(task, text_columns=text_columns_of(rows.X, task.layout))  # an older archive has no such record
    rules = reading_rules(model.certificate_)
    dataset = read_for_model(path, task, reading, read_options(arguments), labelled=False, rules=rules)
    X = rows_to_predict(model, path, dataset, arguments, labelled=False)
    columns: dict[str, Any] = {} if dataset.files is None else {"file": dataset.files}
    notes = [*(() if isinstance(path, str) else dataset.notes), *unseen_value_notes(known, X)]
    predictions = model.predict(X)
    columns["prediction"] = labels_as_typed(reading, predictions) if task.is_classification else predictions
    if model.fitted_.decision.least_confidence is not None:
        columns["declined"] = [int(prediction is None) for prediction in predictions]
    if hasattr(model, "predict_interval"):
        columns["lower"], columns["upper"] = model.predict_interval(X).T
    if hasattr(model, "predict_set"):  # as JSON lists, since a label may hold any separator
        labels, sets = labels_as_typed(reading, task.labels), model.predict_set(X)
        columns["set"] = [json.dumps(labels[members].tolist(), ensure_ascii=False) for members in sets]
    if arguments.probabilities:
        names = [f"probability_{label}" for label in labels_as_typed(reading, task.labels).tolist()]
        columns |= dict(zip(names, model.predict_proba(X).T, strict=True))
    return csv_text(columns, escape_formulas=not arguments.no_escape, header=not number), len(predictions), notes


def _known_values(model: Any) -> dict[Any, Any]:
    """The values of each text column that the model was trained on, from its rows or else from itself."""
    from riskcert.data.columns import plain_column

    columns, kept = model.certificate_.task.layout.columns, model.fitted_.kept
    known = {columns[at].name: values for at, values in model.predictor_.known_values().items() if at < len(columns)}
    texts = [at for at, column in enumerate(columns) if column.kind == "text"]
    if texts and len(rows := kept.setup.prior + kept.picked):
        known |= {columns[at].name: set(plain_column(rows.X, at).tolist()) for at in texts}
    return known
