"""Gives any regressor a spread: how far off it expects to be on each row, learnt from the prior rows alone.

Only the intervals' tightness rests on this file. Their common factor is chosen on the certified rows.
"""

import math
from collections.abc import Mapping
from dataclasses import dataclass, replace
from typing import Any, Self

import numpy as np

from riskcert.data.rows import Rows
from riskcert.data.task import Task
from riskcert.errors import RiskcertError
from riskcert.learners.kernel.ensemble import Ensemble
from riskcert.learners.kernel.stored import ArrayReader, encoder_arrays, prefixed, read_encoder
from riskcert.learners.kernel.tree_import import from_forest
from riskcert.learners.table_encoder import TableEncoder
from riskcert.methods.compression.method import Delegating
from riskcert.methods.scoring import checked_outputs
from riskcert.protocol.learner import Learner, Outputs, Predictor, Setup
from riskcert.protocol.seeds import derive_seed

_PREFIX = "spread."
_FOLDS = 3
_FEWEST_ROWS, _MOST_ROWS, _MOST_COLUMNS = 30, 20_000, 256
# Absolute residuals are rounded to whole numbers, so that the trees' sums are exact and the last bits of a prediction
# do not matter.
_MEAN_RESIDUAL, _LARGEST_RESIDUAL = 64, 512
_TREES, _DEPTH = 60, 24
_SHRINKAGES = (1.0, 0.8, 0.6, 0.4, 0.2)  # towards one width for all rows
_LEVELS = (0.85, 0.9, 0.93, 0.95, 0.97)  # of coverage, at which they are compared


@dataclass(frozen=True, eq=False)
class Spread:
    """A forest on the row and its prediction, or on the prediction alone where rows are no narrow table."""

    encoder: TableEncoder | None
    forest: Ensemble
    shrinkage: float

    def __call__(self, X: Any, prediction: np.ndarray) -> np.ndarray:
        return _shrunk(self.forest(_features(self.encoder, X, prediction))[:, 0], self.shrinkage)

    @classmethod
    def fit(cls, rows: Rows, prediction: np.ndarray, seed: int) -> Self:
        """`prediction` comes from models that did not see the row."""
        from sklearn.ensemble import ExtraTreesRegressor

        encoder, residuals = _encoder(rows.X), np.abs(prediction - rows.y)
        unit = float(np.float32(residuals.mean() / _MEAN_RESIDUAL)) or 1.0
        residuals = np.rint(residuals / unit + 1 / math.pi)  # the shift keeps simple fractions off the edges
        model = ExtraTreesRegressor(
            _TREES, max_depth=_DEPTH, min_samples_leaf=max(5, len(rows) // 1000), bootstrap=True, oob_score=True,
            random_state=seed,
        ).fit(_features(encoder, rows.X, prediction), np.minimum(residuals, _LARGEST_RESIDUAL))  # fmt: skip

        def mean_width(shrinkage: float) -> float:
            spread = _shrunk(model.oob_prediction_, shrinkage)
            return float(f"{spread.mean() * np.quantile(residuals / spread, _LEVELS).mean():.6g}")

        return cls(encoder, from_forest(model, None), min(_SHRINKAGES, key=mean_width))

    def arrays(self) -> dict[str, np.ndarray]:
        columns = 0 if self.encoder is None else self.encoder.n_features_in_
        return {
            "shrinkage": np.array([self.shrinkage]),
            "columns": np.array([columns], dtype=np.int32),
            **prefixed("forest.", self.forest.arrays()),
            **({} if self.encoder is None else prefixed("encoder.", encoder_arrays(self.encoder))),
        }

    @classmethod
    def read(cls, stored: ArrayReader) -> Self:
        columns = int(stored.read("columns", 1, types=(np.int32,))[0])
        encoder = read_encoder(stored.within("encoder."), columns) if columns else None
        forest = Ensemble.read(stored.within("forest."), 1 + (encoder.width_ if encoder else 0), 1)
        return cls(encoder, forest, float(stored.read("shrinkage", 1)[0]))


def _shrunk(residuals: np.ndarray, shrinkage: float) -> np.ndarray:
    return shrinkage + (1 - shrinkage) * residuals / _MEAN_RESIDUAL


def _encoder(X: Any) -> TableEncoder | None:
    if math.prod(getattr(X, "shape", (0, math.inf))[1:]) > _MOST_COLUMNS:
        return None
    return TableEncoder().fit(X)


def _features(encoder: TableEncoder | None, X: Any, prediction: np.ndarray) -> np.ndarray:
    column = np.nan_to_num(prediction.astype(np.float64)).clip(-1e30, 1e30)[:, None]
    return column if encoder is None else np.hstack([column, encoder.transform(X)])


class SpreadPredictor(Predictor):
    """The predictor `inner`, whose outputs also hold a spread."""

    def __init__(self, inner: Predictor, spread: Spread) -> None:
        self.inner, self.spread = inner, spread
        self.exact, self.fallback, self.failure, self.nbytes = inner.exact, inner.fallback, inner.failure, inner.nbytes

    def outputs(self, X: Any, memo: dict[Any, Any] | None = None) -> Outputs:
        outputs = checked_outputs(self.inner, X, memo)
        return replace(outputs, spread=self.spread(X, outputs.prediction))

    def arrays(self) -> dict[str, np.ndarray]:
        own = self.inner.arrays()  # a model that cannot be stored is refitted on loading, and its spread with it
        return own and {**own, **prefixed(_PREFIX, self.spread.arrays())}

    def derived_from_rows(self) -> tuple[str, ...]:
        encoded = "" if self.spread.encoder is None else ", with column medians and category names"
        return (*self.inner.derived_from_rows(), f"{_TREES} trees of the prior rows' residuals{encoded}")

    def known_values(self) -> dict[int, set[Any]]:
        return self.inner.known_values()

    def fingerprint(self, X: Any) -> np.ndarray:
        # Where weights pin a predictor the first column is not compared, and the predictions should be.
        return np.column_stack([self.outputs(X).spread, self.inner.fingerprint(X)])  # type: ignore[list-item]


class WithSpread(Delegating, Learner):
    """A regression learner, with a spread learnt from its out-of-fold residuals on the prior rows.

    `P2LRegressor(interval=..., interval_width="varying")` uses it. It trains the learner three more times, and needs at
    least 30 prior rows.
    """

    inner: Learner

    def __init__(self, learner: Learner) -> None:
        self.inner, self.cache_bytes = learner, learner.cache_bytes
        self.order_dependent, self.pretrained = learner.order_dependent, learner.pretrained
        self.deterministic, self.exact_memo = learner.deterministic, learner.exact_memo

    def start(self, setup: Setup) -> Predictor:
        if len(setup.prior) < _FEWEST_ROWS:
            raise RiskcertError(
                f"Widths that vary are learnt from the prior rows, and {len(setup.prior)} are too few. Set aside at "
                f"least {_FEWEST_ROWS} with prior_fraction= or --prior, or leave the width constant."
            )
        inner = self.inner.start(setup)
        rows = setup.prior.take(np.arange(min(len(setup.prior), _MOST_ROWS)))
        prediction, folds = np.empty(len(rows)), np.arange(len(rows)) % _FOLDS
        for fold in range(_FOLDS):
            model = self.inner.start(replace(setup, prior=rows.take(np.flatnonzero(folds != fold))))
            held = np.flatnonzero(folds == fold)
            prediction[held] = checked_outputs(model, rows.take(held).X).prediction
        return SpreadPredictor(inner, Spread.fit(rows, prediction, derive_seed(setup.seed, "spread")))

    def update(self, setup: Setup, previous: Predictor, picked: Rows, added: int) -> Predictor:
        assert isinstance(previous, SpreadPredictor)
        return SpreadPredictor(self.inner.update(setup, previous.inner, picked, added), previous.spread)

    def restore(
        self, setup: Setup, picked: Rows, message: Mapping[str, Any], arrays: dict[str, np.ndarray]
    ) -> Predictor:
        own = {name: array for name, array in arrays.items() if not name.startswith(_PREFIX)}
        return SpreadPredictor(
            self.inner.restore(setup, picked, message, own), Spread.read(ArrayReader(arrays, _PREFIX))
        )

    def costly_start(self, predictor: Predictor) -> bool:
        assert isinstance(predictor, SpreadPredictor)
        return self.inner.costly_start(predictor.inner)

    def loop_defaults(self, task: Task) -> dict[str, Any]:
        return self.inner.loop_defaults(task)
