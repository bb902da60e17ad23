"""Scores a committee on the certified rows, leaving out each voter's own compression set."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Self

import numpy as np

from riskcert.methods.gibbs.voters import MOST_PAIRED_VOTERS, Voters, pair_counts, pair_rates
from riskcert.methods.sample import Sample

# Each term of the tandem loss takes a handful of roundings, and their sum one more.
_ROUNDING_MARGIN = 1 + 2.0**-46


@dataclass(frozen=True, eq=False)
class Scores:
    errors: np.ndarray  # of each voter
    tandem_loss: float  # the mean, over two voters drawn by weight, of how often both err; rounded up
    vote_loss: float  # each row judged by the voters that left it out, and counted by their weight; enters no bound

    @classmethod
    def of(
        cls, sample: Sample, voters: Voters, sets: Sequence[np.ndarray], weights: np.ndarray, rows_left_by_two: int
    ) -> Self:
        count, paired = len(sets), len(sets) <= MOST_PAIRED_VOTERS
        errors = np.zeros(count, dtype=np.int64)
        together, left_out = np.zeros((2, count * paired, count * paired), dtype=np.int64)
        squares, outvoted, judged = 0, 0.0, 0.0
        for chunk in sample.chunks():
            if not (rows := len(chunk.units)):
                continue
            predict, at = voters.on(chunk.features()), np.arange(rows)
            order = np.argsort(chunk.units)
            ascending = chunk.units[order]
            votes = np.zeros((rows, len(sample.task.labels)), dtype=np.int64)
            wrong_masks, unpicked_masks = [], []
            for voter, own in enumerate(sets):
                prediction, unpicked = predict(voter), _outside(ascending, order, own)
                wrong = (prediction != chunk.y) & unpicked
                errors[voter] += np.count_nonzero(wrong)
                votes[at, prediction] += weights[voter] * unpicked
                if paired:
                    wrong_masks.append(wrong)
                    unpicked_masks.append(unpicked)
            if paired:
                together += pair_counts(np.array(wrong_masks))
                left_out += pair_counts(np.array(unpicked_masks))
            present = votes.sum(axis=1)
            squares += sum(mass * mass for mass in (present - votes[at, chunk.y]).tolist())
            outvoted += math.fsum(present[votes.argmax(axis=1) != chunk.y])
            judged += math.fsum(present)
        total = int(weights.sum())
        if paired:
            shares = weights / total
            tandem = math.fsum((np.outer(shares, shares) * pair_rates(together, left_out)).ravel())
        else:
            # Dividing every pair's count by the least number of rows that any pair has can only raise the loss.
            tandem = squares / (total * total * max(rows_left_by_two, 1))
        return cls(errors, min(1.0, tandem * _ROUNDING_MARGIN), outvoted / judged)


def _outside(units: np.ndarray, order: np.ndarray, own: np.ndarray) -> np.ndarray:
    """Which rows of a chunk are not in `own`. `order` sorts the chunk into the ascending `units`."""
    at = np.minimum(np.searchsorted(units, own), len(units) - 1)
    outside = np.ones(len(units), dtype=bool)
    outside[order[at[units[at] == own]]] = False
    return outside
