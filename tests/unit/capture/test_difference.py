"""Who changed between two moments, why, and with whom it ties."""

from gpulab.kube.objects import POD, Ref
from gpulab.observe.snapshot import Snapshot
from gpulab.plan.difference import Actions, workload_changes

_UNSCHEDULABLE = {
    "type": "PodScheduled",
    "status": "False",
    "reason": "Unschedulable",
    "message": "0/2 nodes are available: 2 Insufficient nvidia.com/gpu.",
}


def named(api_version, kind, name, owner=None, second=0):
    metadata = {"name": name, "namespace": "a", "uid": f"uid-{name}"}
    metadata["creationTimestamp"] = f"2026-01-01T00:00:0{second}Z"
    if owner:
        metadata["ownerReferences"] = [
            owner["metadata"] | {"apiVersion": "apps/v1", "kind": owner["kind"]}
        ]
    return {"apiVersion": api_version, "kind": kind, "metadata": metadata}


def pod(name, node=None, owner=None, second=0):
    spec = {"schedulerName": "default-scheduler", "containers": [{"name": "work"}]}
    status = {"phase": "Running"} if node else {"phase": "Pending", "conditions": [_UNSCHEDULABLE]}
    spec |= {"nodeName": node} if node else {}
    return named("v1", "Pod", name, owner, second) | {"spec": spec, "status": status}


def changes(before, after, deleted=(), drained=(), evicted=()):
    def evictions(uids):
        return ["preemption"] * any(f"uid-{name}" in uids for name in evicted)

    done = Actions(deleted, drained, (), evictions)
    found = workload_changes(Snapshot.of(before), Snapshot.of(after), done)
    return {change.workload.name: change for change in found if not change.is_only_doubted}


def names(workloads):
    return [workload.name for workload in workloads]


def test_the_same_cluster_has_no_changes():
    assert changes(*[[pod("runs", "n1"), pod("waits")]] * 2) == {}


def test_of_those_that_wait_only_one_of_the_same_second_ties():
    rest = [pod("twin"), pod("later", second=1)]
    before, after = [pod("old", "n1"), pod("next"), *rest], [pod("next", "n1"), *rest]
    found = changes(before, after, deleted={Ref(POD, "old", "a")})
    assert found.keys() == {"old", "next"}
    assert (found["old"].stopped, found["old"].cause, found["old"].after) == (
        True,
        "deletion",
        None,
    )
    assert (found["next"].stopped, names(found["next"].tied_with)) == (False, ["twin"])


def test_a_victim_was_stopped_for_whoever_started_on_its_node():
    spared = [pod("twin", "n2"), pod("older", "n2", second=1)]
    after = [pod("urgent", "n1", second=2), pod("elsewhere", "n3", second=3), *spared]
    victim = changes([pod("victim", "n1"), *spared], after, evicted=["victim"])["victim"]
    assert (victim.cause, names(victim.by)) == ("preemption", ["urgent"])
    assert names(victim.tied_with) == ["twin"]


def test_a_replica_that_a_drain_moves_is_one_workload_and_no_tie():
    serve = named("apps/v1", "Deployment", "serve") | {"spec": {"replicas": 2}}
    kept = pod("serve-b", "n2", serve)
    before = [serve, pod("serve-a", "n1", serve), kept]
    (moved,) = changes(before, [serve, pod("serve-c", "n2", serve), kept], drained=["n1"]).values()
    assert (moved.workload.name, moved.before, moved.after) == ("serve-a", "running", "running")
    assert (moved.stopped, moved.cause, moved.tied_with) == (True, "drain", ())


def test_pods_that_the_change_made_race_for_the_nodes():
    waiting = pod("waiting")
    urgent = pod("urgent", second=5)
    urgent["spec"]["priority"] = 100
    after = [pod("won", "n1", second=3), pod("lost", second=4), waiting, urgent]
    found = changes([waiting], after)
    assert names(found["won"].tied_with) == ["lost", "waiting"]
    assert found["urgent"].tied_with == ()


def test_further_replicas_have_the_same_names_in_every_try():
    serve = named("apps/v1", "Deployment", "serve") | {"spec": {"replicas": 3}}
    owner = named("apps/v1", "ReplicaSet", "serve-1", serve) | {"spec": {}}
    before = [serve | {"spec": {"replicas": 1}}, owner, pod("serve-b", "n1", owner)]
    after = [serve, *before[1:], pod("serve-q", None, owner), pod("serve-x", "n2", owner)]
    found = changes(before, after)
    assert {name: change.after for name, change in found.items()} == {
        "serve-new-1": "running",
        "serve-new-2": "pending",
    }
