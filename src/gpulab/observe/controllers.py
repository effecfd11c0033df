"""Whether a controller's Deployment is up."""

from collections.abc import Iterable

from gpulab.documents import Obj, dig
from gpulab.kube.objects import (
    DAEMON_SET,
    Kind,
    condition,
    ended,
    is_true,
    matches,
    name,
    namespace,
)
from gpulab.support.errors import last_lines


def pods_of(deployment: Obj, pods: Iterable[Obj]) -> list[Obj]:
    selector = deployment["spec"]["selector"].get("matchLabels", {})
    return [
        pod
        for pod in pods
        if namespace(pod) == namespace(deployment) and matches(pod, selector) and not ended(pod)
    ]


def restarts(pod: Obj) -> int:
    statuses = dig(pod, "status", "containerStatuses", default=[])
    return sum(status["restartCount"] for status in statuses)


def trouble(pod: Obj) -> str:
    """What is known of why a pod is not, or was not, working."""
    for status in dig(pod, "status", "containerStatuses", default=[]):
        waiting = dig(status, "state", "waiting", default={})
        if stopped := dig(status, "state", "terminated") or dig(status, "lastState", "terminated"):
            log = last_lines(stopped.get("message", ""), 5)
            return f"{name(pod)} exited with code {stopped['exitCode']}\n{log}".rstrip()
        if waiting.get("message"):
            return f"{name(pod)}: {waiting['message']}"
    if unplaced := condition(pod, "PodScheduled").get("message"):
        return f"{name(pod)}: {unplaced}"
    return f"{name(pod)} is not ready"


def rollout_problem(deployment: Obj, pods: Iterable[Obj]) -> str | None:
    """Why this Deployment is not yet running, on its newest template alone, if it is not."""
    status = deployment.get("status", {})
    if Kind.of(deployment) == DAEMON_SET:
        wanted = status.get("desiredNumberScheduled")
        progress = status.get("updatedNumberScheduled"), status.get("numberReady")
    else:
        wanted = deployment["spec"]["replicas"]
        progress = status.get("updatedReplicas"), status.get("readyReplicas")
    own = pods_of(deployment, pods)
    if not wanted:
        return f"{name(deployment)} is scaled to zero, or selects no node"
    if unready := [pod for pod in own if not is_true(pod, "Ready")]:
        return trouble(unready[0])
    if failure := condition(deployment, "ReplicaFailure").get("message"):
        return f"{name(deployment)}: {failure}"
    seen = status.get("observedGeneration") == deployment["metadata"]["generation"]
    counts = {len(own), *progress}
    if not seen or counts != {wanted} or any("deletionTimestamp" in p["metadata"] for p in own):
        return f"{name(deployment)} is rolling out"
    return None
