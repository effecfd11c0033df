"""What `gpulab why` prints: a headline for each workload, and the evidence under it."""

from collections.abc import Iterator, Sequence

from rich.text import Text

from gpulab.labs.status import View
from gpulab.observe.explanation import Figure
from gpulab.observe.picture import PodCount, WorkloadRow
from gpulab.observe.reasons import Outlook
from gpulab.observe.types import Queue
from gpulab.observe.workloads import State
from gpulab.support.text import columns, counted, some

_HEADLINES = {
    Outlook.TURN: ("is waiting its turn", "yellow"),
    Outlook.HELD: ("is held", "yellow"),
    Outlook.NEVER: ("will never start", "red"),
    Outlook.UNKNOWN: ("is waiting", "yellow"),
}
_OTHER_STATES = {State.RUNNING: "is running", State.FINISHED: "has finished"}


def lines(view: View) -> Iterator[Text]:
    if not view.workloads:
        where = f" in namespace {view.namespace}" if view.namespace else ""
        yield Text(f"No workload is waiting{where}.")
    yield from explained(view)
    if any(row.outlook is Outlook.TURN for row in view.workloads):
        yield from (Text(), Text("`gpulab when` gives a start time.", "dim"))


def explained(view: View) -> Iterator[Text]:
    for number, row in enumerate(view.workloads):
        if number:
            yield Text()
        yield headline(row)
        rows = [(Text(label, "dim"), text) for label, text in evidence(row, view.queues)]
        yield from (Text.assemble("  ", line) for line in columns(rows))


def headline(row: WorkloadRow) -> Text:
    about = ", ".join(filter(None, (row.kind.partition(".")[0], _size(row.asks))))
    subject = Text.assemble((row.key, "bold"), f" ({about}) ")
    mark = " (inferred)" if row.inferred else ""
    if row.state is State.PARTIAL and row.outlook is Outlook.NEVER:
        subject.append(f"runs {row.pods} of its {row.size} pods, and ")
        return Text.assemble(subject, ("will never run them all", "red"), f": {row.reason}{mark}")
    if row.state is State.PARTIAL:
        subject.append(f"runs {row.pods} of its {row.size} pods, and the next pod ")
    if row.outlook is None:
        default = (
            "is starting" if row.state is State.PARTIAL else "has not been admitted or refused yet"
        )
        return subject + Text(_OTHER_STATES.get(row.state, default))
    return Text.assemble(subject, _HEADLINES[row.outlook], f": {row.reason}{mark}")


def _size(asks: Sequence[PodCount]) -> str:
    """`3 pods of 8 GPUs and 1 other pod`. A pod with no whole GPU may have a fraction."""
    sizes = [f"{counted(a.pods, 'pod')} of {counted(a.gpus, 'GPU')}" for a in asks if a.gpus]
    if others := sum(ask.pods for ask in asks if not ask.gpus):
        sizes.append(counted(others, "other pod" if sizes else "pod"))
    return some(sizes)


def evidence(row: WorkloadRow, queues: Sequence[Queue]) -> Iterator[tuple[str, str]]:
    if not row.message:
        yield from [("note", row.note)] if row.note else ()
        return
    of_queue = [*_charges(row, queues), *map(_figure, row.numbers)]
    if row.queue and not any(label == "queue" for label, _ in of_queue):
        yield "queue", row.queue
    yield from of_queue
    if row.ahead:
        yield "ahead", some(row.ahead, total=row.ahead_count)
    yield "message", row.message
    if row.note:
        yield "note", row.note
    if row.fix:
        yield "fix", row.fix
    if row.command:
        yield "command", row.command


def _charges(row: WorkloadRow, queues: Sequence[Queue]) -> Iterator[tuple[str, str]]:
    flavors = {(q.scheduler, q.name, flavor.name): flavor for q in queues for flavor in q.flavors}
    for charge in row.charges:
        gpus = counted(charge.gpus, "GPU")
        text = f"{charge.queue}, flavor {charge.flavor}: {gpus} reserved for this workload"
        if flavor := flavors.get((charge.scheduler, charge.queue, charge.flavor)):
            text += f", {flavor.used - flavor.reserved:g} in use, quota {flavor.quota:g}"
        yield "queue", text


def _figure(figure: Figure) -> tuple[str, str]:
    kind, _, name = figure.object.partition(" ")
    label = "queue" if kind.endswith("Queue") else kind
    where = f"{name}, flavor {figure.flavor}" if figure.flavor else name
    return label, f"{where}: {figure.text}" if where else figure.text
