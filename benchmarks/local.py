"""How long the local lab makes its user wait. Run it on a quiet machine."""

from __future__ import annotations

import sys

from measure import Figure, open_bench, report

SCENARIO = "kueue-preemption"
RUNS = range(5)


def main() -> int:
    with open_bench() as bench:
        bench.seconds("up", "kueue")  # fills the cache
        cold: list[float] = []
        memory: list[float] = []
        for _ in RUNS:
            bench.seconds("down")
            with bench.peak_memory(memory):
                cold.append(bench.seconds("run", SCENARIO, until="PASSED"))
        bench.env["GPULAB_FRESH"] = "1"
        fresh = []
        for _ in RUNS[:3]:
            bench.seconds("down")
            fresh.append(bench.seconds("run", SCENARIO, until="PASSED"))
        warm = [bench.seconds("run", SCENARIO) for _ in RUNS]
        idle = [bench.seconds("up", "kueue") for _ in RUNS]
        listing = [bench.seconds("list", in_lab=False) for _ in RUNS]
    return report(
        [
            Figure("No lab to first verdict", cold, "s", 22),
            Figure("The same with no saved state", fresh, "s", 22),
            Figure("Peak memory meanwhile", memory, "GiB", 1.5),
            Figure("The same scenario on a running lab, with clean-up", warm, "s", 10),
            Figure("`up` with nothing to do", idle, "s", 4),
            Figure("`list`", listing, "s", 0.5),
        ]
    )


if __name__ == "__main__":
    sys.exit(main())
