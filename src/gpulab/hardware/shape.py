"""A lab's size and topology: blocks of racks of nodes of GPUs."""

from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from gpulab.documents import read_versioned
from gpulab.paths import DATA, named_file
from gpulab.validation import Rule, check

GPU = "nvidia.com/gpu"

#: The node label for each level of the topology, widest first.
LEVELS = {
    "block": "gpulab.dev/block",
    "rack": "gpulab.dev/rack",
    "node": "kubernetes.io/hostname",
}

#: Marks a node whose GPUs are fake. Only such nodes are ever edited.
FAKE_GPUS = "gpulab.dev/fake-gpus"
#: The label, and the taint, of a node that takes no workloads.
CONTROL_PLANE = "node-role.kubernetes.io/control-plane"

_COUNTS = ("blocks", "racks_per_block", "nodes_per_rack", "gpus_per_node")
_COUNT = Rule(
    lambda n: type(n) is int and n >= 1, "{key} must be a whole number, 1 or more, with no quotes"
)
_MAX_NODES = 5000  # the largest cluster that Kubernetes supports
_MAX_COUNT = 100_000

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

    def workers(self) -> dict[str, dict[str, str]]:
        """Each worker's name, which is the same on every target, and its labels."""
        nodes_per_block = self.nodes_per_rack * self.racks_per_block
        return {
            f"node-{index + 1}": {
                LEVELS["block"]: f"block-{index // nodes_per_block + 1}",
                LEVELS["rack"]: f"rack-{index // self.nodes_per_rack + 1}",  # across the whole lab
                FAKE_GPUS: "true",
                "nvidia.com/gpu.count": str(self.gpus_per_node),
                **_H100,
            }
            for index in range(self.nodes)
        }

    def __str__(self) -> str:
        return (
            f"{self.blocks} blocks x {self.racks_per_block} racks x "
            f"{self.nodes_per_rack} nodes x {self.gpus_per_node} GPUs"
        )


def load_shape(name_or_path: str, base: Path | None = None) -> Shape:
    path = named_file("shape", name_or_path, DATA / "cluster" / "shapes", ".yaml", base or Path())
    document = read_versioned(path, 1, _COUNTS)
    if missing := [key for key in _COUNTS if key not in document.body]:
        raise document.error(f"a shape needs {', '.join(missing)}")
    counts: dict[str, Any] = {key: document.body[key] for key in _COUNTS}
    check(counts, dict.fromkeys(_COUNTS, _COUNT), document.error)
    for key, count in counts.items():
        if count > _MAX_COUNT:
            raise document.error(f"{key} is too large; the most is {_MAX_COUNT}", key)
    shape = Shape(path.stem, **counts)
    if shape.nodes > _MAX_NODES:
        raise document.error(f"this makes {shape.nodes} nodes; the most is {_MAX_NODES}")
    return shape
