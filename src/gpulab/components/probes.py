"""Trying a component for real, without changing anything."""

from gpulab.documents import Obj
from gpulab.kube.client import Kube
from gpulab.kube.objects import Kind, Ref, new

#: A pod template for probes. It is never run.
TEMPLATE: Obj = {"spec": {"containers": [{"name": "probe", "image": "probe"}]}}


def dry_run(kube: Kube, kind: Kind, spec: Obj, namespace: str | None = None) -> Obj:
    """Raises unless every webhook for this kind answers. Pods are Ready well before theirs do."""
    return kube.create(new(Ref(kind, "gpulab-probe", namespace), spec=spec), dry_run=True)
