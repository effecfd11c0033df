"""The clock, on small child processes."""

import os
import signal
import subprocess
import sys
import time

import psutil
import pytest

from gpulab.support.errors import InputError, LabError
from gpulab.targets.local import clock
from gpulab.targets.local.lifecycle import LabFiles

DAY = 86400
TELL_TIME = "import sys, time\nfor _ in sys.stdin: print(time.time(), time.monotonic(), flush=True)"

movable = pytest.mark.skipif(bool(clock.refusal()), reason=str(clock.refusal()))


class Supervised:
    """The supervisor's side and a command's side of one lab's clock."""

    def __init__(self, folder):
        self.files, self.started = LabFiles(folder), []
        self.clocks, self.clock = clock.ChildClocks(self.files), clock.LocalClock(self.files)
        self.clocks.serve()

    def start(self, *wrapper, **options):
        command, pipe = [*wrapper, sys.executable, "-I", "-S", "-c", TELL_TIME], subprocess.PIPE
        options |= {"env": dict(os.environ), "stdin": pipe, "stdout": pipe, "bufsize": 0}
        self.started.append(self.clocks.spawn(command, **options))
        return self.started[-1]


@pytest.fixture
def lab(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    yield (lab := Supervised(tmp_path))
    for process in lab.started:
        with process:
            process.kill()


def times(process):
    process.stdin.write(b"\n")
    return tuple(map(float, process.stdout.readline().split()))


def days_ahead(process):
    wall, monotonic = times(process)
    return round((wall - time.time()) / DAY), round((monotonic - time.monotonic()) / DAY)


def vdso(pid):
    pages = clock._vdso(pid)
    with open(f"/proc/{pid}/mem", "rb", buffering=0) as memory:  # noqa: PTH123
        return os.pread(memory.fileno(), len(pages), pages.start)


@movable
def test_a_jump_moves_the_labs_children_and_no_other_process(lab):
    controller, api_server, before = lab.start(), lab.start(timers=False), vdso(os.getpid())
    assert vdso(controller.pid) == before
    lab.clock.jump(DAY)
    lab.clock.jump(2 * DAY)
    assert (days_ahead(controller), days_ahead(api_server)) == ((3, 3), (3, 0))
    assert round((lab.clock.now() - time.time()) / DAY) == 3
    assert vdso(os.getpid()) == before != vdso(controller.pid)


@movable
def test_parts_of_a_second_carry_over(lab):
    child = lab.start()
    for _ in range(20):
        lab.clock.jump(0.37)
        before, (seen, _), after = lab.clock.now(), times(child), lab.clock.now()
        assert before <= seen <= after


@movable
def test_a_later_child_and_a_later_supervisor_start_ahead(lab):
    lab.clock.jump(DAY)
    assert days_ahead(lab.start()) == (1, 1)
    lab.clocks = clock.ChildClocks(lab.files)
    assert days_ahead(lab.start("env", execs=2)) == (1, 1)


@movable
def test_children_that_have_ended_or_are_suspended_stay_so(lab):
    ended, suspended = lab.start(), lab.start()
    ended.kill()
    suspended.send_signal(signal.SIGSTOP)
    for child in (ended, suspended):
        os.waitid(os.P_PID, child.pid, os.WEXITED | os.WSTOPPED | os.WNOWAIT)
    lab.clock.jump(DAY)
    assert ended.wait() == -signal.SIGKILL
    assert psutil.Process(suspended.pid).status() == psutil.STATUS_STOPPED
    suspended.send_signal(signal.SIGCONT)
    assert days_ahead(suspended) == (1, 1)


@movable
def test_a_wrapper_that_fails_before_its_exec_is_left_to_be_reaped(lab):
    lab.clock.jump(DAY)
    assert lab.start("false", execs=2).wait() == 1


@pytest.mark.parametrize(
    ("seconds", "message"),
    [(-1, "cannot go back"), (float("nan"), "cannot go back"), (1001 * DAY, "at most 1000 days")],
)
def test_a_jump_back_or_too_far_is_refused(lab, seconds, message):
    with pytest.raises(InputError, match=message):
        lab.clock.jump(seconds)
    assert not lab.files.clock.exists()


def test_a_lab_that_is_down_says_so(tmp_path):
    with pytest.raises(LabError, match="clock did not move"):
        clock.LocalClock(LabFiles(tmp_path / "gone")).jump(1)
