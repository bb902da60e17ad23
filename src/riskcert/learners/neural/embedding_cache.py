"""Embeddings on disk: one SQLite file for each encoder, so that a kill loses only the last few texts."""

import hashlib
import sqlite3
import warnings
from collections.abc import Iterator, Mapping, Sequence
from contextlib import closing, contextmanager
from pathlib import Path

import numpy as np

from riskcert.errors import RiskcertWarning
from riskcert.learners.neural.pretrained import cache_folder

_CHECK_BYTES = 8


class EmbeddingCache:
    """Maps a text to its float32 vector. It holds digests of texts, not the texts. Failing, it warns and is empty."""

    def __init__(self, identity: str) -> None:
        """`identity` is a digest of everything that an embedding's bits depend on, the text aside."""
        self.path, self.usable = cache_folder() / "embeddings" / f"{identity}.sqlite", True

    def get(self, texts: Sequence[str]) -> dict[str, np.ndarray]:
        found = {}
        with self._database() as database:
            for text in texts:
                key = _key(text)
                for (stored,) in database.execute("SELECT vector FROM embeddings WHERE text = ?", (key,)):
                    vector = stored[_CHECK_BYTES:]
                    # SQLite does not notice a damaged value, which would be certified and then fail to verify.
                    if stored == _sealed(key, vector):
                        found[text] = np.frombuffer(vector, dtype="<f4")
        return found

    def put(self, vectors: Mapping[str, np.ndarray]) -> None:
        rows = [(_key(text), _sealed(_key(text), vector.astype("<f4").tobytes())) for text, vector in vectors.items()]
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


def _key(text: str) -> bytes:
    return hashlib.sha256(text.encode()).digest()


def _sealed(key: bytes, vector: bytes) -> bytes:
    return hashlib.sha256(key + vector).digest()[:_CHECK_BYTES] + vector
