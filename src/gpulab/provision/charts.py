"""Where a published chart comes from: its makers, or the inventory's `chart_source`."""

from __future__ import annotations

import shutil
from collections.abc import Callable
from functools import partial
from pathlib import Path

from gpulab.components.component import Component
from gpulab.model.errors import InputError, LabError, last_lines
from gpulab.model.spec import LabSpec
from gpulab.model.values import fingerprint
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
    origin: object
    fetch: Callable[[Path], object]
    if source and "://" not in source:
        found = _in_folder(lab.path(source), file_name(lab, component))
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
