"""Work on a Dask cluster, whose workers each keep a pool of child processes."""

import multiprocessing
import pickle
import threading
import uuid
from collections import deque
from collections.abc import Callable, Iterable, Iterator
from itertools import islice
from typing import Any

from distributed import Client, Future, KilledWorker, get_worker

from glaucoscope.core.errors import GlaucoscopeError, ReadError, UsageError
from glaucoscope.executors.base import Executor
from glaucoscope.executors.processes import ProcessPool

CHUNK = 16  # items in one Dask task
AHEAD = 3  # tasks in flight for each of the cluster's threads

_lock = threading.Lock()
_pools: dict[bytes, ProcessPool[Any, Any]] = {}  # on a Dask worker, by their pickled work


class Cluster[T, R](Executor[T, R]):
    def __init__(
        self,
        work: Callable[[T], R],
        address: str,
        failed: Callable[[T, ReadError], R] | None = None,
    ) -> None:
        super().__init__(work)
        self._pickled = pickle.dumps((work, failed))
        try:
            self._client = Client(address, timeout=10, set_as_default=False)
        except (OSError, ValueError) as error:
            raise UsageError(f"No Dask scheduler answers at {address}: {error}") from error

    def _do(self, item: T) -> R:
        return next(self.map([item]))

    def map(self, items: Iterable[T]) -> Iterator[R]:
        items = iter(items)
        pending: deque[Future[list[R]]] = deque()
        while True:
            room = AHEAD * max(1, sum(self._client.nthreads().values()))
            while len(pending) < room and (chunk := list(islice(items, CHUNK))):
                key = f"screen-{uuid.uuid4().hex}"
                pending.append(
                    self._client.submit(_work, self._pickled, pickle.dumps(chunk), key=key)
                )
            if not pending:
                return
            for _ in range(max(1, len(pending) // AHEAD)):
                try:
                    yield from pending.popleft().result()
                except KilledWorker as error:
                    message = "Workers keep dying. Check them, then --resume."
                    raise GlaucoscopeError(message) from error

    def close(self) -> None:
        self._client.close()


def _work(pickled: bytes, chunk: bytes) -> list[Any]:
    """Runs on a worker. Dask would walk through the items if they were not one opaque value."""
    with _lock:
        if pickled not in _pools:
            while len(_pools) > 1:  # keeps two runs' models at most
                _pools.pop(next(iter(_pools)))
            multiprocessing.current_process().daemon = False  # a daemon may have no children
            work, failed = pickle.loads(pickled)
            _pools[pickled] = ProcessPool(work, get_worker().state.nthreads, failed)
        pool = _pools[pickled]
    return [pool(item) for item in pickle.loads(chunk)]
