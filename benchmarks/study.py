"""What the tables of the papers' methods share: runs that are kept, figures and layout."""

import json
import subprocess
from collections.abc import Callable, Iterable, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

import numpy as np
from filelock import FileLock, Timeout
from scipy.special import expit
from timing import COMMAND

from glaucoscope import Screener
from glaucoscope.core.geometry import Array
from glaucoscope.core.risk import SCREENED_PREVALENCE
from glaucoscope.evaluation.bootstrap import estimate
from glaucoscope.evaluation.diagnosis import Predictions, diagnose
from glaucoscope.io.manifest import Case, read_cases
from glaucoscope.io.outputs import written_aside
from glaucoscope.models.bundle import CONFIG

Series = dict[str, Array]  # each figure for the data, and then for each resample of its patients


@dataclass(frozen=True)
class Study:
    data: Path
    work: Path
    full: bool = False
    loaders: int = 0

    def results(self, runs: Mapping[str, Callable[[], dict]]) -> dict[str, dict]:
        """Makes the runs that the work folder lacks. One that another process is making is passed
        over at first, so that a second copy of the command shares the work."""
        self.work.mkdir(parents=True, exist_ok=True)
        for wait in (False, True):
            for name, make in runs.items():
                with suppress(Timeout), FileLock(self.work / f"{name}.lock", blocking=wait):
                    if not (path := self.work / f"{name}.json").exists():
                        text = json.dumps(make())
                        with written_aside(path) as aside:
                            aside.write_text(text)
        return {name: json.loads((self.work / f"{name}.json").read_text()) for name in runs}

    def trained(self, name: str, recipe: str, sources: Iterable[str], changes: Mapping) -> Path:
        """`train` itself resumes from its last epoch."""
        command = [*COMMAND, "train", *self._manifests(sources), "--recipe", recipe]
        command += [f"--set={key}={value}" for key, value in changes.items()]
        with FileLock(self.work / f"{name}.training.lock"):
            if not ((bundle := self.work / name) / CONFIG).exists():
                subprocess.run([*command, f"--loaders={self.loaders}", "-o", bundle], check=True)
        return bundle

    def cases(self, sources: Iterable[str], split: str | None = "test") -> list[Case]:
        return [c for c in read_cases(self._manifests(sources)) if split in (None, c.split)]

    def diagnosed(self, source: str, split: str | None = "test") -> list[Case]:
        return [case for case in self.cases([source], split) if case.glaucoma is not None]

    def _manifests(self, sources: Iterable[str]) -> list[Path]:
        return [self.data / source / "labels.csv" for source in sources]


def default_answers(pictures: Iterable) -> dict[str, list]:
    """A retake counts as referred. It keeps its probability, or has 1 if none was reached."""
    results = list(map(Screener().screen, pictures))
    return {
        "probability": [r.grounds.probability if r.grounds else 1.0 for r in results],
        "referred": [r.decision != "no_refer" for r in results],
    }


def softmax_answers(logits: Iterable[float]) -> dict[str, list]:
    """A network's own verdict, before any calibration, as in both papers."""
    values = np.fromiter(logits, float)
    return {"probability": expit(values).tolist(), "referred": (values > 0).tolist()}


def diagnosis(cases: Sequence[Case], answers: Mapping[str, Sequence]) -> Series:
    """The same cases always get the same resamples, so two results may be subtracted."""
    numbers: dict[object, int] = {}
    predictions = Predictions(
        np.array([numbers.setdefault(case.person, len(numbers)) for case in cases]),
        np.array([case.glaucoma for case in cases]),
        np.array(answers["probability"]),
        np.array(answers["referred"]),
        np.zeros(len(cases)),
    )
    return diagnose(predictions, SCREENED_PREVALENCE, seed=0)


def with_interval(series: Array, style: str = ".3f") -> str:
    found = estimate(series)
    return f"{found['value']:{style}} ({found['low']:{style}} to {found['high']:{style}})"


def with_spread(values: Sequence[float]) -> str:
    return f"{np.mean(values):.3f} ± {np.std(values, ddof=1):.3f}"


def print_table(titles: Sequence[str], rows: Iterable[Sequence]) -> None:
    for row in (titles, ["---"] * len(titles), *rows):
        print("| " + " | ".join(map(str, row)) + " |")
    print()
