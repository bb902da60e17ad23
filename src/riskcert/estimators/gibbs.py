"""A Gibbs classifier over compression sets, with the posterior that minimises its PAC-Bayes bound."""

import numbers
from typing import Any

import numpy as np
from sklearn.pipeline import Pipeline
from sklearn.svm import SVC
from sklearn.utils import Tags, get_tags

from riskcert.data.task import Task
from riskcert.errors import RiskcertError
from riskcert.estimators.base import CertifiedClassifier
from riskcert.learners.scikit import as_learner
from riskcert.learners.table_encoder import TableEncoder
from riskcert.methods.compression.method import Refit
from riskcert.methods.gibbs.families import FAMILIES
from riskcert.methods.gibbs.method import SHARES, Gibbs
from riskcert.methods.gibbs.pool import VoterPool
from riskcert.methods.gibbs.search import choose_posterior
from riskcert.methods.gibbs.voters import Family
from riskcert.methods.method import Method
from riskcert.protocol.budget import Budget
from riskcert.protocol.parameters import check_between, check_choice, check_whole

_AUTOMATIC_SIZES = (0.15, 0.2, 0.25, 0.3, 0.4)
_LARGEST_AUTOMATIC_SET = 3000
_MOST_FAMILY_VOTERS = 10_000


class GibbsClassifier(CertifiedClassifier):
    """Weighs many voters, each built from a few rows and scored on the others (Laviolette and Marchand 2005).

    The certificate has three claims, which hold together: for drawing a voter, for the majority vote and for the best
    single voter. The first is the one for `prediction`, and gets most of δ. `groups` are not supported.

    Parameters
    ----------
    estimator : scikit-learn classifier or {"stumps", "balls", "pairs"}, optional
        An unfitted classifier is fitted on each of a pool of random sets of rows; a name stands for all compression
        sets of that family. By default, an SVM on the encoded table.
    prediction : {"sample", "vote", "best"}, default="sample"
        Draw a voter afresh for every row, take the weighted majority, or use the best voter alone.
    posterior : {"optimal", "version_space"}, default="optimal"
        Minimise the bound, or spread the weight over the voters that make no error.
    bound : {"auto", "theorem_4"}, default="auto"
        Catoni's bound, or the paper's Theorem 4, which pays ln(n + 1) and is Corollary 11 for a version space.
    n_voters : int or "auto", default="auto"
        The size of the pool; for a family, the most voters that get weight besides the constant ones.
    sizes : int, float, sequence of them, or "auto", default="auto"
        The sizes that the pool's sets take in turn: whole numbers of rows, or fractions of the certified rows.
    n_jobs : int, optional
        The number of processes that fit the pool. The result does not depend on it.
    prior_fraction : float, default=0.0
        Rows set aside. Every voter of a pool also trains on them; balls and pairs take each column's scale from them.
    delta, trained_on_other_data, grid_size, random_state, independent
        As for `P2LClassifier`, whose `certificate_` and `compression_indices_` it also has after `fit`.

    Examples
    --------
    >>> from sklearn.datasets import load_iris
    >>> X, y = load_iris(return_X_y=True)
    >>> model = GibbsClassifier("pairs").fit(X[:100], y[:100])
    >>> gibbs, vote, best = model.certificate_.claims
    >>> gibbs.bound < best.bound
    True
    """

    estimator: Any
    n_voters: Any
    sizes: Any

    def __init__(
        self,
        estimator: Any = None,
        *,
        prediction: str = "sample",
        posterior: str = "optimal",
        bound: str = "auto",
        n_voters: int | str = "auto",
        sizes: Any = "auto",
        n_jobs: int | None = None,
        delta: float = 0.01,
        prior_fraction: float = 0.0,
        trained_on_other_data: bool = False,
        grid_size: int = 1,
        independent: bool = False,
        random_state: int | None = 0,
    ) -> None:
        self._keep_parameters(locals())

    def resolve(self, task: Task, units: int) -> None:
        if self.estimator is None:
            self.estimator = encoded_svm()
        pooled = not isinstance(self.estimator, str)
        if isinstance(self.n_voters, str) and self.n_voters == "auto":
            # With many rows, luck in a voter's set matters less, and scoring it costs more.
            self.n_voters = 5 * min(20, max(2, 60_000 // units)) if pooled else _MOST_FAMILY_VOTERS
        if pooled and isinstance(self.sizes, str) and self.sizes == "auto":
            shrink = min(1.0, _LARGEST_AUTOMATIC_SET / (units * max(_AUTOMATIC_SIZES)))
            self.sizes = [float(f"{shrink * size:.3g}") for size in _AUTOMATIC_SIZES]

    def method(self, task: Task, budget: Budget) -> Method:
        check_choice("prediction", self.prediction, SHARES)
        check_choice("posterior", self.posterior, ("optimal", "version_space"))
        check_whole("n_voters", self.n_voters, 1)
        check_choice("bound", self.bound, ("auto", "theorem_4"))
        version_space, theorem_4 = self.posterior == "version_space", self.bound == "theorem_4"
        return Gibbs(self._family(), choose_posterior, budget, self.prediction, version_space, theorem_4)

    def _family(self) -> Family:
        if isinstance(self.estimator, str):
            check_choice("A family of voters", self.estimator, FAMILIES)
            if not isinstance(self.sizes, str) or self.sizes != "auto":
                raise RiskcertError(
                    f"sizes does not apply to {self.estimator}, whose sets have one size. Leave it out."
                )
            return FAMILIES[self.estimator](int(self.n_voters))
        if self.n_jobs is not None and (not isinstance(self.n_jobs, numbers.Integral) or self.n_jobs == 0):
            raise RiskcertError(
                f"n_jobs must be a number of processes, -1 for all cores, or None, not {self.n_jobs!r}."
            )
        n_jobs = None if self.n_jobs is None else int(self.n_jobs)
        learner = as_learner(self.estimator, trained_on_other_data=self.trained_on_other_data)
        return VoterPool(Refit(learner), int(self.n_voters), _checked_sizes(self.sizes), n_jobs)

    def predict_proba(self, X: Any) -> np.ndarray:
        """The share of the posterior's weight that votes for each of `classes_`. It is the same at every call."""
        return self._scores(X)

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.non_deterministic = self.prediction == "sample"
        if self.estimator is None or isinstance(self.estimator, str):
            tags.input_tags.allow_nan = tags.input_tags.string = True
            tags.input_tags.sparse = self.estimator is None
        elif hasattr(self.estimator, "__sklearn_tags__") and not isinstance(self.estimator, type):
            inner = get_tags(self.estimator).input_tags
            tags.input_tags.sparse, tags.input_tags.allow_nan = inner.sparse, inner.allow_nan
        return tags


def encoded_svm(*, standardize: bool = True) -> Pipeline:
    return Pipeline([("encode", TableEncoder(standardize=standardize)), ("model", SVC(C=10.0))])


def _checked_sizes(sizes: Any) -> list[float]:
    listed = list(sizes) if isinstance(sizes, list | tuple | range | np.ndarray) else [sizes]
    if not listed:
        raise RiskcertError("sizes must hold at least one number of rows or fraction of them.")
    for size in listed:
        if isinstance(size, numbers.Integral):
            check_whole("Each of sizes", size, 0)
        else:
            check_between("Each of sizes, unless it is a whole number of rows,", size, 0, 1)
    return [int(size) if isinstance(size, numbers.Integral) else float(size) for size in listed]
