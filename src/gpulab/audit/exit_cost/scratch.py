"""A lab with no vendor scheduler, which lasts as long as one audit."""

from __future__ import annotations

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import replace

from gpulab.components import COMPONENTS
from gpulab.engine import labs
from gpulab.engine.events import Listener
from gpulab.kube.client import Kube, Unreachable, connect
from gpulab.model.errors import LabError
from gpulab.model.spec import Choices, LabSpec
from gpulab.model.turns import turn
from gpulab.model.values import fingerprint
from gpulab.targets import target_for


@contextmanager
def scratch(lab: LabSpec, emit: Listener) -> Iterator[Kube]:
    """It has the shape and the Kubernetes of `lab`, and nothing else: above all, not its access."""
    pins = {name: pin for name, pin in lab.choices.pins.items() if name not in COMPONENTS}
    bare = LabSpec(f"exit-cost-{fingerprint(lab.name)}", "local", "local", (), lab.shape)
    choices = Choices(lab.shape, pins if lab.target == "local" else {})
    own = replace(bare, choices=choices, source=lab.source, registry=lab.registry)
    with turn(own.name):
        if own.folder.exists():  # an audit was killed
            labs.down(own)
        try:
            labs.up(own, (), emit)
            yield connect(own.kubeconfig)
        except Unreachable as error:
            raise LabError(target_for(own).last_words() or str(error)) from None
        finally:
            labs.down(own)
