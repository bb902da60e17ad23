"""The one hold-out: a predictor that is fixed before any certified row is seen, and tested on all of them."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np

from riskcert.data.rows import Rows
from riskcert.errors import RiskcertError
from riskcert.methods import guards
from riskcert.methods.fixed import GoalMethod
from riskcert.methods.method import Controls, Outcome
from riskcert.methods.sample import Sample
from riskcert.methods.scoring import NO_PICKS
from riskcert.protocol.accountant import Accountant
from riskcert.protocol.budget import Budget
from riskcert.protocol.evidence import HoldOut
from riskcert.protocol.goal import Goal
from riskcert.protocol.learner import Learner, Predictor, Setup


@dataclass
class Holdout(GoalMethod):
    runtime: Learner
    goal: Goal
    budget: Budget

    def accountant(self, sample: Sample) -> Accountant:
        return sample.holdout_accountant()

    def evidence(self, sample: Sample, units: np.ndarray, message: Mapping[str, Any]) -> HoldOut:
        if len(units):
            raise RiskcertError("A hold-out has no picks, but the certificate lists some. Get the original.")
        return HoldOut()

    def rebuild(self, setup: Setup, picked: Rows, message: Mapping[str, Any]) -> Predictor:
        return self.runtime.start(setup)

    def fit(self, sample: Sample, controls: Controls) -> Outcome:
        criteria = self.criteria(sample.setup)
        self.accountant(sample).check(criteria.metrics, with_picks=False)
        predictor = self.runtime.start(sample.setup)
        check_start(self.runtime, predictor, sample)
        guards.check_row_by_row(predictor, criteria, sample)
        claims = self.claims(sample, predictor, NO_PICKS, HoldOut(), chunk_map=controls.chunk_map)
        return Outcome(predictor, NO_PICKS, {}, claims)


def check_start(learner: Learner, predictor: Predictor, sample: Sample) -> None:
    """Refuse a starting model that nobody could build again. Long pretraining is not done twice."""
    again = predictor if learner.deterministic or learner.costly_start(predictor) else learner.start(sample.setup)
    guards.check_same_refit(predictor, again, sample.probe(guards.PROBE_ROWS).X)
