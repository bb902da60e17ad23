"""What an archive holds: writing it from a fitted model, and reading it without building or running anything."""

import functools
import hashlib
import json
import os
from dataclasses import dataclass, replace
from importlib import resources
from typing import Any

import numpy as np
import safetensors.numpy

from riskcert.data.digest import digest_json
from riskcert.data.rows import Rows
from riskcert.errors import ArchiveError, RiskcertError, malformed
from riskcert.estimators.base import CertifiedEstimator
from riskcert.io.archive import container, old_formats, stored_rows
from riskcert.io.archive.container import CERTIFICATE, PREDICTOR, ROWS, TEXTS
from riskcert.io.sources.record import check_reading
from riskcert.learners import recipes
from riskcert.methods.fingerprint import Fingerprint, probe_outputs
from riskcert.methods.issuing import Shipped
from riskcert.methods.sample import KeptRows
from riskcert.protocol.certificate import HEADLINE_FIELDS, Certificate
from riskcert.protocol.learner import Setup
from riskcert.protocol.seeds import run_key

FORMAT, FORMAT_VERSION = "riskcert", 3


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

    @property
    def is_exported(self) -> bool:
        return stored_rows.SUMMARY in self.rows[0]

    def kept_rows(self) -> KeptRows:
        with malformed("stored rows"):
            certificate = self.certificate
            seed, rules = certificate.recipe["parameters"]["random_state"], certificate.rules
            return stored_rows.unpack(
                *self.rows,
                certificate.task,
                seed,
                rules,
                run_key(seed, certificate.data_digest, rules),
                certificate.sampling,
            )

    def holds(self, kept: KeptRows) -> bool:
        """Whether it stores just what saving these rows would."""
        if self.is_exported and not self.fingerprint.weights:
            return False
        return stored_rows.same_rows(
            stored_rows.pack(stored_rows.without_rows(kept) if self.is_exported else kept), self.rows
        )


def save(model: CertifiedEstimator | Certificate, path: str | os.PathLike[str], *, rows: bool = True) -> None:
    """Write a fitted model and its certificate, whole or not at all.

    Parameters
    ----------
    model : fitted riskcert estimator, or the certificate from `certify_predictions`
    path : str or path
    rows : bool
        Whether to keep the prior rows and the picks. Without them the archive still predicts and verifies, and
        `model.predictor_.derived_from_rows()` says what in it still tells of the rows.

    Raises
    ------
    RiskcertError
        If the file cannot be written, or `rows` is False for a model that is rebuilt from them.

    Examples
    --------
    >>> from sklearn.datasets import load_wine
    >>> from riskcert import P2LClassifier, save
    >>> save(P2LClassifier().fit(*load_wine(return_X_y=True)), "wine.riskcert", rows=False)
    """
    if isinstance(model, Certificate):
        model = reader_of_predictions(model)
    if not hasattr(model, "certificate_"):
        raise RiskcertError("Only a fitted riskcert estimator can be saved. Call fit first, then save(model, path).")
    if not model.certificate_.recipe.get("class"):
        raise RiskcertError("An archive cannot name a subclass of a riskcert estimator. Use the estimator itself.")
    kept, fingerprint = (model.fitted_.kept, model.fitted_.fingerprint) if rows else _for_export(model)
    arrays, texts = stored_rows.pack(kept)
    members = {
        ROWS: safetensors.numpy.save(arrays),
        TEXTS: json.dumps(texts).encode(),
        PREDICTOR: safetensors.numpy.save(fingerprint.to_arrays()),
    }
    document = _sealed(model.certificate_, members)
    container.write_members(path, {CERTIFICATE: _readable(document).encode(), **members})


def reader_of_predictions(certificate: Certificate) -> Any:
    """A certificate of predictions needs nothing beside itself."""
    estimator = None if recipes.needs_code(certificate.recipe) else recipes.build(certificate.recipe)
    if getattr(getattr(estimator, "estimator", None), "kind", None) != "predictions" or estimator is None:
        raise RiskcertError(
            "Only a certificate of predictions with a built-in loss is saved by itself. Pass the fitted model."
        )
    task, method = certificate.task, estimator.checked_method(certificate.task)
    y = np.empty(0, dtype=np.int64 if task.is_classification else np.float64)
    none = Rows(np.empty((0, *task.layout.shape), task.layout.dtype), y, np.empty(0, np.int64), np.empty(0, np.uint64))
    kept = stored_rows.without_rows(KeptRows(Setup(task, 0, certificate.groups or certificate.rows, none, none), none))
    predictor = method.runtime.start(kept.setup)
    return estimator.adopt(
        certificate,
        Shipped.of(method, predictor, certificate.claims, kept, Fingerprint.of(predictor, method.runtime, kept)),
    )


def _for_export(model: CertifiedEstimator) -> tuple[KeptRows, Fingerprint]:
    shipped, certificate = model.fitted_, model.certificate_
    runtime, stored, bare = shipped.runtime, shipped.fingerprint, stored_rows.without_rows(shipped.kept)
    refusal = RiskcertError(
        f"This model ({certificate.model_name}) is rebuilt from its training rows, so it cannot be saved without them. "
        + (
            "Fit it again, and export that."
            if not certificate.rules.stored_models
            else "Use a learner that is stored whole."
        )
    )
    if not stored.weights:
        raise refusal
    with runtime.session(certificate.environment):
        try:
            restored = runtime.restore(bare.setup, bare.picked, certificate.message, stored.weights)
            same = replace(stored, outputs=probe_outputs(restored, runtime, shipped.kept, True)).matches(stored)
        except Exception as error:
            raise refusal from error
        if not same:
            raise refusal
        return bare, replace(stored, outputs=probe_outputs(restored, runtime, bare, True))


def _sealed(certificate: Certificate, members: dict[str, bytes]) -> dict[str, Any]:
    document = {
        "format": FORMAT,
        "format_version": FORMAT_VERSION,
        **certificate.headline(),
        **certificate.to_json(),
        "assumptions": certificate.assumptions,  # in words, for whoever reads the file; riskcert reads the codes
        "notes": certificate.notes,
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
        certificate = Certificate.from_json(old_formats.translated(document))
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
