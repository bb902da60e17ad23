"""A frozen encoder as a fixed map from one row to one unit vector, with its results cached on disk."""

import hashlib
import importlib.metadata
import sqlite3
import sys
import warnings
from abc import ABC, abstractmethod
from collections.abc import Iterable, Iterator, Mapping
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing, contextmanager
from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np
import torch

from riskcert.data.digest import digest_json
from riskcert.errors import RiskcertWarning, import_extra
from riskcert.learners.neural import runtime
from riskcert.learners.neural.hub import cache_folder
from riskcert.learners.neural.pretrained import Pretrained

ROWS_AT_ONCE = 64  # between two writes to the cache
_CHECKSUM_BYTES = 8


class Embedder(ABC):
    """Each row goes through the encoder alone and on one thread, so its bits depend on no other row.

    Several threads each take their own rows, which makes the result independent of their number too.
    """

    unit: str  # what a row is called

    def __init__(self, pretrained: Pretrained, device: torch.device) -> None:
        self.pretrained, self.device = pretrained, device

    @abstractmethod
    def settings(self) -> list[Any]:
        """What a vector depends on besides the row, the encoder's files, PyTorch, transformers and the hardware."""

    @abstractmethod
    def content(self, row: Any) -> bytes:
        """Equal only for rows with the same vector."""

    @abstractmethod
    def load(self) -> Any:
        """The network, on the CPU."""

    @abstractmethod
    def inputs(self, row: Any) -> Any:
        """What `pooled` takes. Only the calling thread runs this, since tokenizers cannot be shared."""

    @abstractmethod
    def pooled(self, model: Any, inputs: Any) -> torch.Tensor: ...

    @cached_property
    def identity(self) -> str:
        hardware = runtime.describe(self.device) | {"threads": 1}
        version = importlib.metadata.version("transformers")
        return digest_json([self.pretrained.digest, *self.settings(), hardware, version])

    def embed(self, rows: Any, *, cached: bool) -> np.ndarray:
        """Unit vectors, one for each row. The rows may be on disk: only a few are held at a time."""
        keys = [hashlib.sha256(self.content(row)).digest() for row in rows]
        positions = {key: at for at, key in enumerate(keys)}
        cache = EmbeddingCache(self.identity) if cached else None
        vectors = cache.get(positions) if cache else {}
        missing = [key for key in positions if key not in vectors]
        with _single_threaded_workers() as pool, slow_progress_bar("Encoding", len(missing), self.unit) as bar:
            for start in range(0, len(missing), ROWS_AT_ONCE):
                some = missing[start : start + ROWS_AT_ONCE]
                inputs, new = [self.inputs(rows[positions[key]]) for key in some], {}
                for key, vector in zip(some, pool.map(self._vector, [self._model] * len(some), inputs), strict=True):
                    new[key] = vector
                    bar.update()
                vectors |= new
                if cache:
                    cache.put(new)
        return np.stack([vectors[key] for key in keys])

    @cached_property
    def _model(self) -> Any:
        # Weights that the files lack, such as an unused pooler's, are drawn at random.
        with runtime.seeded(0, runtime.CPU):
            return self.load().to(self.device)

    def _vector(self, model: Any, inputs: Any) -> np.ndarray:
        with torch.inference_mode():
            return torch.nn.functional.normalize(self.pooled(model, inputs), dim=0).cpu().numpy()


@contextmanager
def _single_threaded_workers() -> Iterator[ThreadPoolExecutor]:
    threads = torch.get_num_threads()
    try:
        with ThreadPoolExecutor(threads, initializer=torch.set_num_threads, initargs=(1,)) as pool:
            yield pool
    finally:
        torch.set_num_threads(threads)


class EmbeddingCache:
    """Maps the digest of a text or an image to its float32 vector, in one SQLite file for each encoder.

    If the file cannot be used, the cache warns once and then behaves as if it were empty.
    """

    def __init__(self, identity: str) -> None:
        """`identity` is a digest of everything that an embedding's bits depend on, the row aside."""
        self.path, self.usable = cache_folder() / "embeddings" / f"{identity}.sqlite", True

    def get(self, keys: Iterable[bytes]) -> dict[bytes, np.ndarray]:
        found = {}
        with self._database() as database:
            for key in keys:
                for (stored,) in database.execute("SELECT vector FROM embeddings WHERE text = ?", (key,)):
                    vector = stored[_CHECKSUM_BYTES:]
                    # SQLite does not notice a damaged value, which would be certified and then fail to verify.
                    if stored == _with_checksum(key, vector):
                        found[key] = np.frombuffer(vector, dtype="<f4")
        return found

    def put(self, vectors: Mapping[bytes, np.ndarray]) -> None:
        rows = [(key, _with_checksum(key, vector.astype("<f4").tobytes())) for key, vector in vectors.items()]
        with self._database() as database:
            database.executemany("INSERT OR REPLACE INTO embeddings VALUES (?, ?)", rows)

    @contextmanager
    def _database(self) -> Iterator[sqlite3.Connection]:
        """One transaction."""
        database = None
        try:
            if self.usable:
                self.path.parent.mkdir(parents=True, exist_ok=True)
                self.path.touch(mode=0o600)  # an embedding tells much of its text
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


def _with_checksum(key: bytes, vector: bytes) -> bytes:
    return hashlib.sha256(key + vector).digest()[:_CHECKSUM_BYTES] + vector


def slow_progress_bar(verb: str, total: int, unit: str) -> Any:
    """A tqdm bar on stderr that appears only if the work is slow, and that is written to a log file twice a minute."""
    live = sys.stderr is not None and (sys.stderr.isatty() or "ipykernel" in sys.modules)
    return import_extra("tqdm", "text").tqdm(
        desc=f"{verb} {unit}s", total=total, unit=unit, leave=False, delay=2 if live else 30,
        mininterval=0.25 if live else 30, maxinterval=60, smoothing=0,
    )  # fmt: skip
