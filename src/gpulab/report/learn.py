"""What `gpulab learn` prints: the course, a task, and the verdict on an attempt."""

import json
import shlex
from collections.abc import Iterator, Sequence
from dataclasses import asdict
from pathlib import Path

from rich.text import Text

from gpulab.labs.status import View
from gpulab.learn.course import Assignment, Progress
from gpulab.observe.picture import Picture, WorkloadRow
from gpulab.observe.workloads import State
from gpulab.report import why
from gpulab.report.terminal import Terminal
from gpulab.runner import results
from gpulab.runner.results import Result, Status
from gpulab.support.text import columns, some, wrap

_TASK_WIDTH = 100
Course = Sequence[tuple[Assignment, Progress]]


def course_json(course: Course) -> str:
    rows = [{"name": a.name, "title": a.scenario.summary, **asdict(own)} for a, own in course]
    return json.dumps(rows, indent=2) + "\n"


def course_lines(course: Course, prefix: str) -> Iterator[Text | str]:
    """`prefix` goes before a name in a command."""
    yield from columns(
        [Text("done", "green") if own.done else "to do", Text(a.name, "bold"), a.scenario.summary]
        for a, own in course
    )
    left = [assignment.name for assignment, own in course if not own.done]
    after = f" Next: gpulab learn {shlex.quote(prefix + left[0])}" if left else ""
    yield from ("", f"{len(course) - len(left)} of {len(course)} done.{after}")


def title(assignment: Assignment) -> Text:
    return Text.assemble((assignment.name, "bold"), f": {assignment.scenario.summary}")


def task_lines(
    assignment: Assignment, folder: Path, command: str, width: int
) -> Iterator[Text | str]:
    yield from (title(assignment), "")
    yield from wrap(Text(assignment.exercise.task), min(width, _TASK_WIDTH), indent=0)
    yield f"\nEdit {some(str(folder / file) for file in assignment.exercise.edit)}."
    commands = {
        command: "see the fault now, and check each attempt",
        f"{command} --hint": "one more hint each time",
    }
    yield from (Text("  ") + line for line in columns(list(commands.items())))


def hint_lines(hints: Sequence[str], total: int) -> Iterator[Text | str]:
    for number, hint in enumerate(hints, 1):
        yield Text.assemble((f"Hint {number} of {total}: ", "bold"), hint)
    if len(hints) == total:
        yield "There are no more hints. --solution shows the answer."


class Examiner(Terminal):
    """Shows an attempt as a run, but keeps its verdict for the end."""

    def __init__(self) -> None:
        super().__init__()
        self._last: Picture | None = None

    def event(self, event: results.Event) -> None:
        if isinstance(event, results.FinalSnapshot):
            self._last = event.picture
        if not isinstance(event, results.ScenarioStarted | results.ScenarioFinished):
            super().event(event)

    def verdict(self, result: Result, command: str) -> None:
        if result.status is Status.PASSED:
            self.print(
                Text.assemble(("SOLVED", "bold green"), ". `gpulab learn` shows what is next.")
            )
            return
        over = (State.RUNNING, State.FINISHED)
        if self._last and (rows := tuple(w for w in self._last.workloads if w.state not in over)):
            waiting = View(self._last.nodes, self._last.queues, _one_of_each(rows))
            self.print("", *why.explained(waiting))
        self.print("", Text.assemble(("NOT YET", "bold red"), f", {result.message}"))
        self.print("", f"For a hint: {command} --hint")


def _one_of_each(rows: Sequence[WorkloadRow]) -> tuple[WorkloadRow, ...]:
    """Copies of one job wait for one reason."""
    return tuple({(r.queue, r.reason, r.note, r.fix): r for r in reversed(rows)}.values())[::-1]
