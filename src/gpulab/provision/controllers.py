"""The operation that waits for a component to work."""

from __future__ import annotations

from collections.abc import Iterator

from gpulab.components.component import Component
from gpulab.kube.client import Kube, connect
from gpulab.kube.objects import CRD, DEPLOYMENT, POD, Ref, deleting, is_true, name, uid
from gpulab.model.documents import Obj, dig
from gpulab.model.errors import LabError
from gpulab.model.spec import LabSpec
from gpulab.model.waiting import wait_for
from gpulab.observe.controllers import pods_of, restarts, trouble
from gpulab.provision import health
from gpulab.provision.operation import Change, lab_operation, unchanged

#: This many crashes in one wait will not be cured by a longer one.
_CRASHES = 3
_HOPELESS = ("ErrImageNeverPull", "ImagePullBackOff", "InvalidImageName", "RunContainerError")


@lab_operation
def ready(lab: LabSpec, component: Component) -> Iterator[Change]:
    """The component's Deployments are rolled out, and its webhook answers a server-side dry run."""
    kube = connect(lab.kubeconfig)
    if late := _arrived_since_start(kube, component):
        ref = Ref(DEPLOYMENT, component.deployments[0], component.namespace)
        yield Change(f"Restart {component.name}, so that it sees {late}", restart, kube, ref)
    if _obstacle(kube, lab, component):
        yield Change(f"Wait for {component.name} to answer", _wait, lab, component)
    else:
        unchanged(f"{component.name} answers")


def _obstacle(kube: Kube, lab: LabSpec, component: Component) -> str | None:
    return health.obstacle(kube, component) or component.as_asked(kube, lab)


def restart(kube: Kube, deployment: Ref) -> None:
    """Delete its pods. `kubectl rollout restart` would count as an edit of the Deployment."""
    found = kube.get(deployment)
    for pod in pods_of(found, kube.items(POD, deployment.namespace)) if found else ():
        kube.delete(Ref.of(pod))


def _arrived_since_start(kube: Kube, component: Component) -> str | None:
    if not component.notices_late:
        return None
    pods = (pod for pod in kube.items(POD, component.namespace) if not deleting(pod))
    started = min((pod["metadata"]["creationTimestamp"] for pod in pods), default=None)
    for crd in kube.items(CRD, metadata_only=True) if started else ():
        if Ref.of(crd) in component.notices_late and crd["metadata"]["creationTimestamp"] > started:
            return name(crd)
    return None


def _wait(lab: LabSpec, component: Component) -> None:
    kube = connect(lab.kubeconfig)
    first_seen: dict[str, int] = {}

    def obstacle() -> str | None:
        for pod in kube.items(POD, component.namespace):
            crashes = restarts(pod) - first_seen.setdefault(uid(pod), restarts(pod))
            # An operator's agents may well crash while they wait for one another.
            own = any(name(pod).startswith(f"{each}-") for each in component.deployments)
            failing = (own and crashes >= _CRASHES) or (
                _has_no_image(pod) and uid(pod) not in before
            )
            if failing and not is_true(pod, "Ready") and not deleting(pod):
                hint = "\n  check the values given for it" * (component.name in lab.choices.values)
                raise LabError(f"{component.name} does not start: {trouble(pod)}{hint}")
        return _obstacle(kube, lab, component)

    # A pod that was failing before this wait may be about to be replaced.
    before = {uid(pod) for pod in kube.items(POD, component.namespace) if _has_no_image(pod)}
    wait_for(component.name, obstacle, component.patience)


def _has_no_image(pod: Obj) -> bool:
    statuses = dig(pod, "status", "containerStatuses", default=[])
    return any(dig(status, "state", "waiting", "reason") in _HOPELESS for status in statuses)
