"""Record a running lab's objects for the observers' tests.

    gpulab run kueue-preemption --keep
    python scripts/record.py kueue-preemption

A recording is named after the scenario that made it: one of the library, or one in
tests/unit/observe/sources.
"""

from __future__ import annotations

import argparse
import json
import sys
from collections.abc import Iterator
from pathlib import Path

from gpulab.components import CATALOG
from gpulab.documents import Obj, dig
from gpulab.kube.client import Kube, connect
from gpulab.kube.objects import EVENT, Ref, name, namespace, uid
from gpulab.labs.options import LabOptions, describe
from gpulab.support.errors import GpulabError
from gpulab.support.paths import DATA, cache, home

RECORDED = Path(__file__).resolve().parents[1] / "tests" / "unit" / "observe" / "recorded"


def observed(kube: Kube) -> Iterator[Obj]:
    """The workloads' side of the cluster, and the events about its namespaced objects."""
    found = {
        kind: [obj for obj in kube.items(kind) if namespace(obj) not in CATALOG.system_namespaces]
        for kind in filter(kube.serves, CATALOG.watched)
    }
    subjects = {uid(obj) for objects in found.values() for obj in objects if namespace(obj)}
    found[EVENT] = [
        event
        for event in found[EVENT]
        if dig(event, "involvedObject", "uid") in subjects or event.get("reason") == "Evict"
    ]
    for objects in found.values():
        for obj in sorted(objects, key=name):
            obj["metadata"].pop("managedFields", None)
            # The scheduler signs its events with this machine's name.
            obj.pop("reportingInstance", None)
            yield obj


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.partition("\n")[0])
    parser.add_argument("recording", help="the name of the scenario that was kept")
    parser.add_argument("--name", metavar="LAB", help="which lab")
    arguments = parser.parse_args()
    lab = describe(LabOptions(name=arguments.name))
    private = [f"{folder}/" for folder in (Path.home(), home(), cache(), DATA)] + ["PRIVATE KEY"]
    lines = []
    for obj in observed(connect(lab.kubeconfig)):
        line = json.dumps(obj, separators=(",", ":"))
        if any(text in line for text in private):
            print(f"left out {Ref.of(obj)}: it holds a local path or a key", file=sys.stderr)
        else:
            lines.append(line)
    path = RECORDED / f"{arguments.recording}.json"
    path.write_text("[\n" + ",\n".join(lines) + "\n]\n")
    print(f"recorded {len(lines)} objects in {path}")


if __name__ == "__main__":
    try:
        main()
    except GpulabError as error:
        sys.exit(f"error: {error}")
