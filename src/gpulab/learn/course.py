"""Finding exercises, and a student's progress through them."""

import re
from dataclasses import asdict, dataclass, replace
from pathlib import Path
from typing import Any

from gpulab.documents import Obj
from gpulab.documents.stored import read_stored, write_stored
from gpulab.scenario import loader
from gpulab.scenario.definition import Exercise
from gpulab.scenario.loader import Scenario
from gpulab.support.errors import InputError, unknown
from gpulab.support.paths import DATA, home, user_path
from gpulab.support.validation import parser

COURSE = DATA / "exercises"
STARTER = "take-it-back"
#: Beside an exercise's files: each that a student may edit, as it should be.
SOLUTION = "solution"
_PROGRESS_VERSION = 1


@dataclass(frozen=True)
class Assignment:
    scenario: Scenario
    exercise: Exercise

    @property
    def name(self) -> str:
        return _name(self.scenario.folder)

    @property
    def is_built_in(self) -> bool:
        return self.scenario.folder.parent == COURSE.resolve()


def _name(folder: Path) -> str:
    """A number before it only gives the order."""
    return re.sub(r"^\d+-(?=.)", "", folder.name)


def folders(name_or_path: str | None) -> list[Path]:
    """Those meant by a name in the course, by an exercise's folder, or by a folder of them."""
    course = {_name(folder): folder for folder in loader.folders_in(COURSE)}
    if name_or_path is None:
        return list(course.values())
    if name_or_path in course:
        return [course[name_or_path]]
    path = user_path(name_or_path)
    beside = {_name(folder): folder for folder in loader.folders_in(path.parent)}
    if name_or_path and path.name in beside:
        return [beside[path.name]]
    if name_or_path and (
        found := loader.folders_in(path) or [path] * (path / loader.FILE).is_file()
    ):
        return found
    known = beside if len(path.parts) > 1 and beside else course
    raise InputError(unknown("exercise", path.name, known))


def is_collection(name_or_path: str | None) -> bool:
    if name_or_path is None:
        return True
    return folders(name_or_path)[0].parent == user_path(name_or_path)


def load(folder: Path) -> Assignment:
    scenario = loader.load(folder)
    if (exercise := scenario.definition.exercise) is None:
        raise InputError(
            "this is no exercise: give @scenario an exercise=Exercise(...)", scenario.file
        )
    for file in exercise.edit:
        for path in (scenario.folder / file, scenario.folder / SOLUTION / file):
            if not path.is_file():
                raise InputError(f"the exercise has {file} in `edit`, so it needs this file", path)
    return Assignment(scenario, exercise)


@dataclass(frozen=True)
class Progress:
    done: bool = False
    #: Until it was done.
    attempts: int = 0
    hints: int = 0
    saw_solution: bool = False


def _progress_file() -> Path:
    return home() / "progress.json"


def _key(assignment: Assignment) -> str:
    return assignment.name if assignment.is_built_in else str(assignment.scenario.folder)


def _all_progress() -> dict[str, Progress]:
    if not (path := _progress_file()).exists():
        return {}

    def build(body: Obj) -> dict[str, Progress]:
        return {key: parser(Progress)(each) for key, each in body["exercises"].items()}

    return read_stored(path, _PROGRESS_VERSION, build, "delete it to start the course again")


def progress_of(assignment: Assignment) -> Progress:
    return _all_progress().get(_key(assignment), Progress())


def note_progress(assignment: Assignment, **changes: Any) -> None:
    every, own = _all_progress(), _key(assignment)
    every[own] = replace(every.get(own, Progress()), **changes)
    stored = {key: asdict(each) for key, each in every.items()}
    write_stored(_progress_file(), _PROGRESS_VERSION, {"exercises": stored})
