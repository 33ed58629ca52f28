"""The executors' interface, and the one that works in this process."""

import math
import os
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import Self

from glaucoscope.core.errors import GlaucoscopeError, ReadError, UsageError
from glaucoscope.core.labels import Reason

_CPU_QUOTA = Path("/sys/fs/cgroup/cpu.max")
_AHEAD = 3  # items taken for each thread


def usable_cores() -> int:
    """The cores that this process may use, within a container's quota."""
    cores = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count()
    quota, period = _CPU_QUOTA.read_text().split() if _CPU_QUOTA.exists() else ("max", "")
    allowed = math.inf if quota == "max" else math.ceil(int(quota) / int(period))
    return int(min(cores or 1, allowed))


class Executor[T, R]:
    """Does `work` for one item when called, from any thread, or for many with `map`.

    This class uses threads, since decoding, resizing and inference all release the GIL. Its
    subclasses send the work elsewhere.
    """

    _spare_threads = 0

    def __init__(
        self,
        work: Callable[[T], R],
        workers: int | None = None,
        failed: Callable[[T, ReadError], R] | None = None,
    ) -> None:
        """`failed` answers for an item on which the work breaks down. Without it, that raises."""
        if workers is not None and workers < 1:
            raise UsageError("There must be at least one worker.")
        self.workers = workers or usable_cores()
        self._work, self._failed = work, failed

    def __call__(self, item: T) -> R:
        if self._failed is None:
            return self._do(item)
        try:
            return self._do(item)
        except ReadError as error:
            return self._failed(item, error)
        except GlaucoscopeError, OSError:  # such as a full disk, which is not the item's fault
            raise
        except Exception as error:
            cause = f"Screening failed on this file ({type(error).__name__})."
            return self._failed(item, ReadError(Reason.CRASHED, cause))

    def map(self, items: Iterable[T]) -> Iterator[R]:
        """The answers in the items' order. Only a few items are taken ahead of them."""
        threads = self.workers + self._spare_threads
        if threads == 1:
            yield from map(self, items)
            return
        pool = ThreadPoolExecutor(threads)
        try:
            yield from pool.map(self, items, buffersize=_AHEAD * threads)
        finally:
            pool.shutdown(wait=False, cancel_futures=True)

    def _do(self, item: T) -> R:
        return self._work(item)

    def close(self) -> None:
        """Ends whatever was started for the work."""

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()
