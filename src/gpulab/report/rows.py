"""A workload or a queue, in one line of words."""

from collections import Counter
from collections.abc import Sequence

from gpulab.observe.picture import WorkloadRow
from gpulab.observe.types import Flavor, Queue
from gpulab.observe.workloads import State
from gpulab.support.text import counted


def detail(row: WorkloadRow) -> str:
    """Why a workload waits, or else what it holds."""
    if row.message:
        cause = f"{_cause(row)} (inferred)" if row.inferred else _cause(row)
        text = f"{cause} - {row.message}"
    else:
        held = [counted(count, "GPU")] if (count := row.gpus + row.gpu_fraction) else []
        held += (f"{count} of {device_type}" for device_type, count in row.devices.items())
        text = row.note or ", ".join(held)
    if row.pods and (row.size > 1 or row.state is not State.RUNNING):
        return f"{row.pods} of {row.size} pods, {text}".removesuffix(", ")
    return text


def _cause(row: WorkloadRow) -> str:
    """Its family, then its reason where that says more."""
    return ": ".join(dict.fromkeys(filter(None, (row.because, row.reason))))


def tally(workloads: Sequence[WorkloadRow]) -> list[list[str]]:
    counts = Counter((row.namespace, row.state, _cause(row)) for row in workloads)
    return [[space, f"{n} {state}", why] for (space, state, why), n in counts.items()]


def use(queue: Queue | Flavor) -> str:
    words = [f"{counted(queue.used - queue.reserved, 'GPU')} in use"]
    if queue.reserved:
        words.append(f"{queue.reserved:g} reserved")
    words.append("no quota" if queue.quota is None else f"quota {queue.quota:g}")
    if queue.borrowed:
        words.append(f"{queue.borrowed:g} borrowed")
    return ", ".join(words)


def parts(queues: Sequence[Queue]) -> list[tuple[str, str, Queue | Flavor]]:
    """Each flavor of each queue, or a queue that has none, with what to call both."""
    return [
        (
            f"{queue.scheduler} queue {queue.name}",
            "" if part is queue else f"flavor {part.name}",
            part,
        )
        for queue in queues
        for part in queue.flavors or [queue]
    ]
