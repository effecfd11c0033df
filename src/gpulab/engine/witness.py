"""Telling what a run looks like: the lab after each step, and who held which node when."""

from __future__ import annotations

import time

from gpulab.components import SYSTEM_NAMESPACES
from gpulab.engine import kubectl
from gpulab.engine.events import History, Holding, Listener, Message, Seen, Shown
from gpulab.engine.watcher import Watcher
from gpulab.kube.client import Kube
from gpulab.model.spec import LabSpec
from gpulab.observe import gpus
from gpulab.observe.picture import of_interest, picture
from gpulab.observe.snapshot import Snapshot


class Witness:
    """It looks whenever the run does, so its times are as fine as the run's looks."""

    def __init__(self, lab: LabSpec, kube: Kube, watcher: Watcher, emit: Listener) -> None:
        self._lab, self._kube, self._watcher, self._emit = lab, kube, watcher, emit
        self._started = time.monotonic()
        self._last: Snapshot | None = None
        #: Since when each workload has had this many GPUs on each node.
        self._held: dict[tuple[str, str, int], float] = {}
        self._holdings: list[Holding] = []
        self._said: dict[tuple[str, str], float] = {}
        watcher.onlookers.append(self._look)

    def show(self, title: str) -> None:
        self._look(cluster := self._watcher.snapshot())
        seen = picture(cluster, self._watcher.levels, SYSTEM_NAMESPACES)
        commands = kubectl.showing(self._lab, self._kube, cluster)
        self._emit(Shown(title, self._now(), seen, commands))

    def conclude(self, cluster: Snapshot) -> None:
        self._look(cluster)
        self._emit(Seen(picture(cluster, self._watcher.levels, SYSTEM_NAMESPACES)))
        now = self._now()
        lasting = [Holding(*held, since, now) for held, since in self._held.items()]
        messages = [Message(at, *said) for said, at in self._said.items()]
        self._emit(History(now, [*self._holdings, *lasting], messages))

    def _now(self) -> float:
        return time.monotonic() - self._started

    def _look(self, cluster: Snapshot) -> None:
        if cluster is self._last:
            return
        self._last, now = cluster, self._now()
        held: dict[tuple[str, str, int], float] = {}
        for workload in of_interest(cluster, SYSTEM_NAMESPACES):
            by_node: dict[str, int] = {}
            for pod in workload.pods:
                node = pod["spec"]["nodeName"]
                by_node[node] = by_node.get(node, 0) + gpus.requested(pod)
            for place in by_node.items():
                held[workload.key, *place] = self._held.get((workload.key, *place), now)
            if reasons := self._watcher.evictions(workload.subjects):
                self._said.setdefault((workload.key, f"evicted: {', '.join(reasons)}"), now)
            if workload.refusal:
                self._said.setdefault((workload.key, str(workload.refusal)), now)
        ended = (each for each in self._held if each not in held)
        self._holdings += (Holding(*each, self._held[each], now) for each in ended)
        self._held = held
