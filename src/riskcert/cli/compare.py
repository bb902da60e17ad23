"""`riskcert compare`: a certificate beside a plain hold-out and its other alternatives, on the same rows."""

import argparse
from pathlib import Path

from riskcert.cli.output import note, print_json, say
from riskcert.cli.reading import add_reading_arguments
from riskcert.cli.recipe import add_recipe_arguments, estimator_for, request_for
from riskcert.errors import RiskcertError

_PLOT_FORMATS = ("svg", "png", "pdf")


def configure(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    add("data", metavar="DATA", help="a table, an npz file, or a folder of IDX files, images or Parquet parts")
    add("--out", "--plot", metavar="FILE", help="plot bound against test loss, as .svg, .png or .pdf")
    add("--test", metavar="DATA", help="other labelled rows on which to measure the loss")
    add("--test-fraction", metavar="F", type=float, default=0.2, help="without a test set, the share to test on (0.2)")
    leave_out = "leave out any of hindsight, final, no-prior, gibbs, uncertified"
    add("--skip", metavar="ENTRY", nargs="+", action="extend", default=[], help=leave_out)
    add("--json", action="store_true", help="print one JSON object")
    add_reading_arguments(parser, task=True)
    add_recipe_arguments(parser)


def run(arguments: argparse.Namespace) -> int:
    from riskcert.cli.data import check_output, read_test_set, read_training_data
    from riskcert.io.atomic import replacing
    from riskcert.report.comparison import comparison_table, plot_comparison
    from riskcert.workflows.compare import compare

    check_output(arguments.out, arguments.data, arguments.test)
    kind = Path(arguments.out or "").suffix[1:].lower()
    if arguments.out and kind not in _PLOT_FORMATS:
        raise RiskcertError(f"--out {arguments.out} is no picture. End its name in .svg, .png or .pdf.")
    data = read_training_data(arguments)
    request = request_for(arguments, data.X, data.y, images=data.images)
    model = estimator_for(arguments, request)
    test = read_test_set(arguments, data, request.task)
    comparison = compare(
        model,
        data.X,
        data.y,
        **data.sampling,
        test=None if test is None else (test.X, test.y),
        test_fraction=arguments.test_fraction,
        skip=arguments.skip,
        progress=lambda label: note(f"Training: {label}"),
    )
    if arguments.out:
        with replacing(arguments.out) as file:
            plot_comparison(comparison).savefig(file, format=kind)
        note(f"Saved {arguments.out}.")
    if arguments.json:
        print_json(comparison.to_json())
    else:
        say(comparison_table(comparison))
    return 0
