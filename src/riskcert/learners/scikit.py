"""Any scikit-learn estimator or Pipeline as a learner: a fresh, seeded clone is fitted on the prior rows and picks."""

import contextlib
import copy
import pickle
import warnings
from collections.abc import Iterator, Mapping
from typing import Any, Self

import joblib
import numpy as np
from sklearn.base import clone
from sklearn.preprocessing import OneHotEncoder, OrdinalEncoder

from riskcert.data.rows import Rows, count_rows, is_pandas, private_copy, take
from riskcert.data.task import Task
from riskcert.errors import ArchiveError, RiskcertError
from riskcert.learners import fitted_format_1, stored
from riskcert.learners.allowed import constant_name, known_name
from riskcert.learners.constant import Constant, restored_constant
from riskcert.learners.fitted import fitted_parts, is_instance
from riskcert.models.references import is_library
from riskcert.protocol.learner import Learner, Outputs, Predictor, Setup
from riskcert.protocol.seeds import derive_seed

# An estimator that still fails with this many rows, of every class, is not just short of rows.
_ENOUGH_ROWS = 300
_FEW_OF_A_CLASS = 10
_NO_MARGIN = -1e30


def as_learner(estimator: Any, *, trained_on_other_data: bool = False) -> Learner:
    """`estimator` itself if it is a `Learner`, else the adapter for it."""
    return estimator if isinstance(estimator, Learner) else ScikitLearner(estimator, trained_on_other_data)


class ScikitLearner(Learner):
    """Adapts anything with `get_params` and `fit` to the `Learner` interface. The estimator is never changed.

    Training refuses any part of it that is already fitted, unless `trained_on_other_data` declares that those parts
    never saw these rows.
    """

    exact_memo = True

    def __init__(self, estimator: Any, trained_on_other_data: bool = False) -> None:
        if isinstance(estimator, type) or not all(hasattr(estimator, name) for name in ("get_params", "fit")):
            raise RiskcertError(
                f"{estimator!r:.80} is not a scikit-learn estimator. Pass an instance such as SVC(), or for PyTorch "
                "TorchLearner(function_that_builds_the_module)."
            )
        self.estimator, self.trained_on_other_data = estimator, trained_on_other_data
        self.fitted = fitted_parts(estimator)
        self.pretrained = _is_finished(estimator, self.fitted)
        self._templates: dict[tuple[int, object], Any] = {}
        self._sizes: dict[int, int] = {}
        self._user_code_by_seed: dict[int, list[Any]] = {}

    def assumptions(self) -> tuple[str, ...]:
        stated = bool(self.fitted) and self.trained_on_other_data
        return ("The fitted model passed in was trained on other data, and never saw these rows.",) * stated

    def start(self, setup: Setup) -> Predictor:
        if _is_finished(self.estimator, self._declared_fitted_parts(setup)):
            return self._storable(setup, ScikitPredictor(self._copy(self.estimator), setup.task))
        return self.fit(setup, setup.prior)

    def update(self, setup: Setup, previous: Predictor, picked: Rows, added: int) -> Predictor:
        return self.fit(setup, setup.prior + picked)

    def fit(self, setup: Setup, rows: Rows) -> Predictor:
        """The estimator fitted on `rows`, or a constant while they are too few for it."""
        task, model, current = setup.task, self._unfitted(setup), setup.rules.keeps_fitted_parts
        supplied, users_own = current and self.trained_on_other_data, not is_library(type(_last_step(model)))
        # A wrapper around a finished model needs no rows.
        if not len(rows) and not (supplied and users_own):
            return _Placeholder(task, rows.y, _no_rows(model)) if supplied else Constant.of(setup, rows.y)
        y, present = task.decode(rows.y.copy()), None
        if current and task.is_classification and _needs_numbered_classes(model):
            present, y = np.unique(rows.y, return_inverse=True)
            if len(present) == 1:
                return Constant.of(setup, rows.y, "its rows are all of one class")
        trained = False
        try:
            with _quiet():
                model.fit(private_copy(rows.X), y)
                trained = True
                # Some estimators, such as nearest neighbours, only find out when predicting that they lack rows.
                if 0 < len(rows) < _ENOUGH_ROWS and not hasattr(_last_step(model), "estimators_"):
                    model.predict(private_copy(take(rows.X, np.arange(1))))
        except Exception as error:
            classes_seen = task.classes is None or len(np.unique(rows.y)) == len(task.classes)
            enough = len(rows) >= _ENOUGH_ROWS * (1 if classes_seen else 20)
            action = f"predict after a fit on {len(rows)}" if trained else f"be fitted on {len(rows)}"
            if type(error).__name__ == "InvalidParameterError" or isinstance(error, MemoryError):
                raise _failure(model, f"{action} rows", error) from error
            if enough or (trained and supplied and users_own):
                raise _failure(
                    model, f"{action} rows", error, "" if trained else _rare_class_hint(task, rows)
                ) from error
            failure = _failure(model, f"{action} sample(s)", error, _rare_class_hint(task, rows))
            failure.__cause__ = error
            if supplied or (current and trained and users_own):
                return _Placeholder(task, rows.y, failure)
            fallback = Constant.of(setup, rows.y, f"fitting it on {len(rows)} rows failed: {error}")
            fallback.failure = failure
            return fallback
        predictor = ScikitPredictor(model, task, rows.X if len(rows) else None, present)
        predictor.nbytes = self._size(model, max(1, len(rows)))
        return self._storable(setup, predictor)

    def restore(
        self, setup: Setup, picked: Rows, message: Mapping[str, Any], arrays: dict[str, np.ndarray]
    ) -> Predictor:
        return restored_constant(setup.task, arrays) or ScikitPredictor.restored(
            arrays, setup.task, self._user_code(setup)
        )

    def costly_start(self, predictor: Predictor) -> bool:
        # The libraries repeat themselves once they are seeded. The user's own code has yet to show that it does.
        return isinstance(predictor, ScikitPredictor) and predictor.user_code == [] and bool(predictor.arrays())

    def _storable(self, setup: Setup, predictor: "ScikitPredictor") -> Predictor:
        if setup.rules.stored_models:
            predictor.user_code = self._user_code(setup)
        return predictor

    def _user_code(self, setup: Setup) -> list[Any]:
        """The user's own functions and objects among the parameters, as passed in and as seeded."""
        if setup.seed not in self._user_code_by_seed:
            parts = _parts([self.estimator, self._unfitted(setup)], "", frozen=True)
            self._user_code_by_seed[setup.seed] = [part for _, part in parts if _is_user_code(part)]
        return self._user_code_by_seed[setup.seed]

    def _declared_fitted_parts(self, setup: Setup) -> list[Any]:
        """The fitted parts of the estimator, which are refused unless the user declares their origin."""
        fitted = self.fitted if setup.rules.keeps_fitted_parts else fitted_format_1.fitted_parts(self.estimator)
        if fitted and not self.trained_on_other_data:
            raise RiskcertError(
                f"The {type(fitted[0]).__name__} passed in is already fitted. If it has seen these rows, no "
                "certificate can hold for it: pass sklearn.base.clone(estimator) to start afresh. If it was trained "
                "on other data only, say so with trained_on_other_data=True."
            )
        return fitted

    def _unfitted(self, setup: Setup) -> Any:
        """A copy to fit, with its seeds set."""
        # Cloning would wipe a finished model that the estimator merely uses.
        uses_finished = (
            setup.rules.keeps_fitted_parts
            and self.fitted
            and not (self.pretrained and is_library(type(self.estimator)))
        )
        duplicate = self._copy if uses_finished else clone
        key = (setup.seed, setup.rules)
        if key not in self._templates:
            self._declared_fitted_parts(setup)
            self._templates[key] = _seeded(duplicate(self.estimator), setup)
        return duplicate(self._templates[key])

    def _copy(self, estimator: Any) -> Any:
        """A deep copy that shares ONNX sessions, which cannot be copied and never change."""
        held = [inner for part in self.fitted for inner in (part, *getattr(part, "__dict__", {}).values())]
        shared = {id(part): part for part in held if is_instance(part, "onnxruntime.InferenceSession")}
        try:
            return copy.deepcopy(estimator, shared)
        except Exception as error:
            raise RiskcertError(
                f"The {type(estimator).__name__} passed in cannot be copied ({error}). To certify a finished model "
                "as it is, use riskcert.certify."
            ) from error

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
    """A fitted estimator, `model`, whose labels and scores are placed by the classes of `task`."""

    def __init__(self, model: Any, task: Task, trained_on: Any = None, present: np.ndarray | None = None) -> None:
        self.model, self.task = model, task
        self.present = present  # the task's class for each of the model's, if those are numbered from 0
        dtypes = trained_on.dtypes.items() if is_pandas(trained_on) else ()
        self.categories = {name: dtype.categories for name, dtype in dtypes if dtype.name == "category"}
        self.probabilistic = task.is_classification and hasattr(model, "predict_proba")
        self.user_code: list[Any] | None = None  # None if the model is not to be stored
        self._arrays: dict[str, np.ndarray] | None = None

    @classmethod
    def restored(cls, arrays: dict[str, np.ndarray], task: Task, user_code: list[Any]) -> Self:
        """The predictor that gave `arrays`."""
        match stored.from_arrays(arrays, user_code):
            case [model, None | np.ndarray() as present, dict(categories)] if hasattr(model, "predict") and (
                present is None
                or (present.dtype.kind == "i" and np.isin(present, range(len(task.classes or ()))).all())
            ):
                predictor = cls(model, task, None, present)
                predictor.categories, predictor._arrays = categories, arrays
                return predictor
        raise ArchiveError("The stored model does not suit the archive's task. Get the original file.")

    def arrays(self) -> dict[str, np.ndarray]:
        if self._arrays is None:
            self._arrays = {}
            if self.user_code is not None:
                categories = {name: list(levels) for name, levels in self.categories.items()}
                with contextlib.suppress(stored.NotStorableError):
                    self._arrays = stored.to_arrays([self.model, self.present, categories], self.user_code)
        return self._arrays

    def derived_from_rows(self) -> tuple[str, ...]:
        names = sum(map(len, self.categories.values()))
        levels = (f"{names:,} levels of categorical columns that occur in the training rows",) if names else ()
        return (*levels, *stored.derived_from_rows(self.model))

    def known_values(self) -> dict[int, set[Any]]:
        columns, known = self.task.layout.columns, stored.known_values(self.model)
        known |= {at: set(self.categories[one.name]) for at, one in enumerate(columns) if one.name in self.categories}
        return {at: values for at, values in known.items() if not columns or columns[at].kind == "text"}

    def outputs(self, X: Any, memo: dict[Any, Any] | None = None) -> Outputs:
        prediction = self._call("predict", X)
        prediction = prediction[:, 0] if prediction.shape[1:] == (1,) else prediction
        try:
            return Outputs(self._classes(prediction))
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
        seen = self.present
        if seen is None:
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

    def _classes(self, prediction: np.ndarray) -> np.ndarray:
        return self.task.encode(prediction) if self.present is None else self.present[prediction.astype(np.intp)]

    def _call(self, method: str, X: Any) -> np.ndarray:
        X = private_copy(X)
        # A batch has its own categories, and their codes must be those that the model was fitted with.
        for name, categories in self.categories.items():
            X[name] = X[name].cat.set_categories(categories)
        try:
            # A threaded forest adds up its trees in varying order, which changes the last bits.
            with _quiet(), joblib.parallel_config(backend="sequential"):
                return np.array(getattr(self.model, method)(X))
        except Exception as error:
            raise _failure(self.model, "predict", error) from error


class EstimatorError(RiskcertError, TypeError):
    """The user's estimator raised an error. It is a TypeError too, since that is what some of them raise."""


class _Placeholder(Constant):
    """Stands in for a model that the user supplied while rows are picked for it. It can never be what ships."""

    def __init__(self, task: Task, y: np.ndarray, failure: Exception) -> None:
        super().__init__(task, y, str(failure))
        self.failure: Exception = failure

    def arrays(self) -> dict[str, np.ndarray]:
        raise self.failure


def _failure(model: Any, action: str, error: Exception, cause: str = "") -> EstimatorError:
    remedy = "Correct its parameters, or put it in a Pipeline that prepares the columns (TableEncoder does)."
    return EstimatorError(f"{type(model).__name__} could not {action}: {str(error).strip()}\n{cause}{remedy}")


def _no_rows(model: Any) -> EstimatorError:
    return EstimatorError(
        f"{type(model).__name__} has a part that is still to be fitted, and no rows to fit it on. "
        "Raise prior_fraction, or allow some steps."
    )


def _rare_class_hint(task: Task, rows: Rows) -> str:
    """A sentence that blames the split, if it left the model few rows of some class."""
    counts = np.bincount(rows.y, minlength=len(task.labels)) if task.is_classification else None
    if counts is None or counts.min() >= _FEW_OF_A_CLASS:
        return ""
    return (
        f"riskcert's split may be the cause: the model sees only the prior rows and the picks, and {counts.min()} of "
        f"them are of the class {task.labels.tolist()[counts.argmin()]!r}. Raise prior_fraction, or merge rare "
        "classes into one. If that is not it: "
    )


def _is_user_code(part: Any) -> bool:
    return (callable(part) or not is_library(type(part))) and not (known_name(type(part)) or constant_name(part))


def _is_finished(estimator: Any, fitted: list[Any]) -> bool:
    return any(part is estimator or part is _last_step(estimator) for part in fitted)


def _needs_numbered_classes(model: Any) -> bool:
    return any(is_instance(part, "xgboost.XGBClassifier") for _, part in _parts(model, ""))


def _last_step(estimator: Any) -> Any:
    return _last_step(estimator.steps[-1][1]) if getattr(estimator, "steps", None) else estimator


@contextlib.contextmanager
def _quiet() -> Iterator[None]:
    """Fits on a handful of picks warn about convergence and unseen categories at every step, to no purpose."""
    with warnings.catch_warnings():
        warnings.simplefilter("ignore", UserWarning)
        warnings.simplefilter("ignore", RuntimeWarning)
        yield


def _seeded(template: Any, setup: Setup) -> Any:
    """`template`, changed so that every open seed comes from the recipe, and encoders accept unseen categories."""
    for path, part in _parts(template, ""):
        if hasattr(part, "random_state") and not isinstance(part.random_state, int | np.integer):
            _set(part, random_state=derive_seed(setup.seed, "estimator", path))
        if isinstance(part, OneHotEncoder) and part.handle_unknown == "error":
            _set(part, handle_unknown="ignore")
        if isinstance(part, OrdinalEncoder) and part.handle_unknown == "error":
            _set(part, handle_unknown="use_encoded_value", unknown_value=-1)
        if hasattr(part, "steps") and getattr(part, "memory", None) is not None:
            _set(part, memory=None)  # a cache on disk could hand back a transformer fitted on other rows
        if setup.rules.repeatable_boosters and is_instance(part, "xgboost.XGBModel", "lightgbm.LGBMModel"):
            _make_repeatable(part)
    return template


def _make_repeatable(booster: Any) -> None:
    """Sums split over threads differ in their last bits, and LightGBM would choose its algorithm by timing both."""
    given, wanted = booster.get_params(), {"n_jobs": 1}
    if is_instance(booster, "lightgbm.LGBMModel"):
        wanted["deterministic"] = True
        wanted |= {} if given.get("force_col_wise") else {"force_row_wise": True}
        wanted |= {} if given.keys() & {"verbose", "verbosity"} else {"verbose": -1}
    booster.set_params(**wanted)


def _parts(value: Any, path: str, *, frozen: bool = False) -> Iterator[tuple[str, Any]]:
    if isinstance(value, list | tuple):
        for index, item in enumerate(value):
            yield from _parts(item, f"{path}/{index}", frozen=frozen)
    elif isinstance(value, dict):
        yield from _parts(list(value.values()), path, frozen=frozen)
    elif not isinstance(value, type) and (frozen or type(value).__name__ != "FrozenEstimator"):
        yield path, value
        for name, inner in (value.get_params(deep=False) if hasattr(value, "get_params") else {}).items():
            yield from _parts(inner, f"{path}/{name}", frozen=frozen)


def _set(part: Any, **values: Any) -> None:
    if hasattr(part, "set_params") and set(values) <= set(part.get_params(deep=False)):
        part.set_params(**values)
    elif hasattr(part, "split"):  # cross-validation splitters have no set_params
        vars(part).update(values)
