"""A quick stand-in for the compression bound. It steers searches, and no certificate rests on it."""

import math
from dataclasses import dataclass
from typing import Self

from riskcert.methods.compression.method import SearchSpace


@dataclass(frozen=True)
class Estimate:
    n: int
    delta: float

    @classmethod
    def of(cls, space: SearchSpace) -> Self:
        return cls(space.sample.n, space.criteria.steering.budget.delta)

    def bound(self, k: int, errors: float, message_nats: float) -> float:
        """The Chernoff bound, in floats."""
        unpicked = self.n - k
        if errors >= unpicked:
            return 1.0
        sets = math.lgamma(self.n + 1) - math.lgamma(k + 1) - math.lgamma(unpicked + 1)
        rate, budget = errors / unpicked, (sets + size_nats(k) + message_nats - math.log(self.delta)) / unpicked
        constant = (rate * math.log(rate) if rate > 0 else 0.0) + (1 - rate) * math.log1p(-rate) - budget
        low, high = rate, 1.0
        for _ in range(36):
            middle = (low + high) / 2
            above = constant > rate * math.log(middle) + (1 - rate) * math.log1p(-middle)
            low, high = (low, middle) if above else (middle, high)
        return high

    def errors_per_nat(self, k: int, errors: float, message_nats: float) -> float:
        """How many more errors raise the bound as much as one more nat."""
        now = self.bound(k, errors, message_nats)
        by_error = self.bound(k, errors + 1, message_nats) - now
        return (self.bound(k, errors, message_nats + 1) - now) / by_error if by_error > 0 else 1.0


def size_nats(size: int) -> float:
    """-ln ζ(size)."""
    return 2 * math.log(math.pi * (size + 1)) - math.log(6)
