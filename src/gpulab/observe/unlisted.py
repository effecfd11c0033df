"""Requests for a resource that no node lists. Schedulers often word these as a lack of room."""

from collections.abc import Iterable
from dataclasses import replace

from gpulab.documents import dig
from gpulab.kube.objects import NODE, name
from gpulab.observe.devices import DEVICE_CLASS
from gpulab.observe.snapshot import Snapshot
from gpulab.observe.types import Cause, Refusal


def unlisted(asked: Iterable[str], snapshot: Snapshot) -> list[str]:
    """The extended resources among these that no node lists, not even with an amount of 0."""
    if not snapshot.all(NODE):  # the user may not list them
        return []
    extended = {resource for resource in asked if "/" in resource or "hugepages-" in resource}
    return sorted(extended - snapshot.derive(_listed))


def corrected(refusal: Refusal, asked: Iterable[str], snapshot: Snapshot) -> Refusal:
    """The refusal of pods that ask for these resources, as `misconfigured` if one is unlisted."""
    if refusal.cause is Cause.MISCONFIGURED or not (missing := unlisted(asked, snapshot)):
        return refusal
    message = f"{refusal.message} (no node lists {', '.join(missing)})"
    return replace(refusal, cause=Cause.MISCONFIGURED, message=message, inferred=True)


def _listed(snapshot: Snapshot) -> set[str]:
    nodes = (dig(node, "status", "allocatable", default={}) for node in snapshot.all(NODE))
    listed = {resource for offered in nodes for resource in offered}
    # A scheduler can serve these from DRA devices.
    for found in snapshot.all(DEVICE_CLASS):
        listed.add(f"deviceclass.resource.kubernetes.io/{name(found)}")
        listed.add(dig(found, "spec", "extendedResourceName", default=""))
    return listed
