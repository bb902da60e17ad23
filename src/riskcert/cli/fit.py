"""`riskcert fit`: train on a data file, certify, and save."""

import argparse
import contextlib
from typing import TYPE_CHECKING, Any

from riskcert.cli.gate import add_result_arguments, certificate_json, check_requirement, meets_requirement
from riskcert.cli.output import note, print_json, say
from riskcert.cli.reading import add_reading_arguments
from riskcert.cli.recipe import add_recipe_arguments, estimator_for, request_for

if TYPE_CHECKING:
    from riskcert.cli.data import TrainingData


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
    from riskcert.cli.data import check_output, read_test_set, read_training_data
    from riskcert.io.archive import save
    from riskcert.report.terminal import rules_of, summary
    from riskcert.report.wording import amount
    from riskcert.workflows.holdout import holdout_of

    check_output(arguments.out, arguments.data, arguments.test, arguments.journal)
    data = read_training_data(arguments, out_of_core=arguments.out_of_core)
    request = request_for(arguments, data.X, data.y, images=data.images)
    model = estimator_for(arguments, request)
    check_requirement(arguments, is_rate=getattr(model, "loss", "zero_one") in ("zero_one", "tolerance"))
    test = read_test_set(arguments, data, request.task)
    rival = holdout_of(model) if arguments.holdout else None

    _fit(model, data, arguments.scheduler, arguments.journal)
    certificate = model.certificate_ = data.recorded_in(model.certificate_)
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
