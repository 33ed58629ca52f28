"""Manifests: one row for each photograph, with who it shows and what is known to be true."""

import os
import re
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass, field, replace
from functools import partial
from itertools import compress, islice
from pathlib import Path
from typing import Any

from glaucoscope.core.errors import NoHeaderError, TableError, UsageError
from glaucoscope.core.geometry import Box, Point
from glaucoscope.core.identity import Reading, Statement
from glaucoscope.core.labels import Eye
from glaucoscope.io import cells
from glaucoscope.io.columns import IGNORE, PRESSURES, Column, field_of, header_score, understand
from glaucoscope.io.folders import walk
from glaucoscope.io.formats import is_clutter
from glaucoscope.io.tables import Row, Sheet, column_key, read_sheets, tidy
from glaucoscope.io.workbooks import Line

_CLASS_FOLDERS = {"glaucoma": "1", "normal": "0"}
_SAMPLE = 200  # values of a column, by which its title is checked
_TIME = re.compile(r"[ T](?:[01]?\d|2[0-3]):[0-5]\d(?::[0-5]\d)?(?=\0)")
_DOUBTFUL_ID = re.compile(rf"\0\s*({cells.NO_ID.pattern})\s*(?=\0)")
_DATES = {"taken_at": cells.moment, "birth_date": cells.birth_date}
_PARSERS: dict[str, Callable[[str], Any]] = {
    "patient": cells.patient,
    "eye": cells.eye,
    "only_eye": cells.only_eye,
    "sex": cells.sex,
    **dict.fromkeys(PRESSURES, cells.pressures),
}
_FIELD_WORDS = {"patient": "patient's ID", "taken_at": "date of the visit", "image": "photograph"}
_SITES = ("site", "clinic", "centre", "center", "hospital", "location", "facility", "camp")


@dataclass(frozen=True, slots=True)
class Entry(Statement):
    """One photograph to screen, with what is stated about it."""

    image: str  # as the user gave it
    path: Path
    meta: dict[str, str] = field(default_factory=dict, kw_only=True)
    listed: bool = field(default=False, kw_only=True)  # by a table
    # Those of its readings that its patient's row gave. They do not follow it to anyone else.
    of_visit: tuple[Reading, ...] = field(default=(), kw_only=True)

    def seen_from(self, folder: Path) -> Entry:
        return replace(self, path=folder / self.path)


@dataclass(frozen=True, slots=True)
class Case:
    """A manifest's row with its reference labels."""

    entry: Entry
    row: Row
    source: str
    split: str | None
    glaucoma: bool | None
    disc_mask: Path | None
    cup_mask: Path | None
    box: Box | None
    disc_centre: Point | None
    fovea: Point | None
    vcdr: float | None

    @property
    def file(self) -> str:
        """Equal for every spelling of one path."""
        return os.path.abspath(self.entry.path)  # noqa: PTH100  # resolve() would touch the disk

    @property
    def place(self) -> str:
        return f"{self.row.table}, row {self.row.number}"

    @property
    def person(self) -> tuple[str, str]:
        """Equal for the photographs of one patient. One without a patient stands alone."""
        entry = self.entry
        return (entry.issuer or "", entry.patient) if entry.patient else ("", self.file)


class Manifest:
    """One sheet, understood and checked. Its entries are made as they are asked for."""

    def __init__(self, sheet: Sheet, chosen: dict[str, str]) -> None:
        self.sheet = sheet
        self.home = sheet.path if sheet.path.is_dir() else sheet.path.parent
        self.source: str | None = self.home.resolve().name  # issues the IDs, unless a column does
        self._parsers: dict[int, Callable[[str], Any]] = {}
        samples = [self._sample(index) for index in range(len(sheet.titles))]
        self.columns = understand(sheet.titles, samples, chosen)
        for name in dict.fromkeys(column.field for column in self.columns):
            if name and name not in (*PRESSURES, IGNORE):
                self._keep_one(name)
        for column in sorted(self.used, key=lambda column: column.field == "birth_date"):
            self._check(column)
        self._check_sites()

    @property
    def used(self) -> list[Column]:
        return [column for column in self.columns if column.field not in (None, IGNORE)]

    @property
    def lists_files(self) -> bool:
        """Otherwise its rows are patients, whose photographs are found by their IDs."""
        return self._column("image") is not None

    @property
    def images(self) -> Iterator[str]:
        column = self._column("image")
        return map(tidy, self.sheet.column(column.place)) if column else iter(())

    @property
    def meta_columns(self) -> list[str]:
        return [column.title for column in self.columns if column.title and column.field != "image"]

    def row_of_nobody(self) -> int | None:
        """The first with a pressure and neither a patient nor a file, as under a merged ID."""
        whose = [column.place for column in self.used if column.field in ("patient", "image")]
        pressures = [column.place for column in self.used if column.field in PRESSURES]
        if not (whose and pressures):
            return None

        def filled(line: Line, places: list[int]) -> bool:
            return not all(cells.is_blank(tidy(line[place])) for place in places)

        first = map(cells.is_blank, map(tidy, self.sheet.column(whose[0])))  # the quick sieve
        rows = compress(zip(self.sheet.numbers, self.sheet.lines, strict=True), first)
        return next(
            (n for n, row in rows if not filled(row, whose) and filled(row, pressures)), None
        )

    def __len__(self) -> int:
        return len(self.sheet.lines)

    def __iter__(self) -> Iterator[Entry]:
        used, meta = self.used, set(self.meta_columns)
        for line in self.sheet.lines:
            texts = [tidy(cell) for cell in line]
            pairs = zip(self.sheet.titles, texts, strict=True)
            yield self._entry(used, texts, {title: text for title, text in pairs if title in meta})

    def _entry(self, used: list[Column], texts: list[str], meta: dict[str, str]) -> Entry:
        said: dict[Any, Any] = {}
        measured = []
        for index, title, name, *_ in used:
            if name != "image" and cells.is_blank(texts[index]):
                continue
            value = self._parsers.get(index, str)(texts[index])
            if name in PRESSURES:
                measured.append((name, title, value))
            else:
                said[name] = value
        eyes = {"iop": said.get("eye"), **{f"iop_{eye}": eye for eye in Eye}}
        readings = [
            # Two numbers in a cell that names no eye may be one for each.
            Reading(mmhg, None if name == "iop" and len(values) > 1 else eyes.get(name), title)
            for name, title, values in measured
            for mmhg in values
        ]
        image, source = said.pop("image", ""), said.pop("source", self.source)
        parts = [said.pop(part, None) for part in ("given_name", "family_name")]
        said.setdefault("name", " ".join(filter(None, parts)) or None)
        issuer = said.pop("issuer", None)
        if "patient" in said:
            said |= {"issuer": issuer or source, "issuer_assumed": not issuer}
        said |= {"readings": tuple(readings), "meta": meta, "listed": True}
        return Entry(image, _path(self.home, image), **said)

    def _column(self, name: str) -> Column | None:
        return next((column for column in self.columns if column.field == name), None)

    def _sample(self, index: int) -> list[str]:
        texts = map(tidy, filter(None, self.sheet.column(index)))
        return list(islice((text for text in texts if not cells.is_blank(text)), _SAMPLE))

    def _drop(self, column: Column, doubt: str | None) -> None:
        self.columns[column.place] = column._replace(field=None, doubt=doubt)

    def _keep_one(self, name: str) -> None:
        """Of several columns for one field. Two IDs or dates must put the same rows together."""
        rivals = [column for column in self.columns if column.field == name]
        first, *others = sorted(rivals, key=lambda c: (not c.chosen, len(c.title) < 5))
        for other in others:
            settled = first.chosen and (name != "patient" or column_key(first.title) != name)
            doubt = f"may be the {_FIELD_WORDS.get(name)}, as '{first.title}' may"
            harmless = settled or name not in _FIELD_WORDS or self._in_step(first, other)
            self._drop(other, None if harmless else doubt)

    def _in_step(self, one: Column, other: Column) -> bool:
        pairs = set(zip(self.sheet.column(one.place), self.sheet.column(other.place), strict=True))
        return all(len({pair[side] for pair in pairs}) == len(pairs) for side in (0, 1))

    def _check(self, column: Column) -> None:
        """A wrong value stops every run if it is in a column that says what to screen or whom."""
        name = column.field or ""
        if name not in _PARSERS | _DATES:
            return
        found: Iterable[str] = self.sheet.column(column.place)
        if name in _DATES:  # without their times there are few to check
            found = _TIME.sub("", "\0".join(dict.fromkeys(found)) + "\0").split("\0")
        elif name == "patient":  # nearly every one differs, and one search finds the doubtful
            found = _DOUBTFUL_ID.findall("\0" + "\0".join(found) + "\0")
        texts = [tidy(text) for text in dict.fromkeys(found)]
        try:
            parse = _PARSERS.get(name) or partial(
                _DATES[name], day_first=self._order(column, texts)
            )
            for text in texts:
                try:
                    cells.is_blank(text) or parse(text)
                except ValueError as error:
                    raise self.sheet.error(column.place, text, error) from None
            self._parsers[column.place] = parse
        except TableError as error:
            if name == "patient" or (column.chosen and name in ("eye", "taken_at")):
                raise
            self._drop(
                column, f"cannot be used ({str(error).removeprefix(f'{self.sheet}, ')[:-1]})"
            )

    def _order(self, column: Column, texts: list[str]) -> bool | None:
        """A column whose dates and title show no order takes that of the table's other dates."""
        try:
            order = cells.day_first(texts, cells.day_first_by_title(column.title))
            for other in self.used if order is None else ():
                if other.field in _DATES and other is not column:
                    order = cells.day_first(map(tidy, set(self.sheet.column(other.place))))
        except ValueError as error:
            raise TableError(f"{self.sheet}, column '{column.title}': {error}.") from None
        return order

    def _check_sites(self) -> None:
        """One ID at two sites on one day is two people."""
        if self._column("issuer") or not (patient := self._column("patient")):
            return
        dated = self._column("taken_at")
        for column in self.columns:
            if column.field is None and column_key(column.title) in _SITES:
                sites: dict[tuple[str, str], str] = {}
                for line in self.sheet.lines:
                    visit = line[patient.place], line[dated.place][:10] if dated else ""
                    site = line[column.place]
                    if visit[0] and site and sites.setdefault(visit, site) != site:
                        self._drop(column, "may be the issuer of the IDs")


def read_manifest(path: Path, chosen: dict[str, str]) -> tuple[list[Manifest], dict[str, bool]]:
    """Each sheet that lists photographs or patients, and whether each other may hold pressures."""
    sheets, others = read_sheets(path, partial(header_score, chosen=chosen))
    if not any(sheet.lines for sheet in sheets):
        raise TableError(f"{path} lists no photographs.")
    manifests = []
    for manifest in (Manifest(sheet, chosen) for sheet in sheets):
        if manifest.lists_files or any(c.field == "patient" or c.doubt for c in manifest.columns):
            manifests.append(manifest)
        else:
            others[manifest.sheet.name or ""] = [manifest.sheet.titles]
    if not manifests:
        raise NoHeaderError(f"{path} has no header row with a column called 'image'.")
    if not any(manifests):
        raise TableError(f"{path} lists no photographs.")
    return manifests, {
        name: any(field_of(cell[:80]) in PRESSURES for line in top for cell in line if cell)
        for name, top in others.items()
    }


def tell_sources_apart(manifests: Sequence[Manifest]) -> None:
    """Folders of one name are different sources, so each takes as much of its path as it needs."""
    homes = {manifest.home: manifest.home.resolve().parts for manifest in manifests}
    for manifest in manifests:
        own, depth = homes[manifest.home], 1
        while any(parts != own and parts[-depth:] == own[-depth:] for parts in homes.values()):
            depth += 1
        manifest.source = "/".join(own[-depth:]) if manifest.lists_files else None


def read_entries(manifest: Path) -> list[Entry]:
    """The rows to screen. Labels are left unread, so that an odd one does not stop a screening."""
    return [entry for sheet in _photographs(manifest) for entry in sheet]


def read_cases(manifests: Iterable[Path]) -> list[Case]:
    sheets = [sheet for manifest in manifests for sheet in _photographs(manifest)]
    tell_sources_apart(sheets)
    cases = []
    for sheet in sheets:
        # A column goes by its field's name, so that a table written from the rows reads the same.
        renamed = {c.place: c.field for c in sheet.used if c.field in _FIELD_WORDS}
        keys = [renamed.get(n) or key for n, key in enumerate(sheet.sheet.keys)]
        for row, entry in zip(sheet.sheet.rows(keys), sheet, strict=True):
            if not entry.image:
                raise row.error("the image cell is empty")
            cases.append(_case(row, entry, sheet.home, sheet.source or ""))
    return cases


def in_split(cases: list[Case], split: str | None) -> list[Case]:
    if split is None:
        return cases
    try:
        wanted = cells.split(split)
    except ValueError:
        raise UsageError(f"There is no split '{split}'. Choose train, val or test.") from None
    chosen = [case for case in cases if case.split == wanted]
    if not chosen:
        raise UsageError(f"No row has '{wanted}' in its split column.")
    return chosen


def _photographs(path: Path) -> list[Manifest]:
    sheets = [Manifest(_class_folders(path), {})] if path.is_dir() else read_manifest(path, {})[0]
    if not (listing := [sheet for sheet in sheets if sheet.lists_files]):
        raise NoHeaderError(f"{path} has no header row with a column called 'image'.")
    if not any(listing):
        raise TableError(f"{path} lists no photographs.")
    return listing


def _class_folders(folder: Path) -> Sheet:
    classes = [child for child in sorted(folder.iterdir()) if child.name.lower() in _CLASS_FOLDERS]
    if not classes:
        raise TableError(f"{folder} has no glaucoma/ and normal/ folders. Name a table instead.")
    lines: list[tuple[str, ...]] = [
        (path.relative_to(folder).as_posix(), _CLASS_FOLDERS[top.name.lower()])
        for top in classes
        for path in walk(top)
        if not is_clutter(path)
    ]
    return Sheet(folder, None, ("image", "glaucoma"), lines, list(range(1, len(lines) + 1)))


def _case(row: Row, entry: Entry, home: Path, source: str) -> Case:
    box = row.numbers("box_x0", "box_y0", "box_x1", "box_y1")
    if box and (box[0] >= box[2] or box[1] >= box[3]):
        raise row.error("the box must run from its top-left to its bottom-right corner")
    centre, fovea = row.numbers("disc_x", "disc_y"), row.numbers("fovea_x", "fovea_y")
    return Case(
        entry=entry,
        row=row,
        source=row.text("source") or source,
        split=row.parse("split", cells.split),
        glaucoma=row.parse("glaucoma", cells.label),
        disc_mask=row.parse("disc_mask", lambda text: _path(home, text)),
        cup_mask=row.parse("cup_mask", lambda text: _path(home, text)),
        box=Box(*box) if box else None,
        disc_centre=Point(*centre) if centre else None,
        fovea=Point(*fovea) if fovea else None,
        vcdr=row.parse("vcdr", cells.share),
    )


def _path(home: Path, text: str) -> Path:
    return home / text.replace("\\", "/")
