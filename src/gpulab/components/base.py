"""What a component is, and how to try one without changing anything."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any, ClassVar

from gpulab.artifacts.cache import Entry
from gpulab.artifacts.conda import Package
from gpulab.artifacts.go import Module
from gpulab.documents import Obj, read_document
from gpulab.kube.client import Kube
from gpulab.kube.objects import DAEMON_SET, DEPLOYMENT, NAMESPACE, Kind, Ref, new
from gpulab.observe.kinds import WorkloadKind
from gpulab.spec.lab import LabSpec
from gpulab.spec.values import merge, nest
from gpulab.support import timeouts
from gpulab.support.errors import NotApplicable, Unavailable
from gpulab.support.paths import DATA

#: A pod template for probes. It is never run.
TEMPLATE: Obj = {"spec": {"containers": [{"name": "probe", "image": "probe"}]}}


@dataclass(frozen=True)
class Program:
    """One of a component's programs: its image, and how it differs as a host process.

    Text in `flags`, `env` and `config` may hold `{port[8081]}` for the loopback port that stands
    in for container port 8081, `{root}` for the folder that stands in for the container's `/`,
    and `{namespace}`. Arguments that name a mounted file are moved under that root automatically.
    """

    name: str
    #: The published image, without its tag.
    image: str
    flags: Mapping[str, str] = field(default_factory=dict)
    env: Mapping[str, str] = field(default_factory=dict)
    #: Where its YAML configuration is mounted, and the settings to lay over that.
    config_file: str | None = None
    config: Obj = field(default_factory=dict)
    feature_gates: Mapping[str, bool] = field(default_factory=dict)
    #: The program gets a root folder and a network of its own instead, and needs none of the above.
    sandboxed: bool = False
    #: The Services that it can reach from there besides the API server, as `name:port`.
    reaches: tuple[str, ...] = ()


@dataclass(frozen=True)
class Chart:
    """A published chart. The same chart ships in the component's module, as its `chart` files."""

    reference: str
    repository: str | None = None
    #: What its versions start with: Helm's convention is no "v", and some projects keep one.
    version_prefix: str = ""
    #: Templates that cannot work for host processes, as glob patterns.
    omit_on_host: tuple[str, ...] = ()
    #: Where the module has no chart: the kustomization among its files to make one from.
    kustomization: str | None = None
    #: Where the chart is, if it is not published but comes with gpulab.
    folder: Path | None = None

    @property
    def name(self) -> str:
        return self.reference.rpartition("/")[2]


@dataclass(frozen=True)
class HelmRelease:
    """What Helm has just installed."""

    objects: list[Ref]
    #: The manifest of each hook, by its kind and name.
    hooks: Mapping[tuple[str, str], str]


@dataclass(frozen=True)
class Component:
    """A scheduler or an operator. One with special needs overrides the attributes and methods."""

    #: Names its pin, its values file and its Helm release.
    name: str
    namespace: str
    #: How to get its programs on `local` without their images. None where there is no way.
    module: Module | Package | None
    chart: Chart
    programs: tuple[Program, ...]
    #: The values that take the pinned version: its images' tags.
    version_keys: tuple[str, ...]
    #: The Deployments that must be up, whoever creates them.
    deployments: tuple[str, ...]
    #: An object by which to tell that a cluster has it already.
    detect_by: Ref
    #: Components that it cannot work without.
    needs: tuple[str, ...] = ()
    workload_kinds: tuple[WorkloadKind, ...] = ()
    #: The cluster had it already, so gpulab uses it and never changes it.
    adopted: bool = False

    #: Its webhook sees every new pod, so every scenario in a lab that has it needs it to work.
    gates_every_pod: ClassVar[bool] = False
    #: The component offers real GPUs, so every scenario needs it where an inventory names it.
    offers_gpus: ClassVar[bool] = False
    #: The component runs on the workers, and its `deployments` are DaemonSets.
    on_workers: ClassVar[bool] = False
    ready_timeout: ClassVar[float] = timeouts.COMPONENT
    #: The inventory keys that it reads on an existing cluster, and the type of each.
    settings: ClassVar[Mapping[str, Any]] = {}

    def check_settings(self, spec: LabSpec) -> None:
        """Raise if the lab's settings, pins and values cannot work together."""

    def lab_values(self, spec: LabSpec) -> Obj:
        """Helm values that follow from the lab, to lay over those of its values file."""
        return {}

    def new_namespace(self) -> Obj:
        return new(Ref(NAMESPACE, self.namespace))

    def before_install(self, kube: Kube) -> list[Ref]:
        """Do the work of its chart's hooks, which are never run. Returns the objects made."""
        return []

    def after_install(self, kube: Kube, values: Obj, release: HelmRelease) -> list[Ref]:
        """As `before_install`, once Helm has applied the chart."""
        return []

    def self_created(self) -> list[Ref]:
        """The objects outside its release that go when it is uninstalled."""
        return []

    def injected_images(self, spec: LabSpec) -> list[str]:
        """The images that it adds to workloads' pods."""
        return []

    def shares_gpus(self, values: Obj) -> bool:
        """Whether these values, of a scenario, ask it to divide GPUs among pods."""
        return False

    def restart_after_crds(self) -> list[Ref]:
        """The CRDs that it is slow to notice unless they exist when it starts."""
        return []

    def probe(self, kube: Kube) -> str | None:
        """Try it, changing nothing. Returns, or raises an API error with, why it does not work."""
        return None

    def verify_settings(self, kube: Kube, spec: LabSpec) -> str | None:
        """A setting that the cluster does not have as the lab asked, if there is one."""
        return None

    def object_not_ready(self, kube: Kube, ref: Ref) -> str | None:
        """Why workloads cannot yet use an object that was just applied, if they cannot."""
        return None

    def pod_group_keys(self) -> list[str]:
        """The labels and annotations by which a pod names its group."""
        return [row.group_key for row in self.workload_kinds if row.group_key]

    def as_adopted(self, spec: LabSpec) -> Component:
        """The component to look for in a cluster where someone else installed it."""
        return replace(self, adopted=True)

    @property
    def source(self) -> Module | Package:
        if self.module is None:
            raise Unavailable(f"gpulab has no build of {self.name}")
        return self.module

    @property
    def is_optional(self) -> bool:
        """Whether a lab goes without it where it cannot be fetched, since it has no build."""
        return self.module is None and not self.offers_gpus

    def check_runs_on_fake_gpus(self) -> None:
        if self.offers_gpus:
            raise NotApplicable(
                f"{self.name} needs real GPUs: use the gpu_nodes or existing target"
            )

    def build(self, spec: LabSpec) -> Entry:
        """Its build or, if the user has their own of every program, only its module's files."""
        entry, own = self.source.entry(spec), spec.choices.programs.get(self.name, {})
        if isinstance(self.module, Module) and own.keys() == self.module.programs.keys():
            return entry if entry.is_complete() else replace(self.module, programs={}).entry(spec)
        return entry

    @property
    def deployment_kind(self) -> Kind:
        return DAEMON_SET if self.on_workers else DEPLOYMENT

    def images(self, spec: LabSpec) -> list[str]:
        return [f"{program.image}:{spec.pin(self.name)}" for program in self.programs]

    def file_values(self) -> Obj:
        return read_document(DATA / "charts-values" / f"{self.name}.yaml").body

    def values(self, spec: LabSpec) -> Obj:
        """Its values file, then the pin, then the user's and the scenario's overrides."""
        pinned = (nest(key, spec.pin(self.name)) for key in self.version_keys)
        overrides = spec.choices.values.get(self.name, ())
        return merge(self.file_values(), *pinned, self.lab_values(spec), *overrides)


def dry_run(kube: Kube, kind: Kind, spec: Obj, namespace: str | None = None) -> Obj:
    """Raises unless every webhook for this kind answers. Pods are Ready well before theirs do."""
    return kube.create(new(Ref(kind, "gpulab-probe", namespace), spec=spec), dry_run=True)
