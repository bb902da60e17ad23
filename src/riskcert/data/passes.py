"""A pass over the pieces of a table: in order, with a progress bar, and on a cluster while one is in use."""

import sys
from collections.abc import Callable, Iterable, Iterator
from contextvars import ContextVar
from typing import Any

# Takes a function and its items as `map` does. `workflows.cluster.running_on` puts a cluster's in its place.
PIECE_MAP: ContextVar[Callable[[Callable[[Any], Any], Iterable[Any]], Iterator[Any]]] = ContextVar("map", default=map)


def mapped(function: Callable[[Any], Any], pieces: Iterable[Any], count: int, description: str) -> Iterable[Any]:
    return with_progress(PIECE_MAP.get()(function, pieces), count, description)


def with_progress(items: Iterable[Any], count: int, description: str) -> Iterable[Any]:
    """The bar shows only on a terminal or in a notebook."""
    if count < 2 or not (sys.stderr.isatty() or "ipykernel" in sys.modules):
        return items
    from rich.console import Console
    from rich.markup import escape
    from rich.progress import Progress

    def tracked() -> Iterator[Any]:
        # Results that are printed meanwhile must go to stdout, and not through the bar to stderr.
        with Progress(console=Console(stderr=True), transient=True, redirect_stdout=False) as bar:
            yield from bar.track(items, count, description=escape(description))

    return tracked()
