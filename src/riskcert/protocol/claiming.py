"""From a table of results to claims. Issuing and verifying both come through here, whatever made the table."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace
from fractions import Fraction

import numpy as np

from riskcert.data.results import Results
from riskcert.errors import RiskcertError
from riskcert.protocol import figures, targets, two_samples
from riskcert.protocol.accountant import Accountant
from riskcert.protocol.claim import NO_ROWS, Claim
from riskcert.protocol.evidence import Evidence, HoldOut, StoppedEarly
from riskcert.protocol.goal import Criteria
from riskcert.protocol.metrics import Metric
from riskcert.protocol.sampling import Sampling
from riskcert.protocol.tally import Tally

Tallies = tuple[Tally, ...]  # one for each metric


@dataclass(frozen=True)
class Tallier:
    """Tallies one chunk of the table. It is small, so it can be sent to wherever the chunk is."""

    metrics: tuple[Metric, ...]
    sampling: Sampling
    classes: int = 0

    @classmethod
    def of(cls, criteria: Criteria, sampling: Sampling) -> "Tallier":
        return cls(criteria.metrics, sampling, criteria.classes)

    def __call__(self, results: Results) -> Tallies:
        tallies = []
        for at, metric in enumerate(self.metrics):
            counts = {} if at else figures.table_counts(results, self.classes)
            counts |= figures.reliability_counts(metric, results) if metric.name == "calibration" else {}
            tally = metric.tally(results, self.sampling)
            tallies.append(replace(tally, figures={**tally.figures, **counts}))
        return tuple(tallies)

    def total(self, chunks: Iterable[Tallies]) -> Tallies:
        total = (Tally(),) * len(self.metrics)
        for tallies in chunks:
            total = tuple(mine + theirs for mine, theirs in zip(total, tallies, strict=True))
        return total


def claims_from_tallies(
    criteria: Criteria, accountant: Accountant, evidence: Evidence, tallies: Tallies
) -> tuple[Claim, ...]:
    """For a table that came in chunks, with `criteria.decision` applied. Not where `criteria.needs_table`."""
    accountant.check(criteria.metrics, with_picks=bool(evidence.k))
    assert not criteria.needs_table
    pairs = zip(criteria.metrics, tallies, strict=True)
    return _stated([accountant.claim(metric, tally, evidence) for metric, tally in pairs], tallies)


def claims_from_table(
    criteria: Criteria, accountant: Accountant, evidence: Evidence, results: Results, scores: targets.ScoreKind
) -> tuple[Claim, ...]:
    """For the results on all certified units at once, with `criteria.decision` applied."""
    accountant.check(criteria.metrics, with_picks=bool(evidence.k))
    if isinstance(evidence, StoppedEarly) and criteria.needs_table:
        raise RiskcertError("Only a mean can be certified when stopping early. Ask about all the rows instead.")
    choice = targets.choose(criteria, results, scores, accountant, evidence)
    if choice is not None:
        results = replace(results, outputs=replace(criteria.decision, **choice.decision).applied(results.outputs))
    tallies, claims = Tallier.of(criteria, accountant.sampling)(results), []
    for metric, tally in zip(criteria.metrics, tallies, strict=True):
        if choice is not None and metric is choice.metric:
            claims.append(choice.claimed(accountant, tally, evidence))
        elif metric.name == "auc":
            claims.append(_auc_claim(metric, results, accountant, evidence))
        elif metric.name == "gap":
            claims.append(two_samples.gap_claim(metric, results, accountant, evidence))
        elif metric.name == "quantile":
            claims.append(targets.quantile_claim(metric, results, accountant, evidence))
        elif metric.judged:
            claims.append(two_samples.judged_claim(metric, results, accountant))
        else:
            claims.append(accountant.claim(metric, tally, evidence))
    return _stated(claims, tallies)


def _stated(claims: Sequence[Claim], tallies: Tallies) -> tuple[Claim, ...]:
    pairs = zip(claims, tallies, strict=True)
    return tuple(replace(claim, details={**claim.details, **figures.count_details(tally)}) for claim, tally in pairs)


def without_empty_classes(claims: Sequence[Claim]) -> tuple[Claim, ...]:
    """The error rate on a class with no certified row is left out. What was asked for by name never is."""
    first, *others = claims
    return first, *(c for c in others if not (c.method == NO_ROWS and c.metric == "error" and "class" in c.where))


def _auc_claim(metric: Metric, results: Results, accountant: Accountant, evidence: Evidence) -> Claim:
    if not isinstance(evidence, HoldOut):
        raise RiskcertError("No theorem covers the AUC after picks. Certify a hold-out.")
    counted, positive = metric.counted(results), results.y == metric.label
    scores = targets.scores_of_class(results, metric.label, results.outputs.ranking)
    positives, negatives = np.sort(scores[counted & positive]), np.sort(scores[counted & ~positive])
    halves = sum(int(np.searchsorted(positives, negatives, side).sum()) for side in ("left", "right"))
    misordered = Fraction(halves, max(1, 2 * len(positives) * len(negatives)))
    return accountant.ranking_claim(metric, len(positives), len(negatives), misordered)


def allowing_for_copies(claim: Claim, metric: Metric, copies: Tally, sampling: Sampling, distinct: float) -> Claim:
    """A claim about distinct rows, loosened in case the copies that were left out were true repeats after all.

    No limit is stated below the average, over all rows, of the limit for the distinct rows and the measured loss of the
    copies. `distinct` is the number of distinct rows for each certified one. This is a precaution and no theorem. It
    can only loosen a limit, so it costs no share of δ.
    """
    if metric.name == "balanced_error":
        pairs = list(zip(metric.parts, copies.parts, strict=True))
        rows = claim.n * distinct / len(pairs)
        value = sum(_averaged(claim.value, rows, part, own, sampling) for part, own in pairs) / len(pairs)
    elif metric.name == "calibration":
        pairs = list(zip(metric.parts, copies.parts, strict=True))
        value = max(_averaged(claim.value, claim.n * distinct, part, own, sampling) for part, own in pairs)
    else:
        value = _averaged(claim.value, claim.n * distinct, metric, copies, sampling)
    if value <= claim.value + 1e-12:
        return claim
    details = {**claim.details, "bound_on_distinct_rows": claim.bound}
    return replace(claim, value=value, bound=claim.scale.limit(value), details=details)


def _averaged(limit: float, rows: float, metric: Metric, copies: Tally, sampling: Sampling) -> float:
    if not copies.units:
        return limit
    return (rows * limit + copies.units * figures.measured_figures(metric, copies, sampling)[0]) / (rows + copies.units)
