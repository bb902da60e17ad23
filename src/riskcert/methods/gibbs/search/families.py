"""Counts the errors of every voter of a small family, on the rows that it leaves out, and keeps the best."""

import math
from collections.abc import Iterator

import numpy as np

from riskcert.methods.compression.cells import CellTable, distance_scales
from riskcert.methods.gibbs.families import Balls, Pairs, SmallFamily, Stumps
from riskcert.methods.gibbs.search.candidates import Candidates
from riskcert.methods.gibbs.voters import Name
from riskcert.methods.sample import Sample

# Past these, only the first rows in tag order are tried as centres. A posterior may leave out any voters.
_MOST_COMPARISONS = 5_000_000_000
_MOST_DIFFERENCES = 1_000_000_000
_MOST_DISTANCES = 20_000_000

Found = tuple[np.ndarray, np.ndarray]  # names, as a matrix with rows counted among all certified rows, and errors


def family_candidates(family: SmallFamily, sample: Sample) -> Candidates:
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


def _scan_stumps(table: CellTable, y: np.ndarray, classes: int, scales: np.ndarray) -> Iterator[Found]:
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


def _scan_balls(table: CellTable, y: np.ndarray, classes: int, scales: np.ndarray) -> Iterator[Found]:
    rows = np.arange(len(y))
    for centre in range(_centre_count(table)):
        distances, borders = table.squared_distances(table.row(centre), scales), rows[rows != centre]
        right = _at_most(distances, y == y[centre])
        for shift in range(classes - 1):
            other = y == (y[centre] + 1 + shift) % classes
            errors = len(y) - right - (other.sum() - _at_most(distances, other)) - (y != y[centre])
            names = np.minimum(borders, centre), np.maximum(borders, centre), 2 * shift + (borders < centre)
            yield np.column_stack(names), errors[borders]


def _scan_pairs(table: CellTable, y: np.ndarray, classes: int, scales: np.ndarray) -> Iterator[Found]:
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


_SCANS = {Stumps: _scan_stumps, Balls: _scan_balls, Pairs: _scan_pairs}


def _centre_count(table: CellTable) -> int:
    affordable = min(_MOST_DISTANCES // table.rows, _MOST_DIFFERENCES // (table.rows * table.width))
    return min(table.rows, max(affordable, 16))


def _at_most(values: np.ndarray, counted: np.ndarray) -> np.ndarray:
    """For each value, how many of the counted ones are no greater."""
    return np.searchsorted(np.sort(values[counted]), values, side="right")


def _fewest_errors(batches: Iterator[Found], size: int, most: int) -> Found:
    names, errors = [np.empty((0, size + 1), dtype=np.int64)], [np.empty(0, dtype=np.int64)]
    held, worst = 0, math.inf

    def best() -> Found:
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
