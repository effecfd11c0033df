"""A lab's size and topology: blocks of racks of nodes of GPUs."""

from __future__ import annotations

from dataclasses import dataclass, field
from itertools import product
from pathlib import Path

from gpulab.model.documents import read_versioned
from gpulab.model.paths import DATA, named_file

GPU = "nvidia.com/gpu"

#: The node label for each level of the topology, widest first.
LEVELS = {
    "block": "gpulab.dev/block",
    "rack": "gpulab.dev/rack",
    "node": "kubernetes.io/hostname",
}

#: Marks a node whose GPUs gpulab made up. Only such nodes are ever edited.
FAKE_GPUS = "gpulab.dev/fake-gpus"
#: The label, and the taint, of a node that takes no workloads.
CONTROL_PLANE = "node-role.kubernetes.io/control-plane"

_COUNTS = ("blocks", "racks_per_block", "nodes_per_rack", "gpus_per_node")
_MOST_NODES = 5000  # the largest cluster that Kubernetes supports

# What GPU Feature Discovery reports for an H100 SXM.
_H100 = {
    "nvidia.com/gpu.present": "true",
    "nvidia.com/gpu.product": "NVIDIA-H100-80GB-HBM3",
    "nvidia.com/gpu.family": "hopper",
    "nvidia.com/gpu.memory": "81559",
    "nvidia.com/gpu.compute.major": "9",
    "nvidia.com/gpu.compute.minor": "0",
    "nvidia.com/gpu.replicas": "1",
    "nvidia.com/gpu.sharing-strategy": "none",
    "nvidia.com/mig.capable": "true",
}


@dataclass(frozen=True)
class Shape:
    name: str = field(compare=False)
    blocks: int
    racks_per_block: int
    nodes_per_rack: int
    gpus_per_node: int

    @property
    def nodes(self) -> int:
        return self.blocks * self.racks_per_block * self.nodes_per_rack

    @property
    def gpus(self) -> int:
        return self.nodes * self.gpus_per_node

    def worker_labels(self) -> list[dict[str, str]]:
        """The labels of each worker, in order. Racks are numbered across the whole lab."""
        racks = range(self.blocks * self.racks_per_block)
        return [
            {
                LEVELS["block"]: f"block-{rack // self.racks_per_block + 1}",
                LEVELS["rack"]: f"rack-{rack + 1}",
                FAKE_GPUS: "true",
                "nvidia.com/gpu.count": str(self.gpus_per_node),
                **_H100,
            }
            for rack, _ in product(racks, range(self.nodes_per_rack))
        ]

    def workers(self) -> dict[str, dict[str, str]]:
        """Each worker's name, which is the same on every target, and its labels."""
        return {f"node-{n}": labels for n, labels in enumerate(self.worker_labels(), start=1)}

    def __str__(self) -> str:
        return (
            f"{self.blocks} blocks x {self.racks_per_block} racks x "
            f"{self.nodes_per_rack} nodes x {self.gpus_per_node} GPUs"
        )


def load_shape(name_or_path: str, base: Path | None = None) -> Shape:
    path = named_file("shape", name_or_path, DATA / "cluster" / "shapes", ".yaml", base or Path())
    document = read_versioned(path, 1, _COUNTS)
    for key in _COUNTS:
        count = document.body.get(key)
        if type(count) is not int or count < 1:
            raise document.error(f"{key} must be a whole number, 1 or more", key)
    shape = Shape(path.stem, **{key: document.body[key] for key in _COUNTS})
    if shape.nodes > _MOST_NODES:
        raise document.error(f"this makes {shape.nodes} nodes; the most is {_MOST_NODES}")
    return shape
