"""The core library on one running local lab that has every component. Run it on a quiet machine."""

from __future__ import annotations

import json
import sys

from measure import Figure, bench, report

from gpulab.components import COMPONENTS
from gpulab.engine import discovery

#: These are about what happens over time, or to a lab that is not healthy.
NOT_CORE = (
    "gang-priority-inversion",
    "kai-starvation",
    "kai-time-based-fairshare",
    "mig-granularity-mismatch",
)


def main() -> int:
    names = [each.name for each in discovery.folders_in(discovery.LIBRARY)]
    core = [name for name in names if name not in NOT_CORE]
    memory: list[float] = []
    with bench() as lab:
        lab.seconds("up", *(name for name, each in COMPONENTS.items() if each.module))
        with lab.peak_memory(memory):
            total = lab.seconds("run", *core, "--json", str(lab.home / "report.json"))
        results = json.loads((lab.home / "report.json").read_text())["results"]
    return report(
        [
            Figure(f"The {len(core)} core scenarios, in all", [total], "s", 240),
            Figure("One of them", [each["seconds"] for each in results], "s", 8),
            Figure("Peak memory meanwhile", memory, "GiB", 4),
        ]
    )


if __name__ == "__main__":
    sys.exit(main())
