"""How long `fractions migrate --write` takes, and whether that grows linearly. It needs no lab."""

from __future__ import annotations

import json
import resource
import statistics
import sys
import tempfile
from collections.abc import Callable
from pathlib import Path

import yaml
from measure import Bench, Figure, report

FEW, MANY = 2_500, 10_000
RUNS = range(3)

MANIFEST = """\
# Owned by the search team.
apiVersion: apps/v1
kind: Deployment
metadata:
  name: embedder-NUMBER
spec:
  replicas: 2
  selector:
    matchLabels: {app: embedder-NUMBER}
  template:
    metadata:
      labels: {app: embedder-NUMBER}
      annotations:
        gpu-fraction: "0.25"  # at rest
    spec:
      schedulerName: runai-scheduler
      containers:
        - name: embedder
          image: example.org/embedder:7
          args: [--port, "8080"]
          env:
            - name: BATCH_SIZE
              value: "32"
            - name: RUNAI_GPU_MEMORY_LIMIT
              value: "0.5"
          resources:
            requests: {cpu: "2", memory: 8Gi}
"""


def numbered(text: str, count: int) -> list[str]:
    return [text.replace("NUMBER", str(number)) for number in range(count)]


def a_file_each(count: int) -> dict[str, str]:
    return {f"{number}.yaml": text for number, text in enumerate(numbered(MANIFEST, count))}


def one_stream(count: int) -> dict[str, str]:
    return {"all.yaml": "---\n".join(numbered(MANIFEST, count))}


def one_list(count: int) -> dict[str, str]:
    items = ", ".join(numbered(json.dumps(yaml.safe_load(MANIFEST)), count))
    return {"all.json": f'{{"apiVersion": "v1", "kind": "List", "items": [{items}]}}'}


LAYOUTS: dict[str, Callable[[int], dict[str, str]]] = {
    "a file each": a_file_each,
    "one YAML stream": one_stream,
    "one JSON List on one line": one_list,
}


def cpu_seconds() -> float:
    usage = resource.getrusage(resource.RUSAGE_CHILDREN)
    return usage.ru_utime + usage.ru_stime


def timed(files: dict[str, str], count: int) -> tuple[float, float]:
    """The wall and CPU seconds of one run, which must migrate every manifest."""
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        for file, text in files.items():
            (folder / file).write_text(text)
        started = cpu_seconds()
        wall = Bench(folder).seconds("fractions", "migrate", "--write", name, in_lab=False)
        cpu = cpu_seconds() - started
        written = sum(path.read_text().count("portion.limit") for path in folder.iterdir())
    if written != count:
        sys.exit(f"{written} of {count} manifests were migrated")
    return wall, cpu


def main() -> int:
    figures = []
    for layout, make in LAYOUTS.items():
        few = statistics.median(timed(make(FEW), FEW)[1] for _ in RUNS)
        wall, cpu = zip(*(timed(make(MANY), MANY) for _ in RUNS), strict=True)
        figures += [
            Figure(f"{MANY:,} manifests, {layout}", wall, "s", 20),
            Figure("The same, in CPU time", cpu, "s"),
            # Linear growth gives 4, and quadratic 16.
            Figure(f"That over the CPU time of {FEW:,}", [took / few for took in cpu], "times", 5),
        ]
    return report(figures)


if __name__ == "__main__":
    sys.exit(main())
