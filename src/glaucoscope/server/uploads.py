"""Bounding the memory that uploads take. They wait on disk, and only a few are read at once."""

import asyncio
import shutil
import tempfile
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

from fastapi import UploadFile

from glaucoscope.clinic.screening import ScreeningPool
from glaucoscope.core.result import Result
from glaucoscope.io.manifest import Entry

_LARGE = 30_000_000  # bytes; larger files go one at a time


class Uploads:
    """Its threads are its own, so that waiting uploads never hold up a page."""

    def __init__(self, workers: int) -> None:
        self._small, self._large = ThreadPoolExecutor(workers + 2), ThreadPoolExecutor(1)

    async def work[T](self, file: UploadFile, use: Callable[[bytes], T]) -> T:
        threads = self._large if (file.size or 0) > _LARGE else self._small
        return await asyncio.wrap_future(threads.submit(lambda: use(file.file.read())))

    async def screen(self, file: UploadFile, pool: ScreeningPool) -> Result:
        """A large file reaches its worker by name, since a pipe would make four copies of it."""
        if (file.size or 0) <= _LARGE:
            return await self.work(file, pool)

        def by_name() -> Result:
            with tempfile.TemporaryDirectory() as folder:
                with (path := Path(folder, "upload")).open("wb") as stream:
                    shutil.copyfileobj(file.file, stream, 1 << 20)
                return pool(Entry(path.name, path))

        return await asyncio.wrap_future(self._large.submit(by_name))
