"""How to tell that nothing is left to decide for Volcano."""

from collections import Counter

from gpulab import timeouts
from gpulab.components.rest import MARKER, PodBarrier, Resting, marker_pod
from gpulab.components.volcano import reasons
from gpulab.components.volcano.api import POD_GROUP, QUEUE
from gpulab.documents import Obj, dig
from gpulab.kube.client import ApiError
from gpulab.kube.objects import POD, annotations_of, deleting, name, namespace, new, phase
from gpulab.waiting import wait_for

SCHEDULER_NAME = "volcano"
GROUP_KEY = str(POD_GROUP.group_key)
_GROUP = f"{MARKER}-volcano"
#: A PodGroup's namespace and name.
_Group = tuple[str | None, str | None]


class VolcanoBarrier(PodBarrier):
    def _make_markers(self) -> Obj:
        self._make(new(self._ref(QUEUE), spec={"weight": 1}))
        # A gang that lacks a pod, and asks for nothing, is never tried and moves no queue's share.
        group = self._ref(POD_GROUP.kind, _GROUP)

        def refused() -> str | None:
            try:
                self._make(new(group, spec={"minMember": 2, "queue": MARKER}))
            except ApiError as error:  # until Volcano's webhook has seen the queue open
                return str(error)
            return None

        wait_for("Volcano's marker queue", refused, timeouts.REQUEST)
        return self._make(marker_pod(group, SCHEDULER_NAME, {GROUP_KEY: group.name}, {}))

    def await_groups(self) -> None:
        """Wait for a cycle that has seen every change to a PodGroup, by spoiling a count."""
        group = self._ref(POD_GROUP.kind, _GROUP)
        self.kube.patch(group, {"status": {"running": 1}})

        def wrong() -> str | None:
            return "it has not" if dig(self.kube.get(group), "status", "running") else None

        wait_for("Volcano to recount a marker's pods", wrong, timeouts.COMPONENT)

    def _under_way(self) -> str | None:
        """Volcano binds and evicts after a cycle's end, but reports its decisions before."""
        cluster, waiting, promised = self.cluster.snapshot(), set(), False
        bound, running = Counter[_Group](), Counter[_Group]()
        for pod in cluster.all(POD):
            group = namespace(pod), annotations_of(pod).get(GROUP_KEY)
            if "nodeName" in pod["spec"]:
                bound[group] += 1
                running[group] += phase(pod) == "Running" and not deleting(pod)
            elif reasons.is_making_room(node := reasons.promised_node(pod), cluster):
                return f"Volcano is making room for {namespace(pod)}/{name(pod)}"
            else:
                waiting.add(group)
                promised |= node is not None
        for found in self.kube.items(POD_GROUP.kind):
            group, status = (namespace(found), name(found)), found.get("status", {})
            placed = status.get("phase") == "Running"
            if placed and group in waiting and bound[group] < found["spec"].get("minMember", 1):
                return f"Volcano is binding {namespace(found)}/{name(found)}"
            if promised and status.get("running", 0) < running[group]:
                return f"Volcano is evicting from {namespace(found)}/{name(found)}"
        return None


RESTING = Resting(VolcanoBarrier)
