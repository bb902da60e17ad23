"""What an archive holds: writing it from a fitted model, and reading it without building or running anything."""

import contextlib
import functools
import hashlib
import json
import os
from collections.abc import Iterator
from dataclasses import dataclass
from importlib import resources
from typing import Any

import safetensors.numpy

from riskcert.data.digest import digest_json
from riskcert.errors import ArchiveError, RiskcertError
from riskcert.estimators.base import CertifiedEstimator
from riskcert.io.archive import container, stored_rows
from riskcert.io.archive.container import CERTIFICATE, PREDICTOR, ROWS, TEXTS
from riskcert.io.sources.record import check_reading
from riskcert.protocol.certificate import HEADLINE_FIELDS, Certificate
from riskcert.protocol.fingerprint import Fingerprint
from riskcert.protocol.sample import KeptRows

FORMAT, FORMAT_VERSION = "riskcert", 1


@dataclass(frozen=True, eq=False)
class Archive:
    certificate: Certificate
    rows: tuple[stored_rows.Arrays, stored_rows.Texts]
    fingerprint: Fingerprint
    alterations: tuple[str, ...]  # the parts that no longer match their digests

    def check_unaltered(self) -> None:
        if self.alterations:
            changed = ", ".join(self.alterations)
            raise ArchiveError(f"The archive was altered after it was saved ({changed}). Get the original file.")

    def kept_rows(self) -> KeptRows:
        with malformed("stored rows"):
            seed = self.certificate.recipe["parameters"]["random_state"]
            return stored_rows.unpack(*self.rows, self.certificate.task, seed, self.certificate.protocol_version)


def save(model: CertifiedEstimator, path: str | os.PathLike[str]) -> None:
    """Write a fitted model and its certificate. The archive holds the prior rows and the picked rows."""
    if not hasattr(model, "certificate_"):
        raise RiskcertError("Only a fitted riskcert estimator can be saved. Call fit first, then save(model, path).")
    if not model.certificate_.recipe.get("class"):
        raise RiskcertError("An archive cannot name a subclass of a riskcert estimator. Use the estimator itself.")
    arrays, texts = stored_rows.pack(model.fitted_.kept)
    members = {
        ROWS: safetensors.numpy.save(arrays),
        TEXTS: json.dumps(texts).encode(),
        PREDICTOR: safetensors.numpy.save(model.fitted_.fingerprint.to_arrays()),
    }
    document = _sealed(model.certificate_, members)
    container.write_members(path, {CERTIFICATE: _readable(document).encode(), **members})


def _sealed(certificate: Certificate, members: dict[str, bytes]) -> dict[str, Any]:
    document = {
        "format": FORMAT,
        "format_version": FORMAT_VERSION,
        **certificate.headline(),
        **certificate.to_json(),
        "recipe_digest": certificate.recipe_digest,
        "member_digests": {name: hashlib.sha256(members[name]).hexdigest() for name in (ROWS, TEXTS, PREDICTOR)},
    }
    document = json.loads(json.dumps(document, allow_nan=False))
    return {**document, "seal": digest_json(document)}


def _readable(document: dict[str, Any]) -> str:
    """One line for each field: full indentation would give every pick a line of its own."""
    return "{\n" + ",\n".join(f" {json.dumps(key)}: {json.dumps(value)}" for key, value in document.items()) + "\n}\n"


def read_archive(path: str | os.PathLike[str]) -> Archive:
    members = container.read_members(path)
    document = container.parse_json(members[CERTIFICATE], CERTIFICATE)
    _check_format(document, path)
    with malformed("contents"):
        certificate = Certificate.from_json(document)
        if certificate.reading is not None:
            check_reading(certificate.reading)
        rows = safetensors.numpy.load(members[ROWS]), dict(container.parse_json(members[TEXTS], TEXTS))
        fingerprint = Fingerprint.from_arrays(safetensors.numpy.load(members[PREDICTOR]))
    intact = {
        "the recipe": document["recipe_digest"] == certificate.recipe_digest,
        "the claimed bound": all(document[name] == getattr(certificate, name) for name in HEADLINE_FIELDS),
        "the certificate": document.pop("seal") == digest_json(document),
        **{name: hashlib.sha256(members[name]).hexdigest() == sha for name, sha in document["member_digests"].items()},
    }
    return Archive(certificate, rows, fingerprint, tuple(part for part, same in intact.items() if not same))


def _check_format(document: Any, path: str | os.PathLike[str]) -> None:
    if not isinstance(document, dict) or document.get("format") != FORMAT:
        raise ArchiveError(f"{path} holds no riskcert certificate. Name a file written by `riskcert fit` or `save`.")
    if document.get("format_version") != FORMAT_VERSION:
        raise ArchiveError(
            f"{path} has format version {document.get('format_version')!r:.20}, and this riskcert reads versions up to "
            f"{FORMAT_VERSION}. Upgrade riskcert."
        )
    if (error := next(_validator().iter_errors(document), None)) is not None:
        raise ArchiveError(
            f"The certificate in {path} is malformed at {error.json_path:.80}: {error.message:.120}. Get the original."
        )


@functools.cache
def _validator() -> Any:
    import jsonschema

    schema = resources.files(__package__).joinpath("certificate.schema.json").read_text(encoding="utf-8")
    return jsonschema.Draft202012Validator(json.loads(schema))


@contextlib.contextmanager
def malformed(part: str) -> Iterator[None]:
    """Whatever a library raises on values from a file means that the file is at fault, so say that."""
    try:
        yield
    except RiskcertError:
        raise
    except Exception as error:
        raise ArchiveError(
            f"The archive's {part} cannot be used ({type(error).__name__}: {error!s:.200}). Get the original file."
        ) from error
