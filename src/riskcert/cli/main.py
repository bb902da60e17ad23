"""The entry point: picks the subcommand, and turns errors into a message and an exit status."""

import argparse
import importlib
import io
import os
import sys
import warnings
from collections.abc import Sequence

from riskcert.cli.output import note
from riskcert.errors import RiskcertError

COMMANDS = {
    "demo": "certify a model on real data that ships with scikit-learn",
    "fit": "train a model on a data file and certify it",
    "verify": "check a certificate against its data, by replay",
    "predict": "predict with a certified model",
    "report": "write a certificate as one HTML page",
    "bound": "compute a bound, or the number of rows needed for one",
    "compare": "set Pick-to-Learn beside a plain hold-out on the same rows",
    "sweep": "fit a grid of settings with δ shared, here or on a Dask cluster",
    "reproduce": "run the experiments of Bazinet, Zantedeschi and Germain (2024)",
}
BAD_INPUT, INTERRUPTED = 2, 130


def main(argv: Sequence[str] | None = None) -> int:
    argv = sys.argv[1:] if argv is None else list(argv)
    parser = argparse.ArgumentParser(
        prog="riskcert",
        description="Train a model with a certificate of its error on new data, which anyone can check by replay.",
        epilog="Exit status: 0 success, 1 the certificate does not hold or misses --require, 2 bad input or usage.",
    )
    parser.add_argument("--version", action="store_true", help="print the version and exit")
    commands = parser.add_subparsers(dest="command", metavar="COMMAND")
    for name, purpose in COMMANDS.items():
        command = commands.add_parser(name, help=purpose, description=f"{purpose[0].upper()}{purpose[1:]}.")
        if argv[:1] == [name]:  # the other commands' modules are never loaded
            module = importlib.import_module(f"riskcert.cli.{name}")
            module.configure(command)
    arguments = parser.parse_args(argv)
    if arguments.version:
        print("riskcert", importlib.import_module("riskcert").__version__)
        return 0
    if arguments.command is None:
        parser.print_help(sys.stderr)
        return BAD_INPUT
    try:
        with warnings.catch_warnings():
            warnings.showwarning = lambda message, *details, **more: note(f"Warning: {message}")
            return int(module.run(arguments))
    except RiskcertError as error:
        note(f"Error: {error}")
    except MemoryError:
        note("Error: out of memory. Use fewer rows or columns, a smaller model, or --out-of-core with Parquet.")
    except KeyboardInterrupt:
        note("Interrupted.")
        return INTERRUPTED
    return BAD_INPUT


def run() -> None:
    for stream in (sys.stdout, sys.stderr):
        if isinstance(stream, io.TextIOWrapper):
            stream.reconfigure(errors="backslashreplace")  # a console without δ or a user's script must not crash us
    try:
        status = main()
        sys.stdout.flush()
    except BrokenPipeError:  # the reader, such as `head`, has seen enough
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
        status = 141
    sys.exit(status)
