"""A support vector machine, certified by its support vectors."""

from functools import partial

from sklearn.pipeline import Pipeline
from sklearn.svm import SVC
from sklearn.utils import Tags

from riskcert.data.task import Task
from riskcert.estimators.compressing import CompressingClassifier
from riskcert.learners.scikit import ScikitLearner
from riskcert.learners.table_encoder import TableEncoder
from riskcert.methods.compression.method import Compression, Refit
from riskcert.methods.compression.search.subsets import search_support
from riskcert.methods.method import Method
from riskcert.protocol.budget import Budget
from riskcert.protocol.parameters import check_choice


class CompressedSVC(CompressingClassifier):
    """Fits an SVM, refits it on its support vectors alone, and ships that refit.

    Every row inside the margin is a support vector, so the bound is only good where the classes hardly overlap.

    Parameters
    ----------
    C, kernel, gamma, degree, coef0
        As in scikit-learn's `SVC`, but C is 100 by default.
    standardize : bool, default=True
        As in `TableEncoder`, which prepares the columns from the prior rows and the picks.
    delta : float, default=0.01
        The probability that the certificate is false.
    prior_fraction : float, default=0.0
        Rows set aside, which every fit trains on at no cost to the bound.
    per_class : bool, default=False
        Also certify the error rate on each class.
    bound : str, default="auto"
        Or the name of a compression bound, such as "kl".
    grid_size : int, default=1
        How many recipes are being tried in all. Each gets an equal share of δ.
    independent : bool, default=False
        The rows are independent draws as they stand, so copies count in full and no question is asked.
    random_state : int or None, default=0
        With the data's digest, it seeds the split and the order of the rows.

    Attributes
    ----------
    certificate_ : Certificate
    compression_indices_ : ndarray of int
        The positions of the picked rows.

    Raises
    ------
    RiskcertError
        From `fit`, for a parameter outside its domain.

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
