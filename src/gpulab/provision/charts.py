"""Where a chart comes from: upstream, `chart_source`, `--chart`, a Go module or a kustomization."""

import io
import json
import shutil
from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import partial
from pathlib import Path, PurePosixPath
from typing import cast
from urllib.parse import urlsplit

import yaml

from gpulab.artifacts import kubernetes, sources
from gpulab.artifacts.cache import Entry
from gpulab.artifacts.go import Module
from gpulab.artifacts.helm import Helm
from gpulab.artifacts.registry import Environment, PullError, host_of, mirrored, pull_with_retries
from gpulab.components.base import Component
from gpulab.documents import Obj, dig, read_document
from gpulab.kube.objects import CRD, NAMESPACE, name
from gpulab.spec.lab import LabSpec, Source
from gpulab.spec.values import fingerprint
from gpulab.support import progress, timeouts
from gpulab.support.errors import InputError, LabError
from gpulab.support.paths import DATA
from gpulab.support.processes import run

_TEMPLATE = DATA / "cluster" / "kustomized-chart.tpl"
_ARCHIVE = "https://{repository}/archive/refs/tags/{version}.tar.gz"


def kustomized_chart(spec: LabSpec, component: Component, kustomization: str) -> Entry:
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


def _version(spec: LabSpec, component: Component) -> str:
    return component.chart.version_prefix + spec.pin(component.name).removeprefix("v")


def file_name(spec: LabSpec, component: Component) -> str:
    """What `helm pull` calls the chart's archive, without `.tgz`."""
    return f"{component.chart.name}-{_version(spec, component)}"


def is_published(spec: LabSpec, component: Component) -> bool:
    """Whether the lab uses upstream's published chart, and not a local or generated one."""
    chart = component.chart
    return not (chart.folder or chart.kustomization or component.name in spec.choices.charts)


def published(spec: LabSpec, component: Component) -> Entry:
    """The component's chart, unpacked in the cache."""
    chart, source = component.chart, spec.settings.get("chart_source")
    name, pin = f"{component.name}-chart", spec.pin(component.name)
    if custom := spec.choices.charts.get(component.name):
        gone = "this chart is gone; run `gpulab up` with another --chart, or none"
        return without(_on_disk(name, pin, [Path(custom)], InputError(gone, Path(custom))), ())
    if chart.kustomization:
        return kustomized_chart(spec, component, chart.kustomization)
    if own := chart.folder:
        return _on_disk(name, pin, [own], InputError("this chart is gone; reinstall gpulab", own))
    if source and "://" not in source:
        folder, stem = spec.path(source), file_name(spec, component)
        missing = InputError(f"chart_source has neither {stem}.tgz nor a folder {stem}", folder)
        return _on_disk(name, pin, [folder / stem, folder / f"{stem}.tgz"], missing)
    reference, repository = chart.reference, chart.repository
    if source and source.startswith("oci://"):
        reference, repository = f"{source.rstrip('/')}/{chart.name}", None
    elif source:
        reference, repository = chart.name, source
    # A mirror serves the same chart, so it has no part in the recipe.
    mirror = spec.registry if reference.startswith("oci://") and not source else None
    fetch = partial(_pull, spec, reference, repository, _version(spec, component), mirror)
    return Entry(name, pin, fingerprint((reference, repository)), partial(_fill, reference, fetch))


def shipped(spec: LabSpec, component: Component, omit: Sequence[str] = ()) -> Entry:
    """The chart that ships in the component's module, without the files that match `omit`."""
    if not is_published(spec, component):
        return without(published(spec, component), omit) if omit else published(spec, component)
    chart = without(component.build(spec), omit, "chart")
    return replace(chart, name=f"{component.name}-chart")


def without(entry: Entry, omit: Sequence[str], inside: str = "") -> Entry:
    """A copy of the chart in `entry`, without the files that match `omit`."""

    def fill(folder: Path) -> None:
        shutil.copytree(entry.ensure() / inside, folder, dirs_exist_ok=True)
        for file in [file for pattern in omit for file in folder.glob(pattern)]:
            file.unlink()
        # Other projects' charts are bundled only on release. Here they are components themselves.
        about, wanted = read_document(folder / "Chart.yaml").body, dependencies(folder)
        about["dependencies"] = [d for d in wanted if any(folder.glob(f"charts/{d['name']}*"))]
        (folder / "Chart.yaml").write_text(yaml.safe_dump(about))

    return Entry(entry.name, entry.version, fingerprint(entry.recipe, omit), fill)


def dependencies(chart: Path) -> list[Obj]:
    about = read_document(chart / "Chart.yaml")
    rows = about.body.get("dependencies") or []
    if not isinstance(rows, list) or not all(isinstance(dig(row, "name"), str) for row in rows):
        raise about.error("dependencies must be a list of charts, each with a name", "dependencies")
    return rows


def _on_disk(name: str, pin: str, candidates: Sequence[Path], error: InputError) -> Entry:
    if (found := next(filter(Path.exists, candidates), None)) is None:
        # Reported when the chart is needed: a build brings its own.
        return Entry(name, pin, "missing", partial(_raise, error))
    files = sorted(filter(Path.exists, found.rglob("*"))) if found.is_dir() else [found]
    origin = [(file, file.stat().st_size, file.stat().st_mtime) for file in files]
    return Entry(name, pin, fingerprint(origin), partial(_fill, found, partial(unpack, found)))


def _raise(error: InputError, _: Path) -> None:
    raise error


def _fill(origin: object, fetch: Callable[[Path], object], folder: Path) -> None:
    fetch(scratch := folder / "fetched")
    inside = next(scratch.glob("*/Chart.yaml"), None)
    if inside is None:
        raise InputError(f"{origin} is not a Helm chart: it has no Chart.yaml")
    shutil.copytree(inside.parent, folder, dirs_exist_ok=True)
    shutil.rmtree(scratch)


def unpack(chart: Path, into: Path) -> None:
    """Put a chart's folder or archive into a folder within `into`."""
    if chart.is_dir():
        shutil.copytree(chart, into / "chart", copy_function=shutil.copyfile)
        return
    import tarfile

    from gpulab.artifacts.archives import extract_files

    try:
        with tarfile.open(chart) as archive:
            extract_files(archive, into)
    except (tarfile.TarError, EOFError) as error:
        raise InputError(f"this is not a complete chart archive: {error}", chart) from None


def _pull(
    spec: LabSpec, reference: str, repository: str | None, tag: str, mirror: str | None, into: Path
) -> None:
    if repository:
        address = urlsplit(repository)
        host = f"{address.scheme}://{address.netloc.rpartition('@')[2]}"
    else:
        host = host_of(reference.removeprefix("oci://"), mirror)
    if mirror:
        reference = f"oci://{mirrored(reference.removeprefix('oci://'), mirror)}"
    helm, plain_http = Helm(spec), (mirror or "").startswith("http://")

    def request(env: Environment) -> None:
        shutil.rmtree(into, ignore_errors=True)  # what an earlier try has left
        helm.pull(reference, repository, tag, into, env, plain_http=plain_http)

    try:
        pull_with_retries(f"the chart {reference} {tag}", host, request)
    except PullError as error:
        fix = "check the pin; behind a firewall, set chart_source in the inventory"
        raise PullError(error.reference, replace(error.failure, fix=fix), error.last_line) from None
