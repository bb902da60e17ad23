"""The rows that every entry of a comparison trains on and is tested on, and the ways to train an entry."""

import math
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from sklearn.base import is_classifier

from riskcert import bounds
from riskcert.data.rows import take
from riskcert.errors import RiskcertError
from riskcert.estimators import inputs
from riskcert.estimators.base import CertifiedEstimator
from riskcert.methods.pick_to_learn.method import PickToLearn
from riskcert.protocol.goal import Criteria
from riskcert.protocol.learner import Predictor, Runtime, Setup
from riskcert.protocol.losses import Loss
from riskcert.protocol.sample import CHUNK_ROWS, Sample, set_aside
from riskcert.protocol.scoring import Scorer
from riskcert.protocol.seeds import random_keys
from riskcert.workflows.grid import with_parameters

_NO_PICKS = np.empty(0, dtype=np.int64)
_STEP_ZERO = {"batches": [], "replayed": False, "at_end": False}
_FEWEST_TRAINING_UNITS = 5


@dataclass(frozen=True, kw_only=True)
class Result:
    """One trained model. `training_share` is the share of rows that it could train on freely."""

    test_loss: float
    training_share: float
    bound: float | None = None
    method: str | None = None
    n: int | None = None
    k: int | None = None
    chosen_step: int | None = None
    stop_reason: str | None = None


class Contest:
    """For a classifier with a way of its own to certify. Its hold-out fits it on some rows and counts on the rest."""

    def __init__(self, model: Any, X: Any, y: Any, groups: Any, test: Any, test_fraction: float) -> None:
        classification = is_classifier(model)
        self.X = inputs.as_features(X)
        self.y = inputs.as_targets(y, self.X, classification=classification)
        self.groups = inputs.as_groups(groups, len(self.y))
        # One seed for every entry, also where the model would draw a fresh one at each fit.
        self.model = with_parameters(model, {"random_state": self._resolved(model).random_state})
        self._resolved(self.model).checked_method(self.task)
        if test is None:
            aside = self._share_of_rows(test_fraction, "test")
            if not 0 < self._units(aside) <= self._units() - _FEWEST_TRAINING_UNITS:
                raise RiskcertError(
                    f"Setting {test_fraction:g} of {len(self.y)} rows aside leaves too few to test on or to train on. "
                    "Use more data, another test fraction, or a separate test set."
                )
            test, kept = self._rows(aside), ~aside
            self.X, self.y = self._rows(kept)
            self.groups = None if self.groups is None else inputs.as_groups(self.groups[kept], len(self.y))
        self.recipe = self._resolved(self.model)
        self.X = self.task.layout.conform(self.X)
        self.test_X = self.task.layout.conform(inputs.as_features(test[0]))
        self.test_y = inputs.as_targets(test[1], self.test_X, classification=classification)

    def _resolved(self, model: Any) -> Any:
        self.task = inputs.task_of(self.X, self.y, classification=is_classifier(model))
        return model.resolved(self.task, self.y, self._units())

    def _units(self, among: np.ndarray | slice = slice(None)) -> int:
        return len(self.y[among] if self.groups is None else np.unique(self.groups[among]))

    def _share_of_rows(self, share: float, purpose: str) -> np.ndarray:
        """Whether each row is in a seeded random share. A group goes whole."""
        keys = random_keys(self.model.random_state, purpose, np.arange(self._units()))
        chosen = np.zeros(len(keys), dtype=bool)
        chosen[np.argsort(keys)[: set_aside(len(keys), share)]] = True
        return chosen if self.groups is None else chosen[self.groups]

    def _rows(self, which: np.ndarray) -> tuple[Any, np.ndarray]:
        return take(self.X, np.flatnonzero(which)), self.y[which]

    def fitted(self, model: CertifiedEstimator) -> Result:
        """A certifying estimator, fitted as a user would fit it."""
        found = _fit(model, self.X, self.y, self.groups).certificate_
        return Result(
            test_loss=_loss_of(model, self.test_X, self.test_y),
            training_share=round(len(model.fitted_.kept.setup.prior) / found.rows, 2),
            bound=found.bound, method=found.method, n=found.n, k=found.k,
            chosen_step=found.chosen_step, stop_reason=found.stop_reason,
        )  # fmt: skip

    def holdout(self, share: float) -> Result:
        """The learner trained on this share of the rows, and bounded on the rest with all of δ."""
        if (
            self.groups is not None
            or not self.task.is_classification
            or getattr(self.model, "loss", "zero_one") != "zero_one"
        ):
            raise RiskcertError("This hold-out counts wrong rows, so it takes neither groups nor another loss.")
        training = self._share_of_rows(share, "split")
        model, (X, y) = _fit(with_parameters(self.model, {}), *self._rows(training), None), self._rows(~training)
        errors = int(np.count_nonzero(model.predict(X) != y))
        bound = bounds.holdout(n=len(y), errors=errors, delta=self.model.delta / self.model.grid_size)
        loss = _loss_of(model, self.test_X, self.test_y)
        return Result(test_loss=loss, training_share=share, bound=bound, method="holdout", n=len(y), k=0)


class PickContest(Contest):
    """For Pick-to-Learn. Its hold-out is the learner's own training on prior rows, with no picks."""

    _prepared: Any = None

    def holdout(self, share: float) -> Result:
        method, sample = self._split(share)
        with method.runtime.session(method.runtime.environment()):
            sample = self._prepare(sample, method.runtime)
            predictor = _trained(method, sample.setup)
            claim = method.measure(sample, predictor, _NO_PICKS, _STEP_ZERO)[0]
            loss = self._test_loss(method.runtime, predictor, method.criteria(sample.setup))
        return Result(test_loss=loss, training_share=share, bound=claim.bound, method=claim.method, n=claim.n, k=0)

    def uncertified(self) -> Result:
        """The learner trained on every row, but for any that it needs to stop early."""
        method, sample = self._split(0.5)
        with method.runtime.session(method.runtime.environment()):
            sample = self._prepare(sample, method.runtime)
            everything = sample.setup.prior + sample.rows(sample.certified_units())
            setup = replace(sample.setup, prior=everything.in_tag_order())
            loss = self._test_loss(method.runtime, _trained(method, setup), method.criteria(setup))
        return Result(test_loss=loss, training_share=1.0)

    def _split(self, share: float) -> tuple[PickToLearn, Sample]:
        validation = min(self.recipe.validation_fraction, share / 5)
        split = {"prior_fraction": share - validation, "validation_fraction": validation, "max_steps": 0}
        pricing = {"shares": {"holdout": 1.0}, "bound": "auto", "also": ()}
        recipe: Any = with_parameters(self.recipe, split | pricing)
        return recipe.checked_method(self.task), recipe.split(self.X, self.task.encode(self.y), self.task, self.groups)

    def _prepare(self, sample: Sample, runtime: Runtime) -> Sample:
        """The learner's fixed map does not depend on the split, so it is applied once."""
        if self._prepared is None:
            self._prepared = sample.prepared(runtime).X
        return sample.with_features(self._prepared)

    def _test_loss(self, runtime: Runtime, predictor: Predictor, criteria: Criteria) -> float:
        scorer, loss = Scorer(predictor, criteria.decision, (criteria.steering,), _NO_PICKS), criteria.steering.loss
        known, total = _known_rows(self.test_y, self.task.classes), 0.0
        for start in range(0, len(known), CHUNK_ROWS):
            rows = known[start : start + CHUNK_ROWS]
            outputs = scorer.outputs(runtime.prepare(take(self.test_X, rows)))
            total += float(np.sum(loss.function(outputs, self.task.encode(self.test_y[rows]))))
        mean = _with_unknown(total, len(known), len(self.test_y), loss)
        return math.sqrt(mean) if loss.scale.root else mean


def _fit(model: Any, X: Any, y: np.ndarray, groups: np.ndarray | None) -> Any:
    if model.fit(X, y, groups=groups).certificate_.stop_reason == "interrupted":
        raise KeyboardInterrupt
    return model


def _trained(method: PickToLearn, setup: Setup) -> Predictor:
    predictor = method.runtime.start(setup)
    if predictor.fallback:
        raise RiskcertError(f"The learner could not be trained on {len(setup.prior)} rows.")
    return predictor


def _loss_of(model: Any, X: Any, y: np.ndarray) -> float:
    known = _known_rows(y, model.certificate_.task.classes)
    if len(known) == len(y):
        return model.measured_loss(X, y)
    total = len(known) * model.measured_loss(take(X, known), y[known])
    return _with_unknown(total, len(known), len(y), model.fitted_.loss)


def _known_rows(y: np.ndarray, classes: tuple[Any, ...] | None) -> np.ndarray:
    if classes is None:
        return np.arange(len(y))
    seen = set(classes)
    known = np.flatnonzero([label in seen for label in y.tolist()])
    if not len(known):
        raise RiskcertError(f"No test label is one of the classes {list(classes[:20])}. Spell them as in the data.")
    return known


def _with_unknown(total: float, known: int, rows: int, loss: Loss) -> float:
    """The mean loss, where a row of a class that training never showed takes the largest."""
    return (total + (rows - known) * (loss.scale.offset + loss.scale.width)) / rows
