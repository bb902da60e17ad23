"""Hugging Face models, as data only. A model's name may come from an archive, so no code or pickle of it is run."""

import hashlib
import importlib.metadata
import json
import os
from collections.abc import Callable, Iterable, Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass
from functools import cached_property, lru_cache
from pathlib import Path
from typing import Any

import torch
from sklearn.base import BaseEstimator

from riskcert.errors import RiskcertError, import_extra
from riskcert.learners.neural import hub, runtime
from riskcert.protocol.learner import Learner

# Settings with which a model's own files could name a kernel to download, or files outside the digest.
_REDIRECTS = (
    "_attn_implementation_internal", "_experts_implementation_internal", "quantization_config", "transformers_weights",
    "configuration_files", "fast_tokenizer_files", "gguf_file",
)  # fmt: skip
ALL_FILES_PIN = "encoder_files_sha256"  # format-1 archives lack it


def find(name: Any, *, download: bool = False) -> "Pretrained":
    """A folder that `save_pretrained` wrote, or else "owner/model[@revision]" on the hub.

    Only fitting asks to `download`. A name from an archive may fetch nothing but our default models.
    """
    if not isinstance(name, str | os.PathLike) or not (name := os.fspath(name)):
        raise RiskcertError(f"The encoder must be a model's name or folder, not {name!r:.60}.")
    folder = Path(name).absolute() if os.path.isdir(name) else hub.fetch(name, download)  # noqa: PTH112  (long names are no error)
    stats = [(file, (folder / file).stat()) for file in _matching(folder, hub.FILES)]
    return _opened(name, folder, tuple((file, stat.st_size, stat.st_ctime_ns) for file, stat in stats))


def _matching(folder: Path, patterns: Iterable[str]) -> list[str]:
    paths = {path for pattern in patterns for path in folder.glob(pattern) if path.is_file()}
    return sorted(path.relative_to(folder).as_posix() for path in paths)


@dataclass(frozen=True)
class Pretrained:
    name: str
    folder: Path
    files: tuple[tuple[str, int, int], ...]  # name, size and time of change, so that a changed file is read again

    def __post_init__(self) -> None:
        weights = {path.name for path in self.folder.glob("model*.safetensors")}
        index = self.settings("model.safetensors.index.json").get("weight_map")
        wanted = set(map(str, index.values())) if isinstance(index, dict) else {"model.safetensors"}
        config = self.settings("config.json")
        if not config or not wanted <= weights or (self.folder / "adapter_config.json").exists():
            raise RiskcertError(
                f"{self.name} is not a whole model with a config.json and safetensors weights. Pickled weights and "
                "adapters are not loaded: if you trust them, load them yourself and call save_pretrained(folder)."
            )
        tokenizer = self.settings("tokenizer_config.json")
        # Published tokenizers often keep a path from their author's computer, which leads nowhere here.
        paths = [str(path) for key, path in tokenizer.items() if key.endswith("_file") and path]
        if any(config.get(key) or tokenizer.get(key) for key in _REDIRECTS) or any(map(os.path.exists, paths)):
            raise RiskcertError(f"{self.name} asks for kernels or files from elsewhere. Use a plain model.")

    def has(self, file: str) -> bool:
        """Whether this is one of the pinned files. No other may be read."""
        return any(file == name for name, _, _ in self.files)

    def settings(self, file: str, kind: type = dict) -> Any:
        """What a pinned JSON file holds; empty if there is no such file."""
        if not self.has(file):
            return kind()
        try:
            content = json.loads((self.folder / file).read_bytes())
        except (OSError, ValueError, RecursionError):
            content = None
        if not isinstance(content, kind):
            raise RiskcertError(f"The file {file} of {self.name} is damaged. Download or save the model again.")
        return content

    @cached_property
    def _file_digests(self) -> dict[str, bytes]:
        digests = {}
        for name, _, _ in self.files:
            with (self.folder / name).open("rb") as file:
                digests[name] = hashlib.file_digest(file, "sha256").digest()
        return digests

    def _digest_of(self, names: Iterable[str]) -> str:
        return hashlib.sha256(b"".join(name.encode() + b"\0" + self._file_digests[name] for name in names)).hexdigest()

    @cached_property
    def digest(self) -> str:
        """SHA-256 over every file that decides the model's outputs."""
        return self._digest_of(self._file_digests)

    @cached_property
    def main_digest(self) -> str:
        """SHA-256 over the weights, the configuration and the common tokenizers' files."""
        return self._digest_of(filter(self.has, _matching(self.folder, hub.MAIN_FILES)))

    def pin(self) -> dict[str, str]:
        """For the certificate's environment."""
        version = importlib.metadata.version("transformers")
        return {"encoder_sha256": self.main_digest, ALL_FILES_PIN: self.digest, "transformers": version}

    def check_pin(self, environment: Mapping[str, Any]) -> None:
        pinned = environment.get("encoder_sha256"), environment.get(ALL_FILES_PIN, self.digest)
        if pinned != (self.main_digest, self.digest):
            raise RiskcertError(
                f"The files of the encoder {self.name} are not those that the model was certified with, so the "
                "certificate does not cover it. Restore the earlier files, or fit and certify again."
            )

    @property
    def is_classifier(self) -> bool:
        return "ForSequenceClassification" in str(self.settings("config.json").get("architectures"))

    def assumption(self) -> str:
        return (
            f"The pretrained encoder {self.name} (SHA-256 {self.main_digest}) was neither trained nor chosen on the "
            "certified rows."
        )

    def model(self, auto_class: str, needed: Callable[[Any], Any], **options: Any) -> tuple[Any, bool]:
        """A new float32 model in eval mode, and whether the files held all of the part that is `needed` of it.

        They may lack that part's pooler, and anything outside it. Such weights come from the global generator.
        """
        with self.loading() as transformers:
            # Named outright, so that the model's own files cannot choose the attention code.
            model, report = getattr(transformers, auto_class).from_pretrained(
                self.folder, trust_remote_code=False, use_safetensors=True, local_files_only=True,
                attn_implementation="eager", output_loading_info=True, ignore_mismatched_sizes=True, **options,
            )  # fmt: skip
        misshapen = {key if isinstance(key, str) else key[0] for key in report["mismatched_keys"]}
        used = {
            id(tensor) for tensor in needed(model).state_dict(keep_vars=True).values() if tensor.is_floating_point()
        }
        lacking = misshapen | set(report["missing_keys"])
        drawn = [
            key for key, tensor in model.state_dict(keep_vars=True).items() if key in lacking and id(tensor) in used
        ]
        if essential := [key for key in drawn if "pooler" not in key.split(".")]:
            raise RiskcertError(
                f"The weights of {self.name} do not match its config.json: {len(essential)} of them, such as "
                f"{essential[0]!r}, are missing or have another shape, and would be random. Save the model itself "
                "with save_pretrained(folder), not a wrapper around it."
            )
        return model.to(torch.float32).eval(), not drawn

    @contextmanager
    def loading(self) -> Iterator[Any]:
        """transformers, made quiet, with its errors as ours."""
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


class EncoderLearner(Learner, BaseEstimator):
    """A learner on a pretrained encoder. It pins the encoder's files, and states the assumption about it."""

    exact_memo = True
    probabilistic = True
    _frozen = True  # a frozen encoder runs each row on one thread, so the number of threads does not matter

    encoder: str
    device: str

    def _check_parameters(self) -> None:
        """Raise a RiskcertError for a bad one."""

    def environment(self) -> dict[str, Any]:
        self._check_parameters()
        described = runtime.describe(runtime.choose_device(self.device))
        if self._frozen:
            del described["threads"]
        return described | find(self.encoder, download=True).pin()

    @contextmanager
    def session(self, environment: Mapping[str, Any]) -> Iterator[None]:
        self._check_parameters()
        find(self.encoder).check_pin(environment)
        settings = {**environment, "threads": torch.get_num_threads()} if self._frozen else environment
        with super().session(environment), runtime.restored(settings):
            yield

    def assumptions(self) -> tuple[str, ...]:
        return (find(self.encoder).assumption(),)
