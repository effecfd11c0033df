"""One seed: fill the original, capture it, plan a change, and then make it with kubectl."""

import json
import subprocess
from contextlib import contextmanager
from dataclasses import dataclass
from functools import partial

from driver import Driver
from gpulab.artifacts import conda
from gpulab.components import CATALOG
from gpulab.components.registry import scheduler
from gpulab.components.volcano.api import VOLCANO_JOB
from gpulab.kube.objects import JOB, POD, owners, uid
from gpulab.labs import inventory
from gpulab.provision.health import not_ready_reason
from gpulab.runner.idle import wait_for_idle
from gpulab.runner.watcher import Watcher
from gpulab.support.waiting import wait_for
from gpulab.targets import target_for
from predicts.clusters import NAMESPACE, SCHEDULERS, manifest
from predicts.seeds import GPUS_PER_NODE, NODES

_KAI_SCHEDULER = "app=kai-scheduler-default"


@dataclass(frozen=True)
class Outcome:
    change: str
    workloads: int
    #: How many the change started or stopped in the original.
    changed: int
    #: Those that the plan marked as ties, on either side.
    ties: set
    #: For each that fared otherwise in the original: what was planned, and what happened.
    disagreed: dict
    #: Those whose state in the copy was not the captured one.
    unfaithful: list
    #: Whether the plan, and the original, ended in a preemption loop.
    loops: tuple[bool, bool] = (False, False)

    @property
    def agrees(self):
        """In a loop no workload has a lasting state, so the plan need only report it."""
        return all(self.loops) if any(self.loops) else not self.wrong

    @property
    def wrong(self):
        return {name: pair for name, pair in self.disagreed.items() if name not in self.ties}


@contextmanager
def original(home, name):
    """A small lab with one scheduler, for any number of seeds."""
    counts = {"blocks": 1, "racks_per_block": 1, "nodes_per_rack": NODES}
    (home / "shape.yaml").write_text(json.dumps(counts | {"gpus_per_node": GPUS_PER_NODE}))
    (home / "values.yaml").write_text(json.dumps(values := SCHEDULERS[name].values))
    driver = Driver(home, "original")
    try:
        driver(
            "up",
            name,
            "--shape",
            "shape.yaml",
            *(["--values", f"{name}=values.yaml"] * bool(values)),
        )
        yield Original(driver, name)
    finally:
        driver("down")


class Original:
    def __init__(self, driver, name):
        self.driver, self.objects, self.scheduler = driver, SCHEDULERS[name], scheduler(name)
        self.spec = inventory.describe(inventory.load_inventory("local"))
        space = manifest("v1", "Namespace", NAMESPACE)
        self.kubectl("apply", objects=[space, *self.objects.common()])

    def kubectl(self, *arguments, objects=()):
        program = conda.KUBECTL.entry(self.spec).program("kubectl")
        own = [
            f"--kubeconfig={self.driver.folder}/kubeconfig",
            f"--cache-dir={self.driver.home}/.k",
        ]
        command = [program, *own, *arguments, *(["-f", "-"] if objects else [])]
        done = subprocess.run(command, input=_text(objects), text=True, capture_output=True)
        assert done.returncode == 0, done.stderr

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
        kube = self.driver.kube
        with Watcher(kube, [self.scheduler], target_for(self.spec)) as watcher:
            idle = wait_for_idle(watcher, [self.scheduler])
        if idle.loop:
            return None
        return {
            workload.name: (str(workload.state), set(map(uid, workload.pods)))
            for workload in CATALOG.user_workloads(idle.snapshot)
        }

    def run(self, seed):
        """None if the cluster is in a preemption loop before any change."""
        jobs = list(map(self.objects.job, seed.gangs))
        self.kubectl("apply", objects=list(map(self.objects.queue, seed.teams)))
        self.when_idle()
        # One at a time, so that they are not all of one second, and so all ties.
        for job in jobs:
            self.kubectl("create", "--validate=false", objects=[job])
        outcome = None
        if before := self.when_idle():
            change = seed.change({name for name, (_, pods) in before.items() if pods})
            self.driver("capture", "captured")
            plan = self.plan(change)
            self.make(change)
            outcome = _compared(change.what, plan, before, self.when_idle())
            if change.drained:
                self.kubectl("uncordon", change.drained)
            if change.submitted:
                jobs.append(self.objects.job(change.submitted))
        self.kubectl("delete", "--ignore-not-found", objects=jobs)
        if self.scheduler.name == "kai":
            self.restart_kai()
        return outcome

    def restart_kai(self):
        """Its scheduler retries a patch of a deleted PodGroup without end, and so slows down."""
        self.await_collection()
        self.kubectl("delete", "pod", "-n", self.scheduler.namespace, "-l", _KAI_SCHEDULER)
        working = partial(not_ready_reason, self.driver.kube, self.scheduler)
        wait_for("KAI's scheduler", working, 120)

    def plan(self, change):
        if change.drained:
            arguments = ["--drain", change.drained]
        else:
            (self.driver.home / "change.yaml").write_text(_text([self.manifest_of(change)]))
            arguments = ["--delete" if change.deleted else "-f", "change.yaml"]
        command = [*self.driver.command, "plan", "--from", "captured", "--json", "plan.json"]
        done = subprocess.run(
            command + arguments,
            env=self.driver.env,
            cwd=self.driver.home,
            text=True,
            capture_output=True,
        )
        assert done.returncode in (0, 1), done.stdout + done.stderr
        return json.loads((self.driver.home / "plan.json").read_text())

    def make(self, change):
        if change.drained:
            self.kubectl("drain", change.drained, "--force")
        else:
            self.kubectl(
                "delete" if change.deleted else "apply", objects=[self.manifest_of(change)]
            )

    def manifest_of(self, change):
        if change.team:
            return self.objects.queue(change.team)
        return self.objects.job(change.submitted or change.deleted)


def _text(objects):
    return json.dumps({"apiVersion": "v1", "kind": "List", "items": list(objects)})


def _compared(what, plan, before, after):
    """Two agree on a workload if it ends in the same state, and was stopped in both or neither."""
    unfaithful = [row["name"] for row in plan["fidelity"]["differ"]]
    if any(loops := (bool(plan["loop"]), after is None)):
        return Outcome(what, 0, 0, set(), {}, unfaithful, loops)
    unchanged = {name: (state, False) for name, (state, _) in before.items()}
    planned = unchanged | {row["name"]: (row["after"], row["stopped"]) for row in plan["changes"]}
    happened = {}
    for name in {*planned, *after}:
        (_, had), (state, has) = (found.get(name, (None, set())) for found in (before, after))
        happened[name] = state, not had <= has
    ties = {row["name"] for row in plan["changes"] if row["tie"]}
    ties |= {key.partition("/")[2] for row in plan["changes"] for key in row["tied_with"]}
    return Outcome(
        what,
        workloads=len(happened),
        changed=sum(fate != unchanged.get(name) for name, fate in happened.items()),
        ties=ties,
        disagreed={n: (planned.get(n), f) for n, f in happened.items() if planned.get(n) != f},
        unfaithful=unfaithful,
    )
