"""Turns new rows into tables of results, for each kind of certificate, by the code that took in the certified rows."""

import copy
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import cached_property, partial
from typing import Any

import numpy as np

from riskcert.data import inputs
from riskcert.data.digest import digest_data
from riskcert.data.examples import Examples
from riskcert.data.passes import mapped
from riskcert.data.results import AGAINST, Outputs, Results
from riskcert.data.row_hashes import row_hashes
from riskcert.data.rows import Rows, take
from riskcert.data.spill import in_batches
from riskcert.errors import RiskcertError
from riskcert.estimators import designs, side_data
from riskcert.estimators.finished import Finished
from riskcert.estimators.finished_recipe import PREDICTIONS, given_answers
from riskcert.estimators.serving import ServedModel
from riskcert.io.archive import Archive
from riskcert.io.archive.loading import restored
from riskcert.learners import recipes
from riskcert.methods.fixed import GoalMethod
from riskcert.methods.intake import FEATURES, RESULTS, Observations, observe_batch
from riskcert.methods.issuing import model_of
from riskcert.methods.pick_to_learn.designs import violation_metric
from riskcert.methods.seen_rows import SeenRows
from riskcert.models.columns import is_frame
from riskcert.models.scoring import BATCH_ROWS, shuffled
from riskcert.protocol.certificate import Certificate
from riskcert.protocol.definitions import UNFUNDED
from riskcert.protocol.learner import Setup
from riskcert.protocol.losses import CLASSIFICATION_LOSSES, classification_loss
from riskcert.protocol.metrics import Metric
from riskcert.workflows.monitoring.identity import NO_CHANCE, Ledger, chances
from riskcert.workflows.value_tables import ValueRequest
from riskcert.workflows.values import observe_values

_UNLIKELY = 0.1  # a match that chance gives less often is shown as a growing log. No bet depends on this


@dataclass(frozen=True, eq=False)
class Batch:
    data: Observations
    outputs: Callable[[np.ndarray], Sequence[Outputs]]  # of the rows at these positions, for each model
    digest: Callable[[np.ndarray], str] | None = None  # of those rows, where `data` is not what a certificate's covers

    @cached_property
    def hashes(self) -> np.ndarray:
        return row_hashes(self.data.X, self.data.y, [own for name, own in self.data.side.items() if name != AGAINST])

    @cached_property
    def unit_of(self) -> np.ndarray:
        """Each row's independent draw, which is its group if there are groups."""
        return np.arange(len(self.data.y)) if self.data.groups is None else self.data.groups

    @cached_property
    def units(self) -> np.ndarray:
        """A hash for each unit."""
        sums = np.zeros(self.unit_of.max() + 1, np.uint64)
        np.add.at(sums, self.unit_of, self.hashes)
        return sums

    @cached_property
    def order(self) -> np.ndarray:
        """A shuffle that the rows' values alone fix, so that a row's neighbours tell a model nothing of its label."""
        order = np.argsort(self.hashes)
        return np.asarray(order[shuffled(self.hashes[order, None].view(np.uint8), self.data.y[order])])

    def begins_with(self, certificate: Certificate) -> bool:
        """Whether its first rows are the certified ones, in their order."""
        data, first = self.data, np.arange(min(certificate.rows, len(self.data.y)))
        if len(first) < certificate.rows or self.digest:
            return self.digest is not None and self.digest(first) == certificate.data_digest
        groups, stacked = None if data.groups is None else data.groups[first], data.rules.stacked_digest
        return digest_data(take(data.X, first), data.y[first], groups, stacked=stacked) == certificate.data_digest

    def new_rows(self, ledger: Ledger, certificate: Certificate) -> list[np.ndarray]:
        """A mask of the rows that have not come before. A group that has come before is left out whole.

        Where chance could explain a match, there is a mask for each possibility, and the likelier is first.
        """
        old, chance = ledger.last_batch_in(self.hashes)
        if not old.any() and self.begins_with(certificate):
            old = np.arange(len(old)) < certificate.rows
            chance = 0.0 if old.all() else chances(self.units[np.unique(self.unit_of[old])])[1]
        new = np.bincount(self.unit_of, old) == 0
        new[new] = ~ledger.recent_in(self.units[new])
        ledger.check_new(self.units, self.units[new])
        readings = [new[self.unit_of], new[self.unit_of] | old][: 1 + (old.any() and chance > NO_CHANCE)]
        return readings if chance <= _UNLIKELY else readings[::-1]

    def without_copies(self, new: np.ndarray) -> np.ndarray:
        """One row at random stands for its copies, unless an old row does. Copies within its group count too."""
        if (copies := self.data.copies) is None:
            return new
        order = self.order[np.argsort(new[self.order], kind="stable")]
        chosen = order[np.unique(copies[order], return_index=True)[1]]
        return np.asarray(new & (self.unit_of == self.unit_of[chosen[copies]]))

    def tables(self, readings: list[np.ndarray]) -> list[list[Results]]:
        """For each mask of rows, each model's results. A row is scored once."""
        data, order = self.data, self.order[np.any(readings, axis=0)[self.order]]
        outputs, found = self.outputs(order), []
        for mask in readings:
            at, starts = np.flatnonzero(mask[order]), None
            if data.groups is not None:
                at = at[np.argsort(data.groups[order[at]], kind="stable")]
                starts = np.unique(data.groups[order[at]], return_index=True)[1]
            side = {name: column[order[at]] for name, column in data.side.items()}
            found.append([Results(data.y[order[at]], one.take(at), side, starts) for one in outputs])
        return found


@dataclass(frozen=True, eq=False)
class Subject:
    """What a certificate is about."""

    model: Any
    certificate: Certificate
    metrics: Sequence[Sequence[Metric]]  # for each table of results
    batch: Callable[..., Batch]  # takes X, y, and the other columns by their keywords
    seen: SeenRows | None = None


def subject_of(model: Any) -> Subject:
    if isinstance(model, designs.Design):
        metric = violation_metric(model.certificate.recipe["class"] == designs.REGION, UNFUNDED)
        return Subject(model, model.certificate, [[metric]], partial(_batch_of_examples, model))
    if isinstance(model, Certificate) and model.is_about_values:
        none = Rows(*[np.empty(0)] * 4)
        setup = Setup(model.task, 0, model.rows, none, none, model.rules, sampling=model.sampling)
        goals = ValueRequest.of(model.recipe["parameters"]).goals
        return Subject(
            model, model, [goal.criteria(setup, UNFUNDED).metrics for goal in goals], partial(_batch_of_values, model)
        )
    if (
        isinstance(model, Certificate)
        and (model_of(model.recipe) or {}).get("parameters", {}).get("kind") == PREDICTIONS
    ):
        model = restored(Archive(model))
    if not isinstance(model, ServedModel) or not hasattr(model, "certificate_"):
        raise RiskcertError(
            "Only a certified model can be watched. Pass what fit, certify, pick_to_learn, pick_region or load "
            "returns, or a certificate of predictions or values."
        )
    metrics = model.criteria_.metrics if isinstance(model, Finished) else _metrics_of_trained(model)
    batch = partial(_batch_of_rows, model, any(metric.loss.needs_probabilities for metric in metrics))
    return Subject(model, model.certificate_, [metrics], batch, model.fitted_.seen)


def _metrics_of_trained(model: Any) -> Sequence[Metric]:
    # A fitted estimator keeps its parameters as they were given; the recipe has what "auto" came to.
    certificate, resolved = model.certificate_, copy.copy(model)
    for name, described in certificate.recipe["parameters"].items():
        if not recipes.needs_code(described) and (name != "estimator" or getattr(model, name) is None):
            setattr(resolved, name, recipes.build(described))
    if isinstance(method := resolved.checked_method(certificate.task), GoalMethod):
        return method.criteria(model.fitted_.kept.setup).metrics
    named = {claim.loss for claim in certificate.claims}.intersection(CLASSIFICATION_LOSSES)
    plain = (model.fitted_.loss, *map(classification_loss, sorted(named)))
    return [Metric.of(loss, UNFUNDED) for loss in plain]


def _batch_of_rows(model: Any, soft: bool, X: Any, y: Any, against: Any = None, **columns: Any) -> Batch:
    inputs.check_same_order(X, y, columns, columns.get("subgroups"), vars(side_data.as_old_model(against)))
    certificate, served = model.certificate_, model._served(X)
    if is_column := isinstance(model, Finished) and model.predictor_.record.kind == PREDICTIONS:
        # An older certificate does not record that its scores lay between 0 and 1, but its claims can show it.
        meaning, curves = model.predictor_.record.meaning, (one.details.get("curve") for one in certificate.claims)
        shown = soft or any(curve and curve[0][0] >= 0 and curve[-1][0] <= 1 for curve in curves)
        meaning = replace(meaning, bounded=meaning.bounded or (shown and meaning.score_kind == "probabilities"))
        meaning.check(given_answers(X, meaning))
    y = inputs.as_targets(y, served, classification=certificate.task.is_classification)
    data = observe_batch(certificate, served, y, role=RESULTS if is_column else FEATURES, **columns)

    def outputs(at: np.ndarray) -> list[Outputs]:
        if is_column:
            return [model._outputs(X).take(at)]
        rows = model.rows_for_model(X) if isinstance(model, Finished) else served
        batches, count = in_batches(rows, at, BATCH_ROWS), -(-len(at) // BATCH_ROWS)
        return [Outputs.joined(list(mapped(partial(model._outputs, scored=soft), batches, count, "Predicting")))]

    return Batch(side_data.with_old_model(data, X if is_frame(X) else served, against), outputs)


def _batch_of_values(certificate: Certificate, X: Any, y: Any, **columns: Any) -> Batch:
    if y is not None:
        raise RiskcertError("The certificate is about values, so a batch has no labels. Pass the values alone.")
    data = observe_values(certificate, X, **columns)
    models = range(len(certificate.recipe["parameters"]["names"]))
    return Batch(data, lambda at: [Outputs(data.X[at, column]) for column in models])


def _batch_of_examples(design: designs.Design, X: Any, y: Any, **columns: Any) -> Batch:
    """Examples may be any objects, so they are told apart by their violations or scores."""
    if y is not None or columns.keys() - {"independent"}:
        raise RiskcertError("The certificate is about a design or a region. Pass the new examples alone.")
    examples, found = Examples(X), design.values(X)
    if not (columns.get("independent") or design.certificate.recipe["parameters"]["independent"]):
        examples.check_not_copied()
    data, violated = Observations(found[:, None], np.zeros(len(found)), design.certificate.task), found > design.level
    return Batch(data, lambda at: [Outputs(1.0 * violated[at])], lambda at: Examples(examples.take(at)).digest)
