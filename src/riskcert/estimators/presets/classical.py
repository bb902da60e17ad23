"""Pick-to-Learn around scikit-learn's models and our kernel machines."""

from collections.abc import Callable
from typing import Any

from riskcert.estimators.base import CertifiedEstimator
from riskcert.estimators.defaults import default_estimator
from riskcert.estimators.p2l import pick_to_learn
from riskcert.estimators.presets import Preset, Request
from riskcert.learners.kernel import ImageKernelLearner, KernelLearner
from riskcert.learners.recipes import construct
from riskcert.learners.table_encoder import TableEncoder


def _auto(request: Request) -> CertifiedEstimator:
    return pick_to_learn(ImageKernelLearner() if request.images else default_estimator(request.task), request.task)


def _scikit(name: str, **parameters: Any) -> Any:
    """Named rather than imported, so that a run pays for the import of its own model alone."""
    return construct(f"sklearn.{name}", parameters)


def _encoded(model: Callable[[Request], Any], *, standardize: bool = False) -> Preset:
    def build(request: Request) -> CertifiedEstimator:
        steps = [("encode", TableEncoder(standardize=standardize)), ("model", model(request))]
        return pick_to_learn(_scikit("pipeline.Pipeline", steps=steps), request.task)

    return build


def _trees(family: str, **parameters: Any) -> Preset:
    def model(request: Request) -> Any:
        return _scikit(family + ("Classifier" if request.task.is_classification else "Regressor"), **parameters)

    return _encoded(model)


def _linear(request: Request) -> Any:
    if request.task.is_classification:
        return _scikit("linear_model.LogisticRegression", C=10.0, max_iter=1000)
    return _scikit("linear_model.Ridge")


def _svm(request: Request) -> Any:
    if request.task.is_classification:
        return _scikit("svm.SVC", C=10.0)
    # SVR's C and epsilon are in the target's units.
    regressor, scaler = _scikit("svm.SVR", C=10.0), _scikit("preprocessing.StandardScaler")
    return _scikit("compose.TransformedTargetRegressor", regressor=regressor, transformer=scaler)


PRESETS: dict[str, Preset] = {
    "auto": _auto,
    "kernel": lambda request: pick_to_learn(KernelLearner(), request.task),
    "image-kernel": lambda request: pick_to_learn(ImageKernelLearner(), request.task),
    "logistic": _encoded(_linear, standardize=True),
    # Pixels share one scale, and standardizing would blow up the noise of those that are nearly always blank.
    "svm": lambda request: _encoded(_svm, standardize=not request.images)(request),
    "tree": _trees("tree.DecisionTree"),
    "forest": _trees("ensemble.RandomForest"),
    "extra-trees": _trees("ensemble.ExtraTrees"),
    # With scikit-learn's 20 rows to a leaf, the first 40 picks would teach nothing.
    "boosting": _trees(
        "ensemble.HistGradientBoosting", min_samples_leaf=2, l2_regularization=1.0, early_stopping=False
    ),
}
