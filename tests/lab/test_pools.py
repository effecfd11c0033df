"""Labs whose nodes differ, and going from one shape to another."""

import json
from dataclasses import asdict, replace

import pytest

from driver import Driver, job, write_scenario
from gpulab.hardware.fake_node import MACHINE, FakeNode, Taint, taints_of
from gpulab.hardware.labels import GPU, POOL, PRODUCT
from gpulab.hardware.pools import Pool, PoolShape
from gpulab.kube.objects import NODE, POD, Ref, labels
from gpulab.targets.kind import workers

pytestmark = pytest.mark.thorough

H100 = {"nodeSelector": {POOL: "h100"}}
TOLERATING = {"tolerations": [{"key": GPU, "operator": "Exists"}]}


@pytest.fixture(scope="module")
def lab(tmp_path_factory):
    """A lab with no component, which starts in seconds."""
    home = tmp_path_factory.mktemp("pools")
    (home / "bare.py").write_text('lab = [("@local", {"target": "local"})]')
    driver = Driver(home, options=["-i", str(home / "bare.py")])
    try:
        yield driver
    finally:
        driver("down")


def node(lab, key):
    return lab.kube.get(Ref(NODE, key))


def shape_file(folder, *pools):
    (folder / "mine.yaml").write_text(json.dumps({"version": 2, "pools": pools}))
    return folder / "mine.yaml"


def test_a_scenario_gets_its_pools_and_the_lab_gets_its_own_nodes_back(lab, tmp_path):
    lab("up")
    body = """
        lab.expect(lab.submit("plain.yaml"), pending=1)
        lab.expect(lab.submit("tolerant.yaml"), running=1)
    """
    jobs = {
        "plain": job("plain", **H100),
        "tolerant": job("tolerant", pods=4, **H100, **TOLERATING),
    }
    assert "PASSED" in lab("run", write_scenario(tmp_path / "s", body, 'shape="mixed"', **jobs))
    assert [row["name"] for row in lab.status()["nodes"]] == [f"node-{n}" for n in range(1, 9)]


def test_free_gpus_behind_a_taint_are_no_room_for_a_scenario(lab, tmp_path):
    lab("up", "--shape", "mixed")
    rows = {row["name"]: row for row in lab.status()["nodes"]}
    assert {key: rows["h100-1"][key] for key in ("pool", "product", "ready", "taints")} == {
        "pool": "h100",
        "product": "NVIDIA-H100-80GB-HBM3",
        "ready": True,
        "taints": [{"key": GPU, "value": "present", "effect": "NoSchedule"}],
    }
    body = 'lab.expect(lab.submit("all.yaml"), running=1)'
    first, second = (
        write_scenario(tmp_path / s, body, "gpus=32", all=job("all", pods=4)) for s in "ab"
    )
    assert "PASSED" in lab("run", first, "--keep")
    assert "this needs 32 free GPUs, and the lab has 0" in lab("run", second, code=3)
    lab("clean")


def test_a_new_shape_takes_away_what_the_last_gave_and_nothing_else(lab, tmp_path):
    pool = {"name": "node", "nodes": 2, "gpus": 2, "product": "G2", "memory": "1024Mi"}
    extras = {"labels": {"team": "a"}, "taints": ["own=a:NoSchedule"], "resources": {"rdma/ib": 1}}
    lab("up", "--shape", "single")
    users = {"key": "users", "effect": "PreferNoSchedule"}
    edit = {"metadata": {"labels": {"users": "yes"}}, "spec": {"taints": [users]}}
    before = lab.kube.patch(Ref(NODE, "node-1"), edit)

    lab("up", "--shape", shape_file(tmp_path, pool | extras))
    found = node(lab, "node-1")
    assert found["status"]["allocatable"] == MACHINE | {"memory": "1Gi", GPU: "2", "rdma/ib": "1"}
    assert list(map(str, taints_of(found))) == ["users:PreferNoSchedule", "own=a:NoSchedule"]
    assert labels(found)[PRODUCT] == "G2" and "nvidia.com/gpu.family" not in labels(found)
    assert "No changes" in lab("up", "--shape", tmp_path / "mine.yaml")

    spec = job("any", gpus=1, nodeName="node-2")["spec"]["template"]["spec"]
    metadata = {"name": "stranded", "namespace": "default"}
    lab.kube.create({"apiVersion": "v1", "kind": "Pod", "metadata": metadata, "spec": spec})
    lab("up", "--shape", "single")
    after = node(lab, "node-1")
    assert (labels(after), after["spec"]) == (labels(before), before["spec"])
    assert after["status"]["capacity"] == before["status"]["capacity"]
    assert node(lab, "node-2") is None and lab.kube.items(POD, "default") == []
    lab.kube.delete(Ref(NODE, "node-1"))


def test_listed_nodes_stay_cordoned_dead_and_under_pressure(lab, tmp_path):
    def system(key):
        return Taint(key=f"node.kubernetes.io/{key}", effect="NoSchedule")

    amounts = {"cpu": "7910m", "memory": "31Gi", "pods": "58", GPU: "1"}
    listed = [
        FakeNode("a.example.com", {"zone": "a"}, amounts, [system("unschedulable")], cordoned=True),
        FakeNode(".".join("b" * 40), {}, amounts, [system("disk-pressure")]),
        FakeNode("c", {}, amounts, [system("unreachable")], ready=False),
    ]
    lab("up")
    state = json.loads((lab.folder / "lab.json").read_text())
    state["version"], state["choices"]["shape"] = 3, asdict(PoolShape("copy", listed=listed))
    (lab.folder / "lab.json").write_text(json.dumps(state))
    nothing = write_scenario(
        tmp_path / "s", 'lab.expect(lab.submit("j.yaml"), pending=1)', "gpus=0", j=job("j")
    )
    assert "Make 3 workers" in lab("run", nothing)
    assert "Make 3 workers" not in lab("run", nothing)
    for wanted in listed:
        found = FakeNode.of(node(lab, wanted.name))
        assert found.labels.items() >= wanted.labels.items() and {*found.taints} >= {*wanted.taints}
        assert replace(found, labels=wanted.labels, taints=wanted.taints) == wanted


def test_kind_leaves_a_workers_own_size_alone(lab):
    lab("up", "--shape", "single")
    ref, size = Ref(NODE, "node-1"), {"cpu": "2", "memory": "4Gi"}
    lab.kube.patch(ref, {"status": {"capacity": size, "allocatable": size}}, "status")
    taints = (Taint(key="own", effect="NoSchedule"),)
    (wanted,) = Pool("node", 1, gpus=2, taints=taints, resources={"rdma/ib": 1}).fake_nodes()
    assert not workers.is_up_to_date(node(lab, "node-1"), wanted)
    workers.write(lab.kube, wanted)
    found = node(lab, "node-1")
    assert workers.is_up_to_date(found, wanted) and taints_of(found) == taints
    assert found["status"]["allocatable"] == MACHINE | size | {GPU: "2", "rdma/ib": "1"}
