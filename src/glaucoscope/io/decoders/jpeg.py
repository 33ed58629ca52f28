"""JPEG, and the MPO files that chain several. A large picture is decoded at a reduced scale."""

import io
import re
import struct
from collections import defaultdict
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass
from functools import partial

import numpy as np
from PIL import Image, UnidentifiedImageError
from PIL.MpoImagePlugin import MpoImageFile

from glaucoscope.core.geometry import Array, Box
from glaucoscope.core.preprocess import Raster
from glaucoscope.io.decoders.frames import Frame, checked_area, damaged, truncated
from glaucoscope.io.decoders.samples import (
    eight_bit,
    orientation,
    pillow_rgb,
    to_rgb,
    upright,
)

START, END = b"\xff\xd8\xff", b"\xff\xd9"
JPEG_LS = 0xF7

# Markers, from table B.1 of ITU-T T.81.
_SEGMENT = re.compile(rb"\xff[^\x00\x01\xd0-\xd8\xff]")
_FRAMES = {*range(0xC0, 0xD0), JPEG_LS} - {0xC4, 0xC8, 0xCC}
_PROGRESSIVE, _LOSSLESS = (0xC2, 0xCA), (0xC3, 0xCB)
_FILLER = b"\xa7" * 4096
_SCAN, _JFIF, _ADOBE = 0xDA, 0xE0, 0xEE


@dataclass(frozen=True)
class Stream:
    """One JPEG or JPEG-LS picture, and what its markers state."""

    data: bytes
    process: int  # the frame's marker
    bits: int
    width: int
    height: int
    components: int
    ycbcr: bool | None  # None where the markers leave it open
    scan: int  # where the first scan starts

    @classmethod
    def parse(cls, data: bytes) -> Stream:
        frame, process, ycbcr = b"", 0, None
        for marker, start, body in _segments(data, 2):
            if marker in _FRAMES:
                frame, process = body, marker
            elif marker == _JFIF and body.startswith(b"JFIF"):
                ycbcr = True
            elif marker == _ADOBE and body.startswith(b"Adobe") and ycbcr is None:
                ycbcr = body[11:12] != b"\0"
            elif marker == _SCAN and len(frame) > 6:
                bits, height, width, components = struct.unpack_from(">BHHB", frame)
                checked_area(width, height)
                if len(set(frame[7::3])) > 1:
                    ycbcr = True  # only chroma is ever subsampled
                elif ycbcr is None and frame[6::3] == b"RGB":
                    ycbcr = False
                if process in (*_LOSSLESS, JPEG_LS):
                    ycbcr = None  # their writers add JFIF's marker to RGB too
                return cls(data, process, bits, width, height, components, ycbcr, start)
        raise damaged()

    @property
    def scalable(self) -> bool:
        """libjpeg scales in the cosine transform, which lossless JPEG lacks."""
        return self.bits == 8 and self.process not in (*_LOSSLESS, JPEG_LS)

    def samples(self, short_side: float, convert: bool) -> Array:
        """With `convert`, YCbCr becomes RGB. A picture that is not all there is refused, and one
        that lacks only its end marker is not."""
        decode = partial(self._decoded, short_side=short_side, convert=convert)
        if self.process in _PROGRESSIVE and not self._has_every_scan():
            raise truncated()
        if self.data.rfind(END, self.scan) >= 0:
            pixels = decode(self.data)
            if self._is_blank(pixels[-1, -1]) and not self._is_blank(pixels[0, 0]):
                raise truncated()
            return pixels
        if self.process == JPEG_LS:  # its decoder refuses too little data, and too much
            return decode(self.data.removesuffix(b"\0") + END)
        kept = self.data.rstrip(b"\0")  # a file may be allocated before it is written
        kept = self.data[: len(kept) + 2].removesuffix(b"\xff")
        pixels = decode(kept + END)
        one_scan = self.data[self.scan + 4] == self.components == 3
        if self.scalable and one_scan and self.process not in _PROGRESSIVE:
            whole = not self._is_blank(pixels[-1, -1])
        else:  # a decoder that has all it needs never reads what follows
            bare, padded = (decode(kept + end, short_side=np.inf) for end in (END, _FILLER + END))
            whole = np.array_equal(bare, padded)
        if not whole:
            raise truncated()
        return pixels

    def _decoded(self, data: bytes, short_side: float, convert: bool) -> Array:
        if not self.scalable:
            import imagecodecs

            if self.process == JPEG_LS:
                return imagecodecs.jpegls_decode(data)
            space = "RGB" if self.components == 3 else None
            stored = "YCbCr" if space and convert else space
            return np.asarray(
                imagecodecs.jpeg8_decode(data, colorspace=stored, outcolorspace=space)
            )
        image = Image.open(io.BytesIO(data), formats=["JPEG"])
        shortest = min(self.width, self.height)
        reduction = next((n for n in (8, 4, 2) if shortest / n >= short_side), 1)
        image.draft("RGB", (max(self.width // reduction, 1), max(self.height // reduction, 1)))
        if image.mode == "RGB":
            image.tile = [image.tile[0]._replace(args=("RGB", "YCbCr" if convert else "RGB"))]
        return pillow_rgb(image)

    def _is_blank(self, pixel: Array) -> bool:
        """libjpeg paints what is missing mid-grey, and only warns."""
        return bool((pixel == 1 << (self.bits - 1)).all())

    def _has_every_scan(self) -> bool:
        """Whether each component's 64 coefficients are sent down to their last bit."""
        done: dict[int, set[int]] = defaultdict(set)
        for marker, _, body in _segments(self.data, self.scan):
            if marker == _SCAN and len(body) > 5 and body[-1] & 0x0F == 0:
                for component in body[1:-3:2]:
                    done[component].update(range(body[-3], body[-2] + 1))
        return sum(map(len, done.values())) >= 64 * self.components


def frames(data: bytes) -> Iterator[Frame]:
    first, turn, others = Stream.parse(data), 1, []
    with suppress(UnidentifiedImageError):  # Pillow opens 8-bit pictures only
        image = Image.open(io.BytesIO(data), formats=["JPEG"])
        turn = orientation(image)
        if isinstance(image, MpoImageFile):
            others = list(_chained(image, data, turn))
    yield Frame(partial(_decode, first, turn), first.width * first.height)
    yield from others


def _chained(image: MpoImageFile, data: bytes, turn: int) -> Iterator[Frame]:
    """An MPO's further pictures, by CIPA DC-007."""
    area, (first, *entries) = image.width * image.height, (image.mpinfo or {})[0xB002]
    for number, entry in enumerate(entries, 1):
        if "Thumbnail" in entry["Attribute"]["MPType"]:
            continue
        try:
            image.seek(number)
        except ValueError, SyntaxError, OSError, IndexError, struct.error:
            # Editors cut a small companion off, such as a gain map, and keep its entry.
            if 3 * entry["Size"] > first["Size"]:
                yield Frame(_missing, area)
            continue
        decode = partial(_decode_from, data, image.offset, orientation(image, turn))
        yield Frame(decode, checked_area(*image.size))


def _missing(_: float) -> Raster:
    raise truncated()


def _decode_from(data: bytes, offset: int, turn: int, short_side: float) -> Raster:
    return _decode(Stream.parse(data[offset:]), turn, short_side)


def _decode(stream: Stream, turn: int, short_side: float) -> Raster:
    lossless = stream.process in (*_LOSSLESS, JPEG_LS)
    samples = stream.samples(short_side, convert=not lossless and stream.ycbcr is not False)
    pixels = upright(to_rgb(eight_bit(samples, None if lossless else 2**stream.bits - 1)), turn)
    width, height = (stream.height, stream.width) if turn > 4 else (stream.width, stream.height)
    return Raster(pixels, Box(0, 0, width, height))


def _segments(data: bytes, position: int) -> Iterator[tuple[int, int, bytes]]:
    """Each marker up to the picture's end, where it stands, and what it holds."""
    while (found := _SEGMENT.search(data, position)) and found[0] != END:
        body = found.end() + 2
        position = max(found.end() + int.from_bytes(data[found.end() : body]), body)
        yield found[0][1], found.start(), data[body:position]
