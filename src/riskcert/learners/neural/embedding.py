"""A frozen encoder as a fixed map from one text to one vector."""

import importlib.metadata
from collections.abc import Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from functools import cached_property
from typing import Any

import numpy as np
import torch

from riskcert.data.digest import digest_json
from riskcert.errors import RiskcertError
from riskcert.learners.neural import runtime
from riskcert.learners.neural.embedding_cache import EmbeddingCache
from riskcert.learners.neural.pretrained import Pretrained

TEXTS_AT_ONCE = 64  # between two writes to the cache


class Embedder:
    """Each text goes through the encoder alone and on one thread, so its bits depend on no other text.

    Several threads each take their own texts, which makes the result independent of their number too.
    """

    def __init__(self, pretrained: Pretrained, pooling: str, max_tokens: int, device: torch.device) -> None:
        self.pretrained, self.pooling, self.max_tokens, self.device = pretrained, pooling, max_tokens, device

    @cached_property
    def identity(self) -> str:
        machine = runtime.describe(self.device) | {"threads": 1}
        version = importlib.metadata.version("transformers")
        return digest_json([self.pretrained.digest, self.pooling, self.max_tokens, machine, version])

    def embed(self, texts: Sequence[str], *, cached: bool) -> np.ndarray:
        """Unit vectors, a row for each text."""
        distinct = list(dict.fromkeys(texts))
        cache = EmbeddingCache(self.identity) if cached else None
        vectors = cache.get(distinct) if cache else {}
        missing = [text for text in distinct if text not in vectors]
        with _single_threaded_workers() as pool:
            for start in range(0, len(missing), TEXTS_AT_ONCE):
                some = missing[start : start + TEXTS_AT_ONCE]
                tokens = [self.pretrained.tokens(text, self.max_tokens) for text in some]
                new = dict(zip(some, pool.map(self._vector, [self._model] * len(some), tokens), strict=True))
                vectors |= new
                if cache:
                    cache.put(new)
        return np.stack([vectors[text] for text in texts])

    @cached_property
    def _model(self) -> Any:
        # Weights that the files lack, such as an unused pooler's, are drawn at random.
        with runtime.seeded(0, runtime.CPU):
            model = self.pretrained.model("AutoModel")
        return (model.get_encoder() if model.config.is_encoder_decoder else model).to(self.device)

    def _vector(self, model: Any, tokens: list[int]) -> np.ndarray:
        try:
            with torch.inference_mode():
                states = model(input_ids=torch.tensor([tokens], device=self.device)).last_hidden_state[0]
        except (RuntimeError, ValueError, TypeError, IndexError, AttributeError) as error:
            raise RiskcertError(
                f"{self.pretrained.name} cannot encode a text of {len(tokens)} tokens: {error!s:.200}. "
                "Use a text encoder such as BERT, or lower max_tokens."
            ) from error
        pooled = states.mean(dim=0) if self.pooling == "mean" else states[0]
        return torch.nn.functional.normalize(pooled, dim=0).cpu().numpy()


@contextmanager
def _single_threaded_workers() -> Iterator[ThreadPoolExecutor]:
    threads = torch.get_num_threads()
    try:
        with ThreadPoolExecutor(threads, initializer=torch.set_num_threads, initargs=(1,)) as pool:
            yield pool
    finally:
        torch.set_num_threads(threads)
