"""Embeddings on disk: one SQLite file for each encoder, so that a kill loses only the last few rows."""

import hashlib
import sqlite3
import warnings
from collections.abc import Iterable, Iterator, Mapping
from contextlib import closing, contextmanager
from pathlib import Path

import numpy as np

from riskcert.errors import RiskcertWarning
from riskcert.learners.neural.hub import cache_folder

_CHECK_BYTES = 8


class EmbeddingCache:
    """Maps the digest of a text or an image to its float32 vector. Failing, it warns and is empty."""

    def __init__(self, identity: str) -> None:
        """`identity` is a digest of everything that an embedding's bits depend on, the row aside."""
        self.path, self.usable = cache_folder() / "embeddings" / f"{identity}.sqlite", True

    def get(self, keys: Iterable[bytes]) -> dict[bytes, np.ndarray]:
        found = {}
        with self._database() as database:
            for key in keys:
                for (stored,) in database.execute("SELECT vector FROM embeddings WHERE text = ?", (key,)):
                    vector = stored[_CHECK_BYTES:]
                    # SQLite does not notice a damaged value, which would be certified and then fail to verify.
                    if stored == _sealed(key, vector):
                        found[key] = np.frombuffer(vector, dtype="<f4")
        return found

    def put(self, vectors: Mapping[bytes, np.ndarray]) -> None:
        rows = [(key, _sealed(key, vector.astype("<f4").tobytes())) for key, vector in vectors.items()]
        with self._database() as database:
            database.executemany("INSERT OR REPLACE INTO embeddings VALUES (?, ?)", rows)

    @contextmanager
    def _database(self) -> Iterator[sqlite3.Connection]:
        """One transaction."""
        database = None
        try:
            if self.usable:
                self.path.parent.mkdir(parents=True, exist_ok=True)
                database = _open(self.path)
        except (OSError, sqlite3.Error) as error:
            self._give_up(error)
        try:
            with closing(database or _open(":memory:")) as connection, connection:
                yield connection
        except sqlite3.Error as error:
            self._give_up(error)

    def _give_up(self, error: Exception) -> None:
        self.usable = False
        message = f"Embeddings are not cached: {self.path}: {error}. Delete it, or set RISKCERT_CACHE to a folder."
        warnings.warn(message, RiskcertWarning, stacklevel=2)


def _open(path: Path | str) -> sqlite3.Connection:
    database = sqlite3.connect(path, timeout=60)
    try:
        database.execute("CREATE TABLE IF NOT EXISTS embeddings (text BLOB PRIMARY KEY, vector BLOB NOT NULL)")
    except sqlite3.Error:
        database.close()
        raise
    return database


def _sealed(key: bytes, vector: bytes) -> bytes:
    return hashlib.sha256(key + vector).digest()[:_CHECK_BYTES] + vector
