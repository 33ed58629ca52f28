"""The data folder and its database."""

import hashlib
import logging
import os
import threading
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from alembic import command
from alembic.config import Config
from alembic.util import CommandError
from sqlalchemy import URL, Connection, create_engine, event, func, make_url, select
from sqlalchemy.exc import ArgumentError, OperationalError
from sqlalchemy.orm import Session

from glaucoscope.clinic.refusals import MissingError, StorageError
from glaucoscope.clinic.tables import Base, StoredPhoto
from glaucoscope.core.errors import UsageError
from glaucoscope.core.programme import Programme
from glaucoscope.io.programme import read_programme

DATABASE = "clinic.sqlite"
PROGRAMME = "programme.toml"
_OURS = (DATABASE, PROGRAMME, "images", "pending")
_NOUNS = {"StoredPhoto": "photograph", "ImportedFile": "file", "User": "account"}
_WRITE_LOCK = 0x676C6175  # PostgreSQL's advisory lock
_PRAGMAS = ("journal_mode=WAL", "synchronous=FULL", "foreign_keys=ON", "secure_delete=ON")


class Store:
    """Several threads and processes may share one folder. Writers take turns."""

    def __init__(
        self,
        folder: Path,
        database: str | None = None,
        programme: Path | None = None,
        upgrade: bool = True,
    ) -> None:
        """`programme` is the settings file, by default the folder's own."""
        self.folder = folder = folder.absolute()
        self.programme_file = programme or folder / PROGRAMME
        self._programme = self._programme_stamp(), self._read_programme(required=bool(programme))
        for part in (folder, folder / "images", folder / "pending"):
            part.mkdir(mode=0o700, parents=True, exist_ok=True)
        # A folder with other files in it keeps its rights. Our own parts are private anyway.
        if all(path.name.startswith(_OURS) for path in folder.iterdir()):
            folder.chmod(0o700)
        self._turn = threading.Lock()
        url = _url(database) if database else URL.create("sqlite", database=str(folder / DATABASE))
        self._sqlite = url.get_backend_name() == "sqlite"
        if not database:
            (folder / DATABASE).touch(mode=0o600)
        # Without parameters, so that no logged error holds a patient's name.
        self.engine = create_engine(
            url, hide_parameters=True, max_overflow=50, pool_pre_ping=not self._sqlite
        )
        if self._sqlite:
            event.listen(self.engine, "connect", _prepare_sqlite)
        if upgrade:
            self.upgrade()

    @property
    def programme(self) -> Programme:
        """The rules in force. Another process, or a person, may change their file."""
        if (stamp := self._programme_stamp()) != self._programme[0]:
            try:
                self._programme = stamp, self._read_programme(required=False)
            except UsageError as error:
                self._programme = stamp, self._programme[1]
                logging.getLogger(__name__).error("%s The earlier settings stay in force.", error)
        return self._programme[1]

    def _programme_stamp(self) -> tuple[int, int] | None:
        found = self.programme_file.stat() if self.programme_file.exists() else None
        return found and (found.st_mtime_ns, found.st_ino)

    def _read_programme(self, required: bool) -> Programme:
        return read_programme(
            self.programme_file if required or self.programme_file.exists() else None
        )

    def upgrade(self) -> None:
        from glaucoscope.clinic.change import assess_upgraded  # which needs this module

        try:
            with self.writing() as session:
                migrate(session.connection(), "head")
            assess_upgraded(self)
            self.sweep()
        except StorageError as error:
            cause = getattr(error.__cause__, "orig", error.__cause__)
            raise UsageError(f"The database cannot be opened: {cause}") from error

    @contextmanager
    def reading(self) -> Iterator[Session]:
        """Sees one moment's state throughout."""
        try:
            with Session(self.engine) as session:
                if self._sqlite:
                    session.connection().exec_driver_sql("BEGIN")
                else:
                    session.connection(execution_options={"isolation_level": "REPEATABLE READ"})
                yield session
        except OperationalError as error:
            raise StorageError from error

    @contextmanager
    def writing(self) -> Iterator[Session]:
        """All or nothing, and on disk when it returns."""
        try:
            with self._turn, Session(self.engine, expire_on_commit=False) as session:
                if self._sqlite:
                    session.connection().exec_driver_sql("BEGIN IMMEDIATE")
                else:
                    session.execute(select(func.pg_advisory_xact_lock(_WRITE_LOCK)))
                yield session
                session.commit()
        except (OperationalError, OSError) as error:
            raise StorageError from error

    def image(self, sha256: str) -> Path:
        return self.folder / "images" / sha256[:2] / sha256

    def whole(self, sha256: str) -> bool:
        """Whether the image is there, and undamaged."""
        try:
            with self.image(sha256).open("rb") as stream:
                return hashlib.file_digest(stream, "sha256").hexdigest() == sha256
        except OSError:
            return False

    def doubt(self, sha256: str) -> None:
        """Notes that an image's row is about to come or go, so that `sweep` can settle it even
        after a crash. No other is swept, or the wrong database would empty the folder."""
        (self.folder / "pending" / sha256).touch(mode=0o600)

    def keep(self, sha256: str, data: bytes) -> None:
        """Call it while `writing`."""
        self.doubt(sha256)
        path = self.image(sha256)
        path.parent.mkdir(mode=0o700, exist_ok=True)
        path.touch(mode=0o600)
        with path.open("wb") as stream:
            stream.write(data)
            stream.flush()
            os.fsync(stream.fileno())
        for folder in (path.parent, path.parent.parent) if os.name == "posix" else ():
            handle = os.open(folder, os.O_RDONLY)
            try:
                os.fsync(handle)
            finally:
                os.close(handle)

    def sweep(self) -> None:
        with self.writing() as session:
            for note in (self.folder / "pending").glob("[0-9a-f]" * 64):
                if not session.scalar(select(StoredPhoto.id).filter_by(sha256=note.name)):
                    self.image(note.name).unlink(missing_ok=True)
                note.unlink()

    def forget(self) -> None:
        """Removes what deleted rows leave behind: their images, and SQLite's log of old pages."""
        self.sweep()
        if self._sqlite:
            with self.engine.connect() as connection:
                connection.exec_driver_sql("PRAGMA wal_checkpoint(TRUNCATE)")


def get[T: Base](session: Session, table: type[T], number: int) -> T:
    if (row := session.get(table, number)) is None:
        raise MissingError(_NOUNS.get(table.__name__, table.__name__.lower()))
    return row


def migrate(connection: Connection, revision: str) -> None:
    config = Config(attributes={"connection": connection})
    scripts = Path(__file__).with_name("migrations")
    config.set_main_option("script_location", str(scripts).replace("%", "%%"))
    try:
        command.upgrade(config, revision)
    except CommandError:
        raise UsageError("These data were stored by a newer glaucoscope. Upgrade it.") from None


def _url(text: str) -> URL:
    try:
        url = make_url(text)
    except ArgumentError, ValueError:
        url = None
    if url is None or url.get_backend_name() not in ("postgresql", "postgres"):
        raise UsageError("Give the database as postgresql://USER:PASSWORD@HOST/NAME.")
    return url.set(drivername="postgresql+psycopg")


def _prepare_sqlite(connection: Any, _: object) -> None:
    connection.isolation_level = None  # transactions are begun by `reading` and `writing`
    for pragma in ("busy_timeout=60000", *_PRAGMAS):
        connection.execute(f"PRAGMA {pragma}")
