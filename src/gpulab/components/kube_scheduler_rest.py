"""How to tell that nothing is left to decide for kube-scheduler."""

from gpulab.components.rest import MARKER, Barrier, marker_pod, since
from gpulab.documents import Obj, dig
from gpulab.kube.objects import POD, name, namespace
from gpulab.observe import placement
from gpulab.observe.snapshot import Snapshot

_NAME = "default-scheduler"


class KubeSchedulerBarrier(Barrier):
    def cross(self) -> str | None:
        if not (waiting := _waiting(self.cluster.snapshot())):
            return None
        # It tries a new pod before those that it refused earlier, and at least one of those before
        # the next new one comes. The last marker covers the binding, which follows a pod's cycle.
        for _ in range(len(waiting) + 2):
            self._await_refusal()
        for pod in _waiting(self.cluster.snapshot()):
            if dig(pod, "status", "nominatedNodeName"):
                return f"kube-scheduler is making room for {namespace(pod)}/{name(pod)}"
        return None

    def _await_refusal(self) -> None:
        ref = self._ref(POD)
        self.kube.delete(ref, grace=0)
        asked = self._make(marker_pod(ref, _NAME, {}, {}))

        def refused(cluster: Snapshot) -> bool:
            return bool(found := since(asked, cluster)) and placement.was_refused(found)

        self.cluster.until("kube-scheduler's refusal of a marker pod", refused)


def _waiting(cluster: Snapshot) -> list[Obj]:
    refused = filter(placement.was_refused, cluster.all(POD))
    return [pod for pod in refused if pod["spec"]["schedulerName"] == _NAME and name(pod) != MARKER]
