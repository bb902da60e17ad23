"""Which of a certificate's claims can be watched, and the bets that a table of results gives against each."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass, replace
from functools import cached_property
from itertools import permutations
from typing import Any

import numpy as np

from riskcert.data.results import AGAINST, STRATUM, Results
from riskcert.protocol.certificate import Certificate
from riskcert.protocol.claim import Claim
from riskcert.protocol.metrics import Metric, unit_weights
from riskcert.protocol.sampling import Sampling
from riskcert.workflows.monitoring.wager import DRAWN, bet_sums

# A subgroup's losses are kept as counts on this grid, which is finest at its ends. It is part of the state's format.
_GRID = (1 - np.cos(np.linspace(0, np.pi, 33))) / 2


@dataclass(frozen=True)
class Watch:
    """The test of one claim. `sums` has a row for each part: a stratum, a class or a subgroup, or else the whole."""

    claim: Claim
    metric: Metric
    sampling: Sampling
    table: int = 0  # whose results it reads, where a certificate is about several models

    @cached_property
    def limit(self) -> float:
        """On the mean loss, in [0, 1] unless the loss has no range."""
        claim, scale = self.claim, self.metric.scale
        if self.metric.judged:  # the claim was worked out on a wider scale, for the judge's correction
            share = (claim.bound - scale.offset) / scale.width
            return 1 - share if scale.flipped else share
        # A majority vote's claim is twice the limit that it records.
        return claim.value * (1.0 if self.metric.name == "quantile" else claim.scale.width / scale.width)

    @cached_property
    def wagers(self) -> list[list[int]]:
        """The parts that each wager reads.

        A largest gap is within its limit only if every ordered pair's is, and a calibration error only if it is at
        every choice of signs. So each of those has a wager, and the mean of their wealths is a fair bet too.
        """
        parts, strata = range(len(self.metric.parts) or 1), len(self._shares)
        if self.metric.name == "gap":
            return [list(pair) for pair in permutations(parts, 2)]
        if self.metric.name == "balanced_error":
            return [list(parts)]
        return [list(range(part * strata, (part + 1) * strata)) for part in parts]

    @cached_property
    def _shares(self) -> np.ndarray:
        """Of the strata that can meet the claim's condition. For the balanced error, the classes are the strata."""
        if self.metric.name == "balanced_error":
            return np.ones(len(self.metric.parts))
        return np.array([self.sampling.stratum_shares[at][1] for at in self.metric.strata(self.sampling)] or [1.0])

    def sums(self, results: Results) -> np.ndarray:
        """All that the bets need of a table. The sums of several tables add up to those of the whole."""
        return np.array([row for part in self.metric.parts or [self.metric] for row in self._sums(part, results)])

    def _sums(self, part: Metric, results: Results) -> list[np.ndarray]:
        counted, outputs, sampling = part.counted(results), results.outputs, self.sampling
        if part.name == "quantile":
            beyond = np.less if part.scale.flipped else np.greater
            losses = beyond(outputs.prediction, self.claim.bound) | outputs.unanswered
        elif part.paired and AGAINST not in results.side:
            losses = counted = np.zeros_like(counted)
        else:
            losses = part.losses(results)
        if self.metric.name == "gap":
            return [_on_grid(losses[counted].astype(np.float64))]
        # The rows with a true value are a random sample, so they test a judge's claim by themselves.
        counted = counted & ~outputs.unanswered if part.judged else counted
        rows = results.unit_sums(counted)
        means = results.unit_sums(np.where(counted, losses, 0.0)) / np.maximum(rows, 1)
        weights = unit_weights(rows, results, sampling) / (part.max_weight(sampling) or 1)
        if len(strata := part.strata(sampling)) > 1:
            drawn = [(results.y if sampling.strata_are_classes else results.side[STRATUM]) == at for at in strata]
        else:
            drawn = [rows > 0]
        return [bet_sums(self.limit, means[own], np.ones(np.count_nonzero(own)), weights[own]) for own in drawn]

    def bet(self, parts: np.ndarray) -> np.ndarray:
        """One wager's sums, from those of its parts. Nothing is bet unless each part has a row.

        For a gap, the rows of two subgroups are paired, and a pair's loss is (1 + x_a - x_b)/2. No one pairing is
        chosen: the logarithm of the wealth is averaged over all of them, which by Jensen's inequality wins no more.

        For strata, a row's factor is raised to the power of its weight, which is its stratum's share over its stratum's
        rows, scaled so that the largest is 1. By Jensen's inequality again, the product has a mean of at most
        exp(λ·Σ weight·(stratum's mean - B)/B), which is at most 1 while the claim holds.
        """
        sizes = parts[:, DRAWN]
        if not sizes.all():
            return bet_sums(self.limit, np.empty(0), np.empty(0))
        if self.metric.name == "gap":
            counts = np.outer(parts[0, 1:], parts[1, 1:]) / sizes.max()
            return bet_sums(self.limit, (1 + np.subtract.outer(_GRID, _GRID))[counts > 0] / 2, counts[counts > 0])
        weights = self._shares / sizes
        return np.asarray(weights / weights.max() @ parts)

    def measured(self, mean_loss: float) -> float:
        """In the metric's own terms. For a quantile, that is the share of values beyond its limit."""
        return mean_loss if self.metric.name == "quantile" else self.metric.scale.plain(mean_loss)


def _on_grid(losses: np.ndarray) -> np.ndarray:
    """Their number, and counts on the grid. Each is shared between two points, which keeps its mean and wins less."""
    below = np.minimum(np.searchsorted(_GRID, losses, side="right"), len(_GRID) - 1) - 1
    above = (losses - _GRID[below]) / np.diff(_GRID)[below]
    return np.append(len(losses), np.bincount(below, 1 - above, len(_GRID)) + np.bincount(below + 1, above, len(_GRID)))


def watches_of(
    certificate: Certificate, tables: Iterable[Iterable[Metric]]
) -> tuple[list[Watch], list[tuple[Claim, str]]]:
    """The claims that can be watched, and the others with the reason. `tables` has the metrics of each table."""

    def key(words: str, flipped: bool, where: Mapping[str, Any]) -> str:
        named = where.items() if certificate.rules.named_metrics else ()  # otherwise the words alone name a class
        return repr((words, flipped, sorted((str(name), value) for name, value in named)))

    known, watches, unwatched = dict[str, list[tuple[int, Metric]]](), [], []
    for table, metrics in enumerate(tables):
        for one in metrics:
            known.setdefault(key(one.words, one.scale.flipped, one.where), []).append((table, one))
    sampling = replace(certificate.sampling, grouped=certificate.groups is not None)
    for claim in certificate.claims:
        own = known.get(key(claim.quantity, claim.scale.flipped, claim.where))
        watch = Watch(claim, own[0][1], sampling, own.pop(0)[0]) if own else None
        if reason := _why_not(claim, watch, certificate.claims[0].predictor):
            unwatched.append((claim, reason))
        elif watch:
            watches.append(watch)
    return watches, unwatched


def _why_not(claim: Claim, watch: Watch | None, shipped: str) -> str | None:
    if claim.metric == "auc":
        return "it is a mean over pairs of rows, and the monitor bets on one row at a time"
    if claim.predictor not in (shipped, watch and watch.metric.predictor):
        return f"predict uses {shipped}"
    if watch is None:
        return "a labelled row and the model's prediction do not give its loss"
    metric = watch.metric
    if metric.name in ("gap", "balanced_error") and any(part.is_weighted(watch.sampling) for part in metric.parts):
        return "it combines several rates, and with groups, weights or strata no bet on such a combination is fair"
    if metric.loss.sigma is not None and metric.loss.is_custom:
        return "the loss has no declared range, and a bet needs its lower end"
    if metric.loss.sigma is None and not 0 < watch.limit < 1:
        return "its limit is the worst possible value, so it cannot stop holding"
    return None
