import pytest


def states(recording):
    return {
        name: (workload.state, len(workload.pods), workload.size)
        for name, workload in recording.workloads().items()
    }


def test_each_pod_gang_is_one_workload_whatever_its_phase(recorded):
    recording = recorded("grove-podcliques")
    assert {gang["status"]["phase"] for gang in recording.all("PodGang")} == {"Pending"}
    assert states(recording) == {"chat-0": ("running", 4, 4), "chat-0-model-0": ("running", 3, 3)}
    assert {workload.root.name for workload in recording.workloads().values()} == {"chat"}


def test_a_pod_that_is_missing_counts_against_its_gang(recorded):
    recording = recorded("grove-podcliques")
    recording.remove("Pod", "chat-0-model-1-decode")
    found = recording.workloads()["chat-0-model-0"]
    assert (found.state, found.size, found.is_steady) == ("partial", 3, False)


@pytest.mark.parametrize("prefix", ["chat-0-frontend", "chat-0-model-1"])
def test_a_set_is_undecided_until_it_has_all_its_cliques(recorded, prefix):
    recording = recorded("grove-podcliques")
    recording.remove("PodClique", prefix)
    recording.remove("Pod", prefix)
    assert recording.workloads()["chat"].state == "undecided"


def test_a_set_that_grove_has_not_read_is_undecided(recorded):
    recording = recorded("grove-podcliques")
    for kind in ("Pod", "PodClique", "PodCliqueScalingGroup", "PodGang", "Event"):
        recording.remove(kind)
    assert states(recording) == {"chat": ("undecided", 0, 5)}


def test_a_scaling_group_counts_as_it_was_scaled(recorded):
    recording = recorded("grove-podcliques")
    recording.all("PodCliqueScalingGroup")[0]["spec"]["replicas"] = 1
    recording.remove("PodClique", "chat-0-model-1")
    recording.remove("Pod", "chat-0-model-1")
    assert states(recording) == {"chat-0": ("running", 4, 4)}


def test_a_scaled_gang_is_held_by_a_base_that_was_refused(recorded):
    found = recorded("grove-waits").workloads()
    base, scaled = found["wide-0"], found["wide-0-model-0"]
    assert (base.state, base.refusal.cause) == ("partial", "capacity")
    assert (scaled.state, scaled.refusal.cause, scaled.refusal.inferred) == (
        "pending",
        "held",
        True,
    )
    assert "wide-0 " in scaled.refusal.message
    assert scaled.status_kind.name == "PodGang"


def test_a_gate_alone_is_no_refusal(recorded):
    recording = recorded("grove-waits")
    recording.remove_conditions("Pod", "wide-0-model-0-worker")
    scaled = recording.workloads()["wide-0-model-0"]
    assert scaled.state == "undecided"
    assert "grove.io/podgang-pending-creation" in scaled.note


def test_a_refusal_above_a_cliques_minimum_holds_nothing(recorded):
    recording = recorded("grove-waits")
    recording.all("PodClique", "wide-0-model-0-worker")[0]["spec"]["replicas"] = 2
    assert recording.workloads()["wide-0-model-0"].state == "undecided"


def test_a_resource_quota_is_read_from_the_cliques_events(recorded):
    recording = recorded("grove-waits")
    limited = ("limited-0", "limited-0-model-0")
    assert [recording.workloads()[name].refusal.cause for name in limited] == ["quota"] * 2
    recording.remove("Event", "limited-0-model-1-worker")
    assert [recording.workloads()[name].refusal.cause for name in limited] == ["quota", "held"]
    recording.remove("Event")
    assert [recording.workloads()[name].state for name in limited] == ["undecided"] * 2


def test_under_kai_a_gang_has_kais_queue_and_cause(recorded):
    recording = recorded("grove-kai")
    assert states(recording) == {
        "chat-0": ("running", 6, 6),
        "search-0": ("pending", 0, 6),
        "embed-0": ("pending", 0, 4),
    }
    found = recording.workloads()
    assert {each.queue for each in found.values()} == {"inference"}
    assert found["search-0"].refusal.cause == "capacity"
    assert found["embed-0"].refusal.cause == "topology"
