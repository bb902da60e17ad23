"""Pick-to-Learn on a linear head over a frozen text encoder."""

import contextlib
import math
import re
from collections.abc import Iterator, Mapping
from contextvars import ContextVar
from dataclasses import KW_ONLY, astuple, dataclass
from functools import lru_cache
from numbers import Real
from pathlib import Path
from typing import Any, Self

import numpy as np
import scipy.linalg
import scipy.special
import torch
from torch import Tensor, nn

from riskcert.data.rows import Rows
from riskcert.data.task import Task
from riskcert.errors import ArchiveError, RiskcertError
from riskcert.learners.constant import Constant
from riskcert.learners.neural import pretrained, runtime
from riskcert.learners.neural.embedding import Embedder
from riskcert.learners.neural.hub import TEXT_ENCODER
from riskcert.learners.neural.parameters import check_count
from riskcert.learners.neural.pretrained import EncoderLearner, Pretrained
from riskcert.learners.neural.sentence_files import POOLINGS, Pooling, dense_layer, own_length, own_pooling, own_prompt
from riskcert.learners.neural.tokenizer import texts_of, tokenizer_of
from riskcert.protocol.learner import Outputs, Predictor, Setup

USUAL_TOKENS = 512
_E5_PREFIX = "query: "
# A format-1 archive was certified with the prefix that its own, narrower rule gave.
_format_1: ContextVar[bool] = ContextVar("format_1", default=False)
# Scores are fitted to 0 and 1. Times this, a softmax gives 95% to a class that leads the other by a half.
SHARPNESS = 6.0


@dataclass(eq=False, repr=False)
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

    encoder: str = TEXT_ENCODER
    _: KW_ONLY
    prefix: str = "auto"
    pooling: str = "auto"
    max_tokens: int | str = "auto"
    ridge: float = 10.0
    cache: bool = True
    device: str = "auto"

    def loop_defaults(self, task: Task) -> dict[str, Any]:
        # The worst rows of a text corpus are its mislabelled ones.
        return {"ranking": "least_wrong"} if task.is_classification else {"ranking": "tag"}

    def _check_parameters(self) -> None:
        if self.max_tokens != "auto":
            check_count("max_tokens", self.max_tokens, 4)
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


class TextEmbedder(Embedder):
    """A frozen text encoder."""

    unit = "text"

    def __init__(self, source: Pretrained, device: torch.device, prefix: str, pooling: Pooling, most: int) -> None:
        super().__init__(source, device)
        self.prefix, self.pooling, self.max_tokens = prefix, pooling, most

    def settings(self) -> list[Any]:
        return [self.prefix, astuple(self.pooling), self.max_tokens]

    def content(self, row: str) -> bytes:
        return row.encode()

    def load(self) -> nn.Module:
        model, _ = self.pretrained.model("AutoModel", _encoder)
        layers = [
            _UnitLength() if folder is None else dense_layer(self.pretrained, folder) for folder in self.pooling.layers
        ]
        return nn.ModuleDict({"encoder": _encoder(model), "last": nn.Sequential(*layers)})

    def inputs(self, row: str) -> tuple[list[int], int]:
        """The tokens, and the first of them that is pooled."""
        tokens = self._tokens(self.prefix + row)
        skipped = 0 if self.pooling.with_prefix or not self.prefix else len(self._tokens(self.prefix)) - 1
        return tokens, min(skipped, len(tokens) - 1)

    def _tokens(self, text: str) -> list[int]:
        return tokenizer_of(self.pretrained).tokens(text.lower() if self.pooling.lower_case else text, self.max_tokens)

    def pooled(self, model: Any, inputs: tuple[list[int], int]) -> Tensor:
        tokens, start = inputs
        try:
            states = model.encoder(input_ids=torch.tensor([tokens], device=self.device)).last_hidden_state[0]
            return model.last(torch.cat([POOLINGS[mode](states, start) for mode in self.pooling.modes]))
        except (RuntimeError, ValueError, TypeError, IndexError, AttributeError) as error:
            raise RiskcertError(
                f"{self.pretrained.name} cannot encode a text of {len(tokens)} tokens: {error!s:.200}. "
                "Use a text encoder such as BERT, or lower max_tokens."
            ) from error


# The encoder stays loaded between calls, and out of the learner, which is cloned and pickled.
_embedder = lru_cache(maxsize=1)(TextEmbedder)


class _UnitLength(nn.Module):
    def forward(self, vector: Tensor) -> Tensor:
        return nn.functional.normalize(vector, dim=0)


def _encoder(model: Any) -> nn.Module:
    return model.get_encoder() if model.config.is_encoder_decoder else model


@dataclass(frozen=True, eq=False)
class LinearHead(Predictor):
    """Ridge regression on embeddings, for classes or a real target."""

    weights: np.ndarray  # a row for each class, or one for a real target
    offsets: np.ndarray
    probabilistic: bool  # true for classes

    @classmethod
    def fit(cls, X: np.ndarray, y: np.ndarray, classes: int | None, ridge: float) -> Self:
        """`ridge` is in units of the rows' mean squared distance from their centre, which differs between encoders."""
        targets = y[:, None] if classes is None else np.eye(classes)[y]
        centre, level = X.mean(axis=0, dtype=np.float64), targets.mean(axis=0)
        rows, targets = X - centre, targets - level
        wide = len(rows) < rows.shape[1]
        gram = rows @ rows.T if wide else rows.T @ rows
        gram[np.diag_indices_from(gram)] += ridge * max(np.trace(gram) / len(rows), 1e-9)
        solved = scipy.linalg.cho_solve(scipy.linalg.cho_factor(gram), targets if wide else rows.T @ targets)
        weights = np.ascontiguousarray((rows.T @ solved if wide else solved).T)
        return cls(weights, level - weights @ centre, classes is not None)

    def outputs(self, X: Any, memo: dict[Any, Any] | None = None) -> Outputs:
        # einsum sums each row in one order, where BLAS would choose an order by the size of the batch.
        scores = np.einsum("rd,cd->rc", X.astype(np.float64), self.weights) + self.offsets
        if not self.probabilistic:
            return Outputs(scores[:, 0])
        return Outputs(scores.argmax(axis=1), scipy.special.softmax(SHARPNESS * scores, axis=1))

    def arrays(self) -> dict[str, np.ndarray]:
        return {"weights": self.weights, "offsets": self.offsets}
