"""Says which rows and columns a claim is about, where the reading of the file or the task narrowed them.

These choices are part of the recipe: made after looking at the data, they could make any model look good. So they are
derived from the very fields that the verifier follows, and shown wherever the claim is.
"""

from collections.abc import Mapping, Sequence
from typing import Any

from riskcert.data.task import Task

_MOST_NAMED = 12


def scope_sentences(task: Task, reading: Mapping[str, Any] | None) -> list[str]:
    reading = reading or {}
    flags = reading.get("dialect", {}).get("flags", {})

    def columns(role: str) -> list[str]:
        return [column["name"] for column in reading.get("columns") or () if column["role"] == role]

    choices = {
        "The target is {}.": columns("target"),
        "Groups are told by {}.": columns("group"),
        "Columns left out: {}.": columns("dropped"),
        "The claim covers only rows labelled {}.": reading.get("classes"),
        "Labels are renamed, from and to: {}.": reading.get("label_map"),
        "These values are read as missing: {}.": reading.get("missing"),
        "These lines of the file are left out: {}.": flags.get("skip_lines"),
        "Lines left out at the top of the file: {}.": [flags["skip_rows"]] if flags.get("skip_rows") else None,
        "Lines above the header, on line {}, are left out.": [flags["header"]]
        if _is_line(flags.get("header"))
        else None,
    }
    ordered = [column for column in task.layout.columns if column.levels is not None]
    return [
        *(template.format(_named(values)) for template, values in choices.items() if values),
        *(f"Column {column.name!r} has the declared order {_named(column.levels or ())}." for column in ordered),
    ]


def _is_line(header: Any) -> bool:
    return isinstance(header, int) and header > 1


def _named(values: Sequence[Any]) -> str:
    more = f" and {len(values) - _MOST_NAMED:,} more" if len(values) > _MOST_NAMED else ""
    return ", ".join(f"{value!r:.80}" for value in values[:_MOST_NAMED]) + more
