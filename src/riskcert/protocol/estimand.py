"""One mean loss to put an upper limit on, and how a chunk of rows is tallied for it."""

from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np

from riskcert.data.observations import AGAINST
from riskcert.errors import RiskcertError
from riskcert.protocol.budget import Budget
from riskcert.protocol.claim import Scale
from riskcert.protocol.learner import Outputs
from riskcert.protocol.losses import Loss
from riskcert.protocol.metrics import METRICS, Among
from riskcert.protocol.sample import Chunk
from riskcert.protocol.tally import Tally

_CLIPPED_AT_THE_RANGE = ("mae", "mse", "rmse")


@dataclass(frozen=True)
class Estimand:
    metric: str
    words: str
    loss: Loss
    scale: Scale  # from the limit to the metric
    budget: Budget
    where: Mapping[str, Any] = field(default_factory=dict)
    among: Among = Among.ALL
    label: int | None = None  # the positive class
    subgroup: tuple[str, int] | None = None  # a side column, and the index of one of its values
    answered_only: bool = False
    complement: bool = False  # 1 - loss is tallied, afresh, for a limit on the other side
    steers: bool = False  # the plain loss, which a run watches and the prior rows forecast
    predictor: str = "the model"

    @classmethod
    def of(cls, loss: Loss, budget: Budget, **fields: Any) -> "Estimand":
        """The mean of a loss over all rows."""
        return cls(loss.metric, loss.words, loss, loss.scale, budget, **fields)

    @property
    def reads_prediction(self) -> bool:
        """Whether it depends on the predictor which rows count."""
        return self.answered_only or self.among.reads_prediction

    @property
    def is_conditional(self) -> bool:
        return self.answered_only or self.among is not Among.ALL or self.subgroup is not None

    @property
    def is_binary(self) -> bool:
        return self.loss.binary and self.metric != "difference"

    def rows(self, outputs: Outputs, chunk: Chunk) -> np.ndarray:
        """Which rows count."""
        counted = np.ones(len(chunk.y), dtype=bool)
        if self.among is not Among.ALL:
            positive, flagged = chunk.y == self.label, outputs.prediction == self.label
            counted = {
                Among.POSITIVE: positive, Among.NEGATIVE: ~positive, Among.FLAGGED: flagged, Among.UNFLAGGED: ~flagged,
                Among.POSITIVE_OR_FLAGGED: positive | flagged,
            }[self.among]  # fmt: skip
        if self.subgroup is not None:
            counted &= chunk.side[self.subgroup[0]] == self.subgroup[1]
        return counted & ~outputs.declined if self.answered_only and outputs.declined is not None else counted

    def losses(self, outputs: Outputs, chunk: Chunk) -> np.ndarray:
        """Each row's loss, in [0, 1] unless it is assumed sub-Gaussian."""
        values = self.loss.scaled(outputs, chunk.y)
        if self.metric == "difference":
            if self.loss.is_custom and outputs.prediction.dtype.kind != "f" and (chunk.side[AGAINST] < 0).any():
                raise RiskcertError(
                    "The old model predicts a label that the data lack, which has no loss of your own. "
                    "Replace those predictions, or compare the error rates."
                )
            values = (1 + values - self.loss.scaled(Outputs(chunk.side[AGAINST]), chunk.y)) / 2
        return 1 - values if self.complement else values

    def tally(self, outputs: Outputs, chunk: Chunk, unpicked: np.ndarray) -> Tally:
        values, cut = self.losses(outputs, chunk), self._cut_off(outputs, chunk)
        picked = ~unpicked
        if chunk.starts is not None:
            values = np.add.reduceat(values, chunk.starts) / np.diff(chunk.starts, append=len(values))
            cut = None if cut is None else np.logical_or.reduceat(cut, chunk.starts)
        elif self.is_conditional:
            counted = self.rows(outputs, chunk)
            unpicked, picked = unpicked & counted, picked & counted
        if self.metric == "difference":
            tally = Tally.of_differences(values[unpicked])
        elif self.is_binary and chunk.starts is None:
            errors = int(np.count_nonzero(np.logical_and(values, unpicked)))
            tally = Tally.of_errors(errors, int(np.count_nonzero(unpicked)))
        else:
            tally = Tally.of_losses(values[unpicked], bounded=self.loss.sigma is None)
        return replace(
            tally, picked=int(np.count_nonzero(picked)), clipped=0 if cut is None else int(cut[unpicked].sum())
        )

    def _cut_off(self, outputs: Outputs, chunk: Chunk) -> np.ndarray | None:
        if self.loss.metric not in _CLIPPED_AT_THE_RANGE or self.loss.sigma is not None:
            return None
        with np.errstate(over="ignore"):
            return self.loss.function(outputs, chunk.y) > self.loss.scale.width

    def other_side(self) -> "Estimand":
        return replace(self, scale=replace(self.scale, flipped=not self.scale.flipped), complement=True, steers=False)

    @property
    def is_rate(self) -> bool:
        return self.loss.binary or (self.metric in METRICS and METRICS[self.metric].is_rate)
