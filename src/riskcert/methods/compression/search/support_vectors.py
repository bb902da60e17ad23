"""Finds the compression set of a support vector machine."""

from typing import Any

import numpy as np

from riskcert.methods.compression.method import SearchSpace
from riskcert.methods.method import Step

_MOST_FIRST_ROWS = 8_000
_MOST_ROUNDS = 8


def search_support(learner: Any, space: SearchSpace) -> tuple[np.ndarray, dict[str, Any]]:
    """The support vectors of a fit on all rows, or a later set with a lower bound.

    A refit on them is not the same machine: the intercept of a soft margin, the scaling and `gamma="scale"` all move.
    So each round keeps the refit's own support vectors, and adds the rows that it newly gets wrong.
    """
    sample, setup = space.sample, space.sample.setup
    certified = sample.certified_units()
    everything = sample.rows(certified)

    def fit(units: np.ndarray) -> tuple[Any, np.ndarray]:
        rows = setup.prior + sample.rows(units).in_tag_order()
        predictor = learner.fit(setup, rows)
        support = [len(rows) - 1] if predictor.fallback else predictor.model[-1].support_
        found = sample.units_at(rows.positions[support])
        return predictor, np.sort(found[sample.is_certified(found)])

    first = certified[np.argsort(sample.tags(certified))][: max(2, _MOST_FIRST_ROWS * sample.units // len(sample.y))]
    # A rare class may have no row among those.
    unseen = np.flatnonzero(~np.isin(everything.y, sample.y[sample.positions_of(first)]))
    one_of_each = unseen[np.unique(everything.y[unseen], return_index=True)[1]]
    first = np.concatenate([first, sample.units_at(everything.positions[one_of_each])])
    units, tried, best = fit(first)[1], set[bytes](), (np.inf, first)
    while units.tobytes() not in tried and len(tried) < _MOST_ROUNDS:
        tried.add(units.tobytes())
        predictor, support = fit(units)
        claim = space.price(space.tally(predictor, units))
        space.progress(
            Step(len(tried) - 1, len(units), claim.empirical_loss, None, claim.bound, claim.method, sample.n)
        )
        if claim.bound > 1.5 * best[0] or (claim.bound >= best[0] > 0.5):
            break
        best = min(best, (claim.bound, units), key=lambda pair: pair[0])
        wrong = sample.units_at(everything.positions[predictor.outputs(everything.X).prediction != everything.y])
        wrong = np.setdiff1d(wrong, units)
        units = np.union1d(support, wrong[np.argsort(sample.tags(wrong))][: len(support) // 4 + 1])
    # With prior rows, no pick at all is a plain hold-out, which wins where the support vectors are many.
    nothing = certified[:0]
    if len(setup.prior) and space.price(space.tally(learner.start(setup), nothing)).bound < best[0]:
        return nothing, {}
    return best[1], {}
