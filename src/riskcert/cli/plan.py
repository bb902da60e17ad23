"""`riskcert plan`: check a plan file and print its digest, with no data. Also reads one for fit, certify and verify."""

import argparse
import importlib
import json
import tomllib
from pathlib import Path
from typing import Any, NoReturn

from riskcert.cli import flags
from riskcert.cli.flags import add_flags, flag
from riskcert.cli.output import print_json, say
from riskcert.cli.values import OWN_FLAGS
from riskcert.errors import RiskcertError

# These say where things are kept and shown, and cannot change a certificate.
_INCIDENTAL = (
    "data", "more", "out", "json", "keep_rows", "journal", "test", "holdout", "scheduler", "plan", "allow_pickle",
)  # fmt: skip
_FILES = ("model", "against", "surrogate")
_MOST_BYTES = 1 << 20


class _Parser(argparse.ArgumentParser):
    def error(self, message: str) -> NoReturn:
        raise RiskcertError(f"The plan {self.prog} is not valid: {message}.")


def configure(parser: argparse.ArgumentParser) -> None:
    add_flags(
        parser, flag("file PLAN", 'a TOML file with a line for each flag, such as claim = ["recall"]'), flags.JSON
    )


def run(arguments: argparse.Namespace) -> int:
    from riskcert.cli.plan_check import check_without_data
    from riskcert.data.digest import digest_json

    planned = read_plan(arguments.file)
    check_without_data(planned)
    digest = digest_json(planned.lodged)
    if arguments.json:
        print_json({"plan_digest": digest, "plan": planned.lodged})
    else:
        lines = [f"{name} = {value!r}" for name, value in planned.lodged.items()]
        say("\n".join([*lines, "", f"Plan digest: {digest}", "Give it to the auditor before anyone sees the data."]))
    return 0


def read_plan(path: str, command: str | None = None, files: argparse.Namespace | None = None) -> argparse.Namespace:
    """The flags in a plan file, with `command`, and in `lodged` the canonical form that its digest covers.

    `files` gives other places for the files that it names, which are pinned by their contents.
    """
    settings = _toml(Path(path))
    stated = settings.pop(
        "command", "certify" if settings.keys() & {"model", "predictions", "scores", *OWN_FLAGS} else command or "fit"
    )
    if stated not in ("fit", "certify") or command not in (None, stated):
        raise RiskcertError(
            f"The plan {path} is for {stated!r}. A plan is for fit or for certify, and only that command runs it."
        )
    parser = _Parser(prog=path, allow_abbrev=False, add_help=False)
    importlib.import_module(f"riskcert.cli.{stated}").configure(parser)
    actions = {name[2:].replace("-", "_"): action for action in parser._actions for name in action.option_strings}
    planned = parser.parse_args(["DATA"])
    for name, value in settings.items():
        if (action := actions.get(name.replace("-", "_"))) is None or action.dest == "plan":
            raise RiskcertError(
                f"The plan {path} has the key {name!r}, which is no flag of {stated}. See `riskcert {stated} --help`."
            )
        _apply(parser, planned, action, value)
    defaults = vars(parser.parse_args(["DATA"]))
    lodged = {
        name: value for name, value in vars(planned).items() if name not in _INCIDENTAL and value != defaults[name]
    }
    for name in lodged.keys() & set(_FILES):
        own = Path(path).parent / lodged[name]
        file = Path(getattr(files, name, None) or own)
        if _pinned(own) and _pinned(file) and _pinned(own) != _pinned(file):
            raise RiskcertError(f"The plan {path} pins the {name} {own}, and {file} is another. Leave out --{name}.")
        if digest := _pinned(file):
            setattr(planned, name, str(file))
            lodged[name] = f"sha256:{digest}"
        elif name != "against":
            raise RiskcertError(f"The plan {path} pins the {name} by its contents, but there is no file {file}.")
    if "require" in lodged:
        lodged["require"] = sorted(lodged["require"])
    planned.command = stated
    planned.lodged = json.loads(json.dumps({"command": stated, **dict(sorted(lodged.items()))}))  # as an archive has it
    return planned


def _pinned(path: Path) -> str | None:
    """The digest of a file, with the weights beside an ONNX graph; or of an MLflow folder."""
    from riskcert.models.files import digest_of

    return digest_of(path) if path.is_file() or (path / "MLmodel").is_file() else None


def with_plan(arguments: argparse.Namespace, parser: argparse.ArgumentParser) -> argparse.Namespace:
    """A command's arguments, taken from its --plan."""
    planned = read_plan(arguments.plan, arguments.command, arguments)
    for action in parser._actions:
        given = getattr(arguments, action.dest, action.default)
        if given == action.default or given == getattr(planned, action.dest):
            continue
        if action.dest not in _INCIDENTAL:
            raise RiskcertError(
                f"{action.option_strings[0]} would change what {arguments.plan} lays down. Put it in the plan."
            )
        setattr(planned, action.dest, given)
    return planned


def _apply(parser: argparse.ArgumentParser, planned: argparse.Namespace, action: argparse.Action, value: Any) -> None:
    """Give one flag its value from the plan, through the parser's own checks."""
    key = action.option_strings[0][2:]
    if action.nargs == 0:
        if not isinstance(value, bool):
            parser.error(f"{key} is true or false, not {value!r}")
        uses: list[list[Any]] = [[]] * value
    elif isinstance(value, dict):
        uses = [[name, item] if action.nargs == 2 else [f"{name}={_word(item)}"] for name, item in value.items()]
    elif isinstance(value, list):
        uses = (
            value
            if value and all(isinstance(item, list) for item in value)
            else [value]
            if action.nargs
            else [[item] for item in value]
        )
    else:
        uses = [[value]]
    if len(uses) > 1 and not isinstance(action, argparse._AppendAction):
        parser.error(f"{key} takes one value")
    for use in uses:
        if isinstance(action.nargs, int) and len(use) != action.nargs:
            parser.error(f"{key} takes {action.nargs} values")
        try:
            values = [parser._get_value(action, _word(item)) for item in use]
            for item in values:
                parser._check_value(action, item)
        except argparse.ArgumentError as error:
            parser.error(str(error))
        action(parser, planned, values[0] if action.nargs is None else values)


def _word(value: Any) -> str:
    return str(value).lower() if isinstance(value, bool) else str(value)


def _toml(path: Path) -> dict[str, Any]:
    try:
        if path.stat().st_size > _MOST_BYTES:
            raise RiskcertError(f"{path} is larger than 1 MiB, so it is no plan. Check the path.")
        return tomllib.loads(path.read_bytes().decode("utf-8-sig"))
    except OSError as error:
        raise RiskcertError(f"Cannot read the plan {path}: {error.strerror}. Check the path.") from None
    except (UnicodeError, tomllib.TOMLDecodeError, RecursionError) as error:
        raise RiskcertError(f"{path} is not valid TOML ({error}). Correct it, and save it as UTF-8.") from None
