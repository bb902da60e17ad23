"""XGBoost and LightGBM on a table as it comes: text columns are native categories, and missing values stay missing."""

from typing import Any, Self

import numpy as np
import scipy.sparse
from sklearn.base import BaseEstimator, ClassifierMixin, RegressorMixin
from sklearn.utils.validation import check_is_fitted

from riskcert.errors import RiskcertError, import_extra
from riskcert.learners.table_encoder import TableEncoder, _as_table, _cells, _numbers

_MOST_CATEGORIES = 250  # each has a bin of its own
_ROWS_TO_STOP_EARLY = 2000
_VALIDATION_EVERY = 8
_PATIENCE = 20
_ROUNDS_ON_FEW_ROWS = 100


class _Boosted(BaseEstimator):
    def __init__(
        self,
        library: str = "lightgbm",
        *,
        n_estimators: int = 1000,
        learning_rate: float = 0.1,
        num_leaves: int = 31,
        random_state: int | None = None,
    ) -> None:
        self.library, self.n_estimators, self.learning_rate = library, n_estimators, learning_rate
        self.num_leaves, self.random_state = num_leaves, random_state

    def _fit(self, X: Any, y: np.ndarray, classes: int) -> Self:
        """`classes` is 0 for regression."""
        if self.library not in ("xgboost", "lightgbm"):
            raise RiskcertError(f"library must be 'xgboost' or 'lightgbm', not {self.library!r}.")
        X = _as_table(X)
        self.n_features_in_, self.categories_, self.crowded_ = X.shape[1], {}, np.empty(0, np.int64)
        if not scipy.sparse.issparse(X) and not (isinstance(X, np.ndarray) and X.dtype.kind in "biuf"):
            encoder = TableEncoder(max_categories=_MOST_CATEGORIES).fit(X)
            self.categories_, self.crowded_ = encoder.categories_, encoder.crowded_
        matrix, position = self._matrix(X), np.arange(len(y))
        if len(y) < _ROWS_TO_STOP_EARLY:
            parts, rounds = [(matrix, y)], min(self.n_estimators, _ROUNDS_ON_FEW_ROWS)
        else:
            validation = position % _VALIDATION_EVERY == _VALIDATION_EVERY - 1
            validation[np.unique(y, return_index=True)[1] if classes else []] = False  # train on every class
            parts, rounds = [(matrix[rows], y[rows]) for rows in (~validation, validation)], self.n_estimators
        train = self._train_xgboost if self.library == "xgboost" else self._train_lightgbm
        self.booster_ = train(parts, rounds, classes)
        return self

    def _train_xgboost(self, parts: list[tuple[Any, np.ndarray]], rounds: int, classes: int) -> Any:
        xgboost = import_extra("xgboost", "xgboost")
        kinds = ["c" if at in self.categories_ else "q" for at in range(self.n_features_in_)]
        data = [xgboost.DMatrix(X, y, feature_types=kinds, enable_categorical=True, nthread=1) for X, y in parts]
        settings = {
            "objective": {0: "reg:squarederror", 2: "binary:logistic"}.get(classes, "multi:softprob"),
            **({"num_class": classes} if classes > 2 else {}),
            "base_score": 0.5 if classes else 0.0,  # versions estimate it differently
            "tree_method": "hist",
            "grow_policy": "lossguide",
            "max_depth": 0,
            "max_leaves": self.num_leaves,
            "eta": self.learning_rate,
            "seed": self.random_state or 0,
            "nthread": 1,
            "verbosity": 0,
        }
        if len(data) == 1:
            return xgboost.train(settings, data[0], rounds)
        stop = xgboost.callback.EarlyStopping(rounds=_PATIENCE, save_best=True)
        return xgboost.train(
            settings, data[0], rounds, evals=[(data[1], "validation")], callbacks=[stop], verbose_eval=False
        )

    def _train_lightgbm(self, parts: list[tuple[Any, np.ndarray]], rounds: int, classes: int) -> Any:
        lightgbm, rows = import_extra("lightgbm", "lightgbm"), len(parts[0][1])
        settings = {
            "objective": {0: "regression", 2: "binary"}.get(classes, "multiclass"),
            **({"num_class": classes} if classes > 2 else {}),
            # With the library's 20 rows to a leaf and 100 to a category, a small table would teach nothing.
            "min_data_in_leaf": min(20, max(1, rows // 50)),
            "min_data_per_group": min(100, max(1, rows // 50)),
            "min_data_in_bin": 1,
            "lambda_l2": 1.0,
            "num_leaves": self.num_leaves,
            "learning_rate": self.learning_rate,
            "seed": self.random_state or 0,
            "verbosity": -1,
            "num_threads": 1,
            "deterministic": True,
            "force_row_wise": True,
        }
        data = lightgbm.Dataset(*parts[0], categorical_feature=sorted(self.categories_), params=settings)
        validation = [data.create_valid(*part) for part in parts[1:]]
        stop = [lightgbm.early_stopping(_PATIENCE, verbose=False)] if validation else []
        return lightgbm.train(settings, data, rounds, valid_sets=validation, callbacks=stop)

    def _matrix(self, X: Any) -> Any:
        """Numbers as they are, categories as their codes, and NaN for a missing value or an unseen category."""
        if scipy.sparse.issparse(X):
            matrix = scipy.sparse.csr_matrix(X, dtype=np.float64, copy=True)
            matrix.eliminate_zeros()  # XGBoost tells a stored zero from an absent one
            return matrix
        numeric = np.setdiff1d(np.arange(X.shape[1]), list(self.categories_))
        matrix = np.empty(X.shape)
        matrix[:, numeric] = _numbers(X, numeric)
        for at, codes in self.categories_.items():
            matrix[:, at] = [codes.get(cell, np.nan) for cell in _cells(X, at)]
        return matrix

    def _raw(self, X: Any) -> np.ndarray:
        check_is_fitted(self)
        X = _as_table(X)
        if X.shape[1] != self.n_features_in_:
            raise RiskcertError(f"X has {X.shape[1]} features, but the model needs {self.n_features_in_}.")
        if self.library == "xgboost":
            return np.asarray(self.booster_.inplace_predict(self._matrix(X), predict_type="margin"), np.float64)
        return np.asarray(self.booster_.predict(self._matrix(X), raw_score=True, num_threads=1))


class BoostedClassifier(ClassifierMixin, _Boosted):
    """Gradient-boosted trees for classes, which train the same way each time.

    From 2,000 rows on, every eighth row is set aside to choose the number of rounds. Fewer rows get 100 rounds.

    Parameters
    ----------
    library : {"lightgbm", "xgboost"}
        Which extra does the training.
    n_estimators : int
        The most rounds.
    learning_rate : float
        The weight of each round.
    num_leaves : int
        The most leaves of a tree.
    random_state : int, optional
        The library's seed.

    Examples
    --------
    >>> model = BoostedClassifier("xgboost").fit([["red"], ["blue"]] * 20, ["stop", "go"] * 20)
    >>> model.predict([["red"]]).tolist()
    ['stop']
    """

    def fit(self, X: Any, y: Any) -> Self:
        self.classes_, codes = np.unique(y, return_inverse=True)
        if len(self.classes_) < 2:
            raise RiskcertError("The rows are all of one class. A classifier needs two or more.")
        return self._fit(X, codes, len(self.classes_))

    def predict(self, X: Any) -> np.ndarray:
        # Margins are plain sums. Probabilities need exp, whose last bit differs between processors.
        return self.classes_[self._margins(X).argmax(axis=1)]

    def predict_proba(self, X: Any) -> np.ndarray:
        margins = self._margins(X)
        weights = np.exp(margins - margins.max(axis=1, keepdims=True))
        return weights / weights.sum(axis=1, keepdims=True)

    def _margins(self, X: Any) -> np.ndarray:
        raw = self._raw(X)
        return np.column_stack([np.zeros(len(raw)), raw]) if raw.ndim == 1 else raw


class BoostedRegressor(RegressorMixin, _Boosted):
    """Gradient-boosted trees for a real target, which train the same way each time.

    Parameters
    ----------
    library, n_estimators, learning_rate, num_leaves, random_state
        As for `BoostedClassifier`.

    Examples
    --------
    >>> model = BoostedRegressor("lightgbm").fit([["small"], ["large"]] * 20, [1.0, 5.0] * 20)
    >>> model.predict([["large"]]).round(1).tolist()
    [5.0]
    """

    def fit(self, X: Any, y: Any) -> Self:
        # Both libraries hold targets in float32, and have thresholds in the target's units.
        y = np.asarray(y, np.float64)
        self.centre_, self.scale_ = float(y.mean()), float(y.std()) or 1.0
        return self._fit(X, (y - self.centre_) / self.scale_, 0)

    def predict(self, X: Any) -> np.ndarray:
        return self.centre_ + self.scale_ * self._raw(X)
