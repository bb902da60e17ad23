"""A metric turns a table of results into a loss and a weight for each unit. Its value is the weighted mean loss.

A condition is a weight of 0 or 1. Recall, for example, is the mean of "was missed" with weight 1 on the rows labelled
positive, and precision is the same with weight 1 on the rows predicted positive.
"""

from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from fractions import Fraction
from typing import Any

import numpy as np

from riskcert.data.results import AGAINST, STRATUM, WEIGHT, Outputs, Results
from riskcert.errors import RiskcertError
from riskcert.protocol.budget import Budget
from riskcert.protocol.catalogue import Among
from riskcert.protocol.claim import Scale
from riskcert.protocol.losses import Loss
from riskcert.protocol.sampling import PLAIN, Sampling
from riskcert.protocol.tally import Tally

_LARGEST_SUM = 1e300


@dataclass(frozen=True)
class Metric:
    name: str
    words: str
    loss: Loss
    scale: Scale  # from a limit on the mean loss to the metric's own terms
    budget: Budget
    where: Mapping[str, Any] = field(default_factory=dict)  # its class and subgroup, as the claim states them
    among: Among = Among.ALL
    label: int | None = None  # the positive class
    subgroup: tuple[str, int] | None = None  # a side column, and the index of one of its values
    answered_only: bool = False  # rows that the model declines do not count
    paired: bool = False  # the loss is (1 + new loss - old loss) / 2, on the same row
    judged: bool = False  # only some rows have a true value, and all have a judge's
    complement: bool = False  # 1 - loss is tallied, afresh, for a limit on the other side
    target: float | None = None  # a limit on the mean loss that was fixed beforehand, and is all that is claimed
    steers: bool = False  # it is the plain loss, which a run watches and for which the prior rows place the stakes
    predictor: str = "the model"
    # The balanced error has a part for each class, a gap for each subgroup, and calibration for each choice of signs.
    parts: tuple["Metric", ...] = ()

    @classmethod
    def of(cls, loss: Loss, budget: Budget, **fields: Any) -> "Metric":
        """The mean of a loss over all rows."""
        return cls(loss.metric, loss.words, loss, loss.scale, budget, **fields)

    def changed(self, **fields: Any) -> "Metric":
        """With these fields replaced, in its parts too."""
        return replace(self, parts=tuple(part.changed(**fields) for part in self.parts), **fields)

    def funded(self, budget: Budget) -> "Metric":
        """With this share of δ, divided among the limits of its parts that must all hold."""
        limits = len(self.parts) if self.name == "balanced_error" else 1
        parts = tuple(replace(part, budget=budget.one_of(limits)) for part in self.parts)
        return replace(self, budget=budget, parts=parts)

    def other_side(self) -> "Metric":
        scale = replace(self.scale, flipped=not self.scale.flipped)
        parts = tuple(part.other_side() for part in self.parts)
        return replace(self, scale=scale, complement=not self.complement, steers=False, parts=parts)

    @property
    def reads_prediction(self) -> bool:
        """Whether it depends on the predictor which rows count."""
        return self.answered_only or self.among.reads_prediction

    @property
    def is_conditional(self) -> bool:
        return self.answered_only or self.among is not Among.ALL or self.subgroup is not None

    @property
    def is_binary(self) -> bool:
        return self.loss.binary and not self.paired

    @property
    def is_rate(self) -> bool:
        return self.name == "calibration" or (self.loss.binary and self.name != "quantile")

    @property
    def needs_table(self) -> bool:
        """Whether its claim sorts or pairs the rows, so that tallies of chunks are not enough."""
        return self.name in ("auc", "gap", "quantile") or self.judged

    @property
    def has_gap(self) -> bool:
        """Whether it is a mean with two sides, so that two subgroups' values differ by a difference of means."""
        curved = self.scale.harmonic or self.scale.root
        return not (self.parts or self.needs_table or self.paired or curved or self.loss.sigma)

    def strata(self, sampling: Sampling) -> list[int]:
        """The strata whose rows can meet its condition, as known beforehand. Within one, rows are plain draws."""
        every = list(range(len(sampling.stratum_shares)))
        if self.subgroup is not None and self.subgroup[0] == sampling.stratum_column:
            return [self.subgroup[1]]
        if sampling.strata_are_classes and self.among in (Among.POSITIVE, Among.NEGATIVE):
            return [label for label in every if (label == self.label) == (self.among is Among.POSITIVE)]
        return every

    def max_weight(self, sampling: Sampling) -> float | None:
        """The most that a unit can weigh, or None if the units that count all weigh the same."""
        if sampling.grouped:
            return sampling.max_group_size or (1 if self.is_conditional else None)
        return sampling.max_weight

    def is_weighted(self, sampling: Sampling) -> bool:
        return self.max_weight(sampling) is not None or len(self.strata(sampling)) > 1

    def counted(self, results: Results) -> np.ndarray:
        """Which rows meet its condition."""
        outputs, counted = results.outputs, np.ones(len(results.y), dtype=bool)
        if self.among is not Among.ALL:
            counted = positive = results.y == self.label
            if self.among.reads_prediction:
                flagged = np.where(outputs.unanswered, ~positive, outputs.prediction == self.label)
                counted = flagged | positive if self.among is Among.POSITIVE_OR_FLAGGED else flagged
            counted = ~counted if self.among in (Among.NEGATIVE, Among.UNFLAGGED) else counted
        if self.subgroup is not None:
            counted = counted & (results.side[self.subgroup[0]] == self.subgroup[1])
        return counted & ~outputs.declined if self.answered_only and outputs.declined is not None else counted

    def losses(self, results: Results) -> np.ndarray:
        """Each row's loss, in [0, 1] unless it is assumed sub-Gaussian."""
        return self._losses(results)[0]

    def _losses(self, results: Results) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """The losses; the same in the loss's own units, with no cap; and the new model's own among those."""
        own = uncapped = self.loss.uncapped(results.outputs, results.y)
        values = self.loss.to_unit(own)
        if self.paired:
            if self.loss.is_custom and Outputs(results.side[AGAINST]).unanswered.any():
                raise RiskcertError(
                    "The old model gives no label of the data on some rows, and a loss of your own has no value there. "
                    "Replace those predictions, or compare the error rates."
                )
            old = self.loss.uncapped(Outputs(results.side[AGAINST]), results.y)
            values, uncapped = (1.0 + values - self.loss.to_unit(old)) / 2, own.astype(np.float64) - old
        return 1.0 - values if self.complement else values, uncapped, own

    def tally(self, results: Results, sampling: Sampling = PLAIN) -> Tally:
        if self.needs_table:
            return Tally()
        if self.parts:
            return Tally(parts=tuple(part.tally(results, sampling) for part in self.parts))
        values, uncapped, own = self._losses(results)
        capped = (uncapped, self.loss.is_cut(own)) if self.loss.has_cap else None
        return self.tally_of(values, self.counted(results), results, sampling, capped)

    def tally_of(
        self,
        values: np.ndarray,
        counted: np.ndarray,
        results: Results,
        sampling: Sampling,
        capped: tuple[np.ndarray, np.ndarray] | None = None,
    ) -> Tally:
        """The tally of these losses on these rows. `capped` is their uncapped losses, and which of those were cut."""
        if len(self.strata(sampling)) <= 1:
            return self._tally(values, counted, results, sampling, capped)
        strata, parts = results.y if sampling.strata_are_classes else results.side[STRATUM], []
        for stratum in self.strata(sampling):
            own = strata == stratum
            part = self._tally(values, counted & own, results, sampling, capped)
            parts.append(replace(part, drawn=int(np.count_nonzero(own))))
        return Tally(sum(part.units for part in parts), parts=tuple(parts))

    def _tally(
        self,
        values: np.ndarray,
        counted: np.ndarray,
        results: Results,
        sampling: Sampling,
        capped: tuple[np.ndarray, np.ndarray] | None,
    ) -> Tally:
        weighted, grouped = self.max_weight(sampling) is not None, results.starts is not None
        rows = results.unit_sums(counted)
        counts = rows > 0 if grouped else rows
        kept = counts if results.picked is None else counts & ~results.picked
        units = int(np.count_nonzero(kept))
        picked = int(np.count_nonzero(counts)) - units
        if self.is_binary and not (weighted or grouped):
            return replace(Tally.of_errors(int(np.count_nonzero(np.logical_and(values, kept))), units), picked=picked)

        weights = unit_weights(rows, results, sampling)

        def unit_means(of_rows: np.ndarray) -> np.ndarray:
            return results.unit_sums(np.where(counted, of_rows, 0.0)) / np.maximum(rows, 1)

        means, figures = unit_means(values), dict[str, Any]()
        if weighted:
            figures |= {"weight": _sum(weights[kept]), "weighted_loss": _sum((weights * means)[kept])}
        if grouped:
            figures |= {"rows": _sum(rows[kept]), "row_loss": _sum((rows * means)[kept])}
        if capped is not None:
            # The picks count here, since they may be the very rows whose errors were cut.
            cut = results.unit_sums(capped[1] & counted) > 0
            figures |= {"cut": int(np.count_nonzero(cut & kept)), "any_cut": int(np.count_nonzero(cut))}
            uncapped = unit_means(np.clip(np.nan_to_num(capped[0]), -_LARGEST_SUM, _LARGEST_SUM))
            figures |= {"uncapped_weight": _sum(weights), "uncapped_loss": _sum(weights * uncapped)}
        centred = self.paired or self.name == "calibration"
        tally = Tally.of_losses(
            means[kept], weights[kept] if weighted else None, bounded=self.loss.sigma is None, centred=centred
        )
        return replace(tally, picked=picked, figures=figures)


def unit_weights(rows: np.ndarray, results: Results, sampling: Sampling) -> np.ndarray:
    """Each unit's weight, given how many of its rows meet a metric's condition.

    A group weighs the share of its rows that count. With a weight of 1 for every group that has such a row, a patient
    with one flagged scan would count as much in the precision as a patient with fifty.
    """
    whole = results.starts is None or sampling.max_group_size
    weights = rows.astype(np.float64) if whole else rows / results.sizes
    return weights * results.side[WEIGHT] if sampling.max_weight is not None else weights


def _sum(values: np.ndarray) -> Fraction:
    """As a fraction, so that the sums of chunks add up alike in any order."""
    with np.errstate(over="ignore"):
        total = float(np.sum(values))
    if total != total:
        raise RiskcertError("Some losses are infinite in both directions. Check the predictions and the loss.")
    return Fraction(min(max(total, -_LARGEST_SUM), _LARGEST_SUM))
