"""The pyinfra operations of a lab on an existing cluster."""

from collections.abc import Iterator

from gpulab.components.base import Component
from gpulab.errors import LabError
from gpulab.kube.client import connect
from gpulab.kube.objects import NAMESPACE, Ref
from gpulab.paths import write_private
from gpulab.provision import health
from gpulab.provision.operation import Change, lab_operation, unchanged
from gpulab.spec.lab import LabSpec
from gpulab.targets.existing.cluster_state import ClusterState, identity


@lab_operation
def attached(spec: LabSpec) -> Iterator[Change]:
    """The lab knows which cluster it is on, and has a kubeconfig of that one context."""
    own, wanted = spec.folder / "kubeconfig", spec.kubeconfig.read_bytes()
    state = ClusterState.read(spec)

    def attach() -> None:
        (state or ClusterState(identity(connect(spec.kubeconfig)))).write(spec)
        write_private(own, wanted)

    if state and own.exists() and own.read_bytes() == wanted:
        unchanged("the cluster is the recorded one")
    else:
        yield Change(f"Record the cluster of context {spec.settings['context']}", attach)


@lab_operation
def claimed(spec: LabSpec, component: Component) -> Iterator[Change]:
    """`cluster.json` lists the component. It is written before the install, in case of a crash."""

    def claim() -> None:
        state = ClusterState.read(spec) or ClusterState("")
        if connect(spec.kubeconfig).get(Ref(NAMESPACE, component.namespace)) is None:
            state.namespaces.append(component.namespace)
        state.components.append(component.name)
        state.write(spec)

    if (state := ClusterState.read(spec)) and component.name in state.components:
        unchanged(f"{component.name} is this lab's")
    else:
        yield Change(f"Record {component.name} as this lab's, in {component.namespace}", claim)


@lab_operation
def working(spec: LabSpec, component: Component) -> Iterator[Change]:
    """A component that someone else installed works. It is never repaired or replaced."""
    if why := health.not_ready_reason(connect(spec.kubeconfig), component):
        raise LabError(f"the cluster's own {component.name} does not work: {why}")
    unchanged(f"the cluster's own {component.name} answers")
    yield from ()
