"""Running workloads in the lab: each in a namespace of its own, as many at once as fit."""

from __future__ import annotations

import time
from collections.abc import Iterator, Mapping, Sequence
from itertools import count

from gpulab.audit.exit_cost.outcomes import End, Outcome, outcome
from gpulab.audit.exit_cost.portable import gpus, submitted
from gpulab.audit.tenancy import plain_pod
from gpulab.kube.client import ApiError, Kube
from gpulab.kube.objects import (
    EVENT,
    NAMESPACE,
    POD,
    SERVICE_ACCOUNT,
    Kind,
    Ref,
    ended,
    namespace,
    new,
    phase,
)
from gpulab.model import timeouts
from gpulab.model.documents import Obj
from gpulab.model.waiting import wait_for

#: With the lab's start and end, and a last batch, this keeps an audit within two minutes.
_BUDGET = 2 * timeouts.EXPECT
_PATIENCE = timeouts.EXPECT / 2
_LATE = Outcome(End.UNKNOWN, "the audit's time ran out; give it fewer files")


class Trials:
    def __init__(self, kube: Kube, capacity: int) -> None:
        self._kube, self._capacity = kube, capacity
        self._numbers = count(1)
        self._deadline = time.monotonic() + _BUDGET

    def offer(self, obj: Obj, keep: bool = False) -> Outcome | None:
        """The API server's objection to an object that is no workload, if it has one.

        Unless `keep`, it is a dry run: a webhook or a quota of the user's would take effect.
        """
        if time.monotonic() > self._deadline:
            return _LATE
        if self._kube.resource(Kind.of(obj)).namespaced:
            obj = _placed(obj, "default")
        try:
            self._kube.create(obj, dry_run=not keep)
        except ApiError as error:
            return None if error.code == 409 else _refusal(error)
        return None

    def run(self, workloads: Sequence[Obj]) -> list[Outcome]:
        """What becomes of each. One that finds no room among others gets the lab to itself."""
        outcomes: dict[int, Outcome] = {}
        for batch in self._batches([submitted(each) for each in workloads]):
            for index, found in self._together(batch).items():
                again = found.cramped and len(batch) > 1
                outcomes[index] = self._together({index: batch[index]})[index] if again else found
        return [outcomes[index] for index in range(len(workloads))]

    def _batches(self, workloads: Sequence[Obj]) -> Iterator[dict[int, Obj]]:
        batch: dict[int, Obj] = {}
        for index, workload in enumerate(workloads):
            if batch and sum(map(gpus, (*batch.values(), workload))) > self._capacity:
                yield batch
                batch = {}
            batch[index] = workload
        if batch:
            yield batch

    def _together(self, batch: Mapping[int, Obj]) -> dict[int, Outcome]:
        if time.monotonic() > self._deadline:
            return dict.fromkeys(batch, _LATE)
        outcomes, roots = {}, {}
        for index, workload in batch.items():
            placed = _placed(workload, self._namespace())
            try:
                roots[index] = Ref.of(self._kube.create(placed))
            except ApiError as error:
                outcomes[index] = _refusal(error)
        if not roots:
            return outcomes
        self._settle(roots)
        # Silence counts only if the lab has since run a pod that came later.
        witness = self._witness()
        outcomes |= self._look(roots, last=True)
        self._remove([*roots.values(), witness])
        return outcomes

    def _namespace(self) -> str:
        name = f"trial-{next(self._numbers)}"
        self._kube.create(new(Ref(NAMESPACE, name)))
        self._kube.apply(new(Ref(SERVICE_ACCOUNT, "default", name)))  # its controller may be late
        return name

    def _settle(self, roots: Mapping[int, Ref]) -> None:
        waiting, deadline = dict(roots), time.monotonic() + _PATIENCE

        def busy() -> str | None:
            for index in self._look(waiting, last=False):
                del waiting[index]
            return "they are busy" if waiting and time.monotonic() < deadline else None

        wait_for("the workloads", busy, _PATIENCE + timeouts.REQUEST)

    def _look(self, roots: Mapping[int, Ref], last: bool) -> dict[int, Outcome]:
        outcomes = {}
        for index, ref in roots.items():
            pods = self._kube.items(POD, ref.namespace)
            events = [] if pods else self._kube.items(EVENT, ref.namespace)
            if (root := self._kube.get(ref)) is None:
                outcomes[index] = Outcome(End.UNKNOWN, "it was evicted", cramped=True)
            elif found := outcome(root, pods, events, last):
                outcomes[index] = found
        return outcomes

    def _witness(self) -> Ref:
        pod = _placed(plain_pod("witness", 0), self._namespace())
        pod["spec"]["priorityClassName"] = "system-node-critical"  # it runs on full nodes too
        ref = Ref.of(self._kube.create(pod))

        def waits() -> str | None:
            found = phase(self._kube.get(ref) or {})
            return None if found == "Running" else f"it is {found}, so the lab runs nothing"

        wait_for("a plain pod", waits, timeouts.EXPECT)
        return ref

    def _remove(self, roots: Sequence[Ref]) -> None:
        for ref in roots:
            self._kube.delete(ref)
        namespaces = {ref.namespace for ref in roots}

        def held() -> str | None:
            pods = (pod for pod in self._kube.items(POD) if namespace(pod) in namespaces)
            return None if all(map(ended, pods)) else "they still hold their nodes"

        wait_for("the pods of a trial to go", held, timeouts.DELETE)


def _placed(obj: Obj, where: str) -> Obj:
    return obj | {"metadata": obj["metadata"] | {"namespace": where}}


def _refusal(error: ApiError) -> Outcome:
    if error.code >= 500 or error.code in (401, 429):
        raise error
    return Outcome(End.REFUSED, str(error))
