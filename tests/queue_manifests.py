"""Short ways to write each scheduler's queues, for the tests of `gpulab check`."""

import json

from gpulab.hardware.shape import GPU

KUEUE, KAI, VOLCANO = (
    "kueue.x-k8s.io/v1beta2",
    "scheduling.run.ai/v2",
    "scheduling.volcano.sh/v1beta1",
)
ANY_GPU = {"nvidia.com/gpu.present": "true"}
UNBOUNDED = {"quota": -1, "limit": -1, "overQuotaWeight": 1}


def obj(api_version, kind, called, **spec):
    return {"apiVersion": api_version, "kind": kind, "metadata": {"name": called}, "spec": spec}


def flavor(called="gpus", labels=ANY_GPU, **spec):
    return obj(KUEUE, "ResourceFlavor", called, nodeLabels=labels, **spec)


def cluster_queue(called, gpus=8, flavor="gpus", cpu=10_000, quota=None, **spec):
    """A ClusterQueue that takes back what it lends, and its LocalQueue."""
    amounts = {GPU: gpus, "cpu": cpu, "memory": "100Ti"}
    entries = [{"name": key, "nominalQuota": n} for key, n in amounts.items() if n is not None]
    entries[0] |= quota or {}
    group = {
        "coveredResources": [entry["name"] for entry in entries],
        "flavors": [{"name": flavor, "resources": entries}],
    }
    sound = {"namespaceSelector": {}, "preemption": {"reclaimWithinCohort": "Any"}}
    spec = sound | {"resourceGroups": [group]} | spec
    return [
        obj(KUEUE, "ClusterQueue", called, **{k: v for k, v in spec.items() if v is not None}),
        obj(KUEUE, "LocalQueue", called, clusterQueue=called),
    ]


def kai_queue(called, gpus=8, cpu=UNBOUNDED, parent=None, **gpu):
    resources = {"gpu": UNBOUNDED | {"quota": gpus} | gpu, "cpu": cpu, "memory": UNBOUNDED}
    return obj(
        KAI, "Queue", called, resources=resources, **{"parentQueue": parent} if parent else {}
    )


def volcano_queue(called, gpus=8, **spec):
    return obj(VOLCANO, "Queue", called, **{"deserved": {GPU: gpus}, "reclaimable": True} | spec)


def volcano_values(actions, *plugins):
    """Helm values with these actions, and these plugins beside the usual ones."""
    usual = [{"name": each} for each in ("priority", "gang", "predicates")]
    own = [{"name": each} if isinstance(each, str) else each for each in plugins]
    file = {"actions": actions, "tiers": [{"plugins": usual + own}]}
    return {"custom": {"scheduler_config_override": json.dumps(file)}}
