"""`riskcert monitor`: count labelled batches against a certificate's claims."""

import argparse
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING, Any

from riskcert.cli import flags
from riskcert.cli.flags import Purpose, add_flags, flag, under
from riskcert.cli.output import note, print_json, say
from riskcert.cli.reading import READING_FLAGS, read_options
from riskcert.errors import RiskcertError

if TYPE_CHECKING:
    from riskcert.workflows.monitor import Monitor


def configure(parser: argparse.ArgumentParser) -> None:
    add_flags(
        parser,
        flags.ARCHIVE,
        flag("batches BATCH", "files of new labelled rows, oldest first; with none, the state is shown", nargs="*"),
        flag("--state FILE", "keep the record in this file, so that evidence adds up over runs"),
        flag("--alpha A", "the chance of ever raising a false alarm (default: the state's, or 0.01)", type=float),
        flag("--plot FILE", "draw the record in this file, which ends in .svg, .png or .pdf"),
        *under(
            Purpose.SAMPLING,
            flag("--independent", "a batch's rows are independent draws as they stand, so count copies too"),
        ),
        flags.MODEL_AGAIN,
        flags.AGAINST_AGAIN,
        flags.JSON,
        flags.ALLOW_PICKLE,
        flags.SCHEDULER,
        flags.NO_LIMITS,
        *READING_FLAGS,
    )


def run(arguments: argparse.Namespace) -> int:
    from riskcert.cli.data import check_plot, save_plot
    from riskcert.report.monitoring import monitor_json, monitor_summary
    from riskcert.workflows.monitor import monitor
    from riskcert.workflows.monitoring.state import read_state

    check_plot(arguments.plot, arguments.file, arguments.state, *arguments.batches, flag="--plot")
    stored = read_state(Path(arguments.state)) if arguments.state else None
    if not arguments.batches and stored is None:
        raise RiskcertError("There is nothing to show. Give a file of labelled rows, or a --state that exists.")
    alpha = arguments.alpha if arguments.alpha is not None else stored.alpha if stored else 0.01
    watch = monitor(_model(arguments), alpha, state=arguments.state or None)
    # A batch of several models' evaluation logs is one log of each, in the certificate's order.
    source = (watch.certificate.is_about_values and watch.certificate.recipe["parameters"]["source"]) or {}
    size = max(1, len(source.get("files", ())) - len(source.get("old", ())))
    for start in range(0, len(arguments.batches), size):
        _count(watch, arguments.batches[start : start + size], arguments)
    if arguments.json:
        print_json(monitor_json(watch))
    else:
        say(monitor_summary(watch))
    if arguments.plot:
        from riskcert.report.monitor_plot import plot_monitor

        save_plot(plot_monitor(watch), arguments.plot)
    if not arguments.state:
        note("This run's record is not kept. Give --state FILE, so that α holds over all runs and evidence adds up.")
    return int(watch.alarm)


def _model(arguments: argparse.Namespace) -> Any:
    from riskcert.cli.data import given_model
    from riskcert.io.archive import read_archive
    from riskcert.io.archive.loading import restored

    archive = read_archive(arguments.file)
    if archive.certificate.is_about_values:
        archive.check_unaltered()
        return archive.certificate
    return restored(archive, limits=not arguments.no_limits, code=given_model(arguments))


def _count(watch: "Monitor", paths: list[str], arguments: argparse.Namespace) -> None:
    from riskcert.cli.values import read_as_issued

    if watch.certificate.is_about_values:
        given = read_as_issued(watch.certificate, paths, arguments)[0]
        given["X"] = given.pop("values")
    else:
        given = _labelled_rows(watch, paths[0], arguments)
    # A name alone would not do: new labels often arrive under the same one.
    path = Path(paths[0])
    identifier = f"{path.resolve()} {path.stat().st_mtime_ns}"
    try:
        watch.update(**given, independent=arguments.independent, name=path.name, identifier=identifier)
    except RiskcertError as error:
        raise RiskcertError(f"{path}: {error}") from None


def _labelled_rows(watch: "Monitor", path: str, arguments: argparse.Namespace) -> dict[str, Any]:
    from riskcert.cli.data import certified_rows, rows_to_predict, with_known_labels
    from riskcert.cli.old_model import recorded_old_model
    from riskcert.cli.sampling import observe_again_arguments
    from riskcert.report.models import compares_with_column

    certificate, against = watch.certificate, None
    options = replace(read_options(arguments), in_pieces=True)
    rows = with_known_labels(certified_rows(path, certificate, options), certificate.task, path)
    is_column = compares_with_column(certificate.recipe)
    if any(one.claim.metric == "difference" for one in watch.claims) and (arguments.against or is_column):
        against, other = recorded_old_model(certificate, path, rows, arguments, arguments.cells or "as-written")
        if other:
            raise RiskcertError(f"{other} Give that one.")
    X = rows_to_predict(watch.model, path, rows, arguments, labelled=True)
    return {"X": X, "y": rows.y, "subgroups": rows.side, "against": against, **observe_again_arguments(rows)}
