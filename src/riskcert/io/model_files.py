"""Users' model files: XGBoost, LightGBM, ONNX, skops, and behind a flag a pickle."""

import hashlib
import os
import zipfile
from pathlib import Path
from typing import TYPE_CHECKING

from riskcert.errors import MissingExtraError, RiskcertError
from riskcert.protocol.certificate import Certificate

if TYPE_CHECKING:
    from riskcert.learners.finished.model import FinishedModel

_MOST_BYTES = 2 << 30


def _content(path: str | os.PathLike[str]) -> bytes:
    try:
        if not Path(path).is_file() or Path(path).stat().st_size > _MOST_BYTES:
            raise RiskcertError(f"There is no model file {path} of at most 2 GiB. Check the path.")
        return Path(path).read_bytes()
    except OSError as error:
        raise RiskcertError(f"Cannot read {path}: {error.strerror}. Check the path.") from None


def is_archive(path: str | os.PathLike[str]) -> bool:
    if not zipfile.is_zipfile(path):
        return False
    with zipfile.ZipFile(path) as archive:
        return "certificate.json" in archive.namelist()


def open_model_file(path: str | os.PathLike[str], *, allow_pickle: bool = False) -> "FinishedModel":
    from riskcert.learners.finished.model import FinishedModel

    content = _content(path)
    if is_archive(path):
        raise RiskcertError(
            f"{path} is a riskcert archive. To test it on new rows, use riskcert monitor, or certify its predictions."
        )
    try:
        return FinishedModel.of_file(content, Path(path).name, allow_pickle=allow_pickle)
    except MissingExtraError:
        raise
    except RiskcertError as error:
        raise RiskcertError(f"{path}: {error}") from None


def why_not_certified(certificate: Certificate, path: str) -> str | None:
    """What tells this file from the certified one, found without opening it as a model."""
    described = certificate.recipe["parameters"].get("estimator")
    pinned = described.get("parameters", {}) if isinstance(described, dict) else {}
    if pinned.get("kind") != "file":
        raise RiskcertError("This certificate is not about a model file. Leave out --model.")
    digest = hashlib.sha256(_content(path)).hexdigest()
    return (
        None
        if digest == pinned.get("digest")
        else f"{path} has the SHA-256 {digest}, but the certified file has {pinned.get('digest')}."
    )
