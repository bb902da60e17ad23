"""Runs a pass over a table on a Dask cluster. Results come back in order, so they are those of a local run."""

import contextlib
import itertools
import pickle
from collections import deque
from collections.abc import Callable, Iterable, Iterator, Mapping
from functools import partial
from typing import Any

from riskcert.data.passes import PIECE_MAP
from riskcert.errors import RiskcertError, import_extra
from riskcert.methods.scoring import ChunkMap

_CHUNKS_PER_TASK = 8
_TASKS_PER_THREAD = 2


@contextlib.contextmanager
def connect(scheduler: Any) -> Iterator[Any]:
    """A client for a scheduler's address, closed afterwards; or the caller's own client, left open."""
    distributed = import_extra("distributed", "dask")
    if isinstance(scheduler, distributed.Client):
        yield scheduler
        return
    try:
        client = distributed.Client(scheduler, timeout=10)
    except (OSError, ValueError) as error:
        raise RiskcertError(
            f"No Dask scheduler answers at {scheduler} ({error}). Start one with `dask scheduler`."
        ) from error
    with client:
        yield client


@contextlib.contextmanager
def cluster_scoring(scheduler: Any) -> Iterator[ChunkMap]:
    """Score on a Dask cluster, as a context manager.

    Parameters
    ----------
    scheduler : str or distributed.Client
        A scheduler's address, or your own client, which is left open.

    Yields
    ------
    callable
        The `chunk_map` for `fit`.

    Raises
    ------
    RiskcertError
        If no scheduler answers, or scoring keeps killing its workers.

    Examples
    --------
    >>> with cluster_scoring("tcp://127.0.0.1:8786") as chunk_map:  # doctest: +SKIP
    ...     model.fit(X, y, chunk_map=chunk_map)
    """
    with connect(scheduler) as client:
        yield partial(_map_on, client, _CHUNKS_PER_TASK)


@contextlib.contextmanager
def running_on(scheduler: Any) -> Iterator[None]:
    """Meanwhile, the cluster reads the pieces of large tables and runs finished models."""
    with connect(scheduler) as client:
        earlier = PIECE_MAP.set(partial(_map_on, client, 1))
        try:
            yield
        finally:
            PIECE_MAP.reset(earlier)


def _map_on(client: Any, per_task: int, function: Callable[[Any], Any], items: Iterable[Any]) -> Iterator[Any]:
    """As `map`, with the results in the same order."""
    distributed = import_extra("distributed", "dask")
    # The result of a task, unlike scattered data, is computed again if the worker that holds it dies.
    shared = client.submit(pickle.loads, distributed.protocol.pickle.dumps(function), pure=False)
    remaining = iter(items)
    batches = iter(lambda: list(itertools.islice(remaining, per_task)), [])
    tasks = (client.submit(_apply, shared, _Batch(batch), pure=False) for batch in batches)
    # Only a few tasks are in flight, so that this process never holds all the items.
    running = deque(itertools.islice(tasks, _TASKS_PER_THREAD * max(1, sum(client.nthreads().values()))))
    while running:
        try:
            results = running.popleft().result()
        except distributed.KilledWorker as error:
            raise RiskcertError("The job keeps killing the cluster's workers. Give each more memory.") from error
        running.extend(itertools.islice(tasks, 1))
        yield from results


def each_on(
    scheduler: Any, task: Callable[..., tuple[int, Any]], items: Mapping[int, Any], shared: Any, killed: Any
) -> Iterator[tuple[int, Any]]:
    """`task(index, item, shared)` for each item, as they finish; or (index, `killed`). joblib would run them here
    if the cluster had one thread."""
    distributed = import_extra("distributed", "dask")
    with connect(scheduler) as client:

        def sent(value: Any) -> Any:
            return client.submit(pickle.loads, distributed.protocol.pickle.dumps(value), pure=False)

        data = sent(shared)
        indices = {client.submit(task, index, sent(item), data, pure=False): index for index, item in items.items()}
        for finished in distributed.as_completed(indices, loop=client.loop):
            try:
                yield finished.result()
            except distributed.KilledWorker:
                yield indices[finished], killed


class _Batch:
    """Keeps Dask from searching the items for tasks."""

    def __init__(self, items: list[Any]) -> None:
        self.items = items


def _apply(function: Callable[[Any], Any], batch: _Batch) -> list[Any]:
    return list(map(function, batch.items))
