"""How a flag is declared and where `--help` shows it, and the flags that mean the same in several commands."""

import argparse
from collections.abc import Iterable
from enum import Enum
from typing import Any, NamedTuple


class Purpose(Enum):
    """The headings of a command's help, in their order. What follows a colon is shown beneath the heading."""

    COLUMNS = "which columns and rows to use"
    MODEL = "the model"
    VALUES = "any value for each row, or an evaluation log"
    CLAIMS = "what to certify: All claims hold together, so each takes a share of δ."
    DECISIONS = "thresholds, abstention, sets and intervals"
    OLD_MODEL = "comparing with an old model"
    CONFIDENCE = "the loss and the confidence: Choose them before you look at the data."
    SAMPLING = "how the rows were drawn: By default rows are independent draws, and copies of a row count once."
    TRAINING = "training: Choose these before you look at the data."
    TESTING = "measuring the model beside its certificate"
    GATE = "plans and requirements"
    PLANNING = "for `bound rows`, which finds the number of rows that a target needs"
    EVIDENCE = "what was measured, for a bound"
    PARAMETERS = "parameters of particular bounds"
    OUTPUT = "output"
    RUNNING = "long runs and large data"
    TRUST = "files that you trust"
    DECLARATIONS = "declarations: The report shows them as declared, and nothing checks them."
    READING = "reading the file: These are found from the file. A message says when one is needed."


class Flag(NamedTuple):
    name: str
    options: dict[str, Any]
    purpose: Purpose | None = None


def flag(usage: str, meaning: str, **options: Any) -> Flag:
    """A flag, written as its help shows it. `options` are further arguments of `add_argument`.

    "--json" is a switch, "--out FILE" takes one value, "--range LO HI" takes two, and "--drop COL..." takes several
    and may be repeated. "data DATA" is a positional argument, and "--out/--plot FILE" has two names.
    """
    name, *words = usage.removesuffix("...").split()
    if usage.endswith("..."):
        options = {"metavar": words[0], "nargs": "+", "action": "extend"} | options
    elif len(words) > 1:
        options = {"metavar": tuple(words), "nargs": len(words)} | options
    elif words:
        options = {"metavar": words[0]} | options
    elif "choices" not in options:
        options = {"action": "store_true"} | options
    return Flag(name, options | {"help": meaning.replace("%", "%%")})


def under(purpose: Purpose, *flags: Flag) -> list[Flag]:
    return [one._replace(purpose=purpose) for one in flags]


def add_flags(parser: argparse.ArgumentParser, *flags: Flag, first: Iterable[str] = ()) -> None:
    """The help leads with the flags named in `first` and those without a purpose, and groups the rest by purpose."""
    named = {one.name: one for one in flags}
    leading = [*map(named.pop, first), *(one for one in named.values() if one.purpose is None)]
    headings = {"what most people need": sorted(leading, key=lambda one: one.name.startswith("-"))}
    headings |= {purpose.value: [one for one in named.values() if one.purpose is purpose] for purpose in Purpose}
    for heading, members in headings.items():
        if members:
            group = parser.add_argument_group(*heading.split(": "))
            for name, options, _ in members:
                group.add_argument(*name.split("/"), **options)


def spelt(name: str) -> str:
    """A parsed argument's name as the user types it."""
    return f"--{name.replace('_', '-')}"


def given_flags(arguments: argparse.Namespace, names: Iterable[str]) -> list[str]:
    """Those of these flags that the user gave. The command need not have them all."""
    values = {name: getattr(arguments, name, None) for name in names}
    return [spelt(name) for name, value in values.items() if value is not False and value not in (None, [])]


ARCHIVE = flag("file FILE", "the archive that fit or certify saved")
TRAINING_DATA = flag("data DATA", "a table, an npz file, or a folder of images, IDX files or Parquet parts")
JSON, KEEP_ROWS = under(
    Purpose.OUTPUT,
    flag("--json", "print the result as one JSON object"),
    flag("--keep-rows", "also save the rows that the model was trained on, which a report then shows"),
)
SCHEDULER, OUT_OF_CORE = under(
    Purpose.RUNNING,
    flag("--scheduler ADDRESS", "spread the work over the Dask cluster at this address"),
    flag("--out-of-core", "leave Parquet data on disk, because they do not fit in memory"),
)
ALLOW_PICKLE, NO_LIMITS = under(
    Purpose.TRUST,
    flag("--allow-pickle", "open a model that holds a pickle or code, which runs whatever is in the file"),
    flag("--no-limits", "open an archive even if its settings ask for very much time or memory"),
)
MODEL_AGAIN, AGAINST_AGAIN = under(
    Purpose.MODEL,
    flag("--model FILE", "the certified model's file, if the archive does not hold it, as with a pickle"),
    flag("--against FILE_OR_COL", "the old model, if the certificate compares with one"),
)
(TEST,) = under(Purpose.TESTING, flag("--test DATA", "other labelled rows, on which to measure the model's loss"))
