"""Every reason under every scheduler that can give it. Each test then applies the suggested fix."""

import json
import re

import pytest

from driver import REPOSITORY, Driver, job
from gpulab import Lab
from gpulab.hardware.shape import GPU, LEVELS
from gpulab.kube.objects import Kind, Ref
from gpulab.labs.options import LabOptions, describe
from gpulab.labs.status import waiting
from gpulab.observe.reasons import Reason
from gpulab.runner.needs import Needs
from gpulab.runner.session import open_session
from gpulab.scenario.steps import Steps
from lab.reasons.tenants import (
    RACK,
    EnqueuedVolcanoTenant,
    KaiTenant,
    KueueTenant,
    Tenant,
    VolcanoTenant,
    numbers,
    suggested,
)
from queue_manifests import obj

TURN, HELD, NEVER = "waiting-its-turn", "held", "never"
KUBE, KUEUE, KAI, VOLCANO = "kube-scheduler", "Kueue", "KAI", "Volcano"
GATED, ENQUEUED = "Kueue with condition reasons", "Volcano at enqueue"
GATES = {
    "featureGates": {"UnadmittedWorkloadsObservability": True},
    "waitForPodsReady": {"timeout": "30m", "blockAdmission": True},
}
GROUPED = "Volcano with a hierarchy and node groups"
PLUGINS = """
actions: enqueue, allocate, backfill
tiers:
  - plugins: [{name: priority}, {name: gang}]
  - plugins:
      - {name: predicates}
      - {name: capacity, enableHierarchy: true}
      - {name: nodegroup, arguments: {strict: false}}
"""
SET_UPS = {
    KUBE: (Tenant, Needs()),
    KUEUE: (KueueTenant, Needs(["kueue"])),
    GATED: (
        KueueTenant,
        Needs(["kueue"], {"kueue": {"managerConfig": {"controllerManagerConfigYaml": GATES}}}),
    ),
    KAI: (KaiTenant, Needs(["kai"])),
    VOLCANO: (VolcanoTenant, Needs(["volcano"])),
    GROUPED: (
        VolcanoTenant,
        Needs(["volcano"], {"volcano": {"custom": {"scheduler_config_override": PLUGINS}}}),
    ),
    ENQUEUED: (EnqueuedVolcanoTenant, Needs(["volcano"])),
}
#: Each test's reason, and the set-ups that it runs under.
MATRIX = []
#: The commonest reasons. The rest of the matrix is marked slow.
IN_CI = dict.fromkeys(("quota-in-use", "nodes-full", "selector"), (KUBE, KUEUE, KAI, VOLCANO))


def gives(reason, *set_ups):
    def mark(test):
        MATRIX.append((reason, set_ups))
        cases = [
            pytest.param(each, marks=() if each in IN_CI.get(reason, ()) else pytest.mark.slow)
            for each in set_ups
        ]
        return pytest.mark.thorough(pytest.mark.parametrize("t", cases, indirect=True)(test))

    return mark


class Runs:
    """One lab, and one run at a time, which the tests of a set-up share."""

    def __init__(self, session, folder):
        self.session, self.folder, self.current = session, folder, None

    def lab(self, set_up):
        if not self.current or self.current[0] != set_up:
            self.end()
            plan = self.session.plan("reasons", self.folder, SET_UPS[set_up][1])
            context = self.session.start_run(plan)
            steps = Steps(self.session.target.features, self.session.emit)
            self.current = set_up, context, Lab(context.__enter__(), steps, self.folder)
        return self.current[2]

    def end(self):
        if self.current:
            (_, context, _), self.current = self.current, None
            context.__exit__(None, None, None)


@pytest.fixture(scope="module")
def runs(tmp_path_factory):
    driver = Driver(tmp_path_factory.mktemp("reasons"))
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("GPULAB_HOME", str(driver.home))
        try:
            with open_session(describe(LabOptions()), lambda _: None, restore=False) as session:
                yield (shared := Runs(session, driver.home))
                shared.end()
        finally:
            driver("down")


@pytest.fixture
def t(request, runs):
    tenant = SET_UPS[request.param][0](runs.lab(request.param), runs.folder)
    yield tenant
    tenant.close()


def outside(t, pods=8, gpus=8, **pod_spec):
    """Pods that no queue counts."""
    return t.runs(t.track(job(f"outside-{len(t.groups)}-{t.queue}", gpus, pods, **pod_spec)))


@gives("quota-in-use", KUEUE, GATED, KAI, VOLCANO, ENQUEUED)
def test_quota_in_use(t):
    t.open(limit=12)
    t.runs(t.submit())
    row = t.waits(second := t.submit(), "quota-in-use", TURN)
    assert numbers(row) == [(GPU, 8, 8, 12)] and t.queue in row.numbers[0].object
    t.end_holders(row)
    t.runs(second)
    t.run_command(t.waits(third := t.submit(), "quota-in-use", TURN))
    t.runs(third)


@gives("quota-in-use", KUEUE)
def test_quota_that_the_cohort_has_borrowed(t):
    lender, t.queue = t.queue, f"{t.queue}-borrower"
    t.open(limit=8, cohortName=lender)
    borrower, t.queue = t.queue, lender
    t.open(limit=8, cohortName=lender)
    t.queue = borrower
    t.runs(t.submit(pods=2))
    t.queue = lender
    row = t.waits(group := t.submit(), "quota-in-use", TURN)
    assert numbers(row) == [(GPU, 8, 0, 16), (GPU, 8, 16, 16)]
    t.end_holders(row)
    t.runs(group)


@gives("quota-too-small", KUEUE, GATED, KAI, VOLCANO, ENQUEUED)
def test_quota_too_small(t):
    t.open(limit=12)
    row = t.waits(group := t.submit(pods=2), "quota-too-small", NEVER)
    assert numbers(row) == [(GPU, 16, 0, 12)]
    t.run_command(row)
    t.runs(group)


@gives("quota-too-small", KAI)
def test_work_that_cannot_be_preempted_needs_quota(t):
    t.open(quota=4)
    row = t.waits(group := t.submit(priorityClassName="build"), "quota-too-small", NEVER)
    assert numbers(row) == [(GPU, 8, 0, 4)]
    t.run_command(row)
    t.runs(group)


@gives("resource-not-covered", KUEUE, GATED)
def test_resource_not_covered(t):
    t.open()
    group = t.submit(asks={GPU: 8, "cpu": "500m", "memory": "2Gi"})
    row = t.waits(group, "resource-not-covered", NEVER)
    assert numbers(row) == [("cpu", 0.5, 0, 0), ("memory", 2**31, 0, 0)]
    t.run_command(row)
    t.runs(group)


@gives("behind-head", KUEUE, GATED)
def test_behind_head(t):
    t.open(limit=12, queueingStrategy="StrictFIFO")
    t.runs(t.submit())
    head = t.submit(edit=t.first_in_line())
    t.waits(head, "quota-in-use", TURN)
    row = t.waits(group := t.submit(gpus=4), "behind-head", TURN)
    assert [t.groups[holder] for holder in row.holders] == [head]
    t.run_command(row)
    t.runs(group)


@gives("resource-quota", KUBE, KUEUE, KAI, VOLCANO)
def test_resource_quota(t):
    t.open()
    t.apply(obj("v1", "ResourceQuota", t.queue, hard={f"requests.{GPU}": "12"}))
    try:
        t.lab.check("it counts", lambda: t.lab.objects("v1", "ResourceQuota")[0].get("status"))
        t.runs(t.submit())
        row = t.waits(group := t.submit(), "resource-quota", TURN)
        assert numbers(row) == [(f"requests.{GPU}", 8, 8, 12)] and len(row.holders) == 1
        t.run_command(row)
        t.runs(group)
    finally:
        t.kube.delete(Ref(Kind("v1", "ResourceQuota"), t.queue, t.lab.namespace))


@gives("nodes-full", KUBE, KUEUE, GATED, KAI, VOLCANO, ENQUEUED)
def test_nodes_full(t):
    t.open()
    t.runs(t.submit(pods=7))
    t.runs(t.submit(gpus=4))
    row = t.waits(group := t.submit(), "nodes-full", TURN)
    assert numbers(row) == [(GPU, 8, 60, 64)] and len(row.holders) == 1
    t.end_holders(row)
    t.runs(group)


@gives("nodes-full", KUBE, KAI, VOLCANO)
def test_nodes_full_of_another_resource(t):
    t.open()
    rack = {RACK: "rack-1"}
    t.runs(t.submit(pods=2, asks={GPU: 1, "cpu": 80}, nodeSelector=rack))
    group = t.submit(asks={GPU: 1, "cpu": 80}, nodeSelector=rack)
    row = t.waits(group, "nodes-full", TURN)
    assert numbers(row) == [("cpu", 80, 160, 256)]
    t.end_holders(row)
    t.runs(group)


@gives("too-large", KUBE, KUEUE, GATED, KAI, VOLCANO)
def test_a_pod_larger_than_any_node(t):
    t.open()
    row = t.waits(group := t.submit(gpus=9), "too-large", NEVER)
    assert numbers(row) == [(GPU, 9, 0, 8)]
    t.resubmit(group, gpus=int(suggested(row, r"at most (\d+) GPUs per pod")))


@gives("too-large", KUEUE, KAI, VOLCANO, ENQUEUED)
def test_a_gang_larger_than_the_cluster(t):
    t.open()
    row = t.waits(group := t.submit(pods=9), "too-large", NEVER)
    assert numbers(row) == [(GPU, 72, 0, 64)]
    t.resubmit(group, pods=int(suggested(row, r"at most (\d+) pods")))


@gives("no-domain", KUEUE, GATED, KAI, VOLCANO)
def test_no_domain(t):
    t.open()
    getattr(t, "topology", lambda: None)()
    row = t.waits(group := t.submit(pods=3, level=RACK), "no-domain", NEVER)
    assert numbers(row) == [(GPU, 24, 0, 16)] and row.fix.startswith("require a wider level")
    t.lab.delete(group)
    t.lab.delete(t.runs(t.submit(pods=3)))
    for number in (1, 3, 5, 7):  # one node of each rack
        outside(t, pods=1, nodeSelector={LEVELS["node"]: f"node-{number}"})
    row = t.waits(group := t.submit(pods=2, level=RACK), "no-domain", TURN)
    assert numbers(row) == [(GPU, 16, 8, 16)] and len(row.holders) == 1
    t.end_holders(row)
    t.runs(group)


@gives("pod-affinity", KUBE, KAI, VOLCANO)
def test_pod_affinity_to_a_full_rack(t):
    t.open()
    term = {"topologyKey": RACK, "labelSelector": {"matchLabels": {"app": t.queue}}}
    near = {"podAffinity": {"requiredDuringSchedulingIgnoredDuringExecution": [term]}}
    row = t.waits(group := t.submit(affinity=near), "pod-affinity", NEVER)
    assert row.fix.startswith("start a pod that its pod affinity selects")
    t.lab.delete(group)
    anchor = t.runs(t.submit(labels={"app": t.queue}, nodeSelector={RACK: "rack-1"}))
    t.runs(t.submit(nodeSelector={RACK: "rack-1"}))
    row = t.waits(group := t.submit(affinity=near), "pod-affinity", TURN)
    assert anchor not in [t.groups[holder] for holder in row.holders]
    t.end_holders(row)
    t.runs(group)


@gives("selector", KUBE, KUEUE, GATED, KAI, VOLCANO)
def test_selector(t):
    t.open()
    group = t.submit(pods=1, nodeSelector={"nvidia.com/gpu.product": "B200"})
    key, value = suggested(t.waits(group, "selector", NEVER), r"select (\S+)=(\S+)")
    t.resubmit(group, nodeSelector={key: value})


@gives("selector", KUEUE, GATED)
def test_a_selector_that_no_flavor_matches(t):
    t.open(flavor={"nodeLabels": {RACK: "rack-2"}})
    row = t.waits(group := t.submit(nodeSelector={RACK: "rack-1"}), "selector", NEVER)
    key, value = suggested(row, r"select (\S+)=(\S+)")
    t.resubmit(group, nodeSelector={key: value})


@gives("taint", KUBE, KUEUE, GATED, KAI, VOLCANO)
def test_taint(t):
    t.open()
    rack = {RACK: "rack-4"}
    t.lab.nodes(rack, taints=[{"key": "repair", "value": "fan", "effect": "NoSchedule"}])
    try:
        row = t.waits(group := t.submit(nodeSelector=rack), "taint", NEVER)
        key, value, effect = suggested(row, r"tolerate the taint (\S+)=(\S+):(\w+)")
        toleration = {"key": key, "value": value, "effect": effect}
        t.resubmit(group, nodeSelector=rack, tolerations=[toleration])
    finally:
        t.lab.nodes(rack, taints=[{"key": "repair", "effect": None}])


@gives("taint", KUBE, KAI, VOLCANO)
def test_a_cordon(t):
    t.open()
    t.lab.kubectl("cordon", "node-8")
    try:
        group = t.submit(nodeSelector={LEVELS["node"]: "node-8"})
        t.run_command(t.waits(group, "taint", HELD))
        t.runs(group)
    finally:
        t.lab.kubectl("uncordon", "node-8")


@gives("taint", KUEUE, GATED)
def test_a_flavors_taint(t):
    t.open(flavor={"nodeTaints": [{"key": "spot", "effect": "NoSchedule"}]})
    row = t.waits(group := t.submit(), "taint", NEVER)
    key, effect = suggested(row, r"tolerate the taint (\S+):(\w+)")
    t.resubmit(group, tolerations=[{"key": key, "effect": effect, "operator": "Exists"}])


@gives("anti-affinity", KUBE, KAI, VOLCANO)
def test_anti_affinity(t):
    t.open()
    term = {"topologyKey": RACK, "labelSelector": {"matchLabels": {"app": t.queue}}}
    apart = {"podAntiAffinity": {"requiredDuringSchedulingIgnoredDuringExecution": [term]}}
    given = {"gpus": 1, "labels": {"app": t.queue}, "nodeSelector": {RACK: "rack-1"}}
    t.runs(t.submit(**given, affinity=apart))
    row = t.waits(group := t.submit(**given, affinity=apart), "anti-affinity", TURN)
    t.end_holders(row)
    t.runs(group)


@gives("queue-stopped", KUEUE, GATED)
def test_queue_stopped(t):
    t.open(stopPolicy="Hold")
    t.run_command(t.waits(group := t.submit(), "queue-stopped", HELD))
    t.runs(group)


@gives("queue-stopped", VOLCANO, ENQUEUED)
def test_queue_closed(t):
    t.open(limit=8)
    first = t.runs(t.submit())
    t.waits(group := t.submit(), "quota-in-use", TURN)
    t.command("CloseQueue")
    t.lab.check("it is closed", lambda: t.state() in ("Closing", "Closed"))
    t.lab.delete(first)
    row = t.waits(group, "queue-stopped", HELD)
    assert row.command == f"vcctl queue operate --action open --name {t.queue}"
    t.command("OpenQueue")
    t.runs(group)


@gives("admission-check", KUEUE, GATED)
def test_admission_check(t):
    t.apply(obj(t.API, "AdmissionCheck", t.queue, controllerName="example.com/budget"))
    t.open(flavor={}, admissionChecksStrategy={"admissionChecks": [{"name": t.queue}]})
    group = t.submit()
    assert t.queue in t.waits(group, "admission-check", HELD).message  # it is not active yet
    now = "2026-01-01T00:00:00Z"
    active = {"type": "Active", "status": "True", "reason": "Active", "message": ""}
    status = {"status": {"conditions": [active | {"lastTransitionTime": now}]}}
    t.kube.patch(Ref(Kind(t.API, "AdmissionCheck"), t.queue), status, "status")
    workloads = lambda: t.lab.objects(t.API, "Workload")  # noqa: E731
    t.lab.check("it has quota", lambda: any("admission" in w["status"] for w in workloads()))
    row = t.waits(group, "admission-check", HELD)
    assert [charge.gpus for charge in row.charges] == [8]
    queue = suggested(row, r"take that check off ClusterQueue (\S+)")
    patch = json.dumps({"spec": {"admissionChecksStrategy": None}})
    t.lab.kubectl("patch", "clusterqueue", queue, "--type=merge", "-p", patch)
    t.runs(group)


@gives("deactivated", KUEUE, GATED)
def test_deactivated(t):
    t.open()
    group = t.runs(t.submit())
    (workload,) = t.lab.objects(t.API, "Workload")
    t.kube.patch(Ref.of(workload), {"spec": {"active": False}})
    t.run_command(t.waits(group, "deactivated", HELD))
    t.runs(group)


@gives("no-such-queue", KUEUE, GATED, KAI)
def test_no_such_queue(t):
    row = t.waits(group := t.submit(), "no-such-queue", NEVER)
    assert suggested(row, r"create \w*Queue (\S+)") == t.queue
    t.open()
    t.runs(group)


@gives("no-such-flavor", KUEUE, GATED)
def test_no_such_flavor(t):
    quota = [{"name": GPU, "nominalQuota": 8}]
    flavors = [{"name": f"{t.queue}-absent", "resources": quota}]
    t.open(resourceGroups=[{"coveredResources": [GPU], "flavors": flavors}])
    row = t.waits(group := t.submit(), "no-such-flavor", NEVER)
    t.apply(obj(t.API, "ResourceFlavor", suggested(row, r"create ResourceFlavor (\S+)")))
    t.runs(group)


@gives("no-such-topology", KUEUE, GATED)
def test_a_level_that_the_topology_lacks(t):
    t.open()
    row = t.waits(group := t.submit(level=LEVELS["block"]), "no-such-topology", NEVER)
    assert row.fix.startswith("require only a level of the Topology")
    t.resubmit(group, level=RACK)


@gives("no-such-topology", KAI)
def test_no_such_topology(t):
    t.open()
    row = t.waits(group := t.submit(level=RACK), "no-such-topology", NEVER)
    assert suggested(row, r"create Topology (\S+)") == t.queue
    t.topology()
    t.runs(group)


@gives("namespace-not-allowed", KUEUE, GATED)
def test_namespace_not_allowed(t):
    t.open(namespaceSelector={"matchLabels": {"team": t.queue}})
    t.run_command(t.waits(group := t.submit(), "namespace-not-allowed", NEVER))
    t.runs(group)


@gives("unknown-resource", KUBE, KUEUE, KAI, VOLCANO, ENQUEUED)
def test_unknown_resource(t):
    if isinstance(t, KueueTenant):
        quotas = [{"name": each, "nominalQuota": 8} for each in (GPU, f"{GPU}s")]
        flavors = [{"name": t.queue, "resources": quotas}]
        t.open(resourceGroups=[{"coveredResources": [GPU, f"{GPU}s"], "flavors": flavors}])
    else:
        t.open()
    row = t.waits(group := t.submit(asks={f"{GPU}s": 1}), "unknown-resource", NEVER)
    t.resubmit(group, asks={suggested(row, r"ask for (\S+)"): 1})


@gives("gang-incomplete", KAI, VOLCANO)
def test_gang_incomplete(t):
    t.open()
    pod_group, scheduler, marks = t.pod_group(t.queue, minimum=3)
    group = t.track(pod_group)
    for number in (1, 2):
        spec = job("", schedulerName=scheduler)["spec"]["template"]["spec"]
        pod = obj("v1", "Pod", f"{t.queue}-{number}", **spec)
        t.apply(pod | {"metadata": pod["metadata"] | marks})
    t.lab.check("both are there", lambda: len(t.lab.objects("v1", "Pod")) == 2)
    row = t.waits(group, "gang-incomplete", NEVER)
    assert numbers(row) == [("pods", 1, 2, 3)]
    t.run_command(row)
    t.runs(group)


@gives("not-ready", GATED)
def test_not_ready(t):
    t.open()
    t.runs(t.submit(readinessGates=[{"conditionType": "example.com/never"}]))
    t.end_holders(t.waits(group := t.submit(), "not-ready", TURN))
    t.runs(group)


@gives("host-port", KUBE, KAI, VOLCANO)
def test_a_port_in_use(t):
    t.open()

    def with_port(manifest):
        ports = [{"containerPort": 80, "hostPort": 8080}]
        t.template(manifest)["spec"]["containers"][0]["ports"] = ports

    given = {"gpus": 1, "edit": with_port, "nodeSelector": {LEVELS["node"]: "node-1"}}
    t.runs(t.submit(**given))
    t.end_holders(t.waits(group := t.submit(**given), "host-port", TURN))
    t.runs(group)


def claim(t, node=None):
    """A claim, bound to a volume on one node. Returns a pod's `volumes`."""
    size, modes = {"storage": "1Gi"}, {"accessModes": ["ReadWriteOnce"], "storageClassName": ""}
    rule = {"key": LEVELS["node"], "operator": "In", "values": [node]}
    where = {"required": {"nodeSelectorTerms": [{"matchExpressions": [rule]}]}}
    disk = {"capacity": size, "local": {"path": "/srv"}, "nodeAffinity": where}
    wanted = {"resources": {"requests": size}, "volumeName": t.queue}
    if node:
        t.apply(
            obj("v1", "PersistentVolume", t.queue, **modes, **disk),
            obj("v1", "PersistentVolumeClaim", t.queue, **modes, **wanted),
        )
        t.lab.check("it is bound", lambda: "Bound" in t.lab.kubectl("get", "pvc", t.queue))
    return [{"name": "data", "persistentVolumeClaim": {"claimName": t.queue}}]


@gives("volume", KUBE, KAI, VOLCANO)
def test_a_volume_on_a_full_node(t):
    t.open()
    volumes = claim(t, "node-3")
    outside(t, pods=1, nodeSelector={LEVELS["node"]: "node-3"})
    elsewhere = t.submit(volumes=volumes, nodeSelector={RACK: "rack-4"})
    t.waits(elsewhere, "volume", NEVER)
    t.end_holders(t.waits(group := t.submit(volumes=volumes), "volume", TURN))
    t.runs(group)


@gives("no-such-object", KUBE, KUEUE, KAI, VOLCANO)
def test_a_full_cluster_does_not_hide_a_missing_claim(t):
    t.open()
    others = outside(t)
    row = t.waits(group := t.submit(volumes=claim(t)), "no-such-object", NEVER)
    assert row.fix.endswith(f"create PersistentVolumeClaim {t.queue}")
    t.lab.delete(others)
    t.resubmit(group, volumes=claim(t, "node-1"))


@gives("no-such-object", KUBE, KUEUE, KAI, VOLCANO)
def test_no_such_runtime_class(t):
    t.open()
    row = t.waits(group := t.submit(runtimeClassName=t.queue), "no-such-object", NEVER)
    assert row.fix.endswith(f"create RuntimeClass {t.queue}")
    head = {"apiVersion": "node.k8s.io/v1", "kind": "RuntimeClass", "metadata": {"name": t.queue}}
    t.apply(head | {"handler": "runc"})
    t.runs(group)


@gives("no-such-object", KUEUE)
def test_no_such_workload_priority_class(t):
    t.open()
    rush = {"kueue.x-k8s.io/priority-class": t.queue}
    group = t.submit(edit=lambda made: made["metadata"]["labels"].update(rush))
    row = t.waits(group, "no-such-object", NEVER)
    assert row.fix.endswith(f"create WorkloadPriorityClass {t.queue}")
    head = {"apiVersion": t.API, "kind": "WorkloadPriorityClass", "metadata": {"name": t.queue}}
    t.apply(head | {"value": 1})
    t.runs(group)


@gives("limit-range", KUBE, KUEUE, KAI, VOLCANO)
def test_limit_range(t):
    t.open()
    t.apply(obj("v1", "LimitRange", t.queue, limits=[{"type": "Container", "max": {GPU: 4}}]))
    try:
        row = t.waits(group := t.submit(), "limit-range", NEVER)
        assert numbers(row) == [(GPU, 8, 0, 4)]
        t.resubmit(group, gpus=int(suggested(row, r"at most (\d+) GPUs per container")))
    finally:
        t.kube.delete(Ref(Kind("v1", "LimitRange"), t.queue, t.lab.namespace))


@gives("parent-queue", KAI)
def test_a_queue_with_children(t):
    t.open()
    t.apply(
        obj("scheduling.run.ai/v2", "Queue", "child", parentQueue=t.queue, resources=t.bounds())
    )
    row = t.waits(group := t.submit(), "parent-queue", NEVER)
    t.queue = suggested(row, r"name the queue ([\w-]+)")
    t.resubmit(group)


@gives("parent-queue", GROUPED)
def test_a_queue_that_gains_children(t):
    t.open(limit=8)
    pod_group, scheduler, marks = t.pod_group(t.queue, minimum=1)
    t.apply(obj(t.API, "Queue", f"{t.queue}-child", parent=t.queue))
    group = t.track(pod_group)
    pod = obj("v1", "Pod", t.queue, **job("", schedulerName=scheduler)["spec"]["template"]["spec"])
    t.apply(pod | {"metadata": pod["metadata"] | marks})
    row = t.waits(group, "parent-queue", NEVER)
    t.queue = suggested(row, r"name the queue ([\w-]+)")
    t.resubmit(group)


@gives("queue-nodes", GROUPED)
def test_a_queues_node_group(t):
    t.lab.nodes({RACK: "rack-2"}, labels={"volcano.sh/nodegroup-name": t.queue})
    required = {"requiredDuringSchedulingIgnoredDuringExecution": [t.queue]}
    t.apply(obj(t.API, "Queue", t.queue, affinity={"nodeGroupAffinity": required}))
    t.lab.delete(t.groups[t.waits(t.submit(pods=3), "queue-nodes", NEVER).key])
    t.runs(t.submit(pods=2))
    t.end_holders(t.waits(group := t.submit(), "queue-nodes", TURN))
    t.runs(group)


@gives("queue-nodes", KUEUE)
def test_a_flavor_with_no_nodes(t):
    t.open(flavor={"nodeLabels": {RACK: "rack-9"}, "topologyName": t.flavor})
    row = t.waits(group := t.submit(), "queue-nodes", NEVER)
    assert f"no node has the nodeLabels of ResourceFlavor {t.flavor}" in row.fix
    t.lab.nodes({RACK: "rack-4"}, labels={RACK: "rack-9"})
    try:
        t.runs(group)
    finally:
        t.lab.nodes({RACK: "rack-9"}, labels={RACK: "rack-4"})


@gives("rollout", KUBE)
def test_a_rollout_that_waits_for_its_own_pod(t):
    def release(number, **spec):
        pod = job("", nodeSelector={LEVELS["node"]: "node-1"}, restartPolicy="Always")
        marks = {"metadata": {"labels": {"app": t.queue, "release": number}}}
        spec |= {"selector": {"matchLabels": {"app": t.queue}}}
        return obj(
            "apps/v1", "Deployment", t.queue, template=pod["spec"]["template"] | marks, **spec
        )

    def releases():
        pods = t.lab.objects("v1", "Pod")
        return [p["metadata"]["labels"]["release"] for p in pods if "nodeName" in p["spec"]]

    group = t.runs(t.track(release("one")))
    t.apply(release("two"))
    row = t.waits(group, "rollout", NEVER, running=1, pending=1)
    assert "maxUnavailable to 1 and maxSurge to 0" in row.fix and not row.holders
    t.apply(release("two", strategy={"rollingUpdate": {"maxSurge": 0, "maxUnavailable": 1}}))
    t.lab.check("the new pod has the node", lambda: releases() == ["two"])
    refused = release("three")
    refused["spec"]["template"]["spec"]["serviceAccountName"] = "absent"
    t.apply(
        refused
        | {
            "spec": refused["spec"]
            | {"strategy": {"rollingUpdate": {"maxSurge": 1, "maxUnavailable": 0}}}
        }
    )
    t.waits(group, "no-such-object", NEVER, running=1, pending=1)


@gives("gang-incomplete", KUEUE)
def test_a_group_of_plain_pods_that_lacks_one(t):
    t.open()
    row = t.waits(group := t.track(t.member(1, of=2)), "gang-incomplete", NEVER)
    assert numbers(row) == [("pods", 1, 1, 2)]
    t.track(t.member(2, of=2))
    t.runs(group)
    t.lab.kubectl("delete", "workload", t.queue)  # until then, Kueue keeps a deleted member


@gives("too-large", KUEUE)
def test_a_plain_pod_does_not_wait_for_its_own_group(t):
    t.open(flavor={"nodeLabels": {LEVELS["node"]: "node-1"}})
    group = t.track(t.member(1, of=2), t.member(2, of=2))
    t.lab.expect(group, running=1, pending=1, because="too-large", hold=0)
    (row,) = waiting(t.lab.run.spec, t.lab.namespace).workloads
    assert (row.outlook, row.holders) == (NEVER, ())


@gives("quota-in-use", KUEUE)
def test_partial_admission_needs_only_its_minimum(t):
    t.open(limit=16, flavor={})
    t.runs(t.submit(pods=2))
    least = {"kueue.x-k8s.io/job-min-parallelism": "2"}
    group = t.submit(pods=4, edit=lambda made: made["metadata"].update(annotations=least))
    t.end_holders(t.waits(group, "quota-in-use", TURN))
    t.runs(group)


@gives("behind-head", KUEUE)
def test_a_borrower_waits_for_the_lenders_head(t):
    owner = t.queue
    t.open(limit=16, flavor={}, cohortName=owner, queueingStrategy="StrictFIFO")
    first = t.runs(t.submit())
    t.waits(head := t.submit(pods=2, edit=t.first_in_line()), "quota-in-use", TURN)
    t.queue = f"{owner}-guest"
    t.open(limit=0, flavor={}, cohortName=owner)
    row = t.waits(group := t.submit(), "behind-head", TURN)
    assert [t.groups[holder] for holder in row.holders] == [head]
    t.lab.delete(first)
    t.lab.delete(t.runs(head))
    t.runs(group)


@gives("too-large", KUEUE)
def test_a_turn_for_quota_is_no_turn_if_the_pods_fit_no_node(t):
    t.open(limit=16, flavor={})
    first = t.runs(t.submit())
    row = t.waits(group := t.submit(gpus=9), "too-large", NEVER)
    assert "insufficient unused quota" in row.message and row.command is None
    t.lab.expect(group, pending=1, because="quota-in-use", hold=0)
    t.lab.delete(first)
    t.lab.expect(group, pending=1, because="too-large")


@gives("no-domain", KUBE)
def test_a_rule_that_is_not_evaluated_leaves_the_outlook_open(t):
    marks = {"app": t.queue}
    spread = {"topologyKey": "example.com/row", "maxSkew": 1, "whenUnsatisfiable": "DoNotSchedule"}
    spread["labelSelector"] = {"matchLabels": marks}
    group = t.submit(labels=marks, topologySpreadConstraints=[spread])
    row = t.waits(group, "no-domain", "unknown")
    assert "topologySpreadConstraints on example.com/row" in row.note


def test_the_docs_print_this_matrix():
    tested = {reason: set() for reason in Reason}
    for reason, set_ups in MATRIX:
        tested[reason] |= {each.partition(" ")[0] for each in set_ups}
    page = (REPOSITORY / "docs" / "why.md").read_text()
    printed = {}
    for reason, cells in re.findall(
        r"^\|[^|\n]*\| `([a-z-]+)` \|[^|\n]*\|((?:[^|\n]*\|){4})$", page, re.M
    ):
        ticks = zip((KUEUE, KAI, VOLCANO, KUBE), cells.split("|"), strict=False)
        printed[reason] = {scheduler for scheduler, cell in ticks if cell.strip() == "yes"}
    assert printed == tested
