"""Writes a file whole or not at all, so that a kill or a full disk leaves any earlier file as it was."""

import contextlib
import glob
import os
import secrets
import sys
from collections.abc import Iterator
from pathlib import Path
from typing import BinaryIO

from riskcert.errors import RiskcertError

if sys.platform != "win32":
    import fcntl

_OWNER_ONLY = 0o600


def check_writable(path: str | os.PathLike[str]) -> None:
    """Fail now, rather than after long work, if `path` could not be written."""
    with _explained(path):
        temporary = _temporary_beside(Path(path))
        temporary.touch(exist_ok=False)
        temporary.unlink(missing_ok=True)


@contextlib.contextmanager
def replacing(path: str | os.PathLike[str], *, private: bool = False) -> Iterator[BinaryIO]:
    """A new file that takes the place of `path` once the block has finished.

    It has the mode and the group of the file that it replaces. A `private` one, which holds or reveals data rows, is
    open to its owner alone, from its first byte on.
    """
    with _explained(path):
        _clear_strays(Path(path))
        earlier = Path(path).stat() if Path(path).exists() else None
        with _claimed(Path(path), _OWNER_ONLY if private or earlier else 0o666) as temporary:
            with temporary.open("wb") as file:
                yield file
                file.flush()
                os.fsync(file.fileno())
            if earlier is not None:
                with contextlib.suppress(OSError, AttributeError):  # Windows has no groups, and some disks no modes
                    os.chown(temporary, -1, earlier.st_gid)
                private |= temporary.stat().st_gid != earlier.st_gid  # its mode must not open it to another group
                with contextlib.suppress(OSError):
                    temporary.chmod(earlier.st_mode & (_OWNER_ONLY if private else 0o777))
            temporary.replace(Path(path).resolve())


def write_text(path: str | os.PathLike[str], text: str, *, private: bool = False) -> None:
    with replacing(path, private=private) as file:
        file.write(text.encode())


@contextlib.contextmanager
def _claimed(path: Path, mode: int) -> Iterator[Path]:
    """A new temporary file, locked until it is moved. The system lifts the lock if this process is killed."""
    while True:
        temporary = _temporary_beside(path)
        try:
            with open(temporary, "xb", opener=lambda name, flags: os.open(name, flags, mode)) as claim:
                if sys.platform == "win32":  # which cannot move an open file, nor delete one that is being written
                    claim.close()
                else:
                    with contextlib.suppress(OSError):  # where locks do not work, nothing is cleared either
                        fcntl.flock(claim, fcntl.LOCK_EX)
                if temporary.exists():  # otherwise another save cleared it before it was locked
                    yield temporary
                    return
        finally:
            temporary.unlink(missing_ok=True)


def _clear_strays(path: Path) -> None:
    """Remove what killed saves to `path` left behind, and leave alone the file of a save in progress."""
    for stray in path.resolve().parent.glob(f".{glob.escape(path.name[:100])}.{'[0-9a-f]' * 8}.tmp"):
        with contextlib.suppress(OSError):
            if sys.platform == "win32":
                stray.unlink()
            elif stray.is_file():
                with stray.open("rb") as file:
                    fcntl.flock(file, fcntl.LOCK_EX | fcntl.LOCK_NB)
                    stray.unlink()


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
