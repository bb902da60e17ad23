"""Recognises the rows that a certificate was issued on, which are no new evidence, from what it keeps of them."""

from dataclasses import dataclass

import numpy as np

from riskcert.estimators.base import CertifiedEstimator
from riskcert.methods.seen_rows import SeenRows
from riskcert.protocol.certificate import Certificate
from riskcert.workflows.monitoring.batch import Batch
from riskcert.workflows.monitoring.identity import BY_ROWS, chance_of_counts


@dataclass(frozen=True, eq=False)
class CertifiedData:
    certificate: Certificate
    seen: SeenRows | None
    confusion: np.ndarray | None  # otherwise its counts, if they cover all rows and are unlikely to recur

    @classmethod
    def of(cls, model: CertifiedEstimator) -> "CertifiedData":
        certificate, seen = model.certificate_, model.fitted_.seen
        counts = np.ravel(certificate.claims[0].details.get("confusion", 0))
        telling = seen is None and counts.sum() == certificate.rows and chance_of_counts(counts) <= BY_ROWS
        return cls(certificate, seen, counts if telling else None)

    @property
    def chance(self) -> float:
        """At least the probability that a new batch is taken for these data by its counts."""
        return 0.0 if self.confusion is None else chance_of_counts(self.confusion)

    def overlaps(self, batch: Batch) -> bool:
        return self.seen is not None and self.seen.overlap(batch.data.X) > 0

    def are(self, batch: Batch) -> bool:
        same_size = len(batch.data.y) == self.certificate.rows
        return same_size and (batch.data.digest == self.certificate.data_digest or self.overlaps(batch))

    def have_the_counts_of(self, y: np.ndarray, predictions: np.ndarray) -> bool:
        if self.confusion is None:
            return False
        cells = y.astype(np.int64) * len(self.certificate.task.labels) + predictions
        return np.array_equal(np.bincount(cells, minlength=len(self.confusion)), self.confusion)
