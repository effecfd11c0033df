import pytest

from gpulab.components import CATALOG


def cause(recording):
    refusal = recording.workloads()["in-a-rack"].refusal
    return refusal and (refusal.cause, refusal.inferred)


@pytest.fixture
def topology(recorded):
    return recorded("volcano-network-topology")


def test_a_hard_constraint_with_gpus_to_spare_is_topology(topology):
    assert cause(topology) == ("topology", True)


def test_without_its_constraint_the_same_refusal_is_unexplained(topology):
    del topology.all("PodGroup", "in-a-rack")[0]["spec"]["networkTopology"]
    assert cause(topology) == ("unexplained", False)


def test_a_gang_that_fits_a_block_once_others_end_waits_for_capacity(topology):
    topology.all("PodGroup", "in-a-rack")[0]["spec"]["networkTopology"]["highestTierAllowed"] = 2
    busy = {pod["spec"]["nodeName"] for pod in topology.all("Pod", "in-a-block")}
    for node in topology.all("Node", "node-"):
        if node["metadata"]["name"] not in busy:
            topology.objects.remove(node)
    assert cause(topology) == ("capacity", True)


def test_a_gang_that_the_scheduler_has_not_looked_at_is_undecided(topology):
    topology.remove_conditions("Pod", "in-a-rack")
    assert topology.workloads()["in-a-rack"].state == "undecided"
    topology.remove("Pod", "in-a-rack")
    assert topology.workloads()["in-a-rack"].state == "undecided"


def test_reclaim_is_read_from_events(recorded):
    objects = recorded("volcano-queue-capacity").objects
    assert {eviction.reasons[0] for obj in objects for eviction in CATALOG.evictions(obj)} == {
        "reclaim"
    }


def test_a_resource_that_no_node_lists_is_misconfigured(recorded):
    recording = recorded("volcano-network-topology")
    waiting = [name for name, workload in recording.workloads().items() if workload.refusal]
    for node in recording.all("Node"):
        node["status"]["allocatable"].pop("nvidia.com/gpu", None)
    causes = {recording.workloads()[name].refusal.cause for name in waiting}
    assert causes == {"misconfigured"}
