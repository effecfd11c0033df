"""What a lab changes in an existing cluster, and how `down` takes that out again."""

from collections.abc import Collection, Iterator, Sequence

from gpulab.artifacts.helm import Helm
from gpulab.components.base import Component
from gpulab.components.gpu_operator.install import is_node_report
from gpulab.documents import Obj
from gpulab.kube.client import Kube, connect
from gpulab.kube.deletion import delete_and_wait
from gpulab.kube.objects import NAMESPACE, OWNED, Kind, Ref, deleting, matches, name, owners
from gpulab.provision import crds, health, releases
from gpulab.provision.operation import Change, lab_operation, unchanged
from gpulab.spec.lab import LabSpec
from gpulab.support import progress
from gpulab.support.errors import InputError, LabError
from gpulab.support.paths import write_private
from gpulab.targets.existing.cluster import ClusterState, identity

# What Kubernetes and controllers leave in any namespace, with no owner.
_BYPRODUCT_KINDS = ("Event", "Lease", "Endpoints")
_BYPRODUCTS = (("ServiceAccount", "default"), ("ConfigMap", "kube-root-ca.crt"))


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


def uninstall(spec: LabSpec, component: Component, *, with_namespace: bool) -> None:
    """Remove a release that is gpulab's, with its own CRDs and its release state."""
    kube = connect(spec.kubeconfig)
    state = releases.read_state(kube, component)
    listed = [Ref.from_row(row) for row in state.objects] if state else []
    # The state of an install that was cut short does not list these.
    released = releases.own_objects(spec, kube, component)
    extras = _made_since_install(kube, component, component.self_created())
    own_crds = crds.own(kube, component, listed)
    ours = {*listed, *released, *extras}
    if theirs := next(_foreign_objects(kube, own_crds, component, ours), None):
        raise InputError(
            f"removing {component.name} would delete {theirs}, which gpulab did not make. Delete "
            f"such objects first or, to leave {component.name} in place, delete {spec.folder}"
        )
    if releases.latest_revision(kube, component):
        _delete_aggregated_roles(kube, released)
        Helm(spec).uninstall(component.name, component.namespace)
    _delete(kube, component, [*map(Ref.of, own_crds), *extras])
    forget(spec, component, with_namespace=with_namespace, ours=ours)


def forget(
    spec: LabSpec, component: Component, *, with_namespace: bool, ours: Collection[Ref] = ()
) -> None:
    """Remove the release state and, if it holds nothing but `ours`, the lab's namespace."""
    kube, space = connect(spec.kubeconfig), Ref(NAMESPACE, component.namespace)
    _delete(kube, component, [releases.state_ref(component)])
    # A namespace of that name without the label was not made by the lab.
    if with_namespace and (found := kube.get(space)) and matches(found, OWNED):
        if theirs := next((ref for ref in _contents(kube, space.name) if ref not in ours), None):
            progress.say(f"Leaving {space}, which holds {theirs}")
        else:
            _delete(kube, component, [space])


def _delete(kube: Kube, component: Component, refs: Sequence[Ref]) -> None:
    delete_and_wait(kube, refs, f"{component.name} to go")


def _made_since_install(kube: Kube, component: Component, refs: Sequence[Ref]) -> list[Ref]:
    if (state := kube.get(releases.state_ref(component))) is None:
        return []
    since, found = state["metadata"]["creationTimestamp"], filter(None, map(kube.get, refs))
    return [Ref.of(obj) for obj in found if obj["metadata"]["creationTimestamp"] >= since]


def _delete_aggregated_roles(kube: Kube, released: list[Ref]) -> None:
    """Delete aggregated ClusterRoles before the roles that they aggregate.

    If both go at once, the aggregation controller can recreate the aggregated role without Helm's
    labels, which blocks the next install.
    """
    for ref in released:
        if ref.kind.name == "ClusterRole" and "aggregationRule" in (kube.get(ref) or {}):
            kube.delete(ref)


def _foreign_objects(
    kube: Kube, own_crds: Sequence[Obj], component: Component, ours: Collection[Ref]
) -> Iterator[Ref]:
    """The objects of these CRDs that gpulab did not make. Deleting a CRD deletes them too."""
    for spec in (crd["spec"] for crd in own_crds):
        version = next(row["name"] for row in spec["versions"] if row["storage"])
        kind = Kind(f"{spec['group']}/{version}", spec["names"]["kind"])
        for ref in map(Ref.of, kube.items(kind, metadata_only=True)):
            if ref not in ours and not is_node_report(ref, component):
                yield ref


def _contents(kube: Kube, namespace: str) -> Iterator[Ref]:
    """What was put into a namespace on purpose, and is not on its way out."""
    for version in kube.preferred_versions():
        for kind, resource in kube.discover(version).items():
            stored = resource.namespaced and "delete" in resource.verbs
            if stored and kind.name not in _BYPRODUCT_KINDS:
                for obj in kube.items(kind, namespace, metadata_only=True):
                    if not (owners(obj) or deleting(obj) or (kind.name, name(obj)) in _BYPRODUCTS):
                        yield Ref.of(obj)
