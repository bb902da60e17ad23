"""Scoring on a Dask cluster. Workers return only their top rows and integer loss sums, which merge exactly."""

import contextlib
import itertools
import pickle
from collections.abc import Callable, Iterable, Iterator, Mapping
from typing import Any

from riskcert.errors import RiskcertError, import_extra
from riskcert.methods.sample import Chunk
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
        yield lambda scorer, chunks: _map_on(client, scorer, chunks)


def _map_on(client: Any, scorer: Callable[[Chunk], Any], chunks: Iterable[Chunk]) -> Iterator[Any]:
    distributed = import_extra("distributed", "dask")
    # The result of a task, unlike scattered data, is computed again if the worker that holds it dies.
    shared = client.submit(pickle.loads, distributed.protocol.pickle.dumps(scorer), pure=False)
    remaining = iter(chunks)
    batches = iter(lambda: list(itertools.islice(remaining, _CHUNKS_PER_TASK)), [])
    tasks = (client.submit(_score, shared, _Batch(batch), pure=False) for batch in batches)
    # Only a few tasks are in flight, so that this process never holds all the chunks.
    in_flight = _TASKS_PER_THREAD * max(1, sum(client.nthreads().values()))
    running = distributed.as_completed(list(itertools.islice(tasks, in_flight)), loop=client.loop)
    for finished in running:
        try:
            yield from finished.result()
        except distributed.KilledWorker as error:
            raise RiskcertError(
                "Scoring keeps killing the cluster's workers. Give each of them more memory."
            ) from error
        running.update(list(itertools.islice(tasks, 1)))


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
    """Keeps Dask from searching the chunks for tasks."""

    def __init__(self, chunks: list[Chunk]) -> None:
        self.chunks = chunks


def _score(scorer: Callable[[Chunk], Any], batch: _Batch) -> list[Any]:
    return [scorer(chunk) for chunk in batch.chunks]
