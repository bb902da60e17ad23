"""Which of a certificate's claims can be watched, and the losses that a batch gives each of them."""

import copy
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np

from riskcert.estimators.base import CertifiedEstimator
from riskcert.estimators.finished import Finished
from riskcert.learners import recipes
from riskcert.methods.fixed import GoalMethod
from riskcert.methods.sample import Chunk
from riskcert.protocol.budget import Budget
from riskcert.protocol.claim import Claim
from riskcert.protocol.learner import Outputs
from riskcert.protocol.losses import CLASSIFICATION_LOSSES, classification_loss
from riskcert.protocol.metrics import Metric


@dataclass(frozen=True)
class Watch:
    claim: Claim
    metrics: tuple[Metric, ...]  # one; or, for the balanced error, one for each class

    @property
    def limit(self) -> float:
        """On the mean of `losses`. A majority vote's claim is twice the limit that it records."""
        return self.claim.value * (self.claim.scale.width / self.metrics[0].scale.width)

    def losses(self, outputs: Outputs, rows: Chunk, groups: np.ndarray | None) -> list[np.ndarray]:
        """For each metric, the loss of each row that meets its condition, or of each group."""
        if groups is not None:
            return [
                np.bincount(groups, one.losses(rows.results(outputs))) / np.bincount(groups) for one in self.metrics
            ]
        return [
            one.losses(rows.results(outputs)).astype(float)[one.counted(rows.results(outputs))] for one in self.metrics
        ]

    def measured(self, mean_loss: float) -> float:
        return self.metrics[0].scale.plain(mean_loss)


def watches_of(model: CertifiedEstimator) -> tuple[list[Watch], list[tuple[Claim, str]]]:
    """The claims that can be watched, and the others with the reason."""
    claims, known = model.certificate_.claims, dict[str, list[Metric]]()
    recorded = model.certificate_.rules.named_metrics  # format 1 named a class in the words alone
    for one in _estimands(model):
        known.setdefault(_key(one.words, one.scale.flipped, one.where if recorded else {}), []).append(one)
    watches, unwatched = [], []
    for claim in claims:
        own = known.get(_key(claim.quantity, claim.scale.flipped, claim.where if recorded else {}), [])
        watch = Watch(claim, tuple(part for one in own[:1] for part in one.parts or [one]))
        del own[:1]
        if reason := _why_not(watch, claims[0].predictor):
            unwatched.append((claim, reason))
        else:
            watches.append(watch)
    return watches, unwatched


def as_rows_of_equal_classes(tallies: list[list[float]]) -> tuple[np.ndarray, np.ndarray]:
    """Losses and counts for the balanced error, from each class's errors and rows.

    With m rows in the rarest class, each class counts as m rows at its own rate. By Jensen's inequality a class with
    more rows wins no more on average than m rows would, and by the inequality of the means, classes with unequal rates
    win no more than equal ones with the same mean. So the bet is fair whenever the balanced error is within its limit.
    """
    errors, rows = np.array(tallies).T
    rate = float(np.mean(errors / rows))
    return np.array([0.0, 1.0]), np.array([1 - rate, rate]) * rows.min() * len(rows)


def _estimands(model: CertifiedEstimator) -> tuple[Metric, ...]:
    if isinstance(model, Finished):
        return model.criteria_.metrics
    # A fitted estimator keeps its parameters as they were given; the recipe has what "auto" came to.
    certificate, resolved = model.certificate_, copy.copy(model)
    for name, described in certificate.recipe["parameters"].items():
        if not recipes.needs_code(described) and (name != "estimator" or getattr(model, name) is None):
            setattr(resolved, name, recipes.build(described))
    method = resolved._procedure(certificate.task, certificate.recipe).method
    if isinstance(method, GoalMethod):
        return method.criteria(model.fitted_.kept.setup).metrics
    plain = map(classification_loss, CLASSIFICATION_LOSSES if certificate.task.is_classification else ())
    return tuple(Metric.of(loss, Budget.of(certificate.delta)) for loss in (model.fitted_.loss, *plain))


def _key(words: str, flipped: bool, where: Mapping[str, Any]) -> str:
    return repr((words, flipped, sorted((str(name), value) for name, value in where.items())))


def _why_not(watch: Watch, shipped: str) -> str | None:
    if watch.claim.metric == "auc":
        return "it is a mean over pairs of rows, and the monitor bets on one row at a time"
    if watch.claim.predictor != shipped:
        return f"predict uses {shipped}"
    if not watch.metrics:
        return "a labelled row and the model's prediction do not give its loss"
    loss = watch.metrics[0].loss
    if loss.sigma is not None and loss.is_custom:
        return "the loss has no declared range, and a bet needs its lower end"
    if loss.sigma is None and watch.limit >= 1:
        return "its limit is the worst possible value, so it cannot stop holding"
    return None
