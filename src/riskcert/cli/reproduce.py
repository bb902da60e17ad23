"""`riskcert reproduce`: run the paper's experiments, and print our figures beside its own."""

import argparse
from dataclasses import asdict
from pathlib import Path

from riskcert.cli.output import note, print_json, say


def configure(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    add(
        "--preset", choices=("reduced", "full"), default="reduced",
        help="reduced (the default) has small grids and takes about two hours on one core; full has the paper's grids "
        "and five seeds, and needs a GPU for days",
    )  # fmt: skip
    add("--tables", nargs="+", type=int, default=(), metavar="N", help="of 1, 2, 3, 6, 7, 8, 9 and 10; default: all")
    add("--figures", nargs="+", type=int, default=(), metavar="N", help="of 1 and 2; default: both, with Table 1")
    add("--datasets", nargs="+", default=(), metavar="NAME", help="such as mnist08, mnist or concrete")
    add("--seeds", nargs="+", type=int, default=(), metavar="S", help="the paper's are 1 2 3 4 42")
    add(
        "--out", type=Path, default=Path("reproduction"), metavar="FOLDER",
        help="keeps each finished run, the tables and the figures; run again to resume (default: %(default)s)",
    )  # fmt: skip
    add("--no-train", action="store_true", help="only report the runs that FOLDER holds")
    add("--json", action="store_true", help="print one JSON object")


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
