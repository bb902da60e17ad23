"""What an evaluation log holds, whichever tool wrote it."""

import hashlib
import json
import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

from riskcert.errors import RiskcertError


@dataclass(frozen=True)
class Answer:
    """One attempt at one question. Epochs and repeats are several answers with the same `question`."""

    question: str  # its id, by which two logs are paired
    content: str  # a digest of what was asked, which shows whether two ids are the same question
    values: Mapping[str, float | None]  # by scorer; absent or None where the attempt failed or was not scored
    metadata: Mapping[str, Any]


@dataclass(frozen=True)
class EvaluationLog:
    """One model's answers. A run that was cut short never becomes one of these."""

    tool: str
    model: str
    answers: Sequence[Answer]
    reported: Mapping[str, float]  # the tool's own mean for each scorer
    known_complete: bool = True  # False if the file cannot show whether the run finished
    part_of: int | None = None  # the size of the data set, if the run asked only a part that was not drawn at random
    lower_is_better: frozenset[str] = field(default_factory=frozenset)  # the scorers of which the tool says so
    headline: str | None = None  # the scorer that the tool itself leads with

    @property
    def scorers(self) -> list[str]:
        """Those that gave a number to at least one answer, in the log's order."""
        found = (name for answer in self.answers for name, value in answer.values.items() if value is not None)
        return list(dict.fromkeys(found))


def number(value: Any) -> float | None:
    return float(value) if isinstance(value, int | float) and math.isfinite(value) else None


def content_digest(*parts: Any) -> str:
    return hashlib.sha256(json.dumps(parts, sort_keys=True).encode()).hexdigest()


def cut_short(sign: str, remedy: str) -> RiskcertError:
    return RiskcertError(
        f"The log was cut short: {sign}. The answers that are missing may be the worst ones, so the rest cannot stand "
        f"for them. {remedy}"
    )
