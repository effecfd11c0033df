"""One worker of a lab, as a scheduler sees it."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Self

from gpulab.documents import Obj, dig
from gpulab.hardware import resources, syntax
from gpulab.hardware.labels import GPU
from gpulab.hardware.syntax import InvalidField
from gpulab.kube import objects
from gpulab.support.errors import unknown

EFFECTS = ("NoSchedule", "PreferNoSchedule", "NoExecute")
#: What a worker has unless its pool says otherwise.
MACHINE = {"cpu": "128", "memory": "2Ti", "ephemeral-storage": "4Ti", "pods": "110"}
PLATFORM = {"kubernetes.io/os": "linux", "kubernetes.io/arch": "amd64"}
#: The node that runs a lab's controllers, and the label that sends their pods there.
HOST_NODE = "control-plane"
HOST_LABEL = "gpulab.dev/host"

UNREACHABLE = "node.kubernetes.io/unreachable"
#: The node controller gives these taints to a node that is not Ready, or is cordoned.
CLOSED_TAINTS = (UNREACHABLE, "node.kubernetes.io/not-ready", "node.kubernetes.io/unschedulable")
#: The node controller gives each of these taints to a node with that condition.
CONDITION_TAINTS = {
    "node.kubernetes.io/memory-pressure": "MemoryPressure",
    "node.kubernetes.io/disk-pressure": "DiskPressure",
    "node.kubernetes.io/pid-pressure": "PIDPressure",
    "node.kubernetes.io/network-unavailable": "NetworkUnavailable",
}


@dataclass(frozen=True, kw_only=True)
class Taint:
    key: str
    value: str = ""
    effect: str

    def __post_init__(self) -> None:
        syntax.check_key("a taint's key", self.key, "key")
        syntax.check_value(f"the value of the taint {self.key}", self.value, "value")
        if self.effect not in EFFECTS:
            raise InvalidField(unknown("effect", self.effect, EFFECTS), "effect")

    @property
    def follows_state(self) -> bool:
        """Whether the node controller adds and removes it."""
        return self.key in CLOSED_TAINTS or self.key in CONDITION_TAINTS

    def manifest(self) -> Obj:
        value = {"value": self.value} if self.value else {}
        return {"key": self.key, **value, "effect": self.effect}

    def __str__(self) -> str:
        """As kubectl writes it."""
        return f"{self.key}{'=' if self.value else ''}{self.value}:{self.effect}"


def taints_of(node: Obj) -> tuple[Taint, ...]:
    return tuple(
        Taint(key=taint["key"], value=taint.get("value") or "", effect=taint["effect"])
        for taint in dig(node, "spec", "taints", default=[])
    )


def check_taints(taints: Sequence[Taint]) -> None:
    seen = set()
    for index, taint in enumerate(taints):
        if not isinstance(taint, Taint):
            raise InvalidField("each taint must be a Taint(key=..., effect=...)", "taints", index)
        if (taint.key, taint.effect) in seen:
            message = f"the taint {taint.key} appears twice with the effect {taint.effect}"
            raise InvalidField(message, "taints", index)
        seen.add((taint.key, taint.effect))


@dataclass(frozen=True)
class FakeNode:
    """A node with exactly these labels and resources. A target adds only its own marks."""

    name: str
    labels: Mapping[str, str] = field(default_factory=dict)
    #: Quantities by resource, `pods` among them. They are its capacity too.
    allocatable: Mapping[str, str] = field(default_factory=MACHINE.copy)
    taints: tuple[Taint, ...] = ()
    cordoned: bool = False
    ready: bool = True

    def __post_init__(self) -> None:
        syntax.check_name("node", self.name, 253)
        if self.name == HOST_NODE or HOST_LABEL in self.labels:
            message = f"the name {HOST_NODE} and the label {HOST_LABEL} are reserved by gpulab"
            raise InvalidField(message, "name")
        object.__setattr__(self, "taints", tuple(self.taints))
        check_taints(self.taints)

    @classmethod
    def of(cls, node: Obj) -> Self:
        """The copy of a Node object."""
        amounts = dig(node, "status", "allocatable", default={})
        return cls(
            objects.name(node),
            dict(objects.labels(node)),
            {resource: str(amount) for resource, amount in amounts.items()},
            taints_of(node),
            cordoned=bool(dig(node, "spec", "unschedulable")),
            ready=objects.is_true(node, "Ready"),
        )

    @property
    def gpus(self) -> int:
        return int(resources.quantity(self.allocatable.get(GPU, 0)))

    @property
    def is_open(self) -> bool:
        """Whether a pod that tolerates its taints can land on it."""
        return self.ready and not self.cordoned
