"""The `existing` target."""

from collections.abc import Iterator, Mapping
from dataclasses import replace
from functools import cached_property
from typing import Any, ClassVar, Literal

from gpulab.components.base import Component
from gpulab.components.registry import COMPONENTS, in_order
from gpulab.documents import Obj
from gpulab.hardware import gpus
from gpulab.hardware.shape import LEVELS
from gpulab.kube.client import Kube, connect
from gpulab.kube.objects import CRD, NODE, Ref, has_kubelet, labels, name, namespace
from gpulab.provision import releases
from gpulab.provision.checks import Check
from gpulab.spec.lab import ConvergeRequest, LabSpec
from gpulab.support.errors import InputError, LabError
from gpulab.targets.existing import cluster, operations
from gpulab.targets.existing.cluster import ClusterState, identity
from gpulab.targets.target import CONTAINERS, SHARED, Target


class ExistingTarget(Target):
    settings: ClassVar[Mapping[str, Any]] = {
        "kubeconfig": str,
        "context": str,
        "levels": dict[Literal[*LEVELS], str],  # type: ignore[valid-type]
        "chart_source": str,
        **{key: kind for found in COMPONENTS.values() for key, kind in found.settings.items()},
    }

    def __init__(self, spec: LabSpec) -> None:
        for key in ("kubeconfig", "context"):
            if not spec.settings.get(key):
                fix = f"set GPULAB_{key.upper()}, or '{key}' in an inventory of your own"
                raise InputError(f"the existing target needs a {key}; {fix}")
        for component in COMPONENTS.values():
            component.check_settings(spec)
        self.levels = LEVELS | spec.settings.get("levels", {})
        # A plan must read the cluster before the lab has a kubeconfig of its own.
        source = spec.path(spec.settings["kubeconfig"])
        super().__init__(
            replace(spec, access=cluster.extract_context(source, spec.settings["context"]))
        )

    @cached_property
    def _kube(self) -> Kube:
        """The cluster, provided that it is the recorded one."""
        kube, state = connect(self.spec.kubeconfig), ClusterState.read(self.spec)
        if state and state.identity != identity(kube):
            raise InputError(
                f"context {self.spec.settings['context']} no longer points to the cluster of lab "
                f"'{self.spec.name}'. Point the context back, pick another --name or, to forget "
                f"that cluster, delete {self.spec.folder}"
            )
        return kube

    @cached_property
    def features(self) -> frozenset[str]:
        real = any(map(has_kubelet, self._kube.items(NODE)))
        return frozenset({SHARED, CONTAINERS} if real else {SHARED})

    def cluster(self, request: ConvergeRequest) -> None:
        identity(self._kube)  # before any operation, and in a dry run too
        operations.attached(self.spec, name="Record the cluster")

    def install(self, component: Component) -> None:
        spec = self.spec
        if theirs := self.adopted(component):
            if component.name in (*spec.choices.values, *spec.choices.pins, *spec.choices.charts):
                raise InputError(
                    f"{component.name} is the cluster's own, not installed by this lab; "
                    "leave out its pin, chart and values"
                )
            operations.working(spec, theirs, name=f"Use the cluster's own {component.name}")
        else:
            super().install(component)

    def prepare(self, component: Component) -> None:
        if not self._is_ours(component) and (theirs := self._conflicting_object(component)):
            raise LabError(
                f"the cluster has {theirs}, from a release of {component.name} that is not this "
                "lab's. gpulab does not install over it"
            )
        operations.claimed(self.spec, component, name=f"Record {component.name} as this lab's")

    def adopted(self, component: Component) -> Component | None:
        if self._is_ours(component) or not self._kube.get(component.detect_by):
            return None
        component = component.as_adopted(self.spec)
        if found := next(self._installations(component), None):
            home = namespace(found[0]) or ""
            return replace(component, namespace=home, deployments=tuple(map(name, found)))
        raise LabError(
            f"the cluster has {component.name}'s CRDs, but no namespace with the Deployments "
            f"{', '.join(component.deployments)}. gpulab does not install over another's CRDs"
        )

    def _is_ours(self, component: Component) -> bool:
        """Whether this lab began to install a component, and nobody has taken it over since."""
        kube = self._kube
        recorded = component.name in self._recorded_components()
        if not recorded or not releases.read_state(kube, component):
            return False
        revision = releases.latest_revision(kube, component)
        if revision and not releases.is_by_gpulab(kube, component, revision):
            return False
        if revision and revision.status != "uninstalled":
            return True
        # Someone may have uninstalled it, and installed it elsewhere or without Helm.
        copies = self._installations(component.as_adopted(self.spec))
        return all(releases.is_in_release(found[0], component) for found in copies)

    def _installations(self, component: Component) -> Iterator[list[Obj]]:
        """The Deployments of each installation, in any namespace and under any release name."""
        deployments = self._kube.items(component.deployment_kind, metadata_only=True)
        for home in sorted({namespace(obj) or "" for obj in deployments}):
            here = [obj for obj in deployments if namespace(obj) == home]
            found = [[o for o in here if name(o).endswith(d)] for d in component.deployments]
            if all(found):
                yield [first for first, *_ in found]

    def _conflicting_object(self, component: Component) -> Ref | None:
        """A release of the component's name, or a leftover CRD, that Helm would take over."""
        if revision := releases.latest_revision(self._kube, component):
            return revision.secret
        crds = self._kube.items(CRD, metadata_only=True)
        return next((Ref.of(crd) for crd in crds if releases.is_in_release(crd, component)), None)

    def checks(self) -> list[Check]:
        try:
            version = self._kube.version()
            nodes = [node for node in self._kube.items(NODE) if gpus.allocatable(node)]
        except LabError as error:
            return [Check("cluster", str(error), "check the context with kubectl")]
        total = sum(map(gpus.allocatable, nodes))
        found = [Check("cluster", f"Kubernetes {version}, {total} GPUs on {len(nodes)} nodes")]
        for level in ("block", "rack"):
            label = self.levels[level]
            values = {labels(node).get(label) for node in nodes} - {None}
            found.append(Check(f"{level}s", f"{len(values)}, by the label {label}"))
        return found

    def removals(self) -> list[str]:
        return [
            f"Uninstall {component.name}, with its CRDs"
            if self._is_ours(component)
            else f"Forget {component.name}, and leave it as it is: this lab has no release of it"
            for component in self._to_remove()
        ]

    def down(self) -> None:
        for component in self._to_remove():
            state = ClusterState.read(self.spec) or ClusterState("")
            remove = operations.uninstall if self._is_ours(component) else operations.forget
            remove(self.spec, component, with_namespace=component.namespace in state.namespaces)
            left = [other for other in state.components if other != component.name]
            replace(state, components=left).write(self.spec)

    def _recorded_components(self) -> list[str]:
        return state.components if (state := ClusterState.read(self.spec)) else []

    def _to_remove(self) -> list[Component]:
        """The components that this lab began to install, last first."""
        names = self._recorded_components()
        return [component for component in reversed(in_order(names)) if component.name in names]
