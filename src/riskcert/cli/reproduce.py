"""`riskcert reproduce`: run the paper's experiments, and print our figures beside its own."""

import argparse
from dataclasses import asdict
from pathlib import Path

from riskcert.cli import flags
from riskcert.cli.flags import Purpose, add_flags, flag, under
from riskcert.cli.output import note, print_json, say


def configure(parser: argparse.ArgumentParser) -> None:
    some = {"action": "store", "default": ()}
    add_flags(
        parser,
        flag(
            "--preset",
            "reduced (the default) has small grids and takes about two hours on one core; full has the paper's grids "
            "and five seeds, and needs a GPU for days",
            choices=("reduced", "full"),
            default="reduced",
        ),
        flag(
            "--tables N...",
            "which of the paper's tables 1, 2, 3, 6, 7, 8, 9 and 10 to run (default: all)",
            type=int,
            **some,
        ),
        flag("--figures N...", "which of its figures 1 and 2 to draw (default: both, with Table 1)", type=int, **some),
        flag("--datasets NAME...", "run only these data sets, such as mnist08, mnist or concrete", **some),
        flag("--seeds S...", "the seeds to run; the paper's are 1 2 3 4 42", type=int, **some),
        flag(
            "--out FOLDER",
            "the folder for the runs, tables and figures; run again to resume (default: reproduction)",
            type=Path,
            default=Path("reproduction"),
        ),
        *under(Purpose.OUTPUT, flag("--no-train", "train nothing, and report the runs that FOLDER holds")),
        flags.JSON,
    )


def run(arguments: argparse.Namespace) -> int:
    from riskcert.io.atomic import write_text
    from riskcert.report.reproduction import COMPARISON_ONLY, markdown, plot_kl_curves
    from riskcert.workflows.reproduce import reproduce

    selection = {name: getattr(arguments, name) for name in ("preset", "tables", "figures", "datasets", "seeds")}
    try:
        result = reproduce(arguments.out, train=not arguments.no_train, progress=note, **selection)
    except KeyboardInterrupt:
        note(f"The finished runs are in {arguments.out}. Repeat the command to resume, or add --no-train to see them.")
        raise
    tables = markdown(result)
    if result.finished:
        files = {f"figure{number}.svg": plot_kl_curves(curves).svg() for number, curves in result.figures.items()}
        for name, text in ({"tables.md": tables} | files).items():
            write_text(arguments.out / name, text)
            note(f"Wrote {arguments.out / name}")
    if arguments.json:
        print_json(asdict(result) | {"note": f'Every column whose name holds "bound" is marked {COMPARISON_ONLY}'})
    else:
        say(tables)
    return 0
