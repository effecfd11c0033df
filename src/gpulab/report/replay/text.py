"""A replay's progress and results: for a terminal, as Markdown and as JSON."""

import time
from collections.abc import Iterator
from dataclasses import asdict

from rich.text import Text

from gpulab.replay.playback import Tick
from gpulab.replay.results import Replay
from gpulab.replay.runs import Event, LabBegan, RunEnded, RunFailed
from gpulab.report.as_json import document
from gpulab.report.markdown import cell, code, table_row
from gpulab.report.replay.conclusion import conclusion, findings, notes, scope
from gpulab.report.replay.tables import tables
from gpulab.runner.results import Provisioning
from gpulab.support import progress
from gpulab.support.text import columns, duration, one_line

#: Seconds between two lines of one run's progress.
_INTERVAL = 5.0


class ReplayProgress:
    def __init__(self) -> None:
        #: By each run's title, the real time of its first job, and of its last line.
        self._began: dict[str, float] = {}
        self._said: dict[str, float] = {}

    def __call__(self, title: str, event: Event) -> None:
        match event:
            case LabBegan(is_check):
                progress.say(f"{title}: {'check it in' if is_check else 'start'} a lab")
            case Provisioning(change):
                progress.say(change)
            case Tick():
                now = time.monotonic()
                began = self._began.setdefault(title, now)
                if now == began or now - self._said[title] >= _INTERVAL:
                    self._said[title] = now
                    progress.say(f"{title}: {how_far(event, now - began)}")
            case RunEnded(seconds, cpu):
                progress.say(
                    f"{title}: replayed in {seconds:.1f} s, with {cpu.controllers:.1f} s of "
                    f"CPU for the controllers and {cpu.gpulab:.1f} s for gpulab"
                )
            case RunFailed(why):
                progress.say(f"{title}: no result: {why.splitlines()[0]}")


def how_far(tick: Tick, elapsed: float) -> str:
    """The time left supposes that each arrival and each end takes as long as those so far."""
    counts = f"{tick.ended} of {tick.jobs} jobs ended, {tick.running} running"
    done = 2 * tick.ended + tick.running + tick.waiting
    left = f"; about {duration(round(elapsed * (2 * tick.jobs - done) / done))} left"
    return f"at {duration(tick.time)}, {counts}, {tick.waiting} waiting{left if elapsed else ''}"


def lines(found: Replay) -> Iterator[Text | str]:
    answer, *caveats = conclusion(found, one_line)
    yield Text(answer, "bold")
    yield from (*caveats, "", *scope(found, one_line), "")
    titles = (Text(one_line(repeats[0].title), "bold") for repeats in found.repeats)
    rows: list[list[Text | str]] = [["", *titles]]
    headings = {}
    for table in tables(found, one_line).values():
        headings[len(rows)] = table.heading
        rows += map(list, table.rows)
    for number, line in enumerate(columns(rows)):
        if number in headings and number > 1:  # the first table is right under the titles
            yield Text(f"\n{headings[number]}", "bold")
        yield line
    for finding, details in findings(found, one_line):
        yield Text(f"\n{finding}", "bold red")
        yield from (f"  {detail}" for detail in details)
    yield from ("", *notes(found, one_line))


def markdown(found: Replay) -> str:
    answer, *caveats = conclusion(found, code)
    parts = [f"### gpulab replay: {answer}", *caveats, *scope(found, code)]
    header = ["", *(code(repeats[0].title) for repeats in found.repeats)]
    for table in tables(found, code).values():
        rows = (header, ["---"] * len(header), *table.rows)
        parts += [f"#### {table.heading}", "\n".join(map(table_row, rows))]
    for finding, details in findings(found, code):
        parts += [f"#### {finding}", "\n".join(f"- {detail}" for detail in details)]
    return "\n\n".join([*parts, *notes(found, cell)]) + "\n"


def replay_json(found: Replay) -> str:
    return document(asdict(found))
