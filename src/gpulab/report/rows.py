"""A workload or a queue, in one line of words."""

from collections import Counter
from collections.abc import Sequence

from gpulab.observe.types import Queue
from gpulab.observe.workload_rows import WorkloadRow
from gpulab.observe.workloads import State


def detail(row: WorkloadRow) -> str:
    """Why a workload waits, or else what it holds."""
    if row.message:
        cause = f"{row.because} (inferred)" if row.inferred else row.because
        text = f"{cause} - {row.message}"
    else:
        held = [gpu_count(count)] if (count := row.gpus + row.gpu_fraction) else []
        held += (f"{count} of {sort}" for sort, count in row.devices.items())
        text = row.note or ", ".join(held)
    if row.pods and (row.size > 1 or row.state is not State.RUNNING):
        return f"{row.pods} of {row.size} pods, {text}".removesuffix(", ")
    return text


def tally(workloads: Sequence[WorkloadRow]) -> list[list[str]]:
    counts = Counter((row.namespace, row.state, row.because or "") for row in workloads)
    return [[space, f"{n} {state}", why] for (space, state, why), n in counts.items()]


def use(queue: Queue) -> str:
    quota = "no quota" if queue.quota is None else f"quota {queue.quota:g}"
    return f"{gpu_count(queue.used)} in use, {quota}"


def gpu_count(count: float) -> str:
    return "1 GPU" if count == 1 else f"{round(count, 2):g} GPUs"
