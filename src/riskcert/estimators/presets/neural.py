"""The learner names mlp and cnn."""

from riskcert.estimators.base import CertifiedEstimator
from riskcert.estimators.p2l import pick_to_learn
from riskcert.estimators.presets import Preset, Request
from riskcert.learners.neural.learner import TorchLearner

# The paper's widths were chosen for 784 pixels. On a few dozen columns they are slower and no better.
TABLE_WIDTHS = (128, 128)


def _mlp(request: Request) -> CertifiedEstimator:
    params = {"hidden_layer_sizes": TABLE_WIDTHS} if len(request.task.layout.shape) == 1 else None
    return pick_to_learn(TorchLearner("mlp", module_params=params), request.task)


def _cnn(request: Request) -> CertifiedEstimator:
    return pick_to_learn(TorchLearner("cnn"), request.task)


PRESETS: dict[str, Preset] = {"mlp": _mlp, "cnn": _cnn}
