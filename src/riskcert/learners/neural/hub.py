"""Which files make up a Hugging Face model, and fetching them by its name."""

import os
import re
from contextlib import suppress
from pathlib import Path

from riskcert.data.digest import digest_json
from riskcert.errors import RiskcertError, import_extra

TEXT_ENCODER, TRANSFORMER = "intfloat/e5-small-v2", "distilbert/distilbert-base-uncased"
IMAGE_ENCODER = "facebook/dinov2-small"
# The digest that a certificate's assumption quotes is over these, so the list is part of the archive format.
MAIN_FILES = (
    "config.json", "model*.safetensors", "model.safetensors.index.json", "tokenizer.json", "tokenizer_config.json",
    "special_tokens_map.json", "added_tokens.json", "vocab.txt", "vocab.json", "merges.txt", "spiece.model",
    "spm.model", "sentencepiece.bpe.model", "tokenizer.model",
)  # fmt: skip
_OTHER_TOKENIZER_FILES = (
    "bpe.codes", "dict.txt", "emoji.json", "normalizer.json", "byte_maps.json", "*_vocab.json", "vocab-*.json",
    "word_*.json", "*.spm", "*.tokenizer", "sentencepiece.model", "spm_char.model", "tokenizer.model.*",
    "tiktoken.model", "tekken.json",
)  # fmt: skip
_SENTENCE_FILES = (
    "modules.json", "sentence_*_config.json", "config_sentence_transformers.json", "[0-9]_*/config.json",
    "[0-9]_*/model.safetensors",
)  # fmt: skip
# All that decides a model's outputs. Only these are downloaded, and all of them are pinned.
FILES = (*MAIN_FILES, *_OTHER_TOKENIZER_FILES, *_SENTENCE_FILES, "preprocessor_config.json", "processor_config.json")
_NAME = re.compile(r"\w[\w.-]*(/\w[\w.-]*)?(@\w[\w.+-]*(/\w[\w.+-]*)*)?")
_failed_downloads: set[Path] = set()  # this process does not try these again


def cache_folder() -> Path:
    import pooch

    return Path(os.environ.get("RISKCERT_CACHE") or pooch.os_cache("riskcert"))


def fetch(name: str, download: bool) -> Path:
    """The folder of a model on the hub.

    The folder of the first download is written to a note, and used from then on. Otherwise a new upload to the hub
    would replace an encoder that a certificate relies on.
    """
    if not _NAME.fullmatch(name):
        raise RiskcertError(f"There is no folder {name!r:.200}, and that is not a model's name such as owner/model.")
    note = cache_folder() / "encoders" / name.replace("+", "++").replace("/", "+")
    # A download that asked for fewer kinds of file is completed from the same commit.
    complete = note.with_name(f"{note.name}={digest_json(FILES)[:8]}")
    noted, local = _noted_folder(note), not download and name not in (TEXT_ENCODER, TRANSFORMER, IMAGE_ENCODER)
    if noted and (local or complete.exists() or noted in _failed_downloads):
        return noted
    hub, (repository, _, revision) = import_extra("huggingface_hub", "text"), name.partition("@")
    try:
        options = {"allow_patterns": list(FILES), "local_files_only": local}
        folder = Path(hub.snapshot_download(repository, revision=noted.name if noted else revision or None, **options))
    except Exception as error:
        if noted:
            _failed_downloads.add(noted)
            return noted
        if local:
            raise RiskcertError(
                f"The model {name} is not on this computer, and an archive may not start a download. If you want it, "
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
            if not (local or hub.constants.HF_HUB_OFFLINE):
                complete.touch()
    return folder


def _noted_folder(note: Path) -> Path | None:
    with suppress(OSError):
        if ((folder := Path(note.read_text())) / "config.json").is_file() and folder.is_absolute():
            return folder
    return None
