"""What a local lab runs: each program from its image, from a build, or from the user's own file."""

from __future__ import annotations

import os
from collections.abc import Iterable
from dataclasses import dataclass
from importlib.metadata import version
from pathlib import Path

from gpulab.components import COMPONENTS, in_order
from gpulab.components.component import Component
from gpulab.model.documents import Obj
from gpulab.model.errors import InputError
from gpulab.model.paths import DATA
from gpulab.model.results import Origins
from gpulab.model.spec import LabSpec, Source
from gpulab.model.values import fingerprint
from gpulab.provision import charts, sources
from gpulab.targets.local import control_plane
from gpulab.tools import conda
from gpulab.tools.cache import Entry
from gpulab.tools.go import Module
from gpulab.tools.oci import Image, ImageConfig

ETCD = Module("etcd", "go.etcd.io/etcd/server/v3", {"etcd": ""}, minutes=1)
KWOK = Module("kwok", "sigs.k8s.io/kwok", {"kwok": "cmd/kwok"}, minutes=2)
_IMAGES = {"etcd": "gcr.io/etcd-development/etcd", "kwok": "registry.k8s.io/kwok/kwok"}
_SERVERS = ("kube-apiserver", "kube-controller-manager", "kube-scheduler")
#: Raise it when a running supervisor could no longer serve this code.
_SUPERVISOR = 2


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
        """What the supervisor needs to start it. It differs whenever the program does."""
        if self.entry:
            return {"path": str(self.path), "source": self.source}
        if not (self.path.is_file() and os.access(self.path, os.X_OK)):
            message = "this program is gone; run `gpulab up` with another --program, or none"
            raise InputError(message, self.path)
        return {"path": str(self.path), "source": "custom", "mtime": self.path.stat().st_mtime_ns}


def options(lab: LabSpec, software: Component | Module) -> sources.Options:
    """The ways to get what the user has not supplied of it."""
    name = software.name
    if isinstance(software, Module):
        image = Image(_IMAGES[name], lab.pin(name), name)
        return sources.Options(name, [image], None, software.entry(lab))
    software.check_runs_on_fake_gpus()
    own = lab.choices.programs.get(name, {})
    images = [Image(p.image, lab.pin(name), p.name) for p in software.programs if p.name not in own]
    chart = charts.published(lab, software) if charts.is_published(lab, software) else None
    return sources.Options(name, images, chart, software.build(lab) if software.module else None)


def choose_sources(lab: LabSpec) -> None:
    sources.choose(lab, [options(lab, software) for software in _software(lab)])


def executables(lab: LabSpec, software: Component | Module) -> dict[str, Executable]:
    ways = options(lab, software)
    own = lab.choices.programs.get(software.name, {})
    found = {name: Executable(Path(path)) for name, path in own.items()}
    build = ways.build if sources.chosen(lab, ways) is Source.BUILD else None
    for image in ways.images:
        entry = build or sources.image_entry(lab, image)
        path = entry.program(image.program)
        found[image.program] = Executable(path, entry, None if build else image)
    return found


def host_chart(lab: LabSpec, component: Component) -> Entry:
    """The chart that goes with its programs, without what host processes cannot serve."""
    omit = component.chart.omit_on_host
    if component.module and sources.chosen(lab, options(lab, component)) is Source.BUILD:
        return charts.shipped(lab, component, omit)
    chart = charts.published(lab, component)
    return charts.without(chart, omit) if omit else chart


def entries(lab: LabSpec) -> list[Entry]:
    """All that the lab takes from the cache."""
    found = [package.entry(lab) for package in (conda.KUBERNETES, conda.KUBECTL, conda.HELM)]
    for software in _software(lab):
        found += filter(None, (program.entry for program in executables(lab, software).values()))
        if isinstance(software, Component):
            found.append(host_chart(lab, software))
    return list({entry.path: entry for entry in found}.values())


def gib_needed(lab: LabSpec, missing: list[Entry]) -> float:
    """The room that these entries take. Go's own caches are most of a build's."""
    builds = (options(lab, software).build for software in _software(lab))
    if {entry.path for entry in missing} & {build.path for build in builds if build}:
        return 5
    return 1.5 if missing else 0


def origins(lab: LabSpec) -> Origins:
    """Where each program of a lab that is up came from."""
    found = Origins()
    for software in _software(lab):
        programs = executables(lab, software).values()
        custom = lab.choices.is_custom(software.name)
        found.sources[software.name] = "custom" if custom else next(iter(programs)).source
        for program in programs:
            if program.image and program.entry:
                found.images[str(program.image)] = ImageConfig.read(program.entry.path).digest
    return found


def plan(lab: LabSpec) -> Obj:
    """All that decides what a supervisor runs. One with another plan is restarted."""
    stages = DATA / "cluster" / "kwok-stages.yaml"
    programs = {name: conda.KUBERNETES.entry(lab).program(name) for name in _SERVERS}
    programs |= {m.name: executables(lab, m)[m.name].path for m in (ETCD, KWOK)}
    forms = [component.programs for component in COMPONENTS.values()]
    flags = control_plane.storage(), control_plane.api_server(0), control_plane.clients("")
    return {
        "programs": {name: str(path) for name, path in programs.items()},
        "stages": str(stages),
        "recipe": fingerprint(_SUPERVISOR, version("gpulab"), stages.read_text(), forms, flags),
    }


def state_key(lab: LabSpec) -> str:
    """A digest of all that decides what a new lab's etcd comes to hold."""
    releases = [
        (each.name, lab.pin(each.name), host_chart(lab, each).recipe, each.values(lab))
        for each in in_order(lab.components)
    ]
    return fingerprint(plan(lab), lab.shape, releases)


def _software(lab: LabSpec) -> Iterable[Component | Module]:
    return ETCD, KWOK, *in_order(lab.components)
