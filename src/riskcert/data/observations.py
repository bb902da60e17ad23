"""All the data of one certificate, encoded by its task, with their digests."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any

import numpy as np

from riskcert.data.digest import digest_arrays, digest_data
from riskcert.data.task import Task

AGAINST = "against"


def subgroup_key(column: str) -> str:
    return f"by {column}"


@dataclass(frozen=True, eq=False)
class Observations:
    X: Any
    y: np.ndarray  # class indices, or real targets
    task: Task
    groups: np.ndarray | None = None  # numbered from 0 in order of first appearance
    # Values that claims read and no learner sees: each row's subgroups as indices, and an old model's predictions.
    side: Mapping[str, np.ndarray] = field(default_factory=dict)
    version: int = 2  # of the rules that the digest follows

    @cached_property
    def digest(self) -> str:
        return digest_data(self.X, self.y, self.groups, self.version)

    @cached_property
    def side_digest(self) -> str | None:
        return digest_arrays(self.side) if self.side else None
