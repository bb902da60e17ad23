"""Pick-to-Learn on a kernel model over a frozen vision encoder."""

import importlib.metadata
from collections.abc import Mapping
from dataclasses import KW_ONLY, dataclass, replace
from functools import cached_property, lru_cache
from typing import Any

import numpy as np
from PIL import Image
from torch import Tensor, nn

from riskcert.data.layout import Layout
from riskcert.data.rows import Rows
from riskcert.data.task import Task
from riskcert.errors import RiskcertError
from riskcert.learners.kernel import KernelLearner
from riskcert.learners.neural import pretrained, runtime
from riskcert.learners.neural.embedding import Embedder
from riskcert.learners.neural.hub import IMAGE_ENCODER
from riskcert.learners.neural.pretrained import EncoderLearner
from riskcert.protocol.learner import Predictor, Setup


class ImageEmbedder(Embedder):
    """A frozen vision encoder. Each row is an image of shape (height, width, channels)."""

    unit = "image"

    def settings(self) -> list[Any]:
        return ["image", importlib.metadata.version("pillow")]

    def content(self, row: np.ndarray) -> bytes:
        return f"{row.shape}".encode() + _as_bytes(row).tobytes()

    def load(self) -> nn.Module:
        model, whole = self.pretrained.model("AutoModel", _vision_part)
        model = _vision_part(model)
        if not whole:
            model.pooler = None  # its weights would be random; the class token stands in
        return model

    @cached_property
    def processor(self) -> Any:
        """The model's own preprocessing. It runs on Pillow even where torchvision is installed, whose pixels differ."""
        if not (self.pretrained.has("preprocessor_config.json") or self.pretrained.has("processor_config.json")):
            raise RiskcertError(
                f"{self.pretrained.name} has no preprocessor_config.json, so nothing says how to scale its images. "
                "Use a vision model, and save its image processor beside it with processor.save_pretrained(folder)."
            )
        with self.pretrained.loading() as transformers:
            options = {"backend": "pil"} if hasattr(transformers, "PilBackend") else {"use_fast": False}
            return transformers.AutoImageProcessor.from_pretrained(
                self.pretrained.folder, trust_remote_code=False, local_files_only=True, **options
            )

    @cached_property
    def _mode(self) -> str:
        return "L" if self.pretrained.settings("config.json").get("num_channels") == 1 else "RGB"

    def inputs(self, row: np.ndarray) -> Tensor:
        # Given a plain array, the processor would guess which axis holds the channels.
        pixels, processor = _as_bytes(row), self.processor
        image = Image.fromarray(pixels[:, :, 0] if pixels.shape[2] == 1 else pixels)
        if image.has_transparency_data:
            image = Image.alpha_composite(Image.new("RGBA", image.size, "white"), image.convert("RGBA"))
        with self.pretrained.loading():
            return processor(image.convert(self._mode), return_tensors="pt")["pixel_values"]

    def pooled(self, model: Any, inputs: Tensor) -> Tensor:
        try:
            outputs = model(pixel_values=inputs.float().to(self.device))
            if getattr(outputs, "pooler_output", None) is not None:
                return outputs.pooler_output.flatten()
            states = outputs.last_hidden_state[0]
        except (RuntimeError, ValueError, TypeError, IndexError, AttributeError) as error:
            raise RiskcertError(
                f"{self.pretrained.name} cannot encode an image: {error!s:.200}. Use a vision encoder such as DINOv2."
            ) from error
        if states.ndim == 3:
            return states.mean(dim=(1, 2))
        return states[0] if hasattr(getattr(model, "embeddings", None), "cls_token") else states.mean(dim=0)


def _vision_part(model: Any) -> Any:
    model = getattr(model, "vision_model", model)
    if hasattr(model.config, "mask_ratio"):
        raise RiskcertError(
            "This encoder hides and shuffles patches at random, so it is no fixed map. Use one such as DINOv2."
        )
    return model


def _as_bytes(row: np.ndarray) -> np.ndarray:
    """An image's scale follows from its type, never from its values or from other images'."""
    if row.dtype == np.uint8:
        return np.ascontiguousarray(row)
    top = 1 if row.dtype.kind in "bf" else 255
    if not (row.min() >= 0 and row.max() <= top):
        raise RiskcertError(
            f"Pixels must be whole numbers from 0 to 255 or floats from 0 to 1, but an image of {row.dtype} runs from "
            f"{row.min():g} to {row.max():g}. Pass them as uint8, and not standardised: the encoder does that."
        )
    return np.rint(row * (255.0 / top)).astype(np.uint8, order="C")


# The encoder stays loaded between calls, and out of the learner, which is cloned and pickled.
_embedder = lru_cache(maxsize=1)(ImageEmbedder)


class _Head(KernelLearner):
    # Tuning uses only a few rows, which favour a wider kernel and a larger ridge than suit the whole training set.
    # So the grid has a single point.
    _grid = (1.0,), (0.1,)


@dataclass(eq=False, repr=False)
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

    encoder: str = IMAGE_ENCODER
    _: KW_ONLY
    kernel: str = "auto"
    gamma: float | None = None
    ridge: float | None = None
    max_centres: int = 3000
    cache: bool = True
    device: str = "auto"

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
