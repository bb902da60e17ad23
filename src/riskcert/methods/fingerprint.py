"""Tells one predictor from another: by its weights, where it has them, and by its outputs on some probe rows."""

from dataclasses import dataclass
from typing import Any, Self

import numpy as np

from riskcert.data.columns import plain_column
from riskcert.data.digest import digest_arrays, digest_json
from riskcert.data.rows import join
from riskcert.errors import CodeNeededError, MissingExtraError
from riskcert.methods.sample import KeptRows
from riskcert.protocol.learner import Predictor, Runtime
from riskcert.protocol.rules import Rules

_PROBE_ROWS = 64
_PROBE_ROWS_WITH_WEIGHTS = 8  # the weights say the most, and a large network is slow
_OUTPUTS = "probe_outputs"


@dataclass(frozen=True, eq=False)
class Fingerprint:
    weights: dict[str, np.ndarray]
    outputs: np.ndarray

    @classmethod
    def of(cls, predictor: Predictor, runtime: Runtime, kept: KeptRows) -> Self:
        weights = predictor.arrays()
        return cls(weights, probe_outputs(predictor, runtime, kept, bool(weights)))

    @classmethod
    def from_arrays(cls, arrays: dict[str, np.ndarray]) -> Self:
        return cls({name: array for name, array in arrays.items() if name != _OUTPUTS}, arrays[_OUTPUTS])

    def to_arrays(self) -> dict[str, np.ndarray]:
        return {name: array.copy(order="C") for name, array in {**self.weights, _OUTPUTS: self.outputs}.items()}

    @property
    def digest(self) -> str:
        return digest_arrays(self.weights or {_OUTPUTS: self.outputs})

    def digest_with(self, model: Any, rules: Rules) -> str:
        """The predictor's digest in a certificate. `model` is its description, which pins whatever came fitted."""
        return digest_json([self.digest, model]) if rules.stored_models else self.digest

    def matches(self, other: Self) -> bool:
        """Weights must be equal to the bit. Outputs may differ by rounding, as they do between processors.

        No bound rests on this allowance: the verifier scores the predictor that ships, and compares exactly.
        """
        mine, theirs = self.outputs, other.outputs
        if mine.shape != theirs.shape or digest_arrays(self.weights) != digest_arrays(other.weights):
            return False
        if not self.weights:
            return bool(np.allclose(mine, theirs, rtol=1e-7, atol=1e-9, equal_nan=True))
        # Networks work in float32, where a near tie may even change the class, so only the scores are compared.
        scores = slice(1 if mine.shape[1] > 1 else 0, None)
        slack = 1e-3 * np.abs(mine[:, scores]).max(initial=0.0, where=np.isfinite(mine[:, scores]))
        return bool(np.allclose(mine[:, scores], theirs[:, scores], rtol=0, atol=slack, equal_nan=True))


def probe_outputs(predictor: Predictor, runtime: Runtime, kept: KeptRows, has_weights: bool) -> np.ndarray:
    probe = _probe(kept, _PROBE_ROWS_WITH_WEIGHTS if has_weights else _PROBE_ROWS)
    try:
        return (
            np.empty((0, 0))
            if probe is None
            else runtime.probe(predictor, probe, None if kept.probe is None else kept.probe.positions)
        )
    except Exception as error:
        if not kept.probe_is_made_up or isinstance(error, CodeNeededError | MissingExtraError):
            raise
        return np.empty((0, 0))  # a model may refuse made-up rows; its weights or its recipe still pin it


def _probe(kept: KeptRows, most: int) -> Any:
    """Some kept rows, and mixtures of them: most models fit their own rows, so those alone tell little."""
    if kept.probe is not None:
        return kept.probe.X
    few = [rows.take(np.arange(min(len(rows), most))) for rows in (kept.picked, kept.setup.prior)]
    rows, layout = few[0] + few[1], kept.setup.task.layout
    count = len(rows)
    if not count:
        return None
    if layout.columns:
        cells = [plain_column(rows.X, at) for at in range(layout.width)]
        return layout.frame_of([np.concatenate([column, np.roll(column, at)]) for at, column in enumerate(cells)])
    if not isinstance(rows.X, np.ndarray):
        return rows.X
    flat, columns = rows.X.reshape(count, -1), np.arange(layout.width)
    return join(rows.X, flat[(np.arange(count)[:, None] + columns) % count, columns].reshape(rows.X.shape))
