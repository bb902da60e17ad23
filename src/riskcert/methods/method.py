"""What every way of certifying provides, so that all of them share one certificate, archive and verifier."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from typing import Any, Protocol

import numpy as np

from riskcert.data.rows import Rows
from riskcert.methods.sample import Sample
from riskcert.methods.scoring import ChunkMap
from riskcert.protocol.certificate import Step
from riskcert.protocol.claim import Claim
from riskcert.protocol.decision import Decision
from riskcert.protocol.learner import Predictor, Runtime, Setup
from riskcert.protocol.losses import Loss, classification_loss
from riskcert.protocol.remarks import Remark


class Journal(Protocol):
    """Where a pick run notes each finished step and the batch that follows it, so that it can be resumed."""

    def entries(self) -> list[tuple[Step, np.ndarray]]: ...

    def append(self, step: Step, batch: np.ndarray) -> None: ...


@dataclass(frozen=True)
class Controls:
    """How a run is watched and where it is scored. None of this can change a finished run's result."""

    progress: Callable[[Step], None] = field(default=lambda step: None)
    journal: Journal | None = None
    chunk_map: ChunkMap = map


@dataclass(frozen=True, eq=False)
class Outcome:
    predictor: Predictor
    units: np.ndarray  # the certified units that rebuilding needs, in the order that `rebuild` gets them
    message: dict[str, Any]  # JSON: all else that `rebuild` and `measure` need
    claims: tuple[Claim, ...]  # exactly what `measure` gives; the first is about `predictor` as it ships
    history: tuple[Step, ...] = ()
    chosen_step: int | None = None
    stop_reason: str | None = None
    notes: tuple[Remark, ...] = ()


class Method(ABC):
    """Built from the recipe alone. The verifier hands it picks and messages from a file, so it trusts neither:
    where one is malformed or does not hold, it raises a `RiskcertError`.
    """

    runtime: Runtime
    takes_stored_weights = ""  # if the verifier may score the stored weights without retraining, why

    def settle(self, sample: Sample) -> Sample:
        """The sample with its final split and forecast, decided from the rows set aside so far and from no others."""
        return sample

    @abstractmethod
    def fit(self, sample: Sample, controls: Controls) -> Outcome:
        """Choose the picks and the message, and certify the predictor that `rebuild` makes of them."""

    @abstractmethod
    def rebuild(self, setup: Setup, picked: Rows, message: Mapping[str, Any]) -> Predictor:
        """The predictor, from nothing but these."""

    @abstractmethod
    def measure(
        self, sample: Sample, predictor: Predictor, units: np.ndarray, message: Mapping[str, Any]
    ) -> tuple[Claim, ...]:
        """Score the predictor afresh and give the accountant the evidence, with costs worked out from the message."""

    def replay(self, sample: Sample, units: np.ndarray, message: Mapping[str, Any]) -> Predictor | None:
        """Where a bound depends on how the picks were found: find them again, and return the resulting predictor.

        Raises `NotReproducibleError` if they come out otherwise. None means that no bound depends on it.
        """
        return None

    def limits(self, setup: Setup) -> tuple[float, float] | None:
        """The range within which a regressor's predictions are kept."""
        return None

    def decision(self, setup: Setup) -> Decision:
        """What is done with the outputs, as far as the recipe fixes it. Claims add what was chosen to meet them."""
        return Decision(self.limits(setup))

    def headline_loss(self, setup: Setup) -> Loss:
        return classification_loss("zero_one")

    def assumptions(self, setup: Setup) -> tuple[Remark | str, ...]:
        return self.runtime.assumptions()
