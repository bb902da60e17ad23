"""From bytes in a documented encoding to UTF-8 with plain line ends."""

import math
import re

import charset_normalizer

from riskcert.errors import RiskcertError
from riskcert.io.sources.rules import CURRENT, ReadingRules

# Of those that give lines of text, the earliest is taken. The library's own first choice is cp1252 for some UTF-8.
_RANKS = {"utf_8": 0, "utf_32": 1, "utf_16": 1, "cp1252": 2, "utf_16_le": 3, "utf_16_be": 3}
_MOST_CHAOS = 1.0  # the library's measure of gibberish, above which cp1252 is more likely another script
_REMEDY = "Name its encoding, such as --encoding cp1252, cp1251 or gbk, or save it as UTF-8."


def to_utf8(
    data: bytes, encoding: str | None, rules: ReadingRules = CURRENT, *, lines_before: int = 0
) -> tuple[bytes, str, list[str]]:
    """The text, the encoding that it had, and notes."""
    notes = []
    if encoding is None:
        encoding = _encoding_of(data, _MOST_CHAOS if rules.doubts_cp1252 else math.inf)
        if encoding == "cp1252":
            notes.append("The file is not UTF-8, so it was read as cp1252. If letters look wrong, give --encoding.")
    try:
        data = data.decode(encoding).replace("\ufeff", "").encode()
    except LookupError:
        raise RiskcertError(f"There is no text encoding called {encoding!r}. {_REMEDY}") from None
    except ValueError as error:
        line = data.count(b"\n", 0, getattr(error, "start", 0)) + 1 + lines_before
        raise RiskcertError(f"Line {line} is not valid {encoding}. {_REMEDY}") from None
    if b"\r" in data:
        data = data.replace(b"\r\r\n", b"\n").replace(b"\r\n", b"\n").replace(b"\r", b"\n")
    if not _is_text(data[:4096].decode(errors="replace")):
        raise RiskcertError("It is not text, nor a format that riskcert reads. Save it as CSV, Parquet, xlsx or npz.")
    return data.removesuffix(b"\x1a"), encoding, notes  # DOS programs end a file with Ctrl-Z


def _encoding_of(data: bytes, most_chaos: float) -> str:
    found = charset_normalizer.from_bytes(data, cp_isolation=list(_RANKS), threshold=1e9, preemptive_behaviour=False)
    ranked = []
    for match in found:
        name = min(match.could_be_from_charset, key=_RANKS.__getitem__)
        head = data[:4096].decode(name, errors="replace")
        lines = name in ("utf_8", "cp1252") or "\n" in head or "\r" in head or match.bom
        if lines and _is_text(head) and (name != "cp1252" or match.chaos <= most_chaos):
            ranked.append((_RANKS[name], match.chaos, name.replace("_", "-")))
    if not ranked:
        raise RiskcertError(f"It is not text in UTF-8, UTF-16 or cp1252, nor a format that riskcert reads. {_REMEDY}")
    return min(ranked)[2]


def _is_text(head: str) -> bool:
    return len(re.findall(r"[\x00-\x08\x0e-\x19]", head)) <= max(4, len(head) // 20)
