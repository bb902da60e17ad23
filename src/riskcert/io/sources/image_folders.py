"""Which files of a folder are images, the class of each, and which subfolder is a test set."""

import unicodedata
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Self

import numpy as np

from riskcert.errors import RiskcertError
from riskcert.io.sources.files import visible
from riskcert.io.sources.raw import RawArrays
from riskcert.io.sources.rules import ReadingRules
from riskcert.io.sources.wording import counted, listed

_SUFFIXES = (".png", ".jpg", ".jpeg", ".jfif", ".bmp", ".gif", ".tif", ".tiff", ".webp", ".pgm", ".ppm", ".pbm")


@dataclass(frozen=True)
class Listing:
    """Each file's name is its path within the folder, in a form that can be printed."""

    images: dict[Path, str]
    others: list[str]

    @classmethod
    def of(cls, path: Path, rules: ReadingRules) -> Self:
        if not path.is_dir():
            path.stat()  # a missing file is named as such, and not as damaged
            return cls({path: _printable(path.name)}, [])
        names = {file: _printable(file.relative_to(path).as_posix()) for file in _walk(path, 8, rules)}
        images = {file: name for file, name in names.items() if is_image(file)}
        return cls(images, [name for file, name in names.items() if file not in images])

    def labels(self) -> np.ndarray | None:
        loose = [name for name in self.images.values() if "/" not in name]
        if loose and len(loose) < len(self.images):
            raise RiskcertError(f"Images lie beside the class subfolders: {listed(loose)}. Move each into its class.")
        return None if loose else np.array([name.partition("/")[0] for name in self.images.values()])

    def notes(self) -> list[str]:
        ignored = [name.rpartition("/")[2] for name in self.others]
        return [f"Ignored {counted(len(ignored), 'file')} in no known image format: {listed(ignored)}."] * bool(ignored)


def read_folder(
    path: Path, rules: ReadingRules, load: Callable[[Listing, RawArrays | None], RawArrays], *, with_test: bool = True
) -> RawArrays:
    """`load` decodes a listing. For a test set it is also given the training images, whose form it must take."""
    folders = {entry.name.lower(): entry for entry in visible(path) if entry.is_dir()} if path.is_dir() else {}
    split = "train" in folders and set(folders) <= {"train", "test", "val", "valid", "validation"}
    training = Listing.of(folders["train"], rules) if split else None
    # Where "train" has no subfolders of images it is a class, as beside "car".
    if training is None or not any("/" in name for name in training.images.values()):
        return load(Listing.of(path, rules), None)
    raw = load(training, None)
    held_out = next((folders[name] for name in sorted(folders) if name != "train" and with_test), None)
    test = held_out and load(Listing.of(held_out, rules), raw)
    raw.test = test if test and test.y is not None else None
    tested = f", and {held_out.name!r} is the test set" if held_out and raw.test else " alone"
    raw.notes.append(f"Read the subfolder 'train'{tested}.")
    return raw


def is_image(file: Path) -> bool:
    return file.suffix.lower() in _SUFFIXES


def _printable(name: str) -> str:
    return unicodedata.normalize("NFC", name.encode(errors="surrogateescape").decode(errors="replace"))


def _walk(folder: Path, depth: int, rules: ReadingRules) -> Iterator[Path]:
    if not depth:
        raise RiskcertError("Its subfolders are nested past the limit of 8. Look for a link that forms a loop.")
    for entry in visible(folder, rules):
        if entry.is_dir():
            yield from _walk(entry, depth - 1, rules)
        else:
            yield entry
