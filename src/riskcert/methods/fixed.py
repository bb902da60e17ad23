"""What all methods share that certify one fixed predictor: they differ only in the evidence that they report."""

from abc import abstractmethod
from collections.abc import Mapping
from typing import Any

import numpy as np

from riskcert.methods import guards
from riskcert.methods.left_out import stated_claims
from riskcert.methods.method import Method
from riskcert.methods.sample import Sample
from riskcert.methods.scoring import ChunkMap, Scorer, tally_unpicked
from riskcert.protocol.accountant import Accountant
from riskcert.protocol.budget import Budget
from riskcert.protocol.claim import Claim
from riskcert.protocol.claiming import claims_from_table, claims_from_tallies
from riskcert.protocol.decision import Decision
from riskcert.protocol.evidence import Evidence
from riskcert.protocol.goal import Criteria, Goal
from riskcert.protocol.learner import Predictor, Setup
from riskcert.protocol.losses import Loss
from riskcert.protocol.remarks import Remark
from riskcert.protocol.tally import Tally
from riskcert.protocol.targets import ScoreKind


class GoalMethod(Method):
    goal: Goal
    budget: Budget

    @abstractmethod
    def accountant(self, sample: Sample) -> Accountant: ...

    @abstractmethod
    def evidence(self, sample: Sample, units: np.ndarray, message: Mapping[str, Any]) -> Evidence: ...

    def criteria(self, setup: Setup) -> Criteria:
        return self.goal.criteria(setup, self.budget)

    def limits(self, setup: Setup) -> tuple[float, float] | None:
        return self.decision(setup).limits

    def decision(self, setup: Setup) -> Decision:
        return self.criteria(setup).decision

    def headline_loss(self, setup: Setup) -> Loss:
        return self.criteria(setup).steering.loss

    def assumptions(self, setup: Setup) -> tuple[Remark | str, ...]:
        return self.criteria(setup).assumptions + self.runtime.assumptions()

    def measure(
        self, sample: Sample, predictor: Predictor, units: np.ndarray, message: Mapping[str, Any]
    ) -> tuple[Claim, ...]:
        guards.check_row_by_row(predictor, self.criteria(sample.setup), sample)
        return self.claims(sample, predictor, units, self.evidence(sample, units, message))

    def claims(
        self,
        sample: Sample,
        predictor: Predictor,
        units: np.ndarray,
        evidence: Evidence,
        *,
        blocks: int = 1,
        chunk_map: ChunkMap = map,
        tallies: tuple[Tally, ...] | None = None,
    ) -> tuple[Claim, ...]:
        """Score the unpicked units, unless their `tallies` are at hand, and have the accountant bound each metric."""
        criteria, accountant = self.criteria(sample.setup), self.accountant(sample)
        accountant.check(criteria.metrics, with_picks=bool(len(units)))
        scorer = Scorer.of(sample, predictor, criteria.decision, criteria.metrics, units)
        kind, table = ScoreKind(predictor.probabilistic, predictor.exact), None
        if criteria.needs_table:
            table = scorer.table(sample, scored=criteria.needs_scores)
        else:
            tallies = tallies or tally_unpicked(sample, scorer, blocks, chunk_map)

        def claimed(asked: Criteria) -> tuple[Claim, ...]:
            if table is not None:
                return claims_from_table(asked, accountant, evidence, table, kind)
            return claims_from_tallies(asked, accountant, evidence, tallies or ())

        return stated_claims(
            claimed, criteria, sample, lambda chunk: scorer.outputs(chunk.features(), scored=criteria.needs_scores)
        )
