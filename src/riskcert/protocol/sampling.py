"""How the rows were drawn. It decides what a unit is, what each unit weighs, and which theorem can apply."""

import math
from collections.abc import Mapping
from dataclasses import asdict, dataclass, replace
from typing import Any

from riskcert.errors import RiskcertError
from riskcert.protocol.remarks import Remark, remark
from riskcert.protocol.rules import Rules
from riskcert.protocol.seeds import run_key


@dataclass(frozen=True)
class Sampling:
    """The user declares how they were drawn. No limit or share may be read off the certified rows.

    With the defaults, the rows are independent draws from the population that the claims are about.
    """

    grouped: bool = False  # whole groups are the independent draws, such as all the scans of one patient
    max_group_size: int | None = None  # with groups: the claims are about rows pooled over all groups
    max_weight: float | None = None  # each row was kept with a probability proportional to 1 / its weight
    stratum_shares: tuple[tuple[Any, float], ...] = ()  # each stratum, and its share of the population
    strata_are_classes: bool = False  # as when a prevalence is known
    stratum_column: str | None = None  # the subgroup column whose values are the strata, if there is one
    independent: bool = False  # the user has said that the rows are independent draws as they stand
    since: float | str | None = None  # only the rows from this time on are certified; a date is ISO text

    # What was found in the data, and is no part of a plan.
    until: float | str | None = None  # the time of the latest row
    distinct_rows: int | None = None  # set where copies count once
    fresh_key: str | None = None  # stands in for the data's digest in the shuffle, where few data sets are possible

    def __post_init__(self) -> None:
        if self.max_group_size is not None and not self.grouped:
            raise RiskcertError("A largest group size needs the groups. Give groups= or --group too.")
        if self.grouped and (self.max_weight is not None or self.stratum_shares):
            raise RiskcertError(
                "No theorem here covers groups together with weights, strata or a prevalence. "
                "Keep one random row of each group and leave the groups out, or certify each stratum by itself."
            )
        if self.max_weight is not None and self.stratum_shares:
            raise RiskcertError(
                "Weights and strata are two accounts of how the rows were drawn, so give one. "
                "Use strata or a prevalence if a fixed number was taken from each class, and weights otherwise."
            )
        for name, limit in (("max_weight", self.max_weight), ("max_group_size", self.max_group_size)):
            if limit is not None and not 0 < limit < math.inf:
                raise RiskcertError(f"{name} must be a positive number, not {limit!r}.")
        shares = [share for _, share in self.stratum_shares]
        if shares and not (all(share > 0 for share in shares) and math.isclose(sum(shares), 1, abs_tol=1e-6)):
            raise RiskcertError(
                f"The strata's shares of the population must be above 0 and add up to 1, but they are {shares!s:.200}."
            )

    @property
    def needs_holdout(self) -> bool:
        """The theorems about picks and posteriors need units of equal weight, and train on the certified ones."""
        return self.is_weighted or self.max_group_size is not None or self.since is not None

    @property
    def is_weighted(self) -> bool:
        """Whether the rows stand for unequal parts of the population."""
        return self.max_weight is not None or bool(self.stratum_shares)

    def declared(self) -> "Sampling":
        """The part that a plan fixes. The groups themselves are data."""
        return replace(self, grouped=self.max_group_size is not None, until=None, distinct_rows=None, fresh_key=None)

    def key(self, seed: int, data_digest: str, rules: Rules) -> int:
        """The key behind the split and the tags."""
        return run_key(seed, self.fresh_key or data_digest, rules)

    def assumptions(self) -> tuple[Remark, ...]:
        if self.stratum_shares:
            shares = ", ".join(f"{name!r}: {share:.12g}" for name, share in self.stratum_shares)
            drawn = [remark("class_strata" if self.strata_are_classes else "strata", shares=shares)]
        elif self.max_weight is not None:
            drawn = [remark("weights", most=f"{self.max_weight:.12g}")]
        else:
            drawn = [remark("independent_groups" if self.grouped else "independent_rows")]
        drawn += [remark("largest_group", most=self.max_group_size)] if self.max_group_size else []
        if self.since is not None:
            period = remark("period_of_groups" if self.grouped else "period", since=self.since, until=self.until)
            drawn = [period, *(one for one in drawn if not one.code.startswith("independent"))]
        drawn += [remark("distinct_rows", count=f"{self.distinct_rows:,}")] if self.distinct_rows else []
        drawn += [remark("fresh_key")] if self.fresh_key else []
        return (*drawn, *[remark("declared_independent")] * self.independent)

    def to_json(self) -> dict[str, Any]:
        """Only what differs from plain rows, so that a new option changes no earlier digest."""
        plain = asdict(PLAIN)
        return {name: value for name, value in asdict(self).items() if value != plain[name]}

    @classmethod
    def from_json(cls, document: Mapping[str, Any]) -> "Sampling":
        return cls(**{**document, "stratum_shares": tuple(map(tuple, document.get("stratum_shares", ())))})


PLAIN = Sampling()
