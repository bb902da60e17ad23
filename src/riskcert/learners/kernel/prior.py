"""What the prior rows teach: the base that scores every row, and how far a pick's correction should reach."""

from dataclasses import dataclass, replace

import numpy as np

from riskcert.data.rows import Rows
from riskcert.learners.kernel.category_ranks import category_ranks
from riskcert.learners.kernel.expansion import Expansion, Kernel, Points, snap_weights
from riskcert.learners.kernel.geometry import Geometry, column_importances
from riskcert.learners.kernel.model import Base, Lesson
from riskcert.learners.kernel.ridge import (
    MOST_ROWS,
    TRIAL_ROWS,
    Settings,
    Trial,
    choose_style,
    few_centres,
    fit_ridge,
    tune,
)
from riskcert.learners.table_encoder import TableEncoder

_MOST_CELLS = 1 << 26  # of the encoded prior rows, which is half a gigabyte
_ENCODER_ROWS = 100_000
_FEW_ROWS = 4500  # up to here a blend is quick, and held-out rows are too few to tell what it can do without
_PROBES, _NEIGHBOURS = 200, 20_000
_MANY_ROWS = 20_000  # from here on, a tenth of the rows is enough to weigh a blend on


@dataclass(frozen=True, eq=False)
class PriorFit:
    base: Base
    points: Points  # of the first rows
    held_out: np.ndarray  # scores of the first rows, by models that did not see them
    best: Trial


def fit_points(rows: Rows, classes: int | None, search: Settings) -> PriorFit:
    points, targets = Points.of(rows.X[:MOST_ROWS]), _targets(rows.y[:MOST_ROWS], classes)
    offset = targets.mean(axis=0)
    best = tune(points, targets - offset, search.kernels, search.ridges)
    expansion = fit_ridge(points, targets - offset, best.kernel, best.ridge, search.most_centres)
    return PriorFit(Base(offset, expansions=(expansion,)), points, best.left_out + offset, best)


def fit_table(rows: Rows, classes: int | None, search: Settings, seed: int) -> PriorFit:
    encoder = TableEncoder().fit(_first(rows, min(_ENCODER_ROWS, _MOST_CELLS // _width(rows))).X)
    rows = _first(rows, _MOST_CELLS // max(encoder.transform(_first(rows, 1).X).shape[1], classes or 1))
    matrix, targets = encoder.transform(rows.X), _targets(rows.y, classes)
    offset = targets.mean(axis=0)
    centred, arithmetic = targets - offset, search.arithmetic
    style = choose_style(matrix, centred, seed, arithmetic)

    def fit_geometry(which: np.ndarray | slice) -> Geometry:
        importances = column_importances(matrix[which], centred[which], seed, arithmetic) if style.weighted else None
        return Geometry.fit(matrix[which], style, arithmetic, importances)

    search = replace(search, economical=search.economical and search.trees and len(rows) > _FEW_ROWS)
    # A trial on a few thousand rows says little about the kernel that very many rows would support.
    trusts_trial = search.economical and len(rows) < MOST_ROWS
    # The first rows judge the members. Scales and ranks that come from later rows can serve the trials as well.
    judges = min(len(rows), TRIAL_ROWS) // 3
    geometry = fit_geometry(slice(judges, TRIAL_ROWS) if trusts_trial else slice(MOST_ROWS))
    points = geometry(matrix[:MOST_ROWS])
    best = tune(points, centred, search.kernels, search.ridges)

    base, weight, held_out = Base(offset, encoder, geometry), 1.0, best.left_out + offset
    large = search.trees and arithmetic.portable and len(rows) >= _MANY_ROWS
    ranks = category_ranks(matrix[judges:], targets[judges:], encoder) if search.economical else None
    if trusts_trial and (few := few_centres(points, centred, best)) and few < search.most_centres:
        # So small a kernel is quick to cross-validate, and to fit on all the rows.
        search, large = replace(search, most_centres=few), False

    if large:
        from riskcert.learners.kernel.large_blend import large_blend  # its trees are slow to import

        base, held_out = large_blend(base, matrix, ranks, rows.y, targets, best, search, seed)
        return PriorFit(base, base.located(matrix[:_NEIGHBOURS]), held_out, best)

    def kernel_scores(train: np.ndarray, test: np.ndarray) -> np.ndarray:
        own = geometry if trusts_trial else fit_geometry(train)
        fitted = fit_ridge(own(matrix[train]), centred[train], best.kernel, best.ridge, search.most_centres)
        return offset + fitted(own(matrix[test]))

    if search.trees:
        from riskcert.learners.kernel.blend import blend  # its trees are slow to import

        if mix := blend(matrix, ranks, rows.y, targets, kernel_scores, classes, seed, search):
            weight, held_out = mix.kernel_weight, mix.held_out
            base = replace(base, offset=weight * offset, terms=mix.members)
    if weight:
        whole = fit_ridge(points, centred[:MOST_ROWS], best.kernel, best.ridge, search.most_centres)
        base = replace(base, expansions=(Expansion(whole.kernel, whole.centres, snap_weights(weight * whole.weights)),))
    return PriorFit(base, points, held_out, best)


def local_lesson(fitted: PriorFit, y: np.ndarray, classes: int | None) -> Lesson:
    """Where errors are rare, each marks a region that the prior rows missed. Where they are common most are noise,
    so a correction is narrow and weak, to leave the neighbours alone."""
    arithmetic = fitted.best.kernel.arithmetic
    if classes is None:
        return Lesson(Kernel("rbf", 4 / _squared_reach(fitted.points, 1), arithmetic), ridge=0.2)
    wrong = fitted.held_out.argmax(axis=1) != y[: len(fitted.held_out)]
    rate = (int(wrong.sum()) + 0.5) / len(wrong)
    reach = _squared_reach(fitted.points, round(0.3 / rate))
    ridge = float(arithmetic.settled(0.2 + (rate / 0.04) ** 3))
    return Lesson(Kernel("rbf", (1 + 8 * rate) / reach, arithmetic), ridge, margin=0.2)


def _squared_reach(points: Points, neighbours: int) -> float:
    """The typical squared distance from a row to the given neighbour, not counting copies of itself."""
    distances = points[:_PROBES].squared_distances(points[:_NEIGHBOURS])
    distances[distances == 0] = np.inf
    rank = max(1, min(neighbours, distances.shape[1] // 4)) - 1
    reach = float(np.median(np.partition(distances, rank, axis=1)[:, rank]))
    return reach if reach < np.inf else 1.0


def _targets(y: np.ndarray, classes: int | None) -> np.ndarray:
    return y[:, None].astype(np.float64) if classes is None else (y[:, None] == np.arange(classes)).astype(np.float64)


def _width(rows: Rows) -> int:
    return max(1, min(int(np.prod(rows.X.shape[1:])), 1 << 14))


def _first(rows: Rows, count: int) -> Rows:
    """Prior rows come shuffled, so the first are a random sample."""
    return rows if len(rows) <= count else rows.take(np.arange(max(1, count)))
