"""Version 2 shapes and lists of nodes: what they make, and what they refuse."""

import pytest

from gpulab.hardware.fake_node import MACHINE, FakeNode, Taint
from gpulab.hardware.labels import GPU, LEVELS, POOL, PRODUCT
from gpulab.hardware.pools import Pool, PoolShape
from gpulab.hardware.shape import load_shape
from gpulab.support.errors import InputError

SHAPE = """\
version: 2
pools:
  - name: big
    nodes: 5
    gpus: 4
    product: NVIDIA-A100-SXM4-40GB
    cpu: 96
    memory: 1Ti
    nodes_per_rack: 2
    racks_per_block: 2
    labels: {team: research}
    taints:
      - {key: gpu, value: present, effect: NoSchedule}
    resources: {rdma/ib: 8}
  - {name: cpu, nodes: 2}
"""
NODES = """\
sn,cpu_milli,memory_mib,gpu,model
n-7,64000,262144,2,P100
n-3,96500,1024,8,Tesla-T4
n-9,8000,4096,0,
n-1,16000,4096,1,P100
"""


@pytest.fixture
def load(write):
    return lambda text, name="mine.yaml": load_shape(str(write(name, text)))


def test_each_pool_starts_a_block_and_racks_are_numbered_across_the_lab(load):
    shape = load(SHAPE)
    places = [
        (node.name, node.labels[LEVELS["block"]][-1], node.labels[LEVELS["rack"]][-1])
        for node in shape.fake_nodes()
    ]
    assert list(map(" ".join, places)) == [
        *("big-1 1 1", "big-2 1 1", "big-3 1 2", "big-4 1 2", "big-5 2 3"),
        *("cpu-1 3 4", "cpu-2 3 4"),
    ]
    assert (shape.nodes, shape.gpus, str(shape)) == (7, 20, "5 big nodes x 4 GPUs, 2 cpu nodes")


def test_a_node_has_all_that_its_pool_says(load):
    big, *_, cpu = load(SHAPE).fake_nodes()
    assert big.allocatable == MACHINE | {"cpu": "96", "memory": "1Ti", GPU: "4", "rdma/ib": "8"}
    assert big.taints == (Taint(key="gpu", value="present", effect="NoSchedule"),)
    assert big.labels.items() >= {
        (POOL, "big"),
        ("team", "research"),
        (PRODUCT, "NVIDIA-A100-SXM4-40GB"),
        ("nvidia.com/gpu.count", "4"),
        ("nvidia.com/gpu.memory", "40960"),
        ("nvidia.com/gpu.family", "ampere"),
    }
    assert (cpu.allocatable, cpu.taints) == (MACHINE, ())
    assert not any(key.startswith("nvidia.com/") for key in cpu.labels)


def test_nothing_is_made_up_about_an_unknown_product():
    def labels(**fields):
        return next(Pool("a", 1, gpus=1, product="G2", **fields).fake_nodes()).labels

    assert not {"nvidia.com/gpu.memory", "nvidia.com/gpu.family"} & labels().keys()
    assert labels(gpu_memory="24Gi")["nvidia.com/gpu.memory"] == "24576"


def test_a_pool_of_mig_slices_has_a_product_and_no_whole_gpu():
    node = next(
        Pool("a", 1, product="NVIDIA-H200", resources={"nvidia.com/mig-1g.18gb": 7}).fake_nodes()
    )
    assert (node.gpus, node.labels[PRODUCT]) == (0, "NVIDIA-H200")


def test_the_mixed_shape_has_its_documented_size():
    assert str(load_shape("mixed")) == "4 h100 nodes x 8 GPUs, 4 a100 nodes x 8 GPUs, 2 cpu nodes"


@pytest.mark.parametrize(
    ("old", "new"),
    [
        ("version: 2\n", ""),
        ("gpus:", "GPUs:"),
        ("1Ti", "1 TiB"),
        ("1Ti", "1ti"),
        ("NoSchedule", "noschedule"),
        ("{key: gpu, value: present, effect: NoSchedule}", "gpu=present:NoSchedule"),
        ("NVIDIA-A100-SXM4", "NVIDIA A100-SXM4"),
        ("nodes: 2}", "nodes: 2, gpus: 0, labels: null, taints: []}"),
    ],
)
def test_another_spelling_is_the_same_shape(load, old, new):
    assert old in SHAPE and load(SHAPE.replace(old, new)) == load(SHAPE)


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        ("version: 2", "version: 1", ":1: pools need `version: 2`"),
        ("version: 2", "version: 2\nblocks: 2", ":2: blocks is for version 1"),
        ("pools:", "pool:", ":2: unknown key 'pool'; did you mean 'pools'"),
        (SHAPE, "version: 2\npools: {a: 1}", ":2: a version 2 shape needs a list of pools"),
        (SHAPE, "version: 2\npools: []", ":2: a shape needs at least one node"),
        ("{name: cpu, nodes: 2}", "cpu", ":15: each pool must be a mapping"),
        ("cpu, nodes: 2", "cpu", ":15: a pool needs nodes"),
        ("name: cpu", "name: big", ":15: two pools are named big"),
        ("name: big", "name: Big", ":3: .* so write 'big'"),
        ("name: big", "name: big_one", ":3: 'big_one' cannot name a pool"),
        ("name: big", "name: 4090", ":3: the name of a pool must be text; put it in quotes"),
        ("name: big", f"name: {'b' * 59}", ":3: the name of a pool has at most 58 characters"),
        ("nodes: 5", "nodes: '5'", ":4: nodes must be a whole number"),
        ("nodes: 5", "nodes: 4999", ":2: the shape has 5001 nodes; the limit is 5000"),
        ("nodes: 5", "nodes: 10000000000", ":4: nodes is too large"),
        ("nodes: 5", "nodes: 5\n    Nodes: 6", ":5: the key 'nodes' appears twice"),
        ("gpus: 4", "GPUs: 0.5", ":5: gpus must be a whole number"),
        ("gpus: 4", "gpu: 4", ":5: unknown key 'gpu'; did you mean 'gpus'"),
        ("gpus: 4", "gpus_per_node: 4", ":5: .* did you mean 'gpus'"),
        ("gpus: 4", "gpus: 0", ":6: product is for a pool with GPUs"),
        ("NVIDIA-A100", "NVIDIA/A100", ":6: .* cannot be the product"),
        ("cpu: 96", "cpu: 96 cores", ":7: cpu must be a Kubernetes quantity"),
        ("cpu: 96", "cpu: -1", ":7: cpu must be a Kubernetes quantity"),
        ("cpu: 96", "cpu: 96Gi", ":7: cpu counts a node's cores"),
        ("1Ti", "512", ":8: memory of 512 is 512 bytes"),
        ("1Ti", "512m", ":8: memory of 512m is 0.512 bytes"),
        ("1Ti", "512GB", ":8: memory must be a Kubernetes quantity such as 80Gi, not '512GB'"),
        ("rack: 2", "rack: 0", ":9: nodes_per_rack must be a whole number, 1 or more"),
        ("team: research", "spot: true", ":11: the value of the label spot must be text"),
        ("team: research", "team: a b", ":11: 'a b' cannot be the value of the label team"),
        ("team: research", "Example.com/a: b", ":11: 'Example.com/a' cannot be a label's key"),
        ("team: research", "gpulab.dev/host: a", ":11: gpulab sets the label gpulab.dev/host"),
        ("{team: research}", "[team]", ":11: labels must be a mapping"),
        ("{team: research}", str({f"a{n}": "b" for n in range(101)}), ":11: .* at most 100 labels"),
        ("NoSchedule", "NoShedule", ":13: unknown effect 'NoShedule'; did you mean 'NoSchedule'"),
        (", effect: NoSchedule", "", ":13: a taint needs effect"),
        ("value: present", "operator: Exists", ":13: unknown key 'operator'"),
        ("- {key: gpu", "- gpu\n      - {key: gpu", ":13: the taint 'gpu' needs an effect"),
        ("- {key: gpu", "- gpu:NoSchedule\n      - {key: gpu", ":14: the taint gpu appears twice"),
        ("key: gpu", "key: node.kubernetes.io/not-ready", ":13: Kubernetes sets and removes"),
        ("rdma/ib: 8", "ib: 8", ":14: the resource ib needs a prefix"),
        ("rdma/ib: 8", "rdma/ib: 0.5", ":14: rdma/ib must be a whole number"),
        ("rdma/ib: 8", "rdma/ib: 9E", ":14: rdma/ib is too large"),
        ("rdma/ib: 8", "nvidia.com/gpu: 8", ":14: set nvidia.com/gpu with the pool's `gpus`"),
    ],
    ids=lambda text: text[:30],
)
def test_a_bad_pool_is_named_by_its_line(load, old, new, message):
    with pytest.raises(InputError, match=f"mine.yaml{message}"):
        load(SHAPE.replace(old, new))


def test_any_size_may_have_a_space_before_its_unit(load):
    text = SHAPE.replace("1Ti", "512 G").replace("rdma/ib: 8", "hugepages-2Mi: 4 GiB")
    allocatable = load(text).fake_nodes()[0].allocatable
    assert (allocatable["memory"], allocatable["hugepages-2Mi"]) == ("512G", "4Gi")


def test_a_model_in_another_letter_case_is_the_same_product(load):
    assert load(NODES.replace("1,P100", "1,p100"), "nodes.csv") == load(NODES, "nodes.csv")


def test_a_listed_node_cannot_take_anothers_name():
    with pytest.raises(InputError, match="two nodes are named a-2"):
        PoolShape("mine", [Pool("a", 2)], [FakeNode("a-2")])
    with pytest.raises(InputError, match="are reserved by gpulab"):
        FakeNode("control-plane")


def test_a_list_of_nodes_keeps_their_names_and_makes_a_pool_of_each_model(load):
    shape = load(NODES, "nodes.csv")
    assert [
        (
            n.name,
            n.labels[POOL],
            n.labels.get(PRODUCT),
            n.labels[LEVELS["rack"]],
            n.gpus,
            n.allocatable["cpu"],
        )
        for n in shape.fake_nodes()
    ] == [
        ("n-7", "p100", "P100", "rack-1", 2, "64000m"),
        ("n-3", "tesla-t4", "Tesla-T4", "rack-2", 8, "96500m"),
        ("n-9", "cpu", None, "rack-3", 0, "8000m"),
        ("n-1", "p100", "P100", "rack-1", 1, "16000m"),
    ]
    assert shape.listed[1].allocatable["memory"] == "1024Mi"
    saved = "\ufeffOur nodes\r\n\r\n" + NODES.replace("sn", "SN").replace(",", ";")
    assert load(saved, "NODES.CSV") == shape


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        ("n-1", "n-7", ":5: the node n-7 is also on line 2"),
        ("n-1", "n 1", ":5: 'n 1' cannot name a node"),
        (",2,", ",two,", ":2: gpu 'two' is not a number"),
        ("8,Tesla-T4", "8,", ":3: model is empty"),
        (",model", "", ":1: the header has no column 'model'"),
        (NODES[NODES.index("n-7") :], "", ": the file lists 0 nodes"),
    ],
)
def test_a_bad_row_of_a_list_of_nodes_is_named(load, old, new, message):
    with pytest.raises(InputError, match=f"nodes.csv{message}"):
        load(NODES.replace(old, new), "nodes.csv")
