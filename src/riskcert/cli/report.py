"""`riskcert report`: an archive as one HTML page, or as a section of a model card."""

import argparse
from pathlib import Path
from typing import TYPE_CHECKING, Any

from riskcert.cli import flags
from riskcert.cli.flags import Purpose, add_flags, flag, under
from riskcert.cli.output import note, print_data
from riskcert.cli.reading import READING_FLAGS, read_options
from riskcert.errors import RiskcertError, malformed

if TYPE_CHECKING:
    from riskcert.protocol.certificate import Certificate

_RULE_MODELS = ("riskcert.SetCoveringMachine", "riskcert.CompressedTreeClassifier")


def configure(parser: argparse.ArgumentParser) -> None:
    add_flags(
        parser,
        flags.ARCHIVE,
        flag("--out FILE", "the file to write; without it, Markdown goes to standard output"),
        flag(
            "--format", "a web page, or a section for a model card (the default for .md)", choices=["html", "markdown"]
        ),
        flag("--no-data", "leave out the training rows, images and rules that the page would show"),
        *under(
            Purpose.TESTING,
            flag("--holdout DATA", "train on an 80/20 split of the same data, and show its bound for comparison"),
        ),
        *under(
            Purpose.OUTPUT,
            flag("--data NAME", "the data file's name, to show in the page's verify command"),
            flag("--against NAME", "the name of the old model's file, to show in that command"),
            flag("--unlabelled NAME", "the name of the file of unlabelled rows, to show in that command"),
        ),
        *READING_FLAGS,
    )


def run(arguments: argparse.Namespace) -> int:
    from riskcert.cli.data import check_output
    from riskcert.io.archive import load, read_archive
    from riskcert.io.atomic import write_text
    from riskcert.report.markdown import render_markdown
    from riskcert.report.page import is_markdown, render_page
    from riskcert.report.terminal import rules_of
    from riskcert.report.verify_command import FileNames, stores_model

    markdown = is_markdown(arguments.format, arguments.out)
    if not markdown and not arguments.out:
        raise RiskcertError("Name the page to write with --out, or use --format markdown.")
    if markdown and arguments.holdout:
        raise RiskcertError("Only the HTML page compares with a hold-out. Leave out --holdout.")
    check_output(
        arguments.out, arguments.file, arguments.holdout, arguments.data, arguments.against, arguments.unlabelled
    )
    archive = read_archive(arguments.file)
    archive.check_unaltered()
    certificate, rules = archive.certificate, list[str]()
    files = (arguments.data or arguments.holdout, arguments.against, arguments.unlabelled)
    names = FileNames(Path(arguments.file).name, *files, stores_model(archive.fingerprint))
    holdout = _holdout(certificate, arguments) if arguments.holdout else None
    kept = None if arguments.no_data or markdown or archive.rows is None else archive.kept_rows()
    # Only rules need the model itself, so any other report can be written without its code or its extras.
    if kept is not None and certificate.recipe.get("class") in _RULE_MODELS:
        rules = rules_of(load(arguments.file))
    with malformed("certificate"):
        text = (
            render_markdown(certificate, names) if markdown else render_page(certificate, kept, rules, names, holdout)
        )
    if not arguments.out:
        print_data(text)
        return 0
    shows_rows = kept is not None and bool(len(kept.picked) or rules)
    write_text(arguments.out, text, private=shows_rows)
    note(
        f"Wrote {arguments.out}."
        + " It shows training rows, so only you can read it; --no-data leaves them out." * shows_rows
    )
    return 0


def _holdout(certificate: "Certificate", arguments: argparse.Namespace) -> "Certificate":
    from riskcert.cli.data import read_for_model
    from riskcert.io.archive import recipe_estimator
    from riskcert.io.archive.recipe_cost import check_recipe_cost
    from riskcert.report.models import is_finished
    from riskcert.workflows.holdout import holdout_of

    if is_finished(certificate.recipe) or certificate.is_about_values:
        raise RiskcertError("A finished model cannot be trained again on part of the rows. Leave out --holdout.")
    if certificate.sampling.needs_holdout:
        raise RiskcertError("With that way of drawing rows the certificate is already a hold-out. Leave out --holdout.")
    check_recipe_cost(certificate.recipe)
    rival, task = holdout_of(recipe_estimator(certificate.recipe, {})), certificate.task
    data = read_for_model(arguments.holdout, task, certificate.reading, read_options(arguments), labelled=True)
    drawn: dict[str, Any] = {
        "groups": data.groups,
        "independent": certificate.sampling.independent,
        "like": certificate,
    }
    return rival.fit(task.layout.conform(data.X), data.y, **drawn).certificate_
