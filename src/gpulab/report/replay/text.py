"""A replay for a terminal, and as JSON."""

import time
from collections.abc import Iterator
from dataclasses import asdict

from rich.text import Text

from gpulab import progress
from gpulab.replay.clock import Tick
from gpulab.replay.results import Replay
from gpulab.replay.runs import RunBegan, RunEnded
from gpulab.report.as_json import document
from gpulab.report.replay import tables
from gpulab.runner.events import Provisioning
from gpulab.text import columns, duration

#: Seconds between two lines of progress.
_INTERVAL = 5.0


class ReplayProgress:
    def __init__(self) -> None:
        self._title, self._said = "", 0.0

    def __call__(self, event: RunBegan | Provisioning | Tick | RunEnded) -> None:
        match event:
            case RunBegan(title):
                self._title, self._said = title, 0.0
                progress.say(f"{title}: start a lab")
            case Provisioning(change):
                progress.say(change)
            case Tick(now, jobs, ended, running, waiting):
                if time.monotonic() - self._said >= _INTERVAL:
                    self._said = time.monotonic()
                    counts = f"{ended} of {jobs} jobs ended, {running} running, {waiting} waiting"
                    progress.say(f"{self._title}: at {duration(now)}, {counts}")
            case RunEnded(seconds, cpu):
                progress.say(
                    f"{self._title}: replayed in {seconds:.1f} s, with {cpu.controllers:.1f} s of "
                    f"CPU for the controllers and {cpu.gpulab:.1f} s for gpulab"
                )


def lines(found: Replay) -> Iterator[Text | str]:
    yield Text.assemble((found.trace, "bold"), f": {tables.summary(found)}\n")
    rows: list[list[Text | str]] = [["", *(Text(run.title, "bold") for run in found.runs)]]
    headings = {}
    for table in tables.tables(found):
        headings[len(rows)] = table.heading
        rows += map(list, table.rows)
    for number, line in enumerate(columns(rows)):
        if headings.get(number):
            yield Text(f"\n{headings[number]}", "bold")
        yield line
    for run in found.runs:
        for finding, details in tables.findings(found, run):
            yield Text(f"\n{run.title}: {finding}", "bold red")
            yield from (f"  {detail}" for detail in details)
    yield ""
    yield from tables.notes(found)


def replay_json(found: Replay) -> str:
    return document(asdict(found))
