"""What an archive holds, and how that is written and read. Nothing is built or run here."""

import functools
import hashlib
import io
import json
import os
from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from importlib import resources
from typing import Any

import numpy as np
import safetensors.numpy

from riskcert.data.digest import digest_json
from riskcert.errors import ArchiveError, RiskcertError, malformed
from riskcert.estimators.finished_recipe import SURROGATE
from riskcert.io.archive import container, old_formats, stored_rows
from riskcert.io.archive.container import CERTIFICATE, PREDICTOR, ROWS, SEEN, TEXTS
from riskcert.io.atomic import replacing
from riskcert.methods.fingerprint import Fingerprint
from riskcert.methods.sample import KeptRows
from riskcert.methods.seen_rows import SeenRows
from riskcert.protocol.certificate import HEADLINE_FIELDS, Certificate

FORMAT, FORMAT_VERSION = "riskcert", 3


@dataclass(frozen=True, eq=False)
class Archive:
    """A certificate, with whatever else its subject needs. `Archive(certificate)` is a whole archive."""

    certificate: Certificate
    arrays: Mapping[str, np.ndarray] = field(default_factory=dict)  # a stored model, a model's file, or answers
    reveals: tuple[str, ...] = ()  # what it holds or gives away of the data rows; if anything, its file is private
    rows: tuple[stored_rows.Arrays, stored_rows.Texts] | None = None  # data rows, or made-up ones in their place
    seen: SeenRows | None = None
    alterations: tuple[str, ...] = ()  # the parts that no longer match their digests
    surrogate: "Archive | None" = None  # the certificate that this one rests on, where its whole archive is left out

    def check_unaltered(self) -> None:
        if self.alterations:
            changed = ", ".join(self.alterations)
            raise ArchiveError(f"The archive was altered after it was saved ({changed}). Get the original file.")

    @property
    def is_certificate_only(self) -> bool:
        return not self.arrays and self.rows is None

    @property
    def is_exported(self) -> bool:
        """Whether the data rows were left out."""
        return self.rows is None or stored_rows.SUMMARY in self.rows[0]

    def certificate_only(self) -> "Archive":
        inner, certificate = self.surrogate_archive(), self.certificate
        if certificate.is_about_values:  # it may carry a function's values, which tell of single rows
            certificate = replace(certificate, message={k: v for k, v in certificate.message.items() if k != "values"})
        return Archive(certificate, surrogate=inner and Archive(inner.certificate))

    def surrogate_archive(self) -> "Archive | None":
        if self.certificate.recipe["parameters"].get("surrogate") is None:
            return None
        inner = read_archive(self.arrays[SURROGATE].tobytes()) if SURROGATE in self.arrays else self.surrogate
        if inner is None:
            raise ArchiveError(
                "The file lacks its surrogate. Get the original, or save the model and not its certificate."
            )
        if inner.certificate.recipe["parameters"].get("surrogate") is not None:
            raise ArchiveError("A surrogate must be certified on labelled rows. Get the original file.")
        return inner

    def with_model_of(self, other: "Archive") -> "Archive":
        """This certificate with another archive's model, which verifying then holds against the certificate."""
        return replace(other, certificate=self.certificate, alterations=self.alterations + other.alterations)

    @property
    def fingerprint(self) -> Fingerprint:
        with malformed("predictor"):
            return Fingerprint.from_arrays(dict(self.arrays)) if self.arrays else Fingerprint({}, np.empty((0, 0)))

    def kept_rows(self) -> KeptRows:
        if self.rows is None:
            raise RiskcertError(
                "This file holds a certificate and no model, so it cannot predict. `verify` and `report` work on it. "
                "To predict, use the archive that it was exported from."
            )
        with malformed("stored rows"):
            certificate = self.certificate
            seed, rules = certificate.recipe["parameters"]["random_state"], certificate.rules
            key = certificate.sampling.key(seed, certificate.data_digest, rules)
            return stored_rows.unpack(*self.rows, certificate.task, seed, rules, key, certificate.sampling)

    def holds(self, kept: KeptRows) -> bool:
        """Whether any rows that it stores are just what saving these would."""
        if self.rows is None:
            return True
        if self.is_exported and not self.fingerprint.weights:
            return False
        expected = stored_rows.without_rows(kept) if self.is_exported else kept
        return stored_rows.same_rows(stored_rows.pack(expected), self.rows)

    def write(self, path: str | os.PathLike[str]) -> None:
        with replacing(path, private=bool(self.reveals)) as file:
            container.write_members(file, self._members())

    def to_bytes(self) -> bytes:
        container.write_members(file := io.BytesIO(), self._members())
        return file.getvalue()

    def _members(self) -> dict[str, bytes]:
        tensors = {PREDICTOR: self.arrays, ROWS: self.rows and self.rows[0], SEEN: self.seen and self.seen.to_arrays()}
        members = {
            name: safetensors.numpy.save({key: np.asarray(array, order="C") for key, array in arrays.items()})
            for name, arrays in tensors.items()
            if arrays
        }
        members |= {TEXTS: json.dumps(self.rows[1]).encode()} if self.rows else {}
        return {CERTIFICATE: _readable(self._sealed(members)).encode(), **members}

    def _sealed(self, members: dict[str, bytes]) -> dict[str, Any]:
        certificate = self.certificate
        document = {
            "format": FORMAT,
            "format_version": FORMAT_VERSION,
            **certificate.headline(),
            **certificate.to_json(),
            "assumptions": certificate.assumptions,  # in words, for whoever reads the file; riskcert reads the codes
            "notes": certificate.notes,
            "reveals": self.reveals,
            **({"surrogate": self.surrogate._sealed({})} if self.surrogate else {}),
            "recipe_digest": certificate.recipe_digest,
            "member_digests": _digests(members),
        }
        document = json.loads(json.dumps(document, allow_nan=False))
        return {**document, "seal": digest_json(document)}


def _digests(members: dict[str, bytes]) -> dict[str, str]:
    return {name: hashlib.sha256(content).hexdigest() for name, content in members.items()}


def _readable(document: dict[str, Any]) -> str:
    """One line for each field: full indentation would give every pick a line of its own."""
    return "{\n" + ",\n".join(f" {json.dumps(key)}: {json.dumps(value)}" for key, value in document.items()) + "\n}\n"


def read_archive(path: str | os.PathLike[str] | bytes) -> Archive:
    """`path` may also be the content of an archive that lies inside another."""
    name = "The surrogate's archive" if isinstance(path, bytes) else path
    members = container.read_members(io.BytesIO(path) if isinstance(path, bytes) else path, name)
    document = container.parse_json(members.pop(CERTIFICATE), CERTIFICATE)
    _check_format(document, name)
    return _archive_of(document, members)


def _archive_of(document: dict[str, Any], members: dict[str, bytes]) -> Archive:
    from riskcert.io.sources.record import check_reading

    stated, found = document["member_digests"], _digests(members)
    with malformed("contents"):
        certificate = Certificate.from_json(old_formats.translated(document))
        if certificate.reading is not None:
            check_reading(certificate.reading)
        tensors = {name: safetensors.numpy.load(members[name]) for name in members.keys() - {TEXTS}}
        rows = (tensors[ROWS], dict(container.parse_json(members[TEXTS], TEXTS))) if ROWS in members else None
        seen = SeenRows.from_arrays(tensors[SEEN]) if SEEN in members else None
    intact = {
        "the recipe": document["recipe_digest"] == certificate.recipe_digest,
        "the claimed bound": all(document[name] == getattr(certificate, name) for name in HEADLINE_FIELDS),
        # Their wording may change from release to release, but a reader of the file must not be shown fewer.
        "the assumptions": len(document["assumptions"]) == len(certificate.assumption_codes),
        "the certificate": document.pop("seal") == digest_json(document),
        **{name: stated.get(name) == found.get(name) for name in stated | found},
    }
    alterations = tuple(part for part, same in intact.items() if not same)
    arrays, reveals = tensors.get(PREDICTOR, {}), tuple(document.get("reveals", ()))
    surrogate = _archive_of(document["surrogate"], {}) if "surrogate" in document else None
    return Archive(certificate, arrays, reveals, rows, seen, alterations, surrogate)


def _check_format(document: Any, path: str | os.PathLike[str]) -> None:
    if not isinstance(document, dict) or document.get("format") != FORMAT:
        raise ArchiveError(f"{path} holds no riskcert certificate. Name a file written by `riskcert fit` or `save`.")
    if document.get("format_version") not in range(1, FORMAT_VERSION + 1):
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
