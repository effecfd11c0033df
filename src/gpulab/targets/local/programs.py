"""What a local lab takes from the cache."""

from __future__ import annotations

from importlib.metadata import version

from gpulab.components import COMPONENTS, in_order
from gpulab.components.component import Component
from gpulab.model.documents import Obj
from gpulab.model.paths import DATA
from gpulab.model.spec import LabSpec
from gpulab.model.values import fingerprint
from gpulab.provision import charts
from gpulab.targets.local import control_plane
from gpulab.tools import conda
from gpulab.tools.cache import Entry
from gpulab.tools.go import Module

ETCD = Module("etcd", "go.etcd.io/etcd/server/v3", {"etcd": ""}, minutes=1)
KWOK = Module("kwok", "sigs.k8s.io/kwok", {"kwok": "cmd/kwok"}, minutes=2)
_SERVERS = ("kube-apiserver", "kube-controller-manager", "kube-scheduler")


def cluster_tools(lab: LabSpec) -> list[Entry]:
    return [each.entry(lab) for each in (conda.KUBERNETES, conda.KUBECTL, conda.HELM, ETCD, KWOK)]


def plan(lab: LabSpec) -> Obj:
    """All that decides what a supervisor runs. One with another plan is restarted."""
    stages = DATA / "cluster" / "kwok-stages.yaml"
    programs = {name: conda.KUBERNETES.entry(lab).program(name) for name in _SERVERS}
    programs |= {module.name: module.entry(lab).program(module.name) for module in (ETCD, KWOK)}
    forms = [component.programs for component in COMPONENTS.values()]
    flags = control_plane.storage(), control_plane.api_server(0), control_plane.clients("")
    return {
        "programs": {name: str(path) for name, path in programs.items()},
        "stages": str(stages),
        "recipe": fingerprint(version("gpulab"), stages.read_text(), forms, flags),
    }


def state_key(lab: LabSpec) -> str:
    """A digest of all that decides what a new lab's etcd comes to hold."""
    releases = [
        (each.name, lab.pin(each.name), host_chart(lab, each).recipe, each.values(lab))
        for each in in_order(lab.components)
    ]
    return fingerprint(plan(lab), lab.shape, releases)


def host_chart(lab: LabSpec, component: Component) -> Entry:
    """The chart that ships in the component's module, less what host processes cannot serve."""
    return charts.shipped(lab, component, component.chart.omit_on_host)
