"""A lock's file exists only while the lock is held, and that lets no second holder in."""

import subprocess
import sys

from gpulab.artifacts.cache import Entry
from gpulab.spec.state import lab_lock

TAKE_TURNS = """
import sys
from pathlib import Path
from filelock import FileLock
from gpulab.support import progress

folder = Path(sys.argv[1])
lock = FileLock(folder / "turn.lock", poll_interval=0)
print(flush=True)
sys.stdin.read()
for _ in range(300):
    with progress.acquire(lock, "waiting"):
        (folder / "inside").mkdir()  # which fails if another holder is here
        (folder / "inside").rmdir()
"""


def test_the_file_goes_with_the_outermost_holder(home):
    with lab_lock("a"):
        with lab_lock("a"):
            pass
        assert [path.name for path in home.glob("labs/*")] == ["a.lock"]
    assert list(home.glob("labs/*")) == []


def test_a_lock_held_to_the_end_of_a_process_leaves_no_file(home):
    code = (
        "from gpulab.spec.state import hold_lab_lock, lab_folder\n"
        "hold_lab_lock('a')\n"
        "print(*lab_folder('a').parent.iterdir())"
    )
    held = subprocess.check_output([sys.executable, "-c", code], text=True, timeout=60)
    assert held == f"{home}/labs/a.lock\n"
    assert list(home.glob("labs/*")) == []


def test_the_cache_holds_only_its_entries():
    path = Entry("tool", "1.0.0", "recipe", lambda folder: None).ensure()
    assert list(path.parent.iterdir()) == [path]


def test_processes_never_hold_it_together(tmp_path):
    command = [sys.executable, "-c", TAKE_TURNS, tmp_path]
    pipes = dict.fromkeys(["stdin", "stdout"], subprocess.PIPE)
    processes = [subprocess.Popen(command, **pipes) for _ in range(3)]
    for process in processes:
        process.stdout.readline()
    for process in processes:
        process.stdin.close()
    assert [process.wait(120) for process in processes] == [0, 0, 0]
    assert list(tmp_path.iterdir()) == []
