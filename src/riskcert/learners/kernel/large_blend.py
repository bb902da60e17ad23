"""The blend for many prior rows. Its members are trained on all but the first rows, and weighed on those.

The kernel and the forest are costly to train and to score, so each is first tried at a fraction of its size, and is
kept only if it improves the blend.
"""

from dataclasses import dataclass, replace

import numpy as np

from riskcert.learners.kernel import trees
from riskcert.learners.kernel.arithmetic import PORTABLE
from riskcert.learners.kernel.blend import earning, squared_error, weighed
from riskcert.learners.kernel.calibration import Calibration, calibrated_sharpness
from riskcert.learners.kernel.category_ranks import gains_of_indicators, ranked
from riskcert.learners.kernel.ensemble import Ensemble
from riskcert.learners.kernel.expansion import snap_weights
from riskcert.learners.kernel.geometry import Geometry, Style
from riskcert.learners.kernel.large_kernel import KernelFit, Problem
from riskcert.learners.kernel.model import Base
from riskcert.learners.kernel.ridge import Settings, Trial
from riskcert.learners.kernel.tree_import import split_gains

_MOST_HELD_OUT = 10_000
_LEAST_GAIN = {"forest": 0.01, "kernel": 0.002}  # of the held-out squared error
_HOPELESS = 2.0  # a trial kernel with this many times the trees' squared error
_FEWEST_CENTRES, _ROWS_PER_CENTRE = 1280, 200
_RIDGE_FACTORS = (1, 0.1, 10, 100)
_GEOMETRY_ROWS = 20_000


@dataclass(frozen=True, eq=False)
class _HeldOut:
    matrix: np.ndarray
    y: np.ndarray
    targets: np.ndarray
    classes: int | None

    def best(self, fits: list[KernelFit]) -> tuple[KernelFit, Calibration | None, np.ndarray]:
        """The best fit and its scores. A classifying kernel joins the blend with probabilities, as the trees do."""
        judged = []
        for fit in fits:
            scores = fit(self.matrix)
            calibration = Calibration(calibrated_sharpness(scores, self.y, PORTABLE)) if self.classes else None
            judged.append((fit, calibration, calibration(scores) if calibration else scores))
        return min(judged, key=lambda entry: squared_error({"kernel": entry[2]}, self.targets))


def large_blend(
    bare: Base,
    matrix: np.ndarray,
    ranks: np.ndarray | None,
    y: np.ndarray,
    targets: np.ndarray,
    best: Trial,
    search: Settings,
    seed: int,
) -> tuple[Base, np.ndarray]:
    """`bare` with its members added, and its scores on the held-out rows."""
    assert bare.geometry is not None
    classes, cut = None if y.dtype.kind == "f" else targets.shape[1], min(len(y) // 10, _MOST_HELD_OUT)
    held, train, train_y = _HeldOut(matrix[:cut], y[:cut], targets[:cut], classes), matrix[cut:], y[cut:]
    members, geometries = dict[str, Ensemble](), [bare.geometry]
    ranked_held, ranked_train = np.split(ranked(matrix, ranks), [cut])
    if trees.boosting_suits(len(train), ranked_train.shape[1], classes):
        boosting = trees.watched_boosting(ranked_train, train_y, ranked_held, held.y, classes, seed)
        members["boosting"] = replace(boosting.copied(), ranks=ranks)
        # Having seen more rows, boosting knows better than the small forest which columns matter.
        gains = gains_of_indicators(split_gains(boosting.model), ranks)
        geometries.append(Geometry.fit(train[:_GEOMETRY_ROWS], Style(weighted=True), PORTABLE, gains))
    if trees.forest_suits(len(train), classes):
        members["forest"] = trees.forest(train, train_y, classes, seed, trees.FEWEST_FOREST_TREES).copied()
    scores = {name: member(held.matrix) for name, member in members.items()}

    # The setting was tuned on few rows, whose best ridge may be far from that of many.
    ridges = tuple(best.ridge * factor for factor in (_RIDGE_FACTORS if len(search.ridges) > 1 else (1,)))
    problem = Problem(train, targets[cut:], bare.offset, best.kernel, ridges, hinged=classes is not None)
    kernel, calibration, own = held.best([KernelFit.trial(problem, one, search.most_centres) for one in geometries])
    if squared_error({"kernel": own}, held.targets) < _HOPELESS * squared_error(scores, held.targets):
        centres = min(max(_FEWEST_CENTRES, len(y) // _ROWS_PER_CENTRE), search.most_centres)
        kernel, calibration, scores["kernel"] = held.best(kernel.full(centres))
    scores = earning(scores, held.targets, _LEAST_GAIN)
    if "forest" in scores:
        members["forest"] = trees.forest(train, train_y, classes, seed, trees.FOREST_TREES).copied()
        scores["forest"] = members["forest"](held.matrix)

    weights, blended = weighed(scores, held.targets)
    terms = tuple(replace(member, weight=weights[name]) for name, member in members.items() if weights.get(name))
    base, share = replace(bare, geometry=kernel.geometry, terms=terms), weights.get("kernel", 0.0)
    if calibration and share:
        return replace(base, expansions=(kernel.expansion,), calibration=replace(calibration, weight=share)), blended
    scaled = replace(kernel.expansion, weights=snap_weights(share * kernel.expansion.weights))
    return replace(base, offset=share * bare.offset, expansions=(scaled,) if share else ()), blended
