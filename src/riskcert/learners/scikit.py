"""Any scikit-learn estimator or Pipeline as a learner: a fresh, seeded clone is fitted on the prior rows and picks."""

import contextlib
import copy
import pickle
import warnings
from collections.abc import Iterator
from typing import Any

import joblib
import numpy as np
from sklearn.base import clone
from sklearn.preprocessing import OneHotEncoder, OrdinalEncoder

from riskcert.data.rows import Rows, count_rows, is_pandas, take
from riskcert.data.task import Task
from riskcert.errors import RiskcertError
from riskcert.learners.constant import Constant
from riskcert.learners.fitted import fitted_parts
from riskcert.protocol.learner import Learner, Outputs, Predictor, Setup
from riskcert.protocol.seeds import derive_seed

# An estimator that still fails with this many rows, of every class, is not just short of rows.
_ENOUGH_ROWS = 300
_NO_MARGIN = -1e30


def as_learner(estimator: Any, *, trained_on_other_data: bool = False) -> Learner:
    """`estimator` itself if it is a `Learner`, else the adapter for it."""
    return estimator if isinstance(estimator, Learner) else ScikitLearner(estimator, trained_on_other_data)


class ScikitLearner(Learner):
    exact_memo = True

    def __init__(self, estimator: Any, trained_on_other_data: bool = False) -> None:
        if isinstance(estimator, type) or not all(hasattr(estimator, name) for name in ("get_params", "fit")):
            raise RiskcertError(
                f"{estimator!r:.80} is not a scikit-learn estimator. Pass an instance such as SVC(), or for PyTorch "
                "TorchLearner(function_that_builds_the_module)."
            )
        self.estimator = estimator
        self.fitted = fitted_parts(estimator)
        if self.fitted and not trained_on_other_data:
            raise RiskcertError(
                f"The {type(self.fitted[0]).__name__} passed in is already fitted. If it has seen these rows, no "
                "certificate can hold for it: pass sklearn.base.clone(estimator) to start afresh. If it was trained "
                "on other data only, say so with trained_on_other_data=True."
            )
        self.pretrained = bool(self.fitted) and (self.fitted[0] is estimator or _last_step(estimator) in self.fitted)
        self._templates: dict[int, Any] = {}
        self._sizes: dict[int, int] = {}

    def assumptions(self) -> tuple[str, ...]:
        return ("The fitted model passed in was trained on other data, and never saw these rows.",) * bool(self.fitted)

    def start(self, setup: Setup) -> Predictor:
        if self.pretrained:
            return ScikitPredictor(copy.deepcopy(self.estimator), setup.task)
        return self.fit(setup, setup.prior.take(np.arange(len(setup.prior))))

    def update(self, setup: Setup, previous: Predictor, picked: Rows, added: int) -> Predictor:
        return self.fit(setup, setup.prior + picked)

    def fit(self, setup: Setup, rows: Rows) -> Predictor:
        """The estimator fitted on `rows`, or a constant while they are too few for it."""
        task = setup.task
        if not len(rows):
            return Constant(task, rows.y)
        if setup.seed not in self._templates:
            self._templates[setup.seed] = _seeded_clone(self.estimator, setup.seed)
        model, first = clone(self._templates[setup.seed]), take(rows.X, np.arange(1))
        try:
            with _quiet():
                model.fit(rows.X, task.decode(rows.y.copy()))
                # Some estimators, such as nearest neighbours, only find out when predicting that they lack rows.
                if len(rows) < _ENOUGH_ROWS and not hasattr(_last_step(model), "estimators_"):
                    model.predict(first)
        except Exception as error:
            classes_seen = task.classes is None or len(np.unique(rows.y)) == len(task.classes)
            enough = len(rows) >= _ENOUGH_ROWS * (1 if classes_seen else 20)
            if enough or type(error).__name__ == "InvalidParameterError" or isinstance(error, MemoryError):
                raise _failure(model, f"be fitted on {len(rows)} rows", error) from error
            fallback = Constant(task, rows.y, f"fitting it on {len(rows)} rows failed: {error}")
            fallback.failure = _failure(model, f"be fitted on {len(rows)} sample(s)", error)
            return fallback
        predictor = ScikitPredictor(model, task, rows.X)
        predictor.nbytes = self._size(model, len(rows))
        return predictor

    def _size(self, model: Any, rows: int) -> int:
        """Measured once for each doubling of the rows, since measuring can cost a tenth of a fit."""
        if rows.bit_length() not in self._sizes:
            try:
                size = len(pickle.dumps(model))
            except (pickle.PicklingError, AttributeError, TypeError):
                size = self.cache_bytes // 64
            self._sizes[rows.bit_length()] = size // rows + 1
        return self._sizes[rows.bit_length()] * rows


class ScikitPredictor(Predictor):
    def __init__(self, model: Any, task: Task, trained_on: Any = None) -> None:
        self.model, self.task = model, task
        dtypes = trained_on.dtypes.items() if is_pandas(trained_on) else ()
        self.categories = {name: dtype.categories for name, dtype in dtypes if dtype.name == "category"}
        self.probabilistic = task.is_classification and hasattr(model, "predict_proba")

    def outputs(self, X: Any, memo: dict[Any, Any] | None = None) -> Outputs:
        prediction = self._call("predict", X)
        prediction = prediction[:, 0] if prediction.shape[1:] == (1,) else prediction
        try:
            return Outputs(self.task.encode(prediction))
        except (RiskcertError, ValueError) as error:
            raise RiskcertError(
                f"{type(self.model).__name__} predicts {prediction[:1].tolist()[0]!r:.40} and the like, which are not "
                "all values of the target. Use a classifier to predict labels, and a regressor to predict numbers."
            ) from error

    def scores(self, X: Any) -> np.ndarray | None:
        if self.task.classes is None or not (self.probabilistic or hasattr(self.model, "decision_function")):
            return None
        values = self._call("predict_proba" if self.probabilistic else "decision_function", X).astype(np.float64)
        values = np.column_stack([-values, values]) if values.ndim == 1 else values
        seen = self.task.encode(np.asarray(getattr(self.model, "classes_", self.task.labels)))
        if values.shape[1] == len(self.task.classes):
            seen = seen if len(seen) == values.shape[1] else np.arange(values.shape[1])
        elif values.shape[1] != len(seen):
            if self.probabilistic and len(seen) > 1:
                raise RiskcertError(f"{type(self.model).__name__}.predict_proba must give a column for each class.")
            if len(seen) > 1:
                return None  # one-against-one margins
            values = np.ones((len(values), 1))
        # The picks may lack a class, so the model's columns are placed by label.
        aligned = np.full((count_rows(X), len(self.task.classes)), 0.0 if self.probabilistic else _NO_MARGIN)
        aligned[:, seen] = values
        # Too few rows can leave a model with NaN probabilities, such as naive Bayes with no variance.
        aligned[np.isnan(aligned).any(axis=1)] = 1 / aligned.shape[1]
        return aligned

    def _call(self, method: str, X: Any) -> np.ndarray:
        if self.categories:
            # A batch has its own categories, and their codes must be those that the model was fitted with.
            X = X.copy()
            for name, categories in self.categories.items():
                X[name] = X[name].cat.set_categories(categories)
        try:
            # A threaded forest adds up its trees in varying order, which changes the last bits.
            with _quiet(), joblib.parallel_config(backend="sequential"):
                return np.asarray(getattr(self.model, method)(X))
        except Exception as error:
            raise _failure(self.model, "predict", error) from error


class EstimatorError(RiskcertError, TypeError):
    """The user's estimator raised an error. It is a TypeError too, since that is what some of them raise."""


def _failure(model: Any, action: str, error: Exception) -> EstimatorError:
    return EstimatorError(
        f"{type(model).__name__} could not {action}: {str(error).strip()}\n"
        "Correct its parameters, or put it in a Pipeline that prepares the columns (TableEncoder does)."
    )


def _last_step(estimator: Any) -> Any:
    return _last_step(estimator.steps[-1][1]) if getattr(estimator, "steps", None) else estimator


@contextlib.contextmanager
def _quiet() -> Iterator[None]:
    """Fits on a handful of picks warn about convergence and unseen categories at every step, to no purpose."""
    with warnings.catch_warnings():
        warnings.simplefilter("ignore", UserWarning)
        warnings.simplefilter("ignore", RuntimeWarning)
        yield


def _seeded_clone(estimator: Any, seed: int) -> Any:
    """An unfitted copy in which every open seed comes from the recipe, and encoders accept unseen categories."""
    template = clone(estimator)
    for path, part in _parts(template, ""):
        if hasattr(part, "random_state") and not isinstance(part.random_state, int | np.integer):
            _set(part, random_state=derive_seed(seed, "estimator", path))
        if isinstance(part, OneHotEncoder) and part.handle_unknown == "error":
            _set(part, handle_unknown="ignore")
        if isinstance(part, OrdinalEncoder) and part.handle_unknown == "error":
            _set(part, handle_unknown="use_encoded_value", unknown_value=-1)
        if hasattr(part, "steps") and getattr(part, "memory", None) is not None:
            _set(part, memory=None)  # a cache on disk could hand back a transformer fitted on other rows
    return template


def _parts(value: Any, path: str) -> Iterator[tuple[str, Any]]:
    if isinstance(value, list | tuple):
        for index, item in enumerate(value):
            yield from _parts(item, f"{path}/{index}")
    elif isinstance(value, dict):
        yield from _parts(list(value.values()), path)
    elif not isinstance(value, type) and type(value).__name__ != "FrozenEstimator":
        yield path, value
        for name, inner in (value.get_params(deep=False) if hasattr(value, "get_params") else {}).items():
            yield from _parts(inner, f"{path}/{name}")


def _set(part: Any, **values: Any) -> None:
    if hasattr(part, "set_params") and set(values) <= set(part.get_params(deep=False)):
        part.set_params(**values)
    elif hasattr(part, "split"):  # cross-validation splitters have no set_params
        vars(part).update(values)
