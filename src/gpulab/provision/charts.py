"""Where a chart comes from: its makers, the inventory's `chart_source`, or its Go module."""

from __future__ import annotations

import shutil
from collections.abc import Callable, Sequence
from functools import partial
from pathlib import Path

import yaml

from gpulab.components.component import Component
from gpulab.model.errors import InputError, LabError, last_lines
from gpulab.model.paths import DATA
from gpulab.model.spec import LabSpec
from gpulab.model.values import fingerprint
from gpulab.provision import kustomized
from gpulab.tools.cache import Entry
from gpulab.tools.processes import CommandFailed


def _version(lab: LabSpec, component: Component) -> str:
    return component.chart.version_prefix + lab.pin(component.name).removeprefix("v")


def file_name(lab: LabSpec, component: Component) -> str:
    """What `helm pull` calls the chart's archive, less `.tgz`."""
    return f"{component.chart.name}-{_version(lab, component)}"


def published(lab: LabSpec, component: Component) -> Entry:
    """The component's chart, unpacked in the cache."""
    chart, source = component.chart, lab.settings.get("chart_source")
    if chart.kustomization:
        return kustomized.chart(lab, component, chart.kustomization)
    origin: object
    fetch: Callable[[Path], object]
    if chart.own or (source and "://" not in source):
        own = DATA / "cluster" / "charts" / chart.name
        found = own if chart.own else _in_folder(lab.path(str(source)), file_name(lab, component))
        files = sorted(found.rglob("*")) if found.is_dir() else [found]
        origin = [(file, file.stat().st_size, file.stat().st_mtime) for file in files]
        fetch = partial(_unpack, found)
    else:
        reference, repository = chart.reference, chart.repository
        if source and source.startswith("oci://"):
            reference, repository = f"{source.rstrip('/')}/{chart.name}", None
        elif source:
            reference, repository = chart.name, source
        origin = reference, repository
        fetch = partial(_pull, lab, reference, repository, _version(lab, component))

    def fill(folder: Path) -> None:
        fetch(scratch := folder / "fetched")
        inside = next(scratch.glob("*/Chart.yaml"), None)
        if inside is None:
            raise InputError(f"what {source} has as {file_name(lab, component)} is no Helm chart")
        shutil.copytree(inside.parent, folder, dirs_exist_ok=True)
        shutil.rmtree(scratch)

    return Entry(f"{component.name}-chart", lab.pin(component.name), fingerprint(origin), fill)


def shipped(lab: LabSpec, component: Component, omit: Sequence[str] = ()) -> Entry:
    """The chart that ships in the component's module, less the files that match `omit`."""
    if component.chart.kustomization or component.chart.own:
        return published(lab, component)
    built = component.source.entry(lab)

    def fill(folder: Path) -> None:
        shutil.copytree(built.ensure() / "chart", folder, dirs_exist_ok=True)
        for file in [file for pattern in omit for file in folder.glob(pattern)]:
            file.unlink()
        # Other projects' charts are bundled only on release. Here they are components themselves.
        about = yaml.safe_load((folder / "Chart.yaml").read_text())
        wanted = about.get("dependencies", [])
        about["dependencies"] = [d for d in wanted if (folder / "charts" / d["name"]).exists()]
        (folder / "Chart.yaml").write_text(yaml.safe_dump(about))

    return Entry(f"{component.name}-chart", built.version, fingerprint(built.recipe, omit), fill)


def _in_folder(folder: Path, name: str) -> Path:
    for candidate in (folder / name, folder / f"{name}.tgz"):
        if candidate.exists():
            return candidate
    raise InputError(f"chart_source has neither {name}.tgz nor a folder {name}", folder)


def _unpack(chart: Path, into: Path) -> None:
    if chart.is_dir():
        shutil.copytree(chart, into / "chart")
        return
    import tarfile

    try:
        with tarfile.open(chart) as archive:
            archive.extractall(into, filter="data")
    except (tarfile.TarError, EOFError) as error:
        raise InputError(f"this is no whole chart archive: {error}", chart) from None


def _pull(lab: LabSpec, reference: str, repository: str | None, version: str, into: Path) -> None:
    from gpulab.tools.helm import Helm

    try:
        Helm(lab).pull(reference, repository, version, into)
    except CommandFailed as error:
        raise LabError(
            f"cannot fetch the chart {reference} {version}:\n{last_lines(error.output)}\n"
            "  behind a firewall, set chart_source in the inventory"
        ) from None
