"""How to tell that nothing is left to decide for KAI."""

from gpulab.components.kai.api import POD_GROUP, QUEUE
from gpulab.components.kai.observe import DEFAULTS
from gpulab.components.rest import MARKER, PodBarrier, Resting, marker_pod
from gpulab.documents import Obj, dig
from gpulab.kube.objects import POD, Kind, name, namespace, new

GROUP_KEY = str(POD_GROUP.group_key)
_BIND_REQUEST = Kind("scheduling.run.ai/v1alpha2", "BindRequest")


class KaiBarrier(PodBarrier):
    def _make_markers(self) -> Obj:
        # A pod over its queue's limit is refused at once, and always in the same words.
        none = {"quota": 0, "limit": 0, "overQuotaWeight": 0}
        limits = {"resources": dict.fromkeys(("gpu", "cpu", "memory"), none)}
        self._make(new(self._ref(QUEUE), spec=limits))
        group = self._ref(POD_GROUP.kind, f"{MARKER}-kai")
        self._make(new(group, spec={"minMember": 1, "queue": MARKER}))
        names = DEFAULTS | self.cluster.snapshot().settings.get("kai", {})
        member = {GROUP_KEY: group.name}
        return self._make(marker_pod(group, names["scheduler_name"], member, {"cpu": "1m"}))

    def _is_refusal(self, said: Obj) -> bool:
        # Until the marker's queue has reached KAI, earlier changes to queues may not have either.
        return super()._is_refusal(said) and "does not exist" not in said["message"]

    def _under_way(self) -> str | None:
        """A cycle ends only once its evictions and its BindRequests are written."""
        cluster = self.cluster.snapshot()
        for request in self.kube.items(_BIND_REQUEST, metadata_only=True):
            pod = cluster.get(POD, name(request), namespace(request))
            if pod and not dig(pod, "spec", "nodeName"):
                return f"KAI is binding {namespace(pod)}/{name(pod)}"
        return None


RESTING = Resting(KaiBarrier)
