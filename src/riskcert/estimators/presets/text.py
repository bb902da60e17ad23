"""The learner names text and transformer."""

from riskcert.estimators.base import CertifiedEstimator
from riskcert.estimators.p2l import P2LClassifier, P2LRegressor
from riskcert.estimators.presets import Preset, Request
from riskcert.learners.neural.text import TextLearner
from riskcert.learners.neural.transformer import TransformerLearner
from riskcert.protocol.learner import Learner


def _certified(learner: Learner, request: Request) -> CertifiedEstimator:
    return P2LClassifier(learner) if request.task.is_classification else P2LRegressor(learner)


PRESETS: dict[str, Preset] = {
    "text": lambda request: _certified(TextLearner(), request),
    "transformer": lambda request: _certified(TransformerLearner(), request),
}
