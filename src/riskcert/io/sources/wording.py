"""Short, safe ways to show a file's text in a message."""

import shlex
from collections.abc import Iterable


def shown(value: object) -> str:
    """A value cut to a readable length, with text quoted and its control characters escaped."""
    if not isinstance(value, str):
        return str(value)
    return repr(value if len(value) <= 60 else value[:57] + "...")


def listed(values: Iterable[object], most: int = 6) -> str:
    items = list(values)
    text = ", ".join(shown(item) for item in items[:most])
    return text if len(items) <= most else f"{text} and {len(items) - most:,} more"


def typed(value: str) -> str:
    """A value as it would be typed after a flag."""
    return shlex.quote(value) if value.isprintable() and len(value) <= 80 else shown(value)


def counted(count: int, noun: str) -> str:
    return f"{count:,} {noun}{'' if count == 1 else 's'}"


def numbered(noun: str, numbers: Iterable[int]) -> str:
    """Such as "line 3" or "lines 1, 2"."""
    items = [int(number) for number in numbers]
    return f"{noun}{'' if len(items) == 1 else 's'} {listed(items)}"
