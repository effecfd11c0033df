import pytest


@pytest.mark.parametrize(
    ("name", "state", "pods", "refusal"),
    [
        ("done", "finished", 0, None),
        ("wide", "running", 5, None),
        ("gang", "partial", 3, ("default-scheduler", "capacity")),
        ("late", "pending", 0, ("default-scheduler", "capacity")),
        ("nowhere", "pending", 0, ("default-scheduler", "topology")),
        ("limited", "pending", 0, ("ResourceQuota", "quota")),
    ],
)
def test_each_job_has_its_state_and_cause(unqueued, name, state, pods, refusal):
    workload = unqueued.workloads()[name]
    assert (workload.state, len(workload.pods), workload.is_steady) == (state, pods, True)
    assert (workload.refusal and (workload.refusal.scheduler, workload.refusal.cause)) == refusal


def test_a_refusal_ends_where_the_scheduler_turns_to_preemption(unqueued):
    message = unqueued.workloads()["late"].refusal.message
    assert message.endswith("8 Insufficient nvidia.com/gpu.")


def test_a_pod_that_the_scheduler_has_not_looked_at_is_undecided(unqueued):
    unqueued.remove_conditions("Pod", "late-")
    assert unqueued.workloads()["late"].state == "undecided"


def test_a_job_with_no_pod_and_no_word_of_why_is_undecided(unqueued):
    unqueued.remove("Event", "limited.")
    assert unqueued.workloads()["limited"].state == "undecided"


@pytest.mark.parametrize(("starting", "state"), [(3, "undecided"), (1, "partial")])
def test_a_refused_gang_with_a_pod_still_starting_is_not_steady(unqueued, starting, state):
    bound = [pod for pod in unqueued.all("Pod", "gang-") if "nodeName" in pod["spec"]]
    for pod in bound[:starting]:
        pod["status"]["phase"] = "Pending"
    gang = unqueued.workloads()["gang"]
    assert (gang.state, gang.is_steady) == (state, False)
