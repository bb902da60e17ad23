"""Finds the weights and the best voter that minimise a Gibbs certificate's bounds.

No certificate relies on this file, because the bounds hold for all voters and weights.
"""

import math
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from typing import Any

import numpy as np
from scipy.special import betainccinv

from riskcert import bounds
from riskcert.methods.compression.cells import CellTable, distance_scales
from riskcert.methods.gibbs.families import Balls, PrototypePairs, SmallFamily, Stumps
from riskcert.methods.gibbs.method import FoundPosterior, Gibbs
from riskcert.methods.gibbs.pool import VoterPool
from riskcert.methods.gibbs.posterior import Posterior
from riskcert.methods.gibbs.voters import MOST_PAIRED_VOTERS, Name, pair_counts, pair_rates
from riskcert.methods.gibbs.weights import tandem_weights, whole_weights
from riskcert.methods.method import Step
from riskcert.methods.sample import Sample
from riskcert.methods.scoring import checked_outputs

# Past these, only the first rows in tag order are tried as centres. A posterior may leave out any voters.
_MOST_COMPARISONS = 5_000_000_000
_MOST_DIFFERENCES = 1_000_000_000
_MOST_DISTANCES = 20_000_000

Scanned = tuple[np.ndarray, np.ndarray]  # names, as a matrix with rows counted among all certified rows, and errors


@dataclass(frozen=True, eq=False)
class Candidates:
    """The voters that have been scored."""

    sizes: np.ndarray
    errors: np.ndarray
    log_prior: np.ndarray
    # Given the positions of some voters, this returns their picks in tag order, and their names.
    name: Callable[[np.ndarray], tuple[np.ndarray, list[Name]]]
    tandem_losses: np.ndarray | None = None


def choose_posterior(method: Gibbs, sample: Sample, progress: Callable[[Step], None]) -> FoundPosterior:
    family = method.family
    assert isinstance(family, VoterPool | SmallFamily)
    found = (
        pool_candidates(family, sample, progress)
        if isinstance(family, VoterPool)
        else family_candidates(family, sample)
    )
    weights, best = whole_weights(_weights(method, sample, found)), _best(method, sample, found)
    weights[best] = max(weights[best], 1)
    used = np.flatnonzero(weights)
    units, names = found.name(used)
    message = {
        "voters": [list(name) for name in names],
        "weights": weights[used].tolist(),
        "best": int(np.searchsorted(used, best)),
    }
    return FoundPosterior(units, message, found.errors[used])


def _weights(method: Gibbs, sample: Sample, found: Candidates) -> np.ndarray:
    voters: dict[str, Any] = {"sizes": found.sizes, "errors": found.errors, "log_prior": found.log_prior}
    if method.version_space:
        return Posterior.version_space(n=sample.n, **voters).weights
    shares, c = method.shares(sample.setup), method.catoni(sample.setup) or None
    delta = shares["twice_gibbs" if method.prediction == "vote" else "gibbs"].delta
    optimal = Posterior.optimal(n=sample.n, delta=delta, c=c, **voters)
    if method.prediction != "vote" or found.tandem_losses is None:
        return optimal.weights
    rows, share = max(1, method.family.rows_left_by_two(sample)), shares["tandem"].delta
    spread = optimal.reweighted(tandem_weights(found.tandem_losses, found.log_prior, rows, share))
    loss = min(1.0, spread.q @ found.tandem_losses @ spread.q)
    tandem = bounds.tandem(n=rows, tandem_loss=loss, kl_divergence=spread.kl, delta=share)
    return (spread if tandem < 2 * (optimal.catoni(delta, c) if c else optimal.theorem_4(delta)) else optimal).weights


def _best(method: Gibbs, sample: Sample, found: Candidates) -> int:
    """The voter whose exact binomial bound is least."""
    right = sample.n - found.sizes - found.errors
    levels = method.shares(sample.setup)["best"].delta * np.exp(found.log_prior)
    limits = np.where(right > 0, betainccinv(found.errors + 1, np.maximum(right, 1), levels), 1.0)
    return int(np.argmin(np.where(method.version_space & (found.errors > 0), np.inf, limits)))


def pool_candidates(pool: VoterPool, sample: Sample, progress: Callable[[Step], None]) -> Candidates:
    """Fit and score every voter of a pool."""
    certified, left_out = sample.certified_units(), pool.left_out(sample)
    wrong, sizes, failures = left_out.copy(), sample.n - left_out.sum(axis=1), []
    for voter, (mistakes, failure) in enumerate(pool.each(_mistakes, range(pool.count), pool, sample)):
        wrong[voter] &= mistakes
        failures.append(failure)
        progress(Step(voter, int(sizes[voter]), rows_scored=sample.n))
    if all(failures):
        raise failures[int(sizes.argmax())]

    def name(voters: np.ndarray) -> tuple[np.ndarray, list[Name]]:
        units = certified[~left_out[voters].all(axis=0)]
        return units[np.argsort(sample.tags(units))], [(voter,) for voter in voters.tolist()]

    paired = pool.count <= MOST_PAIRED_VOTERS
    losses = pair_rates(pair_counts(wrong), pair_counts(left_out)) if paired else None
    return Candidates(sizes, wrong.sum(axis=1), np.full(pool.count, -math.log(pool.count)), name, losses)


def _mistakes(voter: int, pool: VoterPool, sample: Sample) -> tuple[np.ndarray, Exception | None]:
    """Which certified rows the voter gets wrong, and why a constant stands in for it, if one does."""
    predictor = pool.fit(voter, sample.setup, sample.rows(pool.own_units(sample, np.empty(0), (voter,))))
    wrong = np.zeros(sample.units, dtype=bool)
    for chunk in (chunk for chunk in sample.chunks() if len(chunk.y)):
        wrong[chunk.units] = checked_outputs(predictor, chunk.features()).prediction != chunk.y
    return wrong[sample.certified_units()], predictor.failure


def family_candidates(family: SmallFamily, sample: Sample) -> Candidates:
    """Count the errors of every voter of a small family, on the rows that it leaves out, and keep the best."""
    setup, classes = sample.setup, len(sample.task.labels)
    rows = sample.rows(sample.certified_units()).in_tag_order()
    table, scales = CellTable(rows.X), distance_scales(setup.prior, setup.task.layout.width)
    batches = (
        _SCANS[type(family)](table, rows.y, classes, scales) if sample.n > family.size and classes > 1 else iter(())
    )
    names, errors = _fewest_errors(batches, family.size, family.most_voters)
    found = [*((label,) for label in range(classes)), *map(tuple, names.tolist())]

    def name(voters: np.ndarray) -> tuple[np.ndarray, list[Name]]:
        chosen = [found[voter] for voter in voters.tolist()]
        used = sorted({row for voter in chosen for row in voter[:-1]})
        place = {row: position for position, row in enumerate(used)}
        return rows.positions[used], [(*(place[row] for row in voter[:-1]), voter[-1]) for voter in chosen]

    return Candidates(
        np.array([len(voter) - 1 for voter in found]),
        np.concatenate([sample.n - np.bincount(rows.y, minlength=classes), errors]),
        np.array([family.log_prior(setup, voter) for voter in found]),
        name,
    )


def _scan_stumps(table: CellTable, y: np.ndarray, classes: int, scales: np.ndarray) -> Iterator[Scanned]:
    rows, totals = np.arange(len(y)), np.bincount(y, minlength=classes)
    for feature in range(table.width):
        column = table.column(feature)
        inside = [
            np.where(
                column.codes < 0,
                _at_most(column.numbers, y == label),
                np.bincount(column.codes[y == label] + 1, minlength=len(column.others) + 1)[column.codes + 1],
            )
            for label in range(classes)
        ]
        for label, shift in np.ndindex(classes, classes - 1):
            other = (label + 1 + shift) % classes
            errors = len(y) - inside[label] - (totals[other] - inside[other]) - (y != label)
            message = (feature * classes + label) * (classes - 1) + shift
            yield np.column_stack([rows, np.full(len(y), message)]), errors


def _scan_balls(table: CellTable, y: np.ndarray, classes: int, scales: np.ndarray) -> Iterator[Scanned]:
    rows = np.arange(len(y))
    for centre in range(_centre_count(table)):
        distances, borders = table.squared_distances(table.row(centre), scales), rows[rows != centre]
        right = _at_most(distances, y == y[centre])
        for shift in range(classes - 1):
            other = y == (y[centre] + 1 + shift) % classes
            errors = len(y) - right - (other.sum() - _at_most(distances, other)) - (y != y[centre])
            names = np.minimum(borders, centre), np.maximum(borders, centre), 2 * shift + (borders < centre)
            yield np.column_stack(names), errors[borders]


def _scan_pairs(table: CellTable, y: np.ndarray, classes: int, scales: np.ndarray) -> Iterator[Scanned]:
    count = min(_centre_count(table), math.isqrt(2 * _MOST_COMPARISONS // len(y)))
    distances = np.array([table.squared_distances(table.row(centre), scales) for centre in range(count)])
    # Two prototypes of one class are a constant voter with a lower prior, so they are passed over.
    for own, other in ((own, other) for own in range(classes) for other in range(classes) if own != other):
        seconds = np.flatnonzero(y[:count] == other)
        to_own, to_other = distances[seconds][:, y == own], distances[seconds][:, y == other]
        for first in np.flatnonzero(y[:count] == own):
            later = np.searchsorted(seconds, first)
            right = np.count_nonzero(distances[first, y == own] <= to_own[later:], axis=1)
            right += np.count_nonzero(distances[first, y == other] > to_other[later:], axis=1)
            # Two prototypes in one place tie, and the second is then wrong about its own row.
            errors = len(y) - right - (distances[first, seconds[later:]] == 0)
            yield np.column_stack(np.broadcast_arrays(first, seconds[later:], 0)), errors


_SCANS = {Stumps: _scan_stumps, Balls: _scan_balls, PrototypePairs: _scan_pairs}


def _centre_count(table: CellTable) -> int:
    affordable = min(_MOST_DISTANCES // table.rows, _MOST_DIFFERENCES // (table.rows * table.width))
    return min(table.rows, max(affordable, 16))


def _at_most(values: np.ndarray, counted: np.ndarray) -> np.ndarray:
    """For each value, how many of the counted ones are no greater."""
    return np.searchsorted(np.sort(values[counted]), values, side="right")


def _fewest_errors(batches: Iterator[Scanned], size: int, most: int) -> Scanned:
    names, errors = [np.empty((0, size + 1), dtype=np.int64)], [np.empty(0, dtype=np.int64)]
    held, worst = 0, math.inf

    def best() -> Scanned:
        order = np.argsort(np.concatenate(errors), kind="stable")[:most]
        return np.concatenate(names)[order], np.concatenate(errors)[order]

    for more_names, more_errors in batches:
        names.append(more_names[more_errors < worst])
        errors.append(more_errors[more_errors < worst])
        held += len(errors[-1])
        if held > 4 * most:
            kept = best()
            names, errors, held, worst = [kept[0]], [kept[1]], most, kept[1][-1]
    return best()
