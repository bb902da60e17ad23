"""`riskcert fit`: train on a data file, certify, and save."""

import argparse
import contextlib
from typing import TYPE_CHECKING, Any

from riskcert.cli.claims import add_claim_arguments
from riskcert.cli.gate import add_result_arguments
from riskcert.cli.reading import add_reading_arguments
from riskcert.cli.recipe import add_recipe_arguments, estimator_for, request_for
from riskcert.errors import RiskcertError

if TYPE_CHECKING:
    from riskcert.cli.job import Job


def configure(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    add("data", metavar="DATA", help="a table, an npz file, or a folder of IDX files, images or Parquet parts")
    add("--out", metavar="FILE", help="where to save the model and its certificate")
    add("--keep-rows", action="store_true", help="also save the prior rows and the picks, which a report then shows")
    add("--test", metavar="DATA", help="other labelled rows on which to measure the loss")
    add("--holdout", action="store_true", help="also train an 80/20 hold-out, and show it for comparison")
    add("--journal", metavar="FILE", help="note each step here, and resume from it if it exists")
    add(
        "--interval-width",
        choices=["constant", "varying"],
        help="for --interval: one width, or one learnt for each row",
    )
    add(
        "--unlabelled",
        metavar="DATA",
        help="ship a model of every row, certified by these other rows, which need no labels",
    )
    add("--out-of-core", action="store_true", help="keep Parquet data on disk")
    add("--scheduler", metavar="ADDRESS", help="score on this Dask cluster")
    add_result_arguments(parser)
    add_recipe_arguments(parser)
    add_claim_arguments(parser)
    add_reading_arguments(parser, task=True)


def prepare(arguments: argparse.Namespace) -> "Job":
    from riskcert.cli.job import Job, read_with_side_columns

    data = read_with_side_columns(arguments, out_of_core=arguments.out_of_core)
    return Job.of(arguments, estimator_for(arguments, request_for(arguments, data.X, data.y, images=data.images)), data)


def run(arguments: argparse.Namespace) -> int:
    from sklearn.base import is_classifier

    from riskcert.cli.data import check_output, read_test_set
    from riskcert.cli.job import Job, conclude, keep
    from riskcert.data.inputs import task_of
    from riskcert.report.wording import amount
    from riskcert.workflows.contradiction import with_test_set
    from riskcert.workflows.holdout import holdout_of

    check_output(
        arguments.out,
        arguments.data,
        arguments.test,
        arguments.journal,
        arguments.plan,
        arguments.against,
        arguments.unlabelled,
    )
    if arguments.holdout and arguments.time:
        raise RiskcertError("With --time the certificate is already a hold-out. Leave out --holdout.")
    job = prepare(arguments)
    model, data = job.model, job.data
    task = task_of(data.X, data.y, classification=is_classifier(model))
    test = read_test_set(arguments, data, task)
    rival = Job(holdout_of(model), data, dict(data.sampling)) if arguments.holdout else None
    if rival is not None and arguments.prevalence is not None and hasattr(model, "positive"):
        rival.model.set_params(positive=model.positive)
    if arguments.unlabelled:
        from riskcert.cli.data import read_for_model
        from riskcert.cli.reading import read_options
        from riskcert.workflows.surrogate import fit_on_all_rows

        others = read_for_model(arguments.unlabelled, task, data.reading, read_options(arguments), labelled=False)
        model = fit_on_all_rows(model, data.X, data.y, others.X, **job.options, journal=arguments.journal)
    else:
        _fit(job, arguments.scheduler, arguments.journal)
    keep(arguments, model)

    extra: dict[str, Any] = {}
    lines = []
    if test is not None:
        extra["test_loss"], loss = model.measured_loss(test.X, test.y), model.fitted_.loss
        found = f"{amount(extra['test_loss'], loss.binary)} on {len(test.X):,} rows ({loss.words.partition(' (')[0]})"
        model.certificate_ = with_test_set(model, test.X, test.y, test.groups)  # only shown; the archive is written
        if any("test" in claim.details for claim in model.certificate_.claims):
            found += ". It clearly contradicts the certificate, so these rows differ from the certified ones."
        lines.append(("Test", found))
    if rival is not None:
        _fit(rival, arguments.scheduler, None)
        extra["holdout_bound"] = rival.model.certificate_.bound
    return conclude(arguments, model, extra, lines, None if rival is None else rival.model.certificate_)


def _fit(job: "Job", scheduler: str | None, journal: str | None) -> None:
    from riskcert.report.progress import progress_bar
    from riskcert.workflows.cluster import cluster_scoring

    with cluster_scoring(scheduler) if scheduler else contextlib.nullcontext(map) as chunk_map, progress_bar() as show:
        job.fit(progress=show, journal=journal, chunk_map=chunk_map)
