"""`riskcert export`: an archive for serving, without training rows."""

import argparse

from riskcert.cli.output import say


def configure(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("file", metavar="FILE", help="the archive written by fit or certify")
    parser.add_argument(
        "--out", metavar="FILE", required=True, help="the archive to write; it predicts and verifies too"
    )
    parser.add_argument(
        "--no-limits", action="store_true", help="allow a very costly recipe, from a file that you trust"
    )


def run(arguments: argparse.Namespace) -> int:
    from riskcert.cli.data import check_output
    from riskcert.io.archive import load, save

    check_output(arguments.out, arguments.file)
    model = load(arguments.file, limits=not arguments.no_limits)
    save(model, arguments.out, rows=False)
    left = [*model.predictor_.derived_from_rows(), "the labels, the column names and the counts in the certificate"]
    left += [] if model.certificate_.task.is_classification else ["the range and spread of the training targets"]
    say(
        "\n".join(
            [
                f"Wrote {arguments.out}, without training rows. What still derives from them:",
                *(f"- {part}" for part in left),
            ]
        )
    )
    return 0
