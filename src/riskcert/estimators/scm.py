"""The set covering machine: a short conjunction or disjunction of rules, chosen by its bound."""

import math
from functools import partial
from typing import Any

import numpy as np
from sklearn.utils import Tags

from riskcert.data.task import Task
from riskcert.errors import RiskcertError
from riskcert.estimators.compressing import RuleClassifier
from riskcert.methods.compression.covering import MODEL_TYPES, CoveringRules
from riskcert.methods.compression.row_messages import MessagePosterior, RowCompression
from riskcert.methods.compression.search.covering import search_cover
from riskcert.methods.method import Method
from riskcert.protocol.budget import Budget
from riskcert.protocol.parameters import check_between, check_choice, check_whole

_MOST_RULES = 1000  # which keeps the rounding of a product over rules within what `MessagePosterior` allows for


class SetCoveringMachine(RuleClassifier):
    """Predicts the second of two classes where all of its rules hold, or where any does. `rules()` prints them.

    The number of rules, the penalty and the model type are chosen by the bound, which pays for that choice.
    `groups` are not supported.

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
    delta : float, default=0.01
        The probability that the certificate is false.
    prior_fraction : float, default=0.0
        Rows set aside. They only give balls the scale of each column.
    per_class : bool, default=False
        Also certify the error rate on each class.
    bound : str, default="auto"
        Or the name of a compression bound, such as "kl". With `posterior`, "auto" is Catoni's bound, or "theorem_4".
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
        From `fit`, for a parameter outside its domain, or with `groups` or more than two classes.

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
        if self.posterior and (self.per_class or self.bound not in ("auto", "theorem_4")):
            raise RiskcertError(
                "posterior=True has a PAC-Bayes bound, on the overall error rate. "
                "Drop per_class, and set bound to 'auto' or 'theorem_4'."
            )
        model_types = MODEL_TYPES if self.model_type == "best" else (self.model_type,)
        reconstruction = CoveringRules(self.rule_type == "balls", model_types, int(self.max_rules), self.posterior)
        theorem_4 = self.bound == "theorem_4"
        search = partial(search_cover, reconstruction, penalties, theorem_4)
        if self.posterior:
            return MessagePosterior(reconstruction, search, self.goal(), budget, theorem_4=theorem_4)
        return RowCompression(reconstruction, search, self.goal(), budget, self.bound)

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.classifier_tags.multi_class = False
        tags.non_deterministic = bool(self.posterior)
        return tags
