"""The spellings that a table's cells may have. Each ValueError says what was expected."""

import math
import re
from collections.abc import Callable, Iterable
from contextlib import suppress
from datetime import date, datetime, time, timedelta
from functools import lru_cache
from unicodedata import normalize

from glaucoscope.core.labels import Eye

_BLANK = {"", "na", "n/a", "#n/a", "nan", "null", "none", "unknown", "-", "?"}


def is_blank(text: str) -> bool:
    return text.lower() in _BLANK


def _one_of[T](spellings: dict[T, str]) -> Callable[[str], T]:
    meanings = {word: value for value, words in spellings.items() for word in words.split()}

    @lru_cache(maxsize=256)
    def parse(text: str) -> T:
        word = re.sub(r"[.,]0+$| eye$", "", normalize("NFKC", text).lower()).replace(".", "")
        if word not in meanings:
            raise ValueError(f"it must be empty or one of: {', '.join(meanings)}")
        return meanings[word]

    return parse


EYE_WORDS = {Eye.LEFT: "left l os le lt", Eye.RIGHT: "right r od re rt"}
eye = _one_of(EYE_WORDS)
only_eye = _one_of(EYE_WORDS | {None: "no n false 0 both ou"})
label = _one_of({True: "1 yes y true glaucoma rg", False: "0 no n false normal healthy nrg"})
split = _one_of({"train": "train training", "val": "val valid validation", "test": "test testing"})


def sex(text: str) -> str | None:
    """Codes such as 1 and 2 mean different things in different clinics, so they say nothing."""
    return {"f": "F", "female": "F", "woman": "F", "m": "M", "male": "M", "man": "M"}.get(
        text.lower()
    )


_DITTO = r"""["'〃″”^]+|(?i:ditto|same|as above)"""
_ERROR = r"#+|#(?:REF|VALUE|NUM|NULL|SPILL|DIV/0)!|#NAME\?"
NO_ID = re.compile(rf"\d[Ee]\+\d+|\d[.,]\d+[Ee]\+?\d+|{_DITTO}|{_ERROR}")


def patient(text: str) -> str:
    if not NO_ID.fullmatch(text):
        return text
    if text[0].isdigit():
        raise ValueError("a spreadsheet has rounded this ID. Export the column again, as text")
    if text[0] == "#":
        raise ValueError("that is a spreadsheet's error, and no ID")
    raise ValueError("a ditto mark is no ID. Write the ID in every row")


def number(text: str) -> float:
    text = normalize("NFKC", text)
    if re.fullmatch(r"[1-9],\d{3}", text):
        raise ValueError("its comma could mark decimals or thousands. Write it without one")
    digits = text.removesuffix("%").replace(",", ".").replace("\N{MINUS SIGN}", "-")
    try:
        value = float(digits)
    except ValueError:
        value = math.nan
    if not math.isfinite(value):
        raise ValueError("it must be a number, without thousands separators")
    return value / 100 if text.endswith("%") else value


def share(text: str) -> float:
    value = number(text)
    if not 0 <= value <= 1:
        raise ValueError("it must lie between 0 and 1")
    return value


@lru_cache(maxsize=4096)
def pressures(text: str) -> tuple[float, ...]:
    """One reading or several, such as `18 / 19`. A tonometer's `>60` counts as 60."""
    if re.fullmatch(r"\d\d?,(?!50)[2-9]\d", text):
        raise ValueError("it could be one reading or two. Write 14.35, or 14 / 35")
    parts = re.split(r"[/;]|, ", re.sub(r"(?i)mm\s*hg|[>≥]", "", text))
    with suppress(ValueError):
        values = tuple(number(part.strip()) for part in parts)
        if all(1 <= value <= 99 for value in values):
            return values
    raise ValueError("it must be an eye pressure in mmHg, from 1 to 99")


_YEAR_LAST = re.compile(r"(?<![\d./:-])(\d{1,2}) ?([./-]) ?(\d{1,2}) ?\2 ?(\d{4}|\d{2})\b")
_SPREADSHEET_EPOCH = datetime(1899, 12, 30)


def day_first(column: Iterable[str], stated: bool | None = None) -> bool | None:
    """The order of day and month that a column's dates show, or else the one `stated`."""
    found = {match.groups() for text in column if (match := _year_last(text))}
    days = any(int(first) > 12 for first, *_ in found)
    months = any(int(second) > 12 for _, _, second, _ in found)
    if days and months:
        raise ValueError("some dates have the day first and some the month. Write 2025-12-31")
    if days or months:
        return days
    return (any(mark == "." for _, mark, *_ in found) or None) if stated is None else stated


def day_first_by_title(title: str) -> bool | None:
    """The order that a title such as `Date (dd/mm/yyyy)` states."""
    stated = re.search(r"\b(dd?\W?mm?|mm?\W?dd?)\W?yy", title.lower())
    return stated[1][0] == "d" if stated else None


def moment(text: str, day_first: bool | None = None) -> str:
    """ISO 8601, with a time only if the text has one."""
    if match := _year_last(text):
        first, _, second, year = match.groups()
        if day_first is None and int(first) != int(second):
            raise ValueError("the order of day and month is unclear. Write dates as 2025-12-31")
        day, month = (first, second) if day_first else (second, first)
        year = year if len(year) == 4 else str(_latest_year(int(year)))
        text = f"{text[: match.start()]}{year}-{month:0>2}-{day:0>2}{text[match.end() :]}"
    found = _moment(text)
    if not 1880 < found.year < 2200:
        raise ValueError("it must be a whole date, such as 2025-12-31")
    return found.date().isoformat() if found.time() == time() else found.isoformat()


def birth_date(text: str, day_first: bool | None = None) -> str:
    born = date.fromisoformat(moment(text, day_first)[:10])
    early = born > date.today() and str(born.year) not in text  # `4 Mar 50`
    return (born.replace(born.year - 100) if early else born).isoformat()


def _year_last(text: str) -> re.Match[str] | None:
    return None if text[:4].isdigit() else _YEAR_LAST.search(text)


def _latest_year(last_digits: int) -> int:
    coming = date.today().year + 1
    return coming - (coming - last_digits) % 100


def _moment(text: str) -> datetime:
    try:
        return datetime.fromisoformat(text)
    except ValueError:
        from dateutil import parser  # it reads far more, and is far slower
    if re.fullmatch(r"[1-6]\d{4}([.,]\d+)?", text):
        return _SPREADSHEET_EPOCH + timedelta(seconds=round(number(text) * 86400))
    text = re.sub(r"^(\d{4}):(\d\d):(\d\d)", r"\1-\2-\3", text)  # as EXIF writes it
    # Numbers alone, such as `03 04 2025`, would be read in the American order.
    if re.search(
        r"\d{4}\D+\d\d?\D+\d|\d{8}|(?i:jan|feb|ma[ry]|apr|ju[nl]|aug|sep|oct|nov|dec)", text
    ):
        with suppress(ValueError, OverflowError):
            # A part that the text lacks would silently come from the default.
            one, other = (
                parser.parse(text, default=datetime(year, month, month))
                for year, month in ((2000, 1), (2004, 3))
            )
            if one == other:
                return one
    raise ValueError("it must be a whole date, such as 2025-12-31")
