"""What all certified estimators share: from the user's data and parameters to a predictor and its certificate."""

import contextlib
import copy
import importlib.metadata
import os
import platform
import secrets
import sys
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from typing import Any, Self

import numpy as np
from sklearn.base import BaseEstimator, ClassifierMixin, is_classifier
from sklearn.utils.metaestimators import available_if
from sklearn.utils.validation import check_is_fitted

from riskcert.data.digest import digest_data, digest_json
from riskcert.data.rows import count_rows, take
from riskcert.data.task import Task
from riskcert.estimators import inputs
from riskcert.estimators.cautions import check_fallback, check_restores, fallback_note, misuse_notes, range_note
from riskcert.estimators.journal import JournalFile
from riskcert.estimators.parameters import check_between, check_whole
from riskcert.learners import recipes
from riskcert.protocol.budget import Budget
from riskcert.protocol.certificate import Certificate
from riskcert.protocol.fingerprint import Fingerprint
from riskcert.protocol.learner import Outputs, Predictor, Runtime, checked_outputs
from riskcert.protocol.losses import Loss
from riskcert.protocol.method import Controls, Method, Step
from riskcert.protocol.sample import CHUNK_ROWS, KeptRows, Sample
from riskcert.protocol.scan import ChunkMap, in_session
from riskcert.report import wording as statement

_ALWAYS_RECORDED = ("riskcert", "numpy", "scipy", "scikit-learn")


@dataclass(frozen=True, eq=False)
class Fitted:
    """What a fitted estimator predicts with, and what its archive is made from."""

    runtime: Runtime
    predictor: Predictor
    limits: tuple[float, float] | None
    loss: Loss
    kept: KeptRows
    fingerprint: Fingerprint

    @classmethod
    def of(cls, method: Method, predictor: Predictor, kept: KeptRows, fingerprint: Fingerprint) -> Self:
        limits, loss = method.limits(kept.setup), method.headline_loss(kept.setup)
        return cls(method.runtime, predictor, limits, loss, kept, fingerprint)


class CertifiedEstimator(BaseEstimator, ABC):
    """A subclass has the parameters below, and says which `Method` its own parameters stand for.

    The recipe is the estimator itself, with every "auto" resolved, described as JSON. Loading and verifying build
    that estimator again and ask it for the same method.
    """

    delta: float
    grid_size: int
    prior_fraction: Any
    random_state: Any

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
        groups: Any = None,
        progress: Callable[[Step], None] | None = None,
        journal: str | os.PathLike[str] | None = None,
        chunk_map: ChunkMap = map,
    ) -> Self:
        """Train and certify. Pass the rows as they came: any preprocessing that learns belongs inside the model.

        `groups` makes each group of rows one unit of the split and of the bound. `progress` is called with every
        step's record. `journal` names a file in which a pick run notes its steps, and from which it resumes.
        `chunk_map` scores chunks of rows elsewhere, such as on a Dask cluster.
        """
        X = inputs.as_features(X)
        y = inputs.as_targets(y, X, classification=is_classifier(self))
        task = inputs.task_of(X, y, classification=is_classifier(self))
        X, groups = task.layout.conform(X), inputs.as_groups(groups, len(y))
        cautions = misuse_notes(self.grid_size)
        resolved = self.resolved(task, y, len(y) if groups is None else int(groups.max()) + 1)
        method, recipe, y = resolved.checked_method(task), recipes.describe(resolved), task.encode(y)
        environment, data_digest = method.runtime.environment(), digest_data(X, y, groups)
        controls = Controls(progress or Controls().progress, None, in_session(chunk_map, method.runtime, environment))
        if journal is not None:
            run = digest_json([recipe, data_digest, environment, library_versions(resolved)])
            controls = replace(controls, journal=JournalFile(journal, run))

        raw = resolved.split(X, y, task, groups)
        with method.runtime.session(environment):
            sample = raw.prepared(method.runtime)
            outcome = method.fit(sample, controls)
            check_fallback(outcome)
            kept = raw.keep(outcome.units)
            fingerprint = Fingerprint.of(outcome.predictor, method.runtime, kept)
            check_restores(method.runtime, kept, outcome, fingerprint)
        fitted = Fitted.of(method, outcome.predictor, kept, fingerprint)
        certificate = Certificate(
            delta=float(self.delta),
            claims=outcome.claims,
            assumptions=resolved.assumptions(method, sample),
            recipe=recipe,
            task=task,
            rows=len(y),
            groups=None if groups is None else sample.units,
            data_digest=data_digest,
            picks=tuple(kept.picked.positions.tolist()),
            message=outcome.message,
            predictor_digest=fingerprint.digest,
            history=outcome.history,
            chosen_step=outcome.chosen_step,
            stop_reason=outcome.stop_reason,
            notes=cautions + outcome.notes + fallback_note(outcome.predictor) + range_note(y, fitted.limits),
            environment=environment,
            versions=library_versions(resolved),
            protocol_version=2,
        )
        return self.adopt(certificate, fitted)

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
        check_between("prior_fraction", self.prior_fraction, 0, 1)
        check_between("validation_fraction", getattr(self, "validation_fraction", 0.0), 0, 1)
        check_whole("grid_size", self.grid_size, 1)
        check_whole("random_state", self.random_state, 0)
        return self.method(task, Budget.of(float(self.delta)).one_of(int(self.grid_size)))

    def split(self, X: Any, y: np.ndarray, task: Task, groups: np.ndarray | None) -> Sample:
        """The sample of a resolved estimator."""
        prior, validation = float(self.prior_fraction), float(getattr(self, "validation_fraction", 0.0))
        seed = int(self.random_state)
        return Sample(X, y, task, seed=seed, prior_fraction=prior, validation_fraction=validation, groups=groups)

    def assumptions(self, method: Method, sample: Sample) -> tuple[str, ...]:
        """The verifier wants these very sentences in a certificate, so their wording is part of the archive format."""
        standard = statement.standard_assumptions(
            grouped=sample.groups is not None,
            grid_size=self.grid_size,
            outside_code=recipes.needs_code(recipes.describe(self)),
        )
        return standard + method.assumptions(sample.setup)

    def adopt(self, certificate: Certificate, fitted: Fitted) -> Self:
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
        """The certified predictor. For a scikit-learn estimator, its `model` is the fitted estimator."""
        return self.fitted_.predictor

    def predict(self, X: Any) -> np.ndarray:
        with self._prepared_chunks(X) as chunks:
            parts = [checked_outputs(self.predictor_, chunk, self.fitted_.limits).prediction for chunk in chunks]
        return self.certificate_.task.decode(np.concatenate(parts))

    def measured_loss(self, X: Any, y: Any) -> float:
        """The certified loss, unclipped, on other rows such as a test set. It is an estimate, not a bound."""
        task, loss = self.certificate_.task, self.fitted_.loss
        y = task.encode(inputs.as_targets(y, inputs.as_features(X), classification=task.is_classification))
        scores = self._scores(X) if loss.needs_probabilities else None
        mean = float(np.mean(loss.function(Outputs(task.encode(self.predict(X)), scores), y)))
        return mean**0.5 if loss.scale.root else mean

    def _scores(self, X: Any) -> np.ndarray:
        with self._prepared_chunks(X) as chunks:
            return np.concatenate([np.asarray(self.predictor_.scores(chunk)) for chunk in chunks])

    @contextlib.contextmanager
    def _prepared_chunks(self, X: Any) -> Iterator[Iterator[Any]]:
        check_is_fitted(self, "certificate_")
        X = self.certificate_.task.layout.conform(inputs.as_features(X), type(self).__name__)
        runtime, rows = self.fitted_.runtime, count_rows(X)
        spans = (np.arange(start, min(rows, start + CHUNK_ROWS)) for start in range(0, rows, CHUNK_ROWS))
        with runtime.session(self.certificate_.environment):
            yield (runtime.prepare(take(X, span)) for span in spans)


class CertifiedClassifier(ClassifierMixin, CertifiedEstimator):
    def _gives_probabilities(self) -> bool:
        if not hasattr(self, "fitted_"):
            inner = getattr(self, "estimator", None)
            return hasattr(inner, "predict_proba") or getattr(inner, "probabilistic", False)
        return self.predictor_.probabilistic

    @available_if(_gives_probabilities)
    def predict_proba(self, X: Any) -> np.ndarray:
        """A column for each of `classes_`, also for a class that the picks lack."""
        return self._scores(X)


def library_versions(estimator: BaseEstimator) -> dict[str, str]:
    """The versions of Python, of our own dependencies that compute, and of the packages that the model comes from."""
    modules = [
        type(part).__module__ for part in estimator.get_params(deep=True).values() if hasattr(part, "get_params")
    ]
    packages = {module.partition(".")[0] for module in modules} - {"sklearn"}
    if any("neural" in module or "pbb" in module for module in [*modules, type(estimator).__module__]):
        packages |= {"torch", "transformers"} & set(sys.modules)
    versions = {"python": platform.python_version()}
    for package in (*_ALWAYS_RECORDED, *sorted(packages)):
        with contextlib.suppress(importlib.metadata.PackageNotFoundError):
            versions[package] = importlib.metadata.version(package)
    return versions
