"""Recording a run for reports: the lab after each step, and who held which node when."""

import time
from collections import Counter
from collections.abc import Iterator
from contextlib import contextmanager

from gpulab.components import CATALOG
from gpulab.hardware import gpus
from gpulab.kube.client import Kube
from gpulab.observe.picture import picture
from gpulab.observe.snapshot import Snapshot
from gpulab.runner import kubectl
from gpulab.runner.results import (
    FinalSnapshot,
    History,
    Holding,
    Listener,
    Message,
    Plotted,
    StepSnapshot,
)
from gpulab.runner.watcher import Watcher
from gpulab.spec.lab import LabSpec


class Recorder:
    """Samples the lab whenever an expectation is evaluated, so times are no finer than that."""

    def __init__(self, spec: LabSpec, kube: Kube, watcher: Watcher, emit: Listener) -> None:
        self._spec, self._kube, self._watcher, self._emit = spec, kube, watcher, emit
        self._started = time.monotonic()
        self._last: Snapshot | None = None
        #: Since when each workload has been on this many of a node's GPUs, whole or shared.
        self._held: dict[tuple[str, str, int], float] = {}
        self._holdings: list[Holding] = []
        self._messages: dict[tuple[str, str], float] = {}
        watcher.listeners.append(self._sample)

    def show(self, title: str, passed: bool = True) -> None:
        cluster = self._watcher.snapshot()
        self._sample(cluster)
        seen = picture(cluster, CATALOG, self._watcher.levels)
        commands = kubectl.showing(self._spec, self._kube, cluster)
        self._emit(StepSnapshot(title, self._now(), seen, commands, passed))

    def skip(self, seconds: float) -> None:
        """Count a jump of the lab's clock, so that the record is in the lab's time."""
        self._started -= seconds

    @contextmanager
    def plotting(self) -> Iterator[None]:
        """Sample each queue's GPUs, and plot them however the block ends."""
        started = self._now()
        samples: list[tuple[float, Counter[str]]] = [(0, Counter())]

        def sample(cluster: Snapshot) -> None:
            used: Counter[str] = Counter()
            for workload in CATALOG.workloads(cluster):
                if workload.queue:
                    used[workload.queue] += sum(map(gpus.requested, workload.pods))
            samples.append((self._now() - started, used))

        self._watcher.listeners.append(sample)
        try:
            yield
        finally:
            self._watcher.listeners.remove(sample)
            if samples[1:]:
                self._emit(Plotted(samples))

    def conclude(self, cluster: Snapshot) -> None:
        self._sample(cluster)
        self._emit(FinalSnapshot(picture(cluster, CATALOG, self._watcher.levels)))
        now = self._now()
        lasting = [Holding(*held, since, now) for held, since in self._held.items()]
        messages = [Message(at, *said) for said, at in self._messages.items()]
        self._emit(History(now, [*self._holdings, *lasting], messages))

    def _now(self) -> float:
        return time.monotonic() - self._started

    def _sample(self, cluster: Snapshot) -> None:
        if cluster is self._last:
            return
        self._last, now = cluster, self._now()
        held: dict[tuple[str, str, int], float] = {}
        usage = CATALOG.usage(cluster)
        for workload in CATALOG.user_workloads(cluster):
            by_node: Counter[str] = Counter()
            for pod in workload.pods:
                by_node[pod["spec"]["nodeName"]] += gpus.requested(pod) + len(usage.portions([pod]))
            for place in by_node.items():
                held[workload.key, *place] = self._held.get((workload.key, *place), now)
            if reasons := self._watcher.evictions(workload.related_uids):
                self._messages.setdefault((workload.key, f"evicted: {', '.join(reasons)}"), now)
            if workload.refusal:
                self._messages.setdefault((workload.key, str(workload.refusal)), now)
        ended = (place for place in self._held if place not in held)
        self._holdings += (Holding(*place, self._held[place], now) for place in ended)
        self._held = held
