"""A component's own CRDs: finding them in its chart, and applying them."""

import tempfile
from collections.abc import Collection, Iterator, Sequence
from pathlib import Path

from gpulab.components.base import Component
from gpulab.components.registry import COMPONENTS
from gpulab.documents import Document, Obj, dig, read_document, read_documents
from gpulab.kube.client import Kube
from gpulab.kube.objects import CRD, Ref, annotations_of, is_true, name
from gpulab.provision import charts, releases
from gpulab.spec.values import merge
from gpulab.support import progress, timeouts
from gpulab.support.waiting import wait_for

#: Names the component for which gpulab made a CRD. Release 0.1.0 did not write it.
MADE_FOR = "gpulab.dev/component"


def read_from_chart(chart: Path, values: Obj) -> list[Obj]:
    """A chart's CRDs, without those of the disabled subcharts that it bundles."""
    with tempfile.TemporaryDirectory() as scratch:
        files = dict.fromkeys(_files(chart, values, Path(scratch)))
        return [_checked(document) for file in files for document in read_documents(file)]


def _checked(document: Document) -> Obj:
    for path in (["apiVersion"], ["kind"], ["metadata", "name"]):
        if not isinstance(dig(document.body, *path), str):
            raise document.error(f"a CRD needs `{'.'.join(path)}`", *path)
    return document.body


def _files(chart: Path, values: Obj, scratch: Path) -> Iterator[Path]:
    for file in sorted(chart.glob("crds/**/*")):
        if file.suffix in (".yaml", ".yml", ".json"):
            yield file
    if not (subcharts := list(_subcharts(chart, scratch))):
        return
    values = merge(_defaults(chart), values)
    declared = charts.dependencies(chart)
    for subchart in subcharts:
        name = str(read_document(subchart / "Chart.yaml").body.get("name"))
        for dependency in [row for row in declared if row["name"] == name] or [{}]:
            key = dependency.get("alias") or name
            given = values.get(key)
            own = merge(_defaults(subchart), given if isinstance(given, dict) else {})
            if _is_enabled(dependency, values | {key: own}):
                yield from _files(subchart, own | {"tags": values.get("tags")}, scratch)


def _subcharts(chart: Path, scratch: Path) -> Iterator[Path]:
    for bundled in sorted(chart.glob("charts/[!_.]*")):
        if bundled.suffix == ".tgz":
            charts.unpack(bundled, folder := Path(tempfile.mkdtemp(dir=scratch)))
            yield from (about.parent for about in folder.glob("*/Chart.yaml"))
        elif (bundled / "Chart.yaml").exists():
            yield bundled


def _defaults(chart: Path) -> Obj:
    file = chart / "values.yaml"
    return read_document(file).body if file.exists() else {}


def _is_enabled(dependency: Obj, values: Obj) -> bool:
    """The first condition that is set decides. With none, a true tag outweighs false ones."""
    for path in str(dependency.get("condition") or "").strip().split(","):
        if isinstance(switch := dig(values, *path.split(".")), bool):
            return switch
    tags = [dig(values, "tags", tag) for tag in dependency.get("tags") or []]
    return True in tags or False not in tags


def apply(
    kube: Kube, component: Component, wanted: Sequence[Obj], listed: Collection[Ref]
) -> list[Ref]:
    """Create or upgrade the component's own CRDs, and return them. Others stay, as with Helm."""
    refs = []
    for crd in wanted:
        if (found := kube.get(Ref.of(crd))) and not _is_own(found, component, listed):
            progress.say(f"Leaving the CRD {name(crd)} as it is: another installer manages it")
            continue
        marked = {"annotations": annotations_of(crd) | {MADE_FOR: component.name}}
        refs.append(Ref.of(kube.apply(crd | {"metadata": crd["metadata"] | marked})))

    def unserved() -> str | None:
        waiting = (ref for ref in refs if not is_true(kube.get(ref) or {}, "Established"))
        return next((f"{ref} is not established" for ref in waiting), None)

    wait_for("the chart's CRDs", unserved, timeouts.COMPONENT)
    return refs


def own(kube: Kube, component: Component, listed: Collection[Ref]) -> list[Obj]:
    """The component's CRDs in the cluster, whether gpulab applied them or its release did."""
    candidates = (
        kube.get(Ref.of(crd))
        for crd in kube.items(CRD, metadata_only=True)
        if releases.is_in_release(crd, component) or _is_for(crd, component, listed)
    )
    return [
        crd
        for crd in filter(None, candidates)
        if releases.is_in_release(crd, component) or _is_own(crd, component, listed)
    ]


def _is_own(crd: Obj, component: Component, listed: Collection[Ref]) -> bool:
    return _is_for(crd, component, listed) and _defined_by_gpulab_alone(crd)


def _is_for(crd: Obj, component: Component, listed: Collection[Ref]) -> bool:
    """A release state may list the CRDs of another component, which their API group gives away."""
    if made_for := annotations_of(crd).get(MADE_FOR):
        return made_for == component.name
    groups = {_group(c.detect_by): c.name for c in COMPONENTS.values() if c.detect_by.kind == CRD}
    if known := groups.get(_group(Ref.of(crd))):
        return known == component.name
    return Ref.of(crd) in listed


def _group(crd: Ref) -> str:
    return crd.name.partition(".")[2]


def _defined_by_gpulab_alone(crd: Obj) -> bool:
    """Whoever made a CRD stays a manager of its group, even after another's forced apply.

    Whoever upgrades it becomes a manager of its versions.
    """
    managers = {
        (entry["manager"], entry["operation"])
        for entry in dig(crd, "metadata", "managedFields", default=[])
        if {"f:group", "f:versions"} & dig(entry, "fieldsV1", "f:spec", default={}).keys()
    }
    return managers == {("gpulab", "Apply")}
