"""The three ways a command goes wrong, each with its exit code."""

import traceback
from collections.abc import Iterable
from difflib import get_close_matches
from pathlib import Path


class GpulabError(Exception):
    """A fault that gpulab can explain, so it is shown without a traceback."""

    exit_code = 3


class ExpectationFailed(GpulabError, AssertionError):
    """The scheduler did something other than what the scenario expects."""

    exit_code = 1

    def __init__(self, message: str, *, settled: bool = False) -> None:
        super().__init__(message)
        #: The cluster settled in another state, and was not still changing.
        self.settled = settled


class InputError(GpulabError):
    """A file, name or option that the user can fix."""

    exit_code = 2

    def __init__(self, message: str, path: Path | None = None, line: int | None = None) -> None:
        where = "" if path is None else f"{path}: " if line is None else f"{path}:{line}: "
        super().__init__(where + message)
        self.path = path


class NotApplicable(InputError):
    """The scenario cannot run on this lab."""


class LabError(GpulabError):
    """A tool, a build or a controller broke. This says nothing about the scheduler."""


class Unavailable(LabError):
    """A component that gpulab cannot build cannot be fetched either."""


def unknown(what: str, name: str, known: Iterable[str]) -> str:
    """Say that `name` is not a known `what`, and offer the nearest one or else all of them."""
    choices, name = sorted(known), str(name)  # a key in a user's Python may be anything
    nearest = get_close_matches(name, choices, n=1) or [c for c in choices if name and name in c]
    if nearest:
        return f"unknown {what} '{name}'; did you mean '{nearest[0]}'?"
    return f"unknown {what} '{name}'; choose from: {', '.join(choices)}"


def last_lines(text: str, count: int = 12) -> str:
    """The end of a log, indented to sit under a message."""
    return "\n".join(f"    {line[:400]}" for line in text.strip().splitlines()[-count:])


def in_user_file(error: BaseException, file: Path) -> InputError:
    """An error that came out of a user's Python file, placed at the line there that led to it."""
    if isinstance(error, InputError) and error.path:
        return error
    if isinstance(error, SyntaxError):
        return InputError(f"SyntaxError: {error.msg}", Path(error.filename or file), error.lineno)
    kind = "" if isinstance(error, InputError) else f"{type(error).__name__}: "
    return InputError(f"{kind}{error}", file, line_in(error, file))


def line_in(error: BaseException, file: Path) -> int | None:
    """The last line of `file` that an exception passed through."""
    frames = traceback.extract_tb(error.__traceback__)
    return next((frame.lineno for frame in reversed(frames) if frame.filename == str(file)), None)
