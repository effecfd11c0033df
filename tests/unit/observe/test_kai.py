import json

from gpulab.observe.snapshot import Snapshot
from gpulab.observe.workloads import evictions, workloads


def test_a_limit_is_quota_and_its_evictions_are_preemptions(recorded):
    recording = recorded("kai-priority-preemption")
    waiting = [each.refusal for each in recording.workloads().values() if each.state == "pending"]
    assert [(each.cause, each.inferred) for each in waiting] == [("quota", False)] * 2
    found = [eviction.reasons for obj in recording.objects for eviction in evictions(obj)]
    assert found == [("preemption", "preempt")] * 2


def test_each_group_of_a_leader_worker_set_is_one_workload(recorded):
    found = recorded("kai-lws-topology").workloads()
    assert {name: (each.state, len(each.pods)) for name, each in found.items()} == {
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
    cluster = Snapshot.of(json.loads(text.replace('"kai-scheduler"', '"runai-scheduler"')))

    def late():
        return next(each.state for each in workloads(cluster) if each.name == "late-0")

    assert late() == "undecided"
    cluster.settings = {"kai": {"scheduler_name": "runai-scheduler"}}
    assert late() == "pending"
