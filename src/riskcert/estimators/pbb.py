"""PAC-Bayes with Backprop (Pérez-Ortiz et al. 2021)."""

import math
from collections.abc import Mapping
from typing import Any

from sklearn.utils import Tags

from riskcert.data.task import Task
from riskcert.estimators.base import CertifiedClassifier
from riskcert.estimators.parameters import check_between, check_choice, check_whole
from riskcert.learners.neural.pbb import BackpropLearner, PriorMeans
from riskcert.learners.neural.pbb_training import OBJECTIVES, PosteriorTraining
from riskcert.methods.pac_bayes import SAMPLINGS, PacBayes, enough_row_draws
from riskcert.protocol.budget import Budget
from riskcert.protocol.method import Method

_PAPERS_PASSES = 5_000
# The fewest training steps: from a learnt prior there is little left to learn.
_STEPS_FROM_LEARNT, _STEPS_FROM_RANDOM = 50, 2_000


class PBBClassifier(CertifiedClassifier):
    """A network with Gaussian weights, certified for its error rate and its clamped cross-entropy.

    `predict` and `predict_proba` draw new weights for every row of every call. That is the classifier certified.

    Parameters
    ----------
    module, module_params, inputs, augment, device, threads : as for `TorchLearner`; only the prior is augmented
    delta : the probability that either claim is false, the error of sampling included
    prior_fraction : the share of rows that train the prior, and are not certified; 0 gives a random prior
    prior_sigma : the prior's standard deviation; "auto" is 0.1 (learnt) or 1 (random) over √(a unit's inputs)
    prior_epochs, prior_learning_rate, prior_optimiser : the prior's training, by "adam" or by "sgd" with `momentum`
    objective : "quadratic", "classic" or "lambda"
    loss_scale : training divides the cross-entropy by this; the paper uses 11.51, which favours a smaller KL
    epochs, batch_size, learning_rate, momentum : the posterior's training, by stochastic gradient descent
    sampling : "per_row" draws weights for each row; "per_pass" draws them for each pass over all rows, as in the paper
    draws : the least number of independent draws; "auto" is 50,000 rows (at most 100 n) or 5,000 passes
    grid_size : how many recipes are being tried in all; each gets an equal share of δ
    random_state : the seed of the split and of training. It does not fix the predictions.
    """

    def __init__(
        self,
        module: Any = "mlp",
        *,
        module_params: Mapping[str, Any] | None = None,
        inputs: str = "auto",
        delta: float = 0.01,
        prior_fraction: float = 0.5,
        prior_sigma: float | str = "auto",
        prior_epochs: int = 6,
        prior_learning_rate: float | str = "auto",
        prior_optimiser: str = "adam",
        augment: Any = "auto",
        objective: str = "quadratic",
        loss_scale: float = 1.0,
        epochs: int | str = "auto",
        batch_size: int = 250,
        learning_rate: float | str = "auto",
        momentum: float = 0.9,
        sampling: str = "per_row",
        draws: int | str = "auto",
        device: str = "auto",
        threads: int | None = None,
        grid_size: int = 1,
        random_state: int | None = 0,
    ) -> None:
        self.module = module
        self.module_params = module_params
        self.inputs = inputs
        self.delta = delta
        self.prior_fraction = prior_fraction
        self.prior_sigma = prior_sigma
        self.prior_epochs = prior_epochs
        self.prior_learning_rate = prior_learning_rate
        self.prior_optimiser = prior_optimiser
        self.augment = augment
        self.objective = objective
        self.loss_scale = loss_scale
        self.epochs = epochs
        self.batch_size = batch_size
        self.learning_rate = learning_rate
        self.momentum = momentum
        self.sampling = sampling
        self.draws = draws
        self.device = device
        self.threads = threads
        self.grid_size = grid_size
        self.random_state = random_state

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.non_deterministic = True
        return tags

    def resolve(self, task: Task, units: int) -> None:
        check_choice("sampling", self.sampling, SAMPLINGS)
        check_whole("batch_size", self.batch_size, 1)
        check_between("prior_fraction", self.prior_fraction, 0, 1)
        certified = math.ceil(units * (1 - self.prior_fraction))
        if self.draws == "auto":
            self.draws = _PAPERS_PASSES if self.sampling == "per_pass" else enough_row_draws(certified)
        if self.epochs == "auto":
            batches = math.ceil(certified / self.batch_size)
            self.epochs = math.ceil((_STEPS_FROM_LEARNT if self.prior_fraction else _STEPS_FROM_RANDOM) / batches)

    def method(self, task: Task, budget: Budget) -> Method:
        check_choice("objective", self.objective, OBJECTIVES)
        check_choice("sampling", self.sampling, SAMPLINGS)
        check_choice("prior_optimiser", self.prior_optimiser, ("adam", "sgd"))
        for name, least in (("prior_epochs", 0), ("epochs", 0), ("batch_size", 1), ("draws", 1)):
            check_whole(name, getattr(self, name), least)
        for name in ("prior_sigma", "prior_learning_rate", "learning_rate"):
            if getattr(self, name) != "auto":
                check_between(name, getattr(self, name), 1e-12, 1e6)
        check_between("loss_scale", self.loss_scale, 1e-6, 1e6)
        check_between("momentum", self.momentum, 0, 1)
        centre = PriorMeans(
            self.module, module_params=self.module_params, pretrain_epochs=self.prior_epochs, augment=self.augment,
            pretrain_learning_rate=self.prior_learning_rate, inputs=self.inputs, device=self.device,
            threads=self.threads,
        )  # fmt: skip
        if self.prior_optimiser == "sgd":
            centre.momentum, centre.batch_size = self.momentum, self.batch_size
        training = PosteriorTraining(
            self.objective, int(self.epochs), int(self.batch_size), self.learning_rate, self.momentum, self.loss_scale
        )
        return PacBayes(BackpropLearner(centre, self.prior_sigma, training), budget, self.sampling, int(self.draws))
