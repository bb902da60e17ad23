"""Watches labelled batches as they come, and alarms when a claim of the certificate has stopped holding."""

import contextlib
import math
import os
import warnings
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Self

import numpy as np

from riskcert.data.digest import digest_json
from riskcert.data.results import AGAINST
from riskcert.errors import RiskcertError, RiskcertWarning
from riskcert.estimators.base import CertifiedEstimator
from riskcert.estimators.serving import ServedModel
from riskcert.io.archive.contents import Archive
from riskcert.io.archive.loading import restored
from riskcert.methods.issuing import model_of
from riskcert.protocol.certificate import Certificate
from riskcert.protocol.claim import Claim
from riskcert.workflows.monitoring.batch import Batch
from riskcert.workflows.monitoring.certified import CertifiedData
from riskcert.workflows.monitoring.state import Account, State, locked, read_state, write_state
from riskcert.workflows.monitoring.wager import Wager
from riskcert.workflows.monitoring.watches import watches_of

_CERTIFIED = "is the data that the certificate was issued on, and is not counted. Give new rows."


@dataclass(frozen=True)
class WatchedClaim:
    """How one claim has fared on the batches so far.

    Attributes
    ----------
    claim : Claim
    units : int
        The rows that met its condition, or the groups. For the balanced error, each class counts as the rarest does.
    measured : float or None
        The metric on those, in its own terms.
    log_evidence : float
        The natural logarithm of the evidence against the claim, which starts at 1.
    alarm_at : int or None
        The number of the batch that raised its alarm, counting from 1.
    record : tuple of (int, float or None, float)
        A batch's number, the metric since the point before, and `log_evidence`. A long record is thinned out.

    Examples
    --------
    >>> from sklearn.datasets import load_digits
    >>> from riskcert import P2LClassifier
    >>> X, y = load_digits(n_class=2, return_X_y=True)
    >>> monitor(P2LClassifier().fit(X[:300], y[:300])).update(X[300:], y[300:]).claims[0].units
    60
    """

    claim: Claim
    units: int
    measured: float | None
    log_evidence: float
    alarm_at: int | None
    record: tuple[tuple[int, float | None, float], ...]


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

    Examples
    --------
    >>> from sklearn.datasets import load_digits
    >>> from riskcert import P2LClassifier
    >>> X, y = load_digits(n_class=2, return_X_y=True)
    >>> watch = Monitor(P2LClassifier().fit(X[:300], y[:300]), alpha=0.05)
    >>> watch.batches, watch.alarm_level
    (0, 20.0)
    """

    def __init__(
        self,
        model: CertifiedEstimator | Certificate,
        alpha: float = 0.01,
        *,
        state: str | os.PathLike[str] | None = None,
    ) -> None:
        if isinstance(model, Certificate) and _is_of_predictions(model):
            model = restored(Archive(model))
        if not isinstance(model, ServedModel) or not hasattr(model, "certificate_"):
            raise RiskcertError("Only a certified model can be watched. Pass what fit, certify or load returns.")
        if not isinstance(alpha, int | float | np.floating) or not 1e-300 <= float(alpha) < 1:
            raise RiskcertError(f"alpha must lie between 0 and 1, not {alpha!r}. Write 1% as 0.01.")
        self.model, self.certificate, self.alpha = model, model.certificate_, float(alpha)
        self._watches, self.unwatched = watches_of(model)
        if not self._watches:
            claim, reason = self.unwatched[0]
            raise RiskcertError(
                f"No claim of this certificate can be watched. For the {claim.quantity}, {reason}. "
                "Certify a rate or a mean loss, on enough rows."
            )
        self._certified, self._path = CertifiedData.of(model), None if state is None else Path(state)
        watched = [[watch.claim.quantity, watch.claim.side, watch.limit] for watch in self._watches]
        digest = digest_json([self.certificate.predictor_digest, self.certificate.data_digest, watched])
        self._needs_probabilities = any(watch.metrics[0].loss.needs_probabilities for watch in self._watches)
        accounts = [Account(Wager(watch.limit)) for watch in self._watches]
        self._state = State(digest, self.alpha, accounts)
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
        found = []
        for watch, account in zip(self._watches, self._state.accounts, strict=True):
            gains = np.diff([[0, 0], *(point[1:3] for point in account.points)], axis=0).tolist()
            record = tuple(
                (int(point[0]), watch.measured(loss / units) if units else None, point[3])
                for point, (units, loss) in zip(account.points, gains, strict=True)
            )
            wager = account.wager
            measured = watch.measured(account.total_loss / wager.units) if wager.units else None
            found.append(
                WatchedClaim(watch.claim, round(wager.units), measured, wager.log_evidence, account.alarm_at, record)
            )
        return found

    def update(
        self,
        X: Any,
        y: Any = None,
        *,
        subgroups: Any = None,
        groups: Any = None,
        against: Any = None,
        name: str | None = None,
        identifier: str | None = None,
    ) -> Self:
        """Count a batch of new labelled rows, in any order. One that was counted before gives a warning instead.

        Parameters
        ----------
        X, y : as for `fit`
            For a certificate of predictions, X holds the predictions or scores.
        subgroups : data frame or mapping of arrays, optional
            The columns of `by` that X lacks.
        groups : array, optional
            Needed if the certificate is about groups. All the rows of a group must come in one batch.
        against : fitted model, function or array of predictions, optional
            The old model. Without it, the batch does not count towards a claim about the difference.
        name : str, optional
            What warnings call the batch.
        identifier : str, optional
            A text that no other batch has, such as its date. It identifies a batch whose values are too few to do so.

        Returns
        -------
        self

        Raises
        ------
        RiskcertError
            If the batch lacks a column or has a label that the task lacks, or the state cannot be written.

        Examples
        --------
        >>> from sklearn.datasets import load_digits
        >>> from riskcert import P2LClassifier
        >>> X, y = load_digits(n_class=2, return_X_y=True)
        >>> monitor(P2LClassifier().fit(X[:300], y[:300])).update(X[300:], 1 - y[300:]).alarm
        True
        """
        batch = Batch.of(self.model, X, y, groups, subgroups, against)
        with self._turn():
            remarks = self._count(batch, None if identifier is None else str(identifier))
        for remark in remarks:
            warnings.warn(f"{'The batch' if name is None else name} {remark}", RiskcertWarning, stacklevel=2)
        return self

    def __repr__(self) -> str:
        return f"Monitor(alarm={self.alarm}, alpha={self.alpha!r}, batches={self.batches}, rows={self.rows})"

    def _count(self, batch: Batch, identifier: str | None) -> list[str]:
        state, data, hashes = self._state, batch.data, batch.units
        if (number := state.ledger.repeated(hashes, identifier)) is not None:
            return [f"was counted before, as batch {number}, and is not counted again."]
        if self._certified.are(batch):
            return [_CERTIFIED]
        outputs, rows, groups = batch.scored(self.model, soft=self._needs_probabilities)
        if self._certified.have_the_counts_of(rows.y, outputs.prediction):
            return [_CERTIFIED]
        doubt = state.ledger.doubt(hashes)
        if self._certified.overlaps(batch):
            doubt = "seems to hold rows that the certificate was issued on"
        remarks = [f"{doubt}. It is counted, but the limit on false alarms needs each row to be new."] * bool(doubt)
        remarks += [
            f"has rows where {column} is {value!r}, a subgroup that the certificate lacks. "
            "They count in its other claims."
            for column, value in batch.unlisted[:5]
        ]
        possible = [watch.claim.metric != "difference" or AGAINST in data.side for watch in self._watches]
        if not all(possible):
            remarks.append("does not count towards the difference, which needs the old model: against= or --against.")

        # Whatever can fail comes before the first change to the state.
        losses = [
            w.losses(outputs, rows, groups) if can else [np.empty(0)]
            for w, can in zip(self._watches, possible, strict=True)
        ]
        fee = -math.log1p(-state.ledger.chance - self._certified.chance)
        state.ledger.add(hashes, identifier)
        state.rows += len(data.y)
        for account, parts in zip(state.accounts, losses, strict=True):
            account.add(parts, fee)
            if account.alarm_at is None and account.wager.log_evidence >= math.log(self.alarm_level):
                account.alarm_at = self.batches
            account.mark(self.batches)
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


def _is_of_predictions(certificate: Certificate) -> bool:
    described = model_of(certificate.recipe)
    return isinstance(described, dict) and described.get("parameters", {}).get("kind") == "predictions"


def monitor(
    model: CertifiedEstimator | Certificate, alpha: float = 0.01, *, state: str | os.PathLike[str] | None = None
) -> Monitor:
    """Start to watch a certified model on new labelled rows.

    While its claims hold, the chance of ever raising an alarm is at most `alpha`, however often you look.

    Parameters
    ----------
    model : fitted riskcert estimator, or Certificate
        From `fit`, `certify`, `certify_predictions` or `load`.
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
