"""Grove: one object for all the roles of an inference service, scheduled as gangs."""

from __future__ import annotations

from gpulab.components.component import Chart, Component, Program
from gpulab.components.probes import TEMPLATE, dry_run
from gpulab.kube.client import Kube
from gpulab.kube.objects import CRD, Kind, Ref
from gpulab.model.documents import dig
from gpulab.observe.grove import POD_CLIQUE_SET

_NAMESPACE = "grove-system"
_REGISTRY = "ghcr.io/ai-dynamo/grove"
_TOPOLOGY_BINDING = Kind(POD_CLIQUE_SET.api_version, "ClusterTopologyBinding")


def _probe(kube: Kube) -> str | None:
    clique = {"roleName": "probe", "replicas": 1, "podSpec": TEMPLATE["spec"]}
    spec = {"replicas": 1, "template": {"cliques": [{"name": "probe", "spec": clique}]}}
    answer = dry_run(kube, POD_CLIQUE_SET, spec, _NAMESPACE)
    if not dig(answer, "spec", "template", "terminationDelay"):
        return "its webhook did not default a PodCliqueSet"
    return None


def _unreconciled(kube: Kube, binding: Ref) -> str | None:
    # Its webhook reads bindings from a cache, and refuses a set that names one which is not there.
    found = kube.get(binding)
    if found and dig(found, "status", "observedGeneration") == found["metadata"]["generation"]:
        return None
    statuses = dig(found, "status", "schedulerTopologyStatuses", default=[])
    messages = [status["message"] for status in statuses if status.get("message")]
    return "; ".join(messages) or "Grove has not reconciled it"


GROVE = Component(
    name="grove",
    namespace=_NAMESPACE,
    module=None,
    chart=Chart(f"oci://{_REGISTRY}/grove-charts", version_prefix="v"),
    # It reads its namespace from the path at which a pod's service account is mounted.
    programs=(Program("grove-operator", f"{_REGISTRY}/grove-operator", sandboxed=True),),
    version_keys=("image.tag",),
    deployments=("grove-operator",),
    probe=_probe,
    mark=Ref(CRD, "podcliquesets.grove.io"),
    injects=(f"{_REGISTRY}/grove-initc",),
    notices_late=(Ref(CRD, "topologies.kai.scheduler"),),
    unusable={_TOPOLOGY_BINDING: _unreconciled},
)
