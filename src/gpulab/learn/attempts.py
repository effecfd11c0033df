"""A student's folder for one exercise: its files, their solution, and an attempt with them."""

from collections.abc import Iterator
from dataclasses import replace
from difflib import diff_bytes, unified_diff
from pathlib import Path

from gpulab.learn.course import SOLUTION, Assignment, note_progress, progress_of
from gpulab.runner.results import Listener, Result, Status
from gpulab.spec.lab import Approve, LabSpec
from gpulab.suite.sequential import Task, run_tasks
from gpulab.support.errors import ExpectationFailed, InputError


def student_folder(assignment: Assignment) -> Path:
    """`./NAME`, or the current folder if the student is in it. Never the exercise's own."""
    is_inside = Path.cwd().name == assignment.name and all(
        Path(file).is_file() for file in assignment.exercise.edit
    )
    folder = Path() if is_inside else Path(assignment.name)
    if folder.resolve() == assignment.scenario.folder:  # its author is trying it
        return folder / "attempt"
    return folder


def write_missing(assignment: Assignment, folder: Path) -> list[Path]:
    """Write each starting file that the folder lacks, and return those."""
    written = []
    for file in assignment.exercise.edit:
        if (path := folder / file).exists() or path.is_symlink():
            continue
        try:
            path.parent.mkdir(parents=True, exist_ok=True)
            with path.open("xb") as made:
                made.write((assignment.scenario.folder / file).read_bytes())
        except OSError as error:
            raise InputError(f"cannot write the exercise here: {error.strerror}", path) from None
        written.append(path)
    return written


def solution_diff(assignment: Assignment, folder: Path) -> Iterator[bytes]:
    """From the student's files as they are now, whatever their encoding and line ends."""
    source = assignment.scenario.folder
    for file in assignment.exercise.edit:
        own = folder / file if (folder / file).is_file() else source / file
        sides = []
        for path in (own, source / SOLUTION / file):
            with path.open("rb") as lines:
                sides.append(list(lines))
        # A tab ends the name, which may have spaces.
        names = f"a/{file}\t".encode(), f"b/{file}\t".encode()
        for line in diff_bytes(unified_diff, sides[0], sides[1], *names):
            yield line if line.endswith(b"\n") else line + b"\n\\ No newline at end of file\n"


def next_hints(assignment: Assignment) -> list[str]:
    """Those that the student has had, and one more."""
    count = min(progress_of(assignment).hints + 1, len(assignment.exercise.hints))
    note_progress(assignment, hints=count)
    return list(assignment.exercise.hints[:count])


def attempt(
    assignment: Assignment, folder: Path, spec: LabSpec, emit: Listener, approve: Approve
) -> Result:
    """Run the exercise with the student's files, and leave the lab as that leaves it."""
    scenario, before = assignment.scenario, progress_of(assignment)
    edited = {
        (scenario.folder / file).resolve(): folder / file for file in assignment.exercise.edit
    }
    task = Task(scenario, round=1, control=False, named=True, keep=True, edited=edited)
    result = run_tasks(spec, [task], emit, approve).results[-1]
    own = (f"{form}:" for path in edited.values() for form in (path, path.resolve()))
    if result.message.startswith(tuple(own)):  # a mistake in a student's file is a wrong answer
        result = replace(result, status=Status.FAILED, exit_code=ExpectationFailed.exit_code)
    if result.status in (Status.PASSED, Status.FAILED) and not before.done:
        note_progress(assignment, done=result.status is Status.PASSED, attempts=before.attempts + 1)
    return result
