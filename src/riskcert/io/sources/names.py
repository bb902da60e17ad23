"""Column names: tidy them, and find the column that a user or a record means."""

import difflib
import re
import unicodedata
from collections.abc import Sequence

from riskcert.errors import RiskcertError
from riskcert.io.sources.wording import listed, shown

PLAIN_TARGETS = ("class", "label", "target", "y")


def name_key(name: str) -> str:
    """Equal for names that differ only in letter case, spaces, underscores or Unicode form."""
    return "".join(unicodedata.normalize("NFKC", name).casefold().replace("_", " ").split())


def placeholder(position: int) -> str:
    return f"col{position}"


def tidy_names(names: Sequence[str | None], notes: list[str]) -> list[str]:
    """Distinct names without stray spaces. A column with no name is called after its position."""
    tidy: dict[str, None] = {}
    copies: dict[str, int] = {}
    for position, given in enumerate(names):
        name = base = " ".join(unicodedata.normalize("NFC", given or "").split()) or placeholder(position)
        if re.fullmatch(r"\*|\^.*\$", name):  # polars would take it for a pattern
            name = base = "_" + name
        while name in tidy:
            copies[base] = copies.get(base, 1) + 1
            name = f"{base}_{copies[base]}"
        tidy[name] = None
    if copies:
        notes.append(f"Some columns share a name ({listed(copies)}), so later ones end in _2, _3 and so on.")
    return list(tidy)


def find_column(names: Sequence[str], wanted: str, flag: str, *, by_position: bool = True) -> str:
    """The column with this name, else with nearly this name, else at this position."""
    wanted = str(wanted)
    if wanted in names:
        return wanted
    alike = [name for name in names if name_key(name) == name_key(wanted)]
    if len(alike) == 1:
        return alike[0]
    if alike:
        raise RiskcertError(f"{flag} {shown(wanted)} could mean any of {listed(alike)}. Spell it exactly.")
    if not by_position:
        raise RiskcertError(f"{flag} {shown(wanted)} is absent.{suggestion(wanted, names)} Add or rename it.")
    if re.fullmatch(r"-?[0-9]{1,9}", wanted) and -len(names) <= int(wanted) < len(names):
        return names[int(wanted)]
    raise RiskcertError(
        f"{flag} {shown(wanted)} is not a column.{suggestion(wanted, names)} The columns are {listed(names, 30)}. "
        f"A position from 0 to {len(names) - 1} works too, and -1 is the last."
    )


def nearest(wanted: str, names: Sequence[str]) -> str | None:
    key = name_key(wanted)[:100]
    keys = {name_key(name)[:100]: name for name in names[:2000]}
    close = [other for other in keys if key and other.startswith(key)] or difflib.get_close_matches(key, keys, 1, 0.7)
    return keys.get(key) or (keys[close[0]] if close else None)


def suggestion(wanted: str, names: Sequence[str]) -> str:
    close = nearest(wanted, names)
    return f" Did you mean {shown(close)}?" if close else ""


class TargetNote(str):
    """The note that says which column became the target, when none was named."""


def default_target(names: Sequence[str], notes: list[str]) -> str:
    plain = [name for name in names if name_key(name) in PLAIN_TARGETS]
    if any(name_key(name) == "x" for name in names) and name_key(names[-1]) != "y":  # x and y are coordinates
        plain = [name for name in plain if name_key(name) != "y"]
    target, why = (plain[0], "because of its name") if len(plain) == 1 else (names[-1], "the last column")
    notes.append(TargetNote(f"The target is {shown(target)}, {why}. Choose another with --target."))
    return target
