"""Replays in which jobs wait. Run it on a quiet machine.

    python benchmarks/contention.py day PHILLY.csv    its first day on 256 GPUs, a queue a team
    python benchmarks/contention.py backlog           a job with 1,000 waiting, and with 100
    python benchmarks/contention.py trace FILE --shape SHAPE -f QUEUES --target SECONDS

Each takes --scheduler, and by default runs all three.
"""

from __future__ import annotations

import argparse
import os
import sys
import tempfile
import time
from collections.abc import Iterator
from itertools import islice
from pathlib import Path

import yaml
from measure import Bench, Figure, report

from gpulab.components.kai.api import QUEUE as KAI_QUEUE
from gpulab.components.kueue.api import CLUSTER_QUEUE, RESOURCE_FLAVOR, TOPOLOGY
from gpulab.components.tenancy import manifest
from gpulab.components.volcano.api import QUEUE as VOLCANO_QUEUE
from gpulab.documents import Obj
from gpulab.hardware.labels import FAKE_GPUS, GPU
from gpulab.labs.options import LabOptions, describe
from gpulab.replay import runs, series
from gpulab.replay.overhead import events_refused
from gpulab.replay.setups import ReplayRequest, demands, setups
from gpulab.replay.traces import read_trace
from gpulab.report.replay import text
from gpulab.runner.manifests import read_all

SCHEDULERS = ("kueue", "kai", "volcano")
NODES, GPUS_PER_NODE = 32, 8
#: The jobs that are timed against a backlog, each from its arrival to another's end.
TIMED_JOBS = 10


def borrowing_queues(teams: list[str], each: int) -> Iterator[Obj]:
    """For every scheduler: equal quotas, which are lent while unused and then taken back."""
    yield manifest(TOPOLOGY, "nodes", {"levels": [{"nodeLabel": "kubernetes.io/hostname"}]})
    flavor = {"nodeLabels": {FAKE_GPUS: "true"}, "topologyName": "nodes"}
    yield manifest(RESOURCE_FLAVOR, "gpus", flavor)
    flavors = [{"name": "gpus", "resources": [{"name": GPU, "nominalQuota": each}]}]
    kueue = {
        "cohortName": "all",
        "namespaceSelector": {},
        "preemption": {"reclaimWithinCohort": "Any"},
        "resourceGroups": [{"coveredResources": [GPU], "flavors": flavors}],
    }
    unbounded = {"quota": -1, "limit": -1, "overQuotaWeight": 1}
    kai = {"gpu": unbounded | {"quota": each}, "cpu": unbounded, "memory": unbounded}
    for team in teams:
        yield manifest(CLUSTER_QUEUE, team, kueue)
        yield manifest(KAI_QUEUE, team, {"resources": kai})
        yield manifest(VOLCANO_QUEUE, team, {"reclaimable": True, "deserved": {GPU: each}})


def timed(request: ReplayRequest, home: Path, target: float) -> Iterator[Figure]:
    progress, costs, memory = text.ReplayProgress(), [], list[float]()

    def listen(title: str, event: runs.Event) -> None:
        progress(title, event)
        if isinstance(event, runs.RunEnded):
            costs.append(event)

    with Bench(home).peak_memory(memory):
        found = series.replay(request, listen)
    print(text.markdown(found))
    (name,), (cost,) = request.schedulers, costs
    yield Figure(f"{name}: without the lab's start", [cost.seconds], "s", target)
    yield Figure(f"{name}: the controllers' CPU", [cost.cpu.controllers], "s")
    yield Figure(f"{name}: gpulab's share of the CPU", [100 * cost.cpu.gpulab_share], "%")
    yield Figure(f"{name}: peak memory", memory, "GiB", 4)


def day(options: argparse.Namespace, scheduler: str, home: Path) -> Iterator[Figure]:
    trace = read_trace(options.file, end="1d")
    teams = sorted({job.queue or "" for job in trace.jobs})
    queues = borrowing_queues(teams, NODES * GPUS_PER_NODE // len(teams))
    (home / "queues.yaml").write_text(yaml.safe_dump_all(queues))
    pool = {"name": "gpu", "nodes": NODES, "gpus": GPUS_PER_NODE}
    (home / "shape.yaml").write_text(yaml.safe_dump({"pools": [pool]}))
    lab = describe(LabOptions(shape=str(home / "shape.yaml")))
    request = ReplayRequest(trace, lab, [scheduler], read_all([home / "queues.yaml"]))
    return timed(request, home, 420)


def own_trace(options: argparse.Namespace, scheduler: str, home: Path) -> Iterator[Figure]:
    lab = describe(LabOptions(shape=options.shape, values=options.values))
    request = ReplayRequest(read_trace(options.file), lab, [scheduler], read_all(options.filename))
    return timed(request, home, options.target)


def backlog(_: argparse.Namespace, scheduler: str, home: Path) -> Iterator[Figure]:
    """One node runs one job at a time, and a new job arrives for each that ends."""
    rows = (f"job-{n},0,1,{GPUS_PER_NODE}\n" for n in range(1 + 1000 + 2 * TIMED_JOBS))
    (home / "backlog.csv").write_text("name,submit,duration,gpus\n" + "".join(rows))
    trace = read_trace(home / "backlog.csv")
    (setup,) = setups(ReplayRequest(trace, describe(LabOptions(shape="single")), [scheduler]))
    jobs, costs = demands(trace, None, ()), []
    with (
        runs.prepared_lab(setup, lambda _: None) as (spec, _notes),
        runs.submitting(setup.scheduler, spec, jobs) as (watcher, submitter),
        events_refused(watcher.kube, setup.scheduler),
    ):
        arrivals = iter(jobs)
        for more in (1 + 100, 900):
            watcher.start_idle_timeout(1800)
            for job in islice(arrivals, more):
                submitter.submit(job)
            running, started = submitter.settle().running, time.monotonic()
            for job in islice(arrivals, TIMED_JOBS):
                submitter.submit(job)
                submitter.settle()
                submitter.end(list(running))
                running = submitter.settle().running
            costs.append((time.monotonic() - started) / TIMED_JOBS)
    yield Figure(f"{scheduler}: a job with 100 waiting", costs[:1], "s")
    yield Figure(f"{scheduler}: with 1,000 waiting", [costs[1] / costs[0]], "times", 3)


def main() -> int:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawTextHelpFormatter
    )
    measures = {"day": day, "backlog": backlog, "trace": own_trace}
    parser.add_argument("measure", choices=measures)
    parser.add_argument("file", type=Path, nargs="?")
    parser.add_argument("--scheduler", action="append", choices=SCHEDULERS)
    parser.add_argument("--shape", default="small")
    parser.add_argument("-f", "--filename", type=Path, action="append", default=[])
    parser.add_argument("--values", action="append", default=[])
    parser.add_argument("--target", type=float, default=300)
    options = parser.parse_args()
    if options.measure != "backlog" and not options.file:
        parser.error(f"{options.measure} needs a file")
    os.environ["GPULAB_SOURCE"] = "build"
    figures: list[Figure] = []
    with tempfile.TemporaryDirectory() as home:
        os.environ["GPULAB_HOME"] = home
        for scheduler in options.scheduler or SCHEDULERS:
            figures += measures[options.measure](options, scheduler, Path(home).resolve())
    return report(figures)


if __name__ == "__main__":
    sys.exit(main())
