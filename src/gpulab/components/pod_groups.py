"""Replaying jobs as pods and a PodGroup, for a scheduler that places the pods itself.

Such a scheduler orders groups by the second of their creation, and then by name.
"""

from collections.abc import Iterator, Sequence
from contextlib import AbstractContextManager, contextmanager, nullcontext
from functools import partial
from typing import ClassVar

from gpulab.components.idle import Barrier, WatchedCluster
from gpulab.components.jobs import NAMESPACE, JobDemand, Submitter
from gpulab.components.replay_clock import ReplayClock
from gpulab.components.tenancy import IMAGE
from gpulab.documents import Obj
from gpulab.hardware import gpus
from gpulab.hardware.shape import FAKE_GPUS
from gpulab.kube.concurrency import concurrently
from gpulab.kube.fields import PRIORITY_CLASS
from gpulab.kube.objects import NODE, POD, Kind, Ref, condition, deleting, labels, name, new, phase
from gpulab.observe.snapshot import Snapshot
from gpulab.support import timeouts

_GATE = Ref(POD, "gate", NAMESPACE)
_GATE_LABEL = "gpulab.dev/gate"
_OPEN = {_GATE_LABEL: "open"}
_NEEDS_OPEN_GATE = {
    "requiredDuringSchedulingIgnoredDuringExecution": [
        {"labelSelector": {"matchLabels": _OPEN}, "topologyKey": FAKE_GPUS}
    ]
}


class GroupSubmitter(Submitter):
    group_kind: ClassVar[Kind]
    #: The annotation by which a pod names its group.
    group_key: ClassVar[str]
    scheduler_name: ClassVar[str]

    def __init__(self, cluster: WatchedCluster, clock: ReplayClock, barrier: Barrier) -> None:
        super().__init__(cluster, clock)
        #: How long after a job's submission, and after its start, the scheduler acts otherwise.
        self._after_submission: set[float] = set()
        self._after_start: set[float] = set()
        self._running: set[str] = set()
        self._barrier = barrier
        self._waiting = False
        self._succeeded: list[str] = []

    def _group_spec(self, demand: JobDemand) -> Obj:
        """The fields of a PodGroup that are this scheduler's own."""
        return {}

    def prepare(self, demands: Sequence[JobDemand]) -> None:
        priorities = {demand.priority for demand in demands}
        classes = (new(Ref(PRIORITY_CLASS, _class(value)), value=value) for value in priorities)
        concurrently(self.kube.create, classes)
        workers = (node for node in self.cluster.snapshot().all(NODE) if FAKE_GPUS in labels(node))
        spec = {
            "nodeName": name(min(workers, key=lambda node: bool(gpus.why_unschedulable(node)))),
            "tolerations": [{"operator": "Exists"}],
            "containers": [{"name": "gate", "image": IMAGE}],
        }
        self.kube.create(new(_GATE, _OPEN, spec=spec))
        self._barrier.sync()

    def submit(self, demand: JobDemand) -> None:
        self._jobs[demand.name] = demand
        spec = {"queue": demand.queue, "minMember": demand.pods, **self._priority(demand)}
        group = new(self._group(demand.name), spec=spec | self._group_spec(demand))
        # KAI's JSON patches of annotations may take it that there are some.
        group["metadata"]["annotations"] = {"gpulab.dev/replayed": "true"}
        self.kube.create(group)
        self._start(demand)
        for delay in self._after_submission:
            self.clock.set_timer(delay)

    def end(self, names: Sequence[str]) -> None:
        for job in names:
            del self._jobs[job]
        if not self._waiting:
            concurrently(self._remove, names)
            return
        # Were they deleted, the scheduler could see a group go before its pods, or after them.
        pods = [pod for job in names for pod in self._pods[job]]
        with self._all_at_once(len(pods)):
            concurrently(self._succeed, pods)
        self._succeeded += names

    def clear(self) -> None:
        self._waiting = False  # no job is left whose start the order of these ends could change
        super().clear()

    def _await_idle(self) -> set[str]:
        while True:
            self.cluster.await_writes()
            self.cluster.wait_for("a job is neither placed nor refused", self._all_decided)
            placed = self._placements()
            self._waiting = any(None in nodes for nodes in placed.values())
            if self._waiting and (pending := self._barrier.sync()):
                self.cluster.wait_for(pending, partial(self._moved, placed), timeouts.POLL)
            elif self._waiting and self._placements() != placed:
                continue
            elif victims := [job for job in placed if len(placed[job]) < self._jobs[job].pods]:
                self._restart(victims)
            else:
                break
        for job in self._succeeded:
            self._delete_group(job)
            self._delete_pods(job)
        self._succeeded.clear()
        running = {job for job, nodes in placed.items() if None not in nodes}
        if running - self._running or running.intersection(self._evicted):
            for delay in self._after_start:
                self.clock.set_timer(delay)
        self._running = running
        return running

    def _placements(self) -> dict[str, list[str | None]]:
        """For each job that has been given pods, the node of each that is left."""
        return {
            job: [
                pod["spec"].get("nodeName") for pod in self._current_pods(job) if not deleting(pod)
            ]
            for job in self._jobs
            if job in self._pods
        }

    def _moved(self, placed: object, _: Snapshot) -> bool:
        return self._placements() != placed

    def _all_decided(self, _: Snapshot) -> bool:
        # The newest job is the likeliest to be undecided.
        return all(_is_decided(self._current_pods(job)) for job in reversed(self._jobs))

    def _restart(self, victims: Sequence[str]) -> None:
        """A gang that has lost a pod starts over too."""
        with self._all_at_once(sum(self._jobs[job].pods for job in victims)):
            for job in victims:
                self._delete_pods(job)
                if self._note_eviction(job):
                    self._start(self._jobs[job])

    def _requeue(self, names: Sequence[str]) -> None:
        with self._all_at_once(len(names)):
            for job in names:
                self._start(self._jobs[job])

    @contextmanager
    def _all_at_once(self, changes: int) -> Iterator[None]:
        """Keep the scheduler from placing any pod until it has seen all these changes to pods.

        Every pod has affinity for the gate's label, and changes to pods arrive in order.
        """
        if changes == 1:
            yield
            return
        self.kube.patch(_GATE, {"metadata": {"labels": {_GATE_LABEL: "closed"}}})
        with self._queues_held():
            yield
        self.cluster.note_write(self.kube.patch(_GATE, {"metadata": {"labels": _OPEN}}))

    def _queues_held(self) -> AbstractContextManager[None]:
        """For a scheduler that decides anything about a group before it looks for nodes."""
        return nullcontext()

    def _start(self, demand: JobDemand) -> None:
        affinity = demand.pod.get("affinity", {}) | {"podAffinity": _NEEDS_OPEN_GATE}
        spec = {"schedulerName": self.scheduler_name, "affinity": affinity} | self._priority(demand)
        member = {self.group_key: demand.name}
        pods = [self._new_pod(demand, index, member, **spec) for index in range(demand.pods)]
        self._create_pods(demand.name, pods)

    def _succeed(self, pod: Obj) -> None:
        self.kube.patch(Ref.of(pod), {"status": {"phase": "Succeeded"}}, "status")

    def _remove(self, job: str) -> None:
        self._delete_pods(job)
        self._delete_group(job)

    def _delete_group(self, job: str) -> None:
        self.kube.delete(self._group(job))

    def _group(self, job: str) -> Ref:
        return Ref(self.group_kind, job, NAMESPACE)

    def _priority(self, demand: JobDemand) -> Obj:
        return {"priorityClassName": _class(demand.priority)}


def _class(priority: int) -> str:
    return f"replay-{priority}"


def _is_decided(pods: Sequence[Obj]) -> bool:
    """No pod is starting or stopping, and the scheduler has said something of those that wait."""
    unbound = [pod for pod in pods if "nodeName" not in pod["spec"]]
    bound = (pod for pod in pods if "nodeName" in pod["spec"])
    if any(deleting(pod) or phase(pod) != "Running" for pod in bound):
        return False
    return not unbound or any(condition(pod, "PodScheduled") for pod in unbound)
