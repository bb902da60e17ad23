"""A decision tree that is pruned by its bound."""

from functools import partial

from riskcert.data.task import Task
from riskcert.estimators.compressing import RuleClassifier
from riskcert.methods.compression.row_messages import RowCompression
from riskcert.methods.compression.search.tree import search_tree
from riskcert.methods.compression.tree import TreeRules
from riskcert.methods.method import Method
from riskcert.protocol.budget import Budget
from riskcert.protocol.parameters import check_between, check_whole

_MOST_LEAVES = 4096


class CompressedTreeClassifier(RuleClassifier):
    """Each split names a picked row and a column; the message holds those, the shape and the leaves' labels.

    `rules()` prints a line for each leaf. `groups` are not supported.

    Parameters
    ----------
    max_leaves : int, default=128
        The size to which the tree grows before it is pruned.
    delta : float, default=0.01
        The probability that the certificate is false.
    prior_fraction : float, default=0.0
        Rows set aside. The tree has no use for them.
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
        From `fit`, for a parameter outside its domain, or with `groups`.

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
