"""From a model or a certificate to its archive, which holds no more of the data than it must, and says what it does."""

import json
import os
import warnings
from dataclasses import replace
from typing import Any

import numpy as np

from riskcert.data.column_signs import FEWEST_ROWS
from riskcert.data.columns import plain_column
from riskcert.data.task import Task
from riskcert.errors import RevealsRowsWarning, RiskcertError
from riskcert.estimators.finished_recipe import is_finished
from riskcert.io.archive import stored_rows
from riskcert.io.archive.contents import Archive, read_archive
from riskcert.io.archive.old_formats.code_digests import with_its_digests
from riskcert.methods.fingerprint import probe_outputs
from riskcert.methods.issuing import Shipped
from riskcert.protocol.certificate import Certificate
from riskcert.protocol.learner import Revealing

_SHORTEST_TEXT, _TEXTS_SOUGHT = 4, 256  # a shorter text turns up among the bytes by chance
_CLASS_NUMBERS = 1_000  # a smaller whole number tells nothing of its row
_OWN_LABELS = "the labels of single rows"


def save(model: Any, path: str | os.PathLike[str], *, rows: bool | None = None, certificate_only: bool = False) -> None:
    """Write a fitted model and its certificate, whole or not at all.

    Some models are made of their training rows, as a kernel's centres and an SVM's support vectors are. If the file
    holds or reveals rows, a `RiskcertWarning` says so, and only its owner can read it.

    Parameters
    ----------
    model : fitted riskcert estimator, Certificate, or the path of an archive
    path : str or path
    rows : bool, optional
        Whether to keep the prior rows and the picks. By default they are kept only if the model can be loaded in no
        other way. Without them the archive still predicts and verifies.
    certificate_only : bool
        Leave out the model too, and all else that tells of single rows. That file can be given to anyone. It cannot
        predict, but `verify` checks it against the data.

    Raises
    ------
    RiskcertError
        If the file cannot be written, `rows` is False for a model that is rebuilt from them, or `rows` is True for one
        that was loaded without them. With `certificate_only`, if most rows have a label or subgroup of their own.

    Examples
    --------
    >>> from sklearn.datasets import load_wine
    >>> from riskcert import P2LClassifier, save
    >>> save(P2LClassifier().fit(*load_wine(return_X_y=True)), "wine.riskcert", certificate_only=True)
    """
    archive = archive_of(model, rows=rows, certificate_only=certificate_only)
    archive.write(path)
    warn_if_revealing(archive.reveals, path)


def warn_if_revealing(reveals: tuple[str, ...], path: str | os.PathLike[str]) -> None:
    if reveals:
        warnings.warn(
            f"{path} reveals rows of your data, because it contains {'; and '.join(reveals)}. Only you can read it. "
            "Share it as you would the data. `riskcert export --certificate-only`, or certificate_only=True in `save`, "
            "writes a file that anyone may see.",
            RevealsRowsWarning,
            stacklevel=3,
        )


def archive_of(model: Any, *, rows: bool | None = None, certificate_only: bool = False) -> Archive:
    if rows and certificate_only:
        raise RiskcertError("A file with the certificate only holds no rows. Ask for one or the other.")
    archive = _archive_of(model, rows, certificate_only)
    if not (listed := _listed_rows(archive.certificate)):
        return archive
    if certificate_only:
        raise RiskcertError(
            f"The certificate itself lists {' and '.join(listed)}, so no form of it can be given to anyone. Certify "
            "whether each answer is right with certify_values (--value), or amounts with task='regression' (--task)."
            if _OWN_LABELS in listed
            else f"The certificate itself lists {' and '.join(listed)}. Certify again without that column."
        )
    return replace(archive, reveals=tuple(dict.fromkeys([*archive.reveals, *listed])))


def _listed_rows(certificate: Certificate) -> list[str]:
    """A task lists its labels, subgroups and ordered levels. Where most rows have one of their own, that is data."""
    task, half = certificate.task, max(certificate.rows, FEWEST_ROWS) / 2
    counts = certificate.overview.get("class_counts") or [1] * len(task.classes or ())
    most = max(_CLASS_NUMBERS, len(counts))
    numbered = all(not isinstance(label, str) and 0 <= label <= most for label in task.classes or ())
    lists = [*task.subgroups, *((column.name, column.levels or ()) for column in task.layout.columns)]
    found = [f"single rows' values of the column {name!r}" for name, values in lists if len(values) > half]
    return found + [_OWN_LABELS] * (list(counts).count(1) > half and not numbered)


def _archive_of(model: Any, rows: bool | None, certificate_only: bool) -> Archive:
    if isinstance(model, Certificate):
        return Archive(model) if model.is_about_values and not certificate_only else Archive(model).certificate_only()
    if isinstance(model, str | os.PathLike):
        from riskcert.io.archive.loading import restored

        (archive := read_archive(model)).check_unaltered()
        if certificate_only or archive.is_certificate_only:  # which needs neither the model's code nor its libraries
            return archive.certificate_only()
        model = restored(archive)
    if not hasattr(model, "certificate_"):
        from riskcert.estimators.designs import Design  # which brings SciPy's slow modules

        if not isinstance(model, Design):
            raise RiskcertError(
                "Only a fitted riskcert estimator can be saved. Call fit first, then save(model, path)."
            )
        if rows:
            raise RiskcertError("The archive of a design never holds examples. Leave out rows=.")
        archive = Archive(model.certificate)
    elif is_finished(model.certificate_.recipe):
        from riskcert.io.archive.finished_models import to_archive

        archive = to_archive(model)
    else:
        archive = _of_estimator(model.certificate_, model.fitted_, rows)
    return archive.certificate_only() if certificate_only else archive


@with_its_digests
def _of_estimator(certificate: Certificate, shipped: Shipped, rows: bool | None) -> Archive:
    count, reveals = len(shipped.kept.data_rows), _revealed_by_model(certificate, shipped)
    if rows and shipped.kept.setup.kept_summary is not None:
        raise RiskcertError("This model was saved without its rows, so it has none to keep. Fit it again to keep them.")
    if count and not rows and (bare := _without_rows(certificate, shipped)) is not None:
        shipped = bare
    elif count and rows is False:
        raise RiskcertError(
            f"This model ({certificate.model_name}) is rebuilt from its training rows, so it cannot be saved without "
            f"them. {'Use a learner that is stored whole' if certificate.rules.stored_models else 'Fit it again'}, or "
            "export its certificate alone, with --certificate-only or certificate_only=True."
        )
    elif count:
        reveals = (f"{count:,} rows as they are{'' if rows else ', since the model is rebuilt from them'}", *reveals)
    return Archive(certificate, shipped.fingerprint.to_arrays(), reveals, stored_rows.pack(shipped.kept), shipped.seen)


def _without_rows(certificate: Certificate, shipped: Shipped) -> Shipped | None:
    """The model with made-up rows in place of its own, if its arrays alone give the same outputs on its own."""
    runtime, stored, bare = shipped.runtime, shipped.fingerprint, stored_rows.without_rows(shipped.kept)
    if not stored.weights:
        return None
    with runtime.session(certificate.environment):
        try:
            restored = runtime.restore(bare.setup, bare.picked, certificate.message, stored.weights)
            same = replace(stored, outputs=probe_outputs(restored, runtime, shipped.kept, True)).matches(stored)
        except Exception:  # a user's learner may need the rows in any way
            return None
        outputs = probe_outputs(restored, runtime, bare, True)
    return replace(shipped, kept=bare, fingerprint=replace(stored, outputs=outputs)) if same else None


def _revealed_by_model(certificate: Certificate, shipped: Shipped) -> tuple[str, ...]:
    if not shipped.fingerprint.weights:
        return ()
    stated = [str(phrase) for phrase in shipped.predictor.derived_from_rows() if isinstance(phrase, Revealing)]
    return tuple(dict.fromkeys([*stated, *_own_texts(certificate.task, shipped), *shipped.reveals]))


def _own_texts(task: Task, shipped: Shipped) -> list[str]:
    """Any encoder may have made categories of names or addresses, so look for such texts in the stored bytes."""
    rows, columns = shipped.kept.data_rows, task.layout.columns
    if not len(rows) or not (columns or task.layout.dtype == "object"):
        return []
    stored = b"".join(array.tobytes() for array in shipped.fingerprint.weights.values() if array.dtype == np.uint8)
    X, found = rows.X if columns else rows.X.reshape(len(rows), -1), []
    # A few picks all differ in any column. The task knows in which ones the whole data did, unless X was an array.
    varied = {one.name: one.varied for one in task.text_columns or ()}
    for at, name in enumerate([column.name for column in columns] or range(X.shape[1])):
        texts = (
            {cell for cell in plain_column(X, at).tolist() if isinstance(cell, str)}
            if varied.get(name, True)
            else set()
        )
        sought = sorted(text for text in texts if len(text) >= _SHORTEST_TEXT)[:_TEXTS_SOUGHT]
        is_varied = name in varied or 2 * len(texts) > len(rows)
        if is_varied and any(json.dumps(text)[1:-1].encode() in stored for text in sought):
            found.append(f"single rows' values of the column {name!r}")
    return found
