"""Read JSON Lines, or a table as one JSON value. Nested objects become columns such as "address.city"."""

import io
import json
import re
from collections.abc import Iterator
from typing import Any

import numpy as np
import polars as pl

from riskcert.errors import RiskcertError
from riskcert.io.sources import limits
from riskcert.io.sources.dataset import ReadOptions
from riskcert.io.sources.names import tidy_names
from riskcert.io.sources.raw import RawTable
from riskcert.io.sources.wording import counted, shown

_BATCH = 50_000
_COMMENT = re.compile(rb"^[ \t]*(?://|#|```).*", re.MULTILINE)  # safe, because no JSON string spans lines


def is_json(text: bytes) -> bool:
    return re.match(rb'\s*(\[\s*)?\{\s*["}]', _COMMENT.sub(b"", text[:4096])) is not None


def read_json_lines(text: bytes, options: ReadOptions) -> RawTable:
    limits.check_shape(text.count(b"\n"), 1)
    text, comments = _COMMENT.subn(b"", text)
    notes = [f"Skipped {counted(comments, 'line')} of comments."] if comments else []
    is_array = text[:4096].lstrip().startswith(b"[")
    whole = None if is_array else _one_table(text)
    word = "record" if is_array or whole else "line"
    keys: dict[str, None] = {}
    with_lists: set[str] = set()
    lines: list[int] = []
    frames, batch, filled = [], [], 0
    for line, record in enumerate(whole, 1) if whole else _records(text, is_array, options):
        if not isinstance(record, dict):
            raise RiskcertError(f'{word.title()} {line} is not an object such as {{"age": 39}}. Repair or remove it.')
        if not set(map(type, record.values())) <= {str, type(None)}:
            record = _flatten(record, with_lists)
        if not record.keys() <= keys.keys():
            keys |= dict.fromkeys(record)
        lines.append(line)
        batch.append(record)
        filled += len(record)
        if len(batch) * len(keys) >= 20 * _BATCH or len(batch) == _BATCH:
            limits.check_padding(len(lines), len(keys), filled)
            frames.append(_frame(batch, keys))
            batch = []
    limits.check_padding(len(lines), len(keys), filled)
    if not keys:
        raise RiskcertError("It has no values. Check the export that wrote it.")
    frame = pl.concat([*frames, _frame(batch, keys)], how="diagonal")
    columns = [
        column.reshape((-1, 1)).alias(name) if key in with_lists else column.alias(name)
        for column, key, name in zip(frame, keys, tidy_names(list(keys), notes), strict=True)
    ]
    return RawTable(columns, True, np.array(lines), {"format": "json"}, notes, word)


def _one_table(text: bytes) -> list[Any] | None:
    """The records, if the text is one object that holds a table in a layout that pandas or an API writes."""
    if re.match(rb"\s*\{.*\}[ \t]*\n\s*\{", text):  # JSON Lines
        return None
    try:
        top = _decode(text.decode())
    except (json.JSONDecodeError, RecursionError):
        return None
    values = list(top.values())
    if isinstance(top.get("columns"), list) and _all_of(top.get("data"), list):
        if any(len(row) != len(top["columns"]) for row in top["data"]):
            raise RiskcertError("Its rows of 'data' do not all have one value for each of its 'columns'. Repair them.")
        return [_object(list(zip(map(str, top["columns"]), row, strict=True))) for row in top["data"]]
    if len(tables := [value for value in values if _all_of(value, dict)]) == 1 and (len(top) == 1 or "data" in top):
        index = top["schema"].get("primaryKey") if isinstance(top.get("schema"), dict) else None
        return [{k: v for k, v in row.items() if [k] != index or k != "index"} for row in tables[0]]
    if _all_of(values, list) and len(set(map(len, values))) == 1 and values[0]:
        return [dict(zip(top, row, strict=True)) for row in zip(*values, strict=True)]
    if _all_of(values, dict):
        return _by_row_label(top)
    numbered = {name: value for name, value in top.items() if isinstance(value, dict) and "".join(value).isdigit()}
    if len(numbered) > 1 and not any(isinstance(top[name], dict) for name in top.keys() - numbered.keys()):
        return [top | row for row in _by_row_label(numbered)]  # a lone value holds for every row, as in pandas
    return [top]


def _all_of(values: Any, kind: type) -> bool:
    return isinstance(values, list) and bool(values) and all(isinstance(value, kind) for value in values)


def _by_row_label(top: dict[str, dict[str, Any]]) -> list[Any]:
    """An object of objects. Row labels are the keys that are numbers, or else the more numerous."""
    inner = list(dict.fromkeys(key for value in top.values() for key in value))
    numbered = [all(key.isdigit() for key in keys) for keys in (top, inner)]
    if not any(numbered) and any(len(value) != len(inner) for value in top.values()):
        return [top]  # one record with nested fields
    if numbered[0] if numbered[0] != numbered[1] else len(top) > len(inner):
        return list(top.values())
    limits.check_padding(len(inner), len(top), sum(map(len, top.values())))
    return [{name: column.get(label) for name, column in top.items()} for label in inner]


def _records(text: bytes, is_array: bool, options: ReadOptions) -> Iterator[tuple[int, Any]]:
    line = 1
    try:
        if is_array:
            yield from enumerate(_decode(text.decode()), 1)
            return
        for line, raw in enumerate(io.BytesIO(text), 1):
            skipped = line <= options.skip_rows or line in options.skip_lines
            if raw.strip() and not skipped:
                yield line, _decode(raw.decode())
    except json.JSONDecodeError as error:
        line = error.lineno if is_array else line
        raise RiskcertError(
            f"Line {line} is not valid JSON ({error.msg}). JSON Lines has one whole object on each line."
        ) from None
    except RecursionError:
        raise RiskcertError(f"Line {line} is nested too deeply. Save flat records.") from None
    except RiskcertError as error:
        raise RiskcertError(f"{error} (line {line})" if not is_array else str(error)) from None


def _object(pairs: list[tuple[str, Any]]) -> dict[str, Any]:
    record = dict(pairs)
    if len(record) < len(pairs):
        twice = next(key for key, _ in pairs if record.pop(key, pairs) is pairs)
        raise RiskcertError(f"The key {shown(twice)} appears twice in one object. Rename or remove one")
    return record


# Numbers stay as they are spelled, so that the rules for CSV read them.
_decode = json.JSONDecoder(parse_float=str, parse_int=str, parse_constant=str, object_pairs_hook=_object).decode


def _flatten(record: dict[str, Any], with_lists: set[str]) -> dict[str, str | None]:
    flat: dict[str, str | None] = {}
    stack = list(reversed(record.items()))
    while stack:
        key, value = stack.pop()
        if isinstance(value, dict):
            stack += [(f"{key}.{inner}", item) for inner, item in reversed(value.items())]
        elif isinstance(value, list):  # refused later, unless the column is dropped
            with_lists.add(key)
            flat[key] = ""
        else:
            flat[key] = str(value).lower() if isinstance(value, bool) else value
    return flat


def _frame(batch: list[dict[str, Any]], keys: dict[str, None]) -> pl.DataFrame:
    try:
        "".join(keys).encode()
        return pl.DataFrame(
            [pl.Series(str(at), [record.get(key) for record in batch], pl.String) for at, key in enumerate(keys)]
        )
    except (UnicodeEncodeError, TypeError):
        raise RiskcertError("It holds half of a \\u escape pair, which is not valid text. Export it again.") from None
