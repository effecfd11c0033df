"""Scenarios run against objects recorded from real controllers, on a clock of their own."""

import json
from pathlib import Path
from unittest.mock import MagicMock

import pytest

from driver import write_scenario
from gpulab import Group
from gpulab.hardware.shape import LEVELS
from gpulab.kube.objects import Ref
from gpulab.labs.options import LabOptions, describe
from gpulab.observe.snapshot import Snapshot
from gpulab.runner.failures import FailureSaver
from gpulab.runner.groups import Groups
from gpulab.runner.watcher import Watcher
from gpulab.scenario import loader
from gpulab.suite import sequential
from gpulab.support.errors import LabError

RECORDED = Path(__file__).parents[1] / "observe" / "recorded" / "kueue-preemption.json"
OBJECTS = json.loads(RECORDED.read_text())
JOBS = [Ref.of(obj) for obj in OBJECTS if obj["kind"] == "Job"]


class Replay:
    """Stands for the watcher. In the recording, both `urgent` jobs run. Of the four `routine`
    ones, two run, and two were evicted and wait for quota."""

    levels, _skipped = LEVELS, 0

    def __init__(self):
        self.now, self.hangs, self.features = 0, False, frozenset()
        self.groups, self._timeline, self.events = Groups(LEVELS), {}, []
        for obj in OBJECTS:
            self.groups.note_evictions(obj)
        self.at(0)

    def at(self, second, without=()):
        """From then on, show the recording less these: each a kind and the start of a name."""

        def left_out(obj):
            return f"{obj['kind']} {obj['metadata']['name']}".startswith(tuple(without))

        self._timeline[second] = Snapshot.of(obj for obj in OBJECTS if not left_out(obj))

    def snapshot(self):
        assert self.now < 1000, "the wait never ends"
        return self._timeline[max(since for since in self._timeline if since <= self.now)]

    def group(self, roots, cluster=None):
        return self.groups.state(roots, cluster or self.snapshot())

    def until(self, *arguments, **options):
        return Watcher.until(self, *arguments, clock=self, **options)

    def monotonic(self):
        return self.now

    def sleep(self, seconds):
        self.now += max(seconds, 0)

    def probe(self):
        if self.hangs:
            raise LabError("it hangs")

    def await_writes(self):
        """Nothing is written to a recording."""

    look, await_change, confirm = snapshot, sleep, probe


@pytest.fixture
def replay():
    return Replay()


@pytest.fixture
def run(replay, tmp_path):
    """Run a scenario with this body, or else its control. It has `urgent`, `routine`, and `now`."""

    def run(body, control=None):
        config = {"apiVersion": "v1", "kind": "ConfigMap", "metadata": {"name": "a"}}
        declared = f"control=Control('c', {control})" if control is not None else ""
        folder = write_scenario(tmp_path, body, declared, a=config, b=config, c=config)
        scenario = loader.load(folder)
        names = scenario.definition.function.__globals__
        for name in ("urgent", "routine"):
            names[name] = Group(name, tuple(job for job in JOBS if job.name.startswith(name)))
            replay.group(names[name].roots)
        names["now"] = replay.monotonic

        session = MagicMock()
        session.target.features, session.emit = replay.features, replay.events.append
        started = session.start_run.return_value.__enter__.return_value
        started.watcher, started.journal.objects, started.divisor = replay, JOBS, 1
        started.kube.get.return_value, started.kept = None, False
        # No lab has been started, so this saves nothing.
        session.plan.return_value.saver = FailureSaver(scenario.name, describe(LabOptions()), ())
        task = sequential.Task(scenario, 1, control=control is not None, named=False)
        return sequential.run_one(session, task)

    return run
