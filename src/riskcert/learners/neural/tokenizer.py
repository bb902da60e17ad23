"""From rows to token numbers: the text of each row, a model's tokenizer, and the longest text that the model takes."""

from functools import lru_cache
from typing import Any

import numpy as np
import scipy.sparse
import torch

from riskcert.data.columns import column_names, plain_column
from riskcert.errors import RiskcertError
from riskcert.learners.neural.pretrained import Pretrained

_WHOLE_TOKENIZERS = ("tokenizer.json", "tokenizer.model", "tiktoken.model", "tekken.json")


def texts_of(X: Any) -> list[str]:
    """A row's text columns joined by line breaks. A missing cell is an empty text."""
    if scipy.sparse.issparse(X) or len(X.shape) > 2:
        raise RiskcertError("This learner needs texts. Pass a list of strings, or a table of text columns.")
    X = X[:, None] if len(X.shape) == 1 else X
    names = range(X.shape[1]) if isinstance(X, np.ndarray) else column_names(X)
    columns = [[_text(cell, name) for cell in plain_column(X, at).tolist()] for at, name in enumerate(names)]
    return ["\n".join(cells) for cells in zip(*columns, strict=True)]


def _text(cell: Any, column: Any) -> str:
    if isinstance(cell, str):
        return cell.encode(errors="replace").decode()  # tokenizers refuse half a surrogate pair
    if cell is None or cell != cell:
        return ""
    raise RiskcertError(
        f"This learner needs texts, but column {column!r} holds {cell!r:.40}. Leave it out (--drop), or make it text."
    )


class Tokenizer:
    def __init__(self, source: Pretrained) -> None:
        with source.loading() as transformers:
            self._tokenizer = transformers.AutoTokenizer.from_pretrained(
                source.folder, trust_remote_code=False, local_files_only=True
            )
        _check_files(source, self._tokenizer.vocab_files_names)
        self._longest = int(min(self._tokenizer.model_max_length, _positions(source)))

    def tokens(self, text: str, most: int) -> list[int]:
        """Token numbers of one text, cut to `most` or to what the model takes. There is always at least one."""
        numbers = self._tokenizer(text, truncation=True, max_length=self.most_tokens(most))["input_ids"]
        return numbers or [self._tokenizer.eos_token_id or 0]

    def most_tokens(self, asked: int) -> int:
        return int(min(asked, self._longest))


tokenizer_of = lru_cache(maxsize=4)(Tokenizer)


def _check_files(source: Pretrained, files: dict[str, str]) -> None:
    """Without its files transformers builds an empty tokenizer, to which every word is unknown."""
    parts = [files[role] for role in ("vocab_file", "merges_file") if role in files]
    parts = parts or ["tokenizer.json"] * ("tokenizer_file" in files)
    if not any(map(source.has, _WHOLE_TOKENIZERS)) and not all(map(source.has, parts)):
        raise RiskcertError(
            f"{source.name} lacks its tokenizer's files ({', '.join(parts)}), so every word would be unknown. "
            "Save the tokenizer beside the model, with tokenizer.save_pretrained(folder)."
        )
    if unpinned := [file for file in files.values() if (source.folder / file).exists() and not source.has(file)]:
        raise RiskcertError(
            f"The tokenizer of {source.name} reads {unpinned[0]}, which a certificate cannot pin. "
            "Save it as one tokenizer.json, or use another model."
        )


def _positions(source: Pretrained) -> int:
    """RoBERTa and its kin number positions from just past their padding row, so they take fewer than they list."""
    settings = source.settings("config.json")
    listed = int(settings.get("max_position_embeddings") or settings.get("n_positions") or 8192)
    with source.loading() as transformers, torch.device("meta"), torch.random.fork_rng([]):
        config = transformers.AutoConfig.from_pretrained(source.folder, trust_remote_code=False, local_files_only=True)
        outline = transformers.AutoModel.from_config(config, trust_remote_code=False, attn_implementation="eager")
    table = getattr(getattr(outline, "embeddings", None), "position_embeddings", None)
    padding = getattr(table, "padding_idx", None)
    return listed if padding is None else listed - padding - 1
