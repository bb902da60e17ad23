"""What all methods share that certify one fixed predictor: they differ only in the evidence that they report."""

from abc import abstractmethod
from collections.abc import Mapping
from dataclasses import replace
from fractions import Fraction
from itertools import groupby
from typing import Any

import numpy as np

from riskcert.methods import targets
from riskcert.protocol import guards
from riskcert.protocol.accountant import Accountant, combine
from riskcert.protocol.budget import Budget
from riskcert.protocol.claim import MEAN, NO_ROWS, Claim
from riskcert.protocol.decision import Decision
from riskcert.protocol.estimand import Estimand
from riskcert.protocol.evidence import Evidence, Pairs
from riskcert.protocol.goal import Criteria, Goal
from riskcert.protocol.learner import Outputs, Predictor, Setup
from riskcert.protocol.losses import Loss
from riskcert.protocol.method import Method
from riskcert.protocol.sample import Chunk, Sample
from riskcert.protocol.scoring import ChunkMap, Scorer, all_outputs, tally_unpicked
from riskcert.protocol.tally import Tally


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

    def assumptions(self, setup: Setup) -> tuple[str, ...]:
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
        """Score the unpicked units, unless their `tallies` are at hand, and have the accountant bound each estimand."""
        criteria, accountant = self.criteria(sample.setup), self.accountant(sample)
        accountant.check(criteria, with_picks=bool(len(units)))
        scorer = Scorer.of(sample, predictor, criteria.decision, criteria.estimands, units)
        choice, ranked = None, [one for one in criteria.estimands if one.metric == "auc"]
        if criteria.target or ranked:
            outputs, rows = all_outputs(sample, scorer)
            if criteria.target:
                choice = targets.choose(criteria, predictor, outputs, rows, scorer.unpicked(rows), accountant, evidence)
                outputs = replace(criteria.decision, **choice.decision).applied(outputs)
            tallies = scorer.tallies(outputs, rows)
        tallies = tallies or tally_unpicked(sample, scorer, blocks, chunk_map)
        claims = []
        for estimand, tally in zip(criteria.estimands, tallies, strict=True):
            if estimand.metric == "auc":
                claims.append(accountant.ranking_claim(estimand, _pairs(estimand, outputs, rows), evidence))
            elif choice and estimand is choice.estimand:
                claims.append(choice.claimed(accountant, tally, evidence))
            else:
                claims.append(accountant.claim(estimand, tally, evidence))
        if criteria.decision.limits and len(units):
            claims = _with_clipped_picks(claims, sample.y, *criteria.decision.limits)
        first, *others = _with_means(claims)
        if tallies[0].confusion is not None and tallies[0].confusion.any():
            first = replace(first, details={**first.details, "confusion": tallies[0].confusion.tolist()})
        # The error rate on a class with no certified row is left out. What was asked for by name never is.
        return first, *(c for c in others if not (c.method == NO_ROWS and c.metric == "error" and "class" in c.where))


def _with_clipped_picks(claims: list[Claim], y: np.ndarray, low: float, high: float) -> list[Claim]:
    """The tallies leave the picks out, and those may be all the rows whose targets no prediction could come near."""
    share = float(np.mean((y < 2 * low - high) | (y > 2 * high - low)))
    return [
        replace(claim, details={**claim.details, "clipped": share})
        if claim.metric in ("mae", "mse", "rmse")
        and "sigma" not in claim.arguments
        and share > claim.details.get("clipped", 0)
        else claim
        for claim in claims
    ]


def _with_means(claims: list[Claim]) -> list[Claim]:
    """The balanced error is the mean of the classes' limits."""
    runs = groupby(claims, lambda claim: claim.metric == "balanced_error" and (claim.side, str(claim.where)))
    return [claim for balanced, run in runs for claim in ([combine(MEAN, list(run))] if balanced else run)]


def _pairs(estimand: Estimand, outputs: Outputs, rows: Chunk) -> Pairs:
    assert outputs.scores is not None
    counted, scores = estimand.rows(outputs, rows), outputs.scores[:, estimand.label]
    positives, negatives = (np.sort(scores[counted & ((rows.y == estimand.label) == kind)]) for kind in (True, False))
    halves = sum(int(np.searchsorted(positives, negatives, side).sum()) for side in ("left", "right"))
    return Pairs(len(positives), len(negatives), Fraction(halves, max(1, 2 * len(positives) * len(negatives))))
