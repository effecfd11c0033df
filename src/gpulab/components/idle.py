"""How to tell that nothing is left to decide for one scheduler.

A refusal on an object may be older than the last change, and silence shows nothing. So gpulab
writes a sentinel that can never run, and waits for the scheduler to refuse it. Changes to one kind
reach a scheduler in order, so that refusal comes from a cycle that saw all the earlier ones.
"""

from abc import ABC, abstractmethod
from collections.abc import Callable
from contextlib import AbstractContextManager
from math import ceil
from typing import Protocol, Self

from gpulab.components.tenancy import IMAGE
from gpulab.documents import Obj
from gpulab.kube.client import Kube
from gpulab.kube.objects import POD, Kind, Ref, condition, new, uid
from gpulab.observe.snapshot import Snapshot
from gpulab.support.errors import LabError

#: The name of every sentinel, or its start.
SENTINEL = "gpulab-rest"
#: How long to wait before writing a sentinel again, since a scheduler can drop its answer.
REPEAT_AFTER = 5.0
#: How many evictions of one workload make a preemption loop.
LOOP_EVICTIONS = 4


class WatchedCluster(Protocol):
    """What barriers and submitters use of the runner's `Watcher`, which documents each method."""

    kube: Kube

    def snapshot(self) -> Snapshot: ...

    def wait_for(
        self, what: str, done: Callable[[Snapshot], object], patience: float | None = None
    ) -> bool: ...

    def interrupted_when(
        self, condition: Callable[[Snapshot], object]
    ) -> AbstractContextManager[None]: ...

    def note_write(self, obj: Obj) -> Obj: ...

    def await_writes(self) -> None: ...


def is_preemption_loop(evictions: float) -> bool:
    """Whether this many evictions of one workload, with no change from outside, make a loop."""
    return evictions >= LOOP_EVICTIONS


def is_part_of_loop(evictions: float) -> bool:
    """Whether a workload takes part in a loop that was just found. It may be one turn behind."""
    return is_preemption_loop(ceil(evictions) + 1)


class Barrier(ABC):
    """Tells when one scheduler is idle. It makes its sentinels when it first needs them."""

    def __init__(self, cluster: WatchedCluster, namespace: str) -> None:
        self.cluster, self.kube, self.namespace = cluster, cluster.kube, namespace
        self._made: list[Ref] = []

    @abstractmethod
    def sync(self) -> str | None:
        """Return once the scheduler has acted on all that was written before this call.

        Returns a decision that the watches do not show yet, or None if they show them all.
        """

    def __enter__(self) -> Self:
        return self

    def __exit__(self, failure: object, *_: object) -> None:
        try:
            while self._made:
                self.kube.delete(self._made.pop(), grace=0)
        except LabError:
            if not failure:  # which says more about a broken lab than this does
                raise

    def _ref(self, kind: Kind, name: str = SENTINEL) -> Ref:
        return Ref(kind, name, self.namespace if self.kube.resource(kind).namespaced else None)

    def _make(self, obj: Obj) -> Obj:
        """A sentinel that a killed command left is taken over."""
        made = self.kube.apply(obj)
        if (ref := Ref.of(obj)) not in self._made:
            self._made.append(ref)
        return made


class PodBarrier(Barrier):
    """For a scheduler that runs in cycles, and writes its refusal on each waiting pod."""

    _pod: Ref | None = None
    _questions = 0

    @abstractmethod
    def _make_sentinels(self) -> Obj:
        """Make a queue, a group in it, and a pod of that group. Returns the pod."""

    @abstractmethod
    def _pending_decision(self) -> str | None:
        """What a finished cycle has decided, that no pod shows yet."""

    def _is_refusal(self, said: Obj) -> bool:
        return said.get("reason") == "Unschedulable"

    def sync(self) -> str | None:
        # The first answer comes from a cycle that saw everything, and the second shows its end.
        self._ask()
        self._ask()
        return self._pending_decision()

    def _ask(self) -> None:
        """Take the sentinel's refusal away, and wait for the scheduler to write it again."""
        while True:
            if self._pod is None:
                self._pod = Ref.of(asked := self._make_sentinels())
            else:
                # Always a change: KAI can lose its answer, and then takes it for written until it
                # sees the pod anew.
                self._questions += 1
                status = {"conditions": None, "message": f"question {self._questions}"}
                asked = self.kube.patch(self._pod, {"status": status}, "status")

            def refused(cluster: Snapshot, asked: Obj = asked) -> bool:
                return self._is_refusal(condition(since(asked, cluster), "PodScheduled"))

            if self.cluster.wait_for("the refusal of a sentinel pod", refused, REPEAT_AFTER):
                return


def sentinel_pod(ref: Ref, scheduler: str, annotations: Obj, requests: Obj) -> Obj:
    """A pod that no node takes."""
    container = {"name": "marker", "image": IMAGE, "resources": {"requests": requests}}
    spec = {
        "schedulerName": scheduler,
        "nodeSelector": {"gpulab.dev/no-such-node": "true"},
        "automountServiceAccountToken": False,
        "containers": [container],
    }
    pod = new(Ref(POD, ref.name, ref.namespace), spec=spec)
    pod["metadata"]["annotations"] = annotations
    return pod


def since(written: Obj, cluster: Snapshot) -> Obj:
    """An object as the watch has it, if that is no older than `written`. Otherwise, nothing."""
    ref = Ref.of(written)
    found = cluster.get(ref.kind, ref.name, ref.namespace)
    if found is None or uid(found) != uid(written) or _version(found) < _version(written):
        return {}
    return found


def _version(obj: Obj) -> int:
    return int(obj["metadata"]["resourceVersion"])
