from dataclasses import replace

from gpulab.observe.picture import NodeRow, Picture, WorkloadRow
from gpulab.observe.types import Cause, Queue
from gpulab.observe.workloads import State
from gpulab.report.gpu_map import draw

RUNNING = WorkloadRow("a", "team", "Job.batch", None, State.RUNNING, 1, 1, 4, None, None, False)
PENDING = replace(
    RUNNING, state=State.PENDING, pods=0, gpus=0, because=Cause.QUOTA, message="kueue: no quota"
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
        "   c  pending  quota - kueue: no quota",
        "   d  pending  quota (inferred) - kueue: no quota",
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
        "block-1  500 nodes  [####################]  2000 of 2000 GPUs in use",
        "block-2  500 nodes  [#...................]  4 of 2000 GPUs in use",
        "",
        "team  501 running",
        "team  99 pending   quota",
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
