"""`kill -9` at seeded points of `up` and `run`. The next run passes, and leaves nothing over.

A point is a line of the command's output, and a delay after it. GPULAB_KILL_SEED picks others.
"""

import os
import random
import time
from collections import Counter

import psutil
import pytest

from driver import Driver, read_until
from gpulab.kube.objects import NAMESPACE, name

#: For each command, the lines that open its phases, and about how many seconds each lasts.
PHASES = {
    "up kueue": {
        "Record lab": 0.2,
        "Start Kubernetes": 3,
        "Make 8 workers": 0.2,
        "Install kueue": 3,
        "Wait for kueue": 2,
    },
    "run kueue-preemption": {"Start Kubernetes": 5, "1. Four": 1.5, "2. Two": 2, "block-1": 0.4},
    # It changes Kueue's values, and puts them back.
    "run kueue-fair-sharing": {"its values changed": 4, "2. Team B": 2, "PASSED": 3},
}
PROGRAMS = ["etcd", "kube-apiserver", "kube-controller-manager", "kube-scheduler", "kueue", "kwok"]
NAMESPACES = ["default", "kube-node-lease", "kube-public", "kube-system", "kueue-system"]


def points(count):
    chance = random.Random(int(os.environ.get("GPULAB_KILL_SEED", "1")))
    phases = [(command, line) for command in PHASES for line in PHASES[command]]
    for command, line in phases + chance.sample(phases, count - len(phases)):
        yield command, line, round(chance.uniform(0, PHASES[command][line]), 2)


def started_for(home):
    """Every live process that a command with this home started, or that works in its lab."""
    return [
        process
        for process in psutil.process_iter(["environ", "cwd", "status", "name"])
        if process.info["status"] != psutil.STATUS_ZOMBIE
        and (
            (process.info["environ"] or {}).get("GPULAB_HOME") == str(home)
            or (process.info["cwd"] or "").startswith(str(home))
        )
    ]


@pytest.mark.parametrize(("command", "line", "delay"), list(points(20)))
def test_the_next_run_passes_and_nothing_is_left(tmp_path, command, line, delay):
    gpulab = Driver(tmp_path)
    # `up` installs from nothing, and `run` starts from the saved state.
    victim = Driver(tmp_path, env={"GPULAB_FRESH": "1"}) if command.startswith("up") else gpulab
    try:
        if "fair-sharing" in command:
            gpulab("up", "kueue")
        with victim.started(*command.split()) as process:
            read_until(process, line)
            time.sleep(delay)
            assert process.poll() is None, "it ended before the kill: shorten this phase"
            process.kill()

        assert "PASSED" in gpulab("run", "kueue-preemption")
        assert gpulab.leftovers() == []
        assert sorted(map(name, gpulab.kube.items(NAMESPACE))) == NAMESPACES
        assert "No changes" in gpulab("up", "kueue")
        running = Counter(each.info["name"] for each in started_for(tmp_path))
        supervisors = running - Counter(PROGRAMS)
        assert running.total() == len(PROGRAMS) + 1 and supervisors.total() == 1, running
    finally:
        gpulab("down")
    assert started_for(tmp_path) == []
    assert list(tmp_path.glob("labs/*")) == []
