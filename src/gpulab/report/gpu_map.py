"""The GPU map, with a letter for each GPU in use, and each queue's GPUs over time."""

from bisect import bisect_right
from collections.abc import Iterator, Mapping, Sequence
from itertools import groupby
from math import ceil
from string import ascii_letters, digits

from rich.text import Text

from gpulab.observe.picture import DeviceRow, NodeRow, Picture, ShareRow, WorkloadRow
from gpulab.observe.workloads import State
from gpulab.report.node_groups import groups, is_large, remarks
from gpulab.report.rows import detail, parts, tally, use
from gpulab.runner.results import Plotted
from gpulab.support.text import UNLIMITED, columns, counted, wrap

LETTERS = ascii_letters.swapcase() + digits
_COLOURS = ("cyan", "magenta", "green", "blue", "yellow", "red")
_STATE_STYLES = {State.RUNNING: "green", State.PENDING: "yellow", State.FINISHED: "dim"}
_NODES_PER_LINE = 4
#: The room in a line for the names of its nodes.
_NAMES_WIDTH = 64
#: Beyond this, the list becomes a summary.
MOST_WORKLOADS = len(LETTERS)
#: The most GPUs, or devices of one type, that are drawn for a node.
MOST_CELLS = 64

_BARS = " ▁▂▃▄▅▆▇█"
_ASCII_BARS = " _.-:=+*#"
_WIDTH = 60


def draw(
    picture: Picture, numbers: dict[str, int] | None = None, width: int = UNLIMITED
) -> list[Text]:
    """The map, in lines no wider than `width`.

    Given the same `numbers` again, a workload keeps its letter for as long as it exists.
    """
    numbers = {} if numbers is None else numbers
    assign_letters(picture, numbers)
    holders = picture.holders
    letters = {
        key: Text(LETTERS[number], _COLOURS[number % len(_COLOURS)])
        for key, number in numbers.items()
        if key in holders
    }
    large = is_large(picture.nodes)
    many = len(picture.workloads) > MOST_WORKLOADS
    sections = [
        _bars(picture.nodes, width) if large else _pools(picture.nodes, letters, width),
        columns([[Text(state, "yellow"), which] for state, which in remarks(picture.nodes)], width),
        _devices(picture.nodes, None if large else letters, width),
        columns(
            tally(picture.workloads) if many else _workloads(picture.workloads, letters), width
        ),
        columns(
            [[queue, flavor, use(part)] for queue, flavor, part in parts(picture.queues)], width
        ),
    ]
    return [line for section in sections if section for line in (Text(), *section)][1:]


def assign_letters(picture: Picture, numbers: dict[str, int]) -> None:
    """Update `numbers`, which has each workload's place in `LETTERS`, for as many as there are."""
    for gone in numbers.keys() - {row.key for row in picture.workloads}:
        del numbers[gone]
    holders = picture.holders
    new = [row.key for row in picture.workloads if row.key in holders and row.key not in numbers]
    numbers.update(zip(new, sorted({*range(len(LETTERS))} - {*numbers.values()}), strict=False))


def legend(nodes: Sequence[NodeRow]) -> str:
    """What the symbols in the map of these nodes mean. Empty where no GPU is drawn."""
    if is_large(nodes) or not any(node.gpus for node in nodes):
        return ""
    symbols = ["a workload's letter marks each GPU it holds", "a dot is a free GPU"]
    if any(node.closed for node in nodes):
        symbols.append("x is a free GPU on a node that takes no pods")
    if any(node.shared for node in nodes):
        symbols.append("( ) is one shared GPU")
    return f"In the map, {'; '.join(symbols)}."


def _pools(nodes: Sequence[NodeRow], letters: Mapping[str, Text], width: int) -> list[Text]:
    lines = []
    for group in groups(nodes):
        indent = "  " if group.title else ""
        if group.title:
            about: list[Text | str] = [
                group.size,
                group.product,
                group.in_use,
                Text(group.tainted, "yellow"),
            ]
            lines += columns([[Text(group.title, "bold"), *about]], width)
        if group.has_gpus:
            lines += (
                Text(indent) + line for line in _nodes(group.nodes, letters, width - len(indent))
            )
    return lines


def _nodes(nodes: Sequence[NodeRow], letters: Mapping[str, Text], width: int) -> list[Text]:
    """As many nodes to a line as fit."""
    longest = max(len(node.name) for node in nodes)
    for per_line in range(min(_NAMES_WIDTH // longest, _NODES_PER_LINE), 1, -1):
        lines = columns(_node_rows(nodes, letters, per_line))
        if all(line.cell_len <= width for line in lines):
            return lines
    return columns(_node_rows(nodes, letters, 1), width)


def _node_rows(
    nodes: Sequence[NodeRow], letters: Mapping[str, Text], per_line: int
) -> list[list[Text | str]]:
    rows: list[list[Text | str]] = []
    last_block = None
    for (block, rack), members in groupby(nodes, lambda node: (node.block, node.rack)):
        in_rack = list(members)
        for start in range(0, len(in_rack), per_line):
            row: list[Text | str] = [block if block != last_block else "", "" if start else rack]
            for node in in_rack[start : start + per_line]:
                used = [_letter(holder, letters) for holder in node.whole]
                used += (_shared(gpu, letters) for gpu in node.shared)
                row += [Text(node.name, "dim"), _cells(used, node.gpus, node)]
            rows.append(row)
            last_block = block
    return rows


def _letter(holder: str, letters: Mapping[str, Text]) -> Text:
    return letters.get(holder, Text("#"))


def _shared(gpu: Sequence[ShareRow], letters: Mapping[str, Text]) -> Text:
    """One GPU in brackets: a letter for each part in use, and a dot if some of it is left."""
    left = "." if round(sum(share.portion for share in gpu), 2) < 1 else ""
    return Text.assemble(
        "(", *(_letter(share.holder, letters) for share in gpu), (left, "dim"), ")"
    )


def _cells(used: Sequence[Text], count: int, node: NodeRow) -> Text:
    free = ("x" if node.closed else ".") * (min(count, MOST_CELLS) - len(used))
    rest = f" {len(used)} of {count}" if max(count, len(used)) > MOST_CELLS else ""
    return Text.assemble("[", *used[:MOST_CELLS], (free, "dim"), rest, "]")


def devices(nodes: Sequence[NodeRow]) -> Iterator[tuple[str, str, list[tuple[NodeRow, DeviceRow]]]]:
    """For each type of MIG slice or DRA device: its name, its use, and the nodes that use it."""
    by_type: dict[str, list[tuple[NodeRow, DeviceRow]]] = {}
    for node in nodes:
        for row in node.devices:
            by_type.setdefault(row.name, []).append((node, row))
    for device_type, rows in sorted(by_type.items()):
        used, total = sum(len(row.holders) for _, row in rows), sum(row.count for _, row in rows)
        yield (
            device_type,
            f"{used} of {total} in use",
            [(node, row) for node, row in rows if row.holders],
        )


def _devices(
    nodes: Sequence[NodeRow], letters: Mapping[str, Text] | None, width: int
) -> list[Text]:
    """Without `letters`, only the totals."""
    lines = []
    for device_type, in_use, busy in devices(nodes):
        lines += wrap(Text(f"{device_type}  {in_use}"), width)
        if letters is not None:
            cells = (
                _cells([_letter(h, letters) for h in row.holders], row.count, n) for n, row in busy
            )
            names = (Text(f"  {node.name}", "dim") for node, _ in busy)
            lines += columns(zip(names, cells, strict=True), width)
    return lines


def _bars(nodes: Sequence[NodeRow], width: int) -> list[Text]:
    rows = []
    for group in groups(nodes):
        used, total = group.use
        filled = ceil(20 * used / max(total, used, 1))
        bar = f"[{'#' * filled}{'.' * (20 - filled)}]"
        rows.append([group.title, group.size, bar, group.in_use, group.product, group.tainted])
    return columns(rows, width)


def _workloads(
    workloads: Sequence[WorkloadRow], letters: Mapping[str, Text]
) -> list[list[Text | str]]:
    one_namespace = len({row.namespace for row in workloads}) == 1
    rows: list[list[Text | str]] = []
    for row in workloads:
        state = Text(row.state, _STATE_STYLES.get(row.state, "red"))
        name = row.name if one_namespace else row.key
        rows.append([letters.get(row.key, " "), name, state, detail(row)])
    return rows


def draw_usage(plot: Plotted, ascii_only: bool = False) -> list[Text]:
    """A column shows the moment at its end, so the last one is the state that the run ended in."""
    times = [at for at, _ in plot.samples]
    step = max(1, ceil(times[-1] / _WIDTH))
    moments = range(step, ceil(times[-1]) + step, step)
    shown = [plot.samples[bisect_right(times, at) - 1][1] for at in moments]
    queues = sorted({queue for _, used in plot.samples for queue in used})
    top = max((gpus for used in shown for gpus in used.values()), default=0) or 1
    rows, levels = [], _ASCII_BARS if ascii_only else _BARS
    for queue in queues:
        gpus = [used.get(queue, 0) for used in shown]
        bars = "".join(levels[ceil(count * (len(levels) - 1) / top)] for count in gpus)
        most = counted(max(gpus), "GPU")
        rows.append([queue, f"|{bars}|", f"{most} at most, {gpus[-1]} at the end"])
    return [Text(f"GPUs in use over {times[-1]:.0f} s, {step} s a column"), *columns(rows)]
