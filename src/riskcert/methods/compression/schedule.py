"""Chooses a stable perceptron's kernel and limits on updates, from the prior rows alone. Any choice is valid."""

import math

import numpy as np

from riskcert.methods.compression.cells import CellTable, distance_scales
from riskcert.methods.compression.perceptron import LEVELS, Run
from riskcert.methods.compression.stable_perceptron import Schedule
from riskcert.protocol.learner import Setup

_FEWEST_PRIOR_ROWS = 20
_LINEAR_SHIFTS, _RBF_SHIFTS = (-6, -2), (-4, -2, 0)


def likely_levels(setup: Setup, table: CellTable, linear: bool) -> list[int]:
    """A few levels at and below that of a typical squared distance between these rows."""
    spread = table.squared_distances(table.row(0), distance_scales(setup.prior, table.width))
    typical = LEVELS // 2 + (round(math.log2(np.median(spread[spread > 0]))) if spread.any() else 0)
    return [min(max(typical + shift, 0), LEVELS - 1) for shift in (_LINEAR_SHIFTS if linear else _RBF_SHIFTS)]


def choose_schedule(linear: bool, max_updates: int, setup: Setup) -> Schedule:
    """Rehearse on the prior rows, split as the data are, and see which level does best, and whether picks pay."""
    prior = setup.prior
    if len(prior) < _FEWEST_PRIOR_ROWS:
        # Columns of unit spread lie at a squared distance of about twice their number.
        level = LEVELS // 2 + round(math.log2(2 * setup.task.layout.width)) - 2
        return Schedule(level, 0, max_updates)
    table, free = CellTable(prior.X), max(1, len(prior) ** 2 // (len(prior) + setup.n))

    def start(level: int) -> Run:
        return Run(setup, table, prior.y, level, linear)

    costs = []
    for level in likely_levels(setup, table, linear):
        stop, run = _best_stop(start(level), max_updates, free), start(level)
        run.finish(stop, among=free)
        costs.append((np.count_nonzero(run.wrong[free:]), False, level))
        updated = run.finish(max_updates - stop)
        # A pick costs as much as an error.
        run.wrong[updated] = True
        costs.append((np.count_nonzero(run.wrong[free:]), True, level))
    _, picks_pay, level = min(costs)
    stop = _best_stop(start(level), max_updates, len(prior))
    return Schedule(level, stop, (max_updates - stop) * picks_pay)


def _best_stop(run: Run, most: int, among: int) -> int:
    """The number of updates on the first `among` rows that leaves fewest of them wrong."""
    errors = [among + 1, *(int(run.wrong[:among].sum()) for _ in run.updates(most, among))]
    return int(np.argmin(errors))
