"""Claims that combine the means of two samples: a gap between subgroups, and a judge corrected by a few labels.

Two separate limits would each need a share of δ, and their margins would add. Instead both samples are shuffled, and
the larger is dealt into as many blocks as the smaller has units. A unit of the smaller and the mean of its block make
one value. These values are independent, and each has the mean that we want, so one exact bound covers them.
"""

from collections.abc import Sequence
from dataclasses import replace
from itertools import permutations
from typing import Any

import numpy as np

from riskcert.data.results import JUDGE, Outputs, Results
from riskcert.errors import RiskcertError
from riskcert.protocol.accountant import Accountant
from riskcert.protocol.catalogue import Among
from riskcert.protocol.claim import LARGEST, MEAN, Claim, Scale, combine, combined
from riskcert.protocol.evidence import Evidence, HoldOut
from riskcert.protocol.figures import measured_figures
from riskcert.protocol.metrics import Metric
from riskcert.protocol.sampling import PLAIN
from riskcert.protocol.tally import Tally

_TRUST = 2 / 3  # in the judge. Any value fixed beforehand is valid, and this one suits judges that are right on 90%


def gap_claim(metric: Metric, results: Results, accountant: Accountant, evidence: Evidence) -> Claim:
    """The largest difference between two subgroups, as the largest of the limits for all ordered pairs.

    For a predictor that was fixed beforehand, one pair has the largest true difference, and the claim can be false only
    if that pair's limit is. So all the pairs stand on one share of δ. Only the widest pair's evidence is stated.
    """
    parts, sampling = metric.parts, accountant.sampling
    tallies = [part.tally(results, sampling) for part in parts]
    if isinstance(evidence, HoldOut) and not sampling.grouped:
        widest = _widest_of_paired(metric, results, accountant)
    else:
        widest = _widest_of_separate(metric, tallies, results, accountant, evidence)
    figures = [(part, measured_figures(part, tally, sampling)) for part, tally in zip(parts, tallies, strict=True)]
    seen = [
        (part.scale.plain(mean), part) for (part, (mean, _)), own in zip(figures, tallies, strict=True) if own.units
    ]
    (column,) = parts[0].where.keys() - metric.where.keys()
    details: dict[str, Any] = {"column": column}
    difference = 0.0
    if len(seen) > 1:
        (least, lowest), *_, (most, highest) = sorted(seen, key=lambda pair: pair[0])
        difference = most - least
        details |= {"lowest": lowest.where[column], "highest": highest.where[column]}
    if clipped := max(own.get("clipped", 0) for _, (_, own) in figures):
        details["clipped"] = clipped
    counted = results.unit_sums(np.any([part.counted(results) for part in parts], axis=0)) > 0
    return replace(
        combine(LARGEST, [widest]), metric="gap", of=parts[0].name, quantity=metric.words, where=dict(metric.where),
        n=int(counted.sum()), k=int((counted & ~results.unpicked).sum()), empirical_loss=difference, details=details,
        answered_only=parts[0].answered_only,
    )  # fmt: skip


def _widest_of_paired(metric: Metric, results: Results, accountant: Accountant) -> Claim:
    """Given which rows are in which subgroup, the subgroups are samples that share no row."""
    losses = metric.parts[0].losses(results)
    pair = replace(metric, budget=metric.parts[0].budget, parts=(), paired=True)  # the parts have paid for a threshold
    samples = [_shuffled(losses, part.counted(results), results) for part in metric.parts]
    candidates = []
    for higher, lower in permutations(samples, 2):
        count = min(len(higher), len(lower))
        values = (1 + _block_means(higher, count) - _block_means(lower, count)) / 2
        candidates.append((pair, Tally.of_losses(values, centred=True)))
    return replace(accountant, sampling=PLAIN).largest(candidates, HoldOut())


def _widest_of_separate(
    metric: Metric, tallies: Sequence[Tally], results: Results, accountant: Accountant, evidence: Evidence
) -> Claim:
    """Subgroups can share a group or be tied together by picks. One's upper limit less another's lower holds even so.

    After picks, the predictor depends on the rows, and so does its widest pair. Then every limit needs its own share.
    """
    count = 2 if isinstance(evidence, HoldOut) else 2 * len(tallies)
    limits = []
    for part, tally in zip(metric.parts, tallies, strict=True):
        upper = replace(part, budget=part.budget.one_of(count))
        lower = upper.other_side()
        own = (upper, tally), (lower, lower.tally(results, accountant.sampling))
        limits.append([accountant.claim(*side, evidence) for side in own])
    pairs = ((higher[0], lower[1]) for higher, lower in permutations(limits, 2))
    widest = combine(MEAN, max(pairs, key=lambda pair: combined(MEAN, pair)), scale=metric.scale)
    # The limits that are not stated have spent their shares too.
    return replace(widest, arguments={"delta": upper.budget.delta * (count - 2)}) if count > 2 else widest


def judged_claim(metric: Metric, results: Results, accountant: Accountant) -> Claim:
    """The mean true value, from a judge's value on all rows and the true one on a random few.

    With y and f for the true and the judge's loss, y - t·f + t·(the mean of f on other rows) has the mean of y, however
    wrong the judge is. A good judge only makes it vary less.
    """
    counted, known = metric.counted(results), ~results.outputs.unanswered
    if metric.is_weighted(accountant.sampling) or np.any(results.unit_sums(known) % results.sizes):
        raise RiskcertError(
            "With a judge, each group must be labelled whole or not at all, and there can be no subgroups or largest "
            "group size. Label whole groups, or certify the labelled rows by themselves."
        )
    judged = replace(results, outputs=Outputs(results.side[JUDGE]))
    truth, judge = metric.losses(results), metric.losses(judged)
    labelled, own = (_shuffled(values, counted & known, results) for values in (truth, judge))
    others = _shuffled(judge, counted & ~known, results)
    # Whether there are enough unlabelled rows depends on no value, so doing without the judge costs no share of δ.
    trust = _TRUST if 0 < len(labelled) <= len(others) else 0.0
    correction = trust * (_block_means(others, len(own)) - own) if trust else 0.0
    values = np.clip((labelled + correction + trust) / (1 + 2 * trust), 0.0, 1.0)
    scale = metric.scale
    wider = Scale(scale.offset - trust * scale.width, (1 + 2 * trust) * scale.width, flipped=scale.flipped)
    claim = _exact_claim(replace(metric, scale=wider), Tally.of_losses(values), accountant)
    alone = {"labels_alone": scale.plain(float(labelled.mean()))} if len(labelled) else {}
    return replace(claim, details={"judged_only": len(others) * bool(trust), **alone})


def _exact_claim(metric: Metric, tally: Tally, accountant: Accountant) -> Claim:
    """The values are plain independent units, whatever rows they were made of."""
    plain = replace(metric, among=Among.ALL, subgroup=None, answered_only=False)
    return replace(accountant, sampling=PLAIN).claim(plain, tally, HoldOut())


def _shuffled(losses: np.ndarray, counted: np.ndarray, results: Results) -> np.ndarray:
    """The mean loss of each unit that counts, in the order of the random tags. A sorted file would bias the blocks."""
    assert results.tags is not None
    kept = results.unit_sums(counted) > 0
    return (results.unit_sums(losses) / results.sizes)[kept][np.argsort(results.tags[kept])]


def _block_means(values: np.ndarray, count: int) -> np.ndarray:
    """The means of `count` blocks whose sizes differ by at most 1."""
    blocks = np.arange(len(values)) % max(count, 1)
    return (np.bincount(blocks, values) / np.bincount(blocks))[:count] if count else np.empty(0)
