"""Tells when two spellings are the same label."""

import math
import unicodedata
from collections.abc import Iterable, Sequence
from typing import Any


def label_key(label: object) -> str | float:
    """Equal for harmless respellings: 1, 1.0, "1" and true."""
    text = unicodedata.normalize("NFC", str(label)).strip()
    if text.lower() in ("true", "false"):
        return float(text.lower() == "true")
    try:
        number = float(text)
    except ValueError:
        return text
    return number if math.isfinite(number) and abs(number) < 2**53 and "_" not in text else text


def positions_among(labels: Iterable[Any], known: Sequence[Any]) -> list[int]:
    """The position in `known` of each label, as it is spelt or else harmlessly respelt. It is -1 for any other."""
    exact = {label: at for at, label in enumerate(known)}
    alike = {label_key(label): at for at, label in enumerate(known)}
    return [-1 if label is None else exact.get(label, alike.get(label_key(label), -1)) for label in labels]
