"""Hugging Face models, as data only. A model's name may come from an archive, so no code or pickle of it is run."""

import hashlib
import importlib.metadata
import json
import os
import re
from collections.abc import Iterator, Mapping
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from functools import cached_property, lru_cache
from pathlib import Path
from typing import Any

import torch

from riskcert.errors import RiskcertError, import_extra

# What decides a model's outputs. Only these are downloaded, and all of them are in its digest.
FILES = (
    "config.json", "model*.safetensors", "model.safetensors.index.json", "tokenizer.json", "tokenizer_config.json",
    "special_tokens_map.json", "added_tokens.json", "vocab.txt", "vocab.json", "merges.txt", "spiece.model",
    "spm.model", "sentencepiece.bpe.model", "tokenizer.model",
)  # fmt: skip
_HUB_NAME = re.compile(r"\w[\w.-]*(/\w[\w.-]*)?(@[\w.-]+)?")
# Settings with which a model's own files could name a kernel to download, or files outside the digest.
_REDIRECTS = (
    "_attn_implementation_internal", "_experts_implementation_internal", "quantization_config", "transformers_weights",
    "configuration_files", "fast_tokenizer_files", "gguf_file",
)  # fmt: skip
TEXT_ENCODER, TRANSFORMER = "intfloat/e5-small-v2", "distilbert/distilbert-base-uncased"


def find(name: Any, *, download: bool = False) -> "Pretrained":
    """A folder that `save_pretrained` wrote, or else "owner/model[@revision]" on the hub.

    Only fitting asks to `download`. A name from an archive may fetch nothing but our two default models.
    """
    if not isinstance(name, str | os.PathLike) or not (name := os.fspath(name)):
        raise RiskcertError(f"The encoder must be a model's name or folder, not {name!r:.60}.")
    folder = Path(name).absolute() if os.path.isdir(name) else _from_hub(name, download)  # noqa: PTH112  (long names are no error)
    paths = sorted({path for pattern in FILES for path in folder.glob(pattern) if path.is_file()})
    stats = [(path.name, path.stat()) for path in paths]
    return _opened(name, folder, tuple((file, stat.st_size, stat.st_ctime_ns) for file, stat in stats))


@dataclass(frozen=True)
class Pretrained:
    name: str
    folder: Path
    files: tuple[tuple[str, int, int], ...]  # name, size and time of change, so that a changed file is read again

    def __post_init__(self) -> None:
        weights = {path.name for path in self.folder.glob("model*.safetensors")}
        index = self._json("model.safetensors.index.json").get("weight_map")
        wanted = set(map(str, index.values())) if isinstance(index, dict) else {"model.safetensors"}
        config = self._json("config.json")
        if not config or not wanted <= weights or (self.folder / "adapter_config.json").exists():
            raise RiskcertError(
                f"{self.name} is not a whole model with a config.json and safetensors weights. Pickled weights and "
                "adapters are not loaded: if you trust them, load them yourself and call save_pretrained(folder)."
            )
        tokenizer = self._json("tokenizer_config.json")
        # Published tokenizers often keep a path from their author's machine, which leads nowhere here.
        paths = [str(path) for key, path in tokenizer.items() if key.endswith("_file") and path]
        if any(config.get(key) or tokenizer.get(key) for key in _REDIRECTS) or any(map(os.path.exists, paths)):
            raise RiskcertError(f"{self.name} asks for kernels or files from elsewhere. Use a plain model.")

    def _json(self, file: str) -> dict[str, Any]:
        try:
            content = json.loads((self.folder / file).read_bytes())
        except (OSError, ValueError):
            return {}
        return content if isinstance(content, dict) else {}

    @cached_property
    def digest(self) -> str:
        """SHA-256 over the weights, the configuration and the tokenizer's files."""
        total = hashlib.sha256()
        for name, _, _ in self.files:
            with (self.folder / name).open("rb") as file:
                total.update(name.encode() + b"\0" + hashlib.file_digest(file, "sha256").digest())
        return total.hexdigest()

    def pin(self) -> dict[str, str]:
        """For the certificate's environment."""
        return {"encoder_sha256": self.digest, "transformers": importlib.metadata.version("transformers")}

    def check_pin(self, environment: Mapping[str, Any]) -> None:
        if environment.get("encoder_sha256") != self.digest:
            raise RiskcertError(
                f"The files of the encoder {self.name} are not those that the model was certified with, so the "
                "certificate does not cover it. Restore the earlier files, or fit and certify again."
            )

    @property
    def is_classifier(self) -> bool:
        return "ForSequenceClassification" in str(self._json("config.json").get("architectures"))

    def assumption(self) -> str:
        return (
            f"The pretrained encoder {self.name} (SHA-256 {self.digest}) was neither trained nor chosen on the "
            "certified rows."
        )

    @cached_property
    def _tokenizer(self) -> Any:
        with self._loading() as transformers:
            return transformers.AutoTokenizer.from_pretrained(
                self.folder, trust_remote_code=False, local_files_only=True
            )

    def tokens(self, text: str, most: int) -> list[int]:
        """Token numbers of one text, cut to `most` or to what the model takes. There is always at least one."""
        tokenizer = self._tokenizer
        numbers = tokenizer(text, truncation=True, max_length=self.most_tokens(most))["input_ids"]
        return numbers or [tokenizer.eos_token_id or 0]

    def most_tokens(self, asked: int) -> int:
        return int(min(asked, self._tokenizer.model_max_length, self._positions))

    @cached_property
    def _positions(self) -> int:
        config = self._json("config.json")
        return int(config.get("max_position_embeddings") or config.get("n_positions") or 8192)

    def model(self, auto_class: str, **options: Any) -> Any:
        """A new float32 model in eval mode. Weights that the files lack come from the global generator."""
        with self._loading() as transformers:
            # Named outright, so that the model's own files cannot choose the attention code.
            model = getattr(transformers, auto_class).from_pretrained(
                self.folder, trust_remote_code=False, use_safetensors=True, local_files_only=True,
                attn_implementation="eager", **options,
            )  # fmt: skip
        return model.to(torch.float32).eval()

    @contextmanager
    def _loading(self) -> Iterator[Any]:
        transformers = import_extra("transformers", "text")
        logging = transformers.utils.logging
        verbosity, bars = logging.get_verbosity(), logging.is_progress_bar_enabled()
        logging.set_verbosity_error()
        logging.disable_progress_bar()
        try:
            yield transformers
        except Exception as error:
            raise RiskcertError(
                f"Could not load {self.name}: {str(error).strip():.300} "
                "Use a model that transformers runs without code of the model's own."
            ) from error
        finally:
            logging.set_verbosity(verbosity)
            if bars:
                logging.enable_progress_bar()


_opened = lru_cache(maxsize=4)(Pretrained)


def cache_folder() -> Path:
    import pooch

    return Path(os.environ.get("RISKCERT_CACHE") or pooch.os_cache("riskcert"))


def _from_hub(name: str, download: bool) -> Path:
    """The first download is noted and kept to, so that a new upload cannot displace a certified encoder."""
    if not _HUB_NAME.fullmatch(name):
        raise RiskcertError(f"There is no folder {name!r:.200}, and that is not a model's name such as owner/model.")
    note = cache_folder() / "encoders" / name.replace("/", "+")
    with suppress(OSError):
        if ((folder := Path(note.read_text())) / "config.json").is_file() and folder.is_absolute():
            return folder
    hub, (repository, _, revision) = import_extra("huggingface_hub", "text"), name.partition("@")
    local = not download and name not in (TEXT_ENCODER, TRANSFORMER)
    try:
        options = {"revision": revision or None, "allow_patterns": list(FILES), "local_files_only": local}
        folder = Path(hub.snapshot_download(repository, **options))
    except Exception as error:
        if local:
            raise RiskcertError(
                f"The model {name} is not on this machine, and an archive may not start a download. If you want it, "
                f"run: hf download {repository}{f' --revision {revision}' * bool(revision)}"
            ) from error
        raise RiskcertError(
            f"Could not download the model {name}: {str(error).strip():.200} "
            "Check its name and the connection, or name a folder that holds it."
        ) from error
    # Offline, the hub's client may hand back a download that was cut short.
    if any(folder.glob("model*.safetensors")):
        with suppress(OSError):
            note.parent.mkdir(parents=True, exist_ok=True)
            note.write_text(str(folder.absolute()))
    return folder
