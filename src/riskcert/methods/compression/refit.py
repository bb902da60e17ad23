"""The plainest reconstruction: fit a learner on the picked rows in tag order, with no message."""

from collections.abc import Mapping
from typing import Any

import numpy as np

from riskcert.data.rows import Rows
from riskcert.errors import RiskcertError
from riskcert.methods.compression.method import Reconstruction
from riskcert.methods.scoring import refit
from riskcert.protocol.learner import Learner, Predictor, Runtime, Setup
from riskcert.protocol.remarks import Remark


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
    def __init__(self, learner: Learner) -> None:
        self.inner = self.learner = learner
        self._start: tuple[Setup, Predictor] | None = None

    def rebuild(self, setup: Setup, picked: Rows, message: Mapping[str, Any]) -> Predictor:
        if message:
            raise RiskcertError("This learner takes no message, but the certificate holds one.")
        if self._start is None or self._start[0] is not setup or not len(picked):
            self._start = setup, self.learner.start(setup)
        return refit(self.learner, setup, self._start[1], picked)
