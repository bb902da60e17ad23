"""Holds numerical libraries to one thread, and records what else about the machine can change a last bit."""

import contextlib
import functools
import platform
import sys
import threading
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from threadpoolctl import ThreadpoolController

_lock = threading.Lock()
_limiters: list[Any] = []
_BRING_POOLS = ("scipy.linalg", "sklearn", "torch", "xgboost", "lightgbm")


@contextlib.contextmanager
def one_thread() -> Iterator[None]:
    """Sums split over threads differ in their last bits with the thread count, and that can change a pick."""
    with _lock:
        _limiters.append(_pools().limit(limits=1))
    try:
        yield
    finally:
        # Blocks in several threads overlap, so whichever ends last restores what the first one found.
        with _lock:
            limiter = _limiters.pop()
            if not _limiters:
                limiter.restore_original_limits()


def describe_machine() -> dict[str, str]:
    kernels = {f"{pool['internal_api']} {pool['architecture']}" for pool in _pools().info() if "architecture" in pool}
    return {"processor": _processor(), "blas": ", ".join(sorted(kernels)) or "unknown"}


@functools.cache
def _processor() -> str:
    listing = Path("/proc/cpuinfo")
    lines = listing.read_text().splitlines() if listing.exists() else []
    names = (line.partition(":")[2].strip() for line in lines if line.startswith("model name"))
    return next(names, platform.processor() or platform.machine())


def _pools() -> ThreadpoolController:
    return _pools_with(tuple(name for name in _BRING_POOLS if name in sys.modules))


@functools.cache
def _pools_with(loaded: tuple[str, ...]) -> ThreadpoolController:
    # A controller knows only the libraries that were loaded when it was made.
    controller = ThreadpoolController()
    paths = [pool["filepath"] for pool in controller.info()]
    if "torch" in loaded:  # its pool is left to its own learner, which records the thread count and keeps the speed
        torch = Path(str(sys.modules["torch"].__file__)).resolve().parent
        paths = [path for path in paths if not {torch, torch.with_suffix(".libs")} & set(Path(path).resolve().parents)]
    return controller.select(filepath=paths)
