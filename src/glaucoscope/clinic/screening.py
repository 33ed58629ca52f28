"""The queue of stored photographs that wait to be screened."""

import logging
import threading
from dataclasses import replace
from functools import partial

from sqlalchemy import select

from glaucoscope.clinic import facts, messages
from glaucoscope.clinic.change import changing
from glaucoscope.clinic.store import Store
from glaucoscope.clinic.tables import StoredPhoto
from glaucoscope.core.labels import Eye
from glaucoscope.core.result import Result
from glaucoscope.executors.processes import ProcessPool
from glaucoscope.io.manifest import Entry
from glaucoscope.screener import Screener

_log = logging.getLogger(__name__)


class ScreeningPool(ProcessPool[Entry | bytes, Result]):
    """Screens in child processes. Make it before any thread or database connection."""

    def __init__(self, screener: Screener, workers: int | None, fork: bool = True) -> None:
        super().__init__(partial(_screen, screener), workers, screener.failed, fork)
        self.screener = screener


def _screen(screener: Screener, source: Entry | bytes) -> Result:
    return replace(screener.screen(source), pixels=None)  # which would hold the whole file


class Queue:
    """The database is the queue, so whatever waited at a crash is taken up again."""

    def __init__(self, store: Store, pool: ScreeningPool) -> None:
        self._store, self._pool = store, pool
        self._taken: set[int] = set()
        self._taking = threading.Lock()
        self._wake, self._stop = threading.Semaphore(0), threading.Event()
        self._threads = [
            threading.Thread(target=self._run, daemon=True) for _ in range(pool.workers)
        ]

    def __enter__(self) -> Queue:
        for thread in self._threads:
            thread.start()
        return self

    def __exit__(self, *_: object) -> None:
        self._stop.set()
        self._wake.release(len(self._threads))
        for thread in self._threads:
            thread.join(5)

    def wake(self) -> None:
        self._wake.release()

    def screen_next(self) -> bool:
        """Whether there was one."""
        with self._taking, self._store.reading() as session:
            waiting = select(StoredPhoto).filter_by(waiting=True).order_by(StoredPhoto.id)
            photo = session.scalar(waiting.where(StoredPhoto.id.not_in(self._taken)).limit(1))
            if photo is None:
                return False
            self._taken.add(photo.id)
        try:
            path, eye = self._store.image(photo.sha256), Eye(photo.eye) if photo.eye else None
            self._finish(photo, self._pool(Entry(photo.name, path, eye=eye, camera=photo.camera)))
        finally:
            with self._taking:
                self._taken.discard(photo.id)
        return True

    def _run(self) -> None:
        while not self._stop.is_set():
            try:
                if not self.screen_next():
                    self._wake.acquire(timeout=1)  # another process may add work too
            except Exception as error:
                _log.error("A photograph waits to be tried again, after: %s", type(error).__name__)
                self._stop.wait(3)

    def _finish(self, taken: StoredPhoto, result: Result) -> None:
        with changing(self._store) as change:
            photo = change.session.get(StoredPhoto, taken.id)
            if not (photo and photo.waiting) or self._stop.is_set():
                return
            if (photo.eye, photo.sha256, photo.name) != (taken.eye, taken.sha256, taken.name):
                return
            result = facts.programme_of(photo.visit).applied_to(result)
            photo.record, photo.decision = result.to_dict(), result.decision
            photo.heatmap, photo.waiting = facts.stored_heatmap(result), False
            config = self._pool.screener.bundle.config
            photo.bundle = config.model_dump(mode="json", include={"thresholds", "usual"})
            if photo.uid and result.header and not photo.header:  # it waited through an upgrade
                photo.header = messages.stored_header(result.header)
            change.renew(photo.visit)
