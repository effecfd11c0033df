"""How long the local lab makes its user wait. Run it on a quiet machine."""

from __future__ import annotations

import sys

from measure import Figure, bench, report

SCENARIO = "kueue-preemption"
RUNS = range(5)


def main() -> int:
    with bench() as lab:
        lab.seconds("up", "kueue")  # fills the cache
        cold: list[float] = []
        memory: list[float] = []
        for _ in RUNS:
            lab.seconds("down")
            with lab.peak_memory(memory):
                cold.append(lab.seconds("run", SCENARIO, until="PASSED"))
        lab.env["GPULAB_FRESH"] = "1"
        fresh = []
        for _ in RUNS[:3]:
            lab.seconds("down")
            fresh.append(lab.seconds("run", SCENARIO, until="PASSED"))
        warm = [lab.seconds("run", SCENARIO) for _ in RUNS]
        idle = [lab.seconds("up", "kueue") for _ in RUNS]
        listing = [lab.seconds("list", lab=False) for _ in RUNS]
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
