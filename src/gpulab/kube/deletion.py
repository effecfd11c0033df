"""Deleting objects, and waiting for them to go."""

from collections.abc import Iterable, Sequence

from gpulab.documents import Obj
from gpulab.kube.client import ApiError, Kube
from gpulab.kube.objects import CRD, Kind, Ref, condition
from gpulab.support import timeouts
from gpulab.support.waiting import wait_for


def delete_and_wait(kube: Kube, refs: Sequence[Ref], what: str) -> None:
    """Delete objects in order, and wait until they are gone. `what` names a timeout."""
    for ref in refs:
        kube.delete(ref)

    def remaining() -> str | None:
        obj = next(filter(None, map(kube.get, refs)), None)
        if obj is None:
            return None
        if Kind.of(obj) == CRD:
            _resume_if_failed(kube, obj)
        return still_there([obj])

    wait_for(what, remaining, timeouts.DELETE)


def still_there(objects: Iterable[Obj]) -> str | None:
    """A message that names the first of these objects and its finalizers, if there is one."""
    obj = next(iter(objects), None)
    if obj is None:
        return None
    finalizers = ", ".join(obj["metadata"].get("finalizers", []))
    return f"{Ref.of(obj)} is still there" + (f", held by {finalizers}" if finalizers else "")


def _resume_if_failed(kube: Kube, crd: Obj) -> None:
    """Edit a CRD whose deletion has failed, so that the API server tries again.

    An API server fails to finalize a CRD whose objects it has not yet cached. If its second attempt
    meets a write conflict, it makes no third for up to five minutes, unless the CRD is edited.
    """
    if condition(crd, "Terminating").get("reason") == "InstanceDeletionFailed":
        edit = {"gpulab.dev/deletion-resumed": crd["metadata"]["resourceVersion"]}
        try:
            kube.patch(Ref.of(crd), {"metadata": {"annotations": edit}})
        except ApiError as error:
            if error.code != 404:
                raise
