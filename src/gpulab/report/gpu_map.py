"""The GPU map: a letter for each GPU in use, and a line for each workload and queue."""

from collections.abc import Iterator, Mapping, Sequence
from itertools import groupby
from math import ceil
from string import ascii_letters, digits

from rich.text import Text

from gpulab.observe.picture import DeviceRow, NodeRow, Picture, ShareRow, WorkloadRow
from gpulab.observe.workloads import State
from gpulab.report.node_groups import groups, is_large, remarks
from gpulab.report.rows import detail, parts, tally, use
from gpulab.text import columns

MARKS = ascii_letters.swapcase() + digits
_COLOURS = ("cyan", "magenta", "green", "blue", "yellow", "red")
_STATE_STYLES = {State.RUNNING: "green", State.PENDING: "yellow", State.FINISHED: "dim"}
_NODES_PER_LINE = 4
#: The room in a line for the names of its nodes.
_NAMES_WIDTH = 64
#: Beyond this, the list becomes a summary.
MOST_WORKLOADS = len(MARKS)
#: The most GPUs, or devices of one sort, that are drawn for a node.
MOST_CELLS = 64


def draw(picture: Picture, numbers: dict[str, int] | None = None) -> list[Text]:
    """Given the same `numbers` again, a workload keeps its letter for as long as it exists."""
    numbers = {} if numbers is None else numbers
    for gone in numbers.keys() - {row.key for row in picture.workloads}:
        del numbers[gone]
    holders = picture.holders
    new = [row.key for row in picture.workloads if row.key in holders and row.key not in numbers]
    numbers.update(zip(new, sorted({*range(len(MARKS))} - {*numbers.values()}), strict=False))
    marks = {
        key: Text(MARKS[number], _COLOURS[number % len(_COLOURS)])
        for key, number in numbers.items()
        if key in holders
    }
    large = is_large(picture.nodes)
    many = len(picture.workloads) > MOST_WORKLOADS
    sections = [
        _bars(picture.nodes) if large else _pools(picture.nodes, marks),
        columns([[Text(state, "yellow"), which] for state, which in remarks(picture.nodes)]),
        _devices(picture.nodes, None if large else marks),
        columns(tally(picture.workloads)) if many else _workloads(picture.workloads, marks),
        columns([[queue, flavor, use(part)] for queue, flavor, part in parts(picture.queues)]),
    ]
    return [line for section in sections if section for line in (Text(), *section)][1:]


def _pools(nodes: Sequence[NodeRow], marks: Mapping[str, Text]) -> list[Text]:
    lines = []
    for group in groups(nodes):
        drawn = _nodes(group.nodes, marks) if group.has_gpus else []
        if group.title:
            about: list[Text | str] = [
                group.size,
                group.product,
                group.in_use,
                Text(group.tainted, "yellow"),
            ]
            lines += columns([[Text(group.title, "bold"), *about]])
            drawn = [Text("  ") + line for line in drawn]
        lines += drawn
    return lines


def _nodes(nodes: Sequence[NodeRow], marks: Mapping[str, Text]) -> list[Text]:
    rows: list[list[Text | str]] = []
    last_block = None
    longest = max(len(node.name) for node in nodes)
    per_line = min(max(_NAMES_WIDTH // longest, 1), _NODES_PER_LINE)
    for (block, rack), members in groupby(nodes, lambda node: (node.block, node.rack)):
        in_rack = list(members)
        for start in range(0, len(in_rack), per_line):
            row: list[Text | str] = [block if block != last_block else "", "" if start else rack]
            for node in in_rack[start : start + per_line]:
                used = [_mark(holder, marks) for holder in node.whole]
                used += (_shared(gpu, marks) for gpu in node.shared)
                row += [Text(node.name, "dim"), _cells(used, node.gpus, node)]
            rows.append(row)
            last_block = block
    return columns(rows)


def _mark(holder: str, marks: Mapping[str, Text]) -> Text:
    return marks.get(holder, Text("#"))


def _shared(gpu: Sequence[ShareRow], marks: Mapping[str, Text]) -> Text:
    """One GPU in brackets: a letter for each part in use, and a dot if some of it is left."""
    left = "." if round(sum(share.portion for share in gpu), 2) < 1 else ""
    return Text.assemble("(", *(_mark(share.holder, marks) for share in gpu), (left, "dim"), ")")


def _cells(used: Sequence[Text], count: int, node: NodeRow) -> Text:
    free = ("x" if node.closed else ".") * (min(count, MOST_CELLS) - len(used))
    rest = f" {len(used)} of {count}" if max(count, len(used)) > MOST_CELLS else ""
    return Text.assemble("[", *used[:MOST_CELLS], (free, "dim"), rest, "]")


def devices(nodes: Sequence[NodeRow]) -> Iterator[tuple[str, str, list[tuple[NodeRow, DeviceRow]]]]:
    """For each sort of MIG slice or DRA device: its name, its use, and the nodes that use it."""
    by_sort: dict[str, list[tuple[NodeRow, DeviceRow]]] = {}
    for node in nodes:
        for row in node.devices:
            by_sort.setdefault(row.name, []).append((node, row))
    for sort, rows in sorted(by_sort.items()):
        used, total = sum(len(row.holders) for _, row in rows), sum(row.count for _, row in rows)
        yield sort, f"{used} of {total} in use", [(node, row) for node, row in rows if row.holders]


def _devices(nodes: Sequence[NodeRow], marks: Mapping[str, Text] | None) -> list[Text]:
    """Without `marks`, only the totals."""
    lines = []
    for sort, in_use, busy in devices(nodes):
        lines.append(Text(f"{sort}  {in_use}"))
        if marks is not None:
            cells = (
                _cells([_mark(h, marks) for h in row.holders], row.count, n) for n, row in busy
            )
            names = (Text(f"  {node.name}", "dim") for node, _ in busy)
            lines += columns(list(zip(names, cells, strict=True)))
    return lines


def _bars(nodes: Sequence[NodeRow]) -> list[Text]:
    rows = []
    for group in groups(nodes):
        used, total = group.use
        filled = ceil(20 * used / max(total, used, 1))
        bar = f"[{'#' * filled}{'.' * (20 - filled)}]"
        rows.append([group.title, group.size, bar, group.in_use, group.product, group.tainted])
    return columns(rows)


def _workloads(workloads: Sequence[WorkloadRow], marks: Mapping[str, Text]) -> list[Text]:
    one_namespace = len({row.namespace for row in workloads}) == 1
    rows: list[list[Text | str]] = []
    for row in workloads:
        state = Text(row.state, _STATE_STYLES.get(row.state, "red"))
        name = row.name if one_namespace else row.key
        rows.append([marks.get(row.key, " "), name, state, detail(row)])
    return columns(rows)
