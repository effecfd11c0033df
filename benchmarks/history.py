"""`gpulab history` of 50,000 finished Kueue Jobs, each with its Workload and its pod.

The real controllers run 50 Jobs. They are then paused, and what they stored is copied in etcd.
"""

import sys

from capture import add_queue
from large import FIRST, FIRST_TEAM, TEAMS, controllers_paused, copy_it, rename_the_node
from measure import Figure, open_bench, report

from gpulab.components.kueue.api import QUEUE_LABEL, RESOURCE_FLAVOR, WORKLOAD
from gpulab.hardware.shape import GPU
from gpulab.kube.client import ApiError, connect
from gpulab.kube.objects import EVENT, JOB, POD, Ref, is_true, new
from gpulab.replay.traces import read_trace
from gpulab.support.waiting import wait_for

#: With more copies, a name would grow longer, which the stored protobuf does not allow.
JOBS, COPIES = 50, 1000


def main() -> int:
    container = {"name": "work", "image": "busybox", "resources": {"limits": {GPU: 1}}}
    template = {
        "metadata": {"annotations": {"gpulab.dev/duration": "1s"}},
        "spec": {"restartPolicy": "Never", "containers": [container]},
    }
    with open_bench() as bench:
        bench.seconds("up", "kueue", "--shape", "single")
        kube = connect((folder := bench.home / "labs/local") / "kubeconfig")
        rename_the_node(kube)
        kube.create(new(Ref(RESOURCE_FLAVOR, "gpu")))
        for team in (FIRST_TEAM, *TEAMS):
            add_queue(kube, team, 8)
        for number in range(JOBS):
            ref = Ref(JOB, f"{FIRST}-{number}", "default")
            kube.create(new(ref, {QUEUE_LABEL: FIRST_TEAM}, spec={"template": template}))

        def unfinished() -> str | None:
            ended = sum(is_true(each, "Finished") for each in kube.items(WORKLOAD))
            return None if ended == JOBS else f"{ended} have"

        def behind() -> str | None:
            try:
                for kind in (JOB, POD, WORKLOAD):
                    kube.call("GET", kube.collection(kind, "default"), query={"limit": 1})
            except ApiError as error:
                return str(error)
            return None

        wait_for("the Jobs to finish", unfinished, 300)
        with controllers_paused(bench):
            kube.call("DELETE", kube.collection(EVENT, "default"))
            copy_it(folder, COPIES)
            wait_for("the API server to read the copies from etcd", behind, 300)
            cost = bench.cost("history", str(bench.home / "jobs.csv"))
        if (found := len(read_trace(bench.home / "jobs.csv").jobs)) != JOBS * COPIES:
            sys.exit(f"the trace has {found} jobs")
    what = f"`history` of {found:,} finished jobs"
    return report(
        [
            Figure(what, [cost.seconds], "s", 60),
            Figure(f"{what}: its memory", [cost.mebibytes], "MiB", 1024),
        ]
    )


if __name__ == "__main__":
    sys.exit(main())
