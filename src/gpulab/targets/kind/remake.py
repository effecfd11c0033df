"""When a lab needs a new kind cluster, and who may give it one."""

from gpulab.errors import InputError
from gpulab.spec.request import ConvergeRequest
from gpulab.targets.kind.cluster import Cluster

_CHANGED = "its shape or settings changed"


def reason(kind: Cluster, nodes: int) -> str | None:
    """Why the lab needs a new cluster, if it does, given how many node containers it has."""
    if not nodes:
        return "there is none"
    if (made_from := kind.made_from()) is None or nodes != len(made_from["nodes"]):
        return "the last one is not whole"
    return None if made_from == kind.config() else _CHANGED


def approved(request: ConvergeRequest, nodes: int) -> bool:
    """Whether a cluster is to be replaced. Raises if it would have to be, and may not."""
    spec, kind = request.spec, Cluster(request.spec)
    if not nodes or not (why := reason(kind, nodes)):
        return False
    resized_by_default = nodes != spec.shape.nodes + 1 and not spec.choices.shape
    if why == _CHANGED and (resized_by_default or not request.may_remake):
        raise InputError(
            f"lab '{spec.name}' was made with another shape ({nodes - 1} workers) or "
            "other settings. Repeat those options, pick another --name, or delete and recreate "
            f"its cluster with `gpulab up --shape {spec.shape.name}`"
        )
    plan = f"Delete kind cluster {kind.name}, with all that is in it, and make it again: {why}"
    if not request.approve([plan]):
        raise InputError(
            f"kind cluster {kind.name} stays as it is, since a new one was not approved; "
            "in a script, run `gpulab up --yes`"
        )
    return True
