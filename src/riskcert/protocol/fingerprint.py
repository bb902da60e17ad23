"""Tells one predictor from another: by its weights where it has them, or else by its outputs on some probe rows."""

from dataclasses import dataclass
from typing import Any, Self

import numpy as np

from riskcert.protocol.columns import plain_column
from riskcert.protocol.digest import digest_arrays
from riskcert.protocol.learner import Predictor, Runtime
from riskcert.protocol.rows import join
from riskcert.protocol.sample import KeptRows

_PROBE_ROWS = 64
OUTPUTS = "probe_outputs"


@dataclass(frozen=True, eq=False)
class Fingerprint:
    arrays: dict[str, np.ndarray]

    @classmethod
    def of(cls, predictor: Predictor, runtime: Runtime, kept: KeptRows) -> Self:
        if weights := predictor.arrays():
            return cls(weights)
        probe = _probe(kept)
        return cls({OUTPUTS: np.empty((0, 0)) if probe is None else predictor.fingerprint(runtime.prepare(probe))})

    @property
    def has_weights(self) -> bool:
        return set(self.arrays) != {OUTPUTS}

    @property
    def digest(self) -> str:
        return digest_arrays(self.arrays)

    def matches(self, other: Self) -> bool:
        """Weights must be equal to the bit. Outputs may differ by rounding, as they do between processors.

        No bound rests on this allowance: a model without stored weights is refitted, and it is that refit which
        the verifier scores and which ships.
        """
        if self.has_weights or other.has_weights:
            return self.digest == other.digest
        mine, theirs = self.arrays[OUTPUTS], other.arrays[OUTPUTS]
        return mine.shape == theirs.shape and np.allclose(mine, theirs, rtol=1e-7, atol=1e-9, equal_nan=True)


def _probe(kept: KeptRows) -> Any:
    """Some kept rows, and mixtures of them: most models fit their own rows, so those alone tell little."""
    few = [rows.take(np.arange(min(len(rows), _PROBE_ROWS))) for rows in (kept.picked, kept.setup.prior)]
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
