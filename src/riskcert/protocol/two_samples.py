"""Claims that combine the means of two samples: a gap between subgroups, and a judge corrected by a few labels.

Two separate limits would each need a share of δ, and their margins would add. Instead both samples are shuffled, and
the larger is dealt into as many blocks as the smaller has units. A unit of the smaller and the mean of its block make
one value. These values are independent, and each has the mean that we want, so one exact bound covers them.
"""

from dataclasses import replace
from itertools import permutations

import numpy as np

from riskcert.data.results import JUDGE, Outputs, Results
from riskcert.errors import RiskcertError
from riskcert.protocol.accountant import Accountant
from riskcert.protocol.catalogue import Among
from riskcert.protocol.claim import LARGEST, MEAN, NO_ROWS, Claim, Scale, combine
from riskcert.protocol.evidence import Evidence, HoldOut
from riskcert.protocol.metrics import Metric
from riskcert.protocol.sampling import PLAIN
from riskcert.protocol.tally import Tally

_TRUST = 2 / 3  # in the judge. Any value fixed beforehand is valid, and this one suits judges that are right on 90%


def gap_claim(metric: Metric, results: Results, accountant: Accountant, evidence: Evidence) -> Claim:
    """The largest difference between two subgroups. Each ordered pair takes a limit, at its own share of δ."""
    pairs, sampling = [], accountant.sampling
    # Two subgroups can share a group or be tied together by picks. Their own limits are valid even so.
    independent = isinstance(evidence, HoldOut) and not sampling.grouped
    losses = metric.parts[0].losses(results)
    samples = [_shuffled(losses, part.counted(results), results) for part in metric.parts] if independent else []
    for (one, higher), (other, lower) in permutations(enumerate(metric.parts), 2):
        pair = replace(metric, budget=higher.budget, parts=(), paired=True)
        if independent:
            count = min(len(samples[one]), len(samples[other]))
            values = (1 + _block_means(samples[one], count) - _block_means(samples[other], count)) / 2
            claim = _exact_claim(pair, Tally.of_losses(values, centred=True), accountant)
            if count:  # blocks of unequal sizes weigh the rows a little unevenly, so the plain difference is shown
                difference = metric.scale.width / 2 * float(samples[one].mean() - samples[other].mean())
                claim = replace(claim, empirical_loss=difference, n=len(samples[one]) + len(samples[other]))
        else:
            sides = [replace(side, budget=pair.budget.one_of(2)) for side in (higher, lower.other_side())]
            limits = [accountant.claim(side, side.tally(results, sampling), evidence) for side in sides]
            claim = combine(MEAN, limits, scale=metric.scale)
            difference = (limits[0].measured - limits[1].measured) * (-1 if higher.scale.flipped else 1)
            claim = replace(claim, empirical_loss=difference * all(one.method != NO_ROWS for one in limits))
        pairs.append(claim)
    rows = np.any([part.counted(results) for part in metric.parts], axis=0)
    counts = results.unit_sums(rows) > 0
    return replace(
        combine(LARGEST, pairs), metric="gap", of=metric.parts[0].name, quantity=metric.words, where=dict(metric.where),
        n=int(counts.sum()), k=int((counts & ~results.unpicked).sum()),
    )  # fmt: skip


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
