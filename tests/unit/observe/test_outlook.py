"""What `why` may promise. Each test adds one thing to a recording of the real controllers."""

import copy
from dataclasses import replace

import pytest

from gpulab.components import CATALOG
from gpulab.hardware.shape import GPU, LEVELS
from gpulab.kube.objects import condition
from gpulab.observe.picture import picture

TURN, NEVER, UNKNOWN = "waiting-its-turn", "never", "unknown"
TAINT = {"key": GPU, "value": "present", "effect": "NoSchedule"}
ADDED = {"key": GPU, "operator": "Exists", "effect": "NoSchedule"}
#: For each scheduler: a recording, a workload that waits its turn, and the start of its words.
WAITING = {
    "kube-scheduler": ("default-scheduler", "late", "8 Insufficient"),
    "kai": ("kai-lws-topology", "late-0", "node-group block-1"),
    "volcano": ("volcano-queue-capacity", "team-a-3", "9 Insufficient"),
    "kueue": ("kueue-queues", "twin-2", "insufficient unused"),
}


def row(recording, called, catalog=CATALOG):
    rows = picture(recording.snapshot(), catalog, LEVELS).workloads
    return next(each for each in rows if each.name == called)


def mappings(value):
    if isinstance(value, dict):
        yield value
    for item in value.values() if isinstance(value, dict) else value:
        if isinstance(item, dict | list):
            yield from mappings(item)


def reword(recording, old, new):
    for mapping in mappings(recording.objects):
        if "message" in mapping:
            mapping["message"] = mapping["message"].replace(old, new)


def edit_pods(recording, **fields):
    """Of every pod and template."""
    for mapping in [each for each in mappings(recording.objects) if "containers" in each]:
        mapping.update(copy.deepcopy(fields))


def add(recording, api_version, kind, called, space=None, **fields):
    metadata = {"name": called, "namespace": space, "uid": called, "resourceVersion": "99999"}
    metadata["creationTimestamp"] = "2030-01-01T00:00:00Z"
    recording.objects.append(
        {"apiVersion": api_version, "kind": kind, "metadata": metadata} | fields
    )
    return recording.objects[-1]


def say(recording, pod, component, reason, message):
    about = {"involvedObject": {"uid": pod["metadata"]["uid"]}, "source": {"component": component}}
    add(recording, "v1", "Event", reason, reason=reason, message=message, **about)


@pytest.fixture(params=WAITING)
def waiting(request, recorded):
    source, called, words = WAITING[request.param]
    recording = recorded(source)
    assert row(recording, called).outlook == TURN
    return recording, called, words


def test_words_that_gpulab_has_never_seen_leave_the_outlook_open(waiting):
    recording, called, words = waiting
    reword(recording, words, f"2 node(s) were out of moonlight, {words}")
    found = row(recording, called)
    assert (found.outlook, found.command) == (UNKNOWN, None)
    assert 'has not evaluated "node(s) were out of moonlight"' in found.note


@pytest.mark.parametrize(
    ("fields", "named"),
    [
        ({"moonPhase": "full"}, "moonPhase"),
        ({"affinity": {"tideAffinity": {"high": True}}}, "affinity.tideAffinity"),
        ({"volumes": [{"name": "data", "tape": {"reel": 1}}]}, "volumes.tape"),
        ({"schedulingGates": [{"name": "example.com/budget"}]}, "example.com/budget"),
        ({"tolerations": [{"key": "sla", "operator": "Gt", "value": "9"}]}, "operator Gt"),
    ],
)
def test_a_field_that_gpulab_has_never_seen_leaves_the_outlook_open(waiting, fields, named):
    recording, called, _ = waiting
    edit_pods(recording, **fields)
    found = row(recording, called)
    assert (found.outlook, found.command) == (UNKNOWN, None) and named in found.note


@pytest.mark.parametrize("source", ["kai", "volcano", "kueue"])
def test_so_does_a_new_field_of_a_pod_group_or_workload(recorded, source):
    recording, called = recorded(WAITING[source][0]), WAITING[source][1]
    for record in recording.all("Workload" if source == "kueue" else "PodGroup"):
        record["spec"]["curfew"] = "22:00"
    found = row(recording, called)
    assert found.outlook == UNKNOWN and "field curfew" in found.note


def test_the_numbers_do_not_deny_a_turn_beside_unknown_words(unqueued):
    assert row(unqueued, "nowhere").outlook == NEVER
    reword(unqueued, "8 node(s) didn't", "1 node(s) are being built, 8 node(s) didn't")
    assert row(unqueued, "nowhere").outlook == UNKNOWN


@pytest.mark.parametrize(
    ("said", "reason", "outlook"),
    [
        ('persistentvolumeclaim "data" not found', "no-such-object", NEVER),
        ("the oracle is asleep", "nodes-full", UNKNOWN),
        ("9 Insufficient karma", "nodes-full", UNKNOWN),
        ("9 node(s) didn't match Pod's node affinity/selector", "nodes-full", UNKNOWN),
    ],
)
def test_a_full_cluster_does_not_hide_another_refusal(unqueued, said, reason, outlook):
    (pod,) = unqueued.all("Pod", "late-")
    condition(pod, "PodScheduled")["message"] = f"0/9 nodes are available: {said}."
    found = row(unqueued, "late")
    assert (found.reason, found.outlook) == (reason, outlook)


@pytest.mark.parametrize(
    ("said", "outlook"), [(None, TURN), ("no room in queue root.sandbox", UNKNOWN)]
)
def test_a_pod_of_another_scheduler_is_explained_from_its_condition(unqueued, said, outlook):
    (pod,) = unqueued.all("Pod", "late-")
    pod["spec"]["schedulerName"] = "other"
    if said:
        condition(pod, "PodScheduled").update(reason="SchedulingSkipped", message=said)
    found = row(unqueued, "late")
    assert (found.reason, found.outlook) == ("nodes-full", outlook)
    assert found.message.startswith("other: ")


@pytest.mark.parametrize(
    ("component", "reason", "message", "expected"),
    [
        ("cluster-autoscaler", "TriggeredScaleUp", "[{gpus 0->1}]", ("scaling-up", UNKNOWN)),
        ("karpenter", "Nominated", "Pod should schedule on: nodeclaim/a", ("scaling-up", UNKNOWN)),
        ("cluster-autoscaler", "NotTriggerScaleUp", "1 in backoff", ("selector", UNKNOWN)),
        ("cluster-autoscaler", "NotTriggerScaleUp", "1 didn't match", ("selector", NEVER)),
        ("karpenter", "FailedScheduling", "incompatible requirements", ("selector", NEVER)),
    ],
)
def test_an_autoscaler_has_the_last_word_on_never(unqueued, component, reason, message, expected):
    say(unqueued, unqueued.all("Pod", "nowhere-")[0], component, reason, message)
    found = row(unqueued, "nowhere")
    assert (found.reason, found.outlook) == expected and message in found.note


def test_an_autoscaler_that_has_not_answered_yet_may_add_a_node(unqueued):
    say(unqueued, unqueued.all("Pod", "late-")[0], "karpenter", "Nominated", "on nodeclaim/a")
    assert row(unqueued, "nowhere").outlook == UNKNOWN
    late = row(unqueued, "late")
    assert (late.reason, late.outlook, late.fix) == ("scaling-up", TURN, "wait for the new node")


@pytest.mark.parametrize(
    ("pods_have_it", "expected"), [(True, ("quota-in-use", TURN)), (False, ("taint", NEVER))]
)
def test_a_template_gets_the_toleration_that_the_cluster_gave_other_pods(
    queues, pods_have_it, expected
):
    for node in queues.all("Node", "node-"):
        node["spec"]["taints"] = [TAINT]
    if pods_have_it:
        queues.all("Pod", "twin-1")[0]["spec"]["tolerations"].append(ADDED)
    found = row(queues, "twin-2")
    assert (found.reason, found.outlook) == expected


def test_a_waiting_gpu_pod_of_a_system_namespace_is_shown(unqueued):
    space = unqueued.all("Job", "late")[0]["metadata"]["namespace"]
    assert row(unqueued, "late", replace(CATALOG, system_namespaces=[space])).outlook == TURN


def test_no_quota_is_raised_beyond_the_nodes(queues):
    assert "raise" in row(queues, "twin-2").fix
    (held,) = queues.all("ClusterQueue", "held")
    held["spec"]["resourceGroups"][0]["flavors"][0]["resources"][0]["nominalQuota"] = "48"
    found = row(queues, "twin-2")
    assert found.command is None and "raise" not in found.fix


def test_no_command_is_given_that_a_rival_would_profit_from(queues):
    assert row(queues, "twin-2").command and not row(queues, "twin-3").command


def with_cpu_flavor(queues):
    """As the first flavor of the queue `strict`, with no GPUs."""
    flavors = queues.all("ClusterQueue", "strict")[0]["spec"]["resourceGroups"][0]["flavors"]
    flavors.insert(0, {"name": "cpu", "resources": [{"name": GPU, "nominalQuota": "0"}]})
    for flavor, present in (("cpu", "false"), ("gpu", "true")):
        spec = {"nodeLabels": {"nvidia.com/gpu.present": present}}
        add(queues, "kueue.x-k8s.io/v1beta2", "ResourceFlavor", flavor, spec=spec)


def test_the_flavor_named_is_one_that_the_job_could_use(queues):
    with_cpu_flavor(queues)
    found = row(queues, "head")
    assert [each.flavor for each in found.numbers] == ["gpu"] and "flavor gpu" in found.fix


def test_a_selector_that_leaves_only_a_flavor_with_no_gpus_is_the_reason(queues):
    with_cpu_flavor(queues)
    edit_pods(queues, nodeSelector={"nvidia.com/gpu.present": "false"})
    found = row(queues, "head")
    assert (found.reason, found.command) == ("selector", None)


def test_ahead_leaves_out_a_job_that_wants_other_nodes(recorded):
    recording = recorded("volcano-queue-capacity")
    assert row(recording, "team-a-8").ahead_count == 1
    for called, rack in (("team-a-3", "rack-1"), ("team-a-8", "rack-2")):
        recording.all("Pod", called)[0]["spec"]["nodeSelector"] = {LEVELS["rack"]: rack}
    assert row(recording, "team-a-8").ahead_count == 0


def test_the_holder_named_is_the_cheapest_and_never_the_job_itself(unqueued):
    def names(called):
        return [holder.partition("/")[2] for holder in row(unqueued, called).holders]

    assert (names("late"), names("gang")) == (["gang"], ["wide"])


def test_the_policy_that_prevents_a_preemption_is_named(queues, unqueued):
    queues.all("Workload", "job-twin-2")[0]["spec"]["priority"] = 10
    assert "preemption.withinClusterQueue: Never" in row(queues, "twin-2").note
    polite = {"priority": 10, "priorityClassName": "polite", "preemptionPolicy": "Never"}
    unqueued.all("Pod", "late-")[0]["spec"].update(polite)
    assert "PriorityClass polite has preemptionPolicy: Never" in row(unqueued, "late").note


def test_a_gang_whose_last_pod_is_not_grouped_yet_has_no_verdict(recorded):
    recording = recorded("kai-lws-topology")
    del recording.all("Pod", "late-0-2")[0]["metadata"]["annotations"]["pod-group-name"]
    (group,) = recording.all("PodGroup", "pg-late")
    say(recording, group, "kai-scheduler", "NotReady", "Job is not ready for scheduling")
    assert row(recording, "late-0").state == "undecided"


def test_a_topology_level_may_go_by_an_alias(recorded):
    recording = recorded("kai-lws-topology")
    constraint = recording.all("PodGroup", "pg-late")[0]["spec"]["topologyConstraint"]
    constraint["requiredTopologyLevel"] = "block"
    assert row(recording, "late-0").outlook == UNKNOWN
    levels = [{"nodeLabel": LEVELS["block"], "alias": "block"}]
    add(recording, "kai.scheduler/v1alpha1", "Topology", "lab", spec={"levels": levels})
    found = row(recording, "late-0")
    assert (found.reason, found.outlook) == ("no-domain", TURN)


def test_one_name_has_only_its_own_reason_worked_out(unqueued):
    focused = replace(CATALOG, focus=lambda workload: workload.name == "late")
    assert row(unqueued, "late", focused) == row(unqueued, "late")
    assert row(unqueued, "gang").holders and not row(unqueued, "gang", focused).holders
