"""The work in a lab that no decision in a replay depends on. It is half the cost of each job."""

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import replace
from functools import partial

from gpulab.components.scheduler import Scheduler
from gpulab.documents import Obj, dig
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


@contextmanager
def events_refused(kube: Kube, scheduler: Scheduler) -> Iterator[None]:
    """A controller drops an event that it may not write."""
    roles = [
        role
        for role in kube.items(_CLUSTER_ROLE)
        if annotations_of(role).get("meta.helm.sh/release-namespace") == scheduler.namespace
        and any("events" in rule.get("resources", ()) for rule in role.get("rules") or ())
    ]
    for role in roles:
        rules = (_without_events(rule) for rule in role["rules"])
        kube.patch(Ref.of(role), {"rules": [rule for rule in rules if rule.get("resources") != []]})
    yield
    for role in roles:
        kube.patch(Ref.of(role), {"rules": role["rules"]})


def _without_events(rule: Obj) -> Obj:
    if "resources" not in rule:
        return rule
    return rule | {"resources": [each for each in rule["resources"] if each != "events"]}
