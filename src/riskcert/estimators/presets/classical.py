"""Pick-to-Learn around scikit-learn's models and our kernel machines."""

from collections.abc import Callable
from typing import Any

from sklearn.ensemble import (
    ExtraTreesClassifier,
    ExtraTreesRegressor,
    HistGradientBoostingClassifier,
    HistGradientBoostingRegressor,
    RandomForestClassifier,
    RandomForestRegressor,
)
from sklearn.linear_model import LogisticRegression, Ridge
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from sklearn.svm import SVC, SVR
from sklearn.tree import DecisionTreeClassifier, DecisionTreeRegressor

from riskcert.estimators.base import CertifiedEstimator
from riskcert.estimators.p2l import P2LClassifier, P2LRegressor
from riskcert.estimators.presets import Preset, Request


def _around(classifier: Callable[[], Any], regressor: Callable[[], Any]) -> Preset:
    def build(request: Request) -> CertifiedEstimator:
        if request.task.is_classification:
            return P2LClassifier(make_pipeline(StandardScaler(), classifier()))
        return P2LRegressor(make_pipeline(StandardScaler(), regressor()))

    return build


PRESETS: dict[str, Preset] = {
    "auto": _around(ExtraTreesClassifier, ExtraTreesRegressor),
    "logistic": _around(lambda: LogisticRegression(C=100, max_iter=1000), Ridge),
    "svm": _around(lambda: SVC(C=100), SVR),
    "tree": _around(DecisionTreeClassifier, DecisionTreeRegressor),
    "forest": _around(RandomForestClassifier, RandomForestRegressor),
    "extra-trees": _around(ExtraTreesClassifier, ExtraTreesRegressor),
    "boosting": _around(HistGradientBoostingClassifier, HistGradientBoostingRegressor),
}
