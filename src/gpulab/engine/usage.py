"""Following the GPUs that each queue holds through part of a run."""

from __future__ import annotations

import time
from collections import Counter
from collections.abc import Iterator
from contextlib import contextmanager

from gpulab.engine.events import Listener, Plotted
from gpulab.engine.watcher import Watcher
from gpulab.observe import gpus
from gpulab.observe.snapshot import Snapshot
from gpulab.observe.workloads import workloads


@contextmanager
def plotted(watcher: Watcher, emit: Listener) -> Iterator[None]:
    """The plot is drawn however the block ends, so a control that fails has one too."""
    started = time.monotonic()
    samples: list[tuple[float, Counter[str]]] = [(0, Counter())]

    def sample(cluster: Snapshot) -> None:
        used: Counter[str] = Counter()
        for workload in cluster.derive(workloads):
            if workload.queue:
                used[workload.queue] += sum(map(gpus.requested, workload.pods))
        samples.append((time.monotonic() - started, used))

    watcher.onlookers.append(sample)
    try:
        yield
    finally:
        watcher.onlookers.remove(sample)
        if samples[1:]:
            emit(Plotted(samples))
