"""The report's grid and colours, and writing down its pages."""

import io
from typing import Any

from PIL import Image
from reportlab import rl_config
from reportlab.lib.colors import Color, HexColor
from reportlab.lib.utils import ImageReader
from reportlab.pdfgen.canvas import Canvas

from glaucoscope.core.geometry import Array
from glaucoscope.core.result import DECISIONS, NO_REFER_CAVEAT, RESEARCH_ONLY
from glaucoscope.render.pdf_text import draw_line, wrapped
from glaucoscope.render.report_page import Page

rl_config.useA85 = 0  # ASCII85 is encoded in pure Python, and only makes the file larger

LEFT, WIDTH, COLUMN, GAP = 42, 511, 245, 21
_TOP, _BOTTOM = 802, 72
INK, FAINT, LINE, RIM = map(HexColor, ("#16202c", "#5b6675", "#d5dae1", "#17497a"))
ALERT = HexColor("#8a3b00")
TINTS = dict(zip(DECISIONS, map(HexColor, ("#ffe2c7", "#dcecfb", "#e9ebef")), strict=True))


class _Jpeg(ImageReader):  # type: ignore[misc]
    """reportlab embeds a JPEG as it is, but would first decode it, only to name it by a hash."""

    _dataA = None

    def getRGBData(self) -> Any:
        return self.fp.getvalue()


class Pen:
    """Writes down the page from `y`."""

    def __init__(self, canvas: Canvas, page: Page) -> None:
        self.canvas, self.y, self._page = canvas, float(_TOP), page
        canvas.setTitle("Glaucoma screening report")
        canvas.setAuthor("glaucoscope")

    def put(
        self, text: str, x: float, size: float, width: float, ink: Color = INK, bold: bool = False
    ) -> None:
        self.canvas.setFillColor(ink)
        draw_line(self.canvas, text, x, self.y, size, width, bold)

    def paragraph(self, text: str, size: float, ink: Color = INK) -> None:
        for line, backward in wrapped(text, size, WIDTH):
            self.make_room(size)
            self.y -= size * 1.3
            self.canvas.setFillColor(ink)
            draw_line(self.canvas, line, LEFT, self.y, size, WIDTH, backward=backward)

    def picture(self, pixels: Array, x: float, side: float, label: str) -> None:
        """It hangs from `y`."""
        jpeg = io.BytesIO()
        Image.fromarray(pixels).save(jpeg, "JPEG", quality=90, subsampling=0)
        self.canvas.drawImage(_Jpeg(io.BytesIO(jpeg.getvalue())), x, self.y - side, side, side)
        self.canvas.setFillColor(FAINT)
        draw_line(self.canvas, label, x, self.y - side - 9, 7, side)

    def make_room(self, height: float) -> None:
        if self.y - height < _BOTTOM:
            self.footer()
            self.canvas.showPage()
            self.y = _TOP
            patient = self._page.patient or "not given"
            self.put(f"Patient ID {patient}, continued", LEFT, 9, WIDTH, FAINT)
            self.y -= 10

    def footer(self) -> None:
        page = self._page
        models = sorted({f"{r.model} ({r.model_digest[:8]})" for r in page.facts.results})
        facts = [f"Model {', '.join(models)}."] * bool(models)
        if page.programme:
            facts.append(f"Photographs in this visit: {len(page.facts.photographs)}.")
        if page.signed and page.signed.number > 1:
            facts.append(f"This report supersedes version {page.signed.number - 1}.")
        rules = wrapped(f"Rules: {page.programme}", 7.5, WIDTH) if page.programme else []
        lines = [f"{NO_REFER_CAVEAT} {RESEARCH_ONLY}", " ".join(facts), *(r for r, _ in rules)]
        for n, line in enumerate(lines):
            self.y = 56 - 10.5 * n
            self.put(line, LEFT, 7.5, WIDTH, FAINT)
