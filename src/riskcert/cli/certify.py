"""`riskcert certify`: certify a finished model, or its predictions, on rows that it has never seen."""

import argparse
from dataclasses import replace
from typing import TYPE_CHECKING, Any

from riskcert.cli import values
from riskcert.cli.claims import add_claim_arguments, add_loss_arguments, claim_parameters, spelt_as
from riskcert.cli.gate import add_result_arguments
from riskcert.cli.output import note
from riskcert.cli.reading import add_reading_arguments, read_options
from riskcert.cli.recipe import accepted, wants_classes
from riskcert.errors import RiskcertError

if TYPE_CHECKING:
    from riskcert.cli.job import Job


def configure(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    add("data", metavar="DATA", help="labelled rows that the model has never seen; with --surrogate, unlabelled ones")
    add("--model", metavar="FILE", help="an XGBoost, LightGBM, ONNX or skops file")
    add("--predictions", metavar="COL", help="a column of predictions, in place of a model")
    add(
        "--scores",
        metavar="COL",
        nargs="+",
        action="extend",
        help="the positive class's score, or a column for each class",
    )
    add("--output", choices=["labels", "probabilities", "logits", "margins"], help="what the model or --scores gives")
    add("--model-classes", metavar="LABEL", nargs="+", help="the label of each class number or score (default: sorted)")
    add("--allow-pickle", action="store_true", help="open a pickled model, which runs any code that the file holds")
    add("--surrogate", metavar="ARCHIVE", help="a certified model of the same task, to certify --model without labels")
    add("--out", metavar="FILE", help="where to save the certificate, with the model unless that is a pickle")
    add(
        "--keep-rows", action="store_true", help="accepted as for fit; a finished model needs no rows, so none are kept"
    )
    values.add_value_arguments(parser)
    add_result_arguments(parser)
    add_loss_arguments(parser)
    add_claim_arguments(parser)
    add_reading_arguments(parser, task=True)


def run(arguments: argparse.Namespace) -> int:
    if values.is_about_values(arguments):
        return values.run(arguments)
    from riskcert.cli.data import check_output
    from riskcert.cli.job import conclude, keep

    check_output(arguments.out, arguments.data, arguments.model, arguments.surrogate, arguments.plan, arguments.against)
    job = prepare(arguments)
    job.fit()
    keep(arguments, job.model)
    return conclude(arguments, job.model, {}, [])


def prepare(arguments: argparse.Namespace) -> "Job":
    import numpy as np

    from riskcert.cli.job import Job, read_with_side_columns
    from riskcert.data import inputs
    from riskcert.data.layout import Layout
    from riskcert.data.task import Task
    from riskcert.estimators.finished import FinishedClassifier, FinishedRegressor, given_answers
    from riskcert.estimators.interpretation import finished_estimator, predictions_estimator
    from riskcert.io.model_files import open_model_file

    columns = [*filter(None, [arguments.predictions]), *(arguments.scores or ())]
    if bool(columns) == bool(arguments.model) or (arguments.surrogate and columns):
        raise RiskcertError(
            "Give either --model FILE, or --predictions COL, --scores COL or both. --surrogate needs --model."
        )
    if arguments.surrogate:
        return _by_surrogate(arguments)
    if arguments.target is None and columns:
        raise RiskcertError("Name the column of true labels with --target.")
    if columns:
        data = read_with_side_columns(
            arguments, features=columns, label_features=columns[: bool(arguments.predictions)]
        )
    else:
        finished = open_model_file(arguments.model, allow_pickle=arguments.allow_pickle)
        data = read_with_side_columns(arguments, inputs=finished.input_names, finished=finished)
    y = inputs.as_targets(data.y, data.X, classification=None)
    found = inputs.distinct_labels(y) if y.dtype.kind != "f" else []
    classification = (
        bool(arguments.scores)
        or (0 < len(found) <= 2 and not _real(arguments))
        or wants_classes(arguments, y, images=data.images)
    )
    classes = arguments.model_classes and [spelt_as(label, found) for label in arguments.model_classes]
    labels = np.array([*found, *(classes or ())], dtype=y.dtype if y.dtype.kind != "O" else None)
    positive, flags = (
        arguments.positive and spelt_as(arguments.positive, found),
        argparse.Namespace(**vars(arguments) | {"positive": None}),
    )
    task = Task(Layout("array", ()), tuple(labels.tolist()) if classification else None)
    parameters = accepted(
        claim_parameters(flags, task), (FinishedClassifier if classification else FinishedRegressor)(), task, "certify"
    )
    parameters |= {} if positive is None else {"positive": positive}
    if columns:
        X: Any = data.X
        if arguments.predictions and len(columns) == 1 and classification:
            X = _distinct_rows(X)  # its labels are all that is needed here
        answers = given_answers(X, with_scores=bool(arguments.predictions and arguments.scores))
        if (
            arguments.scores
            and len(arguments.scores) == 1
            and positive is None
            and not classes
            and found
            and isinstance(found[0], str)
        ):
            raise RiskcertError(f"Say which of the labels {found[:5]} the scores are for, with --positive.")
        model = predictions_estimator(
            answers,
            bool(arguments.predictions),
            np.array(found, y.dtype) if found and classification else y,
            classification,
            arguments.output or "auto",
            classes,
            parameters,
        )
    else:
        model = finished_estimator(finished, data.X, y, classification, arguments.output or "auto", classes, parameters)
        if (
            classification
            and not classes
            and list(model.estimator.classes) != list(range(len(model.estimator.classes)))
        ):
            note(
                f"The model's classes are taken to be {list(model.estimator.classes)[:10]}, in that order; "
                "--model-classes says otherwise."
            )
    return Job.of(arguments, model, replace(data, y=y))


def _distinct_rows(X: Any) -> Any:
    column = X.to_series()
    few = column.head(10_000).unique()
    return (
        few if len(few) <= 8 and sum((column == label).sum() for label in few) == len(column) else column.unique()
    ).to_frame()


def _real(arguments: argparse.Namespace) -> bool:
    return arguments.task == "regression" or any(
        value is not None for value in (arguments.target_range, arguments.tolerance, arguments.interval)
    )


def _by_surrogate(arguments: argparse.Namespace) -> "Job":
    from riskcert.cli.data import TrainingData, read_for_model
    from riskcert.cli.job import Job
    from riskcert.cli.model_reading import check_same_rows
    from riskcert.io.archive import load
    from riskcert.io.model_files import open_model_file
    from riskcert.workflows.surrogate import by_surrogate

    surrogate, finished = (
        load(arguments.surrogate),
        open_model_file(arguments.model, allow_pickle=arguments.allow_pickle),
    )
    task, reading = surrogate.certificate_.task, surrogate.certificate_.reading
    rows = read_for_model(arguments.data, task, reading, read_options(arguments), labelled=False)
    check_same_rows(finished, arguments.data, read_options(arguments), rows)
    classes = arguments.model_classes and [
        spelt_as(label, list(task.classes or ())) for label in arguments.model_classes
    ]
    parameters = dict(claim_parameters(arguments, task).values())
    model, X, y = by_surrogate(
        finished, surrogate, rows.X, output=arguments.output or "auto", classes=classes, **parameters
    )
    return Job.of(arguments, model, TrainingData(X, y, None, False, reading))
