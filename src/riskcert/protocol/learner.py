"""What the protocol asks of a learner. It is handed the prior rows and the picks, and never any other labelled row."""

import contextlib
from abc import ABC, abstractmethod
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np

from riskcert.data.results import Outputs
from riskcert.data.rows import Rows
from riskcert.data.task import Task
from riskcert.errors import ArchiveError
from riskcert.machine import one_thread
from riskcert.protocol.remarks import Remark
from riskcert.protocol.rules import CURRENT, Rules
from riskcert.protocol.sampling import PLAIN, Sampling

__all__ = ["Learner", "Outputs", "Predictor", "Revealing", "Runtime", "Setup"]


@dataclass(frozen=True, eq=False)
class Setup:
    """All that a learner may know besides the picks. Prior and validation rows come in tag order."""

    task: Task
    seed: int
    n: int  # the number of certified rows, or of groups
    prior: Rows
    validation: Rows
    rules: Rules = CURRENT
    key: int = 0  # behind the split, the tags and the voters' sets; learners take their randomness from `seed`
    kept_summary: tuple[float, ...] | None = None  # `target_summary`, where an exported archive has dropped the rows
    sampling: Sampling = PLAIN

    def target_summary(self) -> tuple[float, ...]:
        """The number of prior and validation rows, and their targets' minimum, maximum and standard deviation."""
        y = np.concatenate([self.prior.y, self.validation.y])
        return self.kept_summary or ((len(y), *map(float, (y.min(), y.max(), y.std()))) if len(y) else (0, 0, 0, 0))


class Revealing(str):
    """A phrase of `Predictor.derived_from_rows` about a part from which rows, or cells of rows, can be read back."""


class Predictor(ABC):
    """A fixed function of one row. It is never changed once built."""

    probabilistic = False  # whether the scores are probabilities
    exact = False  # whether a row's outputs are the same to the bit in any batch
    reads_plain_columns = False  # whether it reads a frame through `plain_column` alone, and never writes to it
    fallback: str | None = None  # why this is a constant and not the user's model, if it is
    failure: Exception | None = None  # what the model raised, if that is why
    nbytes = 0  # roughly the memory that keeping it takes

    @abstractmethod
    def outputs(self, X: Any, memo: dict[Any, Any] | None = None) -> Outputs:
        """Outputs for prepared rows. Scores may be left out if they cost extra; `scores` is then asked.

        `memo` is scratch space that stays with these same rows for a whole run, or None. It may save work, and
        nothing in it may reach the learner.
        """

    def scores(self, X: Any) -> np.ndarray | None:
        return self.outputs(X).scores

    def arrays(self) -> dict[str, np.ndarray]:
        """Numeric arrays from which `Runtime.restore` rebuilds this predictor. With none, loading refits it."""
        return {}

    def derived_from_rows(self) -> tuple[str, ...]:
        """What in `arrays` still tells of the training rows, in short phrases. Mark the worst as `Revealing`."""
        return ("its learnt parameters",)

    def known_values(self) -> dict[int, set[Any]]:
        """The categories that it has seen, for those positions of text columns where it can tell."""
        return {}

    def fingerprint(self, X: Any) -> np.ndarray:
        """Numbers that tell this predictor from another one; the same at every call."""
        outputs = self.outputs(X)
        scores = self.scores(X) if outputs.scores is None and outputs.prediction.dtype.kind != "f" else outputs.scores
        return np.column_stack([outputs.prediction, *([] if scores is None else [scores])]).astype(np.float64)


class Runtime:
    """The conditions under which predictors are built and run. The defaults suit NumPy and scikit-learn."""

    def environment(self) -> dict[str, Any]:
        """What an exact replay needs from this machine, as JSON. The certificate records it."""
        return {}

    def session(self, environment: Mapping[str, Any]) -> contextlib.AbstractContextManager[None]:
        """Restore `environment` as far as this machine can, and put the caller's settings back afterwards."""
        return one_thread()

    def prepare(self, X: Any) -> Any:
        """A fixed map applied to every row before anything else. A row's result must not depend on other rows."""
        return X

    def probe(self, predictor: Predictor, X: Any, positions: np.ndarray | None = None) -> np.ndarray:
        """Numbers that tell this predictor from another, on unprepared rows: from these `positions`, or mixtures."""
        return predictor.fingerprint(self.prepare(X))

    def restore(
        self, setup: Setup, picked: Rows, message: Mapping[str, Any], arrays: dict[str, np.ndarray]
    ) -> Predictor:
        """The predictor that gave `arrays`. Here alone the rows come unprepared, as most learners need none of them."""
        raise ArchiveError("The archive holds weights, but its learner stores none. Use an unaltered archive.")

    def assumptions(self) -> tuple[Remark | str, ...]:
        """Codes or sentences that the certificate must add, such as that a starting checkpoint never saw these rows."""
        return ()


class Learner(Runtime, ABC):
    """Builds predictors from prior rows and picks, deterministically, with seeds from `derive_seed(setup.seed, …)`."""

    order_dependent = False  # whether `update` builds on the previous predictor or on the order of the picks
    pretrained = False  # whether `start` gives a trained model even without prior rows
    deterministic = False  # whether tests show that it refits identically, so that no fit need check it again
    exact_memo = False  # whether outputs are the same to the bit with a memo; if not, the final count is redone
    cache_bytes = 64 << 20  # memory for past predictors, which spare the end-of-fit replay from refitting them

    @abstractmethod
    def start(self, setup: Setup) -> Predictor:
        """The predictor before any pick. There may be no prior rows."""

    @abstractmethod
    def update(self, setup: Setup, previous: Predictor, picked: Rows, added: int) -> Predictor:
        """The predictor for `picked`, whose last `added` rows `previous` has not seen.

        An order-dependent learner gets the picks in pick order. Any other always gets the starting predictor and
        all the picks in tag order, so that its result cannot depend on how they were found.
        """

    def costly_start(self, predictor: Predictor) -> bool:
        """Whether to skip training a second time, to see that it repeats. Stored weights load either way."""
        return bool(predictor.arrays())

    def loop_defaults(self, task: Task) -> dict[str, Any]:
        """Values that suit this learner for the estimator's "auto" parameters, such as {"blocks": 16}."""
        return {}
