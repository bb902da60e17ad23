"""Pick-to-Learn on a linear head over a frozen text encoder."""

import contextlib
import math
import re
from collections.abc import Iterator, Mapping
from functools import lru_cache
from numbers import Real
from typing import Any

import numpy as np
import torch
from sklearn.base import BaseEstimator

from riskcert.data.rows import Rows
from riskcert.data.task import Task
from riskcert.errors import ArchiveError, RiskcertError
from riskcert.learners.constant import Constant
from riskcert.learners.neural import pretrained, runtime
from riskcert.learners.neural.embedding import Embedder
from riskcert.learners.neural.linear_head import LinearHead
from riskcert.learners.neural.pretrained import TEXT_ENCODER
from riskcert.learners.neural.texts import check_counts, texts_of
from riskcert.protocol.learner import Learner, Predictor, Setup

_E5 = re.compile(r"\be5\b")
# The encoder stays loaded between calls, and out of the learner, which is cloned and pickled.
_embedder = lru_cache(maxsize=1)(Embedder)


class TextLearner(Learner, BaseEstimator):
    """Embeds each text with a frozen Hugging Face encoder, and fits a ridge head on the prior rows and picks.

    Parameters
    ----------
    encoder : the name or folder of a model that `AutoModel` loads from safetensors
    prefix : put before every text; "auto" is "query: " for the E5 models, which were trained with it, else nothing
    pooling : "mean" of the tokens' states, or the "first" token's
    max_tokens : a text is cut to this many tokens
    ridge : the head's penalty, in units of the embeddings' variance
    cache : keep embeddings on disk, in the folder that RISKCERT_CACHE names or else the user's cache folder
    device : "auto", "cpu" or a CUDA device
    """

    exact_memo = True
    probabilistic = True

    def __init__(
        self,
        encoder: str = TEXT_ENCODER,
        *,
        prefix: str = "auto",
        pooling: str = "mean",
        max_tokens: int = 512,
        ridge: float = 10.0,
        cache: bool = True,
        device: str = "auto",
    ) -> None:
        self.encoder = encoder
        self.prefix = prefix
        self.pooling = pooling
        self.max_tokens = max_tokens
        self.ridge = ridge
        self.cache = cache
        self.device = device

    def loop_defaults(self, task: Task) -> dict[str, Any]:
        # The worst rows of a text corpus are its mislabelled ones.
        return {"ranking": "least_wrong"} if task.is_classification else {"ranking": "tag"}

    def environment(self) -> dict[str, Any]:
        described = runtime.describe(runtime.choose_device(self.device))
        del described["threads"]  # no embedding depends on their number
        return described | pretrained.find(self.encoder, download=True).pin()

    @contextlib.contextmanager
    def session(self, environment: Mapping[str, Any]) -> Iterator[None]:
        check_counts(max_tokens=(self.max_tokens, 4))
        if self.pooling not in ("mean", "first"):
            raise RiskcertError(f"pooling must be 'mean' or 'first', not {self.pooling!r:.40}.")
        if not isinstance(self.prefix, str):
            raise RiskcertError(f"prefix must be a string, not {self.prefix!r:.40}.")
        if not (isinstance(self.ridge, Real) and 1e-6 <= self.ridge < math.inf):
            raise RiskcertError(f"ridge must be a number of at least 1e-6, not {self.ridge!r:.40}.")
        pretrained.find(self.encoder).check_pin(environment)
        with super().session(environment), runtime.restored({**environment, "threads": torch.get_num_threads()}):
            yield

    def assumptions(self) -> tuple[str, ...]:
        return (pretrained.find(self.encoder).assumption(),)

    def prepare(self, X: Any) -> np.ndarray:
        source, prefix = pretrained.find(self.encoder), self.prefix
        if prefix == "auto":
            prefix = "query: " if _E5.search(re.split(r"[/\\]", source.name.rstrip("/\\"))[-1]) else ""
        embedder = _embedder(source, self.pooling, int(self.max_tokens), runtime.choose_device(self.device))
        return embedder.embed([prefix + text for text in texts_of(X)], cached=bool(self.cache))

    def start(self, setup: Setup) -> Predictor:
        return self._fit(setup, setup.prior)

    def update(self, setup: Setup, previous: Predictor, picked: Rows, added: int) -> Predictor:
        return self._fit(setup, setup.prior + picked)

    def _fit(self, setup: Setup, rows: Rows) -> Predictor:
        if not len(rows):
            return Constant(setup.task, rows.y)
        classes = setup.task.classes
        return LinearHead.fit(rows.X, rows.y, None if classes is None else len(classes), float(self.ridge))

    def restore(
        self, setup: Setup, picked: Rows, message: Mapping[str, Any], arrays: dict[str, np.ndarray]
    ) -> Predictor:
        outputs, weights = len(setup.task.classes or (0,)), arrays.get("weights", np.empty(0))
        whole = weights.ndim == 2 and len(weights) == outputs and np.shape(arrays.get("offsets", ())) == (outputs,)
        if not whole or not all(array.dtype == np.float64 and np.isfinite(array).all() for array in arrays.values()):
            raise ArchiveError("The stored head is damaged. Use an unaltered archive.")
        return LinearHead(weights, arrays["offsets"], setup.task.is_classification)
