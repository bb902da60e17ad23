"""The journal of a pick run: each finished step, and the batch that follows it."""

from dataclasses import asdict

import numpy as np

from riskcert.methods.method import Step
from riskcert.models import journal


class JournalFile(journal.JournalFile):
    """The run is named by a digest of its recipe, data and environment."""

    def entries(self) -> list[tuple[Step, np.ndarray]]:
        try:
            entries = [(Step(**line["step"]), np.array(line["batch"], dtype=np.int64)) for line in self.records()]
        except (ValueError, TypeError, KeyError):
            raise self.damaged() from None
        if [step.step for step, _ in entries] != list(range(len(entries))):
            raise self.damaged()
        return entries

    def append(self, step: Step, batch: np.ndarray) -> None:
        self.record({"step": asdict(step), "batch": batch.tolist()})
