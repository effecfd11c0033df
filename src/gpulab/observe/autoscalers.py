"""What Cluster Autoscaler and Karpenter have said of a pod, and whether nodes may be added."""

import re
from collections.abc import Iterable

from gpulab.documents import Obj, dig
from gpulab.kube.objects import DEPLOYMENT, EVENT, NODE, annotations_of, labels, name
from gpulab.observe.snapshot import Snapshot

_NAMES = re.compile("cluster-autoscaler|karpenter")
_COMING = ("TriggeredScaleUp", "Nominated")
_REFUSALS = ("NotTriggerScaleUp", "FailedScheduling")
#: A refusal with one of these words lasts only until a limit, a back-off or a shortage ends.
_FOR_NOW = re.compile("backoff|max |limit|not ready|unhealthy|offering|capacity", re.IGNORECASE)
#: The provider IDs of clusters that no cloud can add a node to.
_LOCAL_PROVIDERS = ("kind://", "k3s://", "kwok://", "minikube://")


def _is_autoscalers(event: Obj) -> bool:
    source = dig(event, "source", "component") or event.get("reportingComponent") or ""
    return bool(_NAMES.search(source)) or "ScaleUp" in event.get("reason", "")


def last_word(pods: Iterable[Obj], snapshot: Snapshot) -> Obj | None:
    """An autoscaler's newest event on one of these pods, or one that says that a node is coming."""
    events = (list(filter(_is_autoscalers, snapshot.events(pod))) for pod in pods)
    newest = [found[-1] for found in events if found]
    return next(filter(says_coming, newest), newest[0] if newest else None)


def says_coming(event: Obj) -> bool:
    return event.get("reason") in _COMING


def says_never(event: Obj) -> bool:
    """Whether an autoscaler found that no node which it could add would take the pod."""
    return event.get("reason") in _REFUSALS and not _FOR_NOW.search(event.get("message", ""))


def is_present(snapshot: Snapshot) -> bool:
    marks = (key for node in snapshot.all(NODE) for key in labels(node) | annotations_of(node))
    return (
        any(map(_is_autoscalers, snapshot.all(EVENT)))
        or any(_NAMES.search(name(deployment)) for deployment in snapshot.all(DEPLOYMENT))
        or any(map(_NAMES.search, set(marks)))
    )


def is_in_a_cloud(snapshot: Snapshot) -> bool:
    """A managed cluster's autoscaler runs out of sight, and says nothing until a pod waits."""
    providers = (dig(node, "spec", "providerID", default="") for node in snapshot.all(NODE))
    return any(each and not each.startswith(_LOCAL_PROVIDERS) for each in providers)
