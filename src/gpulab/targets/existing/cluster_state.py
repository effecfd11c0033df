"""What a lab knows of someone else's cluster (`cluster.json`): which it is, and what is ours."""

from __future__ import annotations

from dataclasses import asdict, dataclass, field

from gpulab.kube.client import Kube
from gpulab.kube.objects import NAMESPACE, Ref, uid
from gpulab.spec.lab import LabSpec
from gpulab.stored import read_stored, write_stored
from gpulab.validation import parser

_VERSION = 1


@dataclass(frozen=True)
class ClusterState:
    identity: str
    #: The components that this lab installed, and the namespaces that it made for them.
    components: list[str] = field(default_factory=list)
    namespaces: list[str] = field(default_factory=list)

    @classmethod
    def read(cls, spec: LabSpec) -> ClusterState | None:
        if not (path := spec.folder / "cluster.json").exists():
            return None
        fix = "delete it; gpulab then treats what this lab installed as the cluster's own"
        return read_stored(path, _VERSION, parser(cls), fix)

    def write(self, spec: LabSpec) -> None:
        write_stored(spec.folder / "cluster.json", _VERSION, asdict(self))


def identity(kube: Kube) -> str:
    """The UID of kube-system, which is as old as the cluster. An address can be reused."""
    return uid(kube.call("GET", kube.path(Ref(NAMESPACE, "kube-system"))))
