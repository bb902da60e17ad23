"""`riskcert verify`: check an archive against its data."""

import argparse
import dataclasses
from typing import Any

from riskcert.cli.gate import add_result_arguments, certificate_json, check_requirement, meets_requirement
from riskcert.cli.output import note, print_json, say
from riskcert.cli.reading import add_reading_arguments, read_options


def configure(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    add("file", metavar="FILE", help="the archive written by fit")
    add("--data", metavar="DATA", required=True, help="all the rows that it was fitted on, in the same order")
    add("--no-limits", action="store_true", help="allow a very costly recipe, from a file that you trust")
    add("--delta", metavar="D", type=float, help="exit with status 1 if the certificate's δ is above this")
    add("--loss", metavar="L", help="exit with status 1 if the certificate is about another loss")
    add_result_arguments(parser)
    add_reading_arguments(parser, task=False)


def run(arguments: argparse.Namespace) -> int:
    from riskcert.cli.data import certified_rows
    from riskcert.io.archive import read_archive
    from riskcert.io.sources import check_labels
    from riskcert.workflows.verify import verify_archive

    archive = read_archive(arguments.file)
    certificate, task = archive.certificate, archive.certificate.task
    check_requirement(arguments, is_rate=certificate.claims[0].is_rate)
    # A file that cannot be read is bad input; one that holds other values or labels fails the check.
    X, y, groups = certified_rows(arguments.data, task, certificate.reading, read_options(arguments))

    def data() -> tuple[Any, Any, Any]:
        return X, check_labels(y, task.labels) if task.is_classification else y, groups

    verification = verify_archive(archive, data, limits=not arguments.no_limits, code={})
    if arguments.json:
        levels = [dataclasses.asdict(level) for level in verification.levels]
        verdict = {"ok": verification.ok, "failed": verification.failed, "levels": levels}
        print_json(verdict | certificate_json(arguments, certificate))
    else:
        say(str(verification))
    as_asked = arguments.loss in (None, certificate.loss) and (
        arguments.delta is None or certificate.delta <= arguments.delta
    )
    if not as_asked:
        note(f"The certificate is about the loss {certificate.loss} at δ = {certificate.delta:g}, not as required.")
    return 0 if verification.ok and as_asked and meets_requirement(arguments, certificate) else 1
