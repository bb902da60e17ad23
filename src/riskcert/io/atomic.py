"""Writes a file whole or not at all, so that a kill or a full disk leaves any earlier file as it was."""

import contextlib
import os
import secrets
from collections.abc import Iterator
from pathlib import Path
from typing import BinaryIO

from riskcert.errors import RiskcertError


def check_writable(path: str | os.PathLike[str]) -> None:
    """Fail now, rather than after long work, if `path` could not be written."""
    with _explained(path):
        temporary = _temporary_beside(Path(path))
        temporary.touch(exist_ok=False)
        temporary.unlink()


@contextlib.contextmanager
def replacing(path: str | os.PathLike[str]) -> Iterator[BinaryIO]:
    """A new file that takes the place of `path` once the block has finished."""
    with _explained(path):
        temporary = _temporary_beside(Path(path))
        try:
            with temporary.open("xb") as file:
                yield file
                file.flush()
                os.fsync(file.fileno())
            temporary.replace(Path(path).resolve())
        finally:
            temporary.unlink(missing_ok=True)


def write_text(path: str | os.PathLike[str], text: str) -> None:
    with replacing(path) as file:
        file.write(text.encode())


def _temporary_beside(path: Path) -> Path:
    if path.exists() and not path.is_file():
        raise RiskcertError(f"Cannot write {path}: it is a folder or a device. Name a file.")
    if not path.parent.is_dir():
        raise RiskcertError(f"Cannot write {path}: there is no folder {path.parent}. Create it, or name another file.")
    return path.resolve().with_name(f".{path.name[:100]}.{secrets.token_hex(4)}.tmp")


@contextlib.contextmanager
def _explained(path: str | os.PathLike[str]) -> Iterator[None]:
    try:
        yield
    except OSError as error:
        raise RiskcertError(
            f"Cannot write {path}: {error.strerror or error}. Any earlier file is untouched. "
            "Free some space, or name another place."
        ) from error
