"""What is known of a workload that neither runs nor has been refused."""

from gpulab.documents import Obj, dig
from gpulab.kube.objects import deleting, ended, name, phase
from gpulab.observe.snapshot import Snapshot
from gpulab.observe.types import Gang


def explain(gang: Gang, queue: str | None, snapshot: Snapshot) -> str:
    """Say what a gang waits for. A gang that was submitted by hand may have no controller."""
    pods = [pod for pod in gang.pods if not ended(pod)]
    if deleting(gang.root) or any(map(deleting, pods)):
        return "it is stopping"
    if waiting := [pod for pod in pods if phase(pod) != "Running"]:
        return _of_pod(waiting[0], snapshot)
    if warning := _warning(gang.root, snapshot):
        return warning
    if queue:
        return f"queue {queue} has not evaluated it yet"
    if dig(gang.root, "spec", "suspend"):
        return "it is suspended, and names no queue that would resume it"
    return "it has no pods yet"


def _of_pod(pod: Obj, snapshot: Snapshot) -> str:
    spec = pod["spec"]
    if "nodeName" in spec:
        statuses = dig(pod, "status", "containerStatuses", default=[])
        reasons = (dig(status, "state", "waiting", "reason") for status in statuses)
        starting, reason = f"pod {name(pod)} is starting", next(filter(None, reasons), None)
        return f"{starting}: {reason}" if reason else f"{starting} on {spec['nodeName']}"
    if gates := spec.get("schedulingGates"):
        return f"pod {name(pod)} is held by the scheduling gate {gates[0]['name']}"
    asked = f"no scheduler named {spec.get('schedulerName')} has answered"
    return _warning(pod, snapshot) or asked


def _warning(obj: Obj, snapshot: Snapshot) -> str | None:
    last = next(reversed(snapshot.events(obj)), {})
    return f"{last.get('reason')}: {last.get('message')}" if last.get("type") == "Warning" else None
