"""Checks a certificate against the data by replay, one level at a time."""

import math
import os
from collections.abc import Callable, Mapping
from dataclasses import asdict, dataclass
from functools import cached_property
from typing import Any

import numpy as np

from riskcert.data.digest import digest_data
from riskcert.data.layout import Layout
from riskcert.errors import MissingExtraError, NotReproducibleError, RiskcertError
from riskcert.estimators import inputs
from riskcert.estimators.base import CertifiedEstimator
from riskcert.io.archive import Archive, read_archive, recipe_estimator, stored_rows
from riskcert.io.archive.contents import malformed
from riskcert.io.archive.loading import changed_versions, stored_predictor
from riskcert.io.archive.recipe_cost import check_recipe_cost
from riskcert.protocol.certificate import Certificate
from riskcert.protocol.claim import Claim
from riskcert.protocol.fingerprint import Fingerprint
from riskcert.protocol.learner import Predictor
from riskcert.protocol.method import Method
from riskcert.protocol.sample import KeptRows, Sample

PASSED, NOT_NEEDED, FAILED, NOT_REPRODUCED, NOT_CHECKED = (
    "passed", "not needed", "failed", "not reproduced", "not checked",
)  # fmt: skip
_WHOLE = ("int", "uint", "bool")  # types that a batch is cast to only if all its values allow


@dataclass(frozen=True)
class Level:
    name: str  # archive, data, picks, predictor, loss or arithmetic
    status: str
    detail: str

    @property
    def ok(self) -> bool:
        return self.status in (PASSED, NOT_NEEDED)


@dataclass(frozen=True)
class Verification:
    certificate: Certificate
    levels: tuple[Level, ...]

    @property
    def ok(self) -> bool:
        return all(level.ok for level in self.levels)

    def __bool__(self) -> bool:
        return self.ok

    @property
    def failed(self) -> tuple[str, ...]:
        """The names of the levels that failed or could not be reproduced."""
        return tuple(level.name for level in self.levels if level.status in (FAILED, NOT_REPRODUCED))

    @property
    def unverifiable(self) -> tuple[str, ...]:
        """What no replay can show."""
        return self.certificate.assumptions

    def __str__(self) -> str:
        lines = [f"{level.name:<11}{level.status:<16}{level.detail}" for level in self.levels]
        if not self.ok:
            return "\n".join([*lines, "", f"NOT VERIFIED. Failed at: {', '.join(self.failed)}."])
        verdict = [f"Verified. {sentence}" for sentence in self.certificate.sentences()] + self.certificate.scope()
        return "\n".join([*lines, "", *verdict, "", "No replay can show that:", *(f"- {a}" for a in self.unverifiable)])


def verify(
    path: str | os.PathLike[str], X: Any, y: Any = None, *, groups: Any = None, limits: bool = True, **code: Any
) -> Verification:
    """Check the archive at `path` against all the rows that it was fitted on, in the same order.

    A certificate that does not hold gives a result whose `ok` is False. A file that is no archive raises an error.
    `limits` and `code` are as for `load`.
    """
    return verify_archive(read_archive(path), lambda: (X, y, groups), limits=limits, code=code)


def verify_archive(
    archive: Archive, data: Callable[[], tuple[Any, Any, Any]], *, limits: bool, code: Mapping[str, Any]
) -> Verification:
    """`verify`, where `data()` gives X, y and the groups, and any error that it raises fails the data level."""
    if limits:
        check_recipe_cost(archive.certificate.recipe)
    try:
        estimator = recipe_estimator(archive.certificate.recipe, code)
    except MissingExtraError:
        raise
    except RiskcertError:
        if not archive.alterations:
            raise
        return Verification(archive.certificate, (_archive_level(archive),))
    replay = _Replay(archive, estimator, data)
    levels = [_archive_level(archive), replay.level("data", replay.check_data)]
    checks = {"picks": replay.check_picks, "predictor": replay.check_predictor, "loss": replay.check_loss}
    for name, check in checks.items():
        unchecked = Level(name, NOT_CHECKED, "It needs the right data.")
        levels.append(replay.level(name, check) if levels[1].ok else unchecked)
    return Verification(archive.certificate, (*levels, replay.level("arithmetic", replay.check_arithmetic)))


def _archive_level(archive: Archive) -> Level:
    if archive.alterations:
        return Level("archive", FAILED, f"Changed since it was saved: {', '.join(archive.alterations)}.")
    return Level("archive", PASSED, "Every part matches its digest.")


class _Replay:
    """Each check returns a sentence on success, None if it is not needed, and raises a `RiskcertError` on failure."""

    raw: Sample
    units: np.ndarray
    kept: KeptRows

    def __init__(self, archive: Archive, estimator: CertifiedEstimator, data: Callable[[], tuple[Any, Any, Any]]):
        self.archive, self.certificate, self.estimator, self.data = archive, archive.certificate, estimator, data
        self.replayed: Predictor | None = None

    def level(self, name: str, check: Callable[[], str | None]) -> Level:
        try:
            with malformed("recipe or message"), self.method.runtime.session(self.certificate.environment):
                detail = check()
        except MissingExtraError:
            raise
        except NotReproducibleError as error:
            if self.archive.alterations or not self._differences():
                return Level(name, FAILED, str(error))
            return Level(name, NOT_REPRODUCED, f"{error} This machine differs: {self._differences()}.")
        except RiskcertError as error:
            return Level(name, FAILED, str(error))
        return (
            Level(name, PASSED, detail)
            if detail
            else Level(name, NOT_NEEDED, "The bound does not depend on how the picks were found.")
        )

    def _differences(self) -> str:
        recorded = self.certificate.environment
        with self.method.runtime.session(recorded):
            here = self.method.runtime.environment()
        changes = [
            f"{key} was {value}, is {here.get(key)}" for key, value in recorded.items() if here.get(key) != value
        ]
        return "; ".join(filter(None, [*changes, changed_versions(self.certificate, self.estimator)]))

    @cached_property
    def method(self) -> Method:
        return self.estimator.checked_method(self.certificate.task)

    @cached_property
    def sample(self) -> Sample:
        return self.raw.prepared(self.method.runtime)

    def check_data(self) -> str:
        certificate, task = self.certificate, self.certificate.task
        X, y, groups = self.data()
        X = inputs.as_features(X)
        y = task.encode(inputs.as_targets(y, X, classification=task.is_classification))
        if len(y) != certificate.rows:
            raise RiskcertError(f"The data has {len(y):,} rows, but the certificate is about {certificate.rows:,}.")
        if (groups is None) != (certificate.groups is None):
            raise RiskcertError(f"The model was fitted with{'' if groups is None else 'out'} groups; do the same here.")
        if task.classes is not None and not np.bincount(y, minlength=len(task.classes)).all():
            raise RiskcertError("The certificate lists a class that the data do not have.")
        unused = Layout.of(X).width - task.layout.width
        X, groups = task.layout.conform(X), inputs.as_groups(groups, len(y))
        if _types(Layout.of(X)) != _types(task.layout):
            raise RiskcertError("The values do not fit the types of number that the certificate records.")
        if digest_data(X, y, groups) != certificate.data_digest:
            raise RiskcertError("The digest differs: a value, a label or the order of the rows is not as certified.")
        self.raw = self.estimator.split(X, y, task, groups)
        self.raw.version = certificate.protocol_version
        if certificate.groups not in (None, self.raw.units):
            raise RiskcertError(f"The data has {self.raw.units} groups, not {certificate.groups}.")
        return f"The {len(y):,} rows match the digest." + (f" {unused:,} more columns are not used." if unused else "")

    def check_picks(self) -> str | None:
        picks = np.array(self.certificate.picks, dtype=np.int64)
        if len(picks) and not 0 <= picks.min() <= picks.max() < self.certificate.rows:
            raise RiskcertError("A pick is not a row of the data.")
        units = self.raw.units_at(picks)
        self.raw.check_picks(units)
        kept = self.raw.keep(units)
        if not np.array_equal(kept.picked.positions, picks):
            raise RiskcertError("The picks repeat a row, or hold only part of a group.")
        self.units, self.kept = units, kept
        if not stored_rows.same_rows(stored_rows.pack(kept), self.archive.rows):
            raise RiskcertError("The rows in the archive are not the prior rows and the picks of this data.")
        self.replayed = self.method.replay(self.sample, units, self.certificate.message)
        if self.replayed is None or not len(units):
            return None
        return f"The loop makes the same {len(units):,} picks in the same order."

    @cached_property
    def shipped(self) -> Predictor:
        """Built just as `load` builds it, from the archive alone."""
        if not hasattr(self, "units"):
            raise RiskcertError("There are no valid picks to rebuild the predictor from.")
        return stored_predictor(self.archive, self.archive.kept_rows(), self.method)

    def check_predictor(self) -> str:
        stored, message = self.archive.fingerprint, self.certificate.message
        if stored.digest != self.certificate.predictor_digest:
            raise RiskcertError("The predictor in the archive is not the one that the certificate names.")
        # The picks level has shown that the stored rows are the data's, so refitting on them is the rebuild.
        predictors = [self.shipped, *([] if self.replayed is None else [self.replayed])]
        if self.method.takes_stored_weights:
            return "The bound holds for any posterior, so the stored one is used; the loss level rebuilds its prior."
        if stored.weights and self.replayed is None:
            predictors.append(self.method.rebuild(self.sample.setup, self.sample.rows(self.units), message))
        if not all(Fingerprint.of(one, self.method.runtime, self.kept).matches(stored) for one in predictors):
            differs = "weights or predictions" if stored.weights else "predictions"
            raise NotReproducibleError(f"Rebuilt from the recipe and the picks, the predictor has other {differs}.")
        return "The recipe, the prior rows and the picks rebuild the predictor that ships."

    def check_loss(self) -> str:
        certificate, shipped = self.certificate, self.shipped
        claims = self.method.measure(self.sample, shipped, self.units, certificate.message)
        if certificate.delta != self.estimator.delta or len(claims) != len(certificate.claims):
            raise RiskcertError("The certificate's δ or its list of claims is not that of its recipe.")
        if not set(self.estimator.assumptions(self.method, self.sample)) <= set(certificate.assumptions):
            raise RiskcertError("The certificate leaves out an assumption that its recipe makes.")
        for found, stated in zip(claims, certificate.claims, strict=True):
            _compare(found, stated)
        return "Scoring it again gives the evidence stated, at the share of δ that the recipe allows."

    def check_arithmetic(self) -> str:
        for claim in self.certificate.claims:
            if not claim.is_proved():
                raise RiskcertError(
                    f"The bound {claim.bound!r} on the {claim.quantity} does not follow from its evidence."
                )
        return "Each bound is proved from its evidence in ball arithmetic."


def _types(layout: Layout) -> list[str | None]:
    return [layout.dtype, *(column.dtype for column in layout.columns if column.dtype.lower().startswith(_WHOLE))]


def _compare(found: Claim, stated: Claim) -> None:
    # The first test is the one that validity rests on, and it has no tolerance. The second keeps the figures honest.
    if not found.bound <= stated.bound:
        raise NotReproducibleError(
            f"The data support a bound of {found.bound!r} on the {found.quantity}, but {stated.bound!r} is claimed."
        )
    for name, value in asdict(found).items():
        if not _alike(value, asdict(stated)[name]):
            raise NotReproducibleError(f"The claim's {name} should be {value!s:.200}, but something else is stated.")


def _alike(found: Any, stated: Any) -> bool:
    if isinstance(found, dict) and isinstance(stated, dict):
        return found.keys() == stated.keys() and all(_alike(found[key], stated[key]) for key in found)
    if isinstance(found, float) and isinstance(stated, int | float):
        return math.isclose(found, stated, rel_tol=1e-6)
    return bool(found == stated)
