"""Writing the kubeconfig files that gpulab hands out."""

from __future__ import annotations

from pathlib import Path

import yaml

from gpulab.model.documents import Obj
from gpulab.model.paths import write_private


def write_kubeconfig(
    path: Path, name: str, cluster: Obj, user: Obj, namespace: str = "default"
) -> None:
    """A private kubeconfig with a single context."""
    context = {"cluster": name, "user": name, "namespace": namespace}
    config = {
        "apiVersion": "v1",
        "kind": "Config",
        "clusters": [{"name": name, "cluster": cluster}],
        "users": [{"name": name, "user": user}],
        "contexts": [{"name": name, "context": context}],
        "current-context": name,
    }
    write_private(path, yaml.safe_dump(config))
