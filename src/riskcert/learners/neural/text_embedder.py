"""A frozen text encoder as a fixed map from one text to one vector."""

from dataclasses import astuple
from typing import Any

import torch
from torch import Tensor, nn

from riskcert.errors import RiskcertError
from riskcert.learners.neural.embedding import Embedder
from riskcert.learners.neural.pretrained import Pretrained
from riskcert.learners.neural.sentence_files import POOLINGS, Pooling, dense_layer
from riskcert.learners.neural.tokenizer import tokenizer_of


class TextEmbedder(Embedder):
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
        layers = [_Unit() if folder is None else dense_layer(self.pretrained, folder) for folder in self.pooling.layers]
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


class _Unit(nn.Module):
    def forward(self, vector: Tensor) -> Tensor:
        return nn.functional.normalize(vector, dim=0)


def _encoder(model: Any) -> nn.Module:
    return model.get_encoder() if model.config.is_encoder_decoder else model
