"""The perceptron, certified by the rows that caused an update."""

from functools import partial

from riskcert.data.task import Task
from riskcert.estimators.compressing import CompressingClassifier
from riskcert.methods.compression.method import Compression
from riskcert.methods.compression.perceptron import PerceptronUpdates
from riskcert.methods.compression.search.perceptron import search_updates
from riskcert.methods.compression.stable_perceptron import StablePerceptron, choose_schedule
from riskcert.methods.method import Method
from riskcert.protocol.accountant import COMPRESSION_BOUNDS
from riskcert.protocol.budget import Budget
from riskcert.protocol.parameters import check_between, check_choice, check_whole

_MOST_UPDATES = 100_000  # verifying an archive repeats them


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
    delta : float, default=0.01
        The probability that the certificate is false.
    prior_fraction : float, default=0.2
        Rows set aside: updates on them are free, and they give the scale of each column.
    per_class : bool, default=False
        Also certify the error rate on each class.
    bound : str, default="auto"
        Or "stable", for the stable form only, or the name of a compression bound, such as "kl".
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
