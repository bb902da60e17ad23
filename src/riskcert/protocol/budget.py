"""The shares of δ. Every "best of" takes its confidence from here, before the data are seen."""

import math
from collections.abc import Mapping
from dataclasses import dataclass
from fractions import Fraction

from riskcert.errors import RiskcertError

_ZETA_0 = Fraction(6079271018, 10**10)  # just under 6 / π²


def sum_up(*nats: float) -> float:
    """A sum of costs, rounded up."""
    total = math.fsum(nats)
    return math.nextafter(total, math.inf) if total else 0.0


@dataclass(frozen=True)
class Budget:
    """A probability of failure, held exactly, so that its shares never add up to more than it."""

    amount: Fraction

    @classmethod
    def of(cls, delta: float) -> "Budget":
        return cls(Fraction(delta))

    @property
    def delta(self) -> float:
        """The amount as a float, rounded down."""
        value = float(self.amount)
        return value if Fraction(value) <= self.amount else math.nextafter(value, 0.0)

    def split(self, weights: Mapping[str, float]) -> dict[str, "Budget"]:
        """Shares in proportion to `weights`. A name with no weight gets none."""
        if not all(isinstance(weight, int | float) and 0 <= weight < math.inf for weight in weights.values()):
            raise RiskcertError(f"Shares of delta must be numbers of at least 0, not {dict(weights)}.")
        total = sum(Fraction(weight) for weight in weights.values())
        if not total:
            raise RiskcertError("Every share of delta is 0. Give at least one a positive weight.")
        return {name: Budget(self.amount * Fraction(weight) / total) for name, weight in weights.items() if weight}

    def one_of(self, count: int) -> "Budget":
        return Budget(self.amount / count)

    def at_step(self, step: int) -> "Budget":
        """The share ζ(step) = 6 / (π² (step + 1)²), which sums to 1 over all steps."""
        return Budget(self.amount * _ZETA_0 / (step + 1) ** 2)
