"""A frozen encoder as a fixed map from one row to one unit vector."""

import hashlib
import importlib.metadata
from abc import ABC, abstractmethod
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from functools import cached_property
from typing import Any

import numpy as np
import torch

from riskcert.data.digest import digest_json
from riskcert.learners.neural import runtime
from riskcert.learners.neural.embedding_cache import EmbeddingCache
from riskcert.learners.neural.pretrained import Pretrained
from riskcert.learners.neural.waiting import counter

ROWS_AT_ONCE = 64  # between two writes to the cache


class Embedder(ABC):
    """Each row goes through the encoder alone and on one thread, so its bits depend on no other row.

    Several threads each take their own rows, which makes the result independent of their number too.
    """

    unit: str  # what a row is called

    def __init__(self, pretrained: Pretrained, device: torch.device) -> None:
        self.pretrained, self.device = pretrained, device

    @abstractmethod
    def settings(self) -> list[Any]:
        """What a vector depends on besides the row, the encoder's files, PyTorch, transformers and the machine."""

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
        machine = runtime.describe(self.device) | {"threads": 1}
        version = importlib.metadata.version("transformers")
        return digest_json([self.pretrained.digest, *self.settings(), machine, version])

    def embed(self, rows: Any, *, cached: bool) -> np.ndarray:
        """Unit vectors, one for each row. The rows may be on disk: only a few are held at a time."""
        keys = [hashlib.sha256(self.content(row)).digest() for row in rows]
        positions = {key: at for at, key in enumerate(keys)}
        cache = EmbeddingCache(self.identity) if cached else None
        vectors = cache.get(positions) if cache else {}
        missing = [key for key in positions if key not in vectors]
        with _single_threaded_workers() as pool, counter("Encoding", len(missing), self.unit) as bar:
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
