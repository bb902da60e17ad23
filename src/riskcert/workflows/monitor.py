"""Watches labelled batches as they come, and alarms when a claim of the certificate has stopped holding."""

import contextlib
import math
import os
import warnings
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Self

import numpy as np

from riskcert.data.digest import digest_json
from riskcert.data.results import AGAINST, Results
from riskcert.data.rows import take
from riskcert.errors import RiskcertError, RiskcertWarning
from riskcert.protocol.claim import Claim
from riskcert.protocol.figures import table_counts
from riskcert.workflows.monitoring.batch import Batch, subject_of
from riskcert.workflows.monitoring.identity import SMALL_CHANCE, chance_of_counts, hardly_repeat
from riskcert.workflows.monitoring.state import Account, State, locked, read_state, write_state
from riskcert.workflows.monitoring.wager import LOSS, WEIGHT, Wager
from riskcert.workflows.monitoring.watches import Watch, watches_of

_CERTIFIED = "is the data that the certificate was issued on, and is not counted. Give new rows."


@dataclass(frozen=True)
class WatchedClaim:
    """How one claim has fared on the batches so far.

    Attributes
    ----------
    claim : Claim
    units : int
        The rows that met its condition, or the groups. Strata, classes and pairs count as the scarcest allows.
    measured : float or None
        The metric on those, in its own terms. For a quantile, it is the share of values beyond the limit.
    log_evidence : float
        The natural logarithm of the evidence against the claim, which starts at 1.
    alarm_at : int or None
        The number of the batch that raised its alarm, counting from 1.
    record : tuple of (int, float or None, float)
        A batch's number, the metric since the point before, and `log_evidence`. A long record is thinned out.
    recent_units, recent, missing
        The units and the metric of the last batch, topped up to 30 units, and whether that is beyond the limit.
    nearness : float
        How near the alarm is, from 0 to 1: `log_evidence` over the logarithm of the alarm level.
    """

    claim: Claim
    units: int
    measured: float | None
    log_evidence: float
    alarm_at: int | None
    record: tuple[tuple[int, float | None, float], ...]
    recent_units: int
    recent: float | None
    missing: bool
    nearness: float


class Monitor:
    """A running test of a certificate's claims, as `monitor` returns it.

    Attributes
    ----------
    alarm : bool
        Whether some claim has been shown not to hold. Once raised, it stays so.
    claims : list of WatchedClaim
    unwatched : list of (Claim, str)
        The claims that cannot be watched, each with the reason.
    batches, rows : int
        How many were counted.
    alarm_level : float
        The evidence at which a claim alarms: the number of watched claims over `alpha`.
    """

    def __init__(self, model: Any, alpha: float = 0.01, *, state: str | os.PathLike[str] | None = None) -> None:
        self._subject, self._path = subject_of(model), None if state is None else Path(state)
        if not isinstance(alpha, int | float | np.floating) or not 1e-300 <= float(alpha) < 1:
            raise RiskcertError(f"alpha must lie between 0 and 1, not {alpha!r}. Write 1% as 0.01.")
        self.model, self.certificate, self.alpha = self._subject.model, self._subject.certificate, float(alpha)
        self._watches, self.unwatched = watches_of(self.certificate, self._subject.metrics)
        if not self._watches:
            claim, reason = self.unwatched[0]
            raise RiskcertError(
                f"No claim of this certificate can be watched. For the {claim.quantity}, {reason}. "
                "Certify a rate or a mean loss, on enough rows."
            )
        # Where nothing else is kept of the certified rows, their confusion matrix can tell them in another order.
        counts = np.ravel(self.certificate.claims[0].details.get("confusion", 0))
        whole = self._subject.seen is None and counts.sum() == self.certificate.rows
        self._confusion = counts if whole and chance_of_counts(counts) <= SMALL_CHANCE else None
        watched = [[watch.claim.quantity, watch.claim.side, watch.limit] for watch in self._watches]
        digest = digest_json([self.certificate.predictor_digest, self.certificate.data_digest, watched])
        self._state = State(digest, self.alpha, [Account([Wager() for _ in one.wagers]) for one in self._watches])
        self._read()

    @property
    def alarm(self) -> bool:
        return any(account.alarm_at is not None for account in self._state.accounts)

    @property
    def alarm_level(self) -> float:
        return len(self._watches) / self.alpha

    @property
    def batches(self) -> int:
        return self._state.ledger.batches

    @property
    def rows(self) -> int:
        return self._state.rows

    @property
    def claims(self) -> list[WatchedClaim]:
        return [self._fared(*pair) for pair in zip(self._watches, self._state.accounts, strict=True)]

    def _fared(self, watch: Watch, account: Account) -> WatchedClaim:
        def mean(figures: Sequence[float]) -> float:
            return figures[-1] / figures[-2] if figures[-2] else -math.inf

        def measured(figures: Sequence[float]) -> float | None:
            return watch.measured(mean(figures)) if figures[-2] else None

        # Of a gap's pairs or a calibration's signs, the worst is the claim's measure.
        total = max(([one.units, one.weight, one.loss] for one in account.wagers), key=mean)
        recent, evidence = max((one.recent for one in account.wagers), key=mean), account.log_evidence
        points, gains = account.points.tolist(), np.diff(account.points[:, 1:3], axis=0, prepend=0).tolist()
        record = tuple((int(at[0]), measured(gain), at[3]) for at, gain in zip(points, gains, strict=True))
        nearness = 1.0 if account.alarm_at else max(evidence / math.log(self.alarm_level), 0.0)
        return WatchedClaim(
            watch.claim, round(total[0]), measured(total), evidence, account.alarm_at, record, round(recent[0]),
            measured(recent), mean(recent) > watch.limit, nearness,
        )  # fmt: skip

    def update(
        self, X: Any, y: Any = None, *, name: str | None = None, identifier: str | None = None, **columns: Any
    ) -> Self:
        """Count a batch of labelled rows. Rows that were counted before are left out, with a warning.

        Parameters
        ----------
        X, y : as for `fit`
            X holds the predictions or scores, the values, or a design's examples, if the certificate is about those.
        name : str, optional
            What warnings call the batch.
        identifier : str, optional
            A text that no other batch has, such as its date. It identifies a batch whose values are too few to do so.
        **columns
            `subgroups`, `groups`, `weights`, `strata`, `judge`, `other_columns` and `independent`, as when certifying.
            Without `against`, the batch does not count towards a claim about the difference from an old model.

        Returns
        -------
        self

        Raises
        ------
        RiskcertError
            If `certify` would refuse the batch, its new rows cannot be told from old ones, or the state is unwritable.
        """
        batch = self._subject.batch(X, y, **{key: value for key, value in columns.items() if value is not None})
        with self._turn():
            remarks = self._count(batch, None if identifier is None else str(identifier))
        for remark in remarks:
            warnings.warn(f"{'The batch' if name is None else name} {remark}", RiskcertWarning, stacklevel=2)
        return self

    def __repr__(self) -> str:
        return f"Monitor(alarm={self.alarm}, alpha={self.alpha!r}, batches={self.batches}, rows={self.rows})"

    def _count(self, batch: Batch, identifier: str | None) -> list[str]:
        state, ledger, data, seen = self._state, self._state.ledger, batch.data, self._subject.seen
        if number := ledger.repeated(batch.units, identifier):
            return [f"was counted before, as batch {number}, and is not counted again."]
        found = batch.new_rows(ledger, self.certificate)
        if not (new := found[0]).any():
            return [_CERTIFIED if batch.begins_with(self.certificate) else "has no new rows, and is not counted."]
        if seen and (share := seen.overlap(data.X if new.all() else take(data.X, np.flatnonzero(new)))):
            if share < 1:
                raise RiskcertError(f"About {share:.0%} of the batch is data that was certified. Give only new rows.")
            return [_CERTIFIED]
        readings = found if data.copies is None else [*map(batch.without_copies, found), *found]
        tables = batch.tables(readings)
        sums = [[watch.sums(own[watch.table]) for own in tables] for watch in self._watches]
        if new.all() and len(new) == self.certificate.rows and self._repeats_figures(batch, tables[0][0], sums[0][0]):
            return [_CERTIFIED]
        remarks = self._remarks(batch, found, readings[0])

        # Whatever can fail has come before the first change to the state.
        fee = -math.log1p(-ledger.chance - (0 if self._confusion is None else chance_of_counts(self._confusion)))
        ledger.add(batch.hashes, batch.units, batch.units[np.unique(batch.unit_of[new])], identifier)
        state.rows += int(readings[0].sum())
        for watch, account, own in zip(self._watches, state.accounts, sums, strict=True):
            account.add(ledger.batches, watch, own, fee)
            if account.alarm_at is None and account.log_evidence >= math.log(self.alarm_level):
                account.alarm_at = ledger.batches
        return remarks

    def _repeats_figures(self, batch: Batch, results: Results, sums: np.ndarray) -> bool:
        """Whether the batch gives the certificate's own figures, more exactly than new rows would."""
        if self._confusion is not None:
            return np.array_equal(table_counts(results, len(batch.data.task.labels))["confusion"], self._confusion)
        watch = self._watches[0]
        if watch.metric.loss.binary or watch.metric.parts or not sums[0, WEIGHT] or not hardly_repeat(batch.units):
            return False
        mean, distinct = sums[0, LOSS] / sums[0, WEIGHT], hardly_repeat(watch.metric.losses(results))
        return distinct and math.isclose(watch.measured(mean), watch.claim.measured, rel_tol=1e-11)

    def _remarks(self, batch: Batch, found: list[np.ndarray], counted: np.ndarray) -> list[str]:
        remarks, side = [], batch.data.side
        if not counted.all():
            old = "rows that came before" if not found[0].all() else "copies of rows"
            remarks.append(f"holds {old}, so only {counted.sum():,} of its {len(counted):,} rows are counted.")
        elif number := self._state.ledger.lookalike(batch.units):
            remarks.append(
                f"has the same values as batch {number}, but they are too few to rule out chance. It is counted, but "
                "the limit on false alarms needs each batch to be new."
            )
        elif (~found[-1]).sum() >= 10:
            remarks.append("may be a growing log, but its values are too few to tell. The smaller evidence is taken.")
        remarks += [
            f"has rows where {column} is {value!r}, a subgroup that the certificate lacks. "
            "They count in its other claims."
            for column, value in batch.data.unlisted[:5]
        ]
        if AGAINST not in side and any(watch.metric.paired for watch in self._watches):
            remarks.append("does not count towards the difference, which needs the old model: against= or --against.")
        return remarks

    @contextlib.contextmanager
    def _turn(self) -> Iterator[None]:
        if self._path is None:
            yield
            return
        with locked(self._path):
            self._read()
            yield
            write_state(self._path, self._state)

    def _read(self) -> None:
        if self._path is None or (stored := read_state(self._path)) is None:
            return
        if stored.certificate != self._state.certificate:
            raise RiskcertError(f"{self._path} is the record of another certificate. Name a new state file.")
        if stored.alpha != self.alpha:
            raise RiskcertError(
                f"{self._path} was begun with alpha {stored.alpha:g}, which cannot be changed once batches have been "
                "seen. Give that alpha again."
            )
        self._state = stored


def monitor(model: Any, alpha: float = 0.01, *, state: str | os.PathLike[str] | None = None) -> Monitor:
    """Start to watch a certified model on new labelled rows.

    While its claims hold, the chance of ever raising an alarm is at most `alpha`, however often you look.

    Parameters
    ----------
    model : fitted riskcert estimator, Certificate or Design
        From `fit`, `certify`, `certify_predictions`, `certify_values`, `pick_to_learn`, `pick_region` or `load`.
    alpha : float, default=0.01
        Shared equally among the claims that are watched.
    state : str or path, optional
        A file that keeps the record between runs. It is read if it exists, and written after each batch.

    Returns
    -------
    Monitor
        With `update` and `alarm`.

    Raises
    ------
    RiskcertError
        If no claim can be watched, or `state` is damaged or belongs to another certificate or `alpha`.

    Examples
    --------
    >>> from sklearn.datasets import load_digits
    >>> from riskcert import P2LClassifier
    >>> X, y = load_digits(n_class=2, return_X_y=True)
    >>> watch = monitor(P2LClassifier().fit(X[:300], y[:300]))
    >>> watch.update(X[300:], y[300:]).alarm
    False
    """
    return Monitor(model, alpha, state=state)
