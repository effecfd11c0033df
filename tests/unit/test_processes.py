import os
import signal
import subprocess
import sys
from pathlib import Path

import psutil
import pytest

from gpulab.support.errors import LabError
from gpulab.support.processes import run, spawn

pytestmark = pytest.mark.skipif(sys.platform != "linux", reason="only Linux kills the child")

PARENT = """
from gpulab.support.processes import spawn
child = spawn(["sleep", "600"])
print(child.pid, flush=True)
child.wait()
"""


def test_a_child_dies_when_its_parent_is_killed():
    with subprocess.Popen([sys.executable, "-c", PARENT], stdout=subprocess.PIPE) as parent:
        child = psutil.Process(int(parent.stdout.readline()))
        assert child.name() == "sleep"
        parent.kill()
        # The child holds the pipe too, so this ends only when both are gone.
        assert parent.communicate(timeout=30) == (b"", None)


def test_no_python_code_runs_in_a_fork_of_this_process(tmp_path):
    mark = tmp_path / "forked"
    os.register_at_fork(after_in_child=lambda: tmp_path.exists() and mark.touch())
    run(["true"])
    assert not mark.exists()


@pytest.mark.parametrize(("name", "why"), [("absent", "No such file"), ("text", "Permission")])
def test_a_program_that_cannot_be_run_is_named(tmp_path, name, why):
    (tmp_path / "text").touch()
    with pytest.raises(LabError, match=f"cannot run .*{name}: {why}"):
        run([tmp_path / name])


def test_a_child_inherits_only_what_it_is_given():
    ours, theirs = os.pipe()
    with spawn(["cat"], pass_fds=[theirs], stdin=subprocess.PIPE, stdout=theirs) as child:
        child.stdin.write(b"started")
        child.stdin.flush()
        assert os.read(ours, 7) == b"started"
        about = Path(f"/proc/{child.pid}")
        assert {int(fd.name) for fd in (about / "fd").iterdir()} == {0, 1, 2, theirs}
        ignored = int((about / "status").read_text().split("SigIgn:")[1].split()[0], 16)
        assert not ignored & 1 << signal.SIGPIPE - 1
    os.close(ours)
    os.close(theirs)


@pytest.mark.parametrize("own", [{}, {"LD_LIBRARY_PATH": "/the/childs"}])
def test_a_python_that_needs_its_library_path_starts_a_child_without_it(tmp_path, monkeypatch, own):
    python = tmp_path / "python"
    python.write_text(
        f'#!/bin/sh\n[ "$LD_LIBRARY_PATH" = /pythons ] || exit 127\nexec {sys.executable} "$@"\n'
    )
    python.chmod(0o755)
    monkeypatch.setattr(sys, "executable", str(python))
    monkeypatch.setenv("LD_LIBRARY_PATH", "/pythons")
    lines = run(["/usr/bin/env", "--"], env=own).decode().splitlines()
    assert dict(line.split("=") for line in lines if line.startswith("LD_")) == own
