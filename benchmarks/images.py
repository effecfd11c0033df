"""From an empty cache to a first verdict, with stand-in images on loopback.

Run it on a quiet machine, with tests/ in PYTHONPATH. The time includes the downloads from
conda-forge, and so depends on the network.
"""

from __future__ import annotations

import sys

from measure import Figure, open_bench, report

from standins import upstream
from standins.registry import serving

SCENARIO = "kueue-preemption"
RUNS = range(3)


def main() -> int:
    seconds: list[float] = []
    toolchains: list[float] = []
    with serving() as registry:
        upstream.publish(registry, "etcd", "kwok", "kueue")
        upstream.publish_kubernetes(registry, upstream.PINS["kubernetes"])
        for _ in RUNS:
            with open_bench() as bench:
                cache = bench.home / "cache"
                del bench.env["GPULAB_SOURCE"]
                bench.env |= {"GPULAB_CACHE": str(cache), "GPULAB_REGISTRY": registry.address}
                seconds.append(bench.seconds("run", SCENARIO, until="PASSED"))
                toolchains.append(len(list(cache.glob("tools/go-*/"))))
    return report(
        [
            Figure("Empty cache to first verdict", seconds, "s", 60),
            Figure("Go was fetched", [sum(toolchains)], "times", 0),
        ]
    )


if __name__ == "__main__":
    sys.exit(main())
