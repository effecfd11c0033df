"""How long `gpulab check` takes on 200 queues and 1,000 nodes. It needs no lab."""

from __future__ import annotations

import sys
import tempfile
from pathlib import Path

import yaml
from contention import SCHEDULERS, borrowing_queues
from measure import Bench, Figure, report

from gpulab.components.registry import scheduler

QUEUES, NODES, RUNS = 200, 1000, range(5)


def main() -> int:
    figures = []
    with tempfile.TemporaryDirectory() as home:
        shape, manifests = Path(home, "shape.yaml"), Path(home, "queues.yaml")
        shape.write_text(yaml.safe_dump({"pools": [{"name": "gpu", "nodes": NODES, "gpus": 8}]}))
        every = list(borrowing_queues([f"team-{n}" for n in range(QUEUES)], 8 * NODES // QUEUES))
        for name in SCHEDULERS:
            groups = scheduler(name).api_groups
            own = (obj for obj in every if obj["apiVersion"].partition("/")[0].endswith(groups))
            manifests.write_text(yaml.safe_dump_all(own))
            command = ("check", "--shape", str(shape), "-f", str(manifests))
            seconds = [Bench(Path(home)).seconds(*command, in_lab=False) for _ in RUNS]
            figures.append(Figure(f"{name}: {QUEUES} queues, {NODES:,} nodes", seconds, "s", 2))
    return report(figures)


if __name__ == "__main__":
    sys.exit(main())
