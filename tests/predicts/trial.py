"""The lab in which a trial runs: one scheduler, for any number of seeds."""

import json
import subprocess
from contextlib import contextmanager
from functools import partial

from driver import Driver
from gpulab.artifacts import conda
from gpulab.components import CATALOG
from gpulab.components.registry import scheduler
from gpulab.kube.objects import JOB, POD, Kind, owners, uid
from gpulab.labs import inventory
from gpulab.provision.health import not_ready_reason
from gpulab.runner.idle import wait_for_idle
from gpulab.runner.watcher import Watcher
from gpulab.support.waiting import wait_for
from gpulab.targets import target_for
from predicts.clusters import NAMESPACE, SCHEDULERS, TEAMS, Cluster, Team
from predicts.nodes import UNIFORM_SHAPE

VOLCANO_JOB = Kind("batch.volcano.sh/v1alpha1", "Job")
_KAI_SCHEDULER = "app=kai-scheduler-default"


@contextmanager
def running_lab(home, name, shape, evicting):
    """An empty lab, which is taken down afterwards."""
    lab = Original(Driver(home, "original"), name)
    (home / "shape.yaml").write_text(json.dumps(shape))
    (home / "values.yaml").write_text(json.dumps(values := lab.objects.values(evicting)))
    # With no component named, `up` would install those of the usual inventory.
    (home / "inventory.py").write_text('lab = [("@local", {"target": "local"})]\n')
    try:
        lab.driver(
            "up",
            "-i",
            "inventory.py",
            *(component.name for component in lab.components),
            "--shape",
            "shape.yaml",
            *(["--values", f"{name}=values.yaml"] * bool(values)),
        )
        yield lab
    finally:
        lab.driver("down")


@contextmanager
def original(home, name):
    """A lab to capture, with all that the teams' queues and jobs need, but no queue."""
    with running_lab(home, name, UNIFORM_SHAPE, evicting=True) as lab:
        needed = lab.objects.queueing([Team(team, 0, 0) for team in TEAMS], [NAMESPACE], False)
        lab.kubectl("apply", objects=Cluster(lab.objects, UNIFORM_SHAPE).setting())
        if needed:
            lab.kubectl("apply", objects=needed)
        yield lab


class Original:
    def __init__(self, driver, name):
        self.driver, self.objects = driver, SCHEDULERS[name]
        self.components = [] if name == "kube-scheduler" else [scheduler(name)]
        self.spec = inventory.describe(inventory.load_inventory("local"))

    def try_kubectl(self, *arguments, objects=()):
        program = conda.KUBECTL.entry(self.spec).program("kubectl")
        own = [
            f"--kubeconfig={self.driver.folder}/kubeconfig",
            f"--cache-dir={self.driver.home}/.k",
        ]
        command = [program, *own, *arguments, *(["-f", "-"] if objects else [])]
        return subprocess.run(command, input=as_list(objects), text=True, capture_output=True)

    def kubectl(self, *arguments, objects=()):
        done = self.try_kubectl(*arguments, objects=objects)
        assert done.returncode == 0, done.stderr

    def watcher(self):
        return Watcher(self.driver.kube, self.components, target_for(self.spec))

    def await_collection(self):
        kube = self.driver.kube

        def orphaned():
            jobs = {uid(job) for kind in (JOB, VOLCANO_JOB) for job in kube.items(kind)}
            owned = (owner for pod in kube.items(POD, NAMESPACE) for owner in owners(pod))
            return next(
                (o["name"] for o in owned if o["kind"] == "Job" and o["uid"] not in jobs), None
            )

        wait_for("the pods of a deleted job", orphaned, 120)

    def when_idle(self):
        """Each workload's state, and the UIDs of its running pods. None in a preemption loop."""
        self.await_collection()
        with self.watcher() as watcher:
            idle = wait_for_idle(watcher, self.components)
        if idle.loop:
            return None
        return {
            workload.name: (str(workload.state), set(map(uid, workload.pods)))
            for workload in CATALOG.user_workloads(idle.snapshot)
        }

    def refresh_scheduler(self):
        """KAI's retries a patch of a deleted PodGroup without end, and so slows down."""
        if self.objects.name != "kai":
            return
        (kai,) = self.components
        self.await_collection()
        self.kubectl("delete", "pod", "-n", kai.namespace, "-l", _KAI_SCHEDULER)
        wait_for("KAI's scheduler", partial(not_ready_reason, self.driver.kube, kai), 120)


def as_list(objects):
    return json.dumps({"apiVersion": "v1", "kind": "List", "items": list(objects)})
