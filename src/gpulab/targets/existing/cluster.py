"""Someone else's cluster: the one context that reaches it, and what a lab knows of it."""

from __future__ import annotations

import atexit
import shutil
import tempfile
from dataclasses import asdict, dataclass, field
from functools import cache
from pathlib import Path

from gpulab.documents import Document, Obj, read_document
from gpulab.documents.stored import read_stored, write_stored
from gpulab.kube.client import Kube
from gpulab.kube.kubeconfig import kubeconfig_text
from gpulab.kube.objects import NAMESPACE, Ref, uid
from gpulab.spec.lab import LabSpec
from gpulab.support.errors import unknown
from gpulab.support.paths import write_private
from gpulab.support.validation import parser

_FILE_KEYS = ("certificate-authority", "client-certificate", "client-key", "tokenFile")

_VERSION = 1


@cache
def extract_context(kubeconfig: Path, context: str) -> Path:
    """A private kubeconfig of that context alone, which lasts as long as this process."""
    document = read_document(kubeconfig)
    chosen = _entry(document, "context", context)
    cluster = _entry(document, "cluster", chosen.get("cluster", ""))
    user = _entry(document, "user", chosen["user"]) if chosen.get("user") else {}
    # Paths in a kubeconfig are relative to it.
    try:
        for entry in (cluster, user):
            entry.update({k: str(kubeconfig.parent / entry[k]) for k in _FILE_KEYS if entry.get(k)})
        if "/" in (user.get("exec") or {}).get("command", ""):
            user["exec"]["command"] = str(kubeconfig.parent / user["exec"]["command"])
    except (TypeError, AttributeError):
        message = f"the kubeconfig has an invalid file path or `exec` for context {context}"
        raise document.error(message, "users") from None
    folder = Path(tempfile.mkdtemp(prefix="gpulab-"))
    atexit.register(shutil.rmtree, folder, ignore_errors=True)
    namespace = chosen.get("namespace") or "default"
    write_private(folder / "kubeconfig", kubeconfig_text(context, cluster, user, namespace))
    return folder / "kubeconfig"


def _entry(document: Document, what: str, name: str) -> Obj:
    try:
        known = {row["name"]: dict(row[what] or {}) for row in document.body[f"{what}s"]}
    except (KeyError, TypeError, ValueError):
        raise document.error(f"this is not a kubeconfig: it needs a list of {what}s") from None
    if not isinstance(name, str) or name not in known:
        raise document.error(unknown(what, str(name), map(str, known)), f"{what}s")
    return known[name]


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
