"""The categories that a finished model knows, so that a file's cells can be given back the spelling of its training.

A reader drops outer spaces and turns "01" or "36 months" into numbers. A model takes such a cell for an unknown
category without a word, and its certificate would then be about another model.
"""

import contextlib
import unicodedata
from collections.abc import Iterable, Sequence
from numbers import Real
from typing import Any

from sklearn.base import BaseEstimator

from riskcert.errors import RiskcertError, import_extra
from riskcert.learners.fitted import is_instance

_IMPUTER = "sklearn.impute.SimpleImputer"


def respelt(cells: list[Any], levels: Sequence[Any], name: Any) -> list[Any]:
    """Each cell as the level that it stands for, or as it is."""
    spelling = {cell_key(level): level for level in levels}
    for level in levels:
        if (other := spelling.setdefault(_as_read(level), level)) != level:
            raise RiskcertError(
                f"The model tells {other!r:.40} from {level!r:.40} in column {name!r}, which a file does not. "
                "Certify it from Python on a pandas frame like that of its training, or a column of its predictions."
            )
    numbers = {cell_key(level): level for level in levels if not isinstance(level, str)}
    found = {cell: spelling.get(cell_key(cell), numbers.get(_as_read(cell), cell)) for cell in set(cells)}
    return [found[cell] for cell in cells]


def text_as_read(text: str) -> str:
    return unicodedata.normalize("NFC", text).replace("\u00a0", " ").strip()


def _as_read(level: Any) -> Any:
    """As a number, if it is one."""
    if not isinstance(level, str):
        return cell_key(level)
    text = text_as_read(level)
    for number in (int, float):
        with contextlib.suppress(ValueError, OverflowError):
            return cell_key(number(text)) or text
    return {"false": "0", "true": "1"}.get(text.lower(), text)


def cell_key(cell: Any) -> Any:
    """A category that is a number may come as one or as its text."""
    if isinstance(cell, str):
        return cell
    return None if cell is None or cell != cell else str(int(cell)) if float(cell).is_integer() else str(cell)


def encoder_levels(model: Any) -> dict[str, list[Any]]:
    """By column, from the encoders anywhere in a scikit-learn model that know which columns they were given."""
    found: dict[str, dict[Any, None]] = {}
    waiting, seen = [model], {id(model)}
    while waiting:
        part = encoder = waiting.pop()
        if steps := getattr(part, "steps", None):  # an imputer passes its columns on, without their names
            encoder = next((step for _, step in steps if not is_instance(step, _IMPUTER)), None)
        names, categories = getattr(part, "feature_names_in_", ()), getattr(encoder, "categories_", ())
        if len(names) == len(categories):
            for name, levels in zip(names, categories, strict=True):
                found.setdefault(str(name), {}).update(dict.fromkeys(_plain(levels.tolist())))
        for held in part if isinstance(part, list | tuple) else getattr(part, "__dict__", {}).values():
            if isinstance(held, BaseEstimator | list | tuple) and id(held) not in seen:
                seen.add(id(held))
                waiting.append(held)
    return {name: list(levels) for name, levels in found.items()}


def _plain(levels: Iterable[Any]) -> list[Any]:
    return [level for level in levels if isinstance(level, str | Real) and level == level]


def onnx_levels(content: bytes) -> list[str]:
    """Those of all its columns together."""
    nodes = import_extra("onnx", "onnx").load_from_string(content).graph.node
    lists = [one.strings for node in nodes for one in node.attribute if one.name in ("cats_strings", "keys_strings")]
    return list(dict.fromkeys(text.decode() for texts in lists for text in texts))
