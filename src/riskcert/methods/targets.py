"""Chooses the boldest threshold, least confidence or width of interval at which a target can be certified.

Candidates are tested in an order that no certified row has shaped, so the first false claim in that order is the only
one that can be passed first, and the choice costs no further share of δ.
"""

import bisect
import math
from collections.abc import Callable
from dataclasses import dataclass, replace
from fractions import Fraction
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
_STARTS = (0.999, 0.99, 0.95, 0.9, 0.8, 0.7, 0.55, 0.4, 0.2)
_NOISE = 1e-12  # a score may differ by this much, relatively, in another batch; many rows may be tied at it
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
    noise = 0.0 if predictor.exact else _NOISE

    def passes(errors: int, units: int, picked: int, budget: Budget, most: float) -> bool:
        tally = replace(Tally.of_errors(errors, units), picked=picked)
        return accountant.proves(replace(estimand, budget=budget), tally, evidence, most)

    if estimand.metric == "coverage":
        # Adding the width back must reach the target, whatever the rounding.
        slack = _NOISE * (np.abs(outputs.prediction) + np.abs(rows.y))
        misses = (np.abs(outputs.prediction - rows.y) + slack) / spread(outputs)
        width = _order_statistic(estimand, target, misses, unpicked, passes)
        return Choice(estimand, target, {"half_width": width}, estimand.budget, [])
    assert outputs.scores is not None
    candidates = CANDIDATES if predictor.probabilistic else logit(CANDIDATES[1:-1])
    starts = np.array(_STARTS) if predictor.probabilistic else logit(_STARTS)
    scores = confidence(outputs) if estimand.answered_only else outputs.scores[:, estimand.label]
    curve = [] if estimand.answered_only else _curve(scores[unpicked], rows.y[unpicked] == estimand.label)
    if not estimand.reads_prediction:
        counted, budget = estimand.rows(outputs, rows), estimand.budget
        if estimand.among is Among.POSITIVE:  # flag scores of at least the (e+1)-th smallest
            edge = -_order_statistic(estimand, target, -scores[counted], unpicked[counted], passes)
            edge -= noise * abs(edge)
            safer = candidates[candidates <= edge][-1:]
        else:  # flag scores above the (e+1)-th largest; with ties, "at least" would be wrong
            edge = _order_statistic(estimand, target, scores[counted], unpicked[counted], passes)
            edge = math.nextafter(edge + noise * abs(edge), math.inf)
            safer = candidates[candidates >= edge][:1]
        if criteria.on_candidates and not len(safer):
            raise TargetNotMetError(
                "The threshold lies beyond those that other claims can be made at. Claim only the target."
            )
        return Choice(
            estimand, target, {"threshold": float(safer[0]) if criteria.on_candidates else edge}, budget, curve
        )

    wrong = (
        outputs.prediction != rows.y
        if estimand.answered_only
        else (rows.y == estimand.label) == (estimand.among is Among.UNFLAGGED)
    )
    above, wrong_above = (
        len(part) - np.searchsorted(np.sort(part), candidates) for part in (scores[unpicked], scores[unpicked & wrong])
    )
    if estimand.among is Among.UNFLAGGED:  # the fewest rows come first, which here is at the lowest threshold
        counts = np.column_stack([np.count_nonzero(unpicked & wrong) - wrong_above, np.count_nonzero(unpicked) - above])
        firsts = np.searchsorted(candidates, 1 - starts if predictor.probabilistic else -starts)
    else:
        candidates, counts = candidates[::-1], np.column_stack([wrong_above, above])[::-1]
        firsts = np.searchsorted(-candidates, -starts)

    def boldest(value: float) -> tuple[int, Budget] | None:
        most = _most_loss(estimand, value)
        return _in_sequence(
            counts, firsts, estimand.budget, lambda errors, units, share: passes(errors, units, 0, share, most)
        )

    if (found := boldest(target)) is None:
        raise _not_met(estimand, target, lambda value: boldest(value) is not None)
    name = "least_confidence" if estimand.answered_only else "threshold"
    return Choice(estimand, target, {name: float(candidates[found[0]])}, found[1], curve)


def _order_statistic(
    estimand: Estimand, target: float, badness: np.ndarray, unpicked: np.ndarray, passes: Callable[..., bool]
) -> float:
    """The (e+1)-th greatest badness, for the most errors e whose bound meets the target."""
    units, picked = int(np.count_nonzero(unpicked)), int(np.count_nonzero(~unpicked))

    def allowed(errors: int, value: float) -> bool:
        return passes(errors, units, picked, estimand.budget, _most_loss(estimand, value))

    errors = bisect.bisect_left(range(units), True, key=lambda errors: not allowed(errors, target)) - 1
    if errors < 0:
        raise _not_met(estimand, target, lambda value: allowed(0, value), f" {units:,} such rows are too few.")
    return float(-np.partition(-badness[unpicked], errors)[errors])


def _in_sequence(
    counts: np.ndarray, firsts: np.ndarray, budget: Budget, passes: Callable[[int, int, Budget], bool]
) -> tuple[int, Budget] | None:
    """The last candidate that passes, and its share. Each start has an equal one, and a failure ends its sequence.

    A sequence that reaches the next start hands its share on. So a false claim is tested at no more than the shares
    of the starts since the false claim before it, and those add up to at most the whole.
    """
    best, held, last = None, 0, None
    for index, (errors, units) in enumerate(counts.tolist()):
        held += int(np.count_nonzero(firsts == index))
        if not held:
            continue
        share = Budget(budget.amount * held / len(firsts))
        if (errors, units) == last or passes(errors, units, share):
            best, last = (index, share), (errors, units)
        else:
            held, last = 0, None
    return best


def _not_met(estimand: Estimand, target: float, can: Callable[[float], bool], cause: str = "") -> TargetNotMetError:
    values = [step / 1000 for step in (range(999, 0, -1) if estimand.scale.flipped else range(1, 1000))]
    best = values[bisect.bisect_left(values, True, key=can) :][:1]
    offer = f"The best target that could be met is {best[0]:g}." if best else "No target could be met."
    return TargetNotMetError(
        f"The {estimand.words} cannot be certified at {target:g}.{cause} {offer} Use more rows or a better model; "
        "another target on the same rows is another attempt, so count it in grid_size (--grid-size)."
    )


def _curve(scores: np.ndarray, positive: np.ndarray) -> list[list[float]]:
    """For the reader: thresholds, with the positive and the negative rows that each would flag."""
    points = (
        [float(f"{point:.3g}") for point in np.linspace(scores.min(), scores.max(), _CURVE_POINTS)]
        if len(scores)
        else []
    )
    flagged = [len(part) - np.searchsorted(np.sort(part), points) for part in (scores[positive], scores[~positive])]
    return [[point, int(right), int(wrong)] for point, right, wrong in zip(points, *flagged, strict=True)]
