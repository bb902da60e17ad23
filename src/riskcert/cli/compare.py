"""`riskcert compare`: a certificate beside a plain hold-out and its other alternatives, on the same rows."""

import argparse

from riskcert.cli import flags
from riskcert.cli.flags import Purpose, add_flags, flag, under
from riskcert.cli.output import note, print_json, say
from riskcert.cli.reading import FIRST_READING_FLAGS
from riskcert.cli.recipe import RECIPE_FLAGS, estimator_for, request_for


def configure(parser: argparse.ArgumentParser) -> None:
    add_flags(
        parser,
        flags.TRAINING_DATA,
        flag("--out/--plot FILE", "draw each bound against its test loss, as .svg, .png or .pdf"),
        flags.TEST,
        *under(
            Purpose.TESTING,
            flag(
                "--test-fraction F",
                "without --test: the share of rows to test on (default 0.2)",
                type=float,
                default=0.2,
            ),
            flag(
                "--skip ENTRY...", "entries to leave out: hindsight, final, no-prior, gibbs or uncertified", default=[]
            ),
        ),
        flags.JSON,
        *FIRST_READING_FLAGS,
        *RECIPE_FLAGS,
        first=("--target", "--drop", "--test"),
    )


def run(arguments: argparse.Namespace) -> int:
    from riskcert.cli.data import check_plot, read_test_set, read_training_data, save_plot
    from riskcert.report.comparison import comparison_table, plot_comparison
    from riskcert.workflows.compare import compare

    check_plot(arguments.out, arguments.data, arguments.test, flag="--out")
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
        save_plot(plot_comparison(comparison), arguments.out)
    if arguments.json:
        print_json(comparison.to_json())
    else:
        say(comparison_table(comparison))
    return 0
