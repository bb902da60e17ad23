"""`riskcert report`: an archive as one HTML page."""

import argparse
from pathlib import Path

from riskcert.cli.output import note
from riskcert.cli.reading import add_reading_arguments, read_options

_RULE_MODELS = ("riskcert.SetCoveringMachine", "riskcert.CompressedTreeClassifier")


def configure(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    add("file", metavar="FILE", help="the archive written by fit")
    add("--out", metavar="HTML", required=True, help="the page to write")
    add("--no-data", action="store_true", help="leave out the picked rows, images and rules")
    add("--holdout", metavar="DATA", help="train an 80/20 hold-out on the same data, and show it for comparison")
    add_reading_arguments(parser, task=False)


def run(arguments: argparse.Namespace) -> int:
    from riskcert.cli.data import check_output, read_for_model
    from riskcert.errors import malformed
    from riskcert.io.archive import load, read_archive, recipe_estimator
    from riskcert.io.archive.recipe_cost import check_recipe_cost
    from riskcert.io.atomic import write_text
    from riskcert.report.page import render_page
    from riskcert.report.terminal import rules_of
    from riskcert.workflows.holdout import holdout_of

    check_output(arguments.out, arguments.file, arguments.holdout)
    archive = read_archive(arguments.file)
    archive.check_unaltered()
    certificate, holdout = archive.certificate, None
    if arguments.holdout:
        check_recipe_cost(certificate.recipe)
        rival = holdout_of(recipe_estimator(certificate.recipe, {}))
        options = read_options(arguments)
        data = read_for_model(arguments.holdout, certificate.task, certificate.reading, options, labelled=True)
        holdout = rival.fit(certificate.task.layout.conform(data.X), data.y, groups=data.groups).certificate_
    # Only rules need the model itself, so any other report can be written without its code or its extras.
    has_rules = certificate.recipe["class"] in _RULE_MODELS
    rules = rules_of(load(arguments.file)) if has_rules and not arguments.no_data else []
    kept = None if arguments.no_data else archive.kept_rows()
    with malformed("certificate"):
        page = render_page(certificate, kept, rules, Path(arguments.file).name, holdout)
    write_text(arguments.out, page)
    note(
        f"Wrote {arguments.out}." + ("" if arguments.no_data else " It shows training rows; --no-data leaves them out.")
    )
    return 0
