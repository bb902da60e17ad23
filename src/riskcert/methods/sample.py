"""The data, split by a random key into prior, validation and certified units, and cut into chunks for scoring.

A unit is a row, or a whole group of rows when groups are given. Units are what the bounds count.
"""

import copy
import math
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, replace
from functools import cached_property
from itertools import pairwise
from typing import Any, Self

import numpy as np

from riskcert.data.copies import first_of_each
from riskcert.data.digest import digest_data
from riskcert.data.results import Outputs, Results
from riskcert.data.rows import Rows, RowSource, private_copy, take
from riskcert.data.task import Task
from riskcert.errors import RiskcertError
from riskcert.methods.probe_rows import made_up_rows
from riskcert.protocol.accountant import COMPRESSION_BOUNDS, Accountant
from riskcert.protocol.evidence import Forecast
from riskcert.protocol.learner import Runtime, Setup
from riskcert.protocol.rules import CURRENT, Rules
from riskcert.protocol.sampling import PLAIN, Sampling
from riskcert.protocol.seeds import random_keys, run_key

CHUNK_ROWS = 8192
_KEPT_PROBES = 32
_MOST_CACHED_ROWS = 80_000
_MOST_CACHED_CELLS = 1 << 28


def set_aside(units: int, fraction: float) -> int:
    """How many units a fraction stands for: rounded down, but 0.29 of 100 is 29."""
    return math.floor(units * fraction + 1e-9)


@dataclass(eq=False)
class Chunk:
    """A fixed set of certified units. Picked ones stay in it, so that a row is always scored in the same batch."""

    units: np.ndarray
    key: int
    starts: np.ndarray | None  # where each group's rows begin; None when units are rows
    positions: np.ndarray
    y: np.ndarray
    X: Any  # the rows, or a lazy source that `features` takes them from
    side: Mapping[str, np.ndarray]
    memo: dict[Any, Any] | None = None

    @cached_property
    def tags(self) -> np.ndarray:
        return random_keys(self.key, "tag", self.units)

    def results(self, outputs: Outputs, picks: np.ndarray | None = None, *, tagged: bool = False) -> Results:
        """Its part of the table of results. The tags cost time, and only claims on the whole table use them."""
        picked = np.isin(self.units, picks) if picks is not None and len(picks) else None
        return Results(self.y, outputs, self.side, self.starts, picked, self.tags if tagged else None)

    def features(self) -> Any:
        if isinstance(self.X, RowSource):
            return self.X.take(self.positions)
        # The rows may serve later steps too. An array of numbers is read-only by then, which others cannot be.
        return self.X if isinstance(self.X, np.ndarray) and self.X.dtype.kind != "O" else private_copy(self.X)


@dataclass(frozen=True, eq=False)
class KeptRows:
    """The unprepared rows from which a predictor is rebuilt."""

    setup: Setup
    picked: Rows
    probe: Rows | None = None  # rows to tell predictors apart by, where no others are kept

    @property
    def probe_is_made_up(self) -> bool:
        return self.probe is not None and (self.setup.rules.made_up_probes or self.setup.kept_summary is not None)

    @property
    def data_rows(self) -> Rows:
        """All of these rows that are real."""
        if self.probe is None or self.probe_is_made_up:
            return self.setup.prior + self.setup.validation + self.picked
        return self.probe

    def prepared(self, runtime: Runtime) -> "KeptRows":
        # All in one call, with the results shared out, since a fixed map need not accept zero rows.
        parts = (self.setup.prior, self.setup.validation, self.picked)
        joined = parts[0] + parts[1] + parts[2]
        joined = replace(joined, X=runtime.prepare(joined.X)) if len(joined) else joined
        ends = np.cumsum([0, *map(len, parts)])
        prior, validation, picked = (joined.take(np.arange(start, stop)) for start, stop in pairwise(ends))
        return KeptRows(replace(self.setup, prior=prior, validation=validation), picked)


class _PreparedRows(RowSource):
    def __init__(self, rows: Any, runtime: Runtime) -> None:
        self.rows, self.runtime = rows, runtime

    def __len__(self) -> int:
        return len(self.rows)

    def take(self, positions: np.ndarray) -> Any:
        some = positions if len(positions) else np.arange(1)
        return take(self.runtime.prepare(take(self.rows, some)), np.arange(len(positions)))


class Sample:
    def __init__(
        self,
        X: Any,
        y: np.ndarray,
        task: Task,
        *,
        seed: int,
        prior_fraction: float = 0.0,
        validation_fraction: float = 0.0,
        groups: np.ndarray | None = None,
        side: Mapping[str, np.ndarray] | None = None,
        key: int | None = None,
        rules: Rules = CURRENT,
        sampling: Sampling = PLAIN,
        copies: np.ndarray | None = None,
        late: np.ndarray | None = None,
        in_file_order: bool = False,
        chunk_rows: int | None = None,
    ) -> None:
        """The data are as in `Observations`. Chunks follow the tags, so that a row's batch tells nothing of its label.

        With `late`, only those rows are certified, and the earlier ones are all the prior rows if there are any.
        `in_file_order` is for rows on disk that only the libraries' own row-by-row models score.
        """
        self.X, self.y, self.task, self.seed, self.groups, self.side = X, y, task, seed, groups, side or {}
        self.key = run_key(seed, digest_data(X, y, groups), rules) if key is None else key
        self.rules, self.sampling, self.forecast = rules, replace(sampling, grouped=groups is not None), Forecast()
        self.in_file_order = in_file_order or rules.split == "by_position"
        self.units = len(y) if groups is None else int(groups.max()) + 1
        self._kept_copy = None if copies is None else self._kept_among(copies)
        used = self._choose_units(late, trains=prior_fraction > 0)
        if groups is not None:
            rows = np.arange(len(y)) if used is None else np.flatnonzero(used)
            self._by_group = rows[np.argsort(groups[rows], kind="stable")]
            self._group_starts = np.concatenate([[0], np.cumsum(np.bincount(groups[rows], minlength=self.units))])
        self._chunk_rows = chunk_rows
        self._only: np.ndarray | None = None
        on_disk = X.stays_on_disk if isinstance(X, RowSource) else isinstance(X, np.memmap)
        self._small = len(y) <= _MOST_CACHED_ROWS and len(y) * task.layout.width <= _MOST_CACHED_CELLS and not on_disk
        if self._early is None:
            self._set_aside(set_aside(self._drawn, prior_fraction), set_aside(self._drawn, validation_fraction))
        else:
            validation = set_aside(len(self._early), validation_fraction)
            self._set_aside(len(self._early) - validation, validation)

    def _units_of(self, positions: np.ndarray) -> np.ndarray:
        return positions if self.groups is None else self.groups[positions]

    def _kept_among(self, copies: np.ndarray) -> np.ndarray:
        """For each row, the row that stands for it: itself, or its copy in the unit with the lowest random key.

        These keys are not the tags. The lowest of many tags would be small, and so tell how often a row was copied.
        """
        rows = np.arange(len(copies))
        keys = random_keys(self.key, "copy", self._units_of(rows))
        order = np.lexsort((keys, copies))
        lowest = order[np.flatnonzero(np.diff(copies[order], prepend=-1))][copies]
        return np.where(keys == keys[lowest], rows, lowest)

    def _choose_units(self, late: np.ndarray | None, *, trains: bool) -> np.ndarray | None:
        """Settle which units can be certified and which are too early. Gives the rows in use, unless that is all."""
        self._eligible: np.ndarray | None = None
        self._early: np.ndarray | None = None
        self._drawn, self._spare_copies = self.units, np.empty(0, dtype=np.int64)
        if self._kept_copy is None and late is None:
            return None
        rows = np.arange(len(self.y))
        kept = np.ones(len(rows), dtype=bool) if self._kept_copy is None else self._kept_copy == rows
        units, certifiable = self._units_of(rows), np.ones(len(rows), dtype=bool) if late is None else late
        training = kept & ~certifiable & trains
        if late is not None:
            # A group that training has seen is no new group, so its later rows are left out.
            self._early = np.unique(units[training])
            certifiable = certifiable & ~np.isin(units, self._early)
        self._eligible = np.bincount(units[kept & certifiable], minlength=self.units) > 0
        self._drawn, self._spare_copies = int(self._eligible.sum()), rows[~kept & certifiable]
        if not self._drawn:
            raise RiskcertError(
                "No row is left to certify: each late row has an earlier copy, or belongs to a group with earlier "
                "rows. Move since (--since) earlier. To make the claim about later rows of known groups, leave out "
                "the groups and give independent=True (--independent)."
            )
        return training | (kept & certifiable)

    def _set_aside(self, prior: int, validation: int) -> None:
        self.n = self._drawn - (prior + validation if self._early is None else 0)
        if self.n < 1:
            raise RiskcertError("No row is left to certify. Lower the prior and validation fractions.")
        shuffled = np.empty(0, dtype=np.int64)
        if prior + validation:
            units = self._early if self._early is not None else self._eligible_units()
            shuffled = units[np.argsort(self._split_keys(units))[: prior + validation]]
        self._prior_units, self._validation_units = shuffled[:prior].copy(), shuffled[prior:].copy()
        self._last_set_aside = self._split_keys(shuffled[-1:] if self._early is None else shuffled[:0])
        self._cache: dict[tuple[int, int, int], Chunk] | None = {} if self._small else None

    def _eligible_units(self) -> np.ndarray:
        return np.arange(self.units) if self._eligible is None else np.flatnonzero(self._eligible)

    @property
    def left_out(self) -> int:
        """How many units are neither certified nor set aside: copies, and rows that are too early to certify."""
        return self.units - self._drawn - (0 if self._early is None else len(self._early))

    def _copy(self) -> Self:
        other = copy.copy(self)
        for cached in ("setup", "_scoring_order"):
            vars(other).pop(cached, None)
        other._cache = None if self._cache is None else {}
        return other

    def with_prior(self, fraction: float) -> Self:
        """The sample with more prior rows. A row once set aside is never given back."""
        if self._early is not None:
            return self
        grown = self._copy()
        grown._set_aside(max(set_aside(self._drawn, fraction), len(self._prior_units)), len(self._validation_units))
        return grown

    def with_features(self, X: Any) -> Self:
        """The same split of other features for the same rows."""
        other = self._copy()
        other.X = X
        return other

    def _split_keys(self, units: np.ndarray) -> np.ndarray:
        return random_keys(self.key, "split", units)

    def tags(self, units: np.ndarray) -> np.ndarray:
        return random_keys(self.key, "tag", units)

    def is_certified(self, units: np.ndarray) -> np.ndarray:
        eligible = np.ones(len(units), dtype=bool) if self._eligible is None else self._eligible[units]
        return eligible & (self._split_keys(units) > self._last_set_aside[0]) if len(self._last_set_aside) else eligible

    def certified_units(self) -> np.ndarray:
        units = np.arange(self.units)
        return units[self.is_certified(units)]

    def check_picks(self, units: np.ndarray) -> None:
        inside = ((units >= 0) & (units < self.units)).all()
        if not inside or len(np.unique(units)) < len(units) or not self.is_certified(units).all():
            raise RiskcertError("The picks must be distinct certified rows, but one is repeated or is not such a row.")

    def units_at(self, positions: np.ndarray) -> np.ndarray:
        """The units of these rows, each once, in order of first appearance. A copy gives that of its kept twin."""
        units = self._units_of(positions if self._kept_copy is None else self._kept_copy[positions])
        return units[first_of_each(units)]

    def positions_of(self, units: np.ndarray) -> np.ndarray:
        if self.groups is None or not len(units):
            return units
        firsts = self._group_starts[units]
        sizes = self._group_starts[np.add(units, 1)] - firsts
        return np.asarray(self._by_group[np.repeat(firsts - np.cumsum(sizes) + sizes, sizes) + np.arange(sizes.sum())])

    def rows(self, units: np.ndarray) -> Rows:
        positions = self.positions_of(units)
        tags = self.tags(self._units_of(positions))
        return Rows(take(self.X, positions), self.y[positions], positions, tags)

    @cached_property
    def setup(self) -> Setup:
        prior, validation = (
            self.rows(units[np.argsort(self.tags(units))]) for units in (self._prior_units, self._validation_units)
        )
        return Setup(self.task, self.seed, self.n, prior, validation, self.rules, self.key, sampling=self.sampling)

    def accountant(self, shares: Mapping[str, float] | None = None, bound: str = "auto") -> Accountant:
        """For a run on this sample. Without `shares`, its picks may have been found in any way."""
        if bound == "stable" and shares is None:
            raise RiskcertError(
                "The stable bound is false for a set of rows that was searched for or found by a solver. "
                "Leave bound at 'auto', or use Pick-to-Learn, whose picks are stable."
            )
        shares = {"compression": 1.0} if shares is None or bound in COMPRESSION_BOUNDS else shares
        return Accountant(self.n, shares, bound, self.sampling, self.forecast, self.rules)

    def holdout_accountant(self) -> Accountant:
        """For a predictor that can have no picks, and so needs no share of δ to fall back on."""
        return replace(self.accountant({"holdout": 1.0}), rules=replace(self.rules, needs_fallback_share=True))

    def probe(self, count: int) -> Rows:
        """A few certified rows from all over the data, in tag order. They may refuse a fit, and change nothing else."""
        units = np.arange(0, self.units, max(1, self.units // (64 * count)))
        units = units[self.is_certified(units)]
        units = units if len(units) else self.certified_units()
        rows = self.rows(units[np.argsort(self.tags(units))[:count]])
        return rows.take(np.arange(min(len(rows), count)))

    def keep(self, units: np.ndarray) -> KeptRows:
        has_none = self.rules.stored_models and not len(units) and not len(self._prior_units)
        if has_none and self.rules.made_up_probes:
            return KeptRows(self.setup, self.rows(units), made_up_rows(self.task.layout, self.y.dtype))
        return KeptRows(self.setup, self.rows(units), self.probe(_KEPT_PROBES) if has_none else None)

    def prepared(self, runtime: Runtime) -> Self:
        """The same sample after the runtime's fixed map, which is put off until needed if the rows are on disk."""
        if type(runtime).prepare is Runtime.prepare:
            return self
        lazy = isinstance(self.X, RowSource | np.memmap)
        return self.with_features(_PreparedRows(self.X, runtime) if lazy else runtime.prepare(self.X))

    def restricted_to(self, units: np.ndarray) -> Self:
        """The same sample with no certified unit but these, which keep their tags."""
        restricted = self._copy()
        restricted.setup, restricted._only, restricted._cache = self.setup, np.sort(units), {}
        return restricted

    @cached_property
    def _scoring_order(self) -> np.ndarray | range:
        if self.in_file_order:
            return range(self.units) if self._only is None else self._only
        units = self.certified_units() if self._only is None else self._only
        return units[np.argsort(self.tags(units))]

    def chunk_count(self, blocks: int) -> int:
        """How many chunks each block has."""
        return math.ceil(len(self._scoring_order) / self._stride(blocks))

    def _stride(self, blocks: int) -> int:
        return max(1, (self._chunk_rows or CHUNK_ROWS) * self.units // len(self.y)) * blocks

    def chunks(self, blocks: int = 1) -> Iterator[Chunk]:
        count = self.chunk_count(blocks)
        return (self.chunk(index, block, blocks) for block in range(blocks) for index in range(count))

    def spare_copies(self) -> tuple[Iterator[Chunk], float]:
        """The copies that were left out, and how many distinct units there are for each certified one."""
        return self.chunks_of(self._spare_copies, by_group=True), self._drawn / self.n

    def chunks_of(self, positions: np.ndarray, *, by_group: bool = False) -> Iterator[Chunk]:
        """Any rows, in the order of their tags, for figures that no bound rests on."""
        owners = self._units_of(positions) if by_group else positions
        order = np.argsort(self.tags(owners), kind="stable")
        positions, owners = positions[order], owners[order]
        firsts = np.flatnonzero(np.diff(owners, prepend=-1))
        for start in range(0, len(firsts), stride := self._stride(1)):
            starts = firsts[start : start + stride]
            own = positions[starts[0] : firsts[start + stride] if start + stride < len(firsts) else None]
            side = {name: values[own] for name, values in self.side.items()}
            grouped = by_group and self.groups is not None
            yield Chunk(
                owners[starts], self.key, starts - starts[0] if grouped else None, own, self.y[own], take(self.X, own),
                side,
            )  # fmt: skip

    def chunk(self, index: int, block: int = 0, blocks: int = 1) -> Chunk:
        """A chunk of one block. A unit's block follows from its tag alone."""
        if self._cache is not None and (index, block, blocks) in self._cache:
            return self._cache[index, block, blocks]
        part = self._scoring_order[index * self._stride(blocks) : (index + 1) * self._stride(blocks)]
        units = np.arange(part.start, part.stop) if isinstance(part, range) else part
        if blocks > 1:
            units = units[self.tags(units) % np.uint64(blocks) == block]
        if self.in_file_order and self.n < self.units:
            units = units[self.is_certified(units)]
        positions, starts = self.positions_of(units), None
        if self.groups is not None:
            sizes = self._group_starts[units + 1] - self._group_starts[units]
            starts = np.cumsum(sizes) - sizes
        lazy = isinstance(self.X, RowSource) and self._cache is None
        X = self.X if lazy else take(self.X, positions)
        side = {name: values[positions] for name, values in self.side.items()}
        chunk = Chunk(units, self.key, starts, positions, self.y[positions], X, side)
        if self._cache is not None:
            if isinstance(X, np.ndarray):
                X.flags.writeable = False
            chunk.memo = {}
            self._cache[index, block, blocks] = chunk
        return chunk
