"""The lab in which a trial runs: one scheduler, for any number of seeds."""

import json
import subprocess
from contextlib import contextmanager, nullcontext
from functools import partial

from driver import Driver
from gpulab.artifacts import conda
from gpulab.components.registry import scheduler
from gpulab.documents import dig
from gpulab.kube.concurrency import concurrently
from gpulab.kube.objects import (
    DAEMON_SET,
    DEPLOYMENT,
    JOB,
    POD,
    STATEFUL_SET,
    Kind,
    Ref,
    labels,
    name,
    owners,
    uid,
)
from gpulab.labs import inventory
from gpulab.provision.health import not_ready_reason
from gpulab.runner.idle import wait_for_idle, wait_out_back_offs
from gpulab.runner.watcher import Watcher
from gpulab.support.waiting import wait_for
from gpulab.targets import target_for
from gpulab.targets.local.clock import LocalClock
from gpulab.targets.local.lifecycle import LabFiles
from predicts.clusters import NAMESPACE, SCHEDULERS, TEAMS, Cluster, Team
from predicts.nodes import RACK, UNIFORM_SHAPE, ZONE

VOLCANO_JOB = Kind("batch.volcano.sh/v1alpha1", "Job")
_CLAIM = Kind("resource.k8s.io/v1", "ResourceClaim")
_VOLUME_CLAIM = Kind("v1", "PersistentVolumeClaim")
#: KAI's scheduler retries a patch of a deleted PodGroup without end. Volcano's controller may take
#: a new Job for the deleted one of its name, and never start it.
_WITH_MEMORY = {"kai": "kai-scheduler-default", "volcano": "volcano-controllers"}


@contextmanager
def running_lab(home, called, shape, evicting):
    """An empty lab, which is taken down afterwards."""
    lab = Original(Driver(home, "original"), called)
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
            *(["--values", f"{called}=values.yaml"] * bool(values)),
        )
        yield lab
    finally:
        lab.driver("down")


@contextmanager
def original(home, called, shape=UNIFORM_SHAPE):
    """A lab to capture, with all that the teams' queues and jobs need, but no queue."""
    with running_lab(home, called, shape, evicting=True) as lab:
        needed = lab.objects.queueing([Team(team, 0, 0) for team in TEAMS], [NAMESPACE], False)
        lab.kubectl("apply", objects=Cluster(lab.objects, UNIFORM_SHAPE).setting())
        if needed:
            lab.kubectl("apply", objects=needed)
        yield lab


class Original:
    def __init__(self, driver, called):
        self.driver, self.objects = driver, SCHEDULERS[called]
        self.components = [] if called == "kube-scheduler" else [scheduler(called)]
        self._watcher = None
        self.spec = inventory.describe(inventory.load_inventory("local"))
        self.clock = LocalClock(LabFiles(driver.folder))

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

    def when_idle(self, skipping=False, undecided=()):
        self.await_collection()
        wait_for("the controllers to see their objects", self._unobserved, 120)
        with nullcontext(self._watcher) if self._watcher else self.watcher() as watcher:
            if skipping:
                return self.settle(watcher, undecided)
            return wait_for_idle(watcher, self.components)

    def settle(self, watcher, undecided=()):
        """Wait for idle, and skip the pause of a Job whose pods were evicted."""
        watcher.fast_forward = self.clock
        try:
            idle = wait_out_back_offs(watcher, self.components, undecided)
            if not idle.loop and self._wake_stuck_jobs(idle.snapshot):
                return wait_out_back_offs(watcher, self.components)
            return idle
        finally:
            watcher.fast_forward = None

    def _wake_stuck_jobs(self, cluster):
        """Volcano's controller can leave a Job in Restarting, with no pods, until it is told to
        look again. A copy's new controller looks at every Job, and so would one that restarts."""
        jobs = cluster.all(VOLCANO_JOB)
        stuck = [job for job in jobs if dig(job, "status", "state", "phase") == "Restarting"]
        for job in stuck:
            self.driver.kube.create(self.objects.command("SyncJob", name(job), VOLCANO_JOB))
        return bool(stuck)

    @contextmanager
    def watched(self):
        """Within the block, `when_idle` need not list the whole cluster each time."""
        with self.watcher() as self._watcher:
            yield
        self._watcher = None

    def apply(self, objects):
        for obj in objects:
            self.driver.kube.apply(obj)

    def delete(self, objects):
        concurrently(self.driver.kube.delete, list(map(Ref.of, objects)))

    def _unobserved(self):
        for kind in (DEPLOYMENT, STATEFUL_SET, DAEMON_SET):
            for obj in self.driver.kube.items(kind, NAMESPACE):
                if dig(obj, "status", "observedGeneration") != obj["metadata"]["generation"]:
                    return name(obj)
        return None

    def await_gone(self, prefixes, objects=()):
        """Wait for these objects to go, and the pods and claims whose names start so."""
        kube = self.driver.kube

        def left():
            made = (obj for kind in (POD, _CLAIM) for obj in kube.items(kind, NAMESPACE))
            found = [name(obj) for obj in made if name(obj).startswith(tuple(prefixes))]
            return next(iter(found or [name(o) for o in objects if kube.get(Ref.of(o))]), None)

        wait_for("deleted objects to go", left, 120)

    def reset_node(self, node):
        made = node.manifest()
        placed = {key: labels(made)[key] for key in (ZONE, RACK)}
        self.driver.kube.patch(Ref.of(made), {"metadata": {"labels": placed}, "spec": made["spec"]})

    def refresh_scheduler(self):
        """Restart the controller that would remember the last seed's objects."""
        if deployment := _WITH_MEMORY.get(self.objects.name):
            (own,) = self.components
            self.await_collection()
            pods = map(name, self.driver.kube.items(POD, own.namespace))
            stale = (pod for pod in pods if pod.startswith(deployment))
            self.kubectl("delete", "pod", "-n", own.namespace, *stale)
            wait_for(deployment, partial(not_ready_reason, self.driver.kube, own), 120)

    def await_volumes(self):
        """A claim that comes with its volume may be bound only at the controller's next round."""
        kube = self.driver.kube

        def unbound():
            claims = kube.items(_VOLUME_CLAIM, NAMESPACE)
            return next((name(c) for c in claims if dig(c, "status", "phase") != "Bound"), None)

        wait_for("the volumes to be bound", unbound, 120)


def as_list(objects):
    return json.dumps({"apiVersion": "v1", "kind": "List", "items": list(objects)})
