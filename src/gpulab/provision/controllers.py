"""The operation that waits for a component to work."""

import time
from collections.abc import Iterator

from gpulab.components.base import Component
from gpulab.documents import Obj, dig
from gpulab.kube.client import Kube, connect
from gpulab.kube.objects import CRD, DEPLOYMENT, POD, Ref, deleting, is_true, name, uid
from gpulab.observe.controllers import pods_of, restarts, trouble
from gpulab.provision import health
from gpulab.provision.operation import Change, lab_operation, unchanged
from gpulab.spec.lab import LabSpec
from gpulab.support.errors import LabError
from gpulab.support.waiting import wait_for

#: After this many crashes, waiting longer will not help.
_MAX_CRASHES = 3
#: A rollout that replaces a failing pod has made the new one by then.
_REPLACEMENT_SECONDS = 10
_FATAL_REASONS = ("ErrImageNeverPull", "ImagePullBackOff", "InvalidImageName", "RunContainerError")


@lab_operation
def ready(spec: LabSpec, component: Component) -> Iterator[Change]:
    """The component's Deployments are rolled out, and its webhook answers a server-side dry run."""
    kube = connect(spec.kubeconfig)
    if crd := _crd_newer_than_pods(kube, component):
        ref = Ref(DEPLOYMENT, component.deployments[0], component.namespace)
        yield Change(f"Restart {component.name}, so that it sees {crd}", restart, kube, ref)
    if _not_ready_reason(kube, spec, component):
        yield Change(f"Wait for {component.name} to answer", _wait, spec, component)
    else:
        unchanged(f"{component.name} answers")


def _not_ready_reason(kube: Kube, spec: LabSpec, component: Component) -> str | None:
    return health.not_ready_reason(kube, component) or component.verify_settings(kube, spec)


def restart(kube: Kube, deployment: Ref) -> None:
    """Delete a Deployment's pods. `kubectl rollout restart` would count as an edit of it."""
    found = kube.get(deployment)
    if not found:
        return
    for pod in pods_of(found, kube.items(POD, deployment.namespace)):
        kube.delete(Ref.of(pod))


def _crd_newer_than_pods(kube: Kube, component: Component) -> str | None:
    if not (crds := component.restart_after_crds()):
        return None
    pods = (pod for pod in kube.items(POD, component.namespace) if not deleting(pod))
    started = min((pod["metadata"]["creationTimestamp"] for pod in pods), default=None)
    if started is None:
        return None
    for crd in kube.items(CRD, metadata_only=True):
        if Ref.of(crd) in crds and crd["metadata"]["creationTimestamp"] > started:
            return name(crd)
    return None


def _wait(spec: LabSpec, component: Component) -> None:
    kube = connect(spec.kubeconfig)
    first_seen: dict[str, int] = {}

    def not_ready_reason() -> str | None:
        pods = kube.items(POD, component.namespace)
        is_late = time.monotonic() > replaced_by
        for pod in pods:
            crashes = restarts(pod) - first_seen.setdefault(uid(pod), restarts(pod))
            # An operator's agents may well crash while they wait for one another.
            own = any(name(pod).startswith(f"{prefix}-") for prefix in component.deployments)
            is_excused = uid(pod) in before and not (is_late and _will_never_run(pod, pods))
            failing = (own and crashes >= _MAX_CRASHES) or (_has_no_image(pod) and not is_excused)
            if failing and not is_true(pod, "Ready") and not deleting(pod):
                message = f"{component.name} does not start: {trouble(pod)}"
                if component.name in spec.choices.values:
                    message += "\n  check the values given for it"
                raise LabError(message)
        return _not_ready_reason(kube, spec, component)

    # A pod that was failing before this wait may be about to be replaced.
    before = {uid(pod) for pod in kube.items(POD, component.namespace) if _has_no_image(pod)}
    replaced_by = time.monotonic() + _REPLACEMENT_SECONDS
    wait_for(component.name, not_ready_reason, component.ready_timeout)


def _waiting_reasons(pod: Obj) -> set[str | None]:
    statuses = dig(pod, "status", "containerStatuses", default=[])
    return {dig(status, "state", "waiting", "reason") for status in statuses}


def _has_no_image(pod: Obj) -> bool:
    return not _waiting_reasons(pod).isdisjoint(_FATAL_REASONS)


def _will_never_run(pod: Obj, pods: list[Obj]) -> bool:
    """Whether its program cannot be run, and no newer pod has come to take its place."""
    created = pod["metadata"]["creationTimestamp"]
    others = (each for each in pods if uid(each) != uid(pod) and not deleting(each))
    has_successor = any(each["metadata"]["creationTimestamp"] >= created for each in others)
    return "RunContainerError" in _waiting_reasons(pod) and not has_successor
