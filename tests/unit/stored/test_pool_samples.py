"""The formats that hold pools. Never edit a sample: a new format gets a new one."""

import json
from pathlib import Path

import pytest

from gpulab.documents.stored import Damaged
from gpulab.hardware.fake_node import FakeNode, Taint
from gpulab.hardware.pools import Pool, PoolShape
from gpulab.hardware.shape import load_shape
from gpulab.spec.state import read_lab_state, write_lab_state
from gpulab.targets.fake_nodes import amounts_patch, node_patch

HERE = Path(__file__).parent
STATE_PATH = "home/labs/local/lab.json"
H100 = Pool(
    "h100",
    nodes=5,
    gpus=8,
    product="NVIDIA-H100-80GB-HBM3",
    gpu_memory="80Gi",
    cpu=224,
    memory="2Ti",
    nodes_per_rack=2,
    racks_per_block=2,
    labels={"team": "research"},
    taints=[Taint(key="nvidia.com/gpu", value="present", effect="NoSchedule")],
    resources={"rdma/ib": 8},
)
POOLS = H100, Pool("cpu", nodes=2, cpu=63.5, memory="256Gi")
LISTED = FakeNode(
    "ip-10-0-0-7.ec2.internal",
    {"zone": "a"},
    {"cpu": "7910m", "pods": "58", "nvidia.com/gpu": "1"},
    [Taint(key="repair", effect="NoExecute")],
    cordoned=True,
    ready=False,
)


def test_a_version_2_shape_opens_whole():
    assert load_shape(str(HERE / "shape-v2.yaml")) == PoolShape("any", POOLS)


def test_a_version_3_lab_state_opens_whole(write):
    write(STATE_PATH, (HERE / "lab-v3.json").read_text())
    assert read_lab_state("local").choices.shape == PoolShape("mine", POOLS, [LISTED])


def test_a_node_record_says_what_another_shape_takes_away():
    node = json.loads((HERE / "node-v1.json").read_text())
    record = json.loads(node["metadata"]["annotations"]["gpulab.dev/applied"])
    node["metadata"]["labels"]["added-by"] = "a-user"
    bare = FakeNode("h100-1", {}, {})
    patch = node_patch(node, bare, {})
    assert patch["metadata"]["labels"] == dict.fromkeys(record["labels"])
    assert patch["spec"] == {"taints": []}
    assert amounts_patch(node, bare)["capacity"] == dict.fromkeys(record["resources"])


@pytest.mark.parametrize("version", [1, 2, 3])
def test_a_lab_state_of_any_version_is_written_back_whole_as_version_3(write, version):
    file = write(STATE_PATH, (HERE / f"lab-v{version}.json").read_text())
    sample, state = json.loads(file.read_text()), read_lab_state("local")
    write_lab_state("local", state)
    choices = {"programs": {}, "charts": {}} | sample["choices"]
    assert json.loads(file.read_text()) == sample | {"version": 3, "choices": choices}
    assert read_lab_state("local") == state


@pytest.mark.parametrize(
    ("version", "old", "new"), [(3, '"nodes": 5', '"nodes": -5'), (1, '"blocks": 2,', "")]
)
def test_a_stored_shape_that_cannot_be_is_damage(write, version, old, new):
    write(STATE_PATH, (HERE / f"lab-v{version}.json").read_text().replace(old, new))
    with pytest.raises(Damaged):
        read_lab_state("local")
