"""Installing Grove, and checking that it works."""

from gpulab.components.base import TEMPLATE, Chart, Component, Program, dry_run
from gpulab.components.grove.status import POD_CLIQUE_SET, POD_GANG, WORKLOAD_KIND, verdict
from gpulab.documents import dig
from gpulab.kube.client import Kube
from gpulab.kube.objects import CRD, Kind, Ref
from gpulab.observe.types import Observer, Stage
from gpulab.spec.lab import LabSpec

_NAMESPACE = "grove-system"
_REGISTRY = "ghcr.io/ai-dynamo/grove"
_TOPOLOGY_BINDING = Kind(POD_CLIQUE_SET.api_version, "ClusterTopologyBinding")


class Grove(Component, Observer):
    """An operator that holds gangs back. It has no queues, and places no pods."""

    kinds = records = (POD_GANG,)
    stage = Stage.OPERATOR
    verdict = staticmethod(verdict)

    def injected_images(self, spec: LabSpec) -> list[str]:
        return [f"{_REGISTRY}/grove-initc:{spec.pin(self.name)}"]

    def restart_after_crds(self) -> list[Ref]:
        return [Ref(CRD, "topologies.kai.scheduler")]

    def probe(self, kube: Kube) -> str | None:
        clique = {"roleName": "probe", "replicas": 1, "podSpec": TEMPLATE["spec"]}
        spec = {"replicas": 1, "template": {"cliques": [{"name": "probe", "spec": clique}]}}
        answer = dry_run(kube, POD_CLIQUE_SET, spec, _NAMESPACE)
        if not dig(answer, "spec", "template", "terminationDelay"):
            return "its webhook did not default a PodCliqueSet"
        return None

    def object_not_ready(self, kube: Kube, ref: Ref) -> str | None:
        if ref.kind != _TOPOLOGY_BINDING:
            return None
        # Its webhook reads bindings from a cache, and refuses a set that names one not yet in it.
        found = kube.get(ref)
        if found and dig(found, "status", "observedGeneration") == found["metadata"]["generation"]:
            return None
        statuses = dig(found, "status", "schedulerTopologyStatuses", default=[])
        messages = [status["message"] for status in statuses if status.get("message")]
        return "; ".join(messages) or "Grove has not reconciled it"


GROVE = Grove(
    name="grove",
    namespace=_NAMESPACE,
    module=None,
    chart=Chart(f"oci://{_REGISTRY}/grove-charts", version_prefix="v"),
    # It reads its namespace from the path at which a pod's service account is mounted.
    programs=(Program("grove-operator", f"{_REGISTRY}/grove-operator", sandboxed=True),),
    version_keys=("image.tag",),
    deployments=("grove-operator",),
    detect_by=Ref(CRD, "podcliquesets.grove.io"),
    workload_kinds=(WORKLOAD_KIND,),
)
