"""A chart around the kustomization that ships in a module which has no chart."""

import io
import json
import shutil
from dataclasses import replace
from pathlib import Path, PurePosixPath
from typing import cast

import yaml

from gpulab import progress, timeouts
from gpulab.artifacts import kubernetes, sources
from gpulab.artifacts.cache import Entry
from gpulab.artifacts.go import Module
from gpulab.components.base import Component
from gpulab.errors import LabError
from gpulab.kube.objects import CRD, NAMESPACE, name
from gpulab.paths import DATA
from gpulab.processes import run
from gpulab.spec.lab import LabSpec, Source
from gpulab.spec.values import fingerprint

_TEMPLATE = DATA / "cluster" / "kustomized-chart.tpl"
_ARCHIVE = "https://{repository}/archive/refs/tags/{version}.tar.gz"


def chart(spec: LabSpec, component: Component, kustomization: str) -> Entry:
    """The same on every target. It needs the release's source files, but no build."""
    module = cast(Module, component.source)
    files = replace(module, programs={}).entry(spec)

    def fill(folder: Path) -> None:
        _fetch(spec, module, files, overlay := folder / "overlay")
        moved = {"namespace": component.namespace, "resources": [kustomization]}
        (overlay / "kustomization.yaml").write_text(json.dumps(moved))
        kubectl = kubernetes.kubectl(spec)
        rendered = run([kubectl, "kustomize", overlay], env={"HOME": str(overlay)})
        shutil.rmtree(overlay)
        objects = list(yaml.load_all(rendered, getattr(yaml, "CSafeLoader", yaml.SafeLoader)))
        for part in ("crds", "templates"):
            (folder / part).mkdir()
        rest = {}
        for obj in objects:
            if obj["kind"] == CRD.name:
                (folder / "crds" / f"{name(obj)}.yaml").write_text(json.dumps(obj))
            elif obj["kind"] != NAMESPACE.name:
                rest[f"{obj['kind']}/{name(obj)}"] = obj
        about = {"apiVersion": "v2", "name": component.name, "version": files.version[1:]}
        (folder / "Chart.yaml").write_text(json.dumps(about))
        (folder / "objects.json").write_text(json.dumps(rest))
        shutil.copyfile(_TEMPLATE, folder / "templates" / "objects.yaml")

    recipe = fingerprint(files.recipe, kustomization, component.namespace, _TEMPLATE.read_text())
    return Entry(f"{component.name}-chart", files.version, recipe, fill)


def _fetch(spec: LabSpec, module: Module, files: Entry, into: Path) -> None:
    """From the cache, else from the release's source archive, else from its Go module."""
    cached = next((entry for entry in (files, module.entry(spec)) if entry.is_complete()), None)
    if not cached and spec.source is not Source.BUILD and not sources.is_offline(spec):
        try:
            return _download(module, files.version, into)
        except LabError as error:
            if spec.source is Source.IMAGES:
                raise
            progress.say(f"Using the Go module of {module.name}: {sources.one_line(error)}")
    for folder in module.files:
        shutil.copytree((cached or files).ensure() / folder, into / folder)
    return None


def _download(module: Module, version: str, into: Path) -> None:
    import tarfile

    import requests

    from gpulab.artifacts.archives import extract_files

    *repository, inner = (*module.path.split("/", 3), "")[:4]
    url = _ARCHIVE.format(repository="/".join(repository), version=version)
    progress.say(f"Fetching {url}")
    wanted = {PurePosixPath(inner, inside): name for name, inside in module.files.items()}

    def place(archived: PurePosixPath) -> PurePosixPath | None:
        path = PurePosixPath(*archived.parts[1:])
        for inside, kept_as in wanted.items():
            if path.is_relative_to(inside):
                return kept_as / path.relative_to(inside)
        return None

    try:
        response = requests.get(url, timeout=(timeouts.CONNECT, timeouts.REGISTRY))
        response.raise_for_status()
        with tarfile.open(fileobj=io.BytesIO(response.content), mode="r:gz") as archive:
            extract_files(archive, into, place)
    except (OSError, EOFError, tarfile.TarError) as error:
        shutil.rmtree(into, ignore_errors=True)
        raise LabError(f"cannot fetch {url}: {error}; check the pin, or give --chart") from None
