"""Compression whose message names picked rows, with one message or with a posterior over messages."""

import math
from collections.abc import Mapping
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from riskcert import bounds
from riskcert.errors import RiskcertError
from riskcert.methods.compression.method import Compression
from riskcert.methods.method import Controls, Outcome
from riskcert.methods.sample import Sample
from riskcert.protocol.budget import sum_up
from riskcert.protocol.claim import Claim
from riskcert.protocol.evidence import GibbsPosterior
from riskcert.protocol.learner import Predictor
from riskcert.protocol.tally import Tally

_LARGEST_C = 4.0  # with no errors, a larger c would gain under 2%
C_FOR_NO_ERRORS = (40.0,)  # for voters that are known beforehand to make no error
# A predictor's probabilities must be this close to those with which it draws.
_PROBABILITY_ERROR = 2.0**-40
# Describing a few rules takes about this many choices, each of about ln n nats.
_USUAL_CHOICES = 6


def catoni_grid(n: int, delta: float, divergence: float) -> tuple[float, ...]:
    """The values of c at which Catoni's bound is tried. They are part of the archive format.

    They fall geometrically, down to the c that suits a risk of 1/2, and each takes a share of δ. `divergence` is a
    guess at KL(Q̄‖P), made without the certified rows. When it is large, the cost of one more share matters less, so
    the list is finer.
    """
    nats = 1 + divergence - math.log(delta)
    step, smallest = math.sqrt(6 / nats), math.sqrt(8 * nats / n)
    count = 1 + max(0, round(math.log(_LARGEST_C / smallest) / step))
    return tuple(float(f"{_LARGEST_C * math.exp(-step * at):.3g}") for at in range(count))


def refuse_groups(sample: Sample) -> None:
    if sample.groups is not None:
        raise RiskcertError(
            "This estimator's bound counts rows, so it cannot be used with groups. "
            "Keep one row of each group, or use P2LClassifier, which takes groups."
        )


class RowCompression(Compression):
    """Compression that refuses groups. Its message is priced as a choice among k rows, but k would count groups."""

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
