"""PAC-Bayes with Backprop (Pérez-Ortiz et al. 2021)."""

import math
from collections.abc import Mapping
from typing import Any

from sklearn.utils import Tags

from riskcert.data.task import Task
from riskcert.estimators.base import CertifiedClassifier
from riskcert.learners.neural.pbb import OBJECTIVES, BackpropLearner, PosteriorTraining, PriorMeans
from riskcert.methods.method import Method
from riskcert.methods.pac_bayes import SAMPLINGS, PacBayes, enough_row_draws
from riskcert.protocol.budget import Budget
from riskcert.protocol.parameters import check_between, check_choice, check_whole

_PAPERS_PASSES = 5_000
# The fewest training steps: from a learnt prior there is little left to learn.
_STEPS_FROM_LEARNT, _STEPS_FROM_RANDOM = 50, 2_000


class PBBClassifier(CertifiedClassifier):
    """A network with Gaussian weights, certified for its error rate and its clamped cross-entropy.

    `predict` and `predict_proba` draw new weights for every row of every call. That is the classifier certified.

    Parameters
    ----------
    module : str or callable, default="mlp"
        A built-in network, or a function that builds yours, as for `TorchLearner`.
    module_params : mapping, optional
        Arguments for `module`.
    inputs : str, default="auto"
        As for `TorchLearner`.
    delta : float, default=0.01
        The probability that either claim is false, the error of sampling included.
    prior_fraction : float, default=0.5
        The share of rows that train the prior, and are not certified. 0 gives a random prior.
    prior_sigma : float or "auto", default="auto"
        The prior's standard deviation. "auto" is 0.1 (learnt) or 1 (random) over √(a unit's inputs).
    prior_epochs : int, default=6
    prior_learning_rate : float or "auto", default="auto"
    prior_optimiser : {"adam", "sgd"}, default="adam"
        The prior's training. "sgd" takes `momentum` and `batch_size`.
    augment : default="auto"
        As for `TorchLearner`. Only the prior is augmented.
    objective : {"quadratic", "classic", "lambda"}, default="quadratic"
    loss_scale : float, default=1.0
        Training divides the cross-entropy by this. The paper uses 11.51, which favours a smaller KL.
    epochs : int or "auto", default="auto"
    batch_size : int, default=250
    learning_rate : float or "auto", default="auto"
    momentum : float, default=0.9
        The posterior's training, by stochastic gradient descent.
    sampling : {"per_row", "per_pass"}, default="per_row"
        Draw weights for each row, or for each pass over all rows, as in the paper.
    draws : int or "auto", default="auto"
        The least number of independent draws. "auto" is 50,000 rows (at most 100 n) or 5,000 passes.
    device : str, default="auto"
    threads : int, optional
        As for `TorchLearner`.
    grid_size : int, default=1
        How many recipes are being tried in all. Each gets an equal share of δ.
    independent : bool, default=False
        The rows are independent draws as they stand, so copies count in full and no question is asked.
    random_state : int or None, default=0
        With the data's digest, it seeds the split. It seeds training too, but does not fix the predictions.

    Attributes
    ----------
    certificate_ : Certificate

    Raises
    ------
    RiskcertError
        From `fit`, for a parameter outside its domain.

    Examples
    --------
    >>> from sklearn.datasets import load_iris
    >>> X, y = load_iris(return_X_y=True)
    >>> model = PBBClassifier(module_params={"hidden_layer_sizes": (8,)}, epochs=2, draws=150).fit(X, y)
    >>> [claim.loss for claim in model.certificate_.claims]
    ['zero_one', 'cross_entropy']
    """

    draws: Any
    epochs: Any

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
        independent: bool = False,
        random_state: int | None = 0,
    ) -> None:
        self._keep_parameters(locals())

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
