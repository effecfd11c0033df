"""The CRDs that Helm would take from the `crds` folders of a chart and its subcharts."""

import tempfile
from collections.abc import Iterator
from pathlib import Path

from gpulab.documents import Document, Obj, dig, read_document, read_documents
from gpulab.provision import charts
from gpulab.spec.values import merge


def read(chart: Path, values: Obj) -> list[Obj]:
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
