"""Checks a certificate against the data by replay, one level at a time."""

from collections.abc import Callable
from functools import cached_property
from typing import Protocol

import numpy as np

from riskcert.data.layout import Layout
from riskcert.errors import (
    CodeNeededError,
    MissingExtraError,
    NotReproducibleError,
    RiskcertError,
    RoundingError,
    malformed,
)
from riskcert.machine import describe_machine
from riskcert.methods.fingerprint import Fingerprint
from riskcert.methods.intake import Observations
from riskcert.methods.issuing import Procedure, model_of, overview, settled
from riskcert.methods.left_out import posterior_with_copies
from riskcert.methods.method import Controls, Method
from riskcert.methods.sample import KeptRows, Sample
from riskcert.protocol.certificate import Certificate
from riskcert.protocol.checking import (
    FAILED,
    NOT_CHECKED,
    NOT_NEEDED,
    NOT_REPRODUCED,
    PASSED,
    Level,
    check_arithmetic,
    check_claims,
)
from riskcert.protocol.claim import Claim
from riskcert.protocol.learner import Predictor

OTHER_MODEL = (
    "Trained again from the recipe and the data, the model is not the one that the certificate names. "
    "If you have the model's archive, give it with --model or model=."
)
_WHOLE = ("int", "uint", "bool")  # types that a batch is cast to only if all its values allow


class OpenedArchive(Protocol):
    """An archive, as far as the verifier reads it."""

    @property
    def certificate(self) -> Certificate: ...
    @property
    def fingerprint(self) -> Fingerprint: ...
    @property
    def alterations(self) -> tuple[str, ...]: ...
    @property
    def is_certificate_only(self) -> bool: ...
    def kept_rows(self) -> KeptRows: ...
    def holds(self, kept: KeptRows) -> bool: ...


def stored_predictor(archive: OpenedArchive, kept: KeptRows, method: Method) -> Predictor:
    """The predictor that ships: restored from the archive's weights, or else refitted on its rows."""
    message = archive.certificate.message
    if archive.fingerprint.weights:
        return method.runtime.restore(kept.setup, kept.picked, message, archive.fingerprint.weights)
    prepared = kept.prepared(method.runtime)
    return method.rebuild(prepared.setup, prepared.picked, message)


def archive_level(archive: OpenedArchive) -> Level:
    if archive.alterations:
        return Level("archive", FAILED, f"Changed since it was saved: {', '.join(archive.alterations)}.")
    if archive.certificate.void:
        return Level("archive", FAILED, f"The certificate's own note voids it: {archive.certificate.void[0]}")
    return Level("archive", PASSED, "Every part matches its digest.")


class Verifier:
    """Each check returns a sentence on success, None if it is not needed, and raises a `RiskcertError` on failure."""

    raw: Sample
    sample: Sample
    units: np.ndarray | None = None
    replayed: Predictor | None = None
    retrained: tuple[Fingerprint, KeptRows] | None = None

    def __init__(
        self,
        archive: OpenedArchive,
        procedure: Callable[[], Procedure],
        data: Callable[[], Observations],
        upgrades: str,
    ) -> None:
        """An error that `procedure` or `data` raises fails a level. `upgrades` names the changed libraries."""
        self.archive, self.certificate, self.upgrades = archive, archive.certificate, upgrades
        self._procedure, self._data = procedure, data
        self.found: tuple[Claim, ...] = ()  # the claims as measured here

    @cached_property
    def procedure(self) -> Procedure:
        return self._procedure()

    @property
    def method(self) -> Method:
        return self.procedure.method

    def levels(self) -> tuple[Level, ...]:
        levels = [archive_level(self.archive), self._level("data", self.check_data)]
        checks = {"picks": self.check_picks, "predictor": self.check_predictor, "loss": self.check_loss}
        for name, check in checks.items():
            levels.append(
                self._level(name, check) if levels[1].ok else Level(name, NOT_CHECKED, "It needs the right data.")
            )
        return (*levels, self._level("arithmetic", lambda: check_arithmetic(self.certificate)))

    def _level(self, name: str, check: Callable[[], str | None]) -> Level:
        try:
            with malformed("recipe or message"), self.method.runtime.session(self.certificate.environment):
                detail = check()
        except (MissingExtraError, CodeNeededError):
            raise
        except NotReproducibleError as error:
            cause = self._differences() or ("it rounds otherwise" if isinstance(error, RoundingError) else "")
            if self.archive.alterations or not cause:
                return Level(name, FAILED, str(error))
            return Level(name, NOT_REPRODUCED, f"{error} This machine differs: {cause}.")
        except RiskcertError as error:
            return Level(name, FAILED, str(error))
        return (
            Level(name, PASSED, detail)
            if detail
            else Level(name, NOT_NEEDED, "No bound depends on how picks were found.")
        )

    def _differences(self) -> str:
        recorded = {**self.certificate.machine, **self.certificate.environment}
        with self.method.runtime.session(self.certificate.environment):
            here = describe_machine() | self.method.runtime.environment()
        changes = [
            f"{key} was {value}, is {here.get(key)}" for key, value in recorded.items() if here.get(key) != value
        ]
        return "; ".join(filter(None, [*changes, self.upgrades]))

    def check_data(self) -> str:
        task, data = self.certificate.task, self._data()
        if task.classes is not None:
            absent = task.labels[np.bincount(data.y, minlength=len(task.classes)) == 0].tolist()
            if not set(absent) <= set(self.procedure.spare_labels):
                raise RiskcertError("The certificate lists a class that the data do not have.")
        matched = check_same_data(self.certificate, data)
        self.raw, self.sample = settled(self.method, self.procedure.split(data))
        return matched

    def check_picks(self) -> str | None:
        picks = np.array(self.certificate.picks, dtype=np.int64)
        if len(picks) and not 0 <= picks.min() <= picks.max() < self.certificate.rows:
            raise RiskcertError("A pick is not a row of the data.")
        units = self.raw.units_at(picks)
        self.raw.check_picks(units)
        kept = self.raw.keep(units)
        if not np.array_equal(kept.picked.positions, picks):
            raise RiskcertError("The picks repeat a row, or hold only part of a group.")
        self.units = units
        if not self.archive.holds(kept):
            raise NotReproducibleError("The rows in the archive are not the prior rows and the picks of this data.")
        self.replayed = self.method.replay(self.sample, units, self.certificate.message)
        if self.replayed is None or not len(units):
            return None
        return f"The loop makes the same {len(units):,} picks in the same order."

    def _picked_units(self) -> np.ndarray:
        if self.units is None:
            raise RiskcertError("There are no valid picks to rebuild the predictor from.")
        return self.units

    @cached_property
    def shipped(self) -> Predictor:
        """Built just as `load` builds it, from the archive alone; or trained again, where the archive has no model."""
        if self.archive.is_certificate_only:
            if self.method.takes_stored_weights:  # no message describes it, so only the same search finds it again
                return self.method.fit(self.sample, Controls()).predictor
            picked = self.sample.rows(self._picked_units())
            return self.replayed or self.method.rebuild(self.sample.setup, picked, self.certificate.message)
        return stored_predictor(self.archive, self.archive.kept_rows(), self.method)

    def check_predictor(self) -> str:
        certificate, stored, units = self.certificate, self.archive.fingerprint, self._picked_units()
        if self.archive.is_certificate_only:
            kept = self.raw.keep(units)
            found = Fingerprint.of(self.shipped, self.method.runtime, kept)
            if found.digest_with(model_of(certificate.recipe), certificate.rules) != certificate.predictor_digest:
                raise NotReproducibleError(OTHER_MODEL)
            self.retrained = found, kept
            return "Trained again, the model is the one that the certificate names."
        if stored.digest_with(model_of(certificate.recipe), certificate.rules) != certificate.predictor_digest:
            raise RiskcertError("The predictor in the archive is not the one that the certificate names.")
        # The picks level has shown that the stored rows are the data's, so refitting on them is the rebuild.
        predictors = [self.shipped, *([] if self.replayed is None else [self.replayed])]
        if self.method.takes_stored_weights and stored.weights:
            return self.method.takes_stored_weights
        if stored.weights and self.replayed is None:
            predictors.append(self.method.rebuild(self.sample.setup, self.sample.rows(units), certificate.message))
        kept = self.archive.kept_rows()
        if not all(Fingerprint.of(one, self.method.runtime, kept).matches(stored) for one in predictors):
            differs = "weights or predictions" if stored.weights else "predictions"
            raise NotReproducibleError(f"Rebuilt from the recipe and the picks, the predictor has other {differs}.")
        return "The recipe, the prior rows and the picks rebuild the predictor that ships."

    def check_loss(self) -> str:
        certificate, units = self.certificate, self._picked_units()
        measured = self.method.measure(self.sample, self.shipped, units, certificate.message)
        self.found = posterior_with_copies(measured, self.sample, self.shipped)
        figures = overview(self.sample, self.method.headline_loss(self.sample.setup))
        return check_claims(
            certificate, self.found, self.procedure.delta, self.procedure.assumptions(self.sample), figures
        )


def check_same_data(certificate: Certificate, data: Observations) -> str:
    if _types(Layout.of(data.X)) != _types(certificate.task.layout):
        raise RiskcertError("The values do not fit the types of number that the certificate records.")
    if data.digest != certificate.data_digest:
        raise RiskcertError("The digest differs: a value, a label or the order of the rows is not as certified.")
    if data.side_digest != certificate.side_digest:
        raise RiskcertError("The subgroups, weights, strata, times or old predictions are not as certified.")
    groups = None if data.groups is None else int(data.groups.max()) + 1
    if (len(data.y), groups, data.sampling) != (certificate.rows, certificate.groups, certificate.sampling):
        raise RiskcertError("The numbers of rows and groups, or the way that they were drawn, are not as certified.")
    return f"The {len(data.y):,} rows match the digest."


def _types(layout: Layout) -> list[str | None]:
    return [layout.dtype, *(column.dtype for column in layout.columns if column.dtype.lower().startswith(_WHOLE))]
