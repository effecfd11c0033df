"""`gpulab learn`."""

import shlex
import sys
from typing import Annotated

from typer import Argument, Exit, Option, Typer

from gpulab.cli.options import SCENARIO_COMMANDS, lab_options
from gpulab.cli.output import JsonFlag
from gpulab.labs.options import LabOptions, describe
from gpulab.learn import attempts, course
from gpulab.runner.results import Status
from gpulab.support.errors import InputError, LabError

app = Typer()


def _complete_exercises() -> list[str]:
    return [course.load(folder).name for folder in course.folders(None)]


@app.command(rich_help_panel=SCENARIO_COMMANDS)
@lab_options("yes")
def learn(
    options: LabOptions,
    given: Annotated[
        str | None,
        Argument(
            metavar="[NAME]",
            help="An exercise, or a teacher's folder of them. With none, list the course.",
            autocompletion=_complete_exercises,
        ),
    ] = None,
    hint: Annotated[bool, Option("--hint", help="Show the next hint.")] = False,
    solution: Annotated[
        bool, Option("--solution", help="Print a diff for `patch -p1` in the exercise's folder.")
    ] = False,
    json: JsonFlag = False,
) -> None:
    """Repair a broken cluster, and let the real scheduler judge. Exits 1 until it is solved."""
    from gpulab.report import learn as report

    found, terminal = list(map(course.load, course.folders(given))), report.Examiner()
    if hint + solution + json > 1:
        raise InputError("give only one of --hint, --solution and --json")
    if json or course.is_collection(given):
        if hint or solution:
            raise InputError("name an exercise; `gpulab learn` lists them")
        rows = [(each, course.progress_of(each)) for each in found]
        if json:
            print(report.course_json(rows), end="")
        else:
            terminal.print(*report.course_lines(rows, f"{given.rstrip('/')}/" if given else ""))
        return
    (assignment,), command = found, shlex.join(["gpulab", "learn", str(given)])
    folder = attempts.student_folder(assignment)
    if hint:
        hints = attempts.next_hints(assignment)
        terminal.print(*report.hint_lines(hints, len(assignment.exercise.hints)))
    elif solution:
        diff = b"".join(attempts.solution_diff(assignment, folder))
        if sys.stdout.isatty():
            print(diff.decode(errors="replace"), end="")
        else:  # `patch` needs every byte of the student's lines
            sys.stdout.buffer.write(diff)
            sys.stdout.flush()
        if not course.progress_of(assignment).done:
            course.note_progress(assignment, saw_solution=True)
    elif attempts.write_missing(assignment, folder):
        terminal.print(*report.task_lines(assignment, folder, command, terminal.width))
    else:
        terminal.print(report.title(assignment))
        result = attempts.attempt(
            assignment, folder, describe(options), terminal.event, options.approve
        )
        if result.status not in (Status.PASSED, Status.FAILED):
            raise (InputError if result.exit_code == InputError.exit_code else LabError)(
                result.message
            )
        terminal.verdict(result, command)
        raise Exit(result.exit_code)
