"""A progress bar for the long passes over rows that come before training."""

import sys
from typing import Any

from riskcert.errors import import_extra


def counter(verb: str, total: int, unit: str) -> Any:
    """A tqdm bar on stderr that appears only if the work is slow, and that a log file gets twice a minute."""
    live = sys.stderr is not None and (sys.stderr.isatty() or "ipykernel" in sys.modules)
    return import_extra("tqdm", "text").tqdm(
        desc=f"{verb} {unit}s", total=total, unit=unit, leave=False, delay=2 if live else 30,
        mininterval=0.25 if live else 30, maxinterval=60, smoothing=0,
    )  # fmt: skip
