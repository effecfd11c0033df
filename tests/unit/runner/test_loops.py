"""Telling a preemption loop from a series of snapshots."""

from types import SimpleNamespace
from unittest.mock import MagicMock

import pytest

from driver import job
from gpulab.components.idle import LOOP_EVICTIONS, is_part_of_loop
from gpulab.components.kueue.jobs import KueueSubmitter
from gpulab.components.replay_clock import ReplayClock
from gpulab.observe.snapshot import Snapshot
from gpulab.runner.idle import _LoopFinder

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
        assert not finder.look(cluster([f"pod-{n}"], phase=phase))
    assert finder.look(cluster([]))
    assert finder.loop == ("a/train",)


def test_a_gang_whose_pods_go_one_by_one_is_evicted_once():
    finder, size = _LoopFinder(EVICTING), LOOP_EVICTIONS + 1
    found = (
        (n, left)
        for n in range(LOOP_EVICTIONS)
        for left in range(size, -1, -1)
        if finder.look(cluster([f"pod-{n}-{k}" for k in range(left)], size))
    )
    assert next(found) == (LOOP_EVICTIONS - 1, size - 1)


def test_a_plan_and_a_replay_both_find_a_loop_at_the_fourth_eviction():
    finder, submitter = _LoopFinder(EVICTING), KueueSubmitter(MagicMock(), ReplayClock(None), {})
    finder.look(cluster(["first"]))
    in_a_plan = [finder.look(cluster([f"pod-{n}"])) for n in range(4)]
    in_a_replay = [not submitter._note_eviction("train") for _ in range(4)]
    assert in_a_plan == in_a_replay == [False, False, False, True]


def test_a_loop_takes_in_the_workloads_that_are_one_eviction_behind():
    assert [count for count in range(6) if is_part_of_loop(count)] == [3, 4, 5]
