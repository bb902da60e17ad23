"""`BlendLearner` for a real target without prior rows: a kernel on few picks, and on more a forest if better."""

from collections.abc import Mapping
from dataclasses import replace
from typing import Any

import numpy as np

from riskcert.data.rows import Rows
from riskcert.learners.constant import Constant, restored_constant
from riskcert.learners.kernel.learner import BlendLearner
from riskcert.learners.kernel.model import KernelModel, Lesson
from riskcert.protocol.learner import Predictor, Setup
from riskcert.protocol.seeds import derive_seed

_FEWEST_PICKS = 48
_TREES, _TRIAL_TREES, _FOLDS = 30, 8, 3
# The kernel was tuned on the rows that score it, and the trial forests are smaller than the real one.
_KERNEL_MUST_GAIN = 0.85


class BlendFromPicks(BlendLearner):
    """Refits at every step, so it suits batches that grow geometrically."""

    def update(self, setup: Setup, previous: Predictor, picked: Rows, added: int) -> Predictor:
        if setup.rules.blend_from_picks and len(picked) == 1:
            # A kernel fitted to one row is this constant, so it is the model itself and no stand-in for it.
            constant = Constant.of(setup, picked.y)
            constant.fallback = None
            return constant
        if not setup.rules.blend_from_picks or len(picked) < _FEWEST_PICKS or np.ptp(picked.y) == 0:
            return super().update(setup, previous, picked, added)
        from riskcert.learners.kernel.trees import forest  # slow to import

        rows, seed = picked.in_tag_order(), derive_seed(setup.seed, "forest")
        fitted = self._fit(rows, setup, trees=False)
        base, tested = fitted.base, len(fitted.held_out)
        assert base.encoder is not None
        matrix, y = base.encoder.transform(rows.X), rows.y
        # Few rows cannot afford splits on idle columns. A tree ignores a column of zeros.
        importances = forest(matrix, y, None, seed, _TREES).model.feature_importances_.round(9)
        choices = [matrix, matrix * (importances >= 1 / len(importances))]
        misses = [np.abs(_cross_validated(choice, y, seed) - y)[:tested].sum() for choice in choices]
        if np.abs(fitted.held_out[:, 0] - y[:tested]).sum() > _KERNEL_MUST_GAIN * min(misses):
            trees = forest(choices[int(np.argmin(misses))], y, None, seed, _TREES).copied()
            base = replace(base, offset=np.zeros(1), expansions=(), terms=(trees,))
        return KernelModel.without_picks(base, Lesson(fitted.best.kernel, fitted.best.ridge), None, 0)

    def restore(
        self, setup: Setup, picked: Rows, message: Mapping[str, Any], arrays: dict[str, np.ndarray]
    ) -> Predictor:
        return restored_constant(setup.task, arrays) or super().restore(setup, picked, message, arrays)


def _cross_validated(matrix: np.ndarray, y: np.ndarray, seed: int) -> np.ndarray:
    from riskcert.learners.kernel.trees import forest

    predicted = np.empty(len(y))
    for held in (np.arange(len(y)) % _FOLDS == fold for fold in range(_FOLDS)):
        predicted[held] = forest(matrix[~held], y[~held], None, seed, _TRIAL_TREES)(matrix[held])[:, 0]
    return predicted
