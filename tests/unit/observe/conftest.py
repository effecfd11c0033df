"""Recordings of real controllers, made by scripts/record.py. No object here is written by hand."""

import json
from pathlib import Path

import pytest

from gpulab.components import CATALOG
from gpulab.observe.snapshot import Snapshot


class Recording:
    """One test's own copy, to take things away from."""

    def __init__(self, name):
        self.objects = json.loads((Path(__file__).parent / "recorded" / f"{name}.json").read_text())

    def all(self, kind, prefix=""):
        found = [
            obj
            for obj in self.objects
            if obj["kind"] == kind and obj["metadata"]["name"].startswith(prefix)
        ]
        assert found, f"the recording has no {kind} {prefix}"
        return found

    def remove(self, kind, prefix=""):
        for obj in self.all(kind, prefix):
            self.objects.remove(obj)

    def remove_conditions(self, kind, prefix=""):
        for obj in self.all(kind, prefix):
            obj.get("status", {}).pop("conditions", None)

    def snapshot(self):
        return Snapshot.of(self.objects)

    def workloads(self):
        return {workload.name: workload for workload in CATALOG.workloads(self.snapshot())}


@pytest.fixture
def preemption():
    return Recording("kueue-preemption")


@pytest.fixture
def partial_admission():
    return Recording("kueue-partial-admission")


@pytest.fixture
def queues():
    return Recording("kueue-queues")


@pytest.fixture
def unqueued():
    return Recording("default-scheduler")


@pytest.fixture
def recorded():
    return Recording
