"""One certified statement, with the exact evidence that its bound was computed from."""

import math
from collections.abc import Mapping
from dataclasses import dataclass
from fractions import Fraction
from typing import Any, Self

from riskcert import bounds


@dataclass(frozen=True)
class Scale:
    """Takes a number on the bound's scale to the loss's units: offset + width × value, then the root if asked."""

    offset: float = 0.0
    width: float = 1.0
    root: bool = False

    def plain(self, value: float) -> float:
        value = self.offset + self.width * value
        return math.sqrt(max(value, 0.0)) if self.root else value

    def upper(self, value: float) -> float:
        """`plain`, rounded up far enough to cover the rounding of each row's loss on its way to [0, 1] too."""
        if self == Scale():
            return value
        result = self.offset + self.width * value + 2.0**-48 * (abs(self.offset) + abs(self.width * value))
        return math.nextafter(math.sqrt(max(result, 0.0)), math.inf) if self.root else result

    def covers(self, value: float, claimed: float) -> bool:
        """Whether `claimed` is at least `plain(value)`, in exact arithmetic."""
        exact = Fraction(self.offset) + Fraction(self.width) * Fraction(value)
        return claimed >= 0 and Fraction(claimed) ** 2 >= exact if self.root else Fraction(claimed) >= exact


@dataclass(frozen=True)
class Claim:
    """The expected loss of `predictor` on new data is at most `bound`."""

    predictor: str  # in words: "the model", "the majority vote"
    loss: str
    quantity: str  # in words: "error rate"
    is_rate: bool  # shown as a percentage
    method: str  # a function of `riskcert.bounds`
    arguments: Mapping[str, Any]  # what it was called with, its share of δ included
    value: float  # what it returned
    scale: Scale
    bound: float
    empirical_loss: float
    n: int
    k: int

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
    ) -> Self:
        """Evaluate the bound `method`. `arguments` must be plain JSON: Python numbers and lists of them."""
        scale = scale or Scale()
        value = float(bounds.BOUNDS[method](**arguments))
        return cls(
            predictor, loss, quantity, is_rate, method, dict(arguments), value, scale, scale.upper(value),
            float(empirical_loss), int(n), int(k),
        )  # fmt: skip

    def is_proved(self) -> bool:
        """Whether the bound follows from the arguments, by ball and rational arithmetic."""
        return bounds.proves(self.method, self.value, self.arguments) and self.scale.covers(self.value, self.bound)
