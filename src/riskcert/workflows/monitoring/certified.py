"""Recognises the rows that a certificate was issued on, which are no new evidence, from what it keeps of them."""

from dataclasses import dataclass

import numpy as np

from riskcert.estimators.base import CertifiedEstimator
from riskcert.protocol.certificate import Certificate
from riskcert.workflows.monitoring.batch import Batch
from riskcert.workflows.monitoring.identity import BY_ROWS, chance_of_counts, holds_all, row_hashes, sketch


@dataclass(frozen=True, eq=False)
class CertifiedData:
    certificate: Certificate
    sketch: list[str]  # a few of its rows, if the model has kept any
    confusion: np.ndarray | None  # otherwise its counts, if they cover all rows and are unlikely to recur

    @classmethod
    def of(cls, model: CertifiedEstimator) -> "CertifiedData":
        certificate, kept = model.certificate_, model.fitted_.kept
        rows = max((kept.setup.prior, kept.picked, *([] if kept.probe is None else [kept.probe])), key=len)
        some = sketch(row_hashes(rows.X, rows.y)) if len(rows) else []
        counts = np.ravel(certificate.claims[0].details.get("confusion", 0))
        telling = not some and counts.sum() == certificate.rows and chance_of_counts(counts) <= BY_ROWS
        return cls(certificate, some, counts if telling else None)

    @property
    def chance(self) -> float:
        """At least the probability that a new batch is taken for these data by its counts."""
        return 0.0 if self.confusion is None else chance_of_counts(self.confusion)

    def overlaps(self, batch: Batch) -> bool:
        if not self.sketch:
            return False
        hashes = row_hashes(batch.data.X, batch.data.y) if batch.data.task.subgroups else batch.hashes
        return bool(holds_all(hashes, [self.sketch])[0])

    def are(self, batch: Batch) -> bool:
        same_size = len(batch.data.y) == self.certificate.rows
        return same_size and (batch.data.digest == self.certificate.data_digest or self.overlaps(batch))

    def have_the_counts_of(self, y: np.ndarray, predictions: np.ndarray) -> bool:
        if self.confusion is None:
            return False
        cells = y.astype(np.int64) * len(self.certificate.task.labels) + predictions
        return np.array_equal(np.bincount(cells, minlength=len(self.confusion)), self.confusion)
