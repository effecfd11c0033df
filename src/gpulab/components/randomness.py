"""Where a scheduler decides by chance, so that two runs with the same input may differ."""

from gpulab.components.kueue.api import RESOURCE_FLAVOR
from gpulab.documents import dig
from gpulab.observe.snapshot import Snapshot

_ALWAYS = {
    "kai": "KAI does not always place and evict the same jobs when they compete",
    "volcano": "Volcano picks at random among equal nodes, and among equal victims",
}
_PLACEMENT = "kube-scheduler picks at random among equal nodes, for a flavor with no topology"


def why_random(scheduler: str, cluster: Snapshot, nodes: int) -> str | None:
    has_topologies = all(dig(each, "spec", "topologyName") for each in cluster.all(RESOURCE_FLAVOR))
    return _ALWAYS.get(scheduler, None if nodes == 1 or has_topologies else _PLACEMENT)
