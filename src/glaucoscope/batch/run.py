"""One run over many photographs, the same for the `screen` command and for Python."""

import logging
import os
from collections import Counter
from collections.abc import Callable, Generator, Iterable, Iterator, Sequence
from contextlib import ExitStack, closing
from itertools import islice, tee
from pathlib import Path
from typing import Self

from glaucoscope.batch.clearing import make_room
from glaucoscope.batch.cohort import EYE_COLUMNS, VISIT_COLUMNS, ScreenedEye, ScreenedVisit
from glaucoscope.batch.formats import STANDARD_OUTPUT, Format, choose_format
from glaucoscope.batch.inputs import gather
from glaucoscope.batch.outputs import Output
from glaucoscope.batch.resume import ResumeIndex
from glaucoscope.batch.task import Job, Task
from glaucoscope.core.errors import UsageError, need_extra
from glaucoscope.core.identity import identify
from glaucoscope.core.labels import Decision
from glaucoscope.core.programme import Programme
from glaucoscope.core.result import Result
from glaucoscope.core.visits import Register
from glaucoscope.executors.base import Executor, usable_cores
from glaucoscope.executors.processes import ProcessPool
from glaucoscope.io.manifest import Entry
from glaucoscope.io.outputs import exclusive
from glaucoscope.io.programme import read_programme
from glaucoscope.io.records import COLUMNS
from glaucoscope.screener import Screener

PathLike = str | os.PathLike[str]

_log = logging.getLogger("glaucoscope")

_SIZED_BY = 10_000  # names, for a table's first column


class Run:
    """Screens images, folders and manifests in child processes, and writes what was asked for.

    Iterating over it does the work, and gives each result in input order. A run goes once.
    """

    def __init__(
        self,
        paths: PathLike | Iterable[PathLike],
        screener: Screener | None = None,
        *,
        output: PathLike | None = None,
        format: str | None = None,
        overlays: PathLike | None = None,
        reports: PathLike | None = None,
        dicom_out: PathLike | None = None,
        masks: PathLike | None = None,
        by_patient: bool = False,
        by_eye: bool = False,
        pattern: str | None = None,
        columns: str | Sequence[str] = (),
        programme: Programme | PathLike | None = None,
        resume: bool = False,
        watch: bool = False,
        overwrite: bool = False,
        workers: int | None = None,
        cluster: str | None = None,
        fork: bool = False,
        notify: Callable[[str], None] = _log.warning,
    ) -> None:
        """The options are those of `glaucoscope screen`, and an `output` of "-" is standard output.
        `fork` is as for `ProcessPool`, and `notify` is given each message for the user."""
        self._paths = _names(paths)
        if not isinstance(screener, Screener | None):
            raise UsageError("A run's second argument is a Screener. Name a file with output=.")
        columns = [columns] if isinstance(columns, str) else columns
        if by_patient and by_eye:
            raise UsageError("Choose either --by-patient or --by-eye.")
        self._output = _output(output, format, by_patient, by_eye)
        self._reports, self._pattern = _path(reports), pattern
        self._resume, self._watch, self._overwrite = resume, watch, overwrite
        self._workers, self._cluster, self._fork, self._notify = workers, cluster, fork, notify
        if not isinstance(programme, Programme):
            programme = read_programme(_path(programme))
        screener = (screener or Screener()).under(programme)
        in_force = {name: value for name, value in vars(screener.reporting).items() if value}
        self._programme = programme.model_copy(update=in_force)
        self._register = Register(self._programme)
        self._deciding = bool(by_patient or by_eye or reports)
        self._visits: list[ScreenedVisit] = []
        self._task = Task(screener, _path(overlays), _path(dicom_out), _path(masks), Path.cwd())
        self._folders = [*self._task.folders.values(), *filter(None, [self._reports])]
        self._started = self._finished = False
        self._check_options()
        self.inputs = gather(self._paths, pattern, self._folders, columns)
        self.decisions: Counter[Decision | None] = Counter()  # so far; None counts the errors
        self._check_inputs()

    def __iter__(self) -> Generator[Result]:
        if self._started:
            raise UsageError("A run goes only once. Make another, or keep its results in a list.")
        self._started = True
        return self._go()

    def finish(self) -> Self:
        """Does the whole run, for the sake of its files."""
        if not self._finished:
            for _ in self:
                pass
        return self

    def visits(self) -> list[ScreenedVisit]:
        """Each patient's visits with their decisions. Does the run, unless it has been done."""
        if not (self._deciding or self._started):
            self._deciding = True
            self._check_options()
            self._check_inputs()
        if not self._deciding:
            raise UsageError("This run kept no visits. Ask for them first, or pass by_patient.")
        self.finish()
        return self._visits

    def eyes(self) -> list[ScreenedEye]:
        """As `visits`, with one item for each eye at each visit."""
        return [eye for visit in self.visits() for eye in visit.eyes]

    def _check_options(self) -> None:
        output, file = self._output, self._output and self._output.file
        if output and not output.format.streams and (self._watch or not file):
            raise UsageError(f"The {output.format} format needs -o FILE, and no --watch.")
        if output and output.format is Format.PARQUET:
            need_extra("parquet", "pyarrow")
        resumable = file and output and output.format is not Format.TABLE
        if self._resume and (self._overwrite or not resumable):
            raise UsageError(
                "--resume needs -o with a csv, jsonl, parquet or xlsx file, and no --overwrite."
            )
        if not self._watch:
            return
        if self._deciding:
            raise UsageError("--by-patient, --by-eye and --reports need an end, so no --watch.")
        if not all(Path(path).is_dir() for path in self._paths):
            raise UsageError("--watch takes folders only.")
        if {f.resolve() for f in self._folders} & {Path(path).resolve() for path in self._paths}:
            raise UsageError("A watched folder cannot take the results too. Name one inside it.")

    def _check_inputs(self) -> None:
        count, clutter = len(self.inputs), self.inputs.clutter
        if not (count or self._watch):
            passed = f" (sidecar or system files passed over: {clutter:,})" if clutter else ""
            raise UsageError(f"No photographs in {', '.join(self._paths) or 'the list'}{passed}.")
        if self._output and self._output.format is Format.XLSX:
            from glaucoscope.io.xlsx import MOST_ROWS

            if count > MOST_ROWS:
                raise UsageError(f"A workbook holds {MOST_ROWS:,} rows. Choose csv or parquet.")
        self._remarks = self.inputs.listing.check(self._deciding)
        own = self._output and self._output.file and self._output.file.resolve()
        unread = (
            [t for t in self.inputs.unread_tables if t.resolve() != own] if self._deciding else []
        )
        self._remarks += [f"{table} was not read. Name it to use it." for table in unread[:5]]

    def _go(self) -> Generator[Result]:
        output, task = self._output, self._task
        columns = self._columns()
        with ExitStack() as stack:
            # Workers come first, so that none of them inherits the lock and outlives it.
            executor = stack.enter_context(self._executor())
            stack.enter_context(exclusive(output.file if output else None))
            modes = {"resume": self._resume, "overwrite": self._overwrite, "watch": self._watch}
            make_room(output, task, self._reports, self.inputs, **modes)
            for remark in self._remarks:
                self._notify(remark)
            index = None
            if output and self._resume:
                index = ResumeIndex(output, task.screener.bundle.digest)
                stack.enter_context(closing(index))
            results = (self._following if self._watch else self._once)(executor, index)
            names = islice(self.inputs.names(), _SIZED_BY)
            with ExitStack() as writing:
                write = output and writing.enter_context(output.writer(list(columns), names))
                for result in results:
                    self.decisions[result.decision] += 1
                    if write:
                        write(result)
                    yield result
            self._conclude(columns, index)
        self._finished = True

    def _columns(self) -> dict[str, type]:
        """The output's, with their types."""
        by = self._output.by if self._output else None
        own = {None: COLUMNS, "eye": EYE_COLUMNS, "patient": VISIT_COLUMNS}[by]
        files = () if by == "patient" else self._task.folders
        meta = (f"meta.{title}" for title in self.inputs.meta_columns)
        return own | dict.fromkeys((*files, *meta), str)

    def _executor(self) -> Executor[Job, Result]:
        task = self._task
        if self._cluster:
            need_extra("cluster", "distributed")
            from glaucoscope.executors.cluster import Cluster

            return Cluster(task, self._cluster, task.failed)
        workers = usable_cores() if self._workers is None else self._workers
        workers = workers if self._watch else min(workers, len(self.inputs))
        return ProcessPool(task, workers, task.failed, self._fork)

    def _once(self, executor: Executor[Job, Result], index: ResumeIndex | None) -> Iterator[Result]:
        entries, ahead = tee(self.inputs)
        jobs = (Job(entry, index.find(entry) if index else None) for entry in ahead)
        limit, high = self._programme.pressure, 0
        for entry, result in zip(entries, executor.map(jobs), strict=True):
            high += any(reading.mmhg > limit for reading in entry.readings)
            if index:
                index.mark_written(result)
            if self._deciding:
                self._register.add(identify(entry, result.header), result)
            yield result
        if high and not self._deciding:
            self._notify(
                f"Warning: photographs that come with a pressure above {limit:g} mmHg: {high:,}. "
                "A photograph's decision leaves the pressure out. Use --by-patient."
            )

    def _following(
        self, executor: Executor[Job, Result], index: ResumeIndex | None
    ) -> Iterator[Result]:
        from glaucoscope.batch.watch import follow

        own = self._output and self._output.file

        def look(folders: Sequence[str]) -> Iterator[Entry]:
            for entry in gather(folders, self._pattern, self._folders):
                if not (own and entry.path.name == own.name and entry.path.samefile(own)):
                    yield entry

        self._notify("Watching. Stop with Ctrl-C.")
        return follow(self._paths, look, self._task, executor, index, self._notify)

    def _conclude(self, columns: dict[str, type], index: ResumeIndex | None) -> None:
        """What a resumed run needs is removed only when all else has been written."""
        if self._deciding:
            self._revisit()
        if self._output:
            self._output.finish(columns, self._visits)
        if index:
            if kept := index.keep_replaced():
                self._notify(f"Earlier records of files that have changed or gone are in {kept}.")
            index.discard()
        if self._output and self._output.journal:
            self._output.journal.unlink()

    def _revisit(self) -> None:
        from glaucoscope.batch.revisit import Rescreener, with_changes

        rescreen = Rescreener(self._task.screener, list(self.inputs))
        self._visits = with_changes(self._register, rescreen, self._workers)
        if self._reports:
            from glaucoscope.batch.pdf_files import write_reports

            write_reports(self._visits, rescreen, self._reports, self._workers)
            count = len(self._visits)
            self._notify(f"Wrote {count:,} report{'s' * (count != 1)} in {self._reports}.")


def _names(paths: PathLike | Iterable[PathLike]) -> list[str]:
    listed = [paths] if isinstance(paths, str | bytes | os.PathLike) else list(paths)
    if not all(isinstance(path, str | os.PathLike) for path in listed):
        raise UsageError("A run takes paths. For pictures in memory, use Screener.screen_many.")
    return [os.fspath(path) for path in listed]


def _output(
    output: PathLike | None, format: str | None, by_patient: bool, by_eye: bool
) -> Output | None:
    if (path := _path(output)) is None:
        return None
    if path.is_symlink() and path.is_file():
        path = path.resolve()  # it is replaced by renaming, which would break the link
    given = None if path == STANDARD_OUTPUT else path
    chosen = choose_format(format, Path(output or "") if given else None)
    return Output(given, chosen, "patient" if by_patient else "eye" if by_eye else None)


def _path(path: PathLike | None) -> Path | None:
    return None if path is None else Path(path)
