"""The pyinfra operations of a lab on an existing cluster."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import replace

from gpulab.components.component import Component
from gpulab.kube.client import connect
from gpulab.kube.objects import NAMESPACE, Ref
from gpulab.model.errors import LabError
from gpulab.model.paths import write_private
from gpulab.model.spec import LabSpec
from gpulab.provision import health
from gpulab.provision.operation import Change, lab_operation, unchanged
from gpulab.targets.existing.ledger import Ledger, identity, read_ledger, write_ledger


@lab_operation
def attached(lab: LabSpec) -> Iterator[Change]:
    """The lab knows which cluster it is on, and has a kubeconfig of that one context."""
    own, wanted = lab.folder / "kubeconfig", lab.kubeconfig.read_bytes()
    ledger = read_ledger(lab)

    def attach() -> None:
        write_ledger(lab, ledger or Ledger(identity(connect(lab.kubeconfig))))
        write_private(own, wanted)

    if ledger and own.exists() and own.read_bytes() == wanted:
        unchanged("the cluster is the one on record")
    else:
        yield Change(f"Record the cluster of context {lab.settings['context']}", attach)


@lab_operation
def claimed(lab: LabSpec, component: Component) -> Iterator[Change]:
    """The ledger says that this lab installs the component. It is written first, for a crash."""

    def claim() -> None:
        ledger = read_ledger(lab) or Ledger("")
        absent = connect(lab.kubeconfig).get(Ref(NAMESPACE, component.namespace)) is None
        namespaces = ledger.namespaces + [component.namespace] * absent
        components = [*ledger.components, component.name]
        write_ledger(lab, replace(ledger, components=components, namespaces=namespaces))

    if (ledger := read_ledger(lab)) and component.name in ledger.components:
        unchanged(f"{component.name} is this lab's")
    else:
        yield Change(f"Record {component.name} as this lab's, in {component.namespace}", claim)


@lab_operation
def working(lab: LabSpec, component: Component) -> Iterator[Change]:
    """A component that someone else installed works. It is never mended or replaced."""
    if why := health.obstacle(connect(lab.kubeconfig), component):
        raise LabError(f"the cluster's own {component.name} does not work: {why}")
    unchanged(f"the cluster's own {component.name} answers")
    yield from ()
