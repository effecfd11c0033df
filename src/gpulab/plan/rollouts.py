"""StatefulSets in a copy, whose templates hash otherwise than they did in the cluster."""

from collections.abc import Callable
from functools import partial

from gpulab.documents import Obj, dig
from gpulab.kube.client import ApiError, Kube
from gpulab.kube.concurrency import concurrently
from gpulab.kube.objects import POD, STATEFUL_SET, Kind, Ref, deleting, labels
from gpulab.observe.snapshot import Snapshot
from gpulab.support import timeouts
from gpulab.support.waiting import wait_for

_REVISION = "controller-revision-hash"


def held(obj: Obj) -> Obj:
    """An object as it is first stored: a StatefulSet replaces no pod until `resume`."""
    if Kind.of(obj) != STATEFUL_SET:
        return obj
    return obj | {"spec": obj["spec"] | {"updateStrategy": {"type": "OnDelete"}}, "status": {}}


def resume(kube: Kube, captured: Snapshot) -> None:
    """Give the pods that were up to date the copy's revision, and each set its own strategy."""
    concurrently(partial(_resume, kube, captured), captured.all(STATEFUL_SET))


def _resume(kube: Kube, captured: Snapshot, stateful_set: Obj) -> None:
    ref, newest = Ref.of(stateful_set), dig(stateful_set, "status", "updateRevision")

    def wait_until(what: str, holds: Callable[[Obj], object]) -> Obj:
        def problem() -> str | None:
            return None if holds(kube.get(ref) or {}) else f"its controller has not {what}"

        wait_for(str(ref), problem, timeouts.COMPONENT)
        return kube.get(ref) or {}

    def has_counted(found: Obj) -> bool:
        updated = sum(not deleting(pod) for pod in kube.items(POD, ref.namespace, revision))
        return bool(dig(found, "status", "updatedReplicas", default=0) >= updated)

    found = wait_until("seen it", lambda found: dig(found, "status", "updateRevision"))
    revision = {_REVISION: found["status"]["updateRevision"]}
    for pod in captured.owned_by(stateful_set, POD):
        if newest in (None, labels(pod).get(_REVISION)):
            try:
                kube.patch(Ref.of(pod), {"metadata": {"labels": revision}})
            except ApiError as error:
                if error.code != 404:  # a scheduler may have evicted it already
                    raise
    wait_until("seen which pods are up to date", has_counted)
    strategy = {"type": None} | stateful_set["spec"].get("updateStrategy", {})
    generation = kube.patch(ref, {"spec": {"updateStrategy": strategy}})["metadata"]["generation"]
    wait_until("seen its strategy", lambda each: each["status"]["observedGeneration"] >= generation)
