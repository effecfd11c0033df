"""A lab's size and topology: blocks of racks of identical nodes, or pools of different ones."""

from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from gpulab.documents import Document, read_versioned
from gpulab.hardware.fake_node import MACHINE, FakeNode
from gpulab.hardware.labels import CONTROL_PLANE, FAKE_GPUS, GPU, H100, LEVELS, gpu_labels
from gpulab.hardware.pools import MAX_COUNT, MAX_NODES, PoolShape
from gpulab.hardware.shape_files import read_node_list, read_pools
from gpulab.hardware.syntax import InvalidField, check_count
from gpulab.support.paths import DATA, named_file

__all__ = ["CONTROL_PLANE", "FAKE_GPUS", "GPU", "LEVELS", "AnyShape", "Shape", "load_shape"]

_COUNTS = ("blocks", "racks_per_block", "nodes_per_rack", "gpus_per_node")


@dataclass(frozen=True)
class Shape:
    """A version 1 shape, whose nodes all have H100s."""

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
                **gpu_labels(H100, self.gpus_per_node),
            }
            for index in range(self.nodes)
        }

    def fake_nodes(self) -> list[FakeNode]:
        allocatable = MACHINE | {GPU: str(self.gpus_per_node)}
        return [FakeNode(name, labels, allocatable) for name, labels in self.workers().items()]

    def __str__(self) -> str:
        return (
            f"{self.blocks} blocks x {self.racks_per_block} racks x "
            f"{self.nodes_per_rack} nodes x {self.gpus_per_node} GPUs"
        )


#: Each has `name`, the counts `nodes` and `gpus`, and `fake_nodes()`.
AnyShape = Shape | PoolShape


def load_shape(name_or_path: str, base: Path | None = None) -> AnyShape:
    path = named_file("shape", name_or_path, DATA / "cluster" / "shapes", ".yaml", base or Path())
    if path.suffix.lower() in (".csv", ".tsv"):
        return read_node_list(path)
    document = read_versioned(path, 2, (*_COUNTS, "pools"))
    if document.body.get("version", 2 if "pools" in document.body else 1) == 1:
        return _read_counts(document)
    for key in _COUNTS:
        if key in document.body:
            raise document.error(f"{key} is for version 1; version 2 has only pools", key)
    return read_pools(document)


def _read_counts(document: Document) -> Shape:
    if "pools" in document.body:
        raise document.error("pools need `version: 2`", "version")
    if missing := [key for key in _COUNTS if key not in document.body]:
        raise document.error(f"a shape needs {', '.join(missing)}")
    counts: dict[str, Any] = {key: document.body[key] for key in _COUNTS}
    try:
        for key, count in counts.items():
            check_count(key, count, 1, MAX_COUNT)
    except InvalidField as error:
        raise document.error(str(error), *error.keys) from None
    shape = Shape(document.path.stem, **counts)
    if shape.nodes > MAX_NODES:
        raise document.error(f"the shape has {shape.nodes} nodes; the limit is {MAX_NODES}")
    return shape
