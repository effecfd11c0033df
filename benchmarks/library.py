"""The core library in one running local lab, then with --jobs. Run it on a quiet machine."""

from __future__ import annotations

import json
import sys

from measure import Figure, open_bench, report

from gpulab.components.registry import COMPONENTS

#: A fixed list, so that figures can be compared as the library grows.
CORE = (
    "kai-lws-topology",
    "kai-podgroup-gang",
    "kai-priority-preemption",
    "kai-queues-quota-overquota",
    "kai-reclaim",
    "kueue-appwrapper",
    "kueue-borrowing-lending",
    "kueue-dra",
    "kueue-fair-sharing",
    "kueue-jobset",
    "kueue-partial-admission",
    "kueue-preemption",
    "kueue-rayjob",
    "kueue-tas",
    "kueue-training-operator",
    "kueue-wait-for-pods-ready",
    "kueue-workload-priority",
    "volcano-gang",
    "volcano-network-topology",
    "volcano-queue-capacity",
)
JOBS = 2


def main() -> int:
    memory: list[float] = []
    memory_with_jobs: list[float] = []
    with open_bench() as bench:
        bench.seconds("up", "kueue")  # leaves the saved state that an extra lab starts from
        bench.seconds("down")
        bench.seconds("up", *(name for name, component in COMPONENTS.items() if component.module))
        with bench.peak_memory(memory):
            total = bench.seconds("run", *CORE, "--json", str(bench.home / "report.json"))
        results = json.loads((bench.home / "report.json").read_text())["results"]
        with bench.peak_memory(memory_with_jobs):
            with_jobs = bench.seconds("run", *CORE, "--jobs", str(JOBS))
    return report(
        [
            Figure(f"The {len(CORE)} core scenarios, in one lab", [total], "s", 200),
            Figure("One of them", [result["seconds"] for result in results], "s", 8),
            Figure("Peak memory meanwhile", memory, "GiB", 4),
            Figure(f"With `--jobs {JOBS}`, extra labs made and removed", [with_jobs], "s", 150),
            Figure("Peak memory meanwhile", memory_with_jobs, "GiB"),
        ]
    )


if __name__ == "__main__":
    sys.exit(main())
