"""Reading a photograph: upright, RGB, 8 bits, and decoded no more finely than needed."""

import hashlib
import os
import stat
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field, replace
from pathlib import Path

import numpy as np
from PIL import Image

from glaucoscope.core.errors import ReadError
from glaucoscope.core.geometry import Array, Window
from glaucoscope.core.header import Header, is_dicom
from glaucoscope.core.labels import Reason
from glaucoscope.core.preprocess import Raster, cut
from glaucoscope.io.decoders import find_frames
from glaucoscope.io.decoders.frames import Frame, checked_area, whole
from glaucoscope.io.decoders.frames import decoding as decoding
from glaucoscope.io.decoders.pillow import displayed
from glaucoscope.io.decoders.samples import to_rgb

Source = str | os.PathLike[str] | bytes | Image.Image | Array

SAMPLE = Path(__file__).parents[1] / "assets" / "sample.jpg"

MAX_BYTES = 1_000_000_000
MAX_UPLOAD = 200_000_000  # bytes, over HTTP or DICOM
FIRST_DECODE = 500  # pixels on the short side; leaves most discs about 90 pixels wide

_ENOUGH_DETAIL = 0.7  # of a network's resolution


@dataclass(frozen=True, eq=False)
class Photo:
    raster: Raster
    sha256: str | None = None
    header: Header | None = None
    _frame: Frame | None = field(default=None, repr=False)

    @property
    def width(self) -> int:
        return round(self.raster.box.width)

    @property
    def height(self) -> int:
        return round(self.raster.box.height)

    def at_scale(self, scale: float) -> Photo:
        """This photograph with at least `scale` of its full resolution."""
        if self._frame is None or self.raster.scale >= min(scale, 1):
            return self
        with decoding():
            return replace(self, raster=self._frame.decode(scale * min(self.width, self.height)))

    def cut(self, window: Window, size: int) -> Array:
        """The window's pixels, from a finer decode if the first is too coarse for it."""
        return cut(self.at_scale(_ENOUGH_DETAIL * size / window.side).raster, window, size)


@dataclass(frozen=True)
class PhotoFile:
    """An input whose pictures are found, and not yet decoded."""

    frames: Sequence[Frame]
    sha256: str | None = None
    header: Header | None = None

    def photo(self, number: int = 1, short_side: int = FIRST_DECODE) -> Photo:
        """A JPEG is decoded at the smallest scale that leaves `short_side` pixels."""
        with _about(self.sha256, self.header), decoding():
            frame = self.frames[number - 1]
            raster = frame.decode(short_side)
        return Photo(raster, self.sha256, self.header, frame)


def read_photo(source: Source, short_side: int = FIRST_DECODE, frame: int | None = None) -> Photo:
    """Of a file with several pictures, the one that a record's `frame` names, or the first."""
    return open_photos(source).photo(frame or 1, short_side)


def open_photos(source: Source) -> PhotoFile:
    if isinstance(source, np.ndarray | Image.Image):
        raster = whole(_from_memory(source))
        return PhotoFile([Frame(lambda _: raster, raster.pixels[..., 0].size)])
    if not isinstance(source, str | bytes | os.PathLike):
        message = f"Expected a path, bytes, a PIL image or an array, not {type(source).__name__}."
        raise ReadError(Reason.NOT_AN_IMAGE, message)
    data = source if isinstance(source, bytes) else read_file(Path(source))
    digest = hashlib.sha256(data).hexdigest()
    with _about(digest, None):
        header = read_header(data)
    with _about(digest, header):
        return PhotoFile(find_frames(data), digest, header)


def read_header(data: bytes) -> Header | None:
    """None unless this is DICOM. No pixel is decoded."""
    if not is_dicom(data):
        return None
    from glaucoscope.io import dicom  # pydicom is slow to import

    with decoding():
        return dicom.header(dicom.parse(data, pixels=False))


def read_file(path: Path) -> bytes:
    try:
        facts = path.stat()
        if stat.S_ISDIR(facts.st_mode):
            message = "This is a folder. Give its files, or check its rights and its links."
            raise ReadError(Reason.UNREADABLE, message)
        if not stat.S_ISREG(facts.st_mode):
            raise ReadError(Reason.UNREADABLE, "This is not a regular file.")
        if facts.st_size > MAX_BYTES:
            raise ReadError(Reason.TOO_LARGE, "The file is larger than the limit of 1 GB.")
        return path.read_bytes()
    except FileNotFoundError:
        message = "The file does not exist. Check its name and folder."
        raise ReadError(Reason.MISSING, message) from None
    except (OSError, ValueError) as error:
        cause = getattr(error, "strerror", error)
        raise ReadError(Reason.UNREADABLE, f"The file cannot be read: {cause}.") from error


@contextmanager
def _about(sha256: str | None, header: Header | None) -> Iterator[None]:
    """So that an error's record still says which file it is, and whose."""
    try:
        yield
    except ReadError as error:
        error.sha256, error.header = sha256, header
        raise


def _from_memory(source: Array | Image.Image) -> Array:
    if isinstance(source, Image.Image):
        checked_area(*source.size)
        with decoding():
            return displayed(source)
    shaped = source.ndim == 2 or (source.ndim == 3 and source.shape[2] in (3, 4))
    if not shaped or source.size == 0 or source.dtype.kind not in "buif":
        message = (
            f"Expected height x width x 3 RGB values, not {source.dtype} of shape {source.shape}."
        )
        raise ReadError(Reason.NOT_AN_IMAGE, message)
    checked_area(source.shape[1], source.shape[0])
    return to_rgb(source)
