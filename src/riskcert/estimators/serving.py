"""What a certified estimator does once it is fitted or loaded: it predicts as the certified predictor does."""

import contextlib
from collections.abc import Iterator
from typing import Any, Self

import numpy as np
from sklearn.base import BaseEstimator, ClassifierMixin
from sklearn.utils.metaestimators import available_if
from sklearn.utils.validation import check_is_fitted

from riskcert.data import inputs
from riskcert.data.rows import count_rows, take
from riskcert.estimators.served_rows import as_trained
from riskcert.methods.issuing import Shipped
from riskcert.methods.sample import CHUNK_ROWS
from riskcert.methods.scoring import decided_outputs
from riskcert.protocol.certificate import Certificate
from riskcert.protocol.learner import Outputs, Predictor, Runtime


class ServedModel(BaseEstimator):
    _trains = True  # a finished model's cells reach it as they are, where a trained one has rules for reading them

    def _served(self, X: Any) -> Any:
        """New rows, with their cells read as the certified rows were."""
        return as_trained(self.certificate_, X) if self._trains else self._features(X)

    def _features(self, X: Any) -> Any:
        return inputs.as_features(X)

    def adopt(self, certificate: Certificate, fitted: Shipped) -> Self:
        """Become the fitted estimator with this certificate and predictor."""
        self.certificate_, self.fitted_ = certificate, fitted
        self.compression_indices_ = np.array(certificate.picks, dtype=np.int64)
        self.history_ = list(certificate.history)
        task = certificate.task
        self.__dict__.pop("feature_names_in_", None)
        if task.layout.shape:
            self.n_features_in_ = task.layout.shape[0]
        if task.layout.columns and all(isinstance(column.name, str) for column in task.layout.columns):
            self.feature_names_in_ = np.array([column.name for column in task.layout.columns], dtype=object)
        if task.is_classification:
            self.classes_ = task.labels
        return self

    @property
    def predictor_(self) -> Predictor:
        """What `predict` runs, before its clipping or threshold. A scikit-learn estimator's fit is its `model`."""
        return self.fitted_.predictor

    def predict(self, X: Any) -> np.ndarray:
        """The certified predictor's predictions, at its threshold if it has one.

        Parameters
        ----------
        X : array, sparse matrix, data frame, dict (one row) or list of dicts
            Columns are matched by name where both sides have names. Cells are read as those of a file would be.

        Returns
        -------
        ndarray of shape (rows,)
            Labels or numbers. A model that abstains gives objects, with None where it declines.

        Raises
        ------
        RiskcertError
            If X lacks a column, or has another shape.

        Examples
        --------
        >>> from sklearn.datasets import load_iris
        >>> from sklearn.linear_model import RidgeClassifier
        >>> from riskcert import P2LClassifier
        >>> X, y = load_iris(return_X_y=True)
        >>> P2LClassifier(RidgeClassifier()).fit(X, y).predict(X[:2]).tolist()
        [0, 0]
        """
        outputs = self._outputs(X)
        labels = self.certificate_.task.decode(outputs.prediction)
        return labels if outputs.declined is None else np.where(outputs.declined, None, labels)  # type: ignore[call-overload]

    def measured_loss(self, X: Any, y: Any) -> float:
        """The estimator's `loss`, unclipped, on other rows such as a test set. It is an estimate, not a bound.

        Parameters
        ----------
        X, y : as for `fit`

        Returns
        -------
        float

        Examples
        --------
        >>> from sklearn.datasets import load_iris
        >>> from sklearn.linear_model import RidgeClassifier
        >>> from riskcert import P2LClassifier
        >>> X, y = load_iris(return_X_y=True)
        >>> P2LClassifier(RidgeClassifier()).fit(X, y).measured_loss(X[:2], y[:2])
        0.0
        """
        task, loss = self.certificate_.task, self.fitted_.loss
        X = self._served(X)
        y = task.encode(inputs.as_targets(y, X, classification=task.is_classification))
        outputs = self._outputs(X, scored=loss.needs_probabilities)
        losses = np.asarray(loss.function(outputs, y))
        mean = float(np.mean(losses if outputs.declined is None else losses[~outputs.declined]))
        return mean**0.5 if loss.scale.root else mean

    def _outputs(self, X: Any, *, scored: bool = False) -> Outputs:
        with self._prepared_chunks(X) as chunks:
            return Outputs.joined(
                [decided_outputs(self.predictor_, self.fitted_.decision, chunk, scored=scored) for chunk in chunks]
            )

    def _scores(self, X: Any) -> np.ndarray:
        with self._prepared_chunks(X) as chunks:
            return np.concatenate([np.asarray(self.predictor_.scores(chunk)) for chunk in chunks])

    @contextlib.contextmanager
    def _prepared_chunks(self, X: Any) -> Iterator[Iterator[Any]]:
        check_is_fitted(self, "certificate_")
        X = self._served(X)
        layout, runtime, rows = self.certificate_.task.layout, self.fitted_.runtime, count_rows(X)
        # Rebuilding and copying a frame takes several times as long as the default model needs for a few rows.
        reads_directly = self.predictor_.reads_plain_columns and type(runtime).prepare is Runtime.prepare
        as_given = reads_directly and layout.keeps_plain_columns(X)
        X = X if as_given else layout.conform(X, type(self).__name__)
        spans = (np.arange(start, min(rows, start + CHUNK_ROWS)) for start in range(0, rows, CHUNK_ROWS))
        with runtime.session(self.certificate_.environment):
            yield (X if as_given and rows <= CHUNK_ROWS else runtime.prepare(take(X, span)) for span in spans)


class ServedClassifier(ClassifierMixin, ServedModel):
    def _gives_probabilities(self) -> bool:
        if not hasattr(self, "fitted_"):
            inner = getattr(self, "estimator", None)
            return hasattr(inner, "predict_proba") or getattr(inner, "probabilistic", False)
        return self.predictor_.probabilistic

    def score(self, X: Any, y: Any, sample_weight: Any = None) -> float:
        """The share of rows that are predicted rightly. A declined row is not one of them.

        Parameters
        ----------
        X, y : as for `fit`
        sample_weight : array, optional

        Returns
        -------
        float

        Examples
        --------
        >>> from riskcert import certify
        >>> certify(lambda rows: rows[:, 0], [[0], [1]], [0, 1]).score([[0], [1]], [1, 1])
        0.5
        """
        check_is_fitted(self, "certificate_")
        if self.fitted_.decision.least_confidence is None:
            return float(super().score(X, y, sample_weight))
        return float(np.average(self.predict(X) == np.ravel(y), weights=sample_weight))

    @available_if(_gives_probabilities)
    def predict_proba(self, X: Any) -> np.ndarray:
        """Class probabilities.

        Parameters
        ----------
        X : as for `predict`

        Returns
        -------
        ndarray of shape (rows, classes)
            A column for each of `classes_`, also for a class that the picks lack.

        Examples
        --------
        >>> from sklearn.datasets import load_iris
        >>> from sklearn.linear_model import LogisticRegression
        >>> from riskcert import P2LClassifier
        >>> X, y = load_iris(return_X_y=True)
        >>> P2LClassifier(LogisticRegression()).fit(X, y).predict_proba(X[:2]).shape
        (2, 3)
        """
        return self._scores(X)
