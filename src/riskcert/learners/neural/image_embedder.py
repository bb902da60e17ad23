"""A frozen vision encoder as a fixed map from one image to one vector."""

import importlib.metadata
from functools import cached_property
from typing import Any

import numpy as np
from PIL import Image
from torch import Tensor, nn

from riskcert.errors import RiskcertError
from riskcert.learners.neural.embedding import Embedder


class ImageEmbedder(Embedder):
    """Rows have the shape (height, width, channels)."""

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
