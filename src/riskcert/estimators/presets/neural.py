"""The learner names mlp and cnn."""

from riskcert.estimators.base import CertifiedEstimator
from riskcert.estimators.p2l import P2LClassifier, P2LRegressor
from riskcert.estimators.presets import Preset, Request
from riskcert.learners.neural.learner import TorchLearner

# The paper's widths were chosen for 784 pixels. On a few dozen columns they are slower and no better.
TABLE_WIDTHS = (128, 128)


def _certified(learner: TorchLearner, request: Request) -> CertifiedEstimator:
    return P2LClassifier(learner) if request.task.is_classification else P2LRegressor(learner)


def _mlp(request: Request) -> CertifiedEstimator:
    params = {"hidden_layer_sizes": TABLE_WIDTHS} if len(request.task.layout.shape) == 1 else None
    return _certified(TorchLearner("mlp", module_params=params), request)


def _cnn(request: Request) -> CertifiedEstimator:
    return _certified(TorchLearner("cnn"), request)


PRESETS: dict[str, Preset] = {"mlp": _mlp, "cnn": _cnn}
