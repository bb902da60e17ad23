"""Find the Parquet parts in a folder, and say what else it holds."""

from collections.abc import Iterator
from pathlib import Path
from urllib.parse import unquote

from riskcert.io.sources.files import visible
from riskcert.io.sources.parquet import Keys, Part
from riskcert.io.sources.rules import ReadingRules
from riskcert.io.sources.wording import listed

_MISSING_KEY = "__HIVE_DEFAULT_PARTITION__"
_SUFFIXES = (".parquet", ".pq")


def is_parquet(path: Path) -> bool:
    if not path.is_file():
        return False
    with path.open("rb") as stream:
        start = stream.read(4)
        stream.seek(max(0, path.stat().st_size - 4))
        return start == stream.read(4) == b"PAR1"


def parquet_parts(folder: Path, rules: ReadingRules) -> tuple[list[Part], list[str]]:
    """The parts in a folder and its subfolders, in the order of their names, and notes on the rest."""
    parts: list[Part] = []
    skipped: list[str] = []
    nested: dict[str, None] = {}
    for entry, keys in _entries(folder, (), (folder.resolve(),), rules):
        place = entry.relative_to(folder)
        plain = [name for name in place.parts[:-1] if "=" not in name]
        named = entry.suffix.lower() in _SUFFIXES and entry.is_file()
        if named or (rules.finds_all_parts and is_parquet(entry)):
            parts.append(Part(entry.resolve(), keys))
            nested |= dict.fromkeys(plain[:1])
        elif plain and not parts and len(skipped) > 20:  # such as a folder of images, which may be large
            return [], []
        else:
            skipped.append(place.as_posix())
    notes = [f"Read the Parquet parts in the subfolders {listed(nested)} as rows of one table."] if nested else []
    return parts, notes + ([f"Skipped {listed(skipped)}, as no Parquet parts of the table."] if skipped else [])


def _entries(folder: Path, keys: Keys, above: tuple[Path, ...], rules: ReadingRules) -> Iterator[tuple[Path, Keys]]:
    """The files, and the subfolders that are not entered: writers' own, such as _temporary, and links back up."""
    for entry in visible(folder, rules):
        name, is_key, value = map(unquote, entry.name.partition("="))
        entered = name not in dict(keys) if is_key else rules.finds_all_parts and not name.startswith("_")
        if entry.is_dir() and entered and entry.resolve() not in above:
            below = (*keys, (name, None if value == _MISSING_KEY else value)) if is_key else keys
            yield from _entries(entry, below, (*above, entry.resolve()), rules)
        else:
            yield entry, keys
