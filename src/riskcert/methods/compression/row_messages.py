"""Compression whose message names picked rows, with one message or with a posterior over messages."""

import math
from collections.abc import Mapping
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from riskcert import bounds
from riskcert.errors import RiskcertError
from riskcert.methods.compression.catoni import catoni_grid
from riskcert.methods.compression.method import Compression
from riskcert.methods.method import Controls, Outcome
from riskcert.methods.sample import Sample
from riskcert.protocol.budget import sum_up
from riskcert.protocol.claim import Claim
from riskcert.protocol.evidence import GibbsPosterior
from riskcert.protocol.learner import Predictor
from riskcert.protocol.tally import Tally

# A predictor's probabilities must be this close to those with which it draws.
_PROBABILITY_ERROR = 2.0**-40
_USUAL_CHOICES = 6  # of about ln n nats each, in naming a few rules


def refuse_groups(sample: Sample) -> None:
    if sample.groups is not None:
        raise RiskcertError(
            "This estimator's bound counts rows, so it cannot be used with groups. "
            "Keep one row of each group, or use P2LClassifier, which takes groups."
        )


class RowCompression(Compression):
    """The price of such a message counts picked rows, whereas with groups k counts groups."""

    def fit(self, sample: Sample, controls: Controls) -> Outcome:
        refuse_groups(sample)
        return super().fit(sample, controls)

    def measure(
        self, sample: Sample, predictor: Predictor, units: np.ndarray, message: Mapping[str, Any]
    ) -> tuple[Claim, ...]:
        refuse_groups(sample)
        return super().measure(sample, predictor, units, message)


@dataclass
class MessagePosterior(RowCompression):
    """One compression set, and a message drawn afresh for every row (Laviolette and Marchand 2005).

    The stored message describes the posterior, and `message_nats` is its divergence from the message prior. The
    predictor's scores are the probabilities with which it predicts each class. All voters have one size, so Q̄ is Q.
    """

    theorem_4: bool = False  # in place of Catoni's bound

    def measure(
        self, sample: Sample, predictor: Predictor, units: np.ndarray, message: Mapping[str, Any]
    ) -> tuple[Claim, ...]:
        refuse_groups(sample)
        n, k, tally = sample.n, len(units), Tally()
        for chunk in sample.chunks():
            if len(unpicked := np.flatnonzero(~np.isin(chunk.units, units))):
                right = np.asarray(predictor.scores(chunk.features()))[unpicked, chunk.y[unpicked]]
                tally += Tally.of_losses(np.minimum(1.0, 1 - right + _PROBABILITY_ERROR), bounded=True)
        nats = sum_up(bounds.log_choose(n, k), -bounds.log_zeta(k), self.runtime.message_nats(sample.setup, k, message))
        metric = replace(self.criteria(sample.setup).steering, predictor="the Gibbs classifier")
        catoni = catoni_grid(n, metric.budget.delta, _USUAL_CHOICES * math.log(n))
        evidence = GibbsPosterior(
            tally.mean, nats, k, catoni=() if self.theorem_4 or not sample.rules.catoni_for_gibbs else catoni
        )
        return (self.accountant(sample).posterior_claim(metric, evidence, round(tally.mean, 10), k),)
