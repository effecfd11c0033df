from dataclasses import replace

from gpulab.hardware.fake_node import Taint
from gpulab.observe.picture import NodeRow, Picture, WorkloadRow
from gpulab.observe.reasons import Reason
from gpulab.observe.types import Cause, Queue
from gpulab.observe.workloads import State
from gpulab.report.gpu_map import draw

RUNNING = WorkloadRow("a", "team", "Job.batch", None, State.RUNNING, 1, 1, 4, None, None, False)
PENDING = replace(
    RUNNING,
    state=State.PENDING,
    pods=0,
    gpus=0,
    because=Cause.QUOTA,
    reason=Reason.QUOTA_IN_USE,
    message="kueue: no quota",
)


def node(number, holders="", block=1, rack=1, closed=None):
    keys = tuple(f"team/{holder}" for holder in holders)
    return NodeRow(f"node-{number}", f"block-{block}", f"rack-{rack}", 4, keys, closed)


def lines(nodes=(), workloads=(), queues=()):
    return [line.plain for line in draw(Picture(tuple(nodes), tuple(queues), tuple(workloads)))]


def test_a_small_lab_shows_who_holds_each_gpu_and_why_the_rest_wait():
    nodes = [
        node(1, "aaaa"),
        node(2, "bb"),
        node(3, "bb", rack=2),
        node(4, block=2, rack=3, closed="is cordoned"),
    ]
    workloads = [
        RUNNING,
        replace(RUNNING, name="b", pods=2, size=2),
        replace(PENDING, name="c"),
        replace(PENDING, name="d", inferred=True),
    ]
    assert lines(nodes, workloads, [Queue("kueue", "research", 8.0, 8.0)]) == [
        "block-1  rack-1  node-1  [AAAA]  node-2  [BB..]",
        "         rack-2  node-3  [BB..]",
        "block-2  rack-3  node-4  [xxxx]",
        "",
        "A  a  running  4 GPUs",
        "B  b  running  2 of 2 pods, 4 GPUs",
        "   c  pending  quota: quota-in-use - kueue: no quota",
        "   d  pending  quota: quota-in-use (inferred) - kueue: no quota",
        "",
        "kueue queue research  8 GPUs in use, quota 8",
    ]


def test_a_long_rack_wraps_and_loses_no_node():
    drawn = lines([node(number) for number in range(1, 10)])
    assert [line.count("[....]") for line in drawn] == [4, 4, 1]


def test_workloads_of_several_namespaces_are_told_apart():
    drawn = lines(workloads=[PENDING, replace(PENDING, namespace="other")])
    assert [line.split()[0] for line in drawn] == ["team/a", "other/a"]


def test_a_large_lab_is_summed_up_by_block_and_by_state():
    nodes = [node(n, "aaaa" if n <= 500 else "", block=1 + n // 500) for n in range(1000)]
    workloads = [replace(RUNNING, name=f"a{n}") for n in range(501)] + [PENDING] * 99
    assert lines(nodes, workloads) == [
        "block-1  500 nodes  [####################]  2,000 of 2,000 GPUs in use",
        "block-2  500 nodes  [#...................]  4 of 2,000 GPUs in use",
        "",
        "team  501 running",
        "team  99 pending   quota: quota-in-use",
    ]


def test_a_gpu_still_shows_as_held_when_the_letters_run_out():
    workloads = [replace(RUNNING, name=f"a{n}") for n in range(64)]
    nodes = [node(n, [row.name for row in workloads[4 * n : 4 * n + 4]]) for n in range(16)]
    assert lines(nodes, workloads)[3].endswith("[89##]")


def test_a_workload_keeps_its_letter_from_one_map_to_the_next():
    letters, b, c = {}, replace(RUNNING, name="b"), replace(RUNNING, name="c")

    def node_line(holders, *workloads):
        return draw(Picture((node(1, holders),), (), workloads), letters)[0].plain[-6:]

    assert node_line("aabb", RUNNING, b) == "[AABB]"
    assert node_line("bbcc", PENDING, b, c) == "[BBCC]"
    assert node_line("bbdd", b, replace(RUNNING, name="d")) == "[BBAA]"


RESERVED = Taint(key="reserved", value="llm", effect="NoSchedule")
CORDON = Taint(key="node.kubernetes.io/unschedulable", effect="NoSchedule")


def test_pools_show_their_model_and_taints_and_other_nodes_what_closes_them():
    h100 = {"pool": "h100", "product": "H100", "taints": (RESERVED,)}
    cpu = {"pool": "cpu", "gpus": 0, "allocatable": {"cpu": 64}, "requested": {"cpu": 0.25}}
    nodes = [
        replace(node(1), **cpu),
        replace(node(2), **cpu, ready=False),
        replace(node(3, "aaaa", 2, 2), **h100),
        replace(
            node(4, "", 2, 2, "is cordoned"), **h100 | {"taints": (RESERVED, CORDON)}, cordoned=True
        ),
        replace(node(5, "", 3, 3), pool="old", product="T4"),
        replace(node(6, "", 3, 3), pool="old", product="T4", taints=(RESERVED,)),
    ]
    assert lines(nodes, [RUNNING])[:-2] == [
        "h100  2 nodes  H100  4 of 8 GPUs in use  tainted reserved=llm:NoSchedule",
        "  block-2  rack-2  node-3  [AAAA]  node-4  [xxxx]",
        "old  2 nodes  T4  0 of 8 GPUs in use",
        "  block-3  rack-3  node-5  [....]  node-6  [....]",
        "cpu  2 nodes  0.5 of 128 CPUs requested",
        "",
        "not Ready                        node-2",
        "cordoned                         node-4 (4 GPUs)",
        "tainted reserved=llm:NoSchedule  node-6 (4 GPUs)",
    ]


def unlabelled(number, **fields):
    return replace(node(number), block="", rack="", **fields)


def test_a_large_cluster_with_no_labels_of_gpulab_is_summed_up_by_model():
    nodes = [unlabelled(n, product="T4" if n % 4 else "H100", ready=n > 4) for n in range(1000)]
    assert lines(nodes) == [
        "H100  250 nodes  [....................]  0 of 1,000 GPUs in use",
        "T4    750 nodes  [....................]  0 of 3,000 GPUs in use",
        "",
        "not Ready  node-0, node-1, node-2 and 2 more (20 GPUs)",
    ]


def test_the_map_stays_short_though_every_node_differs():
    def taints(n):
        return Taint(key="ending", value=str(n), effect="NoSchedule"), replace(
            RESERVED, key=f"k{n}"
        )

    drawn = lines([unlabelled(n, pool=f"p{n // 2}", taints=taints(n)) for n in range(1000)])
    assert len(drawn) == 23 + 1 + 12
    assert drawn[22].startswith("478 more pools  956 nodes")
    assert drawn[24].endswith("node-0, node-1, node-2 and 997 more (4,000 GPUs)")
    assert drawn[-1].startswith("990 more taints")
    assert lines([node(n, block=n) for n in range(1000)])[0].startswith("1,000 blocks  1,000 nodes")


def test_many_cpu_nodes_do_not_hide_a_few_gpu_nodes_and_long_names_wrap_sooner():
    name = "gke-production-a3-highgpu-5f2c9d1e-"
    nodes = [unlabelled(n, pool="a3", name=f"{name}{n}") for n in range(2)]
    nodes += [unlabelled(n, pool="web", gpus=0, allocatable={"cpu": 4}) for n in range(500)]
    assert lines(nodes) == [
        "a3  2 nodes  0 of 8 GPUs in use",
        f"  {name}0  [....]",
        f"  {name}1  [....]",
        "web  500 nodes  0 of 2,000 CPUs requested",
    ]
