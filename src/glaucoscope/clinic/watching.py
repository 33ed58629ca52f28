"""Taking in what a camera writes to its export folder."""

import hashlib
import logging
import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from datetime import date, datetime, time
from pathlib import Path

from sqlalchemy import select

from glaucoscope.batch.watch import POLL, Watcher
from glaucoscope.clinic import intake
from glaucoscope.clinic.change import Actor
from glaucoscope.clinic.refusals import ConflictError
from glaucoscope.clinic.store import Store, get
from glaucoscope.clinic.tables import Arrival, StoredPhoto
from glaucoscope.core.errors import NotFundusError, ReadError, UsageError
from glaucoscope.core.identity import Statement
from glaucoscope.io.folders import walk
from glaucoscope.io.formats import is_clutter
from glaucoscope.io.images import open_photos, read_file
from glaucoscope.io.manifest import Entry
from glaucoscope.io.names import NamePattern

_log = logging.getLogger(__name__)
_CAMERA = Actor("The camera's folder")


class CameraFolder:
    """Takes each file once, from the day on which the folder was first watched. A file joins a
    patient only by its own header, or by its name and the pattern."""

    def __init__(self, store: Store, folder: Path, pattern: str | None) -> None:
        if not folder.is_dir():
            raise UsageError(f"--watch takes a folder, and {folder} is not one.")
        self._store, self._folder = store, folder.resolve()
        self._pattern = NamePattern(pattern) if pattern else None
        self.watcher = Watcher(lambda _: None)  # its remarks would put file names in the log
        self.gone = False
        with store.writing() as session:
            digest = _digest(str(self._folder))
            first = session.scalar(select(Arrival).filter_by(digest=digest)) or Arrival(
                digest=digest
            )
            session.add(first)
        day = datetime.fromisoformat(first.at).astimezone().date()
        self._since = datetime.combine(day, time()).timestamp()

    def look(self) -> int:
        """Takes in the files that are now whole, and says how many there were."""
        self.gone = not self.watcher.reachable([str(self._folder)])
        files = () if self.gone else walk(self._folder, without=[self._store.folder])
        entries = (Entry(str(path), path) for path in files if not is_clutter(path))
        return sum(map(self._take, self.watcher.ready(entries)))

    def _take(self, entry: Entry) -> bool:
        """A file that cannot be opened, or stored, is tried again at the next look."""
        try:
            facts = entry.path.stat()
            changed = max(facts.st_mtime, facts.st_ctime)  # a copy may keep the first
            digest = _digest(entry.image, facts.st_size, facts.st_mtime_ns)
            new = changed >= self._since and not self._seen(digest)
            data = read_file(entry.path) if new else b""
        except FileNotFoundError, PermissionError, ReadError:
            return False
        if new and not _readable(data) and not self.watcher.accept(entry, unreadable=True):
            return False  # the camera may only have paused
        if new:
            name = entry.path.relative_to(self._folder).as_posix()
            self._keep(intake.Incoming.of(data, name), date.fromtimestamp(changed), digest)
        self.watcher.accept(entry, unreadable=False)
        return new

    def _seen(self, digest: str) -> bool:
        with self._store.reading() as session:
            return bool(session.scalar(select(Arrival.id).filter_by(digest=digest)))

    def _keep(self, file: intake.Incoming, day: date, digest: str) -> None:
        stated = self._pattern.read(file.name) if self._pattern else Statement()
        with intake.receiving(self._store, _CAMERA) as change:
            change.session.add(Arrival(digest=digest))
            try:
                receipt = intake.take(change, file, stated, usual_day=day.isoformat())
                get(change.session, StoredPhoto, receipt.id).watched = True
            except ConflictError as error:
                _log.warning("A file from the camera was not taken. %s", error)


@contextmanager
def watching(camera: CameraFolder, wake: Callable[[], None]) -> Iterator[None]:
    stop = threading.Event()

    def run() -> None:
        while not stop.wait(POLL):
            try:
                if camera.look():
                    wake()
            except Exception as error:
                _log.error("The camera's files wait, after: %s", type(error).__name__)
                stop.wait(3)

    thread = threading.Thread(target=run, daemon=True)
    thread.start()
    try:
        yield
    finally:
        stop.set()
        thread.join(5)


def _readable(data: bytes) -> bool:
    """Whether the file seems whole. Its pixels are decoded later, in a process of their own."""
    try:
        open_photos(data)
    except NotFundusError:
        return True
    except ReadError:
        return False
    return not data.startswith(b"\xff\xd8") or b"\xff\xd9" in data[-4096:]


def _digest(*parts: object) -> str:
    return hashlib.sha256(ascii(parts).encode()).hexdigest()
