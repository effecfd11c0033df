"""The `existing` target."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import replace
from functools import cached_property
from typing import ClassVar

from gpulab.components import gpu_operator, in_order
from gpulab.components.component import Component
from gpulab.kube.client import Kube, connect
from gpulab.kube.objects import NODE, labels, name, namespace
from gpulab.model.checks import Check
from gpulab.model.documents import dig
from gpulab.model.errors import InputError, LabError, unknown
from gpulab.model.shape import LEVELS
from gpulab.model.spec import LabSpec
from gpulab.observe import gpus, kai
from gpulab.provision import charts, components, releases, state
from gpulab.targets.existing import access, operations, removal
from gpulab.targets.existing.ledger import Ledger, identity, read_ledger, write_ledger
from gpulab.targets.target import CONTAINERS, SHARED, Target


def _no_probe(_: Kube) -> None:
    return None


class ExistingTarget(Target):
    settings: ClassVar[Mapping[str, type]] = {
        "kubeconfig": str,
        "context": str,
        "levels": dict,
        "chart_source": str,
        "kai": dict,
        **gpu_operator.SETTINGS,
    }

    def __init__(self, lab: LabSpec) -> None:
        for key in ("kubeconfig", "context"):
            if not lab.settings.get(key):
                mend = f"set GPULAB_{key.upper()}, or '{key}' in an inventory of your own"
                raise InputError(f"an existing cluster needs its {key} named; {mend}")
        for setting, known in (("levels", LEVELS), ("kai", kai.DEFAULTS)):
            for key, value in lab.settings.get(setting, {}).items():
                if key not in known:
                    raise lab.error(f"in '{setting}', {unknown('key', str(key), known)}")
                if not isinstance(value, str):
                    raise lab.error(f"in '{setting}', {key} must be text")
        gpu_operator.check_settings(lab)
        self.levels: Mapping[str, str] = LEVELS | lab.settings.get("levels", {})
        # A plan must read the cluster before the lab has a kubeconfig of its own.
        source = lab.path(lab.settings["kubeconfig"])
        self.lab = replace(lab, access=access.extract(source, lab.settings["context"]))

    @cached_property
    def _kube(self) -> Kube:
        """The cluster, provided that it is the one on record."""
        kube, ledger = connect(self.lab.kubeconfig), read_ledger(self.lab)
        if ledger and ledger.identity != identity(kube):
            raise InputError(
                f"context {self.lab.settings['context']} is no longer the cluster that lab "
                f"'{self.lab.name}' was on. Point it back, pick another --name or, to forget "
                f"that cluster, delete {self.lab.folder}"
            )
        return kube

    @cached_property
    def features(self) -> frozenset[str]:
        nodes = self._kube.items(NODE)
        real = any(dig(node, "status", "nodeInfo", "containerRuntimeVersion") for node in nodes)
        return frozenset({SHARED, CONTAINERS} if real else {SHARED})

    def cluster(self) -> None:
        identity(self._kube)  # before any operation, and in a dry run too
        operations.attached(self.lab, name="Record the cluster")

    def install(self, component: Component) -> None:
        lab = self.lab
        if theirs := self.adopted(component):
            if component.name in (*lab.choices.values, *lab.choices.pins, *lab.choices.charts):
                raise InputError(
                    f"{component.name} is the cluster's own: no pin, chart or values apply"
                )
            operations.working(lab, theirs, name=f"Use the cluster's own {component.name}")
            return
        chart = charts.published(lab, component)
        state.cached(lab, chart, name=f"Cache {chart}")
        operations.claimed(lab, component, name=f"Record {component.name} as this lab's")
        components.released(lab, component, chart)

    def conclude(self) -> None:
        pass

    def adopted(self, component: Component) -> Component | None:
        kube, ledger = self._kube, read_ledger(self.lab)
        # With no receipt, someone has since put a release of their own in the place of ours.
        ours = ledger and component.name in ledger.components
        if ours and releases.read_receipt(kube, component):
            return None
        if not kube.get(component.mark):
            return None
        if scheduler := self.lab.settings.get(component.name, {}).get("scheduler_name"):
            # A product built on it, of which only the scheduler's own Deployment is known.
            component = replace(component, deployments=(f"{scheduler}-default",), probe=_no_probe)
        # Another release name puts a prefix on its Deployments, and any namespace may hold them.
        deployments = kube.items(component.deployment_kind, metadata_only=True)
        for home in sorted({namespace(each) or "" for each in deployments}):
            names = [name(each) for each in deployments if namespace(each) == home]
            found = [next((n for n in names if n.endswith(d)), "") for d in component.deployments]
            if all(found):
                return replace(component, namespace=home, deployments=tuple(found))
        raise LabError(
            f"the cluster has {component.name}'s CRDs, but no namespace with the Deployments "
            f"{', '.join(component.deployments)}. gpulab does not install over another's CRDs"
        )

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

    def last_words(self) -> str | None:
        return None

    def removals(self) -> list[str]:
        return [f"Uninstall {each.name}, with its CRDs" for each in self._installed()]

    def down(self) -> None:
        for component in self._installed():
            ledger = read_ledger(self.lab) or Ledger("")
            removal.uninstall(self.lab, component, component.namespace in ledger.namespaces)
            left = [each for each in ledger.components if each != component.name]
            write_ledger(self.lab, replace(ledger, components=left))

    def _installed(self) -> list[Component]:
        """What this lab installed and is still its own, last first."""
        names = ledger.components if (ledger := read_ledger(self.lab)) else []
        return [c for c in reversed(in_order(names)) if c.name in names and not self.adopted(c)]
