"""What to do about each finding. Findings that one change answers share its words."""

from typing import Any

from gpulab.audit.exit_cost.causes import Blocker, Failure
from gpulab.audit.exit_cost.references import Surface
from gpulab.components.vendor_names import Feature
from gpulab.documents import Document

FOR_LOSS = {
    Feature.QUOTA: "give the namespace a ResourceQuota, which refuses pods and lends nothing",
    Feature.GANG: "use another gang scheduler, or let the workload start with some of its pods",
    Feature.PRIORITY: "give the pods a PriorityClass of your own",
    Feature.TOPOLOGY: "place the pods with node affinity or pod affinity",
    Feature.FRACTION: "request a whole GPU, a time-sliced one or a MIG slice",
}
#: The other couplings do no harm, or have a failure or a loss of their own.
FOR_COUPLING = {
    Surface.RBAC: "remove the scheduler's roles, accounts and API groups from RBAC",
    Surface.METRIC: "rewrite the queries of the scheduler's metrics",
}


def for_failure(blocker: Blocker, document: Document) -> str:
    value: Any = document.body
    if blocker.failure is Failure.MISSING_CRD:
        return f"replace or drop each {value['kind']}"
    if blocker.failure is Failure.MISSING_CLASS:
        for key in blocker.keys:
            value = value[key]
        return f"create the PriorityClass {value}"
    if blocker.failure is Failure.NO_NODE:
        return "stop requiring the scheduler's node labels and resources"
    return f"remove {blocker.keys[-1]}"
