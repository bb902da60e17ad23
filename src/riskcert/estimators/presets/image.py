"""The learner name image."""

from riskcert.estimators.p2l import pick_to_learn
from riskcert.estimators.presets import Preset
from riskcert.learners.neural.image import ImageLearner

PRESETS: dict[str, Preset] = {"image": lambda request: pick_to_learn(ImageLearner(), request.task)}
