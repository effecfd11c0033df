"""Volumes and DRA devices in a capture, and the volumes that a copy makes."""

import pytest

from gpulab.capture.anonymization import anonymized
from gpulab.capture.folder import read_capture, write_capture
from gpulab.capture.model import UNKNOWN
from gpulab.documents import dig
from gpulab.kube.objects import NODE, POD, STATEFUL_SET, labels, name
from gpulab.observe.claims import CLAIM, SELECTED_NODE, VOLUME, claim_names
from gpulab.observe.devices import DEVICE_CLASS, RESOURCE_CLAIM, RESOURCE_SLICE
from gpulab.observe.snapshot import Snapshot
from gpulab.plan import claims
from gpulab.plan.objects import complete, contents

SECRET, ZONE, STORAGE = "hunter2", "topology.kubernetes.io/zone", "storage.k8s.io/v1"
SIZE = {"accessModes": ["ReadWriteOnce"], "resources": {"requests": {"storage": "1Gi"}}}
WANTED = SIZE | {"storageClassName": "acme-disks"}


def made(api_version, kind, called, metadata=None, **body):
    head = {"name": called, "uid": f"{kind}{len(called)}{called[-1]}", **(metadata or {})}
    return {"apiVersion": api_version, "kind": kind, "metadata": head, **body}


@pytest.fixture
def cluster():
    """A StatefulSet's pod with a claim, an ephemeral volume and a Secret, in one of two zones."""
    here = {"namespace": "acme"}
    scratch = {"name": "acme-1", "ephemeral": {"volumeClaimTemplate": {"spec": WANTED}}}
    data = {"name": "acme-data", "persistentVolumeClaim": {"claimName": "acme-data-acme-db-0"}}
    spec = {"containers": [{"name": "a"}], "volumes": [scratch]}
    templates = [{"metadata": {"name": "acme-data"}, "spec": WANTED, "status": {"phase": "x"}}]
    of_set = {"template": {"spec": spec}, "volumeClaimTemplates": templates}
    owner = made("apps/v1", "StatefulSet", "acme-db", here, spec=of_set)
    owned = {
        "ownerReferences": [{"apiVersion": "apps/v1", "kind": "StatefulSet", "name": "acme-db"}]
    }
    volumes = [data, {"name": SECRET, "secret": {"secretName": SECRET}}, scratch]
    source = {"driver": "acme.io", "volumeHandle": SECRET, "nodeStageSecretRef": {"name": SECRET}}
    zones = {"labels": {ZONE: "acme-a__acme-b"}}
    driver = {"name": "acme.io", "nodeID": SECRET, "topologyKeys": [ZONE]}
    return [
        *(made("v1", "Node", f"acme-{z}", {"labels": {ZONE: f"acme-{z}"}}) for z in "ab"),
        *(made(STORAGE, "CSINode", f"acme-{z}", spec={"drivers": [driver]}) for z in "ab"),
        made(
            STORAGE, "StorageClass", "acme-disks", provisioner="acme.io", parameters={"a": SECRET}
        ),
        owner,
        made("v1", "Pod", "acme-db-0", here | owned, spec=spec | {"volumes": volumes}),
        made("v1", CLAIM.name, "acme-data-acme-db-0", here, spec=WANTED | {"volumeName": "acme-1"}),
        made("v1", CLAIM.name, "acme-db-0-acme-1", here, spec=WANTED),
        made("v1", VOLUME.name, "acme-1", zones, spec={"csi": source}),
        made("v1", VOLUME.name, "acme-2", spec={"nfs": {"server": SECRET, "path": SECRET}}),
    ]


def named(capture):
    return {each.what for each in capture.left_out if each.bears_on_scheduling}


def test_volumes_are_kept_without_what_only_a_driver_reads(cluster, captured, tmp_path):
    capture = captured(cluster)
    assert SECRET not in repr(capture)
    assert [each for each in capture.left_out if each.why == UNKNOWN] == []
    assert set(claim_names(capture.workloads[0].pods[0])) == set(map(name, capture.all(CLAIM)))
    write_capture(capture, tmp_path / "out")
    assert read_capture(tmp_path / "out") == capture


def test_an_unknown_volume_or_field_is_named(cluster, captured):
    (pod,) = Snapshot.of(cluster).all(POD)
    pod["spec"]["volumes"] += [{"name": "a", "tape": {"reel": SECRET}}]
    pod["spec"]["volumes"][2]["ephemeral"]["reuse"] = True
    assert named(captured(cluster)) >= {
        "spec.volumes.tape of a Pod (1)",
        "spec.volumes.ephemeral.reuse of a Pod (1)",
    }


def test_controllers_would_find_the_anonymized_claims(cluster, captured):
    hidden = Snapshot.of(anonymized(captured(cluster)).everything())
    (pod,), (owner,) = hidden.all(POD), hidden.all(STATEFUL_SET)
    (template,) = owner["spec"]["volumeClaimTemplates"]
    assert set(claim_names(pod)) == set(map(name, hidden.all(CLAIM)))
    assert f"{name(template)}-{name(owner)}-0" in claim_names(pod)
    zones = labels(hidden.all(VOLUME)[0])[ZONE].split("__")
    assert zones == [labels(node)[ZONE] for node in hidden.all(NODE)]
    assert "acme" not in repr(anonymized(captured(cluster)))


@pytest.mark.parametrize("kind", [CLAIM, VOLUME], ids=str)
def test_a_dump_without_the_volumes_says_so_and_its_copy_waits_for_none(kind, cluster, captured):
    capture = captured([obj for obj in cluster if obj["kind"] != kind.name])
    assert f"every {kind}" in named(capture)
    complete(objects := contents(capture).objects, capture)
    assert list(claim_names(Snapshot.of(objects).all(POD)[0])) == []


@pytest.mark.parametrize(
    ("node", "without", "zones", "guess"),
    [
        ("acme-b", None, ["acme-b"], None),
        (None, None, [], "which nodes"),
        ("acme-b", "CSINode", [], None),
        ("acme-c", None, [], "not on the node"),
    ],
)
def test_a_new_volume_is_where_its_driver_would_make_it(cluster, node, without, zones, guess):
    (claim,) = (obj for obj in cluster if name(obj) == "acme-db-0-acme-1")
    asked = {"volume.kubernetes.io/storage-provisioner": "acme.io"}
    claim["metadata"]["annotations"] = asked | ({SELECTED_NODE: node} if node else {})
    cluster = [obj for obj in cluster if obj["kind"] != without]
    (volume,) = claims.new_volumes(Snapshot.of(cluster))
    affinity = volume["spec"]["nodeAffinity"] or {"required": {"nodeSelectorTerms": []}}
    terms = affinity["required"]["nodeSelectorTerms"]
    assert [term["matchExpressions"][0]["values"][0] for term in terms] == zones
    after = Snapshot.of([*cluster, volume])
    assert [guess in each for each in claims.guesses(after)] == ([True] if guess else [])
    assert claims.new_volumes(after) == []


def test_only_a_volume_whose_driver_is_on_a_node_counts_toward_a_limit(cluster, captured):
    def drivers(capture):
        complete(objects := contents(capture).objects, capture)
        return [dig(each, "spec", "csi", "driver") for each in Snapshot.of(objects).all(VOLUME)]

    assert drivers(captured(cluster)) == ["acme.io", None]
    without = captured([obj for obj in cluster if obj["kind"] != "CSINode"])
    assert drivers(without) == [None, None]
    assert "every CSINode.storage.k8s.io" in named(without)


def test_devices_and_who_holds_them_are_kept(recorded, captured):
    objects = recorded("mixed-devices")
    (claim,) = Snapshot.of(objects).all(RESOURCE_CLAIM)
    claim["spec"]["devices"]["config"] = [{"opaque": {"driver": "a", "parameters": {"a": SECRET}}}]
    capture = captured(objects)
    assert SECRET not in repr(capture)
    assert capture.all(RESOURCE_CLAIM)[0]["status"] == claim["status"]
    assert len(capture.all(RESOURCE_SLICE)[0]["spec"]["devices"]) == 2


@pytest.mark.parametrize(
    ("test", "stays"),
    [
        ("device.attributes['gpu.nvidia.com'].productName == 'NVIDIA H100 80GB HBM3'", True),
        ("device.capacity['gpu.nvidia.com'].memory.isGreaterThan(quantity('40Gi'))", True),
        ("device.driver == 'acme.io'", False),
        ("device.attributes['gpu.nvidia.com'].acme == 1 // acme", False),
        ("device.attributes['gpu.nvidia.com'].brand.contains('gpu')", False),
    ],
)
def test_an_anonymized_selector_is_the_same_or_is_named(test, stays, recorded, captured):
    cluster = Snapshot.of(objects := recorded("mixed-devices"))
    cluster.all(DEVICE_CLASS)[0]["spec"] = {"selectors": [{"cel": {"expression": test}}]}
    device = cluster.all(RESOURCE_SLICE)[0]["spec"]["devices"][0]
    device["attributes"] = {"brand": {"string": "acme-gpu"}, "acme.io/acme": {"int": 1}}
    hidden = anonymized(captured(objects))
    assert "acme" not in repr(hidden)
    (selector,) = hidden.all(DEVICE_CLASS)[0]["spec"]["selectors"]
    assert (selector["cel"]["expression"] == test) is stays
    assert ("selectors of DRA devices (1)" in named(hidden)) is not stays


def test_an_extended_resource_that_dra_serves_is_named_once_a_pod_asks(recorded, captured):
    (found,) = Snapshot.of(objects := recorded("mixed-devices")).all(DEVICE_CLASS)
    what = "extended resources that DRA may serve (1)"
    found["spec"]["extendedResourceName"] = "example.com/other"
    assert what not in named(captured(objects))
    found["spec"]["extendedResourceName"] = "nvidia.com/gpu"
    assert what in named(captured(objects))
