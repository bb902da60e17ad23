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

# Each command's purpose, the arguments that it cannot do without, and the arguments of its examples.
COMMANDS = {
    "demo": ("see a few certificates, on real data that need no download", "", ""),
    "fit": (
        "train a model on a data file and certify it",
        "DATA",
        "loans.csv --target default --out model.riskcert",
        "concrete.csv --target strength --loss rmse --target-range 0 90",
    ),
    "certify": (
        "certify a finished model, its predictions or any value, on rows it never saw",
        "DATA",
        "test.csv --target label --model model.onnx --out model.riskcert",
        "scored.csv --target label --predictions predicted --require 0.05",
        "scans.csv --value dice --group patient",
    ),
    "verify": ("check a certificate against its data", "FILE --data DATA", "model.riskcert --data loans.csv"),
    "predict": ("predict with a certified model", "FILE DATA", "model.riskcert new.csv --out predictions.csv"),
    "report": ("write a certificate as one HTML or Markdown page", "FILE", "model.riskcert --out report.html"),
    "monitor": (
        "watch new labelled rows, and alarm when a claim has stopped holding",
        "FILE [BATCH ...]",
        "model.riskcert march.csv april.csv --state monitor.json",
    ),
    "export": (
        "copy an archive without its training rows, or without its model too",
        "FILE --out FILE",
        "model.riskcert --out public.riskcert --certificate-only",
    ),
    "plan": ("check a plan file and print its digest, before any data are seen", "PLAN", "plan.toml"),
    "bound": (
        "compute a bound, or the number of rows needed for one",
        "[NAME]",
        "holdout --n 2000 --errors 31",
        "rows --target 0.02 --error-rate 0.01 --power 0.8",
    ),
    "compare": ("set Pick-to-Learn beside a plain hold-out on the same rows", "DATA", "loans.csv --target default"),
    "sweep": (
        "fit a grid of settings, and keep the one with the tightest certificate",
        "GRID DATA",
        "grid.toml loans.csv --target default --out best.riskcert",
    ),
    "reproduce": (
        "run the experiments of Bazinet, Zantedeschi and Germain (2024)",
        "",
        "--tables 1 --datasets mnist08",
    ),
}
NOT_MET, BAD_INPUT, INTERRUPTED = 1, 2, 130
_IN_PIECES = ("certify", "verify", "predict", "monitor")
_INTRODUCTION = """\
Give a model a certificate: a checkable limit on its error on new data.

examples:
  riskcert demo
  riskcert fit loans.csv --target default --out model.riskcert
  riskcert certify test.csv --target label --model model.onnx
  riskcert verify model.riskcert --data loans.csv"""
_CLOSING = """\
`riskcert COMMAND --help` explains the flags of a command.

exit status:
  0  success
  1  the certificate fails, a requirement is not met, or the monitor alarms
  2  bad input or usage"""


def main(argv: Sequence[str] | None = None) -> int:
    argv = sys.argv[1:] if argv is None else list(argv)
    as_written = argparse.RawDescriptionHelpFormatter
    parser = argparse.ArgumentParser("riskcert", description=_INTRODUCTION, epilog=_CLOSING, formatter_class=as_written)
    parser.add_argument("--version", action="store_true", help="print the version and exit")
    commands = parser.add_subparsers(title="commands", dest="command", metavar="COMMAND")
    for name, (purpose, needed, *examples) in COMMANDS.items():
        lines = [f"{purpose[0].upper()}{purpose[1:]}.", "", "examples:" if len(examples) > 1 else "example:"]
        command = commands.add_parser(
            name,
            help=purpose,
            usage=f"%(prog)s {needed}".rstrip() + " [flags]",
            description="\n".join([*lines, *(f"  riskcert {name} {example}".rstrip() for example in examples)]),
            formatter_class=as_written,
        )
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
            if arguments.command in _IN_PIECES and arguments.scheduler:
                with importlib.import_module("riskcert.workflows.cluster").running_on(arguments.scheduler):
                    return int(module.run(arguments))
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
