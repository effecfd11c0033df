import pytest

from gpulab.runner.results import Report, Result, Status, StepResult, StepStatus


@pytest.fixture
def report():
    """One result of each status."""
    unchecked = StepResult(2, "The model loads", StepStatus.NOT_CHECKED)
    return Report(
        "local",
        {"kueue": "v0.18.3"},
        [
            Result("good", Status.PASSED, 1.5, steps=(unchecked,)),
            Result("broken", Status.ERROR, 0.5, "kueue exited: <nil> & \x1b\x00", 3),
            Result("wrong", Status.FAILED, 30.0, "step 1: Jobs run\n  expected  a: 1 running", 1),
            Result("unsuited", Status.SKIPPED, 0.0, "it has no control", control=True),
        ],
    )


@pytest.fixture
def terminal_of_width(monkeypatch):
    """Make standard output count as a terminal with that many columns, and with no styles."""

    def resize(width):
        monkeypatch.setenv("TTY_COMPATIBLE", "1")
        monkeypatch.setenv("TERM", "dumb")
        monkeypatch.setenv("COLUMNS", str(width))
        monkeypatch.setenv("LINES", "50")

    return resize
