"""The kubeconfig files that gpulab writes."""

import yaml

from gpulab.documents import Obj


def kubeconfig_text(name: str, cluster: Obj, user: Obj, namespace: str = "default") -> str:
    """A kubeconfig with a single context."""
    context = {"cluster": name, "user": name, "namespace": namespace}
    config = {
        "apiVersion": "v1",
        "kind": "Config",
        "clusters": [{"name": name, "cluster": cluster}],
        "users": [{"name": name, "user": user}],
        "contexts": [{"name": name, "context": context}],
        "current-context": name,
    }
    return yaml.safe_dump(config)
