"""The entry point: picks the subcommand, and turns errors into a message and an exit status."""

import argparse
import importlib
import io
import os
import sys
import warnings
from collections.abc import Sequence

from riskcert.cli.output import note
from riskcert.errors import RevealsRowsWarning, RiskcertError, TargetNotMetError

COMMANDS = {
    "demo": "certify a model on real data that ships with scikit-learn",
    "fit": "train a model on a data file and certify it",
    "certify": "certify a finished model, or its predictions, on rows that it has never seen",
    "plan": "check a plan file and print its digest, before any data are seen",
    "verify": "check a certificate against its data, by replay",
    "predict": "predict with a certified model",
    "export": "write an archive for serving, without training rows",
    "monitor": "watch labelled batches, and alarm when a claim has stopped holding",
    "report": "write a certificate as one HTML or Markdown page",
    "bound": "compute a bound, or the number of rows needed for one",
    "compare": "set Pick-to-Learn beside a plain hold-out on the same rows",
    "sweep": "fit a grid of settings with δ shared, here or on a Dask cluster",
    "reproduce": "run the experiments of Bazinet, Zantedeschi and Germain (2024)",
}
NOT_MET, BAD_INPUT, INTERRUPTED = 1, 2, 130


def main(argv: Sequence[str] | None = None) -> int:
    argv = sys.argv[1:] if argv is None else list(argv)
    parser = argparse.ArgumentParser(
        prog="riskcert",
        description="Give a model a certificate of its error on new data, which anyone can check by replay.",
        epilog="Exit status: "
        "0 success, 1 the certificate does not hold, a requirement is not met or the monitor alarms, "
        "2 bad input or usage.",
    )
    parser.add_argument("--version", action="store_true", help="print the version and exit")
    commands = parser.add_subparsers(dest="command", metavar="COMMAND")
    for name, purpose in COMMANDS.items():
        command = commands.add_parser(name, help=purpose, description=f"{purpose[0].upper()}{purpose[1:]}.")
        if argv[:1] == [name]:  # the other commands' modules are never loaded
            module = importlib.import_module(f"riskcert.cli.{name}")
            module.configure(command)
            chosen = command
    arguments = parser.parse_args(argv)
    if arguments.version:
        print("riskcert", importlib.import_module("riskcert").__version__)
        return 0
    if arguments.command is None:
        parser.print_help(sys.stderr)
        return BAD_INPUT
    try:
        with warnings.catch_warnings():
            warnings.simplefilter("always", RevealsRowsWarning)
            warnings.showwarning = lambda message, *details, **more: note(f"Warning: {message}")
            if arguments.command in ("fit", "certify") and arguments.plan:
                arguments = importlib.import_module("riskcert.cli.plan").with_plan(arguments, chosen)
            return int(module.run(arguments))
    except TargetNotMetError as error:
        note(str(error))
        return NOT_MET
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
        if sys.stdout:
            sys.stdout.flush()
    except BrokenPipeError:  # the reader, such as `head`, has seen enough
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
        status = 141
    sys.exit(status)
