"""Says which rows and columns a claim is about, where the reading of the file or the task narrowed them.

These choices are part of the recipe: made after looking at the data, they could make any model look good. So they are
derived from the very fields that the verifier follows, and shown wherever the claim is.
"""

from collections.abc import Mapping, Sequence
from typing import Any

from riskcert.data.task import Task
from riskcert.data.text_columns import MISSING_TEXT

_MOST_COLUMNS = 12
_MOST_VALUES = 100  # no list in a record that verifies is longer, so each is shown whole
_NARROW_ARRAYS = {"X": "float32", "y": "target_float32"}
_SAMPLING_COLUMNS = {"weights": "weights", "strata": "strata", "time": "times"}
_ROW_FLAGS = ("skip_lines", "skip_rows")


def scope_sentences(task: Task, reading: Mapping[str, Any] | None) -> list[str]:
    """A sentence for each choice that is not riskcert's default."""
    reading = reading or {}
    ordered = [column for column in task.layout.columns if column.levels is not None]
    return [
        *_sentences(_about_columns(reading), _MOST_COLUMNS),
        *_sentences(_about_values(reading), _MOST_VALUES),
        *(f"Column {c.name!r} has the declared order {_named(c.levels or (), _MOST_COLUMNS)}." for c in ordered),
    ]


def _about_columns(reading: Mapping[str, Any]) -> dict[str, Any]:
    columns, drawn = reading.get("columns") or (), reading.get("sampling") or {}

    def named(role: str) -> list[str]:
        return [column["name"] for column in columns if column["role"] == role]

    def having(key: str) -> list[tuple[str, str]]:
        return [(column["name"], column[key]) for column in columns if column.get(key)]

    # Without a header a name proves nothing, so the place that is really used is given too.
    places = [at for at, column in enumerate(columns) if column["role"] == "target" and not reading.get("header")]
    return {
        "The target is {}.": named("target"),
        "In a file without a header, that is the column at position {}.": places,
        "The groups are in {}.": named("group") or [name for name in [reading.get("group")] if name],
        **{f"The {words} are in {{}}.": [drawn[key]] for key, words in _SAMPLING_COLUMNS.items() if key in drawn},
        "Columns left out: {}.": None if reading.get("features") else named("dropped"),
        "The columns used are {}.": reading.get("features"),
        "Columns read beside the features: {}.": list(reading.get("side") or ()),
        "Columns read as labels: {}.": [name for name, _ in having("labels")],
        "Columns of dates, and their formats: {}.": [pair for pair in having("dates") if pair[1] != "year-first"],
        "Columns with units: {}.": having("unit"),
        "Columns of 32-bit numbers: {}.": [name for name, _ in having("float32")],
    }


def _about_values(reading: Mapping[str, Any]) -> dict[str, Any]:
    dialect = reading.get("dialect", {})
    flags, markers = dialect.get("flags", {}), reading.get("missing_text")
    usual = markers is None or set(markers) | {"", "?"} == MISSING_TEXT
    below_the_top = isinstance(flags.get("header"), int) and flags["header"] > 1
    said = (*_ROW_FLAGS, "header") if below_the_top else _ROW_FLAGS
    settings = [f"--{name.replace('_', '-')} {value}" for name, value in flags.items() if name not in said]
    return {
        "The claim covers only rows labelled {}.": reading.get("classes"),
        "The model gets its cells {}, without outer spaces or units.": ["cleaned"]
        * (reading.get("cells") == "cleaned"),
        "The old model gets its cells {}, without outer spaces or units.": ["cleaned"]
        * (reading.get("against_cells") == "cleaned"),
        "Labels are renamed, from and to: {}.": reading.get("label_map"),
        "These values are read as missing: {}.": [""] if reading.get("missing") == [] else reading.get("missing"),
        "Among text, these values are read as missing: {}.": None if usual else markers or [""],
        "These lines of the file are left out: {}.": flags.get("skip_lines"),
        "Lines left out at the top of the file: {}.": [flags["skip_rows"]] if flags.get("skip_rows") else None,
        "Lines above the header, on line {}, are left out.": [flags["header"]] if below_the_top else None,
        "The file is read with {}.": [setting.removesuffix(" True") for setting in settings],
        "The rows are those of the sheet {}.": [dialect["sheet"]] if dialect.get("sheet") else None,
        "The decimal mark is {}.": [","] if dialect.get("decimal") == "," else None,
        "Arrays of 32-bit numbers: {}.": [name for name, key in _NARROW_ARRAYS.items() if reading.get(key)],
        "Deep images are taken to use {} bits.": [reading["bits"]] if reading.get("bits") else None,
    }


def _sentences(choices: Mapping[str, Any], most: int) -> list[str]:
    return [template.format(_named(values, most)) for template, values in choices.items() if values]


def _named(values: Sequence[Any], most: int) -> str:
    more = f" and {len(values) - most:,} more" if len(values) > most else ""
    return ", ".join(f"{value!r:.220}" for value in values[:most]) + more
