"""Deleting objects, and waiting for them to go."""

from collections.abc import Iterable, Sequence

from gpulab import timeouts
from gpulab.documents import Obj
from gpulab.kube.client import ApiError, Kube
from gpulab.kube.objects import CRD, Kind, Ref, condition
from gpulab.waiting import wait_for


def delete_and_wait(kube: Kube, refs: Sequence[Ref], what: str) -> None:
    """Delete these in order. `what` names the wait, in the error if one stays."""
    for ref in refs:
        kube.delete(ref)

    def remaining() -> str | None:
        for obj in filter(None, map(kube.get, refs)):
            if Kind.of(obj) == CRD:
                _resume_if_failed(kube, obj)
            return still_there([obj])
        return None

    wait_for(what, remaining, timeouts.DELETE)


def still_there(objects: Iterable[Obj]) -> str | None:
    """Names the first of these, and its finalizers."""
    for obj in objects:
        finalizers = ", ".join(obj["metadata"].get("finalizers", []))
        return f"{Ref.of(obj)} is still there" + (f", held by {finalizers}" if finalizers else "")
    return None


def _resume_if_failed(kube: Kube, crd: Obj) -> None:
    """An API server fails to finalize a CRD whose objects it has not yet cached.

    If its second attempt meets a write conflict, it makes no third for up to five minutes, unless
    the CRD is edited.
    """
    if condition(crd, "Terminating").get("reason") == "InstanceDeletionFailed":
        edit = {"gpulab.dev/deletion-resumed": crd["metadata"]["resourceVersion"]}
        try:
            kube.patch(Ref.of(crd), {"metadata": {"annotations": edit}})
        except ApiError as error:
            if error.code != 404:
                raise
