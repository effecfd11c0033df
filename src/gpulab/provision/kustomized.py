"""A chart around the kustomization that ships in a module which has no chart."""

from __future__ import annotations

import json
import shutil
from dataclasses import replace
from pathlib import Path
from typing import cast

import yaml

from gpulab.components.component import Component
from gpulab.kube.objects import CRD, NAMESPACE, name
from gpulab.model.paths import DATA
from gpulab.model.spec import LabSpec
from gpulab.model.values import fingerprint
from gpulab.tools import conda
from gpulab.tools.cache import Entry
from gpulab.tools.go import Module
from gpulab.tools.processes import run

_TEMPLATE = DATA / "cluster" / "kustomized-chart.tpl"


def chart(lab: LabSpec, component: Component, kustomization: str) -> Entry:
    """The same on every target. It needs the module's files, but no build."""
    files = replace(cast(Module, component.source), programs={}).entry(lab)

    def fill(folder: Path) -> None:
        shutil.copytree(files.ensure(), overlay := folder / "overlay")
        moved = {"namespace": component.namespace, "resources": [kustomization]}
        (overlay / "kustomization.yaml").write_text(json.dumps(moved))
        kubectl = conda.KUBECTL.entry(lab).ensured("kubectl")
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
