from collections import Counter

import pytest

from gpulab.components import CATALOG
from gpulab.hardware.shape import LEVELS
from gpulab.observe.picture import picture
from gpulab.observe.types import Flavor, Queue


def test_only_workers_are_shown_in_the_order_of_the_topology(preemption):
    preemption.objects.reverse()
    nodes = picture(preemption.snapshot(), CATALOG, LEVELS).nodes
    assert [(node.block, node.rack, node.name, node.gpus, node.closed) for node in nodes] == [
        (f"block-{n // 4 + 1}", f"rack-{n // 2 + 1}", f"node-{n + 1}", 8, None) for n in range(8)
    ]


def test_gpus_are_held_by_pods_that_are_bound_and_have_not_ended(unqueued):
    nodes = picture(unqueued.snapshot(), CATALOG, LEVELS).nodes
    holders = Counter(holder.partition("/")[2] for node in nodes for holder in node.holders)
    assert holders == {"wide": 40, "gang": 24}


def test_queues_show_their_quota_and_use(queues):
    assert picture(queues.snapshot(), CATALOG, LEVELS).queues == (
        Queue("kueue", "held", 8, 0, flavors=(Flavor("gpu", 8, 0, 0),)),
        Queue("kueue", "open", 8, 8, flavors=(Flavor("gpu", 8, 8, 0),)),
        Queue("kueue", "strict", 8, 0, flavors=(Flavor("gpu", 8, 0, 0),)),
    )


def used(recording):
    return sum(queue.used for queue in picture(recording.snapshot(), CATALOG, LEVELS).queues)


@pytest.mark.parametrize("name", ["kueue-preemption", "kueue-partial-admission", "kueue-queues"])
def test_a_kueue_queues_use_is_kueues_own_sum_before_kueue_has_written_it(recorded, name):
    recording = recorded(name)
    written = [
        int(resource["total"])
        for queue in recording.all("ClusterQueue")
        for flavor in queue["status"].pop("flavorsReservation")
        for resource in flavor["resources"]
        if resource["name"] == "nvidia.com/gpu"
    ]
    assert used(recording) == sum(written) > 0


def test_pods_that_are_done_give_their_quota_back(preemption):
    urgent = preemption.all("Workload", "job-urgent")[0]
    urgent["status"]["reclaimablePods"] = [{"name": "main", "count": 1}]
    assert used(preemption) == 24


def test_a_nodes_pool_and_model_are_read_from_a_clouds_labels_too(preemption):
    first, second, third = (preemption.all("Node", f"node-{n}")[0] for n in (1, 2, 3))
    first["metadata"]["labels"] = {
        "cloud.google.com/gke-nodepool": "a3",
        "cloud.google.com/gke-accelerator": "nvidia-h100-80gb",
    }
    first["spec"] = {"unschedulable": True, "taints": [{"key": "a", "effect": "NoExecute"}]}
    first["status"]["conditions"] = [{"type": "Ready", "status": "Unknown"}]
    second["metadata"]["labels"], third["metadata"]["labels"] = {"karpenter.sh/nodepool": "web"}, {}
    second["status"]["allocatable"] = third["status"]["allocatable"] = {"cpu": "4"}
    rows = {node.name: node for node in picture(preemption.snapshot(), CATALOG, LEVELS).nodes}
    gpu, cpu = rows["node-1"], rows["node-2"]
    assert (gpu.pool, gpu.product, gpu.ready, gpu.cordoned) == (
        "a3",
        "nvidia-h100-80gb",
        False,
        True,
    )
    assert list(map(str, gpu.taints)) == ["a:NoExecute"]
    assert (cpu.pool, cpu.product, cpu.ready, cpu.taints) == ("web", None, True, ())
    assert "node-3" not in rows
