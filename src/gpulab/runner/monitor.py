"""Detecting a controller that dies or hangs, which must not pass for a decision."""

from collections.abc import Sequence
from functools import partial

from gpulab.components.base import Component
from gpulab.documents import Obj
from gpulab.kube.client import Kube, Unreachable
from gpulab.kube.objects import POD, Ref, deleting, is_true, labels, namespace, uid
from gpulab.observe.controllers import pods_of, restarts, trouble
from gpulab.observe.snapshot import Snapshot
from gpulab.provision import health
from gpulab.support import timeouts
from gpulab.support.errors import LabError
from gpulab.support.waiting import wait_for

NO_VERDICT = "so this run says nothing about the scheduler"


class ControllerMonitor:
    """Remembers the controllers' pods at the start of a run. They must last until its end."""

    def __init__(
        self, kube: Kube, components: Sequence[Component], cluster: Snapshot, probing: bool = True
    ) -> None:
        self._kube, self._probed = kube, components if probing else ()
        self._pods: list[tuple[str, Obj]] = [
            (labels(pod).get("component", "Kubernetes"), pod)
            for pod in cluster.all(POD)
            if namespace(pod) == "kube-system" and labels(pod).get("tier") == "control-plane"
        ]
        for component in components:
            for name in component.deployments:
                deployment = kube.get(Ref(component.deployment_kind, name, component.namespace))
                pods = pods_of(deployment, cluster.all(POD)) if deployment else []
                if not pods:
                    raise LabError(f"{component.name} has no pod of {name}, {NO_VERDICT}")
                self._pods += [(component.name, pod) for pod in pods]

    def release(self) -> None:
        """Before an upgrade, which replaces these pods: their going must not hide its error."""
        self._pods = []

    def check(self, cluster: Snapshot) -> None:
        for owner, before in self._pods:
            ref = Ref.of(before)
            now = cluster.get(POD, ref.name, ref.namespace)
            if now is None or uid(now) != uid(before) or deleting(now):
                why = f"its pod {ref.name} was deleted"
            elif restarts(now) != restarts(before) or (
                is_true(before, "Ready") and not is_true(now, "Ready")
            ):
                why = trouble(now)
            else:
                continue
            raise LabError(f"{owner} stopped during the run, {NO_VERDICT}: {why}")

    def probe(self) -> None:
        """Try each component for real: a controller can hang while its pod is still Ready."""
        for component in self._probed:
            # An operator may be in the middle of reconciling. One that hangs takes longer to fail.
            why = partial(health.probe, self._kube, component)
            try:
                wait_for("its probe", why, timeouts.TRANSPORT)
            except Unreachable:
                raise
            except LabError as error:
                raise LabError(f"{component.name} does not answer, {NO_VERDICT}: {error}") from None
