"""`gpulab plan` from nothing, on a small and on a large cluster that Kueue keeps full.

    python benchmarks/plan.py [small] [large]

One team borrows a part of the other's quota. The change lets the lender reclaim it.
"""

import json
import subprocess
import sys
import time
import uuid
from dataclasses import dataclass
from datetime import UTC, datetime, timedelta

from measure import Bench, Figure, open_bench, report

from gpulab.capture.folder import write_capture
from gpulab.capture.model import Capture, CapturedScheduler, CapturedWorkload
from gpulab.documents import Obj
from gpulab.kube.objects import Ref
from gpulab.observe.workloads import State
from gpulab.spec.lab import default_pins

_KUEUE, _GPU = "kueue.x-k8s.io/v1beta2", "nvidia.com/gpu"
_START = datetime(2026, 1, 1, tzinfo=UTC)
#: How many jobs the lender takes back.
_RECLAIMED = 10


@dataclass(frozen=True)
class Size:
    nodes: int
    #: Each has this many pods of one GPU, and the running ones fill the nodes.
    pods_per_job: int
    waiting: int
    #: On each node.
    daemons: int
    seconds: float
    gib: float | None

    @property
    def running(self) -> int:
        return self.nodes * 8 // self.pods_per_job


SIZES = {
    "small": Size(25, 4, waiting=50, daemons=0, seconds=45, gib=None),
    "large": Size(1000, 8, waiting=250, daemons=2, seconds=300, gib=4),
}


def _object(api: str, kind: str, name: str, space: str = "", age: int = 0, **fields: Obj) -> Obj:
    metadata = {"name": name, "uid": str(uuid.uuid4()), "creationTimestamp": _time(age)}
    metadata |= {"namespace": space} if space else {}
    metadata |= fields.pop("metadata", {})
    return {"apiVersion": api, "kind": kind, "metadata": metadata, **fields}


def _time(seconds: int) -> str:
    return f"{_START + timedelta(seconds=seconds):%Y-%m-%dT%H:%M:%SZ}"


def _node(index: int) -> Obj:
    status = {
        "allocatable": {"cpu": "96", "memory": "1Ti", "pods": "110", _GPU: "8"},
        "conditions": [{"type": "Ready", "status": "True"}],
    }
    return _object("v1", "Node", f"gpu-{index}", status=status)


def _queue(team: str, quota: int, reclaim: str = "Never") -> Obj:
    flavors = [{"name": "gpus", "resources": [{"name": _GPU, "nominalQuota": quota}]}]
    spec = {
        "cohortName": "all",
        "namespaceSelector": {},
        "preemption": {"reclaimWithinCohort": reclaim},
        "resourceGroups": [{"coveredResources": [_GPU], "flavors": flavors}],
    }
    return _object(_KUEUE, "ClusterQueue", team, spec=spec)


def _job(size: Size, index: int) -> CapturedWorkload:
    runs, count, name = index < size.running, size.pods_per_job, f"job-{index}"
    team, state = ("borrower", State.RUNNING) if runs else ("lender", State.PENDING)
    amounts = {"requests": {_GPU: "1"}, "limits": {_GPU: "1"}}
    pod_spec = {"restartPolicy": "Never", "containers": [{"name": "work", "resources": amounts}]}
    spec = {"parallelism": count, "completions": count, "suspend": not runs}
    labelled = {"labels": {"kueue.x-k8s.io/queue-name": team}}
    spec |= {"template": {"spec": pod_spec}}
    job = _object("batch/v1", "Job", name, team, index, metadata=labelled, spec=spec)
    owner = {"apiVersion": "batch/v1", "kind": "Job", "name": name, "controller": True}
    owned = {"ownerReferences": [owner | {"uid": job["metadata"]["uid"]}]}
    pod_sets = [{"name": "main", "count": count, "template": {"spec": pod_spec}}]
    wanted = {"queueName": team, "priority": 0, "podSets": pod_sets}
    record = _object(_KUEUE, "Workload", name, team, index, metadata=owned, spec=wanted)
    pods = []
    if runs:
        given = {"flavors": {_GPU: "gpus"}, "resourceUsage": {_GPU: str(count)}}
        assignments = [{"name": "main", "count": count, **given}]
        record["status"] = {
            "admission": {"clusterQueue": team, "podSetAssignments": assignments},
            "conditions": [
                {"type": kind, "status": "True", "reason": kind, "lastTransitionTime": _time(index)}
                for kind in ("QuotaReserved", "Admitted")
            ],
        }
        placed = pod_spec | {"nodeName": f"gpu-{index * count // 8}"}
        parts = {"metadata": owned, "spec": placed, "status": {"phase": "Running"}}
        pods = [_object("v1", "Pod", f"{name}-{n}", team, index, **parts) for n in range(count)]
    return CapturedWorkload(
        namespace=team,
        name=name,
        state=state,
        size=count,
        created=_time(index),
        root=Ref.of(job),
        owners=(job,),
        pods=tuple(pods),
        records=(record,),
    )


def _daemon(node: int, index: int) -> Obj:
    containers = [{"name": "agent", "resources": {"requests": {"cpu": "100m"}}}]
    spec = {"nodeName": f"gpu-{node}", "containers": containers}
    name = f"agent-{index}-{node}"
    return _object("v1", "Pod", name, "kube-system", spec=spec, status={"phase": "Running"})


def cluster(size: Size) -> Capture:
    jobs, lent = size.running + size.waiting, _RECLAIMED * size.pods_per_job
    local = (
        _object(_KUEUE, "LocalQueue", team, team, spec={"clusterQueue": team})
        for team in ("borrower", "lender")
    )
    queues = (_queue("borrower", size.nodes * 8 - lent), _queue("lender", lent), *local)
    return Capture(
        time=_time(jobs),
        schedulers=(CapturedScheduler("kueue", default_pins()["kueue"]),),
        objects=(
            *map(_node, range(size.nodes)),
            _object(_KUEUE, "ResourceFlavor", "gpus"),
            *queues,
        ),
        workloads=tuple(_job(size, index) for index in range(jobs)),
        other_pods=tuple(_daemon(n, d) for n in range(size.nodes) for d in range(size.daemons)),
    )


def measure(bench: Bench, size: Size) -> list[Figure]:
    jobs, lent = size.running + size.waiting, _RECLAIMED * size.pods_per_job
    folder, change, result = (bench.home / name for name in ("capture", "change.yaml", "plan.json"))
    write_capture(cluster(size), folder)
    change.write_text(json.dumps(_queue("lender", lent, reclaim="Any")))
    command = [sys.executable, "-m", "gpulab", "plan", "--from", folder, "-f", change]
    peaks, started = list[float](), time.monotonic()
    with bench.peak_memory(peaks):
        done = subprocess.run(
            [*command, "--json", result], env=bench.env, stdout=subprocess.DEVNULL
        )
    seconds = time.monotonic() - started
    plan = json.loads(result.read_text()) if done.returncode == 1 else {}
    if not plan or plan["fidelity"]["differ"] or len(plan["changes"]) != 2 * _RECLAIMED:
        sys.exit(f"the plan is wrong: exit code {done.returncode}, {plan}")
    pods = size.nodes * (8 + size.daemons)
    what = f"`plan`, {size.nodes:,} nodes, {jobs:,} workloads and {pods:,} pods"
    return [
        Figure(what, [seconds], "s", size.seconds),
        Figure(f"{what}: memory", peaks, "GiB", size.gib),
    ]


if __name__ == "__main__":
    with open_bench() as opened:
        figures = [f for name in sys.argv[1:] or SIZES for f in measure(opened, SIZES[name])]
    sys.exit(report(figures))
