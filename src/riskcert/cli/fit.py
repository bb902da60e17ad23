"""`riskcert fit`: train on a data file, certify, and save."""

import argparse
import contextlib
from typing import TYPE_CHECKING, Any

from riskcert.cli import flags
from riskcert.cli.claims import CLAIM_FLAGS
from riskcert.cli.flags import Purpose, add_flags, flag, under
from riskcert.cli.gate import RESULT_FLAGS
from riskcert.cli.reading import FIRST_READING_FLAGS
from riskcert.cli.recipe import RECIPE_FLAGS, estimator_for, request_for
from riskcert.errors import RiskcertError

if TYPE_CHECKING:
    from riskcert.cli.job import Job


def configure(parser: argparse.ArgumentParser) -> None:
    add_flags(
        parser,
        flags.TRAINING_DATA,
        flag("--out FILE", "where to save the model and its certificate"),
        *FIRST_READING_FLAGS,
        *RECIPE_FLAGS,
        *CLAIM_FLAGS,
        *RESULT_FLAGS,
        *under(
            Purpose.DECISIONS,
            flag(
                "--interval-width",
                "with --interval: give all rows one width, or learn a width for each",
                choices=["constant", "varying"],
            ),
        ),
        *under(
            Purpose.TRAINING,
            flag("--unlabelled DATA", "train on every row, and certify by these other rows, which need no labels"),
        ),
        flags.TEST,
        *under(Purpose.TESTING, flag("--holdout", "also train on an 80/20 split, and show its bound for comparison")),
        *under(
            Purpose.RUNNING, flag("--journal FILE", "record each step in this file, and resume from it if it exists")
        ),
        flags.KEEP_ROWS,
        flags.OUT_OF_CORE,
        flags.SCHEDULER,
        first=("--target", "--drop", "--group", "--delta", "--require"),
    )


def prepare(arguments: argparse.Namespace) -> "Job":
    from riskcert.cli.job import Job, read_with_side_columns

    data = read_with_side_columns(arguments, out_of_core=arguments.out_of_core)
    return Job.of(arguments, estimator_for(arguments, request_for(arguments, data.X, data.y, images=data.images)), data)


def run(arguments: argparse.Namespace) -> int:
    from sklearn.base import is_classifier

    from riskcert.cli.data import check_output, read_test_set
    from riskcert.cli.job import Job, conclude, keep
    from riskcert.data.inputs import task_of
    from riskcert.report.phrases import amount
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
