"""How the paper's authors train their networks, where their public code differs from `TorchLearner.paper`."""

import copy
import math
from typing import Any, Self

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional

from riskcert.data.rows import Rows
from riskcert.learners.neural.learner import TorchLearner
from riskcert.learners.neural.predictor import TorchPredictor
from riskcert.learners.neural.training import Trainer
from riskcert.protocol.learner import Predictor, Setup
from riskcert.protocol.losses import LEAST_PROBABILITY
from riskcert.protocol.seeds import random_keys
from riskcert.workflows.reproduce.authors_cnn import authors_cnn

LARGEST_CROSS_ENTROPY = -math.log(LEAST_PROBABILITY)


def clipped_cross_entropy(logits: Tensor, targets: Tensor) -> Tensor:
    """A row past the clip gives no gradient, so the network does not bend to a pick that it is sure is wrong."""
    return functional.cross_entropy(logits, targets, reduction="none").clamp(max=LARGEST_CROSS_ENTROPY).mean()


class _UnshuffledTrainer(Trainer):
    def _epoch_order(self, count: int) -> Tensor:
        """The authors never shuffle, so a row keeps its place among the others, which their random split gave it."""
        return torch.from_numpy(np.argsort(random_keys(0, "places", np.arange(count)))).to(self.device)


class AuthorsLearner(TorchLearner):
    """Also shows its latest predictor, since Tables 2 and 7 test one from the middle of the run."""

    latest: Predictor | None = None

    @classmethod
    def of(cls, model: str, **settings: Any) -> Self:
        learner = cls.paper(model, **settings)
        return learner.set_params(module=authors_cnn, inputs="raw") if model == "cnn" else learner

    def start(self, setup: Setup) -> Predictor:
        """Pretraining takes all of its epochs, with no clip."""
        plain = copy.copy(self).set_params(patience=max(1, self.pretrain_epochs), training_loss=None)
        return TorchLearner.start(plain, setup)

    def update(self, setup: Setup, previous: Predictor, picked: Rows, added: int) -> Predictor:
        self.latest = super().update(setup, previous, picked, added)
        return self.latest

    def _trainer(self, predictor: TorchPredictor, rate: float | str) -> Trainer:
        return _UnshuffledTrainer(predictor, float(rate), int(self.batch_size), None, loss=self.training_loss)
