"""Taints, dead nodes and drains, and how each is undone."""

import json

import pytest

from driver import job, read_until, write_scenario
from gpulab.kube.objects import NODE, Ref, name

pytestmark = pytest.mark.thorough
ON_NODE_1 = {"nodeSelector": {"kubernetes.io/hostname": "node-1"}}


def pod(name, **spec):
    metadata = {"name": name, "labels": {"app": name}}
    spec = job(name, gpus=1, **ON_NODE_1, **spec)["spec"]["template"]["spec"]
    return {"apiVersion": "v1", "kind": "Pod", "metadata": metadata, "spec": spec}


def budget(name, app, **spec):
    selector = {"matchExpressions": [{"key": "app", "operator": "In", "values": [app]}]}
    head = {"apiVersion": "policy/v1", "kind": "PodDisruptionBudget", "metadata": {"name": name}}
    return head | {"spec": {"selector": selector, **spec}}


def listed(*items):
    return {"apiVersion": "v1", "kind": "List", "items": items}


def nodes(gpulab):
    found = gpulab.kube.items(NODE)
    return {name(n): (n["metadata"]["labels"], n["spec"], n["status"]) for n in found}


@pytest.fixture(autouse=True)
def nodes_end_as_they_began(gpulab):
    before = nodes(gpulab)
    yield
    assert nodes(gpulab) == before


def test_a_taint_keeps_pods_off_until_it_is_removed_and_a_control_can_vary_it(gpulab, tmp_path):
    body = """
        repair = {"key": "repair", "value": "fan", "effect": lab.vary("effect", "NoSchedule")}
        lab.nodes(taints=[repair, {"key": "old", "effect": "PreferNoSchedule"}])
        jobs = lab.submit("job.yaml")
        lab.expect(jobs, pending=1, because="taint", hold=0)
        assert lab.nodes(count=1, taints=[{"key": "repair", "effect": None}]) == ["node-1"]
        lab.expect(jobs, running=1, hold=0)
        assert lab.kubectl("get", "pods", "-o", "jsonpath={..spec.nodeName}") == "node-1"
        assert lab.kubectl("get", "node/node-1", "-o", "jsonpath={..taints[*].key}") == "old"
    """
    control = 'Control("c", vary={"effect": "PreferNoSchedule"}, instead=dict(running=1))'
    folder = write_scenario(tmp_path, body, f"control={control}", job=job("a"))
    gpulab("run", folder)
    assert "failed as it should" in gpulab("run", folder, "--control")


def test_a_dead_node_loses_its_pods_and_stays_dead_until_it_is_restored(gpulab, tmp_path):
    fragile = job("fragile", gpus=1, **ON_NODE_1)
    fragile["spec"]["backoffLimit"] = 0
    body = """
        ready = "jsonpath={.status.conditions[?(@.type=='Ready')].status}"
        fragile, stays = lab.submit("fragile.yaml"), lab.submit("stays.yaml")
        lab.expect(fragile + stays, running=2, hold=0)
        assert lab.fail() == ["node-1"]
        assert lab.pods(fragile) == []
        assert lab.fail({"gpulab.dev/block": "block-1"}, None) == ["node-2", "node-3", "node-4"]
        lab.expect(fragile, failed=1, finished=1, evicted_because="DeletionByTaintManager", hold=0)
        gang = lab.submit("gang.yaml")
        # Longer than the node controller's period.
        lab.expect(gang, partial=1, pending=0, pods=4, hold=6)
        assert lab.kubectl("get", "node/node-1", "-o", ready) == "Unknown"
        lab.expect(stays, running=1, evicted=0, hold=0)
        assert lab.restore() == ["node-1", "node-2", "node-3", "node-4"]
        assert lab.kubectl("get", "node/node-1", "-o", ready) == "True"
        assert lab.restore() == []
        lab.expect(gang, running=1, partial=0, hold=0)
        lab.fail(count=8)
        lab.fail()
    """
    stays = pod("stays", tolerations=[{"operator": "Exists"}])
    folder = write_scenario(tmp_path, body, fragile=fragile, stays=stays, gang=job("gang", pods=5))
    output = gpulab("run", folder, code=2)
    assert "8 have the labels {}, of which 8 failed already" in output, output


def test_a_drain_says_what_blocks_it_and_can_be_repeated(gpulab, tmp_path):
    pods = listed(*map(pod, ["free", "kept", "twice", "uncounted"]))
    budgets = listed(
        budget("kept", "kept", minAvailable=1),
        budget("one", "twice", minAvailable=0),
        budget("other", "twice", minAvailable=0),
        budget("uncounted", "uncounted", maxUnavailable=0),
    )
    body = """
        lab.apply("budgets.yaml")
        pods = lab.submit("pods.yaml")
        lab.expect(pods, running=4, hold=0)
        drained, space = lab.drain(), lab.namespace
        assert (drained.nodes, drained.evicted) == (("node-1",), (f"{space}/free",)), drained
        assert list(drained.blocked) == [f"{space}/{n}" for n in ("kept", "twice", "uncounted")]
        lab.expect(pods, running=3, evicted=1, hold=0)
        lab.kubectl("delete", "poddisruptionbudgets", "--all")
        assert (len((again := lab.drain()).evicted), again.blocked) == (3, {}), again
        assert lab.restore() == ["node-1"]
        lab.expect(lab.submit("job.yaml"), running=1, hold=0)
    """
    folder = write_scenario(tmp_path, body, pods=pods, budgets=budgets, job=job("a", **ON_NODE_1))
    output = gpulab("run", folder)
    assert "/kept: The disruption budget kept needs 1 healthy pods and has 1" in output
    assert "/twice: This pod has more than one PodDisruptionBudget" in output


def test_a_budget_that_its_controller_cannot_count_blocks_a_drain(gpulab, tmp_path):
    train = job("train", **ON_NODE_1)
    train["spec"]["template"]["metadata"] = {"labels": {"app": "train"}}
    body = """
        lab.expect(lab.submit("job.yaml"), running=1, hold=0)
        lab.apply("budget.yaml")
        assert len(lab.drain().blocked) == 1
    """
    folder = write_scenario(
        tmp_path, body, job=train, budget=budget("a", "train", maxUnavailable=1)
    )
    output = gpulab("run", folder)
    assert (
        "The disruption budget a allows no eviction: " in output and "scale subresource" in output
    )


FAULTS = """
    lab.nodes(taints=[{"key": "repair", "effect": "NoSchedule"}])
    lab.drain(count=2)
    lab.fail({"gpulab.dev/rack": "rack-2"})
    lab.check("the faults are in place", lambda: True, hold=0)
"""


@pytest.mark.parametrize(
    "command", [("up", "kueue"), ("run", "next"), ("clean",)], ids=lambda c: c[0]
)
def test_the_next_command_undoes_the_faults_of_a_killed_run(gpulab, tmp_path, command):
    following = write_scenario(tmp_path / "next", 'lab.check("it runs", lambda: True, hold=0)')
    folder = write_scenario(tmp_path / "killed", FAULTS + "    __import__('time').sleep(600)")
    before = nodes(gpulab)
    with gpulab.started("run", folder) as run:
        read_until(run, "the faults are in place")
        run.kill()
    assert nodes(gpulab) != before
    gpulab(*(following if word == "next" else word for word in command))
    assert nodes(gpulab) == before
    if command[0] == "up":  # it leaves the run's other objects
        gpulab("clean")


def test_a_kept_run_keeps_its_faults_until_it_is_cleaned(gpulab, tmp_path):
    gpulab("run", write_scenario(tmp_path / "kept", FAULTS), "--keep")
    refused = gpulab("run", write_scenario(tmp_path / "next", "assert True"), code=3)
    assert "the kept run of kept edited nodes, so run `gpulab clean kept`" in refused
    gpulab("clean", "kept")


def test_the_node_edits_of_stored_journals_are_undone(gpulab):
    """The first entry has only what release 0.1.0 wrote."""
    labelled = {"node": "node-1", "labels": {"a": None}, "status": {"conditions": []}}
    drained = labelled | {"taints": {"b": []}, "unschedulable": None, "fault": "drained"}
    for node in ("node-1", "node-2"):
        gpulab.kube.patch(Ref(NODE, node), {"metadata": {"labels": {"a": "yes"}}})
    spec = {"unschedulable": True, "taints": [{"key": "b", "effect": "NoSchedule"}]}
    gpulab.kube.patch(Ref(NODE, "node-2"), {"spec": spec})
    edits = [labelled, drained | {"node": "node-2"}, labelled | {"node": "gone"}]
    journal = {"version": 1, "scenario": "old", "components": [], "kept": True, "objects": []}
    (runs := gpulab.folder / "runs").mkdir(exist_ok=True)
    (runs / "old-0000.json").write_text(json.dumps(journal | {"node_edits": edits}))
    assert "Cleaned up after old" in gpulab("clean")
