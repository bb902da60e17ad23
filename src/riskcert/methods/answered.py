"""A hold-out of a function that is asked about each row once. What is scored is the answers that it gave."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np

from riskcert.errors import RiskcertError
from riskcert.methods.holdout import Holdout
from riskcert.methods.method import Controls, Outcome
from riskcert.methods.sample import Sample
from riskcert.methods.scoring import NO_PICKS
from riskcert.protocol.claim import Claim
from riskcert.protocol.learner import Predictor


@dataclass
class Answered(Holdout):
    """A row and the function's random answer to it are one i.i.d. draw, so the claim covers that randomness."""

    reader: Predictor

    def fit(self, sample: Sample, controls: Controls) -> Outcome:
        predictor = self.runtime.start(sample.setup)
        return Outcome(predictor, NO_PICKS, {}, self.measure(sample, predictor, NO_PICKS, {}))

    def measure(
        self, sample: Sample, predictor: Predictor, units: np.ndarray, message: Mapping[str, Any]
    ) -> tuple[Claim, ...]:
        answers = predictor.arrays()["answers"]
        classes = sample.task.classes
        if len(answers) != len(sample.y) or (classes and not np.isin(answers[:, 0], range(len(classes))).all()):
            raise RiskcertError("The archive does not hold one answer for each row. Get the original.")
        return super().measure(sample.with_features(answers), self.reader, units, message)
