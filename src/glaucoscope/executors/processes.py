"""Work in child processes, so that a decoder that crashes or hangs costs one photograph.

Each worker has a pipe of its own. A pool whose workers share a queue, as loky's and the standard
library's do, fails every item in flight when one of them dies.
"""

import multiprocessing
import os
import signal
import sys
import threading
import traceback
from collections.abc import Callable
from multiprocessing.connection import Connection
from queue import LifoQueue
from typing import Any

from glaucoscope.core.errors import GlaucoscopeError, ReadError
from glaucoscope.core.labels import Reason
from glaucoscope.executors.base import Executor

TIMEOUT = 120  # seconds for one item


class ProcessPool[T, R](Executor[T, R]):
    """An item that kills its worker or outlasts the timeout fails, and the worker is replaced.

    The work, its items and its answers must pickle. The calling script is not imported again, so
    it needs no `__main__` guard.
    """

    _spare_threads = 1  # so that no worker waits while an answer is used

    def __init__(
        self,
        work: Callable[[T], R],
        workers: int | None = None,
        failed: Callable[[T, ReadError], R] | None = None,
        fork: bool = False,
    ) -> None:
        """Workers are spawned as they are needed. On Linux, `fork` starts them at once and loads
        nothing again. That is safe only before any thread, database connection or use of a GPU."""
        super().__init__(work, workers, failed)
        self._all: set[_Worker] = set()
        self._lock, self._closed = threading.Lock(), False
        self._free: LifoQueue[_Worker | None] = LifoQueue()
        for _ in range(self.workers):
            self._free.put(self._start(fork=True) if fork and sys.platform == "linux" else None)

    def _do(self, item: T) -> R:
        worker = self._free.get()
        try:
            if worker is None or not worker.alive:
                worker = self._start(fork=False)
            answer: R = worker.ask(item)
            return answer
        finally:
            self._free.put(worker)

    def _start(self, fork: bool) -> _Worker:
        with self._lock:
            if self._closed:
                raise ChildProcessError("the workers have been stopped")
            try:
                worker = _Worker(self._work, fork)
            except AssertionError as error:  # in a daemon, which may have no children
                raise _not_started(error) from error
            self._all = {other for other in self._all if not other.stopped} | {worker}
        return worker

    def close(self) -> None:
        with self._lock:
            self._closed = True
        for worker in self._all:
            worker.stop()


class _Worker:
    def __init__(self, work: Callable[[Any], Any], fork: bool) -> None:
        context: Any
        if fork:
            context = multiprocessing.get_context("fork")
        else:
            from loky.backend import get_context

            context = get_context("loky")
        self._pipe, theirs = context.Pipe()
        self._process = context.Process(
            target=_serve, args=(theirs, (work, self._pipe) if fork else None), daemon=True
        )
        self._process.start()
        theirs.close()
        self._unsent = None if fork else work
        self._lock, self.stopped = threading.Lock(), False

    @property
    def alive(self) -> bool:
        with self._lock:
            return not self.stopped and self._process.is_alive()

    def ask(self, item: object) -> Any:
        if self._unsent is not None:
            self._load()
        try:
            self._pipe.send(item)
            if self._pipe.poll(TIMEOUT):
                answer, error = self._pipe.recv()
            else:
                self.stop()
                late = f"The file was not read within {TIMEOUT} seconds."
                answer, error = None, ReadError(Reason.TIMED_OUT, late)
        except EOFError, OSError:
            self.stop()
            crash = "The file crashed its decoder. Export it again."
            raise ReadError(Reason.CRASHED, crash) from None
        except KeyboardInterrupt:
            self.stop()  # or its answer would be taken for the next item's
            raise
        if error:
            raise error
        return answer

    def _load(self) -> None:
        """A worker that cannot start is no item's fault."""
        try:
            self._pipe.send(self._unsent)
            error = self._pipe.recv()
        except Exception as failure:
            error = failure
        if error:
            self.stop()
            raise error if isinstance(error, GlaucoscopeError) else _not_started(error)
        self._unsent = None

    def stop(self) -> None:
        with self._lock:
            if not self.stopped and self._process.is_alive():
                # A decoder that hangs would not come back to handle a gentler signal.
                os.kill(self._process.pid, getattr(signal, "SIGKILL", signal.SIGTERM))
                self._process.join()
            self.stopped = True


def _not_started(cause: Exception) -> ChildProcessError:
    return ChildProcessError(f"a worker process could not start ({cause!r})")


def _serve(pipe: Connection, inherited: tuple[Callable[[Any], Any], Connection] | None) -> None:
    signal.signal(signal.SIGINT, signal.SIG_IGN)  # the parent decides when to stop
    try:
        if inherited:
            work, parents_end = inherited
            parents_end.close()  # or this process would not notice its parent's death
        else:
            os.environ.setdefault("OPENCV_FOR_THREADS_NUM", "1")  # workers fill the cores already
            work, error = _attempt(pipe.recv)
            pipe.send(error)
        while True:
            pipe.send(_attempt(work, pipe.recv()))
    except EOFError, OSError:
        return


def _attempt(work: Callable[..., Any], *items: object) -> tuple[Any, Exception | None]:
    try:
        return work(*items), None
    except Exception as error:
        error.add_note(traceback.format_exc())  # a traceback does not pickle
        return None, error
