"""The operation that waits for a component to work."""

from __future__ import annotations

from collections.abc import Iterator

from gpulab.components.component import Component
from gpulab.kube.client import connect
from gpulab.kube.objects import POD, deleting, is_true, uid
from gpulab.model import timeouts
from gpulab.model.documents import Obj, dig
from gpulab.model.errors import LabError
from gpulab.model.spec import LabSpec
from gpulab.model.waiting import wait_for
from gpulab.observe.controllers import restarts, trouble
from gpulab.provision import health
from gpulab.provision.operation import Change, lab_operation, unchanged

#: This many crashes in one wait will not be cured by a longer one.
_CRASHES = 3
_HOPELESS = ("ErrImageNeverPull", "ImagePullBackOff", "InvalidImageName")


@lab_operation
def ready(lab: LabSpec, component: Component) -> Iterator[Change]:
    """The component's Deployments are rolled out, and its webhook answers a server-side dry run."""
    if health.obstacle(connect(lab.kubeconfig), component):
        yield Change(f"Wait for {component.name} to answer", _wait, lab, component)
    else:
        unchanged(f"{component.name} answers")


def _wait(lab: LabSpec, component: Component) -> None:
    kube = connect(lab.kubeconfig)
    first_seen: dict[str, int] = {}

    def obstacle() -> str | None:
        for pod in kube.items(POD, component.namespace):
            crashes = restarts(pod) - first_seen.setdefault(uid(pod), restarts(pod))
            failing = crashes >= _CRASHES or (_has_no_image(pod) and uid(pod) not in before)
            if failing and not is_true(pod, "Ready") and not deleting(pod):
                hint = "\n  check the values given for it" * (component.name in lab.choices.values)
                raise LabError(f"{component.name} does not start: {trouble(pod)}{hint}")
        return health.obstacle(kube, component)

    # A pod that was failing before this wait may be about to be replaced.
    before = {uid(pod) for pod in kube.items(POD, component.namespace) if _has_no_image(pod)}
    wait_for(component.name, obstacle, timeouts.COMPONENT)


def _has_no_image(pod: Obj) -> bool:
    statuses = dig(pod, "status", "containerStatuses", default=[])
    return any(dig(status, "state", "waiting", "reason") in _HOPELESS for status in statuses)
