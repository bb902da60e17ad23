"""`riskcert certify` and `riskcert verify`, for columns of values and for evaluation logs."""

import argparse
from dataclasses import replace
from itertools import islice
from pathlib import Path
from typing import TYPE_CHECKING, Any

from riskcert.cli import sampling
from riskcert.cli.claims import declarations_of
from riskcert.cli.flags import Purpose, flag, given_flags, under
from riskcert.cli.gate import requirements_of
from riskcert.cli.output import note
from riskcert.cli.reading import read_options
from riskcert.errors import RiskcertError

if TYPE_CHECKING:
    from riskcert.io.archive import Archive
    from riskcert.io.logs import EvaluationLog
    from riskcert.io.sources import Dataset
    from riskcert.protocol.certificate import Certificate
    from riskcert.workflows.verify import Verification

OWN_FLAGS = ("value", "range", "lower_is_better", "judge", "quantile", "more")
_FOR_MODELS = (
    "model", "predictions", "scores", "surrogate", "output", "model_classes", "against_classes", "cells",
    "target", "classes", "task", "loss", "target_range", "tolerance", "per_class", "positive", "prevalence",
    "threshold", "abstain", "interval", "sets", "label_map",
)  # fmt: skip
_FOR_TABLES = ("judge", "weight", "strata", "time", "since", "skip_rows", "skip_lines")
_KEYWORDS = {"range": "value_range", "claim": "claims", "seed": "random_state"}
_PASSED_ON = (*_KEYWORDS, "lower_is_better", "quantile", "delta", "grid_size", "gap", "two_sided")


VALUE_FLAGS = under(
    Purpose.VALUES,
    flag("more LOG", "if DATA is an evaluation log: the logs of other models", nargs="*", default=[]),
    flag("--value COL...", "certify the mean of this column (give one for each model), or of this scorer in a log"),
    flag("--range LO HI", "the range of the values, known before seeing the data (default 0 1)", type=float),
    flag("--lower-is-better", "certify an upper limit, as for a cost, in place of a lower one", default=None),
    flag("--quantile P", "certify this quantile, such as 0.95, in place of the mean", type=float),
    flag("--judge COL", "a judge's estimate for every row, where --value has the true value for a random few"),
)


def is_about_values(arguments: argparse.Namespace) -> bool:
    """Without a model, predictions or scores, DATA can only be values or a log."""
    return bool(given_flags(arguments, OWN_FLAGS)) or not given_flags(
        arguments, ("model", "predictions", "scores", "surrogate", "target")
    )


def check_flags(arguments: argparse.Namespace) -> None:
    if refused := given_flags(arguments, _FOR_MODELS):
        raise RiskcertError(
            f"{refused[0]} is for a model or its predictions, in one file. It does not go with several files, --value, "
            "--range, --lower-is-better, --quantile, --judge or an evaluation log. Leave out one or the other."
        )


def issue(arguments: argparse.Namespace) -> "Certificate":
    from riskcert.protocol.plan import Plan
    from riskcert.workflows.values import certify_values

    check_flags(arguments)
    options = {
        _KEYWORDS.get(name, name): value for name in _PASSED_ON if (value := getattr(arguments, name)) is not None
    }
    options |= {"random_state": None} if arguments.seed == "fresh" else {}
    logs = _read_logs([arguments.data, *arguments.more])
    given, reading = (_of_logs(arguments, logs), None) if logs else _of_table(arguments)
    plan = Plan(requirements_of(arguments), declarations_of(arguments), reading, getattr(arguments, "lodged", None))
    return certify_values(plan=plan, **given | options)


def _of_table(arguments: argparse.Namespace) -> tuple[dict[str, Any], dict[str, Any]]:
    """The arguments of `certify_values` that come from a table, and the record of how it was read."""
    from riskcert.io.sources import check_reading_size, read_dataset
    from riskcert.workflows.values import Source

    if not Path(arguments.data).exists():
        raise RiskcertError(f"There is no file {arguments.data}. Check the path.")
    if not arguments.value:
        raise RiskcertError(
            f"{arguments.data} is no evaluation log that riskcert knows. For a table, give --value COL, --model FILE, "
            "--predictions COL or --scores COL."
        )
    flags = {name: getattr(arguments, name) for name in ("value", "against", "judge", "by")}
    columns = [*arguments.value, *filter(None, (arguments.against, arguments.judge))]
    if twice := [name for name in columns if columns.count(name) > 1]:
        raise RiskcertError(
            f"--value, --against and --judge must name different columns, but {twice[0]!r} is repeated."
        )
    options = replace(read_options(arguments), features=columns, side=arguments.by or (), labelled=False)
    options = replace(options, number=(*options.number, *columns), in_pieces=True)
    dataset = read_dataset(arguments.data, sampling.with_sampling_columns(options, arguments))
    dataset, drawn = sampling.observe_arguments(arguments, dataset)
    check_reading_size(dataset.reading)
    given = _columns_of(dataset, flags)
    subject = next(iter(given["values"])) if len(arguments.value) == 1 else None
    source = Source(flags, subject, old_model=arguments.against and f"the column {arguments.against}")
    return given | drawn | {"source": source}, dataset.reading | {"file": Path(arguments.data).name}


def _columns_of(dataset: "Dataset", flags: dict[str, Any]) -> dict[str, Any]:
    for sentence in dataset.notes:
        note(sentence)
    columns: Any = iter(dataset.X)
    values = {column.name: column for column in islice(columns, len(flags["value"]))}
    others = {name: next(columns) for name in ("against", "judge") if flags[name]}
    return {"values": values, **others, "by": {name: dataset.side[name] for name in flags["by"] or ()} or None}


def _read_logs(paths: list[str]) -> dict[str, "EvaluationLog"]:
    """By the name of each one's file, or of its model where a file holds several. None if the one file is a table."""
    from riskcert.io.logs import read_logs

    names, logs = [Path(path).name for path in paths], dict[str, Any]()
    for path, name in zip(paths, names if len(set(names)) == len(names) else paths, strict=True):
        if not (found := read_logs(path)) and len(paths) > 1:
            raise RiskcertError(f"{path} is no evaluation log. Only logs can be given together; check the path.")
        for log in found:
            label = name if len(found) == 1 else f"{name}: " * (len(paths) > 1) + log.model
            logs[f"{label} ({len(logs) + 1})" if label in logs else label] = log
    return logs


def _old_log(path: str) -> "EvaluationLog":
    if len(found := list(_read_logs([path]).values())) != 1:
        raise RiskcertError(f"--against {path} must be an evaluation log of one model. Check the path.")
    return found[0]


def _of_logs(arguments: argparse.Namespace, logs: dict[str, "EvaluationLog"]) -> dict[str, Any]:
    from riskcert.workflows import log_tables
    from riskcert.workflows.values import Source

    if refused := given_flags(arguments, _FOR_TABLES):
        raise RiskcertError(
            f"{refused[0]} is for a table, and this is an evaluation log. Save its scores as a table first."
        )
    old = {f"{Path(arguments.against).name} (old)": _old_log(arguments.against)} if arguments.against else {}
    scorers, lower = log_tables.chosen_scorers(logs | old, arguments.value, arguments.lower_is_better)
    flags = {name: getattr(arguments, name) for name in ("by", "group", "independent")}
    flags |= {"value": scorers, "logs": list(logs), "old": list(old)}
    flags["files"] = [Path(path).name for path in (arguments.data, *arguments.more, *filter(None, [arguments.against]))]
    given, notes = log_tables.arguments(logs, old, flags)
    source = Source(
        flags, scorers[0], len(scorers) == 1, arguments.against and Path(arguments.against).name,
        log_tables.assumptions(logs | old), notes,
    )  # fmt: skip
    drawn = {"max_group_size": arguments.max_group_size, "independent": arguments.independent}
    return given | drawn | {"source": source, "lower_is_better": lower}


def sort_out_files(arguments: argparse.Namespace) -> None:
    """`verify --data` takes all the files that follow it, the archive too if that comes last."""
    if arguments.file is None and len(arguments.data) < 2:
        raise RiskcertError("Name the archive to check: riskcert verify FILE --data DATA.")
    arguments.file = arguments.file or arguments.data.pop()
    arguments.data, *arguments.more = arguments.data


def read_as_issued(
    certificate: "Certificate", paths: list[str], arguments: argparse.Namespace
) -> tuple[dict[str, Any], dict[str, "EvaluationLog"]]:
    """The arguments of `certify_values` from a table or from logs, read as the certificate's were; and the logs."""
    from riskcert.io.sources import read_like
    from riskcert.workflows import log_tables

    if (flags := certificate.recipe["parameters"].get("source")) is None:
        raise RiskcertError(
            "This certificate was issued from Python, so it names no columns. Pass the values there, to "
            "riskcert.verify(path, values) or to a monitor."
        )
    if certificate.reading is not None:
        options = replace(read_options(arguments), labelled=False, in_pieces=True)
        options = sampling.with_recorded_columns(options, certificate.reading)
        dataset = read_like(paths[0], dict(certificate.reading), options, labelled=True)
        return _columns_of(dataset, flags) | sampling.observe_again_arguments(dataset), {}
    found = _read_logs(paths)
    if len(found) != len(flags["logs"]) or bool(arguments.against) != bool(flags["old"]):
        order = ", ".join(flags["logs"]) + ", and the old log with --against" * bool(flags["old"])
        raise RiskcertError(f"Give the logs as they were given when the certificate was issued: {order}.")
    logs = dict(zip(flags["logs"], found.values(), strict=True))
    old = {name: _old_log(arguments.against) for name in flags["old"]}
    return log_tables.arguments(logs, old, flags)[0], logs | old


def verify(archive: "Archive", arguments: argparse.Namespace) -> "Verification":
    from riskcert.report.remarks import remark_words
    from riskcert.workflows import log_tables
    from riskcert.workflows.values import verify_values

    certificate, settings = archive.certificate, archive.certificate.recipe["parameters"]
    given, logs = read_as_issued(certificate, [arguments.data, *arguments.more], arguments)
    # The issuer may have had the results file that shows a samples file to be whole, and the auditor may not.
    assumed = [one for one in log_tables.assumptions(logs) if one not in certificate.assumption_codes] if logs else []
    warnings = [f"Not checked: {remark_words(one)}" for one in assumed if one.code == "log_complete"]
    assumed = [one for one in assumed if one.code != "log_complete"]
    if arguments.require and settings["lower_is_better"]:
        warnings.append("The issuer said that lower is better, so a requirement on the values is an upper limit.")
    return verify_values(archive, given, assumed, warnings)
