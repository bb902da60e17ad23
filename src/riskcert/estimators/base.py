"""What all certified estimators share: from the user's data and parameters to a predictor and its certificate."""

import contextlib
import copy
import os
import secrets
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace
from functools import partial
from typing import Any, Self

import numpy as np
from sklearn.base import BaseEstimator, ClassifierMixin, is_classifier
from sklearn.utils.metaestimators import available_if
from sklearn.utils.validation import check_is_fitted

from riskcert.data import inputs
from riskcert.data.digest import digest_json
from riskcert.data.results import AGAINST
from riskcert.data.rows import count_rows, take
from riskcert.data.task import Task
from riskcert.errors import RiskcertError
from riskcert.estimators import side_data
from riskcert.estimators.cautions import label_notes, misuse_notes, shuffle_notes
from riskcert.estimators.journal import JournalFile
from riskcert.estimators.versions import library_versions
from riskcert.learners import recipes
from riskcert.methods.intake import Observations, observe
from riskcert.methods.issuing import BY_TAG, WINDOWS, Procedure, Shipped, issue
from riskcert.methods.method import Controls, Method, Step
from riskcert.methods.sample import CHUNK_ROWS
from riskcert.methods.scoring import ChunkMap, decided_outputs
from riskcert.protocol.accountant import NEEDS_HOLDOUT
from riskcert.protocol.budget import Budget
from riskcert.protocol.catalogue import metric_name
from riskcert.protocol.certificate import Certificate
from riskcert.protocol.learner import Outputs, Predictor
from riskcert.protocol.parameters import check_between, check_whole
from riskcert.protocol.plan import FIRST_CLAIM, Plan
from riskcert.protocol.remarks import Remark


class CertifiedEstimator(BaseEstimator, ABC):
    """A subclass has the parameters below, and says which `Method` its own parameters stand for.

    The recipe is the estimator itself, with every "auto" resolved, described as JSON. Loading and verifying build
    that estimator again and ask it for the same method.
    """

    delta: float
    grid_size: int
    prior_fraction: Any
    random_state: Any
    _trains = True

    def _keep_parameters(self, arguments: dict[str, Any]) -> None:
        """Store a constructor's `locals()` unchanged, as scikit-learn asks."""
        self.__dict__.update({name: arguments[name] for name in self._get_param_names()})

    def resolve(self, task: Task, units: int) -> None:
        """Replace "auto" parameters, from the kind of task and the number of rows or groups alone. Runs on a copy."""

    @abstractmethod
    def method(self, task: Task, budget: Budget) -> Method:
        """Check the resolved parameters, and give the method that they stand for."""

    def fit(
        self,
        X: Any,
        y: Any = None,
        *,
        progress: Callable[[Step], None] | None = None,
        journal: str | os.PathLike[str] | None = None,
        chunk_map: ChunkMap = map,
        subgroups: Any = None,
        against: Any = None,
        plan: Plan | None = None,
        notes: Sequence[Remark | str] = (),
        **sampling: Any,
    ) -> Self:
        """Train and certify. Pass the rows as they came: any preprocessing that learns belongs inside the model.

        Parameters
        ----------
        X : array, sparse matrix, data frame, PyTorch data set or ParquetRows
        y : array of labels or numbers, optional where X holds them
        progress : callable, optional
            Called with every step's record.
        journal : path, optional
            A file in which the run notes its work, and from which it resumes.
        chunk_map : callable
            Scores chunks of rows elsewhere, such as on a Dask cluster.
        subgroups : data frame or mapping of arrays, optional
            The columns of `by` that X lacks. No model sees them.
        against : fitted model, function or array of predictions, optional
            An old model that never saw these rows. Adds a claim about the difference in loss.
        plan : Plan, optional
            Requirements and declarations for the certificate.
        notes : sequence of str
            Remarks for the certificate's readers.
        **sampling
            How the rows were drawn: `groups` and `max_group_size`; `weights` and `max_weight`; `strata` and
            `stratum_shares`; or `prevalence`.

        Returns
        -------
        self, with `certificate_`

        Raises
        ------
        RiskcertError
            For bad input, or a claim that no theorem covers. `TargetNotMetError` if a target cannot be certified.

        Examples
        --------
        >>> from sklearn.datasets import load_wine
        >>> from riskcert import P2LClassifier
        >>> P2LClassifier().fit(*load_wine(return_X_y=True)).certificate_.bound < 0.25
        True
        """
        plan, resolved, data = self._planned(X, y, subgroups, against, plan or Plan(), **sampling)
        cautions = misuse_notes(self.grid_size) + (shuffle_notes(data, self.random_state) if self._trains else ())
        cautions += label_notes(data)
        procedure, versions = resolved._procedure(data.task, plan.recipe), library_versions(resolved, plan.recipe)
        controls = Controls(progress or Controls().progress, None, chunk_map)
        with contextlib.ExitStack() as stack:
            if journal is not None:
                side = [data.side_digest] if data.side else []  # subgroups can move the split
                run = digest_json([plan.recipe, data.digest, procedure.method.runtime.environment(), versions, *side])
                controls = replace(controls, journal=stack.enter_context(JournalFile(journal, run)))
            return self.adopt(*issue(plan, procedure, data, controls, (*notes, *cautions), versions))

    def _planned(
        self, X: Any, y: Any, subgroups: Any, against: Any, plan: Plan, **sampling: Any
    ) -> tuple[Plan, Self, Observations]:
        """The plan with its recipe, the resolved estimator, and the data. Nothing is trained."""
        X = self._features(X)
        y = inputs.as_targets(y, X, classification=is_classifier(self))
        task = inputs.task_of(X, y, classification=is_classifier(self), labels=self._spare_labels())
        if subgroups is not None and len(subgroups) and not self._by() and against is None:
            raise RiskcertError("subgroups= only brings the columns' values. Name those to certify with by=[...] too.")
        data = observe(
            task, X, y, by=self._by(), subgroups=subgroups, positive=getattr(self, "positive", None), **sampling
        )
        data, asked, task = side_data.with_old_model(data, X, against), copy.copy(self), data.task
        if data.sampling.needs_holdout:
            asked._hold_out()
        if not isinstance(plan, Plan):
            raise RiskcertError(f"plan must be a Plan, such as Plan(requirements={{'error': 0.05}}), not {plan!r:.60}.")
        plan = plan.checked()
        asked._add_claims([*plan.requirements, *(["difference"] if AGAINST in data.side else [])])
        resolved = asked.resolved(task, y, len(y) if data.groups is None else int(data.groups.max()) + 1)
        side_data.check_against(resolved, data)
        return replace(plan, recipe=recipes.describe(resolved), sampling=data.sampling), resolved, data

    def _features(self, X: Any) -> Any:
        return inputs.as_features(X)

    def _spare_labels(self) -> tuple[Any, ...]:
        """Labels that a finished model predicts, whether or not the data have them."""
        return ()

    def _hold_out(self) -> None:
        """Make no picks, since the rows were drawn in a way that has a theorem only for a hold-out."""
        if self._trains:
            raise RiskcertError(NEEDS_HOLDOUT)

    def _by(self) -> list[str]:
        return []

    def _add_claims(self, names: list[str]) -> None:
        """Also claim these metrics."""
        own = [getattr(self, "loss", "zero_one"), *(getattr(self, "also", None) or ())]
        if unknown := set(names) - {FIRST_CLAIM, *(metric_name(name) for name in own if isinstance(name, str))}:
            raise RiskcertError(
                f"{type(self).__name__} has no theorem for {unknown.pop()}. "
                "Use a Pick-to-Learn learner, such as the default."
            )

    def resolved(self, task: Task, y: np.ndarray, units: int) -> Self:
        """An unfitted copy with its seed and "auto" parameters filled in: the recipe."""
        resolved = copy.copy(self)
        for name in [name for name in vars(resolved) if name.endswith("_") and not name.startswith("_")]:
            delattr(resolved, name)
        if isinstance(self.random_state, np.random.RandomState):
            resolved.random_state = int(self.random_state.randint(2**31))
        elif self.random_state is None:
            resolved.random_state = secrets.randbits(31)
        resolved.resolve(task, units)
        resolved._assume_from_targets(y)
        return resolved

    def _assume_from_targets(self, y: np.ndarray) -> None:
        """Fill in what the user asked to have read off all targets. The certificate must list it as an assumption."""

    def checked_method(self, task: Task) -> Method:
        """The method of a resolved estimator, with its share of δ."""
        check_between("delta", self.delta, 0, 1, with_low=False)
        for name, fraction in zip(("prior_fraction", "validation_fraction"), self._fractions(), strict=True):
            check_between(name, fraction, 0, 1)
        check_whole("grid_size", self.grid_size, 1)
        check_whole("random_state", self.random_state, 0)
        return self.method(task, Budget.of(float(self.delta)).one_of(int(self.grid_size)))

    def _fractions(self) -> tuple[Any, Any]:
        """The shares of prior and of validation rows to start from."""
        return self.prior_fraction, 0.0

    def _procedure(self, task: Task, recipe: Any = None) -> Procedure:
        method, (prior, validation) = self.checked_method(task), self._fractions()
        user_code = recipes.needs_code(recipe or recipes.describe(self))
        return Procedure(
            method, float(self.delta), int(self.random_state), float(prior), float(validation), int(self.grid_size),
            user_code, BY_TAG if user_code else WINDOWS, self._spare_labels(),
        )  # fmt: skip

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
        X : array, sparse matrix or data frame
            Columns are matched by name where both sides have names.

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
        y = task.encode(inputs.as_targets(y, self._features(X), classification=task.is_classification))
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
        X = self._features(X)
        cut = self._cutter(X, self.certificate_.task.layout.conform(X, type(self).__name__))
        runtime, rows = self.fitted_.runtime, count_rows(X)
        spans = (np.arange(start, min(rows, start + CHUNK_ROWS)) for start in range(0, rows, CHUNK_ROWS))
        with runtime.session(self.certificate_.environment):
            yield (runtime.prepare(cut(span)) for span in spans)

    def _cutter(self, given: Any, conformed: Any) -> Callable[[np.ndarray], Any]:
        """What takes some of these rows in the form that the predictor was scored on."""
        return partial(take, conformed)


class CertifiedClassifier(ClassifierMixin, CertifiedEstimator):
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
