"""KAI Scheduler: a pod scheduler with queues and gangs. Its chart holds only its operator."""

from __future__ import annotations

from gpulab.components import prometheus
from gpulab.components.component import Chart, Component, Program
from gpulab.components.probes import dry_run
from gpulab.kube.client import Kube
from gpulab.kube.objects import CRD, Kind, Ref, condition, name, new
from gpulab.model.documents import Obj
from gpulab.model.shape import LEVELS
from gpulab.observe.kai import QUEUE
from gpulab.observe.kinds import KAI_POD_GROUP
from gpulab.tools.go import Module

_NAMESPACE = "kai-scheduler"
_REGISTRY = "ghcr.io/kai-scheduler/kai-scheduler"
_SETTINGS = (Kind("kai.scheduler/v1", "Config"), Kind("kai.scheduler/v1", "SchedulingShard"))
_TOPOLOGY = Kind("kai.scheduler/v1alpha1", "Topology")

#: Each program, and its Deployment. The operator writes all but the first.
_PROGRAMS = {
    "operator": "kai-operator",
    "scheduler": "kai-scheduler-default",
    "binder": "binder",
    "podgrouper": "pod-grouper",
    "podgroupcontroller": "podgroup-controller",
    "queuecontroller": "queue-controller",
    "admission": "admission",
}
_REACHES = {"scheduler": (prometheus.ADDRESS,)}


def _shard(values: Obj) -> list[Obj]:
    return [new(Ref(_SETTINGS[1], "default"), spec=values.get("shardSpec") or {})]


def _probe(kube: Kube) -> str | None:
    for obj in (obj for kind in _SETTINGS for obj in kube.items(kind)):
        working = condition(obj, "Reconciling")
        seen = working.get("observedGeneration") == obj["metadata"]["generation"]
        if not seen or working["status"] == "True":
            return f"its operator has not yet applied {obj['kind']} {name(obj)}"
    # Three controllers, each with a webhook of its own.
    dry_run(kube, QUEUE, {"resources": {}})
    dry_run(kube, KAI_POD_GROUP, {"minMember": 1}, _NAMESPACE)
    dry_run(kube, _TOPOLOGY, {"levels": [{"nodeLabel": LEVELS["node"]}]})
    return None


KAI = Component(
    name="kai",
    namespace=_NAMESPACE,
    module=Module(
        "kai",
        "github.com/kai-scheduler/KAI-scheduler",
        programs={program: f"cmd/{program}" for program in _PROGRAMS},
        minutes=6,
        files={"chart": "deployments/kai-scheduler"},
    ),
    chart=Chart(f"oci://{_REGISTRY}/kai-scheduler", version_prefix="v"),
    # Three of them serve on port 9443 of every interface, and cannot be told otherwise.
    programs=tuple(
        Program(each, f"{_REGISTRY}/{each}", sandboxed=True, reaches=_REACHES.get(each, ()))
        for each in _PROGRAMS
    ),
    version_keys=("global.tag",),
    deployments=tuple(_PROGRAMS.values()),
    probe=_probe,
    mark=Ref(CRD, "queues.scheduling.run.ai"),
    applied_by_hook="kai-config-manifest",
    beyond_chart=_shard,
)
