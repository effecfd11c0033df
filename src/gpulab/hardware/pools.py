"""Shapes whose nodes differ: pools of identical nodes, and nodes listed one by one."""

from collections import Counter
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field
from math import ceil

from gpulab.hardware import resources, syntax
from gpulab.hardware.fake_node import HOST_LABEL, MACHINE, FakeNode, Taint, check_taints
from gpulab.hardware.labels import FAKE_GPUS, GPU, H100, LEVELS, POOL, PRODUCT, gpu_labels
from gpulab.hardware.syntax import InvalidField
from gpulab.kube.objects import OWNED

MAX_NODES = 5000  # the largest cluster that Kubernetes supports
MAX_COUNT = 100_000
#: Of labels, of taints and of resources, in one pool. Each is copied to every node.
MAX_ENTRIES = 100

_MIB = 2**20
_MAX_BYTES = 2**50
_LONGEST_NAME = 63 - len(f"-{MAX_NODES}")  # a node's name is also the value of a label
_RESERVED_LABELS = (POOL, FAKE_GPUS, HOST_LABEL, LEVELS["node"], *OWNED)
_FIELD_OF_RESOURCE = {GPU: "gpus", "cpu": "cpu", "memory": "memory"}
_LISTED_POOLS = 6

Quantity = str | int | float


@dataclass(frozen=True)
class Pool:
    """Identical nodes, named NAME-1, NAME-2 and so on. See docs/configuration.md for its fields."""

    name: str
    nodes: int
    gpus: int = 0
    product: str | None = None
    gpu_memory: Quantity | None = None
    cpu: Quantity | None = None
    memory: Quantity | None = None
    nodes_per_rack: int | None = None
    racks_per_block: int | None = None
    labels: Mapping[str, str] = field(default_factory=dict)
    taints: tuple[Taint, ...] = ()
    resources: Mapping[str, Quantity] = field(default_factory=dict)

    def __post_init__(self) -> None:
        syntax.check_name("pool", self.name, _LONGEST_NAME)
        syntax.check_count("nodes", self.nodes, 0, MAX_NODES)
        syntax.check_count("gpus", self.gpus, 0, MAX_COUNT)
        for key in ("nodes_per_rack", "racks_per_block"):
            if getattr(self, key) is not None:
                syntax.check_count(key, getattr(self, key), 1, MAX_COUNT)
        object.__setattr__(self, "taints", tuple(self.taints))
        self._check_taints()
        self._check_labels()
        self._check_resources()
        self._check_sizes()
        self._check_gpus()
        for key in ("labels", "taints", "resources"):
            if len(getattr(self, key)) > MAX_ENTRIES:
                raise InvalidField(f"a pool has at most {MAX_ENTRIES} {key}", key)

    def _check_taints(self) -> None:
        check_taints(self.taints)
        for index, taint in enumerate(self.taints):
            if taint.follows_state:
                message = f"Kubernetes sets and removes the taint {taint.key} itself"
                raise InvalidField(message, "taints", index)

    def _check_labels(self) -> None:
        syntax.check_labels(self.labels)
        for key in _RESERVED_LABELS:
            if key in self.labels:
                raise InvalidField(f"gpulab sets the label {key} itself", "labels", key)
        if PRODUCT in self.labels:
            raise InvalidField(f"set the label {PRODUCT} with `product`", "labels", PRODUCT)

    def _check_resources(self) -> None:
        if not isinstance(self.resources, Mapping):
            raise InvalidField("resources must be a mapping, such as {rdma/ib: 8}", "resources")
        for name, amount in self.resources.items():
            keys = "resources", name
            syntax.check_key("a resource's name", name, *keys)
            if own := _FIELD_OF_RESOURCE.get(name.lower()):
                raise InvalidField(f"set {name} with the pool's `{own}`", *keys)
            if "/" not in name and name not in MACHINE and not name.startswith("hugepages-"):
                raise InvalidField(f"the resource {name} needs a prefix: example.com/{name}", *keys)
            syntax.check_quantity(name, amount, "8", *keys)
            if resources.quantity(amount) % 1:
                raise InvalidField(f"{name} must be a whole number, not {amount}", *keys)
            if resources.quantity(amount) > _MAX_BYTES:
                raise InvalidField(f"{name} is too large; the limit is 1Pi", *keys)

    def _check_sizes(self) -> None:
        if self.cpu is not None:
            syntax.check_quantity("cpu", self.cpu, "64 or 63500m", "cpu")
            if not 0 < resources.quantity(self.cpu) <= MAX_COUNT:
                message = f"cpu counts a node's cores: more than 0, and at most {MAX_COUNT}"
                raise InvalidField(message, "cpu")
        for key in ("memory", "gpu_memory"):
            if (size := getattr(self, key)) is None:
                continue
            syntax.check_quantity(key, size, "80Gi", key)
            # Less is a number of GiB or MiB without its unit, or has m (milli) for M.
            if not 16 * _MIB <= (count := resources.quantity(size)) <= _MAX_BYTES:
                message = f"{key} of {size} is {count:f} bytes; give 16Mi to 1Pi, with its unit"
                raise InvalidField(message, key)

    def _check_gpus(self) -> None:
        for key in ("product", "gpu_memory"):
            if getattr(self, key) is not None and not self._has_gpus:
                raise InvalidField(f"{key} is for a pool with GPUs; set `gpus` too", key)
        if self.product == "":
            raise InvalidField("product is empty; name one, or leave it out", "product")
        if self.product is not None:
            syntax.check_value("the product", self.product, "product")

    @property
    def _has_gpus(self) -> bool:
        """A node whose GPUs are all cut into slices offers no whole one."""
        return bool(self.gpus) or any(name.startswith("nvidia.com/") for name in self.resources)

    @property
    def racks(self) -> int:
        return ceil(self.nodes / (self.nodes_per_rack or MAX_NODES))

    @property
    def blocks(self) -> int:
        return ceil(self.racks / (self.racks_per_block or MAX_NODES))

    def fake_nodes(self, blocks_before: int = 0, racks_before: int = 0) -> Iterator[FakeNode]:
        """Its nodes, in blocks and racks that are numbered after those of earlier pools."""
        sizes = {"cpu": self.cpu, "memory": self.memory, GPU: self.gpus, **self.resources}
        stated = {name: str(size) for name, size in sizes.items() if size or name in self.resources}
        labels = {POOL: self.name}
        if self._has_gpus:
            memory = int(resources.quantity(self.gpu_memory)) // _MIB if self.gpu_memory else None
            labels |= gpu_labels(self.product or H100, self.gpus, memory)
        for index in range(self.nodes):
            rack = index // (self.nodes_per_rack or MAX_NODES)
            block = rack // (self.racks_per_block or MAX_NODES)
            place = {
                LEVELS["block"]: f"block-{blocks_before + block + 1}",
                LEVELS["rack"]: f"rack-{racks_before + rack + 1}",
            }
            name = f"{self.name}-{index + 1}"
            yield FakeNode(name, {**place, **labels, **self.labels}, MACHINE | stated, self.taints)


@dataclass(frozen=True)
class PoolShape:
    """A version 2 shape.

    Example: `PoolShape("mine", (Pool("h100", 12, gpus=8), Pool("cpu", 3, cpu=64)))`.
    """

    name: str = field(compare=False)
    pools: tuple[Pool, ...] = ()
    #: Nodes given one by one, as in the copy of a real cluster.
    listed: tuple[FakeNode, ...] = ()

    def __post_init__(self) -> None:
        object.__setattr__(self, "pools", tuple(self.pools))
        object.__setattr__(self, "listed", tuple(self.listed))
        if not self.nodes:
            raise InvalidField("a shape needs at least one node", "pools")
        if self.nodes > MAX_NODES:
            raise InvalidField(
                f"the shape has {self.nodes} nodes; the limit is {MAX_NODES}", "pools"
            )
        seen = set()
        for index, pool in enumerate(self.pools):
            if pool.name in seen:
                raise InvalidField(f"two pools are named {pool.name}", "pools", index, "name")
            seen.add(pool.name)
        if self.listed:  # pools of different names cannot make the same node
            name, count = Counter(node.name for node in self.fake_nodes()).most_common(1)[0]
            if count > 1:
                raise InvalidField(f"two nodes are named {name}", "listed")

    @property
    def nodes(self) -> int:
        return sum(pool.nodes for pool in self.pools) + len(self.listed)

    @property
    def gpus(self) -> int:
        in_pools = sum(pool.nodes * pool.gpus for pool in self.pools)
        return in_pools + sum(node.gpus for node in self.listed)

    def fake_nodes(self) -> list[FakeNode]:
        """Every worker. Each pool starts a new block."""
        nodes: list[FakeNode] = []
        blocks = racks = 0
        for pool in self.pools:
            nodes += pool.fake_nodes(blocks, racks)
            blocks, racks = blocks + pool.blocks, racks + pool.racks
        return [*nodes, *self.listed]

    def __str__(self) -> str:
        if self.listed or len(self.pools) > _LISTED_POOLS:
            return f"{self.nodes} nodes with {self.gpus} GPUs"
        return ", ".join(
            f"{pool.nodes} {pool.name} nodes" + (f" x {pool.gpus} GPUs" if pool.gpus else "")
            for pool in self.pools
        )
