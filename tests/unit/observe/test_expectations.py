"""What `expect` makes of recorded clusters."""

from dataclasses import replace

import pytest

from gpulab.hardware.shape import LEVELS
from gpulab.observe.explanation import Explanation
from gpulab.observe.reasons import Reason
from gpulab.runner.groups import GroupState
from gpulab.scenario.expectation import Expectation


def seen(recording, prefix, evictions=None):
    group = [
        workload for name, workload in recording.workloads().items() if name.startswith(prefix)
    ]
    return GroupState(group, evictions or {}, recording.snapshot(), LEVELS)


@pytest.mark.parametrize(
    ("arguments", "holds"),
    [
        ({"running": 2, "pending": 2, "because": "quota", "pods": 2, "ready": 2}, True),
        ({"running": 1}, False),
        ({"running": 3}, False),
        ({"pending": 2, "because": "capacity"}, False),
        ({"within": "node"}, True),
        ({"evicted": 1, "evicted_because": "preemption"}, True),
        ({"evicted_because": "InClusterQueue"}, True),
        ({"evicted_because": "reclaim"}, False),
        ({"evicted": 0}, False),
    ],
)
def test_counts_and_causes_are_exact(preemption, arguments, holds):
    group = seen(preemption, "routine", {"routine-1": ["preemption", "InClusterQueue"]})
    assert Expectation(**arguments).holds(group) == holds


@pytest.mark.parametrize("word", [{"because": "quota"}, {"evicted_because": "preemption"}])
def test_a_cause_needs_a_workload_that_it_is_true_of(preemption, word):
    assert not Expectation(**word).holds(seen(preemption, "urgent"))


def test_a_reason_must_be_true_of_every_eviction(preemption):
    group = seen(preemption, "routine", {"routine-1": ["preemption"], "routine-4": ["reclaim"]})
    assert not Expectation(evicted_because="preemption").holds(group)


@pytest.mark.parametrize(("name", "holds"), [("routine-2", True), ("routine-1", False)])
def test_within_needs_a_workload_that_runs(preemption, name, holds):
    assert Expectation(within="rack").holds(seen(preemption, name)) is holds


def test_an_unlabelled_node_is_within_no_rack(preemption):
    for node in preemption.all("Node"):
        node["metadata"]["labels"].pop(LEVELS["rack"], None)
    assert not Expectation(within="rack").holds(seen(preemption, "routine-2"))


def test_a_cause_must_be_true_of_every_pending_workload(queues):
    wanted, group = Expectation(because="quota"), seen(queues, "he")
    assert not wanted.holds(group)
    assert (
        wanted.observed(group)
        == "0 running, 2 pending (held: queue-stopped, quota: quota-too-small)"
    )


@pytest.mark.parametrize(
    ("because", "holds"),
    [("quota", True), ("quota-in-use", True), ("quota-too-small", False), ("unexplained", False)],
)
def test_a_cause_is_a_family_or_a_reason(preemption, because, holds):
    group = seen(preemption, "routine-1")
    (waiting,) = group.workloads
    refusal = replace(waiting.refusal, why=Explanation(Reason.QUOTA_IN_USE))
    group = replace(group, workloads=[replace(waiting, refusal=refusal)])
    wanted = Expectation(because=because)
    assert wanted.holds(group) is holds
    assert wanted.observed(group) == "0 running, 1 pending (quota: quota-in-use)"


def test_a_cause_covers_partial_workloads_only_where_they_are_expected(unqueued):
    group = seen(unqueued, "gang")
    cause = group.workloads[0].refusal.cause
    assert Expectation(partial=1, because=cause).holds(group)
    assert not Expectation(partial=1, because="held").holds(group)
    assert not Expectation(partial=0).holds(group)
    assert not Expectation(because=cause).holds(group)


def test_an_undecided_workload_satisfies_nothing_not_even_zero(queues):
    queues.remove("Workload", "job-held-")
    wanted, group = Expectation(running=0), seen(queues, "held")
    assert not wanted.holds(group)
    assert wanted.observed(group) == "0 running, 1 undecided"
    said = "0 of 1 pods run, and no scheduler has refused it: queue held has not evaluated it yet"
    assert wanted.details(group) == [("held", said)]


def test_part_of_a_gang_counts_as_neither_running_nor_pending(unqueued):
    wanted, group = Expectation(running=0, pending=0, pods=3), seen(unqueued, "gang")
    assert wanted.holds(group)
    assert wanted.observed(group) == "0 running, 0 pending, 1 partly running, 3 pods Running"


def test_a_spread_workload_is_told_with_where_it_runs(partial_admission):
    wanted, group = Expectation(running=1, within="block"), seen(partial_admission, "sweep")
    assert not wanted.holds(group)
    assert wanted.observed(group) == "1 running (1 not within one block)"
    assert wanted.details(group) == [("sweep", "runs in block-1, block-2")]


def test_details_give_the_schedulers_words_and_mark_what_is_inferred(queues):
    details = dict(Expectation(running=3).details(seen(queues, "twin")))
    assert list(details) == ["twin-2", "twin-3"]
    assert details["twin-2"].startswith("kueue: ")
    assert details["twin-2"].endswith("8 more needed")
    assert details["twin-3"].endswith("8 more needed (inferred)")


def test_details_give_the_reasons_of_evictions_only_where_they_are_expected(preemption):
    group = seen(preemption, "routine", {"routine-1": ["preemption", "InClusterQueue"]})
    said = "was evicted for: preemption, InClusterQueue"
    assert ("routine-1", said) in Expectation(evicted_because="reclaim").details(group)
    assert said not in dict(Expectation(running=4).details(group)).values()


def test_a_level_does_not_hide_why_a_workload_waits(queues):
    group = seen(queues, "twin")
    plain = Expectation(running=3).details(group)
    assert Expectation(running=3, within="node").details(group) == plain
