"""Finds the kernel and the stop that give a perceptron the least compression bound."""

import math
from typing import Any

import numpy as np

from riskcert.methods.compression.cells import CellTable
from riskcert.methods.compression.method import SearchSpace
from riskcert.methods.compression.perceptron import PerceptronRun, PerceptronUpdates, likely_levels
from riskcert.methods.compression.search.drafts import Estimate, size_nats


def search_updates(reconstruction: PerceptronUpdates, space: SearchSpace) -> tuple[np.ndarray, dict[str, Any]]:
    """Run on all rows, for a few levels, and stop at the update with the least bound."""
    sample, setup, estimate = space.sample, space.sample.setup, Estimate.of(space)
    rows = setup.prior + sample.rows(sample.certified_units()).in_tag_order()
    table, free = CellTable(rows.X), len(setup.prior)
    units = rows.positions if sample.groups is None else sample.groups[rows.positions]
    best: tuple[float, list[int], dict[str, Any]] = (math.inf, [], {"level": 0, "stop": 0})
    for level in likely_levels(setup, table, reconstruction.linear):
        run, picks = PerceptronRun(setup, table, rows.y, level, reconstruction.linear), set[int]()
        unpicked = np.arange(len(rows)) >= free
        for count, row in enumerate(run.updates(reconstruction.max_updates), 1):
            if unpicked[row]:
                picks.add(int(units[row]))
                unpicked &= units != units[row]
            errors = np.count_nonzero(run.wrong & unpicked) * sample.n / (len(rows) - free)
            stop = count if run.wrong.any() else 0
            if (bound := estimate.bound(len(picks), errors, size_nats(stop))) < best[0]:
                best = bound, sorted(picks), {"level": level, "stop": stop}
            if estimate.bound(len(picks), 0, 0) >= best[0]:
                break
    return np.array(best[1], dtype=np.int64), best[2]
