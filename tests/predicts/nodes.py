"""The nodes of generated clusters."""

from dataclasses import dataclass

GPU = "nvidia.com/gpu"
PRODUCT = "nvidia.com/gpu.product"
POOL = "gpulab.dev/pool"
HOSTNAME = "kubernetes.io/hostname"
ZONE = "topology.kubernetes.io/zone"
RACK = "example.com/rack"
NODE_GROUP = "volcano.sh/nodegroup-name"
TAINT = {"key": "example.com/reserved", "value": "true", "effect": "NoSchedule"}


@dataclass(frozen=True)
class Pool:
    name: str
    nodes: int
    cpu: int
    memory: str
    gpus: int = 0
    product: str | None = None

    def shape(self):
        return {key: value for key, value in vars(self).items() if value}

    def selector(self):
        return {PRODUCT: self.product} if self.gpus else {POOL: self.name}


#: Each pool has the most of one resource, so a pod can ask for what no one node has together.
H100 = Pool("h100", 3, cpu=48, memory="256Gi", gpus=4, product="NVIDIA-H100-80GB-HBM3")
A100 = Pool("a100", 2, cpu=24, memory="512Gi", gpus=8, product="NVIDIA-A100-SXM4-80GB")
CPU = Pool("cpu", 1, cpu=96, memory="128Gi")
GPU_POOLS = (H100, A100)
POOLS = (*GPU_POOLS, CPU)
MIXED_SHAPE = {"version": 2, "pools": [pool.shape() for pool in POOLS]}

UNIFORM_NODES, UNIFORM_GPUS = 6, 4
UNIFORM_SHAPE = {
    "blocks": 1,
    "racks_per_block": 1,
    "nodes_per_rack": UNIFORM_NODES,
    "gpus_per_node": UNIFORM_GPUS,
}


@dataclass(frozen=True)
class Node:
    """A node of `MIXED_SHAPE`, with what one seed adds to it."""

    name: str
    pool: Pool
    zone: str
    tainted: bool = False
    cordoned: bool = False
    #: For Volcano's nodegroup plugin.
    group: str | None = None

    def selector(self):
        """With its pool's label, from which Kueue can tell the flavor."""
        return {HOSTNAME: self.name} | self.pool.selector()

    def labels(self):
        own = {ZONE: self.zone, RACK: self.zone.replace("zone", "rack"), POOL: self.pool.name}
        return self.selector() | own | ({NODE_GROUP: self.group} if self.group else {})

    def manifest(self):
        pool = self.pool
        amounts = {"cpu": str(pool.cpu), "memory": pool.memory, "pods": "110"}
        return {
            "apiVersion": "v1",
            "kind": "Node",
            "metadata": {"name": self.name, "labels": self.labels()},
            "spec": {"taints": [TAINT] * self.tainted, "unschedulable": self.cordoned},
            "status": {"allocatable": amounts | ({GPU: str(pool.gpus)} if pool.gpus else {})},
        }
