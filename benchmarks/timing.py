"""Stopwatches for the benchmarks."""

import os
import subprocess
import sys
import time
from collections.abc import Callable
from pathlib import Path

COMMAND = (sys.executable, "-m", "glaucoscope")


def fastest(work: Callable[[], object], repeats: int) -> float:
    """Seconds for the fastest of several runs, which is the one least disturbed."""
    times = []
    for _ in range(repeats):
        start = time.perf_counter()
        work()
        times.append(time.perf_counter() - start)
    return min(times)


def process(*arguments: str | Path) -> int:
    """Runs a program to its end, and returns its peak memory in kilobytes (on Linux)."""
    quiet = subprocess.DEVNULL
    with subprocess.Popen(arguments, stdout=quiet, stderr=quiet) as child:
        _, status, usage = os.wait4(child.pid, 0)
    if os.waitstatus_to_exitcode(status) not in (0, 1):
        raise SystemExit(f"{arguments} failed")
    return usage.ru_maxrss


def show(label: str, ours: float, baseline: float) -> None:
    print(f"{label:<58}{ours / baseline:6.2f} x  ({ours * 1e3:,.1f} / {baseline * 1e3:,.1f} ms)")
