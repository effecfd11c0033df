import json

from gpulab.components import CATALOG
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
        return next(
            workload.state for workload in CATALOG.workloads(cluster) if workload.name == "late-0"
        )

    assert late({}) == "undecided"
    assert late({"kai": {"scheduler_name": "runai-scheduler"}}) == "pending"
