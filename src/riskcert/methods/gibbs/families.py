"""Families so small that a posterior can range over all their compression sets, under the prior ζ(k) / C(n,k).

A voter is named by its rows, as ascending positions among the picks, and then one number: its message. Every family
also has a constant voter for each class, which needs no row.
"""

import functools
import math
from abc import abstractmethod
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from riskcert import bounds
from riskcert.data.rows import Rows
from riskcert.methods.compression import messages
from riskcert.methods.compression.cells import CellTable, distance_scales
from riskcert.methods.gibbs.voters import Candidates, Family, Name, Voters
from riskcert.protocol.budget import Budget, sum_up
from riskcert.protocol.evidence import Compressed, Evidence
from riskcert.protocol.learner import Runtime, Setup
from riskcert.protocol.method import Step
from riskcert.protocol.sample import Sample

# Past these, only the first rows in tag order are tried as centres. A posterior may leave out any voters.
_MOST_COMPARISONS = 5_000_000_000
_MOST_DIFFERENCES = 1_000_000_000
_MOST_DISTANCES = 20_000_000


@dataclass(frozen=True, eq=False)
class SmallVoters(Voters):
    family: "SmallFamily"
    picked: CellTable
    labels: np.ndarray
    classes: int
    scales: np.ndarray
    names: Sequence[Name]
    _spans: dict[int, np.ndarray] = field(default_factory=dict)

    def spans(self, row: int) -> np.ndarray:
        """The squared distances from one picked row to each of them."""
        if row not in self._spans:
            self._spans[row] = self.picked.squared_distances(self.picked.row(row), self.scales)
        return self._spans[row]

    def on(self, X: Any) -> Callable[[int], np.ndarray]:
        table = CellTable(X)
        distances = functools.lru_cache(_MOST_DISTANCES // (table.rows + 1) + 2)(
            lambda row: table.squared_distances(self.picked.row(row), self.scales)
        )

        def predict(voter: int) -> np.ndarray:
            name = self.names[voter]
            if len(name) == 1:
                return np.full(table.rows, name[0])
            return np.where(*self.family.split(self, name, table, distances))

        return predict

    def other(self, label: int, shift: int) -> int:
        """One of the classes - 1 labels that are not `label`."""
        return (label + 1 + shift) % self.classes


Split = tuple[np.ndarray, int, int]  # where a test holds, the label there, and the label elsewhere
Found = tuple[np.ndarray, np.ndarray]  # names, as a matrix with rows counted among all certified rows, and errors


class SmallFamily(Family):
    size: int

    def __init__(self, most_voters: int) -> None:
        self.runtime, self.most_voters = Runtime(), most_voters

    @abstractmethod
    def message_count(self, classes: int, width: int) -> int: ...

    @abstractmethod
    def split(self, voters: SmallVoters, name: Name, table: CellTable, distances: Callable[[int], np.ndarray]) -> Split:
        """The voter's rule. It may read no picked row but its own."""

    @abstractmethod
    def scan(self, table: CellTable, y: np.ndarray, classes: int, scales: np.ndarray) -> Iterator[Found]:
        """Every voter and its errors on the rows that it leaves out, a batch at a time."""

    def _options(self, setup: Setup, size: int) -> int:
        classes = len(setup.task.labels)
        return self.message_count(classes, setup.task.layout.width) if size else classes

    def read_name(self, setup: Setup, picks: int, name: Any) -> Name:
        size = 0 if len(messages.items(name)) == 1 else self.size
        read = messages.choices(name, [*[picks] * size, self._options(setup, size)])
        if size == 2 and read[0] >= read[1]:
            raise messages.refusal("a voter's rows are not in ascending order")
        return read

    def own_units(self, sample: Sample, units: np.ndarray, name: Name) -> np.ndarray:
        return units[list(name[:-1])]

    def log_prior(self, setup: Setup, name: Name) -> float:
        return _log_prior(setup.n, len(name) - 1, self._options(setup, len(name) - 1))

    def rows_left_by_two(self, sample: Sample) -> int:
        return sample.n - 2 * self.size

    def single_evidence(self, setup: Setup, size: int, budget: Budget) -> tuple[Evidence, Budget]:
        return Compressed(size, bounds.log_choose(self._options(setup, size), 1)), budget

    def build(self, setup: Setup, picked: Rows, names: Sequence[Name]) -> Voters:
        if sum(len(name) > 1 for name in names) > self.most_voters:
            raise messages.refusal("it has more voters than n_voters")
        scales = distance_scales(setup.prior, setup.task.layout.width)
        return SmallVoters(self, CellTable(picked.X), picked.y, len(setup.task.labels), scales, names)

    def candidates(self, sample: Sample, progress: Callable[[Step], None]) -> Candidates:
        setup, classes = sample.setup, len(sample.task.labels)
        rows = sample.rows(sample.certified_units()).in_tag_order()
        table, scales = CellTable(rows.X), distance_scales(setup.prior, setup.task.layout.width)
        batches = self.scan(table, rows.y, classes, scales) if sample.n > self.size and classes > 1 else iter(())
        names, errors = _fewest_errors(batches, self.size, self.most_voters)
        found = [*((label,) for label in range(classes)), *map(tuple, names.tolist())]

        def name(voters: np.ndarray) -> tuple[np.ndarray, list[Name]]:
            chosen = [found[voter] for voter in voters.tolist()]
            used = sorted({row for voter in chosen for row in voter[:-1]})
            place = {row: position for position, row in enumerate(used)}
            return rows.positions[used], [(*(place[row] for row in voter[:-1]), voter[-1]) for voter in chosen]

        return Candidates(
            np.array([len(voter) - 1 for voter in found]),
            np.concatenate([sample.n - np.bincount(rows.y, minlength=classes), errors]),
            np.array([self.log_prior(setup, voter) for voter in found]),
            name,
        )


class Stumps(SmallFamily):
    """One row gives a threshold or category. The message holds the feature and the labels of the two sides."""

    size = 1

    def message_count(self, classes: int, width: int) -> int:
        return width * classes * (classes - 1)

    def split(self, voters: SmallVoters, name: Name, table: CellTable, distances: Callable[[int], np.ndarray]) -> Split:
        rest, shift = divmod(name[1], voters.classes - 1)
        feature, label = divmod(rest, voters.classes)
        holds = table.column(feature).matches(voters.picked.column(feature).cell(name[0]))
        return holds, label, voters.other(label, shift)

    def scan(self, table: CellTable, y: np.ndarray, classes: int, scales: np.ndarray) -> Iterator[Found]:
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


class Balls(SmallFamily):
    """A centre, whose label holds as far as a border row. The message says which is which, and the label outside."""

    size = 2

    def message_count(self, classes: int, width: int) -> int:
        return 2 * (classes - 1)

    def split(self, voters: SmallVoters, name: Name, table: CellTable, distances: Callable[[int], np.ndarray]) -> Split:
        shift, which = divmod(name[2], 2)
        centre, border = name[which], name[1 - which]
        label = int(voters.labels[centre])
        return distances(centre) <= voters.spans(centre)[border], label, voters.other(label, shift)

    def scan(self, table: CellTable, y: np.ndarray, classes: int, scales: np.ndarray) -> Iterator[Found]:
        rows = np.arange(len(y))
        for centre in range(centre_count(table)):
            distances, borders = table.squared_distances(table.row(centre), scales), rows[rows != centre]
            right = _at_most(distances, y == y[centre])
            for shift in range(classes - 1):
                other = y == (y[centre] + 1 + shift) % classes
                errors = len(y) - right - (other.sum() - _at_most(distances, other)) - (y != y[centre])
                names = np.minimum(borders, centre), np.maximum(borders, centre), 2 * shift + (borders < centre)
                yield np.column_stack(names), errors[borders]


class Pairs(SmallFamily):
    """Two prototypes: a row takes the label of the nearer one, or of the first if they tie. There is no message."""

    size = 2

    def message_count(self, classes: int, width: int) -> int:
        return 1

    def split(self, voters: SmallVoters, name: Name, table: CellTable, distances: Callable[[int], np.ndarray]) -> Split:
        return distances(name[0]) <= distances(name[1]), int(voters.labels[name[0]]), int(voters.labels[name[1]])

    def scan(self, table: CellTable, y: np.ndarray, classes: int, scales: np.ndarray) -> Iterator[Found]:
        count = min(centre_count(table), math.isqrt(2 * _MOST_COMPARISONS // len(y)))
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


FAMILIES: dict[str, Callable[[int], SmallFamily]] = {"stumps": Stumps, "balls": Balls, "pairs": Pairs}


def centre_count(table: CellTable) -> int:
    affordable = min(_MOST_DISTANCES // table.rows, _MOST_DIFFERENCES // (table.rows * table.width))
    return min(table.rows, max(affordable, 16))


@functools.lru_cache(maxsize=16)
def _log_prior(n: int, size: int, options: int) -> float:
    return -sum_up(bounds.log_choose(n, size), -bounds.log_zeta(size), bounds.log_choose(options, 1))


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
