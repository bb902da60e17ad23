"""The voters that a search has scored."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from riskcert.methods.gibbs.voters import Name


@dataclass(frozen=True, eq=False)
class Candidates:
    sizes: np.ndarray
    errors: np.ndarray
    log_prior: np.ndarray
    name: Callable[[np.ndarray], tuple[np.ndarray, list[Name]]]  # some of them, as picks in tag order and names
    tandem_losses: np.ndarray | None = None
