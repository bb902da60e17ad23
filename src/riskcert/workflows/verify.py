"""Opens an archive, and hands it to the verifier with the user's data."""

import functools
import os
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np
from scipy.special import ndtr

from riskcert.data import inputs
from riskcert.data.digest import digest_arrays
from riskcert.data.layout import Layout
from riskcert.errors import ArchiveError, MissingExtraError, NotReproducibleError, RiskcertError
from riskcert.estimators import side_data
from riskcert.estimators.designs import is_design
from riskcert.estimators.finished_recipe import LEARNT, PREDICTIONS, is_finished, listed
from riskcert.estimators.served_rows import as_trained
from riskcert.estimators.versions import changed_versions
from riskcert.io.archive import Archive, read_archive, recipe_estimator, stored_rows
from riskcert.io.archive.container import is_archive
from riskcert.io.archive.finished_models import from_archive, read_recipe
from riskcert.io.archive.loading import restored
from riskcert.io.archive.old_formats.code_digests import with_its_digests
from riskcert.io.archive.recipe_cost import check_recipe_cost
from riskcert.io.archive.saving import archive_of
from riskcert.io.sources import check_reading_size
from riskcert.methods.fingerprint import Fingerprint
from riskcert.methods.intake import FEATURES, RESULTS, TRAINING, Observations, observe_again, overlooked_in
from riskcert.methods.sample import KeptRows
from riskcert.methods.seen_rows import SeenRows, check_other_rows
from riskcert.methods.verifier import OTHER_MODEL, Verifier, archive_level
from riskcert.models.columns import is_frame
from riskcert.protocol.certificate import Certificate
from riskcert.protocol.checking import FAILED, NOT_REPRODUCED, PASSED, Level
from riskcert.protocol.claim import Claim
from riskcert.workflows.values import verify_values
from riskcert.workflows.verify_design import design_levels
from riskcert.workflows.verify_finished import finished_levels

_SORTED = (
    "This certificate is of format 1, whose split follows the rows' positions, and here the order of the rows depends "
    "on the target. Such a certificate can be false far more often than δ. Fit the model again."
)
_UNCHECKED_SAMPLE = (
    "This certificate follows the rules of an earlier release, which did not look at the sample, and here {}. "
    "Such a certificate can be false. Make it again."
)
UNCHECKED_PLAN = "The certificate says that it follows a plan file. Only `verify --plan FILE` checks that."
_DECISIVE = ("Required", "Threshold", "Abstains", "Ranks")
_UNSEEN_SCOPE = "The rows came from Python, so how the file was read was not checked: "


@dataclass(frozen=True)
class Verification:
    """The result of `verify`. It is true if the certificate holds, and prints as a report.

    Attributes
    ----------
    ok : bool
    levels : tuple of Level
        Each with its `name`, `status` and `detail`.
    failed : tuple of str
        The names of the levels that failed or could not be reproduced.
    warnings : tuple of str
        What the verifier noticed, or could not check.
    """

    certificate: Certificate
    levels: tuple[Level, ...]
    warnings: tuple[str, ...] = ()
    measured: tuple[Claim, ...] = ()  # the claims as found here
    # Where the file held no model, the one that was trained here.
    retrained: tuple[Fingerprint, KeptRows] | None = field(default=None, repr=False)

    @property
    def ok(self) -> bool:
        return all(level.ok for level in self.levels)

    def __bool__(self) -> bool:
        return self.ok

    @property
    def failed(self) -> tuple[str, ...]:
        return tuple(level.name for level in self.levels if level.status in (FAILED, NOT_REPRODUCED))

    @property
    def unverifiable(self) -> tuple[str, ...]:
        """What no replay can show."""
        return self.certificate.assumptions

    def __str__(self) -> str:
        lines = [f"{level.name:<11}{level.status:<16}{level.detail}" for level in self.levels]
        remarks = [*(f"Note: {note}" for note in self.certificate.notes), *(f"Warning: {one}" for one in self.warnings)]
        if not self.ok:
            return "\n".join([*lines, "", *remarks, f"NOT VERIFIED. Failed at: {', '.join(self.failed)}."])
        verdict = [f"Verified. {sentence}" for sentence in self.certificate.sentences()] + self.certificate.scope()
        verdict += [f"{label}: {text}" for label, text in self.certificate.facts() if label in _DECISIVE]
        unverifiable = ["No replay can show that:", *(f"- {assumption}" for assumption in self.unverifiable)]
        return "\n".join([*lines, "", *verdict, *remarks, "", *unverifiable])


@dataclass(frozen=True, eq=False)
class CertifiedRows:
    """The data of a certificate, as its user holds them."""

    X: Any
    y: Any = None
    groups: Any = None
    subgroups: Any = None
    against: Any = None
    read_as_recorded: bool = False
    sampling: Mapping[str, Any] = field(default_factory=dict)  # the other columns of `observe_again`
    surrogate_rows: Any = None  # the same rows as a surrogate reads them, if that differs from X
    written: Callable[[], Any] | None = None  # the rows as they are written, if an earlier release cleaned X


def verify(
    path: str | os.PathLike[str],
    X: Any,
    y: Any = None,
    *,
    groups: Any = None,
    limits: bool = True,
    subgroups: Any = None,
    against: Any = None,
    weights: Any = None,
    strata: Any = None,
    time: Any = None,
    other_columns: Any = None,
    labelled: tuple[Any, Any] | None = None,
    **code: Any,
) -> Verification:
    """Check an archive against all the rows that it was issued on, in the same order.

    Parameters
    ----------
    path : str or path
    X, y, groups, subgroups, against, weights, strata, time, other_columns
        As they were passed to `fit` or `certify`.
    labelled : (X, y), optional
        For a certificate by a surrogate, where X is the unlabelled rows: the rows that the surrogate was certified on.
    limits, **code
        As for `load`. For a file with the certificate only, `model` may be the model or the archive that it came from.
        Without it, a model that riskcert trained is trained again.

    Returns
    -------
    Verification
        Its `ok` is False if the certificate does not hold.

    Raises
    ------
    RiskcertError
        If the file is no archive, or needs code that was not passed in.

    Examples
    --------
    >>> from sklearn.datasets import load_wine
    >>> from riskcert import P2LClassifier, save, verify
    >>> X, y = load_wine(return_X_y=True)
    >>> save(P2LClassifier().fit(X, y), "wine.riskcert")
    >>> verify("wine.riskcert", X, y).ok, verify("wine.riskcert", X[1:], y[1:]).failed
    (True, ('data',))
    """
    if isinstance(X, str | os.PathLike):
        raise RiskcertError(
            f"verify takes the rows or values themselves, and not the name {os.fspath(X)!r:.200}. Read the file with "
            "pandas or polars and pass its columns, or let the command read it: riskcert verify ARCHIVE --data FILE."
        )
    drawn = {"weights": weights, "strata": strata, "time": time, "other_columns": other_columns}
    archive, rows = read_archive(path), CertifiedRows(X, y, groups, subgroups, against, sampling=drawn)
    if (whole := with_model(archive, code.get("model"))) is not None:
        archive, code = whole, {name: one for name, one in code.items() if name != "model"}
    if archive.certificate.is_about_values:
        given = {"values": X, "groups": groups, "subgroups": subgroups, "against": against}
        return verify_values(archive, given | dict(rows.sampling) | code)
    if archive.certificate.recipe["parameters"].get("surrogate") is None:
        return verify_archive(archive, lambda: rows, limits=limits, code=code)
    if labelled is None:
        raise RiskcertError(
            "This certificate rests on a surrogate. Pass the surrogate's own rows too: labelled=(X, y)."
        )
    return verify_with_surrogate(archive, rows, lambda: CertifiedRows(*labelled), limits=limits, code=code)


def with_model(archive: Archive, given: Any) -> Archive | None:
    """A certificate alone, with the model that the user gives as an archive or as a fitted riskcert estimator.

    None if `given` is something else, such as the file of a finished model.
    """
    if not archive.is_certificate_only or not (hasattr(given, "certificate_") or is_archive(given)):
        return None
    whole = archive_of(given) if hasattr(given, "certificate_") else read_archive(given)
    # `certify` may have been given a riskcert model, which is then the finished model and not its archive.
    is_own = whole.certificate.predictor_digest == archive.certificate.predictor_digest
    return archive.with_model_of(whole) if is_own or not is_finished(archive.certificate.recipe) else None


def verify_with_surrogate(
    archive: Archive,
    unlabelled: CertifiedRows,
    labelled: Callable[[], CertifiedRows],
    *,
    limits: bool,
    code: Mapping[str, Any],
) -> Verification:
    """Verify the surrogate on its own rows, and then the disagreement, with its predictions as the targets."""
    from riskcert.workflows import surrogate

    inner = archive.surrogate_archive()
    assert inner is not None
    if inner.is_certificate_only and is_finished(inner.certificate.recipe):
        raise RiskcertError(
            "The surrogate is a finished model, which this file does not hold. "
            "Give the archive that it was exported from, with --model or model=."
        )
    own = verify_archive(inner, labelled, limits=limits, code={})
    if not own.ok:
        level = next(level for level in own.levels if not level.ok)
        return Verification(
            archive.certificate,
            (archive_level(archive), Level("surrogate", level.status, f"At {level.name}: {level.detail}")),
        )

    if own.retrained is not None:
        inner = replace(inner, arrays=own.retrained[0].to_arrays(), rows=stored_rows.pack(own.retrained[1]))
    model, (settings, record) = restored(inner, limits=limits), read_recipe(archive.certificate, {})
    if archive.is_certificate_only and record.kind == LEARNT:
        weights = surrogate.weights_of_all_rows(record.learner, model, labelled().X, labelled().y)
        if digest_arrays(weights) != record.digest:
            return Verification(archive.certificate, (archive_level(archive), Level("predictor", FAILED, OTHER_MODEL)))
        archive = replace(archive, arrays=Fingerprint(weights, np.empty((0, 0))).to_arrays())

    def data() -> CertifiedRows:
        surrogate.check_taken_over(settings, model)
        X = unlabelled.X if unlabelled.surrogate_rows is None else unlabelled.surrogate_rows
        seen, rows = (inner.certificate.task.layout.conform(inputs.as_features(one)) for one in (labelled().X, X))
        check_other_rows(SeenRows.of(seen), rows)
        return replace(unlabelled, y=surrogate.targets_of(model, X))

    outer = verify_archive(archive, data, limits=limits, code=code)
    level = Level("surrogate", PASSED, "Its own certificate verifies on the labelled rows.")
    return replace(outer, levels=(*outer.levels, level), warnings=(*outer.warnings, *own.warnings))


@with_its_digests
def verify_archive(
    archive: Archive, data: Callable[[], CertifiedRows], *, limits: bool, code: Mapping[str, Any]
) -> Verification:
    """`verify`, where any error that `data()` raises fails the data level."""
    certificate, task, warnings = archive.certificate, archive.certificate.task, []
    if is_design(certificate):
        levels, claims = design_levels(certificate, lambda: data().X, code)
        return Verification(certificate, (archive_level(archive), *levels), (), claims)
    finished, data = is_finished(certificate.recipe), functools.cache(data)
    if limits:
        check_recipe_cost(certificate.recipe)
    try:
        estimator: Any = from_archive(archive, code) if finished else recipe_estimator(certificate.recipe, code)
    except MissingExtraError:
        raise
    except RiskcertError as error:
        if archive.alterations:
            return Verification(certificate, (archive_level(archive),))
        if not (finished and isinstance(error, ArchiveError | NotReproducibleError)):
            raise
        return Verification(certificate, (archive_level(archive), Level("predictor", FAILED, str(error))))
    asked = estimator.settings_ if finished else estimator

    def observations() -> Observations:
        if certificate.reading is not None:
            check_reading_size(certificate.reading)
        given = data()
        if finished and estimator.predictor_.record.meaning.labels != task.classes:  # they encode the model's answers
            raise RiskcertError("The recipe's labels are not the certificate's. Get the original file.")
        X = estimator._features(given.X) if finished else as_trained(certificate, given.X)
        y = inputs.as_targets(given.y, X, classification=task.is_classification)
        if [name for name, _ in task.subgroups] != list(dict.fromkeys(listed(getattr(asked, "by", None)))):
            raise RiskcertError("The certificate's subgroups are not those of its recipe.")
        role = TRAINING if not finished else RESULTS if estimator.predictor_.record.kind == PREDICTIONS else FEATURES
        columns = {"subgroups": given.subgroups, "groups": given.groups, **given.sampling}
        found = observe_again(certificate, X, y, **columns, role=role)
        found = side_data.with_old_model(found, given.X if is_frame(given.X) else X, given.against, asks=False)
        side_data.check_against(getattr(asked, "claims", None), found, type(estimator).__name__)
        if limits:
            _check_declared_orders(task.layout, Layout.of(X), certificate.rows)
        if (unused := Layout.of(X).width - task.layout.width) > 0:
            warnings.append(f"{unused:,} more columns are not used.")
        if certificate.reading is not None and not given.read_as_recorded:
            warnings.append(_UNSEEN_SCOPE + (" ".join(certificate.scope()) or "its columns and their names."))
        if certificate.rules.split == "by_position" and _order_tells_the_target(found):
            warnings.append(_SORTED)
        if not certificate.rules.checks_sample and (overlooked := overlooked_in(found, role)):
            warnings.append(_UNCHECKED_SAMPLE.format(overlooked))
        return found

    if certificate.lodged is not None:
        warnings.append(UNCHECKED_PLAN)
    if finished:
        levels, claims, more = finished_levels(estimator, observations, data)
        return Verification(certificate, (archive_level(archive), *levels), (*warnings, *more), claims)
    upgrades = changed_versions(certificate)
    verifier = Verifier(archive, lambda: estimator._procedure(task), observations, upgrades)
    return Verification(certificate, verifier.levels(), tuple(warnings), verifier.found, verifier.retrained)


def _check_declared_orders(recorded: Layout, given: Layout, rows: int) -> None:
    """An order of nearly as many levels as rows, which only the certificate declares, could spell out the labels."""
    declared = {column.name: column.levels for column in given.columns}
    for column in recorded.columns:
        levels = list(column.levels or ())
        own_order = levels != sorted(levels, key=lambda level: (isinstance(level, str), level))
        if own_order and len(levels) > max(64, rows / 10) and declared.get(column.name) != column.levels:
            raise RiskcertError(
                f"Only the certificate declares an order for the {len(levels):,} values of {column.name!r}. "
                "Verify with data that declare it too, or, if you trust it, with --no-limits."
            )


def _order_tells_the_target(data: Observations) -> bool:
    """Whether neighbours, or rows of one half, are far more alike than in a shuffled file."""
    y = data.y if data.groups is None else data.y[np.unique(data.groups, return_index=True)[1]]
    if data.task.is_classification:
        columns = [y == label for label in np.argsort(-np.bincount(y))[:20]]
    else:
        columns = [np.argsort(np.argsort(y, kind="stable")) if len(np.unique(y)) == len(y) else y > np.median(y)]
    for column in (column - column.mean() for column in columns if len(y) > 3 and column.std()):
        for other in (np.roll(column, 1), np.arange(len(y)) - (len(y) - 1) / 2):
            if 2 * ndtr(-abs(np.corrcoef(column, other)[0, 1]) * np.sqrt(len(y))) < 1e-5:
                return True
    return False
