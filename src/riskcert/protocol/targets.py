"""Chooses the boldest threshold, least confidence, interval or set at which a target can be certified.

Candidates are tested in an order that no certified row has shaped, and testing stops at the first failure. A false
claim can then pass only if the first false claim in that order passes, so the choice costs no further share of δ. Where
the loss only grows along the order, as for recall, this is an order statistic. docs/guides/thresholds.md has the
proofs.
"""

import bisect
import math
from collections.abc import Callable
from dataclasses import dataclass, replace
from fractions import Fraction
from itertools import pairwise
from typing import Any

import numpy as np

from riskcert.data.results import Results
from riskcert.errors import RiskcertError, TargetNotMetError
from riskcert.protocol.accountant import Accountant
from riskcert.protocol.budget import Budget
from riskcert.protocol.catalogue import Among
from riskcert.protocol.claim import Claim, Scale
from riskcert.protocol.decision import CANDIDATES, confidence, spread
from riskcert.protocol.evidence import Evidence
from riskcert.protocol.goal import Criteria, most_loss
from riskcert.protocol.metrics import Metric
from riskcert.protocol.tally import Tally, rounded_up

# Where rows are few, even a true claim fails its test. So testing starts afresh at each of these probabilities.
_STARTS = np.array([0.999, 0.99, 0.95, 0.9, 0.8, 0.7, 0.55, 0.4, 0.2, 0.07, 0.02])
# Many rows may be tied at an order statistic, and a model may score them a little otherwise in another batch.
_DOUBLE_NOISE, _SINGLE_NOISE = 1e-12, 1e-5
_CURVE_POINTS = 41


@dataclass(frozen=True)
class ScoreKind:
    probabilistic: bool = False  # the scores are probabilities
    exact: bool = True  # a row's outputs are the same to the bit in any batch

    def candidates(self, probabilities: np.ndarray) -> np.ndarray:
        from scipy.special import logit  # slow to import, and most certificates do not need it

        return probabilities if self.probabilistic else logit(probabilities[(probabilities > 0) & (probabilities < 1)])

    def noise(self, score: float) -> float:
        room = min(abs(score), abs(1 - score)) if self.probabilistic else abs(score)
        return 0.0 if self.exact else _SINGLE_NOISE * room + _DOUBLE_NOISE * abs(score)


@dataclass(frozen=True)
class Choice:
    metric: Metric
    target: float  # in the metric's own terms
    decision: dict[str, Any]
    budget: Budget  # at which the chosen candidate was tested
    curve: list[list[float]] | None = None

    def claimed(self, accountant: Accountant, tally: Tally, evidence: Evidence) -> Claim:
        """What is certified is the target, and not the chosen candidate's own limit."""
        claim = accountant.claim(replace(self.metric, budget=self.budget), tally, evidence)
        details = {**claim.details, **({"curve": self.curve} if self.curve else {})}
        value = most_loss(self.metric, self.target)
        claim = replace(claim, value=value, bound=self.target, decision=self.decision, details=details)
        if not claim.is_proved():
            raise TargetNotMetError(
                f"The {claim.quantity} misses its target by a rounding error. Ease the target a little."
            )
        return claim


@dataclass(frozen=True)
class _Test:
    """Asks the accountant whether a candidate's errors would certify the target."""

    metric: Metric
    target: float
    results: Results
    accountant: Accountant
    evidence: Evidence

    @property
    def counts_errors(self) -> bool:
        return self.accountant.counts_errors(self.metric)

    def tally(self, wrong: np.ndarray, counted: np.ndarray) -> Tally:
        return self.metric.tally_of(wrong, counted, self.results, self.accountant.sampling)

    def passes(self, tally: Tally, budget: Budget) -> bool:
        most = most_loss(self.metric, self.target)
        return self.accountant.proves(replace(self.metric, budget=budget, target=most), tally, self.evidence, most)

    def not_met(self, succeeds: Callable[["_Test"], Any], cause: str = "") -> TargetNotMetError:
        # Another target on the same rows is a second attempt, so the offer is worked out at half of this share.
        again = replace(self, metric=replace(self.metric, budget=self.metric.budget.one_of(2)))
        values = [step / 1000 for step in (range(999, 0, -1) if self.metric.scale.flipped else range(1, 1000))]
        at = bisect.bisect_left(values, True, key=lambda value: bool(succeeds(replace(again, target=value))))
        offer = "No target could be met."
        if values[at:]:
            offer = (
                f"The best target that could be met is {values[at]:g}. Asking for it is a second attempt on the same "
                "rows, so double grid_size (--grid-size 2)."
            )
        return TargetNotMetError(
            f"The {self.metric.words} cannot be certified at {self.target:g}.{cause} Use more rows or a better model. "
            f"{offer}"
        )


def choose(
    criteria: Criteria, results: Results, kind: ScoreKind, accountant: Accountant, evidence: Evidence
) -> Choice | None:
    if criteria.target is None:
        return None
    (metric, target), outputs = criteria.target, results.outputs
    test, unanswered = _Test(metric, target, results, accountant, evidence), outputs.unanswered
    if metric.name == "coverage" and outputs.prediction.dtype.kind == "f":
        # Adding the width back must reach the target, whatever the rounding.
        slack = _DOUBLE_NOISE * (np.abs(outputs.prediction) + np.abs(results.y))
        misses = (np.abs(outputs.prediction - results.y) + slack) / spread(outputs)
        low, high = criteria.decision.interval_limits
        width = _order_statistic(test, np.where(unanswered | (results.y < low) | (results.y > high), np.inf, misses))
        return Choice(metric, target, {"half_width": width * (1 if kind.exact else 1 + _SINGLE_NOISE)}, metric.budget)
    assert outputs.scores is not None
    if metric.name == "coverage":
        of_label = outputs.scores[np.arange(len(results.y)), results.y]
        least = -_order_statistic(test, np.where(unanswered, np.inf, -of_label))
        return Choice(metric, target, {"least_score": least - kind.noise(least)}, metric.budget)
    if metric.answered_only:
        sure = np.where(unanswered, np.inf, confidence(outputs))
        least, share = _on_candidates(test, kind, sure, outputs.prediction != results.y)
        return Choice(metric, target, {"least_confidence": least}, share)
    scores, positive = scores_of_class(results, metric.label), results.y == metric.label
    if metric.reads_prediction:
        threshold, share = _on_candidates(
            test, kind, scores, positive if metric.among is Among.UNFLAGGED else ~positive
        )
    else:
        threshold, share = _edge(test, kind, scores), metric.budget
        threshold = _safer_candidate(metric, kind, threshold) if criteria.on_candidates else threshold
    shown = results.for_each_row(results.unpicked) & ~unanswered
    return Choice(metric, target, {"threshold": threshold}, share, _curve(scores[shown], positive[shown]))


def scores_of_class(results: Results, label: int | None, ranking: np.ndarray | None = None) -> np.ndarray:
    """Each row's score for this class. A row with no answer gets the score that makes it wrong at every threshold."""
    scores = results.outputs.scores if ranking is None else ranking
    if scores is None:
        raise RiskcertError("A threshold and the AUC need a score for each row. Give scores, or use --scores.")
    return np.where(results.outputs.unanswered, np.where(results.y == label, -np.inf, np.inf), scores[:, label])


def quantile_claim(metric: Metric, results: Results, accountant: Accountant, evidence: Evidence) -> Claim:
    """A value t is at or above the P-quantile if at most a share 1 - P of values exceed it, and likewise below."""
    assert metric.target is not None
    sign = -1.0 if metric.scale.flipped else 1.0
    share = metric.target if metric.scale.flipped else -rounded_up(Fraction(metric.target) - 1)
    badness = np.where(results.outputs.unanswered, np.inf, sign * results.outputs.prediction)
    beyond = replace(metric, scale=Scale(), target=None)
    test, counted = _Test(beyond, share, results, accountant, evidence), metric.counted(results)
    try:
        edge = _order_statistic(test, badness)
    except TargetNotMetError:
        raise TargetNotMetError(
            f"{int(counted.sum()):,} rows{' of one subgroup' * bool(metric.subgroup)} are too few to limit the "
            f"{metric.words}, or too many of them have no value. Use more rows, or a less extreme quantile."
        ) from None
    claim = accountant.claim(beyond, test.tally(badness > edge, counted), evidence)
    # The measured quantile is the least value with at most that share of the weight above it.
    values = np.unique(sign * badness[counted & np.isfinite(badness)])
    at = bisect.bisect_left(
        values, True, key=lambda value: test.accountant.measured(beyond, test.tally(sign * badness > value, counted))
        <= 1 - (metric.target or 0) + 1e-12,
    )  # fmt: skip
    scale = Scale(sign * edge, 0.0, flipped=metric.scale.flipped)
    measured = float(values[min(at, len(values) - 1)])
    return replace(claim, scale=scale, value=share, bound=sign * edge, empirical_loss=measured, details={})


def _order_statistic(test: _Test, badness: np.ndarray) -> float:
    """The least badness above which the rows are few enough to meet the target, if all of them count as errors."""
    counted, budget = test.metric.counted(test.results), test.metric.budget
    worst_first = -np.sort(-badness[counted & test.results.for_each_row(test.results.unpicked)])
    units, picked = len(worst_first), int(np.count_nonzero(counted)) - len(worst_first)

    def tally(errors: int) -> Tally:
        if test.counts_errors:
            return replace(Tally.of_errors(errors, units), picked=picked)
        return test.tally(badness > (worst_first[errors] if units else 0), counted)

    most = math.ceil(units * most_loss(test.metric, test.target)) if test.counts_errors else units
    errors = bisect.bisect_left(range(most), True, key=lambda count: not test.passes(tally(count), budget)) - 1
    unanswered = int(np.count_nonzero(worst_first == np.inf))
    if errors < unanswered:
        cause = f" {units:,} such rows are too few."
        if unanswered:
            beyond = ", or a target outside the target range" * (test.metric.name == "coverage")
            cause = f" {unanswered:,} such rows have no answer{beyond}."
        least = tally(min(unanswered, max(units - 1, 0)))
        raise test.not_met(lambda eased: unanswered < units and eased.passes(least, eased.metric.budget), cause)
    return float(worst_first[errors])


def _edge(test: _Test, kind: ScoreKind, scores: np.ndarray) -> float:
    """The threshold for a rate among the rows of one class."""
    if test.metric.among is Among.POSITIVE:  # flag scores of at least the (e+1)-th smallest
        edge = -_order_statistic(test, -scores)
        return edge - kind.noise(edge)
    edge = _order_statistic(test, scores)  # flag scores above it; with ties, "at least" would be wrong
    # Compared with single-precision scores, a threshold is rounded to that precision, and must not fall on the tie.
    with np.errstate(over="ignore"):
        single = float(np.nextafter(np.float32(edge), np.float32(np.inf))) if float(np.float32(edge)) == edge else edge
    return max(single, math.nextafter(edge + kind.noise(edge), math.inf))


def _safer_candidate(metric: Metric, kind: ScoreKind, edge: float) -> float:
    candidates = kind.candidates(CANDIDATES)
    safer = candidates[candidates <= edge][::-1] if metric.among is Among.POSITIVE else candidates[candidates >= edge]
    if not len(safer):
        raise TargetNotMetError(
            "The threshold lies beyond those at which other claims can be made. Give the scores as probabilities."
        )
    return float(safer[0])


Stretch = Callable[[int, int], Tally]
"""For two candidates: the tally of the right rows that the first selects and the wrong rows that the last does."""


def _on_candidates(test: _Test, kind: ScoreKind, scores: np.ndarray, wrong: np.ndarray) -> tuple[float, Budget]:
    """The boldest candidate for a rate among the rows that it selects, and the share at which it passed."""
    candidates, unpicked = kind.candidates(CANDIDATES), test.results.for_each_row(test.results.unpicked)
    below = np.searchsorted(candidates, scores, side="right")
    # The candidate that selects the fewest rows comes first, and a row stays selected from its `entry` on.
    if test.metric.among is Among.UNFLAGGED:
        entry, firsts = below, np.searchsorted(candidates, kind.candidates(1 - _STARTS))
    else:
        candidates, entry = candidates[::-1], len(candidates) - below
        firsts = np.searchsorted(-candidates, -kind.candidates(_STARTS))
    wrongs, rights = (np.bincount(entry[rows & unpicked], None, len(candidates)).cumsum() for rows in (wrong, ~wrong))

    def stretch(first: int, last: int) -> Tally:
        if test.counts_errors:
            return Tally.of_errors(wrongs[last], wrongs[last] + rights[first])
        return test.tally(wrong, entry <= np.where(wrong, last, first))

    ends = [*firsts.tolist(), len(candidates)]
    if (found := _in_sequence(test, stretch, ends)) is None:
        raise test.not_met(lambda eased: _in_sequence(eased, stretch, ends))
    return float(candidates[found[0]]), found[1]


def _in_sequence(test: _Test, stretch: Stretch, ends: list[int]) -> tuple[int, Budget] | None:
    """The last candidate that passes, and its share. Each start has an equal one, and a failure ends its sequence.

    A sequence that reaches the next start hands its share on. So a false claim is tested at no more than the shares
    of the starts since the false claim before it, and those add up to at most the whole.
    """
    best, held = None, 0
    for start, stop in pairwise(ends):
        held += 1
        share = Budget(test.metric.budget.amount * held / (len(ends) - 1))
        failed = _first_failure(test, stretch, start, stop, share)
        if failed > start:
            best = failed - 1, share
        if failed < stop:
            held = 0
    return best


def _first_failure(test: _Test, stretch: Stretch, start: int, stop: int, share: Budget) -> int:
    """The first candidate that fails, or `stop`.

    Both the wrong and the right rows grow from one candidate to the next. So a whole stretch passes if the wrong rows
    of its last candidate would, beside the right rows of its first, and one test can stand for many.
    """
    length = stop - start
    while length:
        tally = stretch(start, start + length - 1)
        hopeless = test.accountant.measured(test.metric, tally) >= most_loss(test.metric, test.target)
        if not hopeless and test.passes(tally, share):
            start, length = start + length, min(2 * length, stop - start - length)
        else:
            length //= 2
    return start


def _curve(scores: np.ndarray, positive: np.ndarray) -> list[list[float]]:
    """For the reader: thresholds, with the positive and the negative rows that each would flag."""
    points = [float(f"{point:.3g}") for point in np.linspace(scores.min(), scores.max(), _CURVE_POINTS)]
    flagged = [len(part) - np.searchsorted(np.sort(part), points) for part in (scores[positive], scores[~positive])]
    return [[point, int(right), int(wrong)] for point, right, wrong in zip(points, *flagged, strict=True)]
