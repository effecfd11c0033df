"""Where a chart comes from: its makers, `chart_source`, `--chart`, or its Go module."""

from __future__ import annotations

import shutil
from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import partial
from pathlib import Path

import yaml

from gpulab.components.component import Component
from gpulab.model.errors import InputError
from gpulab.model.paths import DATA
from gpulab.model.spec import LabSpec
from gpulab.model.values import fingerprint
from gpulab.provision import kustomized
from gpulab.tools.cache import Entry
from gpulab.tools.processes import CommandFailed
from gpulab.tools.registry import PullError, mirrored


def _version(lab: LabSpec, component: Component) -> str:
    return component.chart.version_prefix + lab.pin(component.name).removeprefix("v")


def file_name(lab: LabSpec, component: Component) -> str:
    """What `helm pull` calls the chart's archive, less `.tgz`."""
    return f"{component.chart.name}-{_version(lab, component)}"


def is_published(lab: LabSpec, component: Component) -> bool:
    """Whether its makers publish the chart that the lab uses. Any other is the same everywhere."""
    chart = component.chart
    return not (chart.own or chart.kustomization or component.name in lab.choices.charts)


def published(lab: LabSpec, component: Component) -> Entry:
    """The component's chart, unpacked in the cache."""
    chart, source = component.chart, lab.settings.get("chart_source")
    name, pin = f"{component.name}-chart", lab.pin(component.name)
    if custom := lab.choices.charts.get(component.name):
        return without(_on_disk(name, pin, partial(_given, Path(custom))), ())
    if chart.kustomization:
        return kustomized.chart(lab, component, chart.kustomization)
    if chart.own:
        return _on_disk(name, pin, lambda: DATA / "cluster" / "charts" / chart.name)
    if source and "://" not in source:
        return _on_disk(name, pin, partial(_in_folder, lab.path(source), file_name(lab, component)))
    reference, repository = chart.reference, chart.repository
    if source and source.startswith("oci://"):
        reference, repository = f"{source.rstrip('/')}/{chart.name}", None
    elif source:
        reference, repository = chart.name, source
    # A mirror serves the same chart, so it has no part in the recipe.
    mirror = lab.registry if reference.startswith("oci://") and not source else None
    fetch = partial(_pull, lab, reference, repository, _version(lab, component), mirror)
    return Entry(name, pin, fingerprint((reference, repository)), partial(_fill, reference, fetch))


def shipped(lab: LabSpec, component: Component, omit: Sequence[str] = ()) -> Entry:
    """The chart that ships in the component's module, less the files that match `omit`."""
    if not is_published(lab, component):
        return without(published(lab, component), omit) if omit else published(lab, component)
    chart = without(component.build(lab), omit, "chart")
    return replace(chart, name=f"{component.name}-chart")


def without(entry: Entry, omit: Sequence[str], inside: str = "") -> Entry:
    """A copy of the chart in `entry`, without the files that match `omit`."""

    def fill(folder: Path) -> None:
        shutil.copytree(entry.ensure() / inside, folder, dirs_exist_ok=True)
        for file in [file for pattern in omit for file in folder.glob(pattern)]:
            file.unlink()
        # Other projects' charts are bundled only on release. Here they are components themselves.
        about = yaml.safe_load((folder / "Chart.yaml").read_text())
        wanted = about.get("dependencies", [])
        about["dependencies"] = [d for d in wanted if any(folder.glob(f"charts/{d['name']}*"))]
        (folder / "Chart.yaml").write_text(yaml.safe_dump(about))

    return Entry(entry.name, entry.version, fingerprint(entry.recipe, omit), fill)


def _on_disk(name: str, pin: str, find: Callable[[], Path]) -> Entry:
    try:
        found = find()
    except InputError as error:
        # Reported when the chart is needed: a build brings its own.
        return Entry(name, pin, "missing", partial(_raise, error))
    files = sorted(filter(Path.exists, found.rglob("*"))) if found.is_dir() else [found]
    origin = [(file, file.stat().st_size, file.stat().st_mtime) for file in files]
    return Entry(name, pin, fingerprint(origin), partial(_fill, found, partial(_unpack, found)))


def _raise(error: InputError, _: Path) -> None:
    raise error


def _fill(origin: object, fetch: Callable[[Path], object], folder: Path) -> None:
    fetch(scratch := folder / "fetched")
    inside = next(scratch.glob("*/Chart.yaml"), None)
    if inside is None:
        raise InputError(f"{origin} is no Helm chart: it has no Chart.yaml")
    shutil.copytree(inside.parent, folder, dirs_exist_ok=True)
    shutil.rmtree(scratch)


def _given(chart: Path) -> Path:
    if not chart.exists():
        raise InputError("this chart is gone; run `gpulab up` with another --chart, or none", chart)
    return chart


def _in_folder(folder: Path, name: str) -> Path:
    for candidate in (folder / name, folder / f"{name}.tgz"):
        if candidate.exists():
            return candidate
    raise InputError(f"chart_source has neither {name}.tgz nor a folder {name}", folder)


def _unpack(chart: Path, into: Path) -> None:
    if chart.is_dir():
        shutil.copytree(chart, into / "chart", copy_function=shutil.copyfile)
        return
    import tarfile

    try:
        with tarfile.open(chart) as archive:
            archive.extractall(into, filter="data")
    except (tarfile.TarError, EOFError) as error:
        raise InputError(f"this is no whole chart archive: {error}", chart) from None


def _pull(
    lab: LabSpec, reference: str, repository: str | None, tag: str, mirror: str | None, into: Path
) -> None:
    from gpulab.tools.helm import Helm

    if mirror:
        reference = f"oci://{mirrored(reference.removeprefix('oci://'), mirror)}"
    try:
        Helm(lab).pull(reference, repository, tag, into, (mirror or "").startswith("http://"))
    except CommandFailed as error:
        cause = PullError.from_output(reference, error.output).cause
        fix = "check the pin; behind a firewall, set chart_source in the inventory"
        raise PullError(f"the chart {reference} {tag}", cause, fix, error.output) from None
