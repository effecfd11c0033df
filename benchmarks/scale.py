"""From 100 to 1,000 nodes, with a Kueue job for each. Run it on a quiet machine."""

from __future__ import annotations

import sys
from pathlib import Path

from measure import Cost, Figure, open_bench, report

SCENARIO = Path(__file__).with_name("thousand")
SHAPES = {100: str(SCENARIO / "hundred-nodes.yaml"), 1000: "large"}


def measure(nodes: int) -> tuple[float, Cost]:
    with open_bench("--shape", SHAPES[nodes]) as bench:
        bench.env["GPULAB_FRESH"] = "1"
        up = bench.seconds("up", "kueue")
        return up, bench.cost("run", str(SCENARIO), until=f"ok  routine: {nodes} running")


def main() -> int:
    (small_up, small), (large_up, large) = map(measure, SHAPES)
    with open_bench("--shape", "large") as bench:
        bench.env["GPULAB_FRESH"] = "1"
        every_scheduler = bench.seconds("up")
    return report(
        [
            Figure("`up --shape large`, with every scheduler", [every_scheduler], "s", 45),
            Figure("100 nodes: `up kueue`", [small_up], "s"),
            Figure("100 nodes: every job Running", [small.reached], "s"),
            Figure("100 nodes: the run, with clean-up", [small.seconds], "s"),
            Figure("100 nodes: gpulab's memory", [small.mebibytes], "MiB"),
            Figure("1,000 nodes: `up kueue`", [large_up], "s", min(45, 10 * small_up)),
            Figure("1,000 nodes: every job Running", [large.reached], "s", 100),
            Figure("1,000 nodes: the run, with clean-up", [large.seconds], "s", 10 * small.seconds),
            Figure("1,000 nodes: gpulab's memory", [large.mebibytes], "MiB", 300),
            Figure("1,000 nodes: the controllers' CPU", [large.cpu.controllers], "s"),
            Figure("1,000 nodes: gpulab's CPU", [large.cpu.gpulab], "s"),
            Figure("1,000 nodes: gpulab's share of it", [100 * large.cpu.gpulab_share], "%", 15),
            Figure("Growth of gpulab's memory", [large.mebibytes / small.mebibytes], "times", 10),
            Figure("Growth of the lab's memory", [large.lab_gib / small.lab_gib], "times", 10),
        ]
    )


if __name__ == "__main__":
    sys.exit(main())
