"""What the cluster does to a new pod, and a copy must do to its templates in its place."""

from dataclasses import dataclass

from gpulab.capture.model import Capture
from gpulab.components import kube_scheduler
from gpulab.components.registry import scheduler
from gpulab.documents import Obj
from gpulab.hardware import resources
from gpulab.kube.objects import NODE, pod_specs, tolerates
from gpulab.observe import creation, selectors
from gpulab.observe.snapshot import Snapshot


@dataclass(frozen=True)
class Admission:
    #: For each name by which pods ask for a scheduler that the copy has, its name in a lab.
    schedulers: dict[str, str]
    #: The resources whose pods the cluster gives a toleration of the taint with that key.
    tolerated: tuple[str, ...]

    @classmethod
    def of(cls, capture: Capture) -> "Admission":
        names = {kube_scheduler.NAME: kube_scheduler.NAME}
        for captured in capture.schedulers:
            own = scheduler(captured.name)
            configured = own.observer_settings(captured.configuration or {}).get("scheduler_name")
            stated = (configured, captured.flags.get("scheduler-name"))
            for called in filter(None, (*own.vendor_names.schedulers, *stated)):
                names[called] = own.lab_scheduler_name or called
        cluster = Snapshot.of(capture.everything())
        keys = sorted(
            {taint["key"] for node in capture.all(NODE) for taint in selectors.taints(node)}
        )
        return cls(names, tuple(key for key in keys if creation.adds_toleration(cluster, key)))

    def edit(self, obj: Obj) -> set[str]:
        """Edit an object's pod specs. Returns the schedulers that kube-scheduler stands in for."""
        unknown = set()
        for spec in pod_specs(obj.get("spec")):
            if called := spec.get("schedulerName"):
                unknown |= {called} - self.schedulers.keys()
                spec["schedulerName"] = self.schedulers.get(called, kube_scheduler.NAME)
            for resource in self.tolerated:
                added = creation.toleration(resource)
                if resource in resources.requests({"spec": spec}) and not tolerates(spec, added):
                    spec["tolerations"] = [*(spec.get("tolerations") or ()), added]
        return unknown
