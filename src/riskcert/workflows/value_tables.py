"""From a recipe and its columns of values to claims. Issuing and verifying both come through here."""

import secrets
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from itertools import permutations
from typing import Any, Self

import numpy as np

from riskcert.data.columns import plain_values
from riskcert.data.inputs import as_array
from riskcert.data.results import AGAINST, Outputs, Results
from riskcert.errors import RiskcertError
from riskcert.methods.intake import FEATURES, RESULTS, Observations
from riskcert.methods.sample import Sample
from riskcert.protocol import claiming, ranks
from riskcert.protocol.budget import Budget
from riskcert.protocol.claim import Claim
from riskcert.protocol.evidence import StoppedEarly
from riskcert.protocol.remarks import Remark, remark
from riskcert.protocol.values import ValueGoal
from riskcert.workflows.table import TableRequest

_GOAL = ("claims", "value_range", "lower_is_better", "quantile", "judged", "subject", "gap", "two_sided", "old_model")


@dataclass(frozen=True)
class ValueRequest(TableRequest):
    """The outputs have a column of values for each of `names`."""

    goal: ValueGoal
    names: Sequence[str] = ()
    are_models: bool = True  # or else the columns are several scores of one model, which are not compared
    of_function: bool = False
    stop_early: bool = False
    batch_size: int = 1
    asked: int | None = None  # of a function: how many rows of the shuffled order have values

    @classmethod
    def of(cls, settings: Mapping[str, Any], assumptions: Sequence[Remark] = ()) -> Self:
        goal = ValueGoal(**{name: settings[name] for name in _GOAL})
        assumed = [*assumptions, *[remark("function_fixed")] * bool(settings["function"])]
        return cls(
            goal, settings["delta"], settings["grid_size"], settings["random_state"], assumed,
            names=settings["names"], are_models=settings["are_models"], of_function=bool(settings["function"]),
            stop_early=bool(settings["function"] and settings["stop_early"]), batch_size=settings["batch_size"] or 1,
        )  # fmt: skip

    @property
    def role(self) -> str:
        return FEATURES if self.of_function else RESULTS

    def keyed(self, data: Observations, recorded: str | None = None) -> Observations:
        """A function's examples, with a fresh key if a limit rests on their shuffle.

        Their digest cannot stand in for one, since it does not cover the values. Examples such as running numbers or
        file names would be asked in the same order whatever they point to, and that may be sorted.
        """
        if not self.stop_early and not any(metric.name == "gap" for metric in self.criteria(data).metrics):
            return data
        return replace(data, sampling=replace(data.sampling, fresh_key=recorded or secrets.token_hex(16)))

    @property
    def has_ranks(self) -> bool:
        return len(self.names) > 1 and self.are_models and self.goal.names() != ["quantile"]

    @property
    def goals(self) -> list[ValueGoal]:
        """One for each column, in words that name it."""
        called: list[Any] = [{"predictor": repr(name)} if self.are_models else {"subject": name} for name in self.names]
        return [replace(self.goal, **own) for own in called] if len(called) > 1 else [self.goal]

    def checked(self, given: Any, name: str) -> np.ndarray:
        """A column of values as numbers, with NaN for a missing one. Cutting a value to the range could flatter."""
        try:
            cells = plain_values(as_array(given))
            values = np.asarray(cells, dtype=np.float64)
        except (TypeError, ValueError) as error:
            raise RiskcertError(f"{name!r} must hold numbers, and NaN or None where one is missing: {error}.") from None
        if values.shape[1:] not in ((), (1,)) or not values.ndim or not values.size:
            raise RiskcertError(
                f"{name!r} must have one number for each example, but has the shape {values.shape}. "
                "For several models, pass a mapping from each name to its values; for repeats, give groups."
            )
        low, high = self.goal.value_range
        if np.isinf(values).any():
            raise RiskcertError(f"{name!r} has an infinite value. Leave it missing, so that it counts as the worst.")
        if self.goal.names() != ["quantile"] and (outside := (values < low) | (values > high)).any():
            instead = "certify a quantile" + " alone, without against" * ("gain" in self.goal.names())
            raise RiskcertError(
                f"{name!r} has the value {values[outside][0].item()!r}, outside the range {low:g} to {high:g}. Declare "
                "the least and the greatest value that could ever occur, with --range LO HI or value_range=. If there "
                f"are none, {instead}.{' Or pick one scorer, with --value.' * (not self.are_models)}"
            )
        return values.ravel()

    def claims(self, data: Observations, outputs: Outputs) -> tuple[Claim, ...]:
        if self.stop_early:
            return self._of_prefix(data, outputs.prediction[:, 0])
        # The ranks take half of δ, and the columns share the rest.
        shares, claims = self.grid_size * len(self.names) * (1 + self.has_ranks), list[Claim]()
        for goal, values in zip(self.goals, outputs.prediction.T, strict=True):
            claims += TableRequest(goal, self.delta, shares, self.seed).claims(data, Outputs(values))
        if self.of_function:  # it was not asked about the earlier rows, so there is nothing to plot over time
            claims = [
                replace(one, details={k: v for k, v in one.details.items() if k != "over_time"}) for one in claims
            ]
        return tuple(claims)

    def _of_prefix(self, data: Observations, values: np.ndarray) -> tuple[Claim, ...]:
        sample = self.sample(data)
        asked = sample.positions_of(self.order(data))[: self.asked]
        claims = self.early_claims(data, self.tallies(data, values, sample.units_at(asked)))
        if data.copies is None:
            return claims
        # The same precaution as for a fixed sample, by the copies of the examples that were asked about.
        copies = np.setdiff1d(np.flatnonzero(np.isin(data.copies, data.copies[asked])), asked)
        tallier = claiming.Tallier.of(self.criteria(data), data.sampling)
        chunks = sample.chunks_of(copies, by_group=True)
        tallies = tallier.total(tallier(chunk.results(Outputs(values[chunk.positions]))) for chunk in chunks)
        own = zip(claims, tallier.metrics, tallies, strict=True)
        return tuple(claiming.allowing_for_copies(*one, data.sampling, 1.0) for one in own)

    def better_than(self, data: Observations, values: np.ndarray) -> list[list[str]]:
        if not self.has_ranks:
            return []
        sample = self.sample(data)
        gain = self.goal.gain(sample.setup, Budget.of(float(self.delta)).one_of(2 * self.grid_size))
        tables = {name: Results.joined(_tables(sample, own)) for name, own in zip(self.names, values.T, strict=True)}
        pairs = {}
        for first, second in permutations(self.names, 2):
            side = {**tables[first].side, AGAINST: self.goal.at_their_best(tables[second].outputs.prediction)}
            pairs[first, second] = gain.tally(replace(tables[first], side=side), sample.sampling)
        return [list(pair) for pair in ranks.better_than(gain, pairs, sample.holdout_accountant())]

    def order(self, data: Observations) -> np.ndarray:
        """The units in the order in which a function is asked about them. It is fixed before any value is known."""
        sample = self.sample(data)
        units = sample.certified_units()
        return units[np.argsort(sample.tags(units))]

    def check_may_stop(self, data: Observations) -> None:
        criteria = self.criteria(data)
        if criteria.needs_table or any(metric.is_weighted(data.sampling) for metric in criteria.metrics):
            raise RiskcertError(
                "Stopping early has a theorem only for means over units of equal weight: no quantile, gap, weights, "
                "strata, largest group size, or subgroups of groups. Leave those out, or leave out stop_early."
            )

    def tallies(self, data: Observations, values: np.ndarray, units: np.ndarray) -> claiming.Tallies:
        tallier = claiming.Tallier.of(self.criteria(data), data.sampling)
        return tallier.total(map(tallier, _tables(self.sample(data).restricted_to(units), values)))

    def early_claims(self, data: Observations, tallies: claiming.Tallies) -> tuple[Claim, ...]:
        """They hold after every prefix of `order` at once, so the values may decide where to stop."""
        self.check_may_stop(data)
        accountant = self.sample(data).holdout_accountant()
        return claiming.claims_from_tallies(self.criteria(data), accountant, StoppedEarly(), tallies)


def _tables(sample: Sample, values: np.ndarray) -> list[Results]:
    chunks = sample.with_features(np.empty((len(values), 0))).chunks()
    return [chunk.results(Outputs(values[chunk.positions])) for chunk in chunks if len(chunk.y)]
