"""Certifies a compression set and message found in any way. The compression bounds hold for all of them at once."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np

from riskcert.data.rows import Rows
from riskcert.errors import RiskcertError
from riskcert.methods import guards
from riskcert.methods.fixed import GoalMethod
from riskcert.methods.method import Controls, Outcome, Step
from riskcert.methods.sample import Sample
from riskcert.methods.scoring import Scorer, refit, tally_unpicked
from riskcert.protocol.accountant import Accountant
from riskcert.protocol.budget import Budget
from riskcert.protocol.claim import Claim
from riskcert.protocol.evidence import Compressed
from riskcert.protocol.goal import Criteria, Goal
from riskcert.protocol.learner import Learner, Predictor, Runtime, Setup
from riskcert.protocol.remarks import Remark
from riskcert.protocol.tally import Tally


class Reconstruction(Runtime, ABC):
    """The part that a certificate trusts: how picks and a message make a predictor, and what the message costs."""

    @abstractmethod
    def rebuild(self, setup: Setup, picked: Rows, message: Mapping[str, Any]) -> Predictor:
        """The predictor for these picks, in tag order. Refuse any message that `message_nats` does not price."""

    def message_nats(self, setup: Setup, k: int, message: Mapping[str, Any]) -> float:
        """-ln P(message), rounded up, where P sums to at most 1 over the messages allowed with k picks."""
        return 0.0


@dataclass(frozen=True, eq=False)
class SearchSpace:
    """What a search for a compression set is given. It may look at every row, since the bound pays for any result."""

    sample: Sample
    criteria: Criteria
    accountant: Accountant
    progress: Callable[[Step], None]

    def price(self, tally: Tally, message_nats: float = 0.0) -> Claim:
        """The headline claim for a candidate whose unpicked units have this tally."""
        return self.accountant.claim(
            self.criteria.steering, tally, Compressed(self.sample.n - tally.units, message_nats)
        )

    def tally(self, predictor: Predictor, units: np.ndarray) -> Tally:
        return tally_unpicked(self.sample, self.scorer(predictor, units))[0]

    def scorer(self, predictor: Predictor, units: np.ndarray) -> Scorer:
        return Scorer.of(self.sample, predictor, self.criteria.decision, [self.criteria.steering], units)


Search = Callable[[SearchSpace], tuple[np.ndarray, dict[str, Any]]]
"""Finds distinct certified units and a JSON message. Nothing else of its work reaches the predictor."""


@dataclass
class Compression(GoalMethod):
    runtime: Reconstruction
    search: Search
    goal: Goal
    budget: Budget
    bound: str = "auto"

    def fit(self, sample: Sample, controls: Controls) -> Outcome:
        criteria = self.criteria(sample.setup)
        self.accountant(sample).check(criteria.metrics, with_picks=True)
        history: list[Step] = []

        def note(step: Step) -> None:
            history.append(step)
            controls.progress(step)

        found, message = self.search(SearchSpace(sample, criteria, self.accountant(sample), note))
        units = np.asarray(found, dtype=np.int64)
        sample.check_picks(units)
        predictor, again = (self.rebuild(sample.setup, sample.rows(units), message) for _ in range(2))
        guards.check_same_refit(predictor, again, sample.probe(guards.PROBE_ROWS).X)
        claims = self.measure(sample, predictor, units, message)
        note(Step(len(history), len(units), claims[0].empirical_loss, None, claims[0].bound, claims[0].method))
        return Outcome(predictor, units, message, claims, tuple(history), len(history) - 1)

    def rebuild(self, setup: Setup, picked: Rows, message: Mapping[str, Any]) -> Predictor:
        return self.runtime.rebuild(setup, picked.in_tag_order(), message)

    def accountant(self, sample: Sample) -> Accountant:
        return sample.accountant(bound=self.bound)

    def evidence(self, sample: Sample, units: np.ndarray, message: Mapping[str, Any]) -> Compressed:
        return Compressed(len(units), self.runtime.message_nats(sample.setup, len(units), message))


class Delegating(Runtime):
    """Builds and runs predictors under the conditions of another runtime."""

    inner: Runtime

    def environment(self) -> dict[str, Any]:
        return self.inner.environment()

    def session(self, environment: Mapping[str, Any]) -> Any:
        return self.inner.session(environment)

    def prepare(self, X: Any) -> Any:
        return self.inner.prepare(X)

    def restore(
        self, setup: Setup, picked: Rows, message: Mapping[str, Any], arrays: dict[str, np.ndarray]
    ) -> Predictor:
        return self.inner.restore(setup, picked, message, arrays)

    def assumptions(self) -> tuple[Remark | str, ...]:
        return self.inner.assumptions()


class Refit(Delegating, Reconstruction):
    """The simplest reconstruction: fit a learner on the picked rows in tag order, with no message."""

    def __init__(self, learner: Learner) -> None:
        self.inner = self.learner = learner
        self._start: tuple[Setup, Predictor] | None = None

    def rebuild(self, setup: Setup, picked: Rows, message: Mapping[str, Any]) -> Predictor:
        if message:
            raise RiskcertError("This learner takes no message, but the certificate holds one.")
        if self._start is None or self._start[0] is not setup or not len(picked):
            self._start = setup, self.learner.start(setup)
        return refit(self.learner, setup, self._start[1], picked)
