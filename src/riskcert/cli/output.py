"""Results go to stdout, and notes and progress to stderr. Control codes from users' files are shown, not obeyed."""

import json
import re
import sys
from collections.abc import Mapping
from typing import Any

_CONTROL = re.compile(r"[\x00-\x08\x0b-\x1f\x7f-\x9f\u202a-\u202e\u2066-\u2069]")


def printable(text: str) -> str:
    return _CONTROL.sub(lambda match: match.group().encode("unicode_escape").decode(), text)


def say(text: str) -> None:
    print(printable(text))


def note(text: str) -> None:
    print(printable(text), file=sys.stderr, flush=True)


def print_json(result: Mapping[str, Any]) -> None:
    print(json.dumps(result, indent=2))
