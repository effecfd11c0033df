"""What a capture keeps of objects that real controllers wrote."""

import json
import re
from collections import Counter

import pytest
import yaml

from gpulab.capture.allow_list import CAPTURABLE
from gpulab.capture.anonymization import anonymized
from gpulab.capture.sources import KINDS, RIGHTS, plural
from gpulab.components import CATALOG
from gpulab.components.capture import ConfigFile
from gpulab.components.kai.api import SHARD
from gpulab.components.kueue.api import CLUSTER_QUEUE
from gpulab.kube.objects import NODE, labels, name, owners
from gpulab.observe.snapshot import Snapshot

MARKER = "hunter2"


def of_kind(objects, kind):
    return [obj for obj in objects if obj["kind"] == kind]


def test_the_role_grants_what_is_read_and_no_more():
    by_name, *rules = yaml.safe_load(RIGHTS.read_text())["rules"]
    granted = {
        f"{resource}.{group}".rstrip(".")
        for rule in rules
        for group in rule["apiGroups"]
        for resource in rule["resources"]
    }
    assert granted == set(map(plural, KINDS))
    assert not granted & {"secrets", "configmaps"}
    assert all(rule["verbs"] == ["list"] for rule in rules)
    files = [each.configured_by for each in CAPTURABLE.values()]
    usual = [file.config_map for file in files if isinstance(file, ConfigFile)]
    assert (by_name["verbs"], by_name["resourceNames"]) == (["get"], usual)


def test_it_has_each_unfinished_workload_as_status_sees_it(any_recording, captured):
    seen = CATALOG.user_workloads(Snapshot.of(any_recording))
    wanted = {w.key: (w.state, w.queue, w.size, w.nodes) for w in seen if w.state != "finished"}
    capture = captured(any_recording)

    def nodes(workload):
        running = (pod for pod in workload.pods if pod["status"]["phase"] == "Running")
        return sorted({pod["spec"]["nodeName"] for pod in running})

    assert {w.key: (w.state, w.queue, w.size, nodes(w)) for w in capture.workloads} == wanted
    for workload in capture.workloads:
        kept = {obj["metadata"]["uid"] for obj in workload.objects}
        assert all(owner["uid"] in kept for pod in workload.pods for owner in owners(pod)[:1])


def plant(value):
    """Put the marker in every place that can hold a secret, at any depth."""
    for item in value.values() if isinstance(value, dict) else value:
        if isinstance(item, dict | list):
            plant(item)
    if not isinstance(value, dict):
        return
    if isinstance(metadata := value.get("metadata"), dict):
        if value.get("kind") != "Node":  # which keeps all of its labels
            metadata.setdefault("labels", {})["owner"] = MARKER
        keys = ("kubectl.kubernetes.io/last-applied-configuration", "provreq.kueue.x-k8s.io/token")
        metadata.setdefault("annotations", {}).update(dict.fromkeys(keys, MARKER))
    if "image" in value:
        value.update(dict.fromkeys(("image", "workingDir", "terminationMessagePath"), MARKER))
        value.update(command=[MARKER], args=[MARKER], env=[{"name": MARKER, "value": MARKER}])
        value["readinessProbe"] = {"exec": {"command": [MARKER]}}
    if "containers" in value:
        value.update(imagePullSecrets=[{"name": MARKER}], serviceAccountName=MARKER)
        value["volumes"] = [{"name": MARKER, "secret": {"secretName": MARKER}}]
    if "tasks" in value:
        value["plugins"] = {"ssh": [f"--ssh-private-key={MARKER}"]}
    if "message" in value:
        value["message"] += f" {MARKER}"


def test_nothing_that_can_hold_a_secret_is_kept(any_recording, captured):
    plant(any_recording)
    capture = captured(any_recording)
    assert capture.workloads
    assert MARKER not in repr(capture)


def test_a_label_is_kept_if_something_selects_on_it_or_it_is_asked_for(recorded, captured):
    objects = recorded("kueue-preemption")
    own = {"acme.io/hall": "a", "acme.io/row": "b", "acme.io/cost": "c", "acme.io/owner": "d"}
    for obj in (*of_kind(objects, "Node"), *of_kind(objects, "Job")):
        obj["metadata"]["labels"].update(own)
    pod = of_kind(objects, "Pod")[0]
    pod["spec"]["nodeSelector"] = {"acme.io/hall": "a"}
    pod["metadata"]["annotations"]["kueue.x-k8s.io/podset-required-topology"] = "acme.io/row"
    capture = captured(objects, kept_labels=["acme.io/cost"])
    job = capture.workloads[0].owners[0]
    assert own.keys() - labels(job).keys() == {"acme.io/owner"}
    assert "acme.io/owner" in capture.dropped_labels
    assert own.items() < labels(capture.all(NODE)[0]).items()
    assert "acme" not in repr(anonymized(capture))


def test_waiting_workloads_are_in_order_of_priority_then_age(recorded, captured):
    objects = recorded("kueue-preemption")
    waiting = [name(w.records[0]) for w in captured(objects).workloads if w.state == "pending"]
    first, second = (obj for obj in objects if name(obj) in waiting)

    def order():
        places = {name(w.records[0]): w.order for w in captured(objects).workloads}
        return [places[each] for each in (name(first), name(second))]

    second["metadata"]["creationTimestamp"] = "2020-01-01T00:00:00Z"
    assert order() == [2, 1]
    first["spec"]["priority"] += 1
    assert order() == [1, 2]


@pytest.mark.parametrize(
    "recording", ["kueue-preemption", "kai-priority-preemption", "volcano-queue-capacity"]
)
def test_a_job_of_an_unknown_kind_is_known_by_its_record(recording, recorded, captured):
    objects = recorded(recording)

    def rows(capture):
        return {w.key: (w.state, w.size, w.queue, w.order, len(w.pods)) for w in capture.workloads}

    known = captured(objects)
    others = [obj for obj in objects if obj["kind"] != "Job"]
    for owner in (owner for obj in others for owner in owners(obj)):
        owner.update(apiVersion="kubeflow.org/v1", kind="PyTorchJob")
    unknown = captured(others)
    assert rows(unknown) == rows(known)
    assert {str(workload.kind) for workload in unknown.workloads} == {"PyTorchJob.kubeflow.org"}


def test_pods_that_only_take_room_are_kept_apart(recorded, captured):
    capture = captured(recorded("mixed-devices"))
    assert Counter(pod["metadata"]["namespace"] for pod in capture.other_pods) == {
        "kai-resource-reservation": 3
    }


def test_a_queues_field_that_is_not_kept_is_listed(recorded, captured):
    objects = recorded("kueue-preemption")
    of_kind(objects, "ClusterQueue")[0]["spec"]["preemption"]["newPolicy"] = "Any"
    capture = captured(objects)
    assert "newPolicy" not in json.dumps(capture.all(CLUSTER_QUEUE))
    listed = [omission.what for omission in capture.left_out]
    assert "spec.preemption.newPolicy of a ClusterQueue.kueue.x-k8s.io (1)" in listed


def installed(image, flag, text, *more):
    """A scheduler's Deployment and ConfigMap, under names of the cluster's own."""
    container = {
        "name": "main",
        "image": image,
        "args": [flag, "/etc/batch/file.yaml", f"--token={MARKER}", *more],
        "volumeMounts": [{"name": "settings", "mountPath": "/etc/batch"}],
    }
    source = {"name": "batch-7f9", "items": [{"key": "main", "path": "file.yaml"}]}
    pod = {"containers": [container], "volumes": [{"name": "settings", "configMap": source}]}
    metadata = {"name": "batch-7f9", "namespace": "platform"}
    return [
        {"apiVersion": "v1", "kind": "ConfigMap", "metadata": metadata, "data": {"main": text}},
        {
            "apiVersion": "apps/v1",
            "kind": "Deployment",
            "metadata": metadata,
            "spec": {"template": {"spec": pod}},
        },
    ]


def test_an_older_kueue_under_other_names(recorded, captured):
    file = """
        apiVersion: config.kueue.x-k8s.io/v1beta1
        fairSharing: {enable: true}
        waitForPodsReady: {enable: false, timeout: 1m}
        multiKueue: {origin: hunter2}
    """
    image = "mirror.example:5000/k8s/kueue:v0.11.4@sha256:0123"
    theirs = installed(image, "--config", file, "--feature-gates=TopologyAwareScheduling=true")
    capture = captured(recorded("kueue-preemption") + theirs)
    (kueue,) = capture.schedulers
    assert (kueue.version, kueue.namespace) == ("v0.11.4", "platform")
    strategies = ["LessThanOrEqualToFinalShare", "LessThanInitialShare"]
    assert kueue.configuration == {
        "fairSharing": {"preemptionStrategies": strategies},
        "featureGates": {"TopologyAwareScheduling": True},
    }
    assert "multiKueue, in the configuration of kueue" in [each.what for each in capture.left_out]
    assert "platform" not in {workload.namespace for workload in capture.workloads}
    assert MARKER not in repr(capture)


def test_volcanos_configuration_is_kept_without_addresses_or_passwords(recorded, captured):
    file = """
        actions: allocate
        metrics: {type: elasticsearch, elasticsearch.password: hunter2}
        tiers:
          - plugins:
              - {name: binpack, arguments: {binpack.weight: 10}}
              - {name: extender, arguments: {extender.urlPrefix: "http://a:hunter2@b"}}
    """
    theirs = installed("vc-scheduler:v1.9.0", "--scheduler-conf", file, "--schedule-period=5s")
    capture = captured(recorded("volcano-queue-capacity") + theirs)
    (volcano,) = capture.schedulers
    values = CAPTURABLE["volcano"].values_for_copy(volcano.configuration, volcano.flags)["custom"]
    assert values["scheduler_schedule_period"] == "5s"
    assert yaml.safe_load(values["scheduler_config_override"]) == {
        "actions": "allocate",
        "tiers": [{"plugins": [{"name": "binpack", "arguments": {"binpack.weight": 10}}]}],
    }
    assert sum(each.why == "a copy cannot use it" for each in capture.left_out) == 2
    assert MARKER not in repr(capture)


def test_a_configuration_that_the_dump_lacks_comes_with_its_command(recorded, captured):
    _, deployment = installed("kueue:v0.19.2", "--config", "")
    whys = [each.why for each in captured([*recorded("kueue-preemption"), deployment]).left_out]
    assert (
        "the dump lacks its ConfigMap: kubectl get configmap batch-7f9 -n platform -o yaml" in whys
    )


SECRET_ARGUMENTS = {
    "acme.token": MARKER,
    "acme.pin": 918273645,
    "acme.io/pin": 918273645,
    "acme.login": {"weight": MARKER},
    "resources": {"cpu": {"type": f"https://me:{MARKER}@host.example/"}},
    "cpu": MARKER,
}


def check_hidden_and_named(capture, count):
    assert not re.search(f"{MARKER}|918273645", repr(capture))
    assert sum("acme" in each.what for each in capture.left_out) == count
    assert "acme" not in repr(anonymized(capture))


def test_only_known_arguments_of_volcanos_own_plugins_are_kept(recorded, captured):
    known = {"binpack.resources": "nvidia.com/gpu, a.io/b", "binpack.resources.a.io/b": 2}
    plugins = [
        {"name": "binpack", "arguments": known | SECRET_ARGUMENTS},
        {"name": "acme-billing", "arguments": {"weight": 918273645}},
    ]
    file = {
        "actions": "enqueue, acme-audit, allocate",
        "configurations": [{"name": "allocate", "arguments": {"acme.key": MARKER}}],
        "tiers": [{"plugins": plugins}],
    }
    theirs = installed("vc-scheduler:v1.15.1", "--scheduler-conf", json.dumps(file))
    capture = captured(recorded("volcano-queue-capacity") + theirs)
    assert capture.schedulers[0].configuration == {
        "actions": "enqueue, allocate",
        "configurations": [{"name": "allocate", "arguments": {}}],
        "tiers": [{"plugins": [{"name": "binpack", "arguments": known}]}],
    }
    check_hidden_and_named(capture, 7)


def test_only_known_arguments_of_kais_own_plugins_are_kept(recorded, captured):
    known = {"defaultReclaimMinRuntime": "10m", "reclaimResolveMethod": "lca"}
    plugins = {"minruntime": {"arguments": known | SECRET_ARGUMENTS}, "acme": {"enabled": True}}
    shard = {"apiVersion": SHARD.api_version, "kind": SHARD.name, "metadata": {"name": "default"}}
    spec = {"plugins": plugins, "scenarioSearchBudgets": {"acme": MARKER}}
    capture = captured([*recorded("kai-priority-preemption"), shard | {"spec": spec}])
    assert capture.all(SHARD)[0]["spec"]["plugins"] == {"minruntime": {"arguments": known}}
    check_hidden_and_named(capture, 6)
