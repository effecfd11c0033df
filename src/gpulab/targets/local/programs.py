"""What a local lab runs: each program from its image, from a build, or from the user's own file."""

import os
from dataclasses import dataclass
from importlib.metadata import version
from pathlib import Path

from gpulab.artifacts import conda, kubernetes, sources
from gpulab.artifacts.cache import Entry
from gpulab.artifacts.go import Module
from gpulab.artifacts.oci import Image, ImageConfig
from gpulab.components.base import Component
from gpulab.components.registry import COMPONENTS, in_order
from gpulab.documents import Obj
from gpulab.provision import charts
from gpulab.spec.lab import LabSpec, Source
from gpulab.spec.values import fingerprint
from gpulab.support.errors import InputError
from gpulab.support.paths import DATA
from gpulab.targets.local import control_plane
from gpulab.targets.target import Origins

ETCD = Module("etcd", "go.etcd.io/etcd/server/v3", {"etcd": ""}, minutes=1)
KWOK = Module("kwok", "sigs.k8s.io/kwok", {"kwok": "cmd/kwok"}, minutes=2)
_IMAGES = {"etcd": "gcr.io/etcd-development/etcd", "kwok": "registry.k8s.io/kwok/kwok"}
#: Raise it when a running supervisor could no longer serve this code.
_SUPERVISOR = 3

Software = Component | Module | conda.Package


@dataclass(frozen=True)
class Executable:
    path: Path
    #: The cache entry that holds it. None for the user's own file.
    entry: Entry | None = None
    image: Image | None = None

    @property
    def source(self) -> str:
        return "image" if self.image else "build" if self.entry else "custom"

    def record(self) -> Obj:
        """What the supervisor needs to start the program. It changes when the program does."""
        if self.entry:
            return {"path": str(self.path), "source": self.source}
        if not (self.path.is_file() and os.access(self.path, os.X_OK)):
            message = (
                "this program is missing or not executable; "
                "run `gpulab up` with another --program, or none"
            )
            raise InputError(message, self.path)
        return {"path": str(self.path), "source": "custom", "mtime": self.path.stat().st_mtime_ns}


def candidates(spec: LabSpec, software: Software) -> sources.Candidates:
    """The images, chart and build that can supply the programs that the user has not."""
    name = software.name
    if isinstance(software, conda.Package):
        return kubernetes.candidates(software, spec.pin(software.pin))
    if isinstance(software, Module):
        image = Image(_IMAGES[name], spec.pin(name), name)
        return sources.Candidates(name, [image], None, software.entry(spec))
    software.check_runs_on_fake_gpus()
    own = spec.choices.programs.get(name, {})
    images = [
        Image(p.image, spec.pin(name), p.name) for p in software.programs if p.name not in own
    ]
    chart = charts.published(spec, software) if charts.is_published(spec, software) else None
    build = software.build(spec) if software.module else None
    return sources.Candidates(name, images, chart, build)


def choose_sources(spec: LabSpec) -> None:
    sources.choose(spec, [candidates(spec, software) for software in _software(spec)])


def executables(spec: LabSpec, software: Software) -> dict[str, Executable]:
    ways = candidates(spec, software)
    own = spec.choices.programs.get(software.name, {})
    found = {name: Executable(Path(path)) for name, path in own.items()}
    build = ways.build if sources.chosen(spec, ways) is Source.BUILD else None
    for image in ways.images:
        entry = build or sources.image_entry(spec, image)
        path = entry.program(image.program)
        found[image.program] = Executable(path, entry, None if build else image)
    return found


def host_chart(spec: LabSpec, component: Component) -> Entry:
    """The chart that matches a component's programs, less what host processes cannot serve."""
    omit = component.chart.omit_on_host
    if component.module and sources.chosen(spec, candidates(spec, component)) is Source.BUILD:
        return charts.shipped(spec, component, omit)
    chart = charts.published(spec, component)
    return charts.without(chart, omit) if omit else chart


def entries(spec: LabSpec) -> list[Entry]:
    """The cache entries that the lab needs."""
    found = [conda.HELM.entry(spec)]
    for software in _software(spec):
        found += filter(None, (program.entry for program in executables(spec, software).values()))
        if isinstance(software, Component):
            found.append(host_chart(spec, software))
    return list({entry.path: entry for entry in found}.values())


def gib_needed(spec: LabSpec, missing: list[Entry]) -> float:
    """The disk space that these entries take. Go's own caches are most of a build's."""
    ways = (candidates(spec, software) for software in _software(spec))
    builds = (each.build for each in ways if not each.is_packaged)
    if {entry.path for entry in missing} & {build.path for build in builds if build}:
        return 5
    return 1.5 if missing else 0


def origins(spec: LabSpec) -> Origins:
    """Where each program of a lab that is up came from."""
    found = Origins()
    for software in _software(spec):
        programs = executables(spec, software).values()
        custom = spec.choices.is_custom(software.name)
        if not isinstance(software, conda.Package):  # Kubernetes shows only among the images
            found.sources[software.name] = "custom" if custom else next(iter(programs)).source
        for program in programs:
            if program.image and program.entry:
                found.images[str(program.image)] = ImageConfig.read(program.entry.path).digest
    return found


def plan(spec: LabSpec) -> Obj:
    """The programs and settings of a supervisor. A supervisor with another plan is restarted."""
    stages = DATA / "cluster" / "kwok-stages.yaml"
    servers = [executables(spec, software) for software in (conda.KUBERNETES, ETCD, KWOK)]
    programs = {name: program.path for each in servers for name, program in each.items()}
    forms = [component.programs for component in COMPONENTS.values()]
    flags = control_plane.storage(), control_plane.api_server(0), control_plane.clients("")
    return {
        "programs": {name: str(path) for name, path in programs.items()},
        "stages": str(stages),
        "recipe": fingerprint(_SUPERVISOR, version("gpulab"), stages.read_text(), forms, flags),
    }


def state_key(spec: LabSpec) -> str:
    """A digest of all that decides what a new lab's etcd comes to hold."""
    releases = [
        (part.name, spec.pin(part.name), host_chart(spec, part).recipe, part.values(spec))
        for part in in_order(spec.components)
    ]
    return fingerprint(plan(spec), spec.shape, releases)


def _software(spec: LabSpec) -> list[Software]:
    return [conda.KUBERNETES, conda.KUBECTL, ETCD, KWOK, *in_order(spec.components)]
