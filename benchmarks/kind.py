"""No lab to first verdict: on `local`, on kind, and by hand on kind. Run it under the rig."""

from __future__ import annotations

import json
import os
import statistics
import subprocess
import sys
import tempfile
import time
from pathlib import Path

from measure import Figure, open_bench, report

from gpulab.artifacts import conda
from gpulab.components.kueue.scheduler import KUEUE
from gpulab.labs.options import LabOptions, describe
from gpulab.provision import charts
from gpulab.scenario import loader
from gpulab.support.waiting import wait_for
from gpulab.targets.kind.cluster import KIND, Cluster

SCENARIO = "kueue-preemption"
VERDICT = "     ok  routine: 2 running"
RUNS = range(2)


def by_hand(inventory: str, scratch: Path) -> float:
    """What a careful person would type, with no pause to think and no state held for a second."""
    spec = describe(LabOptions(inventory, "by-hand"))
    tools = [package.entry(spec).ensure() / "bin" for package in (KIND, conda.HELM, conda.KUBECTL)]
    path = os.pathsep.join([*map(str, tools), os.environ["PATH"]])
    env = os.environ | {"PATH": path, "KUBECONFIG": str(scratch / "kubeconfig")}
    manifests = loader.LIBRARY / SCENARIO / "manifests"

    def sh(script: str, stdin: str = "", check: bool = True) -> subprocess.CompletedProcess[str]:
        options = {"env": env, "cwd": manifests, "input": stdin, "check": check}
        return subprocess.run(["sh", "-ec", script], capture_output=True, text=True, **options)

    def until(script: str, answer: str) -> None:
        def other() -> str | None:
            said = sh(script, check=False).stdout.strip()
            return None if said == answer else f"it says {said!r}"

        wait_for(script, other, 300)

    def submit(name: str, copies: int, running: int) -> None:
        sh(f'for n in $(seq {copies}); do sed "s/^  name: {name}/&-$n/" {name}.yaml; echo ---; done'
           " | kubectl create -f -")  # fmt: skip
        until(f"kubectl get pods | grep -c '^{name}.* Running'", str(running))

    nodes = [{"role": "control-plane"}] + [{"role": "worker"}] * spec.shape.nodes
    config = {"apiVersion": "kind.x-k8s.io/v1alpha4", "kind": "Cluster", "nodes": nodes}
    config |= spec.settings.get("kind_patches") or {}
    chart, values = charts.published(spec, KUEUE).ensure(), json.dumps(KUEUE.values(spec))
    gpus = json.dumps({"status": {"capacity": {"nvidia.com/gpu": "8"}}})
    started = time.monotonic()
    try:
        image = Cluster(spec).node_image
        sh(f"kind create cluster --name by-hand --image {image} --config -", json.dumps(config))
        # What `kind load docker-image` does, without its need for crictl in the node.
        sh(f"""docker save -o {scratch}/images.tar busybox:1.37 {" ".join(KUEUE.images(spec))}
            for node in $(kind get nodes --name by-hand | grep worker); do
              docker exec -i $node ctr -n k8s.io images import - < {scratch}/images.tar &
              kubectl patch node $node --subresource status -p '{gpus}'
            done; wait""")
        sh(f"helm install kueue {chart} -n kueue-system --create-namespace -f - --wait", values)
        until("kubectl apply -f queues.yaml > /dev/null && echo applied", "applied")
        submit("routine", 4, running=4)
        submit("urgent", 2, running=2)
        until("kubectl get workloads.kueue.x-k8s.io | grep -c True", "4")
        return time.monotonic() - started
    finally:
        sh("kind delete cluster --name by-hand")


def main() -> int:
    inventory = os.environ["RIG_INVENTORY"]
    ours: list[float] = []
    theirs: list[float] = []
    local: list[float] = []
    with open_bench("-i", inventory, "--name", "bench") as bench, open_bench() as host:
        host.seconds("up", "kueue")  # fills the cache
        host.seconds("down")
        for _ in RUNS:
            for where, seconds in ((host, local), (host, local), (bench, ours)):
                seconds.append(where.seconds("run", SCENARIO, until=VERDICT))
                where.seconds("down")
            with tempfile.TemporaryDirectory() as scratch:
                theirs.append(by_hand(inventory, Path(scratch)))
    by_hand_takes = statistics.median(theirs)
    speedups = [by_hand_takes / took for took in local]
    return report(
        [
            Figure("By hand, on kind", theirs, "s"),
            Figure("gpulab, on `kind`", ours, "s", by_hand_takes),
            Figure("gpulab, on `local`", local, "s"),
            Figure("`local` is faster than by hand", speedups, "times", 6, at_least=True),
        ]
    )


if __name__ == "__main__":
    sys.exit(main())
