"""The learner names text and transformer."""

from riskcert.estimators.p2l import pick_to_learn
from riskcert.estimators.presets import Preset
from riskcert.learners.neural.text import TextLearner
from riskcert.learners.neural.transformer import TransformerLearner

PRESETS: dict[str, Preset] = {
    "text": lambda request: pick_to_learn(TextLearner(), request.task),
    "transformer": lambda request: pick_to_learn(TransformerLearner(), request.task),
}
