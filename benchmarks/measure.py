"""What the benchmarks share: a lab of their own, a stopwatch, and a table."""

from __future__ import annotations

import os
import statistics
import subprocess
import sys
import tempfile
import threading
import time
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path

import psutil

from gpulab.targets.local.lifecycle import CpuSeconds, cpu_seconds

GIB = 2**30
_GPULAB = str(Path(sys.executable).with_name("gpulab"))


@dataclass(frozen=True)
class Figure:
    what: str
    samples: Sequence[float]
    unit: str
    #: The most that the median may be; None where it is only reported.
    target: float | None = None
    #: The target is the least that it may be.
    at_least: bool = False


@dataclass(frozen=True)
class Cost:
    """Of one command on a running lab."""

    seconds: float
    #: The controllers' CPU time meanwhile, and that of the command and the supervisor.
    cpu: CpuSeconds
    #: The command's own peak.
    mebibytes: float
    #: The lab's resident memory afterwards.
    lab_gib: float
    #: The command's own CPU time.
    cpu_seconds: float
    #: Seconds until it printed the line that was waited for, or else until it ended.
    reached: float


class Bench:
    def __init__(self, home: Path, *options: str) -> None:
        self.home, self.options = home, options
        self.env = os.environ | {"GPULAB_HOME": str(home), "GPULAB_SOURCE": "build"}

    def seconds(self, *arguments: str, until: str | None = None, in_lab: bool = True) -> float:
        """How long a command takes to end or, given `until`, to print a line that starts so."""
        command = [_GPULAB, *arguments]
        started, reached, lines = time.monotonic(), None, []
        with subprocess.Popen(
            [*command, *self.options] if in_lab else command,
            env=self.env,
            stdout=subprocess.PIPE,
            stderr=subprocess.STDOUT,
            text=True,
        ) as process:
            for line in process.stdout or ():
                lines.append(line)
                if until and reached is None and line.startswith(until):
                    reached = time.monotonic()
        if process.returncode or (until and reached is None):
            sys.exit(f"gpulab {' '.join(arguments)} went wrong:\n{''.join(lines)}")
        return (reached or time.monotonic()) - started

    def cost(self, *arguments: str, quiet: bool = False, until: str | None = None) -> Cost:
        """`until` is text in a line of the command's output."""
        folder = self.home / "labs" / "local"
        before, started, reached = cpu_seconds(folder, command=0), time.monotonic(), None
        command = [_GPULAB, *arguments, *self.options]
        with subprocess.Popen(command, env=self.env, stdout=subprocess.PIPE, text=True) as process:
            for line in process.stdout or ():
                if until and reached is None and until in line:
                    reached = time.monotonic() - started
                if not quiet:
                    sys.stderr.write(line)
            _, status, own = os.wait4(process.pid, 0)
            process.returncode = os.waitstatus_to_exitcode(status)
        seconds, own_cpu = time.monotonic() - started, own.ru_utime + own.ru_stime
        if process.returncode or (until and reached is None):
            sys.exit(f"gpulab {' '.join(arguments)} went wrong")
        cpu = cpu_seconds(folder, command=own_cpu) - before
        return Cost(seconds, cpu, own.ru_maxrss / 1024, self.memory(), own_cpu, reached or seconds)

    def processes(self) -> set[psutil.Process]:
        processes = set(psutil.Process().children(recursive=True))
        for process in psutil.process_iter(["cwd"]):
            if Path(process.info["cwd"] or "/").is_relative_to(self.home):
                processes.add(process)
        return processes

    def memory(self) -> float:
        """The resident GiB of the lab's processes and of the command that is running."""
        total = 0
        for process in self.processes():
            with suppress(psutil.Error):
                total += process.memory_info().rss
        return total / GIB

    @contextmanager
    def peak_memory(self, peaks: list[float]) -> Iterator[None]:
        samples, done = [0.0], threading.Event()

        def sample() -> None:
            while not done.wait(0.5):
                samples.append(self.memory())

        threading.Thread(target=sample, daemon=True).start()
        yield
        done.set()
        peaks.append(max(samples))


@contextmanager
def open_bench(*options: str) -> Iterator[Bench]:
    with tempfile.TemporaryDirectory() as home:
        opened = Bench(Path(home).resolve(), *options)
        try:
            yield opened
        finally:
            opened.seconds("down")


def report(figures: Sequence[Figure]) -> int:
    """Print a Markdown table. Returns 1 if a median misses its target."""
    print("| Measure | Median | Range | Target |\n|---|---|---|---|")
    missed = False
    for figure in figures:
        median, unit = statistics.median(figure.samples), figure.unit
        target, sign = figure.target, -1 if figure.at_least else 1
        over = target is not None and sign * median > sign * target
        missed |= over
        spread = f"{min(figure.samples):.3g} to {max(figure.samples):.3g}"
        aim = f"{target:.4g} {unit}" if target is not None else ""
        if over:
            aim += ", MISSED"
        print(f"| {figure.what} | {median:.3g} {unit} | {spread} | {aim} |")
    return int(missed)
