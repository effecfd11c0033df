import json

import pytest

from gpulab.components import CATALOG
from gpulab.components.kai import status
from gpulab.observe.snapshot import Snapshot


def test_a_limit_is_quota_and_its_evictions_are_preemptions(recorded):
    recording = recorded("kai-priority-preemption")
    waiting = [
        workload.refusal
        for workload in recording.workloads().values()
        if workload.state == "pending"
    ]
    assert [(refusal.cause, refusal.inferred) for refusal in waiting] == [("quota", False)] * 2
    found = [eviction.reasons for obj in recording.objects for eviction in CATALOG.evictions(obj)]
    assert found == [("preemption", "preempt")] * 2


def test_each_group_of_a_leader_worker_set_is_one_workload(recorded):
    found = recorded("kai-lws-topology").workloads()
    assert {name: (workload.state, len(workload.pods)) for name, workload in found.items()} == {
        "pair-0": ("running", 2),
        "trio-0": ("running", 3),
        "late-0": ("pending", 0),
    }
    assert found["late-0"].refusal.cause == "topology"


def test_a_groups_old_entry_does_not_make_new_pods_pending(recorded):
    recording = recorded("kai-lws-topology")
    recording.remove_conditions("Pod", "late")
    assert recording.workloads()["late-0"].state == "undecided"


def test_the_schedulers_name_is_a_setting(recorded):
    text = json.dumps(recorded("kai-lws-topology").objects)
    objects = Snapshot.of(json.loads(text.replace('"kai-scheduler"', '"runai-scheduler"')))

    def late(settings):
        cluster = Snapshot({kind: objects.all(kind) for kind in CATALOG.watched}, settings)
        late = next(each for each in CATALOG.workloads(cluster) if each.name == "late-0")
        return late.state, late.refusal.scheduler, late.queue is not None, late.refusal.outlook

    assert late({}) == ("pending", "runai-scheduler", False, "unknown")
    named = {"kai": {"scheduler_name": "runai-scheduler"}}
    assert late(named) == ("pending", "kai", True, "waiting-its-turn")


@pytest.mark.parametrize("sees_nodes", [True, False])
def test_a_node_that_is_not_ready_for_fractions_is_the_reason(recorded, sees_nodes):
    """KAI 0.18 has no recording, so its words are put into one of v0.16."""
    said = (
        "no nodes with enough resources were found: 1 node is not ready for fractional GPU "
        "scheduling. Condition gpu-fractioning.nvidia.com/Ready is Unknown."
    )
    recording = recorded("kai-priority-preemption")
    for group in recording.all("PodGroup"):
        if group["status"].get("schedulingConditions"):
            group["status"]["schedulingConditions"] = [{"message": said}]
    for pod in recording.all("Pod"):
        if "nodeName" not in pod["spec"]:
            pod["metadata"]["annotations"]["gpu-fraction"] = "0.5"
            pod["spec"]["containers"][0]["resources"] = {}
    if not sees_nodes:
        recording.remove("Node")
    refusals = [each.refusal for each in recording.workloads().values() if each.state == "pending"]
    assert [(each.reason, each.outlook, each.inferred) for each in refusals] == [
        ("fractions", "unknown", False)
    ] * 2
    assert ("no agent has reported" in refusals[0].why.fix) == sees_nodes


def test_dra_devices_count_against_a_queues_gpus(recorded):
    recording = recorded("kai-priority-preemption")
    (queue,) = recording.all("Queue", "product")
    (holder,) = recording.all("PodGroup", "pg-train-1")
    queue["status"]["allocated"] = {"nvidia.com/gpu": "24", "gpu.nvidia.com": "8", "nic.io": "2"}
    holder["status"]["resourcesStatus"]["allocated"] = {"gpu.nvidia.com": "8"}
    refusal = recording.workloads()["train-3"].refusal
    assert (refusal.reason, refusal.outlook) == ("quota-in-use", "waiting-its-turn")
    assert [each.used for each in status.queues(recording.snapshot())] == [32]
