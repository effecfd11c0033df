"""`gpulab when` from nothing, on 25 nodes that 50 jobs fill while 50 more wait."""

import json
import random
import subprocess
import sys
import time
from dataclasses import replace

from measure import Bench, Figure, open_bench, report
from plan import SIZES, cluster

from gpulab.capture.folder import read_capture, write_capture
from gpulab.support.paths import DATA

#: The tenth in its queue, so that others start before it.
_ASKED = "job-59"


def measure(bench: Bench, *named: str) -> float:
    command = [sys.executable, "-m", "gpulab", "when", *named, "--json", "--from"]
    started = time.monotonic()
    done = subprocess.run([*command, bench.home / "capture"], env=bench.env, stdout=subprocess.PIPE)
    rows = json.loads(done.stdout)["workloads"] if done.returncode == 0 else []
    if len(rows) != (len(named) or SIZES["small"].waiting) or not all(r["starts_in"] for r in rows):
        sys.exit(f"the answer is wrong: exit code {done.returncode}, {rows}")
    return time.monotonic() - started


if __name__ == "__main__":
    capture, limits = cluster(SIZES["small"]), random.Random(1)
    (kueue,) = read_capture(DATA / "examples" / "capture").schedulers
    capture = replace(capture, schedulers=(replace(kueue, version=capture.schedulers[0].version),))
    for workload in capture.workloads:
        workload.owners[0]["spec"]["activeDeadlineSeconds"] = limits.randrange(3600, 86400)
    with open_bench() as opened:
        write_capture(capture, opened.home / "capture")
        what = "`when`, 25 nodes and 100 workloads"
        figures = [
            Figure(f"{what}: the tenth that waits", [measure(opened, _ASKED)], "s", 60),
            Figure(f"{what}: all 50 that wait", [measure(opened)], "s", 60),
        ]
    sys.exit(report(figures))
