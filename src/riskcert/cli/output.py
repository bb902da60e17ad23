"""Results go to stdout, and notes and progress to stderr. Control codes from users' files are shown, not obeyed."""

import contextlib
import io
import json
import os
import re
import sys
from collections.abc import Mapping
from typing import Any

from riskcert.errors import RiskcertError

_CONTROL = re.compile(r"[\x00-\x08\x0b-\x1f\x7f-\x9f\u202a-\u202e\u2066-\u2069]")


def printable(text: str) -> str:
    return _CONTROL.sub(lambda match: match.group().encode("unicode_escape").decode(), text)


def say(text: str) -> None:
    _write(printable(text) + "\n")


def note(text: str) -> None:
    if sys.stderr is not None:  # print would fall back on stdout, and mix notes into results
        with contextlib.suppress(OSError):  # a note that cannot be shown must not change the verdict
            print(printable(text), file=sys.stderr, flush=True)


def print_json(result: Mapping[str, Any]) -> None:
    _write(json.dumps(result, indent=2) + "\n")


def print_data(text: str) -> None:
    """Data such as CSV: in UTF-8 and unchanged for a file or a pipe, and made safe for a terminal."""
    if sys.stdout is not None and not sys.stdout.closed and sys.stdout.isatty():
        text = printable(text)
    elif isinstance(sys.stdout, io.TextIOWrapper) and not sys.stdout.closed:
        sys.stdout.reconfigure(encoding="utf-8", errors="backslashreplace")
    _write(text)


def _write(text: str) -> None:
    if sys.stdout is None or sys.stdout.closed:
        raise RiskcertError("Cannot write the result: standard output is closed. Redirect it to a file or /dev/null.")
    try:
        sys.stdout.write(text)
        sys.stdout.flush()
    except BrokenPipeError:
        raise
    except OSError as error:
        # What is left in the buffer would fail again when Python exits, and change the exit status.
        with contextlib.suppress(OSError):
            os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
        raise RiskcertError(
            f"Cannot write the result to standard output: {error.strerror or error}. Free some space, or redirect it."
        ) from None
