"""The classifiers that choose their own compression set: rules, a tree, the perceptron and support vectors."""

import math
from functools import partial
from typing import Any

import numpy as np
from sklearn.pipeline import Pipeline
from sklearn.svm import SVC
from sklearn.utils import Tags
from sklearn.utils.validation import check_is_fitted

from riskcert.data.task import Task
from riskcert.errors import RiskcertError
from riskcert.estimators.base import CertifiedClassifier
from riskcert.estimators.goals import ClaimsByName
from riskcert.learners.scikit import ScikitLearner
from riskcert.learners.table_encoder import TableEncoder
from riskcert.methods.compression.cells import Wording
from riskcert.methods.compression.covering import MODEL_TYPES, CoveringRules
from riskcert.methods.compression.method import Compression, Refit
from riskcert.methods.compression.perceptron import PerceptronUpdates
from riskcert.methods.compression.row_messages import MessagePosterior, RowCompression
from riskcert.methods.compression.search.covering import search_cover
from riskcert.methods.compression.search.perceptron import search_updates
from riskcert.methods.compression.search.subsets import search_support
from riskcert.methods.compression.search.tree import search_tree
from riskcert.methods.compression.stable_perceptron import StablePerceptron, choose_schedule
from riskcert.methods.compression.tree import TreeRules
from riskcert.methods.method import Method
from riskcert.protocol.accountant import COMPRESSION_BOUNDS
from riskcert.protocol.budget import Budget
from riskcert.protocol.parameters import check_between, check_choice, check_whole

_MOST_RULES = 1000  # which keeps the rounding of a product over rules within what `MessagePosterior` allows for
_MOST_LEAVES = 4096
_MOST_UPDATES = 100_000  # verifying an archive repeats them


class CompressingClassifier(CertifiedClassifier, ClaimsByName):
    """Certifies the error rate or named metrics, on tables of numbers, texts and missing values."""

    per_class: bool

    def _goal_details(self) -> dict[str, Any]:
        return {"per_class": bool(self.per_class)}

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.input_tags.allow_nan = tags.input_tags.string = True
        return tags


class RuleClassifier(CompressingClassifier):
    def rules(self) -> list[str]:
        """The fitted model in words, one rule to a line. A missing value or a text is above every threshold."""
        check_is_fitted(self, "certificate_")
        predictor: Any = self.predictor_
        return list(predictor.rules(Wording(self.certificate_.task.layout, self.certificate_.reading)))


class SetCoveringMachine(RuleClassifier):
    """Predicts the second of two classes where all of its rules hold, or where any does. `rules()` prints them.

    The number of rules, the penalty and the model type are chosen by the bound, which pays for that choice.
    It refuses `groups`, and more than two classes.

    Parameters
    ----------
    rule_type : {"columns", "balls"}, default="columns"
        Test one column against a threshold or category, or test the distance to a row.
    model_type : {"best", "conjunction", "disjunction"}, default="best"
        "best" allows either.
    max_rules : int, default=10
        The most rules.
    penalties : float or sequence of float, default=(1.0, 2.0, 5.0, 50.0)
        The prices to try for giving up a row of the class that is kept, against covering one of the other.
    posterior : bool, default=False
        Draw each threshold or radius from an interval, afresh for every row, and certify that Gibbs classifier.
    prior_fraction : float, default=0.0
        Rows set aside. They only give balls the scale of each column.
    bound : str, default="auto"
        Or the name of a compression bound, such as "kl". With `posterior`, "auto" is Catoni's bound, or "theorem_4".
    delta, per_class, claims, positive, by, gap, two_sided, old_model, grid_size, random_state, independent
        As for `P2LClassifier`, whose `certificate_` and `compression_indices_` it also has after `fit`.

    Examples
    --------
    >>> from sklearn.datasets import load_iris
    >>> X, y = load_iris(return_X_y=True)
    >>> SetCoveringMachine().fit(X, y == 0).rules()
    ['if x2 <= 1.9 then True, else False']
    """

    def __init__(
        self,
        *,
        rule_type: str = "columns",
        model_type: str = "best",
        max_rules: int = 10,
        penalties: Any = (1.0, 2.0, 5.0, 50.0),
        posterior: bool = False,
        delta: float = 0.01,
        prior_fraction: float = 0.0,
        per_class: bool = False,
        claims: Any = None,
        positive: Any = None,
        by: Any = None,
        gap: bool = False,
        two_sided: bool = False,
        old_model: str | None = None,
        bound: str = "auto",
        grid_size: int = 1,
        independent: bool = False,
        random_state: int | None = 0,
    ) -> None:
        self._keep_parameters(locals())

    def method(self, task: Task, budget: Budget) -> Method:
        if len(task.labels) != 2:
            raise RiskcertError(
                f"Only binary classification is supported. The target has {len(task.labels)} "
                f"class{'es' * (len(task.labels) > 1)}: keep two (--classes), or use CompressedTreeClassifier."
            )
        check_choice("rule_type", self.rule_type, ("columns", "balls"))
        check_choice("model_type", self.model_type, ("best", *MODEL_TYPES))
        check_choice("posterior", self.posterior, (False, True))
        check_whole("max_rules", self.max_rules, 1)
        check_between("max_rules", self.max_rules, 1, _MOST_RULES + 1)
        penalties = list(self.penalties) if isinstance(self.penalties, list | tuple | np.ndarray) else [self.penalties]
        for penalty in penalties or [None]:
            check_between("Each of penalties", penalty, 0, math.inf, with_low=False)
        goal = self.goal()
        more = goal.per_class or goal.two_sided or goal.names() != ["error"] or self._by()
        if self.posterior and (more or self.bound not in ("auto", "theorem_4")):
            raise RiskcertError(
                "posterior=True has a PAC-Bayes bound, whose theorem gives only an upper limit on the overall error "
                "rate. Drop per_class, claims, by and two_sided, and set bound to 'auto' or 'theorem_4'."
            )
        model_types = MODEL_TYPES if self.model_type == "best" else (self.model_type,)
        reconstruction = CoveringRules(self.rule_type == "balls", model_types, int(self.max_rules), self.posterior)
        theorem_4 = self.bound == "theorem_4"
        search = partial(search_cover, reconstruction, penalties, theorem_4)
        if self.posterior:
            return MessagePosterior(reconstruction, search, goal, budget, theorem_4=theorem_4)
        return RowCompression(reconstruction, search, goal, budget, self.bound)

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.classifier_tags.multi_class = False
        tags.non_deterministic = bool(self.posterior)
        return tags


class CompressedTreeClassifier(RuleClassifier):
    """A decision tree that is pruned by its bound. `rules()` gives a line for each leaf. It refuses `groups`.

    Each split is defined by a picked row and a column. The message holds those, the shape and the leaves' labels.

    Parameters
    ----------
    max_leaves : int, default=128
        The size to which the tree grows before it is pruned.
    prior_fraction : float, default=0.0
        Rows set aside. The tree has no use for them.
    bound : str, default="auto"
        Or the name of a compression bound, such as "kl".
    delta, per_class, claims, positive, by, gap, two_sided, old_model, grid_size, random_state, independent
        As for `P2LClassifier`, whose `certificate_` and `compression_indices_` it also has after `fit`.

    Examples
    --------
    >>> from sklearn.datasets import load_iris
    >>> X, y = load_iris(return_X_y=True)
    >>> CompressedTreeClassifier().fit(X[:, 2:3], y == 0).rules()
    ['if x0 <= 1.9 then True', 'if x0 > 1.9 then False']
    """

    def __init__(
        self,
        *,
        max_leaves: int = 128,
        delta: float = 0.01,
        prior_fraction: float = 0.0,
        per_class: bool = False,
        claims: Any = None,
        positive: Any = None,
        by: Any = None,
        gap: bool = False,
        two_sided: bool = False,
        old_model: str | None = None,
        bound: str = "auto",
        grid_size: int = 1,
        independent: bool = False,
        random_state: int | None = 0,
    ) -> None:
        self._keep_parameters(locals())

    def method(self, task: Task, budget: Budget) -> Method:
        check_whole("max_leaves", self.max_leaves, 1)
        check_between("max_leaves", self.max_leaves, 1, _MOST_LEAVES + 1)
        reconstruction = TreeRules(int(self.max_leaves))
        return RowCompression(reconstruction, partial(search_tree, reconstruction), self.goal(), budget, self.bound)


class CompressedPerceptron(CompressingClassifier):
    """A linear or kernel perceptron, for any number of classes, certified by the rows that caused an update.

    In the stable form the prior rows fix the kernel's scale and the number of updates, and a pick costs what an error
    does. In the searched form the bound chooses both, a message pays for them, and each pick costs about ln n.

    Parameters
    ----------
    kernel : {"linear", "rbf"}, default="linear"
    form : {"auto", "stable", "searched"}, default="auto"
        "auto" is "stable", unless `bound` names a compression bound.
    max_updates : int, default=2000
        The most updates.
    prior_fraction : float, default=0.2
        Rows set aside: updates on them are free, and they give the scale of each column.
    bound : str, default="auto"
        Or "stable", for the stable form only, or the name of a compression bound, such as "kl".
    delta, per_class, claims, positive, by, gap, two_sided, old_model, grid_size, random_state, independent
        As for `P2LClassifier`, whose `certificate_` and `compression_indices_` it also has after `fit`.

    Examples
    --------
    >>> from sklearn.datasets import load_iris
    >>> X, y = load_iris(return_X_y=True)
    >>> CompressedPerceptron(prior_fraction=0).fit(X, y == 0).certificate_.method
    'p2l'
    """

    form: str

    def __init__(
        self,
        kernel: str = "linear",
        *,
        form: str = "auto",
        max_updates: int = 2000,
        delta: float = 0.01,
        prior_fraction: float = 0.2,
        per_class: bool = False,
        claims: Any = None,
        positive: Any = None,
        by: Any = None,
        gap: bool = False,
        two_sided: bool = False,
        old_model: str | None = None,
        bound: str = "auto",
        grid_size: int = 1,
        independent: bool = False,
        random_state: int | None = 0,
    ) -> None:
        self._keep_parameters(locals())

    def resolve(self, task: Task, units: int) -> None:
        if isinstance(self.form, str) and self.form == "auto":
            self.form = "searched" if self.bound in COMPRESSION_BOUNDS else "stable"

    def method(self, task: Task, budget: Budget) -> Method:
        check_choice("kernel", self.kernel, ("linear", "rbf"))
        check_choice("form", self.form, ("auto", "stable", "searched"))
        check_whole("max_updates", self.max_updates, 1)
        check_between("max_updates", self.max_updates, 1, _MOST_UPDATES + 1)
        linear, most = self.kernel == "linear", int(self.max_updates)
        if self.form == "stable":
            return StablePerceptron(linear, partial(choose_schedule, linear, most), self.goal(), budget, self.bound)
        # Only a recipe of format 1, which had no other form, still says "auto" here.
        updates = PerceptronUpdates(linear, most)
        return Compression(updates, partial(search_updates, updates), self.goal(), budget, self.bound)


class CompressedSVC(CompressingClassifier):
    """Fits an SVM, refits it on its support vectors alone, and ships that refit.

    Every row inside the margin is a support vector, so the bound is only good where the classes hardly overlap.

    Parameters
    ----------
    C, kernel, gamma, degree, coef0
        As in scikit-learn's `SVC`, but C is 100 by default.
    standardize : bool, default=True
        As in `TableEncoder`, which prepares the columns from the prior rows and the picks.
    prior_fraction : float, default=0.0
        Rows set aside, which every fit trains on at no cost to the bound.
    bound : str, default="auto"
        Or the name of a compression bound, such as "kl".
    delta, per_class, claims, positive, by, gap, two_sided, old_model, grid_size, random_state, independent
        As for `P2LClassifier`, whose `certificate_` and `compression_indices_` it also has after `fit`.

    Examples
    --------
    >>> from sklearn.datasets import load_iris
    >>> X, y = load_iris(return_X_y=True)
    >>> CompressedSVC(kernel="linear").fit(X, y == 0).certificate_.k < 10
    True
    """

    def __init__(
        self,
        *,
        C: float = 100.0,
        kernel: str = "rbf",
        gamma: float | str = "scale",
        degree: int = 3,
        coef0: float = 0.0,
        standardize: bool = True,
        delta: float = 0.01,
        prior_fraction: float = 0.0,
        per_class: bool = False,
        claims: Any = None,
        positive: Any = None,
        by: Any = None,
        gap: bool = False,
        two_sided: bool = False,
        old_model: str | None = None,
        bound: str = "auto",
        grid_size: int = 1,
        independent: bool = False,
        random_state: int | None = 0,
    ) -> None:
        self._keep_parameters(locals())

    def method(self, task: Task, budget: Budget) -> Method:
        check_choice("kernel", self.kernel, ("rbf", "linear", "poly", "sigmoid"))
        svm = SVC(C=self.C, kernel=self.kernel, gamma=self.gamma, degree=self.degree, coef0=self.coef0)
        learner = ScikitLearner(Pipeline([("encode", TableEncoder(standardize=self.standardize)), ("model", svm)]))
        return Compression(Refit(learner), partial(search_support, learner), self.goal(), budget, self.bound)

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.input_tags.sparse = True
        return tags
