"""A cold start, and 512-pixel JPEGs against another version, in CPU time on one core (Linux).

python benchmarks/small_files.py FOLDER_OF_CAMERA_JPEGS OTHER_CHECKOUT

Both versions screen with the other one's default bundle. The libraries must have their bytecode,
as they do after `pip install`.
"""

import os
import resource
import subprocess
import sys
import tempfile
from pathlib import Path

from PIL import Image
from timing import COMMAND, show

ROUNDS = 7
# Prints the seconds for each file: all of them, and those inside onnxruntime.
SCREEN = """
import sys, time
import onnxruntime
from glaucoscope import Screener

def timed(*arguments, run=onnxruntime.InferenceSession.run):
    start = time.process_time()
    outputs = run(*arguments)
    inside.append(time.process_time() - start)
    return outputs

def cost(file):
    inside.clear()
    start = time.process_time()
    screener.screen(file)
    return time.process_time() - start, sum(inside)

onnxruntime.InferenceSession.run, inside = timed, []
screener, files = Screener(sys.argv[1]), sys.argv[2:]
costs = [min(cost(file) for _ in range(3)) for file in files]
print(*(sum(column) / len(files) for column in zip(*costs)))
"""


def cpu_time(*command: object) -> float:
    before = resource.getrusage(resource.RUSAGE_CHILDREN)
    subprocess.run(list(map(str, command)), capture_output=True, check=True)
    after = resource.getrusage(resource.RUSAGE_CHILDREN)
    return after.ru_utime + after.ru_stime - before.ru_utime - before.ru_stime


def cold_start(file: Path) -> None:
    imports = sys.executable, "-c", "import onnxruntime, numpy, cv2, PIL.Image"
    times = [(cpu_time(*COMMAND, "screen", file), cpu_time(*imports)) for _ in range(ROUNDS)]
    show("Cold start for one file, against importing the libraries", *map(min, *times, strict=True))


def small_files(files: list[Path], other: Path) -> None:
    def screen(checkout: Path) -> list[float]:
        bundle = other / "src" / "glaucoscope" / "assets" / "default"
        command = [sys.executable, "-c", SCREEN, bundle, *files]
        printed = subprocess.check_output(
            command, env=os.environ | {"PYTHONPATH": checkout / "src"}
        )
        return list(map(float, printed.split()))

    rounds = [(screen(Path(__file__).parents[1]), screen(other)) for _ in range(ROUNDS)]
    (ours, networks), (theirs, _) = map(min, *rounds, strict=True)
    show("512-pixel JPEGs, against the other version", ours, theirs)
    show("  the networks alone, against the same", networks, theirs)


def shrunk(path: Path, folder: Path) -> Path:
    with Image.open(path) as image:
        image.thumbnail((image.width, 512))
        image.save(folder / path.name, quality=92)
    return folder / path.name


if __name__ == "__main__":
    os.environ["ORT_DISABLE_TELEMETRY"] = "1"  # for the scripts that import it bare
    os.sched_setaffinity(0, {max(os.sched_getaffinity(0))})
    originals = sorted(Path(sys.argv[1]).glob("*.jpg"))
    cold_start(originals[0])
    with tempfile.TemporaryDirectory() as scratch:
        small_files([shrunk(path, Path(scratch)) for path in originals], Path(sys.argv[2]))
