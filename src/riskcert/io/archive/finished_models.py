"""What an archive keeps of a finished model, and the model from that: `to_archive` and `from_archive`."""

import contextlib
import os
from collections.abc import Callable, Mapping
from dataclasses import fields, replace
from typing import Any

import numpy as np

from riskcert.data.digest import digest_arrays, digest_json
from riskcert.data.rows import Rows
from riskcert.errors import ArchiveError, CodeNeededError, NotReproducibleError, RiskcertError, malformed
from riskcert.estimators.finished import Finished, LearntCall
from riskcert.estimators.finished_recipe import (
    ANSWERS,
    FILE,
    FUNCTION,
    LEARNT,
    OBJECT,
    PREDICTIONS,
    SETTINGS,
    SURROGATE,
    FinishedPredictor,
    ModelRecord,
    Settings,
    listed,
)
from riskcert.io.archive import stored_rows
from riskcert.io.archive.contents import Archive
from riskcert.io.archive.loading import built_parameters
from riskcert.io.archive.old_formats import code_digests
from riskcert.io.archive.old_formats import finished_models as old
from riskcert.io.model_files import check_storable, open_model_file
from riskcert.learners import stored
from riskcert.methods.fingerprint import probe_outputs
from riskcert.methods.issuing import model_of
from riskcert.methods.sample import KeptRows
from riskcert.methods.seen_rows import SeenRows
from riskcert.models.calls import Call, call_for
from riskcert.models.files import ModelFile
from riskcert.models.identity import model_digest
from riskcert.models.meaning import Meaning
from riskcert.protocol.certificate import Certificate
from riskcert.protocol.learner import Revealing, Runtime, Setup

_MODEL = ("estimator", "model")  # either name passes a finished model in


def to_archive(model: Finished) -> Archive:
    """No data rows are kept. An object that cannot be stored is known by its outputs on made-up rows too."""
    certificate, predictor, shipped = model.certificate_, model.predictor_, model.fitted_
    record, fingerprint, kept = predictor.record, shipped.fingerprint, stored_rows.without_rows(shipped.kept)
    if record.kind == PREDICTIONS:
        return Archive(certificate)
    reveals = [str(phrase) for phrase in predictor.derived_from_rows() if isinstance(phrase, Revealing)]
    # An older certificate names the outputs on its real rows, so those outputs stay though the rows go.
    is_probed = record.kind == OBJECT and not fingerprint.weights and not old.is_old(certificate.recipe)
    if is_probed and predictor.call is not None:
        fingerprint = replace(fingerprint, outputs=probe_outputs(predictor, Runtime(), kept, False))
    reveals += [*shipped.reveals, *predictor.reveals]
    return Archive(
        certificate, fingerprint.to_arrays(), tuple(dict.fromkeys(reveals)), stored_rows.pack(kept), shipped.seen
    )


def from_archive(archive: Archive, code: Mapping[str, Any]) -> Finished:
    """`code` is what the user passes in again. If neither holds the model, the result cannot predict."""
    certificate, fingerprint = archive.certificate, archive.fingerprint
    settings, record = read_recipe(certificate, {name: code[name] for name in code.keys() - set(_MODEL)})
    kept = _no_rows(certificate) if archive.rows is None else archive.kept_rows()
    is_old, weights = old.is_old(certificate.recipe), {} if record.kind == PREDICTIONS else fingerprint.weights
    own = {name: array for name, array in weights.items() if name not in (ANSWERS, SURROGATE)}
    with malformed("model"):
        file = ModelFile.from_arrays(record.name, str(record.file_format), own) if own and record.kind == FILE else None
        named = [
            old.names_its_model(archive)
            if is_old
            else digest_json(model_of(certificate.recipe)) == certificate.predictor_digest,
            not own or (digest_arrays(own) if file is None else file.digest) == record.digest,
            is_old or ANSWERS not in weights or digest_arrays({ANSWERS: weights[ANSWERS]}) == record.answers_digest,
        ]
        if not all(named):
            raise ArchiveError("The model in the archive is not the one that its certificate names. Get the original.")
        call: Call | None = None
        given = [code[name] for name in _MODEL if name in code]
        by_outputs = (
            record.kind in (OBJECT, FUNCTION) and not own and code_digests.is_known_by_outputs(certificate, given)
        )
        if by_outputs:
            call = call_for(given[0])
        elif given:
            call = _attached(record, given[0], code_digests.model_digest if is_old else model_digest)
        elif file is not None:
            call = file.open(check_storable)
        elif own and record.kind == LEARNT:
            call = LearntCall(record.learner, kept.setup, own, certificate.environment)
        elif own:
            call = call_for(stored.from_arrays(own))
        if is_old and isinstance(call, LearntCall):  # its record did not say whether it gives probabilities
            record = replace(record, meaning=replace(record.meaning, scores=call.recorded.scores))
        predictor = FinishedPredictor(record, call, weights)
        if by_outputs:
            old.check_by_outputs(predictor, archive, kept)
        probed = record.kind == OBJECT and call is not None and not weights and fingerprint.outputs.size
        probed = probed and not (is_old and archive.is_exported)
        if probed and not replace(fingerprint, outputs=probe_outputs(predictor, Runtime(), kept, False)).matches(
            fingerprint
        ):
            raise NotReproducibleError(
                "The model passed in gives other outputs than the certified one did. Pass in that very model, "
                "with the same libraries."
            )
        seen = archive.seen
        if seen is None and record.kind != PREDICTIONS and len(kept.data_rows):  # an older archive has some real rows
            seen = SeenRows.of(kept.data_rows.X)
        model = Finished.of(certificate, settings, predictor, kept, seen)
    model.fitted_ = replace(model.fitted_, fingerprint=fingerprint, reveals=archive.reveals)
    return model


def _no_rows(certificate: Certificate) -> KeptRows:
    task, positions = certificate.task, np.empty(0, np.int64)
    y = positions if task.is_classification else np.empty(0)
    none = Rows(np.empty((0, *task.layout.shape), task.layout.dtype), y, positions, np.empty(0, np.uint64))
    units = certificate.groups or certificate.rows
    return KeptRows(Setup(task, 0, units, none, none, certificate.rules, sampling=certificate.sampling), none)


def read_recipe(certificate: Certificate, code: Mapping[str, Any]) -> tuple[Settings, ModelRecord]:
    """`code` stands for the parameters that an archive cannot hold, such as a `CustomLoss`."""
    with malformed("recipe"):
        if old.is_old(certificate.recipe) and certificate.rules.source_digests:
            raise ValueError("it is in the form of an earlier release, and the certificate is not")
        described = old.translated(certificate.recipe)
        given = built_parameters({name: one for name, one in described.items() if name in SETTINGS}, code)
        given |= {name: listed(given.get(name)) for name in ("also", "claims", "by")}
        model = built_parameters(described["estimator"]["parameters"], {})
        read = {one.name: model.pop(one.name) for one in fields(Meaning)}
        read |= {name: tuple(one) for name, one in read.items() if isinstance(one, list)}
        if model["kind"] not in (OBJECT, FILE, FUNCTION, PREDICTIONS, LEARNT):
            raise ValueError("it names no kind of model")
        return Settings(**given), ModelRecord(**model, meaning=Meaning(**read))


def _attached(record: ModelRecord, given: Any, digest_of: Callable[[Any], str]) -> Call:
    """The model that a user passes in again, if it is the certified one."""
    if record.kind in (PREDICTIONS, LEARNT):
        raise RiskcertError("This certificate takes no model. Leave it out.")
    call = open_model_file(given) if isinstance(given, str | os.PathLike) else given
    call = call if isinstance(call, Call) else call_for(call)
    found = [call.file.digest if call.file else digest_of(call.model)]
    if record.kind == OBJECT and record.digest not in found:
        with contextlib.suppress(stored.NotStorableError):
            found.append(digest_arrays(stored.to_arrays(call.model)))
    if not {record.digest, record.digest_after} & set(found):
        raise CodeNeededError(
            f"The model passed in is not the certified one, which is the {record.kind} {record.name!r} with the digest "
            f"{record.digest[:12]}, not {found[-1][:12]}. Pass in that very model."
        )
    return call
