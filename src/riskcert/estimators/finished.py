"""What `certify` returns, and `load` gives back: a finished model that predicts as its certificate says."""

from collections.abc import Mapping
from dataclasses import replace
from typing import Any

import numpy as np
from sklearn.base import RegressorMixin
from sklearn.utils.metaestimators import available_if

from riskcert.data import inputs
from riskcert.data.columns import column_names
from riskcert.data.layout import Layout
from riskcert.data.results import Outputs
from riskcert.data.rows import take
from riskcert.estimators.finished_recipe import LEARNT, PREDICTIONS, FinishedPredictor, Settings, as_matrix
from riskcert.estimators.served_rows import as_trained, from_dicts
from riskcert.estimators.serving import ServedClassifier, ServedModel
from riskcert.learners.scikit import as_learner
from riskcert.methods.fingerprint import Fingerprint
from riskcert.methods.issuing import Shipped
from riskcert.methods.sample import KeptRows
from riskcert.methods.seen_rows import SeenRows
from riskcert.models.answers import Answers
from riskcert.models.calls import Call, Recorded
from riskcert.models.columns import is_frame
from riskcert.protocol.budget import Budget
from riskcert.protocol.certificate import Certificate
from riskcert.protocol.goal import Criteria
from riskcert.protocol.learner import Runtime, Setup


class Finished(ServedModel):
    _trains = False
    settings_: Settings
    criteria_: Criteria
    predictor_: FinishedPredictor

    @classmethod
    def of(
        cls,
        certificate: Certificate,
        settings: Settings,
        predictor: FinishedPredictor,
        kept: KeptRows,
        seen: SeenRows | None,
    ) -> "Finished":
        model: Any = FinishedClassifier() if certificate.task.is_classification else FinishedRegressor()
        budget = Budget.of(float(settings.delta)).one_of(int(settings.grid_size))
        model.settings_, model.criteria_ = settings, settings.goal(predictor.record.kind).criteria(kept.setup, budget)
        chosen = {name: value for claim in certificate.claims for name, value in claim.decision.items()}
        decision, loss = replace(model.criteria_.decision, **chosen), model.criteria_.steering.loss
        fingerprint = Fingerprint(predictor.arrays(), np.empty((0, 0)))
        return model.adopt(certificate, Shipped(Runtime(), predictor, decision, loss, kept, fingerprint, seen))

    def rows_for_model(self, X: Any) -> Any:
        """Rows in the container that was certified reach the model as they are. Others are first put into it."""
        layout = self.certificate_.task.layout
        if self.predictor_.record.kind == PREDICTIONS:
            return X
        X = self._features(X)
        given = Layout.of(X)
        if given.container != layout.container or (not layout.columns and given.shape != layout.shape):
            return layout.conform(X, type(self).__name__)
        names = [column.name for column in layout.columns]
        if not is_frame(X) or column_names(X) == names:
            return X
        X = X[[column_names(X)[at] for at in layout.positions_by_name(column_names(X))]]
        X.columns = names
        return X

    def table(self, X: Any, order: np.ndarray | None = None) -> Outputs:
        """The outputs for these rows, before any threshold. `order` is that of `models.scoring.score`."""
        return self.predictor_.outputs(self.rows_for_model(X), order=order)

    def _features(self, X: Any) -> Any:
        """What the data's digest covers: the rows, or else the predictions that stand in for them."""
        if self.predictor_.record.kind == PREDICTIONS:
            return as_matrix(self.table(X))
        if self.predictor_.record.kind == LEARNT:  # riskcert trained it, so it has rules for reading cells
            return inputs.as_features(as_trained(self.certificate_, X))
        return inputs.as_features(from_dicts(X, self.certificate_.task.layout))

    def _outputs(self, X: Any, *, scored: bool = False) -> Outputs:
        return self.fitted_.decision.applied(self.table(X))

    def _scores(self, X: Any) -> np.ndarray:
        return np.asarray(self.table(X).scores)

    def predict(self, X: Any) -> np.ndarray:
        """Labels or numbers. A classifier gives None, and a regressor NaN, where the model has no usable answer."""
        outputs, task = self._outputs(X), self.certificate_.task
        if not task.is_classification or (outputs.declined is None and not outputs.unanswered.any()):
            return task.decode(outputs.prediction)
        silent = outputs.unanswered if outputs.declined is None else outputs.unanswered | outputs.declined
        return np.where(silent, None, task.decode(outputs.prediction))  # type: ignore[call-overload]


class FinishedClassifier(ServedClassifier, Finished):
    """What `certify` returns for a classifier, with `certificate_`, `predict` and `score`."""

    predict = Finished.predict

    def score(self, X: Any, y: Any, sample_weight: Any = None) -> float:
        """The share of rows that are predicted rightly. A row that is declined or has no answer is not one of them."""
        return float(np.average(self.predict(X) == np.ravel(y), weights=sample_weight))

    @available_if(lambda self: self.settings_.sets is not None)
    def predict_set(self, X: Any) -> np.ndarray:
        """Whether each of `classes_` is in each row's certified prediction set."""
        return np.asarray(self._outputs(X).members)


class FinishedRegressor(RegressorMixin, Finished):
    """What `certify` returns for a regressor, with `certificate_`, `predict` and `score`."""

    @available_if(lambda self: self.settings_.interval is not None)
    def predict_interval(self, X: Any) -> np.ndarray:
        """The lower and the upper limit of each row's certified interval, both included."""
        return self.fitted_.decision.intervals(self._outputs(X))


class LearntCall(Call):
    """A model that one of riskcert's learners trained on every labelled row, restored from its weights."""

    kind = LEARNT

    def __init__(
        self, learner: Any, setup: Setup, weights: Mapping[str, np.ndarray], environment: Mapping[str, Any]
    ) -> None:
        self.learner, self.task, self.environment = as_learner(learner), setup.task, environment
        self.described, self.weights = learner, weights
        with self.learner.session(environment):
            super().__init__(self.learner.restore(setup, setup.prior, {}, dict(weights)))
        self.exact = self.model.exact
        scores = "probabilities" if self.model.probabilistic else None
        self.recorded = Recorded(None, setup.task.classes, "labels", scores, is_default=False)

    def answer(self, rows: Any) -> Answers:
        with self.learner.session(self.environment):
            prepared = self.learner.prepare(take(self.task.layout.conform(rows), np.arange(rows.shape[0])))
            outputs = self.model.outputs(prepared)
            scores = self.model.scores(prepared) if self.model.probabilistic else None
        return Answers.of(self.task.decode(outputs.prediction), scores)
