"""The rows that every entry of a comparison trains on and is tested on, and the ways to train an entry."""

import math
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from sklearn.base import is_classifier

from riskcert.bounds import stakes_for
from riskcert.data import inputs
from riskcert.data.layout import Layout
from riskcert.data.rows import take
from riskcert.errors import RiskcertError
from riskcert.estimators.base import CertifiedEstimator
from riskcert.methods.intake import TRAINING, Observations, observe
from riskcert.methods.sample import CHUNK_ROWS, set_aside
from riskcert.methods.scoring import NO_PICKS, Scorer
from riskcert.protocol.accountant import Accountant
from riskcert.protocol.claiming import Tallier
from riskcert.protocol.evidence import Forecast, HoldOut
from riskcert.protocol.goal import Criteria
from riskcert.protocol.learner import Predictor, Runtime, Setup
from riskcert.protocol.losses import Loss
from riskcert.protocol.metrics import Metric
from riskcert.protocol.sampling import PLAIN
from riskcert.protocol.seeds import random_keys
from riskcert.protocol.tally import Tally
from riskcert.workflows.grid import with_parameters
from riskcert.workflows.holdout import holdout_around

_WITH_PICKS = ("groups", "independent", "other_columns")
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
    limit: float | None = None  # for the model of all rows: its test loss, bounded as if on as many new rows


class Contest:
    """The training and test rows of a comparison, for an estimator that certifies in its own way.

    Its hold-out fits the whole estimator on some of the rows, and counts its errors on the rest.
    """

    def __init__(
        self,
        model: Any,
        X: Any,
        y: Any,
        groups: Any,
        test: Any,
        test_fraction: float,
        subgroups: Any = None,
        **sampling: Any,
    ) -> None:
        classification = is_classifier(model)
        inputs.check_same_order(X, y, subgroups, sampling)
        self.X = inputs.as_features(X)
        self.y = inputs.as_targets(y, self.X, classification=classification)
        self.subgroups = None if subgroups is None else _columns(subgroups, len(self.y))
        self.groups: np.ndarray | None = None
        layout = self._take_in(model, {**sampling, "groups": groups})
        # One seed for every entry, also where the model would draw a fresh one at each fit.
        self.model = with_parameters(model, {"random_state": self._resolved(model).random_state, "independent": True})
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
            self.subgroups = self.subgroups and {name: values[kept] for name, values in self.subgroups.items()}
        self.recipe = self._resolved(self.model)
        self.X = self.task.layout.conform(self.X)
        self.test_X = self.task.layout.conform(layout.conform(inputs.as_features(test[0])))
        self.test_y = inputs.as_targets(test[1], self.test_X, classification=classification)

    def _take_in(self, model: Any, sampling: dict[str, Any]) -> Layout:
        """Ask about the rows and drop copies once, before any test rows are set aside, so that every entry agrees."""
        sampling["independent"] = sampling.get("independent") or model.independent
        if any(value is not None for name, value in sampling.items() if name not in _WITH_PICKS):
            raise RiskcertError(
                "Weights, strata, a prevalence, a largest group size and a time have a theorem only for a hold-out, so "
                "there is nothing to compare it with. Use fit."
            )
        task = inputs.task_of(self.X, self.y, classification=is_classifier(model))
        data = observe(task, self.X, self.y, role=TRAINING, keep_places=model._selects_columns(), **sampling)
        self.X, self.groups = data.X, data.groups
        if data.copies is not None:
            sample = data.sample(0)
            kept = np.sort(sample.positions_of(sample.certified_units()))
            self.X, self.y = take(self.X, kept), self.y[kept]
            self.groups = None if self.groups is None else inputs.as_groups(self.groups[kept], len(kept))
            self.subgroups = self.subgroups and {name: values[kept] for name, values in self.subgroups.items()}
        return data.task.layout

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
        found = model.fit(self.X, self.y, groups=self.groups, subgroups=self.subgroups).certificate_
        if found.stop_reason == "interrupted":
            raise KeyboardInterrupt
        share = found.recipe["parameters"]["prior_fraction"]
        if share == "auto":
            share = round(len(np.unique(model.fitted_.kept.setup.prior.tags)) / self._units(), 1)
        return Result(
            test_loss=_loss_of(model, self.test_X, self.test_y), training_share=float(share),
            bound=found.bound, method=found.method, n=found.n, k=found.k,
            chosen_step=found.chosen_step, stop_reason=found.stop_reason,
        )  # fmt: skip

    def holdout(self, share: float) -> Result:
        """The learner trained on this share of the rows, and bounded on the rest with all of δ."""
        model = self._holdout(share)
        result = self.fitted(model)
        _check_trained(model.predictor_, model.fitted_.kept.setup)
        return replace(result, training_share=share, chosen_step=None, stop_reason=None)

    def _holdout(self, share: float) -> CertifiedEstimator:
        return holdout_around(with_parameters(self.model, {}), 1 - share)


class PickContest(Contest):
    """For Pick-to-Learn. Its hold-out is the learner's own training on prior rows, with the same claims."""

    def _holdout(self, share: float) -> CertifiedEstimator:
        validation = min(self.recipe.validation_fraction, share / 5)
        split = {"prior_fraction": share - validation, "validation_fraction": validation, "max_steps": 0}
        return with_parameters(self.model, split | {"shares": {"holdout": 1.0}, "bound": "auto", "also": ()})

    def uncertified(self) -> Result:
        """The learner trained on every row, but for any that it needs to stop early."""
        recipe: Any = self._resolved(with_parameters(self._holdout(0.5), {"by": None}))
        method = recipe.checked_method(self.task)
        sample = recipe._procedure(self.task).split(
            Observations(self.X, self.task.encode(self.y), self.task, self.groups)
        )
        runtime = method.runtime
        with runtime.session(runtime.environment()):
            sample = sample.prepared(runtime)
            everything = sample.setup.prior + sample.rows(sample.certified_units())
            setup = replace(sample.setup, prior=everything.in_tag_order())
            criteria = method.criteria(setup)
            losses = self._test_losses(runtime, _check_trained(runtime.start(setup), setup), criteria)
        loss = criteria.steering.loss
        mean = _with_unknown(float(losses.sum()), len(losses), len(self.test_y), loss)
        return Result(
            test_loss=math.sqrt(mean) if loss.scale.root else mean,
            training_share=1.0,
            limit=self._limit(losses, criteria.steering),
        )

    def _test_losses(self, runtime: Runtime, predictor: Predictor, criteria: Criteria) -> np.ndarray:
        """The loss of each test row whose class is known."""
        scorer = Scorer(predictor, criteria.decision, Tallier((criteria.steering,), PLAIN), NO_PICKS)
        loss = criteria.steering.loss
        known = _known_rows(self.test_y, self.task.classes)
        parts = [
            loss.function(scorer.outputs(runtime.prepare(take(self.test_X, rows))), self.task.encode(self.test_y[rows]))
            for rows in np.array_split(known, math.ceil(len(known) / CHUNK_ROWS))
        ]
        return np.concatenate(parts).astype(np.float64)

    def _limit(self, losses: np.ndarray, steering: Metric) -> float | None:
        """The hold-out bound if as many new rows as there are training rows had these test losses."""
        if not steering.steers or steering.loss.sigma is not None or self.groups is not None:
            return None
        n, scale = len(self.y), steering.loss.scale
        scaled = np.ones(len(self.test_y))
        scaled[: len(losses)] = np.sort((losses - scale.offset) / scale.width).clip(0, 1)
        imagined, forecast = scaled[((np.arange(n) + 0.5) * len(scaled) / n).astype(np.intp)], Forecast()
        tally = Tally.of_errors(int(np.count_nonzero(imagined)), n)
        if not steering.is_binary:
            tally = Tally.of_losses(imagined, bounded=True)
            forecast = Forecast(holdout_stakes=stakes_for(n=n, k=0, losses=scaled, delta=steering.budget.delta))
        return Accountant(n, {"holdout": 1.0}, forecast=forecast).claim(steering, tally, HoldOut()).bound


def _columns(table: Any, rows: int) -> dict[Any, np.ndarray]:
    names = table.columns if hasattr(table, "columns") else table
    columns = {name: inputs.as_array(table[name]) for name in names}
    if any(len(values) != rows for values in columns.values()):
        raise RiskcertError(f"Each column of subgroups must have one value for each of the {rows:,} rows.")
    return columns


def _check_trained(predictor: Predictor, setup: Setup) -> Predictor:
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
