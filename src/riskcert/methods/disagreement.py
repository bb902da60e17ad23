"""Certifies any model through a certified surrogate: R(f) ≤ R(h) + how far f is from h on unlabelled rows.

Kääriäinen (2005); Bazinet, Zantedeschi and Germain, "Bound to Disagree". The targets of the sample are the surrogate's
predictions, so the last term is a plain hold-out. A clipped absolute error obeys the same inequality.
"""

from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from riskcert.errors import RiskcertError
from riskcert.methods.holdout import Holdout
from riskcert.methods.sample import Sample
from riskcert.protocol.claim import SUM, Claim, combine
from riskcert.protocol.evidence import Evidence
from riskcert.protocol.learner import Predictor, Setup
from riskcert.protocol.remarks import Remark, remark


@dataclass
class Disagreement(Holdout):
    surrogate: Claim
    inherited: tuple[str, ...]  # the assumptions of the surrogate's certificate

    def claims(
        self, sample: Sample, predictor: Predictor, units: np.ndarray, evidence: Evidence, **how: Any
    ) -> tuple[Claim, ...]:
        distance, *others = super().claims(sample, predictor, units, evidence, **how)
        own = self.surrogate
        if others or sample.groups is not None or own.where or own.decision or own.parts or "sigma" in own.arguments:
            raise RiskcertError("A surrogate gives one claim, about the mean loss over all rows, and takes no groups.")
        if own.metric not in ("error", "mae") or (own.metric, own.quantity, own.scale) != (
            distance.metric,
            distance.quantity,
            distance.scale,
        ):
            raise RiskcertError(
                f"No theorem carries the {own.quantity} from a surrogate to another model. Use a surrogate that is "
                "certified for its error rate or its mean absolute error."
            )
        parts = [replace(own, predictor="the surrogate"), replace(distance, quantity="disagreement with the surrogate")]
        clipped = {name: value for name, value in own.details.items() if name in ("clipped", "uncapped")}
        return (replace(combine(SUM, parts), predictor=distance.predictor, details=clipped),)

    def assumptions(self, setup: Setup) -> tuple[Remark | str, ...]:
        inherited = (remark("for_surrogate", assumption=sentence) for sentence in self.inherited)
        return (remark("unlabelled_rows"), *inherited, *self.runtime.assumptions())
