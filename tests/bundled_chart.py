"""A chart that bundles subcharts as published ones do: folders and archives, on and off."""

import json
import shutil
import tarfile

DEPENDENCIES = [
    {"name": "folder-on", "condition": "folder-on.enabled"},
    {"name": "folder-off", "condition": "unset.enabled,optional.folder"},
    {"name": "archive-on", "alias": "renamed", "condition": "renamed.enabled"},
    {"name": "archive-off", "condition": "archive-off.enabled"},
    {"name": "tagged", "tags": ["extras"]},
]
VALUES = {"folder-on": {"enabled": True}, "optional": {"folder": False}, "tags": {"extras": False}}


def crd(plural, group="example.com", kind=None, version="v1", scope="Cluster"):
    schema = {"openAPIV3Schema": {"type": "object", "x-kubernetes-preserve-unknown-fields": True}}
    return {
        "apiVersion": "apiextensions.k8s.io/v1",
        "kind": "CustomResourceDefinition",
        "metadata": {"name": f"{plural}.{group}"},
        "spec": {
            "group": group,
            "scope": scope,
            "names": {"kind": kind or plural.title(), "plural": plural},
            "versions": [{"name": version, "served": True, "storage": True, "schema": schema}],
        },
    }


def write(chart, files):
    for name, content in files.items():
        (chart / name).parent.mkdir(parents=True, exist_ok=True)
        (chart / name).write_text(json.dumps(content))


def bundle(chart, name):
    """Each subchart has one CRD, named after it. `undeclared` is no dependency, and so is on."""
    dependencies = [row | {"version": "1.0.0"} for row in DEPENDENCIES]
    about = {"apiVersion": "v2", "name": name, "version": "1.0.0", "dependencies": dependencies}
    write(chart, {"Chart.yaml": about, "values.yaml": VALUES})
    for sub in ("undeclared", *(row["name"] for row in DEPENDENCIES)):
        folder = chart / "charts" / sub
        files = {
            "Chart.yaml": {"apiVersion": "v2", "name": sub, "version": "1.0.0"},
            "values.yaml": {"enabled": sub != "archive-off"},
            "crds/v1/crd.yaml": crd(sub.replace("-", "")),
        }
        write(folder, files)
        if sub.startswith("archive"):
            with tarfile.open(folder.with_name(f"{sub}-1.0.0.tgz"), "w:gz") as archive:
                archive.add(folder, sub)
            shutil.rmtree(folder)
    return chart
