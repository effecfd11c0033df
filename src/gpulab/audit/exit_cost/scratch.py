"""A lab with no vendor scheduler, which lasts as long as one audit."""

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import replace

from gpulab.components.registry import COMPONENTS
from gpulab.errors import LabError
from gpulab.kube.client import Kube, Unreachable, connect
from gpulab.labs import lifecycle
from gpulab.runner import failures
from gpulab.runner.events import Listener
from gpulab.spec.lab import Choices, LabSpec
from gpulab.spec.lock import lab_lock
from gpulab.spec.request import ConvergeRequest
from gpulab.spec.values import fingerprint
from gpulab.targets import target_for


@contextmanager
def scratch(spec: LabSpec, emit: Listener) -> Iterator[Kube]:
    """Copies only the shape and the Kubernetes version of `spec`, and never its kubeconfig."""
    pins = {name: pin for name, pin in spec.choices.pins.items() if name not in COMPONENTS}
    choices = Choices(shape=spec.shape, pins=pins if spec.target == "local" else {})
    name = f"exit-cost-{fingerprint(spec.name)}"
    bare = LabSpec(name, inventory="local", target="local", components=(), shape=spec.shape)
    own = replace(bare, choices=choices, source=spec.source, registry=spec.registry)
    with lab_lock(own.name):
        if own.folder.exists():  # an audit was killed
            lifecycle.down(own)
        try:
            lifecycle.up(ConvergeRequest(own), (), emit)
            yield connect(own.kubeconfig)
        except LabError as error:
            target = target_for(own)
            why = (isinstance(error, Unreachable) and target.failure_reason()) or str(error)
            saved = failures.save(own, target.features, "audit-exit-cost", why)
            raise LabError(f"{why}\n{saved}") from None
        finally:
            lifecycle.down(own)
