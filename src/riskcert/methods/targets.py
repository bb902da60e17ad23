"""Chooses the boldest threshold, least confidence or width of interval at which a target can be certified.

Candidates are tested in an order that no certified row has shaped, so the first false claim in that order is the only
one that can be passed first, and the choice costs no further share of δ. docs/thresholds.md has the proofs.
"""

import bisect
import math
from collections.abc import Callable
from dataclasses import dataclass, replace
from fractions import Fraction
from itertools import pairwise
from typing import Any

import numpy as np
from scipy.special import logit

from riskcert.errors import TargetNotMetError
from riskcert.protocol.accountant import Accountant
from riskcert.protocol.budget import Budget
from riskcert.protocol.claim import Claim
from riskcert.protocol.decision import CANDIDATES, confidence, spread
from riskcert.protocol.estimand import Estimand
from riskcert.protocol.evidence import Evidence
from riskcert.protocol.goal import Criteria
from riskcert.protocol.learner import Outputs, Predictor
from riskcert.protocol.metrics import Among
from riskcert.protocol.sample import Chunk
from riskcert.protocol.tally import Tally, rounded_up

# Where rows are few, even a true claim fails its test. So testing starts afresh at each of these probabilities.
_STARTS = np.array([0.999, 0.99, 0.95, 0.9, 0.8, 0.7, 0.55, 0.4, 0.2, 0.07, 0.02])
# Many rows may be tied at an order statistic, and a model may score them a little otherwise in another batch.
_DOUBLE_NOISE, _SINGLE_NOISE = 1e-12, 1e-5
_CURVE_POINTS = 41


@dataclass(frozen=True)
class Choice:
    estimand: Estimand
    target: float
    decision: dict[str, Any]
    budget: Budget  # at which the chosen candidate was tested
    curve: list[list[float]]

    def claimed(self, accountant: Accountant, tally: Tally, evidence: Evidence) -> Claim:
        """What is certified is the target, and not the chosen candidate's own limit."""
        claim = accountant.claim(replace(self.estimand, budget=self.budget), tally, evidence)
        value, details = _most_loss(self.estimand, self.target), {"curve": self.curve} if self.curve else {}
        claim = replace(claim, value=value, bound=self.target, decision=self.decision, details=details)
        if not claim.is_proved():
            raise TargetNotMetError(
                f"The {claim.quantity} misses its target by a rounding error. Ease the target a little."
            )
        return claim


@dataclass(frozen=True)
class _Test:
    """Asks the accountant whether some counts would certify the target."""

    estimand: Estimand
    target: float
    accountant: Accountant
    evidence: Evidence

    def passes(self, errors: int, units: int, budget: Budget, picked: int = 0) -> bool:
        tally, most = replace(Tally.of_errors(errors, units), picked=picked), _most_loss(self.estimand, self.target)
        return self.accountant.proves(replace(self.estimand, budget=budget), tally, self.evidence, most)

    def not_met(self, succeeds: Callable[["_Test"], Any], cause: str = "") -> TargetNotMetError:
        values = [step / 1000 for step in (range(999, 0, -1) if self.estimand.scale.flipped else range(1, 1000))]
        at = bisect.bisect_left(values, True, key=lambda value: bool(succeeds(replace(self, target=value))))
        offer = f"The best target that could be met is {values[at]:g}." if values[at:] else "No target could be met."
        return TargetNotMetError(
            f"The {self.estimand.words} cannot be certified at {self.target:g}.{cause} {offer} Use more rows or a "
            "better model; another target on the same rows is another attempt, so count it in grid_size (--grid-size)."
        )


def _most_loss(estimand: Estimand, target: float) -> float:
    return -rounded_up(Fraction(target) - 1) if estimand.scale.flipped else target


def choose(
    criteria: Criteria,
    predictor: Predictor,
    outputs: Outputs,
    rows: Chunk,
    unpicked: np.ndarray,
    accountant: Accountant,
    evidence: Evidence,
) -> Choice:
    assert criteria.target is not None
    estimand, target = criteria.target
    test = _Test(estimand, target, accountant, evidence)
    if estimand.metric == "coverage":
        width = _half_width(test, predictor, outputs, rows.y, unpicked)
        return Choice(estimand, target, {"half_width": width}, estimand.budget, [])
    if estimand.answered_only:
        wrong = outputs.prediction != rows.y
        least, share = _on_candidates(test, predictor, confidence(outputs)[unpicked], wrong[unpicked])
        return Choice(estimand, target, {"least_confidence": least}, share, [])
    assert outputs.scores is not None
    scores, positive = outputs.scores[:, estimand.label], rows.y == estimand.label
    if estimand.reads_prediction:
        wrong = positive if estimand.among is Among.UNFLAGGED else ~positive
        threshold, share = _on_candidates(test, predictor, scores[unpicked], wrong[unpicked])
    else:
        counted, share = estimand.rows(outputs, rows), estimand.budget
        threshold = _edge(test, predictor, scores[counted], unpicked[counted])
        threshold = _safer_candidate(estimand, predictor, threshold) if criteria.on_candidates else threshold
    return Choice(estimand, target, {"threshold": threshold}, share, _curve(scores[unpicked], positive[unpicked]))


def _order_statistic(test: _Test, badness: np.ndarray, unpicked: np.ndarray) -> float:
    """The (e+1)-th greatest badness, for the most errors e whose bound meets the target."""
    units, picked = int(np.count_nonzero(unpicked)), int(np.count_nonzero(~unpicked))
    budget, most = test.estimand.budget, math.ceil(units * _most_loss(test.estimand, test.target))
    errors = bisect.bisect_left(range(most), True, key=lambda count: not test.passes(count, units, budget, picked)) - 1
    if errors < 0:
        raise test.not_met(lambda eased: eased.passes(0, units, budget, picked), f" {units:,} such rows are too few.")
    return float(-np.partition(-badness[unpicked], errors)[errors])


def _half_width(test: _Test, predictor: Predictor, outputs: Outputs, y: np.ndarray, unpicked: np.ndarray) -> float:
    # Adding the width back must reach the target, whatever the rounding.
    slack = _DOUBLE_NOISE * (np.abs(outputs.prediction) + np.abs(y))
    width = _order_statistic(test, (np.abs(outputs.prediction - y) + slack) / spread(outputs), unpicked)
    return width if predictor.exact else width * (1 + _SINGLE_NOISE)


def _edge(test: _Test, predictor: Predictor, scores: np.ndarray, unpicked: np.ndarray) -> float:
    """The threshold for a rate among the rows of one class, from their scores."""

    def noise(score: float) -> float:
        room = min(abs(score), abs(1 - score)) if predictor.probabilistic else abs(score)
        return 0.0 if predictor.exact else _SINGLE_NOISE * room + _DOUBLE_NOISE * abs(score)

    if test.estimand.among is Among.POSITIVE:  # flag scores of at least the (e+1)-th smallest
        edge = -_order_statistic(test, -scores, unpicked)
        return edge - noise(edge)
    edge = _order_statistic(test, scores, unpicked)  # flag scores above it; with ties, "at least" would be wrong
    # Compared with single-precision scores, a threshold is rounded to that precision, and must not fall on the tie.
    with np.errstate(over="ignore"):
        single = float(np.nextafter(np.float32(edge), np.float32(np.inf))) if float(np.float32(edge)) == edge else edge
    return max(single, math.nextafter(edge + noise(edge), math.inf))


def _on_scale(predictor: Predictor, probabilities: np.ndarray) -> np.ndarray:
    return probabilities if predictor.probabilistic else logit(probabilities[(probabilities > 0) & (probabilities < 1)])


def _safer_candidate(estimand: Estimand, predictor: Predictor, edge: float) -> float:
    candidates = _on_scale(predictor, CANDIDATES)
    safer = candidates[candidates <= edge][::-1] if estimand.among is Among.POSITIVE else candidates[candidates >= edge]
    if not len(safer):
        raise TargetNotMetError(
            "The threshold lies beyond those that other claims can be made at. Claim only the target."
        )
    return float(safer[0])


def _on_candidates(test: _Test, predictor: Predictor, scores: np.ndarray, wrong: np.ndarray) -> tuple[float, Budget]:
    """The boldest candidate for a rate among the rows that it selects, and the share at which it passed."""
    candidates = _on_scale(predictor, CANDIDATES)
    below = np.column_stack([np.searchsorted(np.sort(scores[kind]), candidates) for kind in (wrong, ~wrong)])
    # The candidate that selects the fewest rows comes first.
    if test.estimand.among is Among.UNFLAGGED:
        counts, firsts = below, np.searchsorted(candidates, _on_scale(predictor, 1 - _STARTS))
    else:
        candidates, counts = candidates[::-1], ([wrong.sum(), (~wrong).sum()] - below)[::-1]
        firsts = np.searchsorted(-candidates, -_on_scale(predictor, _STARTS))
    if (found := _in_sequence(test, counts.tolist(), firsts.tolist())) is None:
        raise test.not_met(lambda eased: _in_sequence(eased, counts.tolist(), firsts.tolist()))
    return float(candidates[found[0]]), found[1]


def _in_sequence(test: _Test, counts: list[list[int]], firsts: list[int]) -> tuple[int, Budget] | None:
    """The last candidate that passes, and its share. Each start has an equal one, and a failure ends its sequence.

    A sequence that reaches the next start hands its share on. So a false claim is tested at no more than the shares
    of the starts since the false claim before it, and those add up to at most the whole.
    """
    best, held = None, 0
    for start, stop in pairwise([*firsts, len(counts)]):
        held += 1
        share = Budget(test.estimand.budget.amount * held / len(firsts))
        passed = _count_passes(test, counts[start:stop], share)
        if passed:
            best = start + passed - 1, share
        if start + passed < stop:
            held = 0
    return best


def _count_passes(test: _Test, counts: list[list[int]], share: Budget) -> int:
    """How many candidates pass before the first that fails. Each has its wrong and its right rows, and both grow.

    So a whole stretch passes if the wrong rows of its last candidate would, beside the right rows of its first.
    """
    passed, stretch = 0, len(counts)
    while stretch:
        wrong, right = counts[passed + stretch - 1][0], counts[passed][1]
        hopeless = wrong >= (wrong + right) * _most_loss(test.estimand, test.target)
        if not hopeless and test.passes(wrong, wrong + right, share):
            passed, stretch = passed + stretch, min(2 * stretch, len(counts) - passed - stretch)
        else:
            stretch //= 2
    return passed


def _curve(scores: np.ndarray, positive: np.ndarray) -> list[list[float]]:
    """For the reader: thresholds, with the positive and the negative rows that each would flag."""
    points = [float(f"{point:.3g}") for point in np.linspace(scores.min(), scores.max(), _CURVE_POINTS)]
    flagged = [len(part) - np.searchsorted(np.sort(part), points) for part in (scores[positive], scores[~positive])]
    return [[point, int(right), int(wrong)] for point, right, wrong in zip(points, *flagged, strict=True)]
