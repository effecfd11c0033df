"""Telling a preemption loop from a series of snapshots."""

from types import SimpleNamespace

import pytest

from driver import job
from gpulab.observe.snapshot import Snapshot
from gpulab.runner.rest import LOOP_EVICTIONS, _LoopFinder, _Looping

EVICTING = SimpleNamespace(evictions=lambda _: ["preemption"])


def cluster(pods, size=1, phase="Running"):
    """A Job of `size` pods, of which those with these UIDs are on a node."""
    made = {"namespace": "a", "creationTimestamp": "2026-01-01T00:00:00Z"}
    root = job("train", pods=size)
    root["metadata"] |= made | {"uid": "train"}
    owner = {"apiVersion": "batch/v1", "kind": "Job", "name": "train", "uid": "train"}
    owned = made | {"ownerReferences": [owner | {"controller": True}]}
    pod = {"apiVersion": "v1", "kind": "Pod", "status": {"phase": phase}}
    pod["spec"] = root["spec"]["template"]["spec"] | {"nodeName": "node-1"}
    return Snapshot.of([root, *(pod | {"metadata": owned | {"name": p, "uid": p}} for p in pods)])


@pytest.mark.parametrize("phase", ["Running", "Pending"])
def test_an_eviction_counts_whether_or_not_the_pod_had_started(phase):
    finder = _LoopFinder(EVICTING)
    for n in range(LOOP_EVICTIONS):
        finder.look(cluster([f"pod-{n}"], phase=phase))
    with pytest.raises(_Looping, match=r"^a/train$"):
        finder.look(cluster([]))


def test_a_gang_whose_pods_go_one_by_one_is_evicted_once():
    finder, size = _LoopFinder(EVICTING), LOOP_EVICTIONS + 1
    with pytest.raises(_Looping):
        for n in range(LOOP_EVICTIONS):
            for left in range(size, -1, -1):
                finder.look(cluster([f"pod-{n}-{k}" for k in range(left)], size))
    assert (n, left) == (LOOP_EVICTIONS - 1, size - 1)
