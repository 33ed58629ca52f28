"""Reading a CSV or xlsx table as people save it."""

import csv
import io
import math
import re
from collections import Counter
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from itertools import islice
from operator import itemgetter
from pathlib import Path

from glaucoscope.core.errors import NoHeaderError, TableError
from glaucoscope.io import cells as spellings
from glaucoscope.io.spreadsheets import unescape
from glaucoscope.io.workbooks import MAX_BYTES, Line, visible_sheets

MAX_ROWS = 2_000_000
HEADER_WITHIN = 50  # rows
IMAGE_NAME = re.compile(r"\.(jpe?g|png|tiff?|bmp|webp|dcm|dicom)\b", re.IGNORECASE)

_UNICODE = ("utf_8", "utf_16")
_MOST_CHAOS = 0.2  # charset_normalizer's own limit for what is text
# Any bytes decode as Windows-1252, but no Western name or note is spelt in these ways.
_LETTER = "À-ÖØ-öø-ÿ"
_SIGN = "†‡‰•§¨¯¤¦¬¶\u00b8¹¼¾¢£¥÷"
_GARBLED = re.compile(
    rf"[{_LETTER}]{{4}}|\b[{_LETTER}]{{2,}}\b|[\u201aƒ\u02c6\u02dc]"
    r"|[a-z][ŠŒŽŸÀ-ÖØ-Þ]|[A-Z]([ŠŽŸ]|Õ[A-Z]?)[a-z]"  # a capital inside a word
    rf"|[a-z][{_SIGN}\u2018\u2039\u203a](?!\d)|[{_SIGN}][a-z]"  # a sign in place of a letter
    r"|[A-Za-z][“”\u2018™ª³º¿¡][a-z]|\b[A-Z][a-z]*[\u2013—][a-z]"
)
_FOREIGN_WORD = re.compile(r"[A-Za-z]{0,30}[^\0-\x7f][^\s,;|\"]{0,30}")

# A row under the header, and one at the foot, that are about the columns.
_UNITS = re.compile(r"((\([^()]*\)|\[[^\[\]]*\]|mm ?hg|years|px|%|-)\s*)+", re.IGNORECASE)
_TOTAL = re.compile(r"(grand )?(totals?|sum|mean|average):?(\s[-\d\s.,%]*)?", re.IGNORECASE)

HeaderScore = Callable[[Line], int]  # 0 for a row that cannot be the header


@dataclass(frozen=True, slots=True)
class Row:
    table: Path
    number: int  # as a spreadsheet or an editor shows it
    cells: dict[str, str]  # by `column_key`
    sheet: str | None = None

    def text(self, column: str) -> str | None:
        return self.cells.get(column) or None

    def parse[T](self, column: str, parser: Callable[[str], T]) -> T | None:
        """The cell's value, or None if it has none. A parser's ValueError says what it expects."""
        text = self.cells.get(column, "")
        if spellings.is_blank(text):
            return None
        try:
            return parser(text)
        except ValueError as error:
            raise self.error(f"{column} is {text!r}, but {error}") from None

    def numbers(self, *columns: str) -> list[float]:
        """All of the columns' values, or none."""
        parsed = (self.parse(name, spellings.number) for name in columns if name in self.cells)
        values = [value for value in parsed if value is not None]
        if 0 < len(values) < len(columns):
            raise self.error(f"give all of {', '.join(columns)}, or none")
        return values

    def error(self, problem: str) -> TableError:
        return TableError(f"{_place(self.table, self.sheet)}, row {self.number}: {problem}.")


@dataclass(frozen=True)
class Sheet:
    """A table's rows as they were read, each as wide as the header."""

    path: Path
    name: str | None  # in a workbook that has several
    titles: Line
    lines: list[Line] = field(default_factory=list)
    numbers: list[int] = field(default_factory=list)
    windows_word: str | None = None  # one that is right only if the table is in Windows-1252

    def __str__(self) -> str:
        return _place(self.path, self.name)

    @cached_property
    def keys(self) -> list[str]:
        return [column_key(title) for title in self.titles]

    def column(self, index: int) -> Iterator[str]:
        return map(itemgetter(index), self.lines)

    def rows(self, keys: Sequence[str] = ()) -> Iterator[Row]:
        for number, line in zip(self.numbers, self.lines, strict=True):
            pairs = zip(keys or self.keys, line, strict=True)
            yield Row(self.path, number, {k: tidy(cell) for k, cell in pairs if k}, self.name)

    def error(self, index: int, text: str, problem: object) -> TableError:
        """About the column's first cell that holds `text`, or else that begins with it."""
        cells = list(map(tidy, self.column(index)))
        near = (n for n, cell in enumerate(cells) if cell.startswith(text))
        at = cells.index(text) if text in cells else next(near, 0)
        row = Row(self.path, self.numbers[at], {}, self.name)
        return row.error(f"{self.titles[index]} is {text!r}, but {problem}")


@dataclass(frozen=True)
class Table:
    titles: dict[str, str]  # each column's title as written, by `column_key`
    rows: list[Row]


def column_key(title: str) -> str:
    return re.sub(r"[\s_-]+", "_", title.strip().lower())


def tidy(cell: str) -> str:
    cell = cell.replace("\xa0", " ").replace("\0", "").strip()
    return unescape(cell) if cell[:1] == "'" else cell


def read_table(path: Path) -> Table:
    """The rows under each header that has a column called `image`."""
    sheets, _ = read_sheets(path, lambda line: "image" in map(column_key, line))
    titles = {k: t for sheet in sheets for k, t in zip(sheet.keys, sheet.titles, strict=True) if k}
    return Table(titles, [row for sheet in sheets for row in sheet.rows()])


def read_sheets(path: Path, score: HeaderScore) -> tuple[list[Sheet], dict[str, list[Line]]]:
    """The sheets that have a header, and the first rows of each other one that is not empty."""
    sheets, others = [], {}
    try:
        if path.exists() and not path.is_file():
            raise TableError(f"{path} is not a regular file.")
        if path.stat().st_size > MAX_BYTES:
            raise TableError(f"{path} is larger than the limit of 1 GB for a table. Split it.")
        if path.suffix.lower() == ".xlsx":
            for page in (pages := visible_sheets(path)):
                top = list(islice(page.lines(), HEADER_WITHIN))
                best, at = _header(top, score)
                if best:
                    width = max(n for n, title in enumerate(top[at], 1) if title)
                    # The last title may be merged across one more column.
                    width += any("".join(line[width : width + 1]) for line in top[at:])
                    name = page.name if len(pages) > 1 else None
                    sheets.append(_sheet(path, name, page.lines(width), at))
                elif any(top):
                    others[page.name] = top
        else:
            sheets = list(_separated(path, score))
    except OSError as error:
        raise TableError(f"{path} cannot be read: {error.strerror}.") from error
    except csv.Error as error:
        raise TableError(f"{path} is not a well-formed table: {error}. Check its quotes.") from None
    if not sheets:
        raise NoHeaderError(f"{path} has no header row with a column called 'image'.")
    return sheets, others


def _place(path: Path, sheet: str | None) -> str:
    return f"{path}, sheet '{sheet}'" if sheet else str(path)


def _header(top: Sequence[Line], score: HeaderScore) -> tuple[int, int]:
    """The best row's score and place."""
    scores = [score(line) for line in top] or [0]
    return max(scores), scores.index(max(scores))


def _sheet(path: Path, name: str | None, lines: Iterator[Line], header_at: int) -> Sheet:
    header = next(islice(lines, header_at, None))
    sheet = Sheet(path, name, tuple(title.strip() for title in header))
    for key, count in Counter(filter(None, sheet.keys)).items():
        if count > 1:
            raise TableError(f"{sheet} has {count} columns called '{key}'. Keep one.")
    width = len(header)
    for number, line in enumerate(lines, header_at + 2):
        if len(line) != width or not line[0][:1].isalnum() or line[0] == header[0]:
            text = "".join(line).strip()
            if not text or line == header or re.fullmatch(r"```\w*", text):
                continue
        if len(line) != width:
            if "".join(line[width:]).strip():
                problem = "it has more cells than the header. Quote text that holds a separator"
                raise Row(path, number, {}, name).error(problem)
            line = (*line, *[""] * width)[:width]
        sheet.lines.append(line)
        sheet.numbers.append(number)
    for place, pattern in ((0, _UNITS), (-1, _TOTAL)):
        if sheet.lines and pattern.fullmatch(" ".join(sheet.lines[place]).strip()):
            del sheet.lines[place], sheet.numbers[place]
    return sheet


def _separated(path: Path, score: HeaderScore) -> Iterator[Sheet]:
    text, windows = _text(path)

    def lines(separator: str, part: str) -> Iterator[Line]:
        stream = io.StringIO(part, newline=None)
        return map(tuple, csv.reader(stream, delimiter=separator, skipinitialspace=True))

    def fit(separator: str) -> tuple[int, int, int]:
        top = list(islice(lines(separator, text[:130_000]), HEADER_WITHIN))
        best, at = _header(top, score)
        return best, len(top[at]) if top else 0, at

    separator = max(",;\t|", key=fit)
    best, width, at = fit(separator)
    if best:
        found = lines(separator, text)
        whole = _whole(found, text, separator, width) if '"' in text else found
        word = _FOREIGN_WORD.search(text) if windows else None
        yield replace(_sheet(path, None, whole, at), windows_word=word[0] if word else None)


def _text(path: Path) -> tuple[str, bool]:
    """The text, and whether it is Windows-1252. That is the one legacy encoding that is read, as
    a few names are too little to tell it from others. Turkish is offered only to be refused."""
    from charset_normalizer import from_bytes

    data = path.read_bytes()
    if max(data.count(b"\n"), data.count(b"\r")) > MAX_ROWS + HEADER_WITHIN:
        raise TableError(f"{path} has more than the limit of {MAX_ROWS:,} rows. Split it.")
    # However odd its text, a table that is valid Unicode is Unicode.
    found = from_bytes(data, cp_isolation=[*_UNICODE, "cp1252", "cp1254"], threshold=math.inf)
    if decoded := next((match for match in found if match.encoding in _UNICODE), None):
        return str(decoded), False
    decoded = found.best()
    western = decoded and decoded.encoding == "cp1252" and decoded.chaos <= _MOST_CHAOS
    if not western or _GARBLED.search(str(decoded)):
        raise TableError(f"{path} is not text that can be read. Save it as CSV UTF-8 or xlsx.")
    return str(decoded), True


def _whole(lines: Iterable[Line], text: str, separator: str, width: int) -> Iterator[Line]:
    """A stray quote, such as a ditto mark, would silently swallow later rows into one cell."""
    unpaired = text.count('"') % 2
    between_cells = re.compile(re.escape(separator) + "(?! )")
    for number, line in enumerate(lines, start=1):
        for cell in line if "\n" in "".join(line) else ():
            _, broken, rest = cell.rstrip().partition("\n")
            crowded = len(between_cells.findall(cell)) >= max(width - 1, 1)
            if broken and (unpaired or crowded or IMAGE_NAME.search(rest)):
                raise csv.Error(f"a quote in row {number} swallows the rows after it")
        yield line
