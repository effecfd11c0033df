from collections import Counter

import pytest

from gpulab.components import CATALOG
from gpulab.kube.objects import condition


def test_preempted_jobs_wait_for_quota_while_urgent_ones_run(preemption):
    found = Counter(
        (
            name.partition("-")[0],
            workload.state,
            workload.refusal and workload.refusal.cause,
            workload.is_steady,
        )
        for name, workload in preemption.workloads().items()
    )
    assert found == {
        ("urgent", "running", None, True): 2,
        ("routine", "running", None, True): 2,
        ("routine", "pending", "quota", True): 2,
    }


def test_an_eviction_is_told_in_our_words_then_kueues_and_belongs_to_its_victim(preemption):
    found = [eviction for obj in preemption.objects for eviction in CATALOG.evictions(obj)]
    assert [eviction.reasons for eviction in found] == [
        ("preemption", "Preempted", "InClusterQueue")
    ] * 2
    subjects = {eviction.subject for eviction in found}
    for workload in preemption.workloads().values():
        assert bool(workload.related_uids & subjects) == (workload.state == "pending")


@pytest.mark.parametrize(
    ("name", "reason", "inferred", "words"),
    [
        ("held", "queue-stopped", False, "ClusterQueue held is inactive"),
        ("lost", "no-such-queue", False, "LocalQueue absent doesn't exist"),
        ("twin-2", "quota-in-use", False, "insufficient unused quota for nvidia.com/gpu"),
        ("twin-3", "quota-in-use", True, "identical to job-twin-2-"),
        ("head", "quota-too-small", False, "> maximum capacity"),
        ("behind", "behind-head", True, "in a StrictFIFO queue behind job-head-"),
    ],
)
def test_a_waiting_job_has_its_reason_and_kueues_words(queues, name, reason, inferred, words):
    workload = queues.workloads()[name]
    assert (workload.state, workload.status_kind.name) == ("pending", "Workload")
    assert (workload.refusal.reason, workload.refusal.inferred) == (reason, inferred)
    assert words in workload.refusal.message


def test_a_partly_admitted_job_runs_whole_at_the_size_it_was_admitted_for(partial_admission):
    [workload] = partial_admission.workloads().values()
    assert (workload.state, workload.queue) == ("running", "sweeps")
    assert (workload.size, len(workload.pods), workload.ready) == (5, 5, 5)


def test_a_job_short_of_one_admitted_pod_is_neither_running_nor_pending(partial_admission):
    partial_admission.objects.remove(partial_admission.all("Pod")[0])
    [workload] = partial_admission.workloads().values()
    assert (workload.state, workload.is_steady) == ("partial", False)


def test_admission_alone_is_not_running(partial_admission):
    partial_admission.remove("Pod")
    assert partial_admission.workloads()["sweep"].state == "undecided"


@pytest.mark.parametrize("taking", ["remove", "remove_conditions"])
@pytest.mark.parametrize(
    ("refused", "undecided"),
    [("held", {"held"}), ("twin-2", {"twin-2", "twin-3"}), ("head", {"head", "behind"})],
)
def test_without_kueues_verdict_a_job_and_all_inferred_from_it_are_undecided(
    queues, taking, refused, undecided
):
    getattr(queues, taking)("Workload", f"job-{refused}-")
    found = queues.workloads()
    assert {name for name in found if found[name].state == "undecided"} == undecided
    assert not any(found[name].is_steady for name in undecided)


def test_only_a_strict_queue_holds_back_a_different_job(queues):
    del queues.all("ClusterQueue", "strict")[0]["spec"]["queueingStrategy"]
    found = queues.workloads()
    assert (found["head"].state, found["behind"].state) == ("pending", "undecided")


def test_a_refusal_from_before_a_queue_was_released_no_longer_counts(queues):
    [held], [working] = queues.all("ClusterQueue", "held"), queues.all("ClusterQueue", "open")
    held.update(spec=working["spec"], status=working["status"])
    queues.all("LocalQueue", "held")[0]["status"] = queues.all("LocalQueue", "open")[0]["status"]
    assert queues.workloads()["held"].state == "undecided"


LOST_CYCLE = "Workload no longer fits after processing another workload"


@pytest.mark.parametrize(
    ("said", "strategy", "is_steady"),
    [
        (LOST_CYCLE, "BestEffortFIFO", True),
        (LOST_CYCLE, "StrictFIFO", False),
        ("insufficient unused quota. Pending the preemption of 1", "BestEffortFIFO", False),
    ],
)
def test_a_job_that_lost_a_cycle_is_skipped_once_its_copy_is_refused(
    queues, said, strategy, is_steady
):
    [refused], [skipped] = (queues.all("Workload", f"job-twin-{n}-") for n in (2, 3))
    skipped["metadata"]["creationTimestamp"] = "2000-01-01T00:00:00Z"
    reserved = condition(refused, "QuotaReserved") | {"message": said}
    skipped["status"] = {"conditions": [reserved]}
    queues.all("ClusterQueue", "open")[0]["spec"]["queueingStrategy"] = strategy
    found = queues.workloads()["twin-3"]
    assert (found.state, found.is_steady) == ("pending", is_steady)
    assert found.refusal.message.startswith("identical to job-twin-2-" if is_steady else said)


def test_a_job_that_lost_a_cycle_is_tried_again_if_no_copy_is_refused(queues):
    condition(queues.all("Workload", "job-twin-2-")[0], "QuotaReserved")["message"] = LOST_CYCLE
    found = queues.workloads()
    assert (found["twin-2"].is_steady, found["twin-3"].is_steady) == (False, False)
    assert found["twin-2"].refusal.message == LOST_CYCLE
