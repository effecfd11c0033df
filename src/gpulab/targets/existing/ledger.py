"""What a lab knows of someone else's cluster (`cluster.json`): which it is, and what is ours."""

from __future__ import annotations

from dataclasses import asdict, dataclass, field

from gpulab.kube.client import Kube
from gpulab.kube.objects import NAMESPACE, Ref, uid
from gpulab.model.spec import LabSpec
from gpulab.model.stored import read_stored, write_stored

_VERSION = 1


@dataclass(frozen=True)
class Ledger:
    identity: str
    #: The components that this lab installed, and the namespaces that it made for them.
    components: list[str] = field(default_factory=list)
    namespaces: list[str] = field(default_factory=list)


def identity(kube: Kube) -> str:
    """The UID of kube-system, which is as old as the cluster. An address can be reused."""
    return uid(kube.call("GET", kube.path(Ref(NAMESPACE, "kube-system"))))


def read_ledger(lab: LabSpec) -> Ledger | None:
    path = lab.folder / "cluster.json"
    if not path.exists():
        return None
    return read_stored(path, _VERSION, lambda body: Ledger(**body), "delete it to start afresh")


def write_ledger(lab: LabSpec, ledger: Ledger) -> None:
    write_stored(lab.folder / "cluster.json", _VERSION, asdict(ledger))
