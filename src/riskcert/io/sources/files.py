"""Bytes from files, folders and compressed containers, within the limits."""

import gzip
import io
import unicodedata
import zipfile
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from riskcert.errors import RiskcertError
from riskcert.io.sources import limits
from riskcert.io.sources.rules import CURRENT, ReadingRules

_CHUNK = 1 << 22


@contextmanager
def damaged(what: str) -> Iterator[None]:
    """Turn whatever a library raises about bad bytes into our own error."""
    try:
        yield
    except (RiskcertError, KeyboardInterrupt, SystemExit, ImportError):
        raise
    except BaseException as error:  # a panic in a Rust library is not an Exception
        cause = str(error).partition("\n")[0][:160] or type(error).__name__
        raise RiskcertError(f"It cannot be read as {what} ({cause!r}). Save or download it again.") from error


def read_bytes(path: Path) -> bytes:
    """The file's contents, unpacked if it is gzip."""
    limits.check_bytes(path.stat().st_size)
    chunks, size = [], 0
    with path.open("rb") as stream:  # in chunks, because a pipe has no size
        while chunk := stream.read(_CHUNK):
            size += len(chunk)
            limits.check_bytes(size)
            chunks.append(chunk)
    data = b"".join(chunks)
    return _gunzip(data) if data.startswith(b"\x1f\x8b") else data


def _gunzip(packed: bytes) -> bytes:
    chunks, size = [], 0
    with damaged("gzip"), gzip.GzipFile(fileobj=io.BytesIO(packed)) as stream:
        while chunk := stream.read(_CHUNK):
            size += len(chunk)
            limits.check_unpacked(size, len(packed))
            if size <= limits.FREE_BYTES:  # past that, only count, so that a refusal costs little memory
                chunks.append(chunk)
        if size <= limits.FREE_BYTES:
            return b"".join(chunks)
        chunks.clear()
        stream.seek(0)
        return stream.read(size)


def open_zip(data: bytes) -> zipfile.ZipFile:
    """A zip whose members are within the limits. zipfile never yields more than a member declares."""
    with damaged("a zip, npz or xlsx file"):
        archive = zipfile.ZipFile(io.BytesIO(data))
    members = archive.infolist()
    limits.check_unpacked(sum(member.file_size for member in members), len(data))
    if any(member.compress_type not in (zipfile.ZIP_STORED, zipfile.ZIP_DEFLATED) for member in members):
        raise RiskcertError("It uses a zip method other than deflate. Unpack it, or save it again.")
    return archive


def visible(folder: Path, rules: ReadingRules = CURRENT) -> list[Path]:
    """A folder's entries in the same order on every system, without those that systems leave behind."""
    litter = ("__macosx", "thumbs.db", "desktop.ini", "_success", "_metadata", "_common_metadata")
    entries = (entry for entry in folder.iterdir() if entry.name[0] != "." and entry.name.lower() not in litter)
    # macOS stores é as two characters, and other systems as one.
    alike = rules.same_order_of_files
    return sorted(entries, key=lambda entry: (unicodedata.normalize("NFC", entry.name) if alike else "", entry.name))
