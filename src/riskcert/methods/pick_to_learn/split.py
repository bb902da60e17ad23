"""How many rows become prior rows: a stopping time on the shuffled rows, so it costs no share of δ.

This file is all that a certificate trusts of the choice. An adviser sees the rows set aside so far and nothing else,
and a row once set aside is never given back. Whatever it advises, the rows left are still independent draws.
"""

from collections.abc import Callable
from dataclasses import dataclass, replace

from riskcert.methods.sample import Sample
from riskcert.protocol.evidence import Forecast
from riskcert.protocol.goal import Goal
from riskcert.protocol.learner import Setup

FRACTIONS = (0.4, 0.5, 0.6, 0.7, 0.8)


@dataclass(frozen=True)
class Advice:
    fraction: float | None  # the share of prior rows to go on to; None to take no more
    forecast: Forecast  # for a run on that split
    final: bool = True  # if not, the adviser is asked again there


Adviser = Callable[[Setup], Advice]


def goal_for_adviser(goal: Goal) -> Goal:
    """The goal without what may have been read off all the targets: an assumed range, and σ."""
    return replace(goal, target_range=None if isinstance(goal.target_range, dict) else goal.target_range, sigma=None)


def settle_split(adviser: Adviser, sample: Sample) -> Sample:
    if not sample.rules.adaptive_split:
        return sample
    for _ in FRACTIONS:
        advice = adviser(sample.setup)
        sample = sample if advice.fraction is None else sample.with_prior(advice.fraction)
        if advice.final:
            break
    sample.forecast = advice.forecast
    return sample
