"""Running workloads in the lab: each pod set in a namespace of its own, as many at once as fit."""

import time
from collections.abc import Iterator, Mapping, Sequence
from itertools import count

from gpulab import timeouts
from gpulab.audit.exit_cost.outcomes import TrialOutcome, TrialResult, outcome
from gpulab.audit.exit_cost.pod_sets import gpus, submitted
from gpulab.components.tenancy import plain_pod
from gpulab.documents import Obj
from gpulab.kube.client import ApiError, Kube, ensure_default_service_account
from gpulab.kube.objects import (
    EVENT,
    NAMESPACE,
    POD,
    Kind,
    Ref,
    ended,
    namespace,
    new,
    phase,
)
from gpulab.waiting import wait_for

#: With the lab's start and end, and a last batch, this keeps an audit within two minutes.
_TIME_LIMIT = 2 * timeouts.EXPECT
_SETTLE_TIMEOUT = timeouts.EXPECT / 2
_OUT_OF_TIME = TrialResult(TrialOutcome.UNKNOWN, "the audit's time ran out; give it fewer files")

#: The index of a workload, and that of one of its pod sets.
_Key = tuple[int, int]


class Trials:
    def __init__(self, kube: Kube, capacity: int) -> None:
        self._kube, self._capacity = kube, capacity
        self._numbers = count(1)
        self._deadline = time.monotonic() + _TIME_LIMIT

    def try_create(self, obj: Obj, keep: bool = False) -> TrialResult | None:
        """Create an object that is not a workload, and return the API server's refusal, if any.

        Unless `keep`, it is a dry run: a webhook or a quota of the user's would take effect.
        """
        if time.monotonic() > self._deadline:
            return _OUT_OF_TIME
        if self._kube.resource(Kind.of(obj)).namespaced:
            obj = _in_namespace(obj, "default")
        try:
            self._kube.create(obj, dry_run=not keep)
        except ApiError as error:
            return None if error.code == 409 else _refusal(error)
        return None

    def run(self, workloads: Sequence[Obj]) -> list[list[TrialResult]]:
        """Return each workload's results, by pod set. One that finds no room is rerun alone."""
        parts = [
            {(index, part): obj for part, obj in enumerate(submitted(workload))}
            for index, workload in enumerate(workloads)
        ]
        outcomes: dict[_Key, TrialResult] = {}
        for batch in self._batches(parts):
            outcomes |= self._run_batch({key: obj for own in batch for key, obj in own.items()})
            for own in batch:
                if len(batch) > 1 and any(outcomes[key].no_room for key in own):
                    outcomes |= self._run_batch(own)
        return [[outcomes[key] for key in own] for own in parts]

    def _batches(self, parts: Sequence[dict[_Key, Obj]]) -> Iterator[list[dict[_Key, Obj]]]:
        batch: list[dict[_Key, Obj]] = []
        used = 0
        for own in parts:
            needed = sum(map(gpus, own.values()))
            if batch and used + needed > self._capacity:
                yield batch
                batch, used = [], 0
            batch.append(own)
            used += needed
        if batch:
            yield batch

    def _run_batch(self, batch: Mapping[_Key, Obj]) -> dict[_Key, TrialResult]:
        if time.monotonic() > self._deadline:
            return dict.fromkeys(batch, _OUT_OF_TIME)
        outcomes, roots = {}, {}
        for key, workload in batch.items():
            placed = _in_namespace(workload, self._create_namespace())
            try:
                roots[key] = Ref.of(self._kube.create(placed))
            except ApiError as error:
                outcomes[key] = _refusal(error)
        if not roots:
            return outcomes
        self._wait_for_results(roots)
        # A pod counts as ignored only if the lab has since run a newer one.
        canary = self._run_canary()
        outcomes |= self._read_results(roots, last=True)
        self._remove([*roots.values(), canary])
        return outcomes

    def _create_namespace(self) -> str:
        name = f"trial-{next(self._numbers)}"
        self._kube.create(new(Ref(NAMESPACE, name)))
        ensure_default_service_account(self._kube, name)
        return name

    def _wait_for_results(self, roots: Mapping[_Key, Ref]) -> None:
        waiting, deadline = dict(roots), time.monotonic() + _SETTLE_TIMEOUT

        def busy() -> str | None:
            for key in self._read_results(waiting, last=False):
                del waiting[key]
            return (
                "their pods are still starting" if waiting and time.monotonic() < deadline else None
            )

        wait_for("the workloads", busy, _SETTLE_TIMEOUT + timeouts.REQUEST)

    def _read_results(self, roots: Mapping[_Key, Ref], last: bool) -> dict[_Key, TrialResult]:
        outcomes = {}
        for key, ref in roots.items():
            pods = self._kube.items(POD, ref.namespace)
            events = [] if pods else self._kube.items(EVENT, ref.namespace)
            if (root := self._kube.get(ref)) is None:
                outcomes[key] = TrialResult(TrialOutcome.UNKNOWN, "it was evicted", no_room=True)
            elif found := outcome(root, pods, events, last=last):
                outcomes[key] = found
        return outcomes

    def _run_canary(self) -> Ref:
        pod = _in_namespace(plain_pod("canary", 0), self._create_namespace())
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
            return None if all(map(ended, pods)) else "they are still running"

        wait_for("the pods of a trial to go", held, timeouts.DELETE)


def _in_namespace(obj: Obj, where: str) -> Obj:
    return obj | {"metadata": obj["metadata"] | {"namespace": where}}


def _refusal(error: ApiError) -> TrialResult:
    if error.code >= 500 or error.code in (401, 429):
        raise error
    return TrialResult(TrialOutcome.REFUSED, str(error))
