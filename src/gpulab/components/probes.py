"""Trying a component for real, without changing anything."""

from __future__ import annotations

from collections.abc import Callable

from gpulab.kube.client import Kube
from gpulab.kube.objects import Kind, Ref, new
from gpulab.model.documents import Obj

#: A pod template for probes. It is never run.
TEMPLATE: Obj = {"spec": {"containers": [{"name": "probe", "image": "probe"}]}}


def dry_run(kube: Kube, kind: Kind, spec: Obj, namespace: str | None = None) -> Obj:
    """Raises unless every webhook for this kind answers. Pods are Ready well before theirs do."""
    return kube.create(new(Ref(kind, "gpulab-probe", namespace), spec=spec), dry_run=True)


def accepts(kind: Kind, spec: Obj, namespace: str | None = None) -> Callable[[Kube], None]:
    """A probe by one dry run. In its own namespace, a component needs no other's webhook."""

    def probe(kube: Kube) -> None:
        dry_run(kube, kind, spec, namespace)

    return probe
