"""One certified statement, with the exact evidence that its bound was computed from."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from fractions import Fraction
from typing import Any, Self

from riskcert import bounds
from riskcert.protocol.tally import rounded_up

AT_MOST, AT_LEAST = "at_most", "at_least"
# The methods that are no function of `riskcert.bounds`.
NO_ROWS, MEAN, SUM, LARGEST = "no_rows", "mean", "sum", "largest"
_HEAVY_CLIPPING = 0.01


@dataclass(frozen=True)
class Scale:
    """Takes an upper limit on a loss in [0, 1] to a metric's own terms, by these steps in turn."""

    offset: float = 0.0
    width: float = 1.0  # offset + width × value
    root: bool = False  # last, the square root
    flipped: bool = False  # first, 1 - value, which makes the limit a lower one
    harmonic: bool = False  # second, 2 value / (1 + value), which makes F1 of the Jaccard index

    def _unit(self, value: Any) -> Any:
        value = 1 - value if self.flipped else value
        return 2 * value / (1 + value) if self.harmonic else value

    def plain(self, value: float) -> float:
        value = self.offset + self.width * self._unit(value)
        return math.sqrt(max(value, 0.0)) if self.root else value

    def limit(self, value: float) -> float:
        """`plain`, rounded outwards far enough to cover the rounding of each row's loss on its way to [0, 1] too."""
        if self == Scale():
            return value
        unit = self._unit(value)
        if self.flipped:
            result = max(self.offset, self.offset + self.width * unit - 2.0**-48 * (abs(self.offset) + self.width))
            return math.nextafter(math.sqrt(max(result, 0.0)), 0.0) if self.root else result
        result = (
            self.offset + self.width * unit + 2.0**-48 * (abs(self.offset) + abs(self.width * unit)) + math.ulp(0.0)
        )
        return math.nextafter(math.sqrt(max(result, 0.0)), math.inf) if self.root else result

    def covers(self, value: float, claimed: float) -> bool:
        """Whether `claimed` says no more than `plain(value)`, in exact arithmetic."""
        exact, stated = Fraction(self.offset) + Fraction(self.width) * self._unit(Fraction(value)), Fraction(claimed)
        if self.root:
            exact, stated = max(exact, Fraction(0)), stated * abs(stated)
        return bool(stated <= exact if self.flipped else stated >= exact)


@dataclass(frozen=True)
class Claim:
    """On new data, among the rows `where` says, the `metric` of `predictor` is at most or at least `bound`."""

    predictor: str  # in words: "the model", "the majority vote"
    loss: str
    quantity: str  # in words: "error rate"
    is_rate: bool  # shown as a percentage
    method: str  # a function of `riskcert.bounds`
    arguments: Mapping[str, Any]  # what it was called with, its share of δ included
    value: float  # what it returned
    scale: Scale
    bound: float
    empirical_loss: float  # `measured`, by its older name
    n: int
    k: int
    metric: str = "error"
    where: Mapping[str, Any] = field(default_factory=dict)
    parts: tuple["Claim", ...] = ()  # the claims whose mean, sum or largest this is
    decision: Mapping[str, float] = field(default_factory=dict)  # what was chosen to meet it, such as a threshold
    details: Mapping[str, Any] = field(default_factory=dict)  # verified counts for the reader; no bound uses them
    of: str | None = None  # for a gap, the metric that it compares
    answered_only: bool = False  # the rows that the model declines do not count

    @property
    def side(self) -> str:
        return AT_LEAST if self.scale.flipped else AT_MOST

    @property
    def measured(self) -> float:
        """The metric on the certified rows that were not picked."""
        return self.empirical_loss

    @property
    def delta(self) -> float:
        """Its share of δ."""
        own = [self.arguments.get(name, 0.0) for name in ("delta", "delta_draws")]
        return math.fsum([*own, *(part.delta for part in self.parts)])

    @property
    def heavily_clipped(self) -> bool:
        """Whether so many errors were cut off at the range that the bound says little of the unclipped loss."""
        return bool(self.details.get("clipped", 0) > _HEAVY_CLIPPING)

    def implies(self, limit: float) -> bool:
        return self.bound >= limit if self.scale.flipped else self.bound <= limit

    def meets(self, requirement: float) -> bool:
        return self.implies(requirement) and not self.doubts(requirement)

    def doubts(self, requirement: float) -> list[str]:
        """The `details` which show that the plain figure, as a requirement would mean it, may miss this one.

        "uncapped" is the mean loss with no cap on a row's error, and "over_rows" the mean over the rows of all groups.
        "test" is there only if a test set clearly contradicts the bound.
        """
        sign = -1 if self.scale.flipped else 1
        limits = {"uncapped": self.bound, "over_rows": requirement, "test": self.bound}
        beyond = [name for name, limit in limits.items() if sign * self.details.get(name, limit) > sign * limit]
        return [*beyond, *["clipped"] * self.heavily_clipped]

    @classmethod
    def compute(
        cls,
        method: str,
        arguments: Mapping[str, Any],
        *,
        n: int,
        k: int,
        empirical_loss: float,
        predictor: str = "the model",
        loss: str = "zero_one",
        quantity: str = "error rate",
        is_rate: bool = True,
        scale: Scale | None = None,
        **fields: Any,
    ) -> Self:
        """Evaluate the bound `method`. `arguments` must be plain JSON: Python numbers and lists of them."""
        scale = scale or Scale()
        value = 1.0 if method == NO_ROWS else float(bounds.BOUNDS[method](**arguments))
        return cls(
            predictor, loss, quantity, is_rate, method, dict(arguments), value, scale, scale.limit(value),
            float(empirical_loss), int(n), int(k), **fields,
        )  # fmt: skip

    def is_proved(self) -> bool:
        """Whether the bound follows from the arguments, by ball and rational arithmetic."""
        if self.method in (MEAN, SUM, LARGEST):
            follows = all(part.is_proved() for part in self.parts) and self.value >= combined(self.method, self.parts)
        else:
            follows = (
                self.value >= 1 if self.method == NO_ROWS else bounds.proves(self.method, self.value, self.arguments)
            )
        return follows and self.scale.covers(self.value, self.bound)


def combined(method: str, parts: Sequence[Claim]) -> Fraction:
    """The exact mean, sum or largest of the limits of these claims on a loss in [0, 1]."""
    values = [Fraction(part.value) for part in parts]
    total = sum(values, Fraction(0))
    return max(values) if method == LARGEST else total / len(parts) if method == MEAN else min(total, Fraction(1))


def combine(method: str, parts: Sequence[Claim], scale: Scale | None = None) -> Claim:
    """One claim from several, which hold together since each has its own share of δ."""
    value, scale, each = rounded_up(combined(method, parts)), scale or parts[0].scale, [one.measured for one in parts]
    measured = max(each) if method == LARGEST else math.fsum(each) / (len(parts) if method == MEAN else 1)
    return replace(
        parts[0], method=method, arguments={}, value=value, scale=scale, bound=scale.limit(value), details={},
        empirical_loss=measured, n=sum(part.n for part in parts), k=sum(part.k for part in parts), parts=tuple(parts),
    )  # fmt: skip
