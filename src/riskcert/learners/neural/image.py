"""Pick-to-Learn on a kernel machine over a frozen vision encoder."""

from collections.abc import Mapping
from dataclasses import replace
from functools import lru_cache
from typing import Any

import numpy as np

from riskcert.data.layout import Layout
from riskcert.data.rows import Rows
from riskcert.data.task import Task
from riskcert.errors import RiskcertError
from riskcert.learners.kernel import KernelLearner
from riskcert.learners.neural import pretrained, runtime
from riskcert.learners.neural.encoder_learner import EncoderLearner
from riskcert.learners.neural.hub import IMAGE_ENCODER
from riskcert.learners.neural.image_embedder import ImageEmbedder
from riskcert.protocol.learner import Predictor, Setup

# The encoder stays loaded between calls, and out of the learner, which is cloned and pickled.
_embedder = lru_cache(maxsize=1)(ImageEmbedder)


class _Head(KernelLearner):
    # The few rows that tune favour wider kernels and larger ridges than suit the many that train.
    _grid = (1.0,), (0.1,)


class ImageLearner(EncoderLearner):
    """Embeds each image with a frozen Hugging Face vision encoder, and fits a `KernelLearner` on the embeddings.

    Images are scaled, cropped and standardised as the model's own files say. They come as one array of shape
    (images, height, width) with or without an axis of channels, as bytes or as floats from 0 to 1; or from
    `riskcert.io.image_rows.read_photographs`, which reads a folder.

    Parameters
    ----------
    encoder : str, default "facebook/dinov2-small"
        The name or folder of a model that `AutoModel` loads from safetensors, with its image processor.
    kernel : {"auto", "rbf", "matern"}, default "auto"
    gamma, ridge : float, optional
    max_centres : int, default 3000
        These four are the head's, as for `KernelLearner`.
    cache : bool, default True
        Keep embeddings on disk, in the folder that RISKCERT_CACHE names or else the user's cache folder.
    device : str, default "auto"
        "auto", "cpu" or a CUDA device.

    Raises
    ------
    RiskcertError
        In `fit`, if the rows are not images, or the encoder is missing or incomplete. Later, if its files have changed.

    Examples
    --------
    >>> from riskcert import P2LClassifier
    >>> model = P2LClassifier(ImageLearner())
    >>> model.estimator.encoder
    'facebook/dinov2-small'
    >>> model.fit(images, labels).certificate_.bound  # doctest: +SKIP
    """

    order_dependent = KernelLearner.order_dependent
    deterministic = KernelLearner.deterministic
    exact_memo = KernelLearner.exact_memo

    def __init__(
        self,
        encoder: str = IMAGE_ENCODER,
        *,
        kernel: str = "auto",
        gamma: float | None = None,
        ridge: float | None = None,
        max_centres: int = 3000,
        cache: bool = True,
        device: str = "auto",
    ) -> None:
        self.encoder = encoder
        self.kernel = kernel
        self.gamma = gamma
        self.ridge = ridge
        self.max_centres = max_centres
        self.cache = cache
        self.device = device

    @property
    def _head(self) -> KernelLearner:
        return _Head(kernel=self.kernel, gamma=self.gamma, ridge=self.ridge, max_centres=self.max_centres)

    def _check_parameters(self) -> None:
        self._head._check_parameters()  # before the encoder has run for minutes

    def loop_defaults(self, task: Task) -> dict[str, Any]:
        # Steps cost little beside the encoder, and small batches waste fewer picks. The head has little left to
        # learn, so its curve soon flattens, which a forecast from the first rows would not see.
        own = {"batch_growth": 0.01, "prior_fraction": 0.4} if task.is_classification else {}
        return self._head.loop_defaults(task) | own

    def prepare(self, X: Any) -> np.ndarray:
        embedder = _embedder(pretrained.find(self.encoder), runtime.choose_device(self.device))
        return embedder.embed(_channels_last(X), cached=bool(self.cache))

    def start(self, setup: Setup) -> Predictor:
        return self._head.start(setup)

    def update(self, setup: Setup, previous: Predictor, picked: Rows, added: int) -> Predictor:
        return self._head.update(setup, previous, picked, added)

    def restore(
        self, setup: Setup, picked: Rows, message: Mapping[str, Any], arrays: dict[str, np.ndarray]
    ) -> Predictor:
        blank = self.prepare(np.zeros((1, *setup.task.layout.shape), np.uint8))
        embedded = replace(setup, task=replace(setup.task, layout=Layout.of(blank)))
        return self._head.restore(embedded, picked, message, arrays)


def _channels_last(X: Any) -> np.ndarray:
    """A view of shape (images, height, width, channels)."""
    if isinstance(X, np.ndarray) and X.dtype.kind in "biuf" and X.ndim in (3, 4):
        X = X[..., None] if X.ndim == 3 else X
        X = X.transpose(0, 2, 3, 1) if X.shape[1] <= 4 < X.shape[3] else X
        if X.shape[3] <= 4:
            return X
    raise RiskcertError(
        f"The image learner needs images, but a row has shape {tuple(X.shape[1:])}. Give it a folder of images, or an "
        "array of shape (images, height, width) or (images, height, width, channels)."
    )
