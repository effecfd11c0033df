"""Each rule of `gpulab check` names a fault, and the real scheduler then does that harm."""

import json
import subprocess
from contextlib import contextmanager

import pytest

from driver import REPOSITORY, Driver, job
from gpulab import Lab
from gpulab.check.findings import check
from gpulab.check.inputs import Sources
from gpulab.components.kai.scheduler import KAI
from gpulab.hardware.shape import GPU, LEVELS
from gpulab.kube.objects import NODE, POD, Ref, name
from gpulab.labs.options import LabOptions, describe
from gpulab.runner.manifests import read_all
from gpulab.runner.needs import Needs
from gpulab.runner.session import open_session
from gpulab.scenario.steps import Steps
from gpulab.support.errors import ExpectationFailed, InputError
from lab.reasons.tenants import KaiTenant, KueueTenant, VolcanoTenant
from published_schemas import checked
from queue_manifests import (
    KUEUE,
    cluster_queue,
    flavor,
    kai_queue,
    obj,
    volcano_queue,
    volcano_values,
)

pytestmark = pytest.mark.thorough
slow = pytest.mark.slow
TENANTS = {"kueue": KueueTenant, "kai": KaiTenant, "volcano": VolcanoTenant}
RACK_1 = {LEVELS["rack"]: "rack-1"}  # 16 of the lab's 64 GPUs
FAIR = {
    "fairSharing": {"preemptionStrategies": ["LessThanOrEqualToFinalShare", "LessThanInitialShare"]}
}


class Trial:
    def __init__(self, lab, folder, scheduler, values):
        self.lab, self.tenant = lab, TENANTS[scheduler](lab, folder)
        self.values, self.files = {scheduler: [values]} if values else {}, []

    def names(self, rule, *objects, beside=()):
        """The rule finds a fault in these objects, and those named before. Returns their file."""
        self.files.append(file := self.tenant.file(*objects))
        others = [self.tenant.file(*beside)] if beside else []
        given = Sources(self.lab.run.spec.shape, read_all(self.files + others), values=self.values)
        assert rule in [finding.rule for finding in check(given).findings]
        return file

    def apply(self, rule, *objects, beside=()):
        self.lab.apply(self.names(rule, *objects, beside=beside))

    def refused(self, rule, *objects, words):
        with pytest.raises(InputError, match=words):
            self.lab.apply(self.names(rule, *objects))

    def submit(self, queue, copies=1, gpus=8, **more):
        manifest = self.job(queue, gpus, **more)
        return self.lab.submit(self.tenant.file(manifest), copies=copies)

    def job(self, queue, gpus=8, cpu=None, labels=None, **pod_spec):
        self.tenant.queue = queue
        manifest = self.tenant.manifest(f"in-{queue}", gpus, 1, None, **pod_spec)
        manifest["metadata"].setdefault("labels", {}).update(labels or {})
        asked = self.tenant.template(manifest)["spec"]["containers"][0]["resources"]
        asked["requests"] = asked["limits"] = asked["limits"] | ({"cpu": cpu} if cpu else {})
        return manifest

    def waits(self, queue, because, **more):
        self.lab.expect(self.submit(queue, **more), pending=1, because=because)


@pytest.fixture(scope="module")
def trial(tmp_path_factory):
    driver = Driver(tmp_path_factory.mktemp("check"))

    @contextmanager
    def start(scheduler, values=None):
        needs = Needs([scheduler], {scheduler: values} if values else {})
        with session.start_run(session.plan("check", driver.home, needs)) as run:
            lab = Lab(run, Steps(session.target.features, session.emit), driver.home)
            yield Trial(lab, driver.home, scheduler, values)

    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("GPULAB_HOME", str(driver.home))
        try:
            with open_session(describe(LabOptions()), lambda _: None, restore=False) as session:
                yield start
        finally:
            driver("down")


CHECKS = {"admissionChecksStrategy": {"admissionChecks": [{"name": "budget"}]}}
CYCLE = [obj(KUEUE, "Cohort", a, parentName=b) for a, b in ("xy", "yx")]
#: For each fault, queues in which a job of the queue `a` never starts, and the reason.
KUEUE_NEVER = {
    "no-such-flavor": ([flavor(), *cluster_queue("a", flavor="gpu")], "misconfigured"),
    "no-such-admission-check": ([flavor(), *cluster_queue("a", **CHECKS)], "admission-check"),
    "no-such-topology": ([flavor(topologyName="racks"), *cluster_queue("a")], "misconfigured"),
    "no-such-queue": (
        [flavor(), cluster_queue("b")[0], obj(KUEUE, "LocalQueue", "a", clusterQueue="c")],
        "misconfigured",
    ),
    "namespace-not-selected": (
        [flavor(), *cluster_queue("a", namespaceSelector=None)],
        "misconfigured",
    ),
    "flavor-without-nodes": ([flavor(labels={"pool": "b200"}), *cluster_queue("a")], "topology"),
}


@pytest.mark.parametrize(
    "rule", [pytest.param(rule, marks=[slow] * bool(n)) for n, rule in enumerate(KUEUE_NEVER)]
)
def test_kueue_never_starts_a_job(trial, rule):
    objects, reason = KUEUE_NEVER[rule]
    with trial("kueue") as t:
        t.apply(rule, *objects)
        t.waits("a", reason)


@slow
def test_kueue_admits_nothing_under_a_cycle(trial):
    with trial("kueue") as t:
        t.apply("parent-cycle", flavor(), *CYCLE, *cluster_queue("a", cohortName="x"))
        t.lab.expect(t.submit("a"), pending=1)


@slow
def test_kueue_never_starts_a_job_of_a_missing_class(trial):
    labels = {"kueue.x-k8s.io/priority-class": "urgent"}
    with trial("kueue") as t:
        beside = [t.job("a", labels=labels)]
        t.apply("no-such-priority-class", flavor(), *cluster_queue("a"), beside=beside)
        t.waits("a", "misconfigured", labels=labels)


@slow
def test_a_queue_in_a_misspelt_cohort_cannot_borrow(trial):
    sound = [each for team in "bc" for each in cluster_queue(team, cohortName="shared")]
    with trial("kueue") as t:
        t.apply("no-such-cohort", flavor(), *sound, *cluster_queue("a", cohortName="sharde"))
        t.lab.expect(t.submit("b", 2), running=2)
        t.lab.expect(t.submit("a", 2), running=1, pending=1, because="quota-in-use")


@slow
def test_an_admitted_job_cannot_run_on_tainted_nodes(trial):
    spec = {"taints": [{"key": "dedicated", "effect": "NoSchedule"}]}
    nodes = [obj("v1", "Node", called, **spec) for called in ("node-1", "node-2")]
    with trial("kueue") as t:
        t.apply("flavor-taint", flavor(labels=RACK_1), *cluster_queue("a"), beside=nodes)
        try:
            for node in nodes:
                t.lab.run.kube.patch(Ref.of(node), {"spec": spec})
            t.waits("a", "taint")
        finally:
            for node in t.lab.run.kube.items(NODE):
                if node["spec"].get("taints") == spec["taints"]:
                    t.lab.run.kube.patch(Ref.of(node), {"spec": {"taints": None}})


@slow
@pytest.mark.parametrize(("rule", "other"), [("flavors-overlap", "b"), ("quota-beyond-nodes", "a")])
def test_kueue_promises_the_same_gpus_twice(trial, rule, other):
    flavors = [flavor(called, RACK_1) for called in sorted({"a", other})]
    with trial("kueue") as t:
        t.apply(rule, *flavors, *cluster_queue("a", 16, "a"), *cluster_queue("b", 16, other))
        t.lab.expect(t.submit("a", 2), running=2)
        t.waits("b", "nodes-full")


@slow
def test_nodes_of_no_flavor_stay_idle(trial):
    with trial("kueue") as t:
        t.apply("unused-nodes", flavor(labels=RACK_1), *cluster_queue("a", 64))
        t.lab.expect(t.submit("a", 3), running=2, pending=1)


@slow
@pytest.mark.parametrize(("cpu", "running"), [(16, 1), (None, 0)])
def test_kueue_runs_out_of_cpu_first(trial, cpu, running):
    with trial("kueue") as t:
        t.apply("cpu-before-gpus", flavor(), *cluster_queue("a", 16, cpu=cpu))
        t.lab.expect(t.submit("a", 2, cpu=16), running=running, pending=2 - running)


def test_kueue_does_not_take_back_what_it_lent(trial):
    lender = cluster_queue("a", cohortName="all", preemption={})
    with trial("kueue") as t:
        t.apply("lends-without-reclaim", flavor(), *lender, *cluster_queue("b", cohortName="all"))
        t.lab.expect(t.submit("b", 2), running=2)
        t.waits("a", "quota-in-use")


@slow
@pytest.mark.parametrize(
    ("rule", "weight", "configuration", "kept"),
    [("ignored-setting", "0.1", None, 2), ("zero-weight", 0, FAIR, 0)],
)
def test_kueues_weights(trial, rule, weight, configuration, kept):
    """With equal weights, each of the two would get one of the two places."""
    values = configuration and {"managerConfig": {"controllerManagerConfigYaml": configuration}}
    with trial("kueue", values) as t:
        light = cluster_queue("a", 0, cohortName="all", fairSharing={"weight": weight})
        others = [
            *cluster_queue("b", 0, cohortName="all"),
            *cluster_queue("c", 16, cohortName="all"),
        ]
        t.apply(rule, flavor(), *light, *others)
        t.lab.expect(first := t.submit("a", 2), running=2)
        t.lab.expect(t.submit("b", 2), running=2 - kept, pending=kept)
        t.lab.expect(first, running=kept, pending=2 - kept)


@slow
def test_the_api_server_refuses_a_misspelt_field(trial):
    with trial("kueue") as t:
        t.refused("unknown-field", *cluster_queue("a", cohortname="all"), words="cohortname")


QUEUES = {
    "kueue": [flavor(), *cluster_queue("a")],
    "kai": [kai_queue("a", limit=8)],
    "volcano": [volcano_queue("a", capability={GPU: 8})],
}


@slow
@pytest.mark.parametrize("scheduler", QUEUES)
def test_a_job_that_names_no_queue_takes_every_gpu(trial, scheduler):
    with trial(scheduler) as t:
        t.apply("queue-bypass", *QUEUES[scheduler], beside=[obj("v1", "Namespace", "team")])
        t.lab.expect(t.tenant.track(job("outside", 8, 8)), running=1)


@slow
@pytest.mark.parametrize("scheduler", ["kai", "volcano"])
def test_a_job_of_a_missing_class_gets_no_pods(trial, scheduler):
    with trial(scheduler) as t:
        beside = [t.job("a", priorityClassName="urgent")]
        t.apply("no-such-priority-class", *QUEUES[scheduler], beside=beside)
        t.waits("a", "no-such-object", priorityClassName="urgent")


KAI_NEVER = {
    "no-such-parent": [kai_queue("a", parent="department")],
    "quota-over-limit": [kai_queue("a", 8, limit=0)],
    "quota-beyond-parent": [kai_queue("top", 4, limit=4), kai_queue("a", parent="top")],
    "cpu-before-gpus": [kai_queue("a", cpu={})],
    "no-such-queue": [kai_queue("b")],
}


@pytest.mark.parametrize(
    "rule", [pytest.param(rule, marks=[slow] * bool(n)) for n, rule in enumerate(KAI_NEVER)]
)
def test_kai_never_starts_a_job(trial, rule):
    with trial("kai") as t:
        t.apply(rule, *KAI_NEVER[rule], beside=[t.job("a")])
        t.lab.expect(t.submit("a", cpu=1), pending=1)


@slow
def test_kai_never_starts_a_job_of_a_missing_topology(trial):
    with trial("kai") as t:
        t.tenant.queue = "a"
        manifest = t.tenant.manifest("placed", 8, 1, LEVELS["rack"])
        t.apply("no-such-topology", kai_queue("a"), beside=[manifest])
        t.lab.expect(t.tenant.track(manifest), pending=1, because="no-such-topology")


@slow
def test_a_cycle_stops_kai_for_every_queue(trial):
    cycle = [kai_queue(a, parent=b) for a, b in ("xy", "yx")]
    with trial("kai") as t:
        t.apply("parent-cycle", kai_queue("a"), *cycle)
        try:
            t.submit("x")
            with pytest.raises(ExpectationFailed, match="kai-scheduler has answered"):
                t.lab.expect(t.submit("a"), running=1, timeout=15)
        finally:  # it does not recover by itself
            kube = t.lab.run.kube
            for queue in cycle:
                kube.delete(Ref.of(queue))
            for pod in kube.items(POD, KAI.namespace):
                if name(pod).startswith("kai-scheduler-default"):
                    kube.delete(Ref.of(pod))


@slow
def test_a_kai_queue_of_no_weight_loses_all_beyond_its_quota(trial):
    with trial("kai") as t:
        t.apply("zero-weight", kai_queue("a", 0, overQuotaWeight=0), kai_queue("b", 0))
        t.lab.expect(first := t.submit("a", 8), running=8)
        t.lab.expect(t.submit("b", 8), running=8, timeout=90)
        t.lab.expect(first, pending=8, timeout=90)


@slow
def test_kai_without_reclaim(trial):
    spec = {"actions": {"reclaim": {"enabled": False}}}
    shard = obj("kai.scheduler/v1", "SchedulingShard", "default", **spec)
    with trial("kai", {"shardSpec": spec}) as t:
        t.apply("lends-without-reclaim", kai_queue("a"), kai_queue("b"), beside=[shard])
        t.lab.expect(t.submit("b", 8), running=8)
        t.waits("a", "nodes-full")


@slow
@pytest.mark.parametrize(("scheduler", "queue"), [("kai", kai_queue), ("volcano", volcano_queue)])
def test_quota_beyond_the_nodes_is_not_given(trial, scheduler, queue):
    with trial(scheduler) as t:
        t.apply("quota-beyond-nodes", queue("a", 64), queue("b", 64))
        t.lab.expect(t.submit("a", 8), running=8)
        t.waits("b", "nodes-full")


VOLCANO_REFUSES = {
    "no-such-parent": ([volcano_queue("a", parent="top")], "parent"),
    "parent-cycle": ([volcano_queue("a", parent="a")], "parent"),
    "quota-over-limit": ([volcano_queue("a", capability={GPU: 4})], "capability"),
    "quota-beyond-parent": ([volcano_queue("top", 4), volcano_queue("a", parent="top")], "exceeds"),
}


@pytest.mark.parametrize(
    "rule", [pytest.param(rule, marks=[slow] * bool(n)) for n, rule in enumerate(VOLCANO_REFUSES)]
)
def test_volcano_refuses_a_queue(trial, rule):
    objects, words = VOLCANO_REFUSES[rule]
    with trial("volcano") as t:
        t.refused(rule, *objects, words=words)


@slow
def test_volcano_refuses_a_job_of_a_missing_queue(trial):
    with trial("volcano") as t:
        t.apply("no-such-queue", volcano_queue("b"), beside=[t.job("a")])
        with pytest.raises(InputError, match="queue"):
            t.submit("a")


@slow
def test_volcano_runs_out_of_cpu_first(trial):
    with trial("volcano") as t:
        t.apply("cpu-before-gpus", volcano_queue("a", 16, capability={"cpu": 16}))
        t.lab.expect(t.submit("a", 2, cpu=16), running=1, pending=1)


@slow
def test_volcano_turns_a_weight_of_0_into_1(trial):
    with trial("volcano") as t:
        t.apply("zero-weight", queue := volcano_queue("a", weight=0))
        assert t.lab.run.kube.get(Ref.of(queue))["spec"]["weight"] == 1


@slow
@pytest.mark.parametrize(
    ("values", "reclaimable"),
    [(None, False), (volcano_values("enqueue, allocate", "capacity"), True)],
)
def test_volcano_does_not_take_back_what_it_lent(trial, values, reclaimable):
    with trial("volcano", values) as t:
        borrower = volcano_queue("b", reclaimable=reclaimable)
        t.apply("lends-without-reclaim", volcano_queue("a"), borrower)
        t.lab.expect(t.submit("b", 8), running=8)
        t.waits("a", "nodes-full")


@slow
def test_volcano_ignores_a_capability_that_no_plugin_reads(trial):
    with trial("volcano", volcano_values("enqueue, allocate")) as t:
        t.apply("ignored-setting", volcano_queue("a", capability={GPU: 8}))
        t.lab.expect(t.submit("a", 3), running=3)


def test_a_plan_that_adds_an_error_is_unsafe(tmp_path):
    """No workload is in the new queue, so the copy alone would show no harm."""
    queue, _ = cluster_queue("new", flavor="h1000")
    (tmp_path / "new.json").write_text(json.dumps(queue))
    capture = REPOSITORY / "examples" / "capture"
    command = [*Driver(tmp_path).command, "plan", "--from", capture, "-f", "new.json", "--json=out"]
    done = subprocess.run(command, env=Driver(tmp_path).env, cwd=tmp_path, capture_output=True)
    said = done.stdout.decode()
    assert done.returncode == 1, done.stderr
    assert "unsafe: the change adds 1 error to the queues." in said and "did you mean h100?" in said
    (found,) = checked("plan", (tmp_path / "out").read_text())["errors"]
    assert (found["rule"], found["file"], found["line"]) == ("no-such-flavor", "new.json", 1)
