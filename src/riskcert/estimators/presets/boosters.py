"""Pick-to-Learn around XGBoost and LightGBM."""

import functools

from riskcert.estimators.base import CertifiedEstimator
from riskcert.estimators.p2l import pick_to_learn
from riskcert.estimators.presets import Preset, Request
from riskcert.learners.boosters import BoostedClassifier, BoostedRegressor


def _boosted(library: str, request: Request) -> CertifiedEstimator:
    model = BoostedClassifier if request.task.is_classification else BoostedRegressor
    return pick_to_learn(model(library), request.task)


PRESETS: dict[str, Preset] = {library: functools.partial(_boosted, library) for library in ("xgboost", "lightgbm")}
