"""What all certified estimators share: from the user's data and parameters to a predictor and its certificate."""

import contextlib
import copy
import os
import secrets
from abc import ABC, abstractmethod
from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace
from typing import Any, Self

import numpy as np
from sklearn.base import is_classifier

from riskcert.data import inputs
from riskcert.data.digest import digest_json
from riskcert.data.results import AGAINST
from riskcert.data.task import Task
from riskcert.errors import RiskcertError
from riskcert.estimators import side_data
from riskcert.estimators.cautions import label_notes, misuse_notes
from riskcert.estimators.journal import JournalFile
from riskcert.estimators.serving import ServedClassifier, ServedModel
from riskcert.estimators.versions import library_versions
from riskcert.learners import recipes
from riskcert.methods.intake import KEYWORDS, TRAINING, Observations, observe
from riskcert.methods.issuing import BY_TAG, WINDOWS, Procedure, issue
from riskcert.methods.method import Controls, Method, Step
from riskcert.methods.scoring import ChunkMap
from riskcert.protocol.accountant import NEEDS_HOLDOUT
from riskcert.protocol.budget import Budget
from riskcert.protocol.catalogue import metric_name
from riskcert.protocol.parameters import check_between, check_whole
from riskcert.protocol.plan import FIRST_CLAIM, Plan
from riskcert.protocol.remarks import Remark
from riskcert.protocol.sampling import PLAIN, Sampling


class CertifiedEstimator(ServedModel, ABC):
    """A subclass has the parameters below, and says which `Method` its own parameters stand for.

    The recipe is the estimator itself, with every "auto" resolved, described as JSON. Loading and verifying build
    that estimator again and ask it for the same method.
    """

    delta: float
    grid_size: int
    independent: bool = False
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
            `stratum_shares`; `prevalence`; `time` and `since`; or `independent`. Each of `groups`, `weights`, `strata`
            and `time` is an array or the name of a column. `other_columns` is a data frame of the table's columns that
            X lacks, which are looked at for signs of how the rows were drawn.

        Returns
        -------
        self, with `certificate_`

        Raises
        ------
        RiskcertError
            For bad input, a claim that no theorem covers, or a question about how the rows were drawn.
            `TargetNotMetError` if a target cannot be certified.

        Examples
        --------
        >>> from sklearn.datasets import load_wine
        >>> from riskcert import P2LClassifier
        >>> P2LClassifier().fit(*load_wine(return_X_y=True)).certificate_.bound < 0.25
        True
        """
        plan, resolved, data = self._planned(X, y, subgroups, against, plan or Plan(), **sampling)
        cautions = misuse_notes(self.grid_size) + label_notes(data)
        cautions += side_data.weak_old_model_notes(
            data, against, plan.requirements, getattr(resolved, "claims", None) or ()
        )
        procedure, versions = resolved._procedure(data.task, plan.recipe), library_versions(resolved, plan.recipe)
        controls = Controls(progress or Controls().progress, None, chunk_map)
        with contextlib.ExitStack() as stack:
            if journal is not None:
                side = [data.side_digest] if data.side else []  # subgroups can move the split
                if data.sampling not in (PLAIN, Sampling(grouped=True)):
                    side.append(digest_json(data.sampling.to_json()))
                run = digest_json([plan.recipe, data.digest, procedure.method.runtime.environment(), versions, *side])
                controls = replace(controls, journal=stack.enter_context(JournalFile(journal, run)))
            return self.adopt(*issue(plan, procedure, data, controls, (*notes, *cautions), versions))

    def _planned(
        self, X: Any, y: Any, subgroups: Any, against: Any, plan: Plan, **sampling: Any
    ) -> tuple[Plan, Self, Observations]:
        """The plan with its recipe, the resolved estimator, and the data. Nothing is trained."""
        if unknown := sorted(sampling.keys() - {*KEYWORDS, "like"}):
            raise TypeError(f"fit() got an unexpected keyword argument {unknown[0]!r}")
        inputs.check_same_order(X, y, subgroups, sampling, vars(side_data.as_old_model(against)))
        X = self._features(X)
        y = inputs.as_targets(y, X, classification=is_classifier(self))
        task = inputs.task_of(X, y, classification=is_classifier(self), labels=self._spare_labels())
        if subgroups is not None and len(subgroups) and not self._by() and against is None:
            raise RiskcertError("subgroups= only brings the columns' values. Name those to certify with by=[...] too.")
        sampling["independent"] = sampling.get("independent") or self.independent
        data = observe(
            task, X, y, by=self._by(), subgroups=subgroups, positive=getattr(self, "positive", None),
            role=TRAINING, keep_places=self._selects_columns(), **sampling,
        )  # fmt: skip
        data, asked, task = side_data.with_old_model(data, X, against), copy.copy(self), data.task
        if data.sampling.needs_holdout:
            asked._hold_out()
        if not isinstance(plan, Plan):
            raise RiskcertError(f"plan must be a Plan, such as Plan(requirements={{'error': 0.05}}), not {plan!r:.60}.")
        plan = plan.checked()
        asked._add_claims([*plan.requirements, *(["difference"] if AGAINST in data.side else [])])
        resolved = asked.resolved(task, y, len(y) if data.groups is None else int(data.groups.max()) + 1)
        side_data.check_against(getattr(resolved, "claims", None), data, type(self).__name__)
        recipe = recipes.describe(resolved)
        if not self.independent:  # so that a plan gives the same recipe as it did before there was this parameter
            recipe.get("parameters", {}).pop("independent", None)
        reading = plan.reading and _with_dropped(plan.reading, task)
        return replace(plan, recipe=recipe, sampling=data.sampling, reading=reading), resolved, data

    def _selects_columns(self) -> bool:
        """Whether the user's pipeline asks for columns by name or position, and would miss one that is dropped."""
        return any(isinstance(name, str) and name.endswith("__transformers") for name in self.get_params())

    def _spare_labels(self) -> tuple[Any, ...]:
        """Labels that a finished model predicts, whether or not the data have them."""
        return ()

    def _hold_out(self) -> None:
        """Make no picks, since the rows were drawn in a way that has a theorem only for a hold-out."""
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


class CertifiedClassifier(ServedClassifier, CertifiedEstimator):
    """A certified estimator that predicts labels."""


def _with_dropped(reading: Mapping[str, Any], task: Task) -> Mapping[str, Any]:
    """The record of how a file was read, in which a later file need not have the columns that the model never sees."""
    seen = {column.name for column in task.layout.columns}
    if not seen or reading.get("features") or reading.get("out_of_core") or not reading.get("columns"):
        return reading
    columns = [
        {"name": one["name"], "role": "dropped"} if one["role"] == "feature" and one["name"] not in seen else one
        for one in reading["columns"]
    ]
    return {**reading, "columns": columns}
