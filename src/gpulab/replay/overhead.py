"""The work in a lab that no decision in a replay depends on. It is half the cost of each job."""

from dataclasses import replace
from functools import partial

from gpulab.components.scheduler import Scheduler
from gpulab.documents import dig
from gpulab.kube.client import Kube
from gpulab.kube.objects import CRD, DEPLOYMENT, POD, Kind, Ref, annotations_of, name
from gpulab.support import timeouts
from gpulab.support.waiting import wait_for

_VALIDATION = Kind("admissionregistration.k8s.io/v1", "ValidatingWebhookConfiguration")
_CLUSTER_ROLE = Kind("rbac.authorization.k8s.io/v1", "ClusterRole")


def remove_overhead(kube: Kube, scheduler: Scheduler) -> Scheduler:
    """Call this once the user's manifests are in, and before any watch. It spoils the lab.

    Returns the scheduler with only the Deployments that still run.
    """
    for deployment in scheduler.unused_in_replay:
        kube.patch(Ref(DEPLOYMENT, deployment, scheduler.namespace), {"spec": {"replicas": 0}})
        stopping = partial(_pod_left, kube, scheduler.namespace, deployment)
        wait_for(f"{deployment} to stop", stopping, timeouts.DELETE)
    # From here on, only the controllers and the submitter write anything.
    for validation in kube.items(_VALIDATION, metadata_only=True):
        kube.delete(Ref(_VALIDATION, name(validation)))
    _drop_converted_versions(kube, scheduler.status_kind)
    if not scheduler.explains_in_events:
        _refuse_events(kube, scheduler.namespace)
    running = (each for each in scheduler.deployments if each not in scheduler.unused_in_replay)
    return replace(scheduler, deployments=tuple(running))


def _pod_left(kube: Kube, namespace: str, deployment: str) -> str | None:
    pods = map(name, kube.items(POD, namespace, metadata_only=True))
    return next((f"{pod} is there" for pod in pods if pod.startswith(f"{deployment}-")), None)


def _drop_converted_versions(kube: Kube, used: Kind) -> None:
    """The API server caches every version, and so calls a conversion webhook for each write."""
    version = used.api_version.partition("/")[2]
    for listed in kube.items(CRD, metadata_only=True):
        if name(listed).partition(".")[2] == used.group:
            spec = dig(kube.get(Ref(CRD, name(listed))), "spec")
            stored = [each for each in spec["versions"] if each["storage"]]
            if dig(spec, "conversion", "strategy") == "Webhook" and stored[0]["name"] == version:
                kube.patch(Ref(CRD, name(listed)), {"spec": {"versions": stored}})


def _refuse_events(kube: Kube, namespace: str) -> None:
    """A controller drops an event that it may not write."""
    for role in kube.items(_CLUSTER_ROLE):
        if annotations_of(role).get("meta.helm.sh/release-namespace") != namespace:
            continue
        rules = role.get("rules") or ()
        if any("events" in rule.get("resources", ()) for rule in rules):
            left = ((rule, [r for r in rule["resources"] if r != "events"]) for rule in rules)
            kept = [rule | {"resources": resources} for rule, resources in left if resources]
            kube.patch(Ref.of(role), {"rules": kept})
