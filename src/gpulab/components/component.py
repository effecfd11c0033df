"""What a component is."""

from __future__ import annotations

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field, replace

from gpulab.kube.client import Kube
from gpulab.kube.objects import DAEMON_SET, DEPLOYMENT, Kind, Ref
from gpulab.model import timeouts
from gpulab.model.documents import Obj, read_document
from gpulab.model.errors import Unavailable, Unsuited
from gpulab.model.paths import DATA
from gpulab.model.spec import LabSpec
from gpulab.model.values import merge, nest
from gpulab.tools.cache import Entry
from gpulab.tools.conda import Package
from gpulab.tools.go import Module


@dataclass(frozen=True)
class Program:
    """One of a component's programs: its image, and how it differs as a host process.

    Text in `flags`, `env` and `config` may hold `{port[8081]}` for the loopback port that stands
    in for container port 8081, `{root}` for the folder that stands in for the container's `/`,
    and `{namespace}`. Arguments that name a mounted file are moved under that root unasked.
    """

    name: str
    #: The published image, less its tag.
    image: str
    flags: Mapping[str, str] = field(default_factory=dict)
    env: Mapping[str, str] = field(default_factory=dict)
    #: Where its YAML configuration is mounted, and the settings to lay over that.
    config_file: str | None = None
    config: Obj = field(default_factory=dict)
    feature_gates: Mapping[str, bool] = field(default_factory=dict)
    #: It gets a root folder and a network of its own instead, and needs none of the above.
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
    #: It is gpulab's own, in cluster/charts.
    own: bool = False

    @property
    def name(self) -> str:
        return self.reference.rpartition("/")[2]


@dataclass(frozen=True)
class Component:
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
    #: Tries the component for real. Returns, or raises an API error with, why it does not work.
    probe: Callable[[Kube], str | None]
    #: An object by which to tell that a cluster has it already.
    mark: Ref
    #: Components that it cannot work without.
    needs: tuple[str, ...] = ()
    #: Where a lab has it, no pod starts without it, so every scenario there needs it to work.
    gates_every_pod: bool = False
    #: Where an inventory names it, it is what offers the GPUs, so every scenario needs it.
    offers_gpus: bool = False
    #: The objects of its own kinds that it makes for itself as it starts.
    makes: tuple[Ref, ...] = ()
    #: What its chart leaves to a hook Job, and how to make each instead.
    supplied: Mapping[Ref, Callable[[], Obj]] = field(default_factory=dict)
    #: A ConfigMap among its chart's hooks, holding objects that a hook Job would apply.
    applied_by_hook: str | None = None
    #: From its values, fields of the release's objects that its chart has no value for.
    beyond_chart: Callable[[Obj], list[Obj]] = lambda _: []
    #: It runs on the workers, and its `deployments` are DaemonSets.
    on_workers: bool = False
    #: Images that it adds to workloads' pods, less their tag, which is its pin.
    injects: tuple[str, ...] = ()
    #: CRDs that it takes minutes to notice, unless they are there when it starts.
    notices_late: tuple[Ref, ...] = ()
    namespace_labels: Mapping[str, str] = field(default_factory=dict)
    #: Values that follow from the lab's other pins and settings.
    lab_values: Callable[[LabSpec], Obj] = lambda _: {}
    #: Reads its settings back from the cluster, and says what is not as the lab asked.
    as_asked: Callable[[Kube, LabSpec], str | None] = lambda *_: None
    #: For a kind that cannot be used the moment that it is applied: why this one cannot be yet.
    unusable: Mapping[Kind, Callable[[Kube, Ref], str | None]] = field(default_factory=dict)
    #: Seconds for it to start working.
    patience: float = timeouts.COMPONENT

    @property
    def source(self) -> Module | Package:
        if self.module is None:
            raise Unavailable(f"gpulab has no build of {self.name}")
        return self.module

    @property
    def is_optional(self) -> bool:
        """It has no build to fall back on, so a lab goes without it where it cannot be fetched."""
        return self.module is None and not self.offers_gpus

    def check_runs_on_fake_gpus(self) -> None:
        if self.offers_gpus:
            raise Unsuited(f"{self.name} needs real GPUs: use the gpu_nodes or existing target")

    def build(self, lab: LabSpec) -> Entry:
        """Its build or, if the user has their own of every program, only its module's files."""
        entry, own = self.source.entry(lab), lab.choices.programs.get(self.name, {})
        if isinstance(self.module, Module) and own.keys() == self.module.programs.keys():
            return entry if entry.is_whole() else replace(self.module, programs={}).entry(lab)
        return entry

    @property
    def deployment_kind(self) -> Kind:
        return DAEMON_SET if self.on_workers else DEPLOYMENT

    def images(self, lab: LabSpec) -> list[str]:
        return [f"{program.image}:{lab.pin(self.name)}" for program in self.programs]

    def values(self, lab: LabSpec) -> Obj:
        """Its values file, then the pin, then the user's and the scenario's overrides."""
        defaults = read_document(DATA / "charts-values" / f"{self.name}.yaml").body
        pinned = (nest(key, lab.pin(self.name)) for key in self.version_keys)
        return merge(
            defaults, *pinned, self.lab_values(lab), *lab.choices.values.get(self.name, ())
        )
