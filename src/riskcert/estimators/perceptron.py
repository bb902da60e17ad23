"""The perceptron, certified by the rows that caused an update."""

from riskcert.data.task import Task
from riskcert.estimators.compressing import CompressingClassifier
from riskcert.estimators.parameters import check_between, check_choice, check_whole
from riskcert.methods.compression.method import Compression
from riskcert.methods.compression.perceptron import PerceptronUpdates
from riskcert.protocol.budget import Budget
from riskcert.protocol.method import Method

_MOST_UPDATES = 100_000  # loading an archive repeats them


class CompressedPerceptron(CompressingClassifier):
    """A linear or kernel perceptron, for any number of classes, stopped at the update with the least bound.

    The kernel's width, or the scale of the intercept, is chosen by the bound too, and paid for in the message.

    Parameters
    ----------
    kernel : "linear" or "rbf"
    max_updates : the most updates
    prior_fraction : rows set aside: updates on them are free, and they give the scale of each column
    bound : "auto", or the name of the compression bound to use
    delta, per_class, grid_size, random_state : as in `P2LClassifier`
    """

    def __init__(
        self,
        kernel: str = "linear",
        *,
        max_updates: int = 2000,
        delta: float = 0.01,
        prior_fraction: float = 0.2,
        per_class: bool = False,
        bound: str = "auto",
        grid_size: int = 1,
        random_state: int | None = 0,
    ) -> None:
        self._keep_parameters(locals())

    def method(self, task: Task, budget: Budget) -> Method:
        check_choice("kernel", self.kernel, ("linear", "rbf"))
        check_whole("max_updates", self.max_updates, 1)
        check_between("max_updates", self.max_updates, 1, _MOST_UPDATES + 1)
        updates = PerceptronUpdates(self.kernel == "linear", int(self.max_updates))
        return Compression(updates, updates.search, self.goal(), budget, self.bound)
