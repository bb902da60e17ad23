"""A decision tree that is pruned by its bound."""

from functools import partial

from riskcert.data.task import Task
from riskcert.estimators.compressing import RuleClassifier
from riskcert.estimators.parameters import check_between, check_whole
from riskcert.methods.compression.row_messages import RowCompression
from riskcert.methods.compression.search.tree import search_tree
from riskcert.methods.compression.tree import TreeRules
from riskcert.protocol.budget import Budget
from riskcert.protocol.method import Method

_MOST_LEAVES = 4096


class CompressedTreeClassifier(RuleClassifier):
    """Each split names a picked row and a column; the message holds those, the shape and the leaves' labels.

    `rules()` prints a line for each leaf. `groups` are not supported.

    Parameters
    ----------
    max_leaves : the size to which the tree grows before it is pruned
    bound : "auto", or the name of the compression bound to use
    delta, per_class, grid_size, random_state : as in `P2LClassifier`
    prior_fraction : rows set aside; the tree has no use for them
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
        random_state: int | None = 0,
    ) -> None:
        self._keep_parameters(locals())

    def method(self, task: Task, budget: Budget) -> Method:
        check_whole("max_leaves", self.max_leaves, 1)
        check_between("max_leaves", self.max_leaves, 1, _MOST_LEAVES + 1)
        language = TreeRules(int(self.max_leaves))
        return RowCompression(language, partial(search_tree, language), self.goal(), budget, self.bound)
