"""`glaucoscope pacs`."""

import logging
import signal
import time
from contextlib import closing, suppress
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from glaucoscope.cli.clinic import (
    Certificate,
    Database,
    DataDir,
    Host,
    Port,
    PrivateKey,
    data_folder,
)
from glaucoscope.cli.common import SOME_ERRORS, Model, ProgrammeFile, Workers, counted, say
from glaucoscope.core.errors import ReadError, UsageError, need_extra

if TYPE_CHECKING:
    from glaucoscope.pacs.peer import Peer

TITLE = "GLAUCOSCOPE"

Node = Annotated[str, typer.Argument(metavar="TITLE@HOST:PORT", help="The other node.")]
Title = Annotated[str, typer.Option("--aet", metavar="TITLE", help="Our own AE title.")]
Authority = Annotated[
    Path | None,
    typer.Option("--tls-ca", metavar="FILE", help="Use TLS, and trust only this authority."),
]


def listen(
    port: Port = 11112,
    send_to: Annotated[
        str | None, typer.Option(metavar="TITLE@HOST:PORT", help="Where the results go.")
    ] = None,
    data_dir: DataDir = None,
    host: Host = "127.0.0.1",
    allow: Annotated[
        list[str] | None, typer.Option(metavar="TITLE[@HOST]", help="A caller to accept.")
    ] = None,
    aet: Title = TITLE,
    tls_cert: Certificate = None,
    tls_key: PrivateKey = None,
    tls_ca: Authority = None,
    database: Database = None,
    programme: ProgrammeFile = None,
    model: Model = None,
    workers: Workers = None,
) -> None:
    """Receive photographs, screen them for the worklist, and send the results on."""
    folder = data_folder(data_dir)
    from glaucoscope.clinic.screening import Queue, ScreeningPool
    from glaucoscope.clinic.store import Store
    from glaucoscope.pacs.listener import ListenerConfig, listening
    from glaucoscope.pacs.peer import Tls
    from glaucoscope.pacs.sender import send_forever
    from glaucoscope.screener import Screener

    if (tls_ca or tls_key) and not tls_cert:
        raise UsageError("To listen with TLS, give --tls-cert too.")
    tls = Tls(tls_cert, tls_key, tls_ca) if tls_cert else None
    config = ListenerConfig(aet, host, port, allow or [], tls)
    config.allowed()
    peer = _peer(send_to, aet, tls_cert, tls_key, tls_ca) if send_to else None
    logging.basicConfig(format="%(asctime)s %(message)s")
    with ScreeningPool(Screener(model), workers) as pool:
        signal.signal(signal.SIGTERM, signal.default_int_handler)
        store = Store(folder, database, programme)
        with (
            Queue(store, pool) as queue,
            listening(config, store, peer is not None, queue.wake) as bound,
            suppress(KeyboardInterrupt),
        ):
            say(f"Listening as {aet}@{host}:{bound}, with the data in {folder}. Stop with Ctrl-C.")
            if peer:
                send_forever(store, peer)
            while True:
                time.sleep(3600)  # on Windows, Ctrl-C ends a sleep but not a wait on a lock


def echo(
    node: Node,
    aet: Title = TITLE,
    tls_cert: Certificate = None,
    tls_key: PrivateKey = None,
    tls_ca: Authority = None,
) -> None:
    """Check that another node answers."""
    _peer(node, aet, tls_cert, tls_key, tls_ca).echo()
    print(f"{node} answers.")


def send(
    node: Node,
    paths: Annotated[list[str], typer.Argument(metavar="PATH...", help="DICOM files or folders.")],
    aet: Title = TITLE,
    tls_cert: Certificate = None,
    tls_key: PrivateKey = None,
    tls_ca: Authority = None,
) -> None:
    """Send DICOM files, such as those from `screen --dicom-out`."""
    peer = _peer(node, aet, tls_cert, tls_key, tls_ca)
    from glaucoscope.batch.inputs import gather
    from glaucoscope.pacs.files import read_object
    from glaucoscope.pacs.peer import Connection
    from glaucoscope.render.drawing import printable

    inputs, failed = gather(paths), 0
    with closing(Connection(peer)) as connection:
        for entry in inputs:
            try:
                failure = connection.store(read_object(entry.path))
                problem = failure and failure.cause
            except ReadError as error:
                problem = str(error)
            failed += problem is not None
            print(f"{printable(entry.image)}: {problem or 'sent'}", flush=True)
    say(f"Sent {len(inputs) - failed:,} of {counted(len(inputs), 'file')}.")
    raise typer.Exit(SOME_ERRORS if failed else 0)


def _peer(node: str, aet: str, cert: Path | None, key: Path | None, ca: Path | None) -> Peer:
    need_extra("server", "pynetdicom")
    from glaucoscope.pacs.peer import Peer, Tls

    return Peer.parse(node, aet, Tls(cert, key, ca) if cert or ca else None)
