"""`riskcert fit`: train on a data file, certify, and save."""

import argparse
import contextlib
import dataclasses
from typing import TYPE_CHECKING, Any

from riskcert.cli.gate import add_result_arguments, certificate_json, check_requirement, meets_requirement
from riskcert.cli.output import note, print_json, say
from riskcert.cli.reading import add_reading_arguments, read_options
from riskcert.cli.recipe import add_recipe_arguments, estimator_for, request_for

if TYPE_CHECKING:
    from riskcert.cli.data import TrainingData
    from riskcert.io.sources import Dataset
    from riskcert.protocol.task import Task


def configure(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    add("data", metavar="DATA", help="a table, an npz file, or a folder of IDX files, images or Parquet parts")
    add("--out", metavar="FILE", help="where to save the model and its certificate; it holds training rows")
    add("--test", metavar="DATA", help="other labelled rows on which to measure the loss")
    add("--holdout", action="store_true", help="also train an 80/20 hold-out, and show it for comparison")
    add("--journal", metavar="FILE", help="note each step here, and resume from it if it exists")
    add("--out-of-core", action="store_true", help="keep Parquet data on disk")
    add("--scheduler", metavar="ADDRESS", help="score on this Dask cluster")
    add_result_arguments(parser)
    add_reading_arguments(parser, task=True)
    add_recipe_arguments(parser)


def run(arguments: argparse.Namespace) -> int:
    from riskcert.cli.data import check_output, read_training_data
    from riskcert.io.archive import save
    from riskcert.protocol.statement import amount
    from riskcert.report.terminal import rules_of, summary
    from riskcert.workflows.holdout import holdout_of

    check_output(arguments.out, arguments.data, arguments.test, arguments.journal)
    data = read_training_data(arguments, out_of_core=arguments.out_of_core)
    request = request_for(arguments, data.X, data.y, images=data.images)
    model = estimator_for(arguments, request)
    check_requirement(arguments, is_rate=getattr(model, "loss", "zero_one") in ("zero_one", "tolerance"))
    test = _test_set(arguments, data, request.task)
    rival = holdout_of(model) if arguments.holdout else None

    _fit(model, data, arguments.scheduler, arguments.journal)
    notes = (*model.certificate_.notes, *data.warnings)
    certificate = model.certificate_ = dataclasses.replace(model.certificate_, reading=data.reading, notes=notes)
    if arguments.out:
        save(model, arguments.out)
    note(f"Saved {arguments.out}." if arguments.out else "The model is not saved; --out FILE keeps it.")

    result, lines = certificate_json(arguments, certificate), []
    if test is not None:
        result["test_loss"] = model.measured_loss(test.X, test.y)
        lines.append(("Test", f"{amount(result['test_loss'], certificate.claims[0].is_rate)} on {len(test.X):,} rows"))
    if rival is not None:
        _fit(rival, data, arguments.scheduler, None)
        result["holdout_bound"] = rival.certificate_.bound
    if arguments.json:
        print_json(result | ({"rules": rules} if (rules := rules_of(model)) else {}))
    else:
        say(summary(model, lines, rival.certificate_ if rival is not None else None))
    return 0 if meets_requirement(arguments, certificate) else 1


def _fit(model: Any, data: "TrainingData", scheduler: str | None, journal: str | None) -> None:
    from riskcert.report.progress import progress_bar
    from riskcert.workflows.cluster import cluster_scoring

    with cluster_scoring(scheduler) if scheduler else contextlib.nullcontext(map) as chunk_map, progress_bar() as show:
        model.fit(data.X, data.y, groups=data.groups, progress=show, journal=journal, chunk_map=chunk_map)


def _test_set(arguments: argparse.Namespace, data: "TrainingData", task: "Task") -> "Dataset | None":
    """Read before training, so that a fault in it costs no time."""
    from riskcert.cli.data import read_for_model, with_known_labels
    from riskcert.io.sources import ReadOptions

    if arguments.test is None:
        return None if data.test is None else with_known_labels(data.test, task, arguments.data)
    given = read_options(arguments)
    options = ReadOptions(decimal=given.decimal, encoding=given.encoding, date_format=given.date_format)
    test = read_for_model(arguments.test, task, data.reading, options, labelled=True)
    return test if test.test is None else with_known_labels(test.test, task, arguments.test)
