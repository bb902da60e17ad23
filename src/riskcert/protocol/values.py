"""The goal for any value of each example, such as a grade, a Dice score or a latency, in the value's own units."""

from dataclasses import dataclass, replace

import numpy as np

from riskcert.data.results import Outputs
from riskcert.errors import RiskcertError
from riskcert.protocol import ranges
from riskcert.protocol.budget import Budget
from riskcert.protocol.claim import Scale
from riskcert.protocol.decision import Decision
from riskcert.protocol.definitions import UNFUNDED, Definitions, Name
from riskcert.protocol.goal import Goal
from riskcert.protocol.learner import Setup
from riskcert.protocol.losses import Loss, finite_range
from riskcert.protocol.metrics import Metric
from riskcert.protocol.remarks import Remark, remark


@dataclass(frozen=True)
class ValueGoal(Goal):
    """The values stand in the table as its predictions, and an old model's as its `AGAINST` column.

    A value of NaN counts as the worst. With `judged`, it marks a row that has only a `JUDGE` value instead.
    """

    loss: Name = "mean"
    value_range: tuple[float, float] = (0.0, 1.0)
    lower_is_better: bool = False
    quantile: float | None = None
    judged: bool = False
    subject: str = "value"  # what the values are called

    def names(self) -> list[Name]:
        asked: list[Name] = [name for name in self.claims if name != "gap"]
        return list(dict.fromkeys(asked or ["mean" if self.quantile is None else "quantile"]))

    def gain(self, setup: Setup, budget: Budget) -> Metric:
        return self._definitions(setup, ["gain"])[0].of("gain")[0].funded(budget)

    def at_their_best(self, rival: np.ndarray) -> np.ndarray:
        """A rival's values, with the best one where it has none, so that its failures never help to prove a gain."""
        return np.where(np.isnan(rival), self.value_range[not self.lower_is_better], rival)

    def _definitions(self, setup: Setup, claimed: list[Name]) -> tuple[Definitions, tuple[Remark, ...]]:
        low, high = finite_range(self.value_range, "value_range")
        assumptions = [remark("value_range", low=f"{low:.12g}", high=f"{high:.12g}")] * (claimed != ["quantile"])
        assumptions += [remark("labels_at_random")] * self.judged
        return _ValueDefinitions(setup.task, "mean", (low, high), goal=self), tuple(assumptions)

    def _decision(self, definitions: Definitions) -> Decision:
        return Decision()

    def _check(self, setup: Setup, names: list[Name], also: list[Name]) -> None:
        if unknown := set(names) - {"mean", "gain", *(["quantile"] if self.quantile is not None else [])}:
            raise RiskcertError(
                f"There is no claim {unknown.pop()!r} about values. Use mean, gain with against=, gap with by=, or "
                "quantile with quantile=."
            )
        if self.quantile is not None and not 0 < ranges.finite(self.quantile, "quantile") < 1:
            raise RiskcertError(f"quantile must lie between 0 and 1, not {self.quantile!r}. Write 95% as 0.95.")
        if self.quantile is not None and "quantile" not in names:
            raise RiskcertError("A quantile is given but not claimed. Add quantile to the claims, or leave it out.")
        if self.judged and (names != ["mean"] or (setup.task.subgroups and (self.gap or "gap" in self.claims))):
            raise RiskcertError("A judge corrects the mean, and no theorem here covers more. Leave out the rest.")
        self._check_gap(setup)


@dataclass(frozen=True)
class _ValueDefinitions(Definitions):
    goal: ValueGoal = ValueGoal()

    def loss(self, name: Name) -> Loss:
        """The value, or its negative where higher is better."""
        assert self.limits is not None
        (low, high), lower = self.limits, self.goal.lower_is_better
        scale, words = Scale(low if lower else -high, high - low), f"mean {self.goal.subject}"
        return Loss("mean", words, _value if lower else _negative_value, scale)

    def of(self, name: Name) -> list[Metric]:
        assert self.limits is not None
        goal, loss, (low, high) = self.goal, self.loss(name), self.limits
        scale = Scale(low, high - low, flipped=not goal.lower_is_better)
        if name == "gain":
            words = f"gain in {loss.words} over that of the old model"
            wider = Scale(-scale.width, 2 * scale.width, flipped=True)
            return [Metric("gain", words, loss, wider, UNFUNDED, paired=True)]
        if name == "quantile":
            words, beyond = f"{goal.quantile:.12g} quantile of the {goal.subject}", replace(loss, binary=True)
            return [Metric("quantile", words, beyond, Scale(flipped=scale.flipped), UNFUNDED, target=goal.quantile)]
        return [Metric("mean", loss.words, loss, scale, UNFUNDED, judged=goal.judged)]


def _value(outputs: Outputs, y: np.ndarray) -> np.ndarray:
    return outputs.prediction


def _negative_value(outputs: Outputs, y: np.ndarray) -> np.ndarray:
    return -outputs.prediction
