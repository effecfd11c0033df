"""A day of the openb trace through each scheduler. Run it on a quiet machine.

    python benchmarks/replay.py PATH/openb_pod_list_default.csv [kueue] [kai] [volcano] [growth]

`growth` replays that day's first tenth on Kueue, to compare with the whole. With no names, it runs
all four.
"""

from __future__ import annotations

import argparse
import os
import sys
import tempfile
import time
from dataclasses import dataclass, replace
from pathlib import Path

from measure import Figure, report

from gpulab.labs.options import LabOptions, describe
from gpulab.replay import runs, series
from gpulab.replay.results import Replay
from gpulab.replay.setups import ReplayRequest
from gpulab.replay.trace import Trace
from gpulab.replay.traces import read_trace
from gpulab.report.replay import text
from gpulab.report.replay.text import ReplayProgress

DAY = 86400
SCHEDULERS = ("kueue", "kai", "volcano")


@dataclass(frozen=True)
class Timed:
    found: Replay
    #: With the start and the removal of its lab.
    seconds: float
    cost: runs.RunEnded


def timed(trace: Trace, scheduler: str, shape: str) -> Timed:
    progress, costs = ReplayProgress(), []

    def listen(title, event) -> None:
        progress(title, event)
        if isinstance(event, runs.RunEnded):
            costs.append(event)

    started = time.monotonic()
    request = ReplayRequest(trace, describe(LabOptions(shape=shape)), [scheduler])
    return Timed(series.replay(request, listen), time.monotonic() - started, costs[0])


def figures(scheduler: str, run: Timed) -> list[Figure]:
    cpu = run.cost.cpu
    return [
        Figure(f"{scheduler}: the whole replay", [run.seconds], "s", 600),
        Figure(f"{scheduler}: the controllers' CPU", [cpu.controllers], "s"),
        Figure(f"{scheduler}: gpulab's share of the CPU", [100 * cpu.gpulab_share], "%", 15),
    ]


def print_results(results: list[Replay]) -> None:
    together = replace(results[0], runs=[found.runs[0] for found in results])
    print(text.markdown(together))


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("trace", type=Path)
    parser.add_argument("names", nargs="*", metavar="|".join((*SCHEDULERS, "growth")))
    parser.add_argument("--day", type=int, default=148)
    parser.add_argument("--shape", default="small", help="small, the default, has 32 GPUs")
    parser.add_argument("--jobs", type=int, help="take only the day's first so many")
    options = parser.parse_intermixed_args()
    names = options.names or [*SCHEDULERS, "growth"]
    if strangers := set(names) - {*SCHEDULERS, "growth"}:
        parser.error(f"there is no measure {', '.join(sorted(strangers))}")
    os.environ["GPULAB_SOURCE"] = "build"
    day = read_trace(options.trace, "openb", str(options.day * DAY), str((options.day + 1) * DAY))
    day = replace(day, jobs=day.jobs[: options.jobs])
    wanted = [
        name for name in SCHEDULERS if name in names or (name == "kueue" and "growth" in names)
    ]
    with tempfile.TemporaryDirectory() as home:
        os.environ["GPULAB_HOME"] = home
        done = {name: timed(day, name, options.shape) for name in wanted}
        measured = [figure for name, run in done.items() for figure in figures(name, run)]
        if "growth" in names:
            tenth = replace(day, jobs=day.jobs[: max(1, round(len(day.jobs) / 10))])
            growth = done["kueue"].cost.seconds / timed(tenth, "kueue", options.shape).cost.seconds
            measured.append(Figure("kueue: ten times as many jobs", [growth], "times", 12))
    print_results([run.found for run in done.values()])
    return report(measured)


if __name__ == "__main__":
    sys.exit(main())
