"""Pick-to-Learn on a linear head over a frozen text encoder."""

import contextlib
import math
import re
from collections.abc import Iterator, Mapping
from contextvars import ContextVar
from functools import lru_cache
from numbers import Real
from pathlib import Path
from typing import Any

import numpy as np

from riskcert.data.rows import Rows
from riskcert.data.task import Task
from riskcert.errors import ArchiveError, RiskcertError
from riskcert.learners.constant import Constant
from riskcert.learners.neural import pretrained, runtime
from riskcert.learners.neural.encoder_learner import EncoderLearner
from riskcert.learners.neural.hub import TEXT_ENCODER
from riskcert.learners.neural.linear_head import LinearHead
from riskcert.learners.neural.sentence_files import POOLINGS, Pooling, own_length, own_pooling, own_prompt
from riskcert.learners.neural.text_embedder import TextEmbedder
from riskcert.learners.neural.texts import check_counts, texts_of
from riskcert.protocol.learner import Predictor, Setup

USUAL_TOKENS = 512
_E5_PREFIX = "query: "
# A format-1 archive was certified with the prefix that its own, narrower rule gave.
_format_1: ContextVar[bool] = ContextVar("format_1", default=False)
# The encoder stays loaded between calls, and out of the learner, which is cloned and pickled.
_embedder = lru_cache(maxsize=1)(TextEmbedder)


class TextLearner(EncoderLearner):
    """Embeds each text with a frozen Hugging Face encoder, and fits a ridge head on the prior rows and picks.

    Parameters
    ----------
    encoder : str, default "intfloat/e5-small-v2"
        The name or folder of a model that `AutoModel` loads from safetensors, with its tokenizer.
    prefix : str, default "auto"
        Put before every text. "auto" is the model's default prompt, or "query: " for the E5 models, or nothing.
    pooling : {"auto", "mean", "first", "last", "max", "weighted_mean", "root_mean"}, default "auto"
        How the tokens' states become one vector. "auto" follows the model's sentence-transformers files, dense
        layers included, and is "mean" where there are none.
    max_tokens : int or "auto", default "auto"
        A text is cut to this many tokens. "auto" is the length in those files, or else 512.
    ridge : float, default 10.0
        The head's penalty, in units of the embeddings' variance.
    cache : bool, default True
        Keep embeddings on disk, in the folder that RISKCERT_CACHE names or else the user's cache folder.
    device : str, default "auto"
        "auto", "cpu" or a CUDA device.

    Raises
    ------
    RiskcertError
        In `fit`, if the rows are not texts, or the encoder is missing or incomplete. Later, if its files have changed.

    Examples
    --------
    >>> from riskcert import P2LClassifier
    >>> model = P2LClassifier(TextLearner("sentence-transformers/all-MiniLM-L6-v2"))
    >>> model.estimator.pooling
    'auto'
    >>> model.fit(texts, labels).certificate_.bound  # doctest: +SKIP
    """

    def __init__(
        self,
        encoder: str = TEXT_ENCODER,
        *,
        prefix: str = "auto",
        pooling: str = "auto",
        max_tokens: int | str = "auto",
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

    def _check_parameters(self) -> None:
        if self.max_tokens != "auto":
            check_counts(max_tokens=(self.max_tokens, 4))
        if self.pooling not in ("auto", *POOLINGS):
            raise RiskcertError(f"pooling must be one of auto, {', '.join(POOLINGS)}; not {self.pooling!r:.40}.")
        if not isinstance(self.prefix, str):
            raise RiskcertError(f"prefix must be a string, not {self.prefix!r:.40}.")
        if not (isinstance(self.ridge, Real) and 1e-6 <= self.ridge < math.inf):
            raise RiskcertError(f"ridge must be a number of at least 1e-6, not {self.ridge!r:.40}.")

    @contextlib.contextmanager
    def session(self, environment: Mapping[str, Any]) -> Iterator[None]:
        with super().session(environment), contextlib.ExitStack() as undo:
            undo.callback(_format_1.reset, _format_1.set(pretrained.ALL_FILES_PIN not in environment))
            yield

    def prepare(self, X: Any) -> np.ndarray:
        source = pretrained.find(self.encoder)
        prefix = _own_prefix(source) if self.prefix == "auto" else self.prefix
        pooling = own_pooling(source) if self.pooling == "auto" else Pooling((self.pooling,))
        most = (own_length(source) or USUAL_TOKENS) if self.max_tokens == "auto" else int(self.max_tokens)
        embedder = _embedder(source, runtime.choose_device(self.device), prefix, pooling, most)
        return embedder.embed(texts_of(X), cached=bool(self.cache))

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


def _own_prefix(source: pretrained.Pretrained) -> str:
    """The E5 models were trained with a prefix that only their cards mention, so they are known by name."""
    if _format_1.get():
        return _E5_PREFIX * bool(re.search(r"\be5\b", re.split(r"[/\\]", source.name.rstrip("/\\"))[-1]))
    if (prompt := own_prompt(source)) is not None:
        return prompt
    name = source.name if Path(source.name).absolute() == source.folder else source.name.partition("@")[0]
    # The hub's cache keeps a model in models--owner--name/snapshots/commit.
    parts = re.split(r"[/\\]+", re.sub(r"[/\\]snapshots[/\\]\w+[/\\]?$", "", name).rstrip("/\\"))
    words = re.split(r"[\W_]+", parts[-1].lower())
    return _E5_PREFIX * ("e5" in words and "instruct" not in words)
