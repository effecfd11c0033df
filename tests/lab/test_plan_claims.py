"""That a copy's scheduler decides by the cluster's volumes and DRA devices."""

import json
from dataclasses import replace

import pytest

from gpulab.capture.folder import read_capture
from gpulab.hardware.shape import LEVELS
from gpulab.observe.claims import CLAIM
from gpulab.plan.stand_ins import wait_for_idle_copy, watching
from lab.test_plan import outcomes, plan
from lab.test_plan_copy import batch, service
from predicts.clusters import NAMESPACE, Gang, Team, manifest
from predicts.nodes import GPU, ZONE
from predicts.trial import original

pytestmark = [pytest.mark.thorough, pytest.mark.slow]

DRIVER, GPUS = "disks.acme.io", "gpu.nvidia.com"
DRA, STORAGE = "resource.k8s.io/v1", "storage.k8s.io/v1"
ZONES = {"node-1": "acme-east", "node-2": "acme-east"} | {
    f"node-{n}": "acme-west" for n in range(3, 7)
}
SIZE = {"accessModes": ["ReadWriteOnce"], "resources": {"requests": {"storage": "1Gi"}}}


def on(node):
    return {"nodeSelector": {LEVELS["node"]: node}}


def claim(called, storage_class="acme-disks"):
    spec = SIZE | {"storageClassName": storage_class}
    return manifest("v1", CLAIM.name, called, NAMESPACE, spec=spec)


def mounting(called):
    return {"volumes": [{"name": "data", "persistentVolumeClaim": {"claimName": called}}]}


def storage():
    late = {"volumeBindingMode": "WaitForFirstConsumer", "parameters": {"key": "hunter2"}}
    default = {"annotations": {"storageclass.kubernetes.io/is-default-class": "true"}}
    yield manifest(STORAGE, "StorageClass", "acme-disks", None, default, provisioner=DRIVER, **late)
    for node in ZONES:
        own = {"name": DRIVER, "nodeID": "hunter2", "topologyKeys": [ZONE]}
        limit = {"allocatable": {"count": 2}}
        yield manifest(STORAGE, "CSINode", node, spec={"drivers": [own | limit]})


def database(gpus=1):
    templates = [{"metadata": {"name": "acme-data"}, "spec": SIZE}]
    return service("StatefulSet", "db", gpus, on="node-3", volumeClaimTemplates=templates)


def settle(lab):
    """The lab has no drivers either, so it takes a copy's provisioner."""
    spec = replace(lab.spec, name="original", components=tuple(c.name for c in lab.components))
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("GPULAB_HOME", str(lab.driver.home))
        with watching(spec) as watcher:
            wait_for_idle_copy(watcher, spec)


def zoned(lab):
    for node, zone in ZONES.items():
        lab.kubectl("label", "node", node, f"{ZONE}={zone}", "--overwrite")


def states(capture):
    return {each.name: (str(each.state), each.reason) for each in read_capture(capture).workloads}


@pytest.fixture(scope="module")
def with_volumes(tmp_path_factory):
    """`train` has its volume in the east, whose other node is full. The west has room."""
    home = tmp_path_factory.mktemp("volumes")
    with original(home, "kube-scheduler") as lab:
        zoned(lab)
        scratch = [{"name": "tmp-1", "ephemeral": {"volumeClaimTemplate": {"spec": SIZE}}}]
        first = batch("first", 1, **on("node-1"), **mounting("acme-set"))
        others = [
            batch("full", 4, **on("node-2")),
            batch("temp", 1, volumes=scratch, **on("node-3")),
        ]
        lab.kubectl("apply", objects=[*storage(), claim("acme-set"), first, database(), *others])
        settle(lab)
        lab.kubectl("delete", "--cascade=foreground", objects=[first])
        lab.kubectl("apply", objects=[batch("train", 4, **mounting("acme-set"))])
        settle(lab)
        lab.driver("capture", "captured")
        lab.driver("capture", "hidden", "--anonymize")
    return home


def test_an_ordinary_cluster_with_volumes_is_safe_for_a_job_with_a_new_claim(
    with_volumes, tmp_path
):
    source = with_volumes / "captured"
    assert set(states(source).values()) == {("running", None)}
    assert "hunter2" not in repr(read_capture(source))
    new = [batch("new", 1, **mounting("more")), claim("more"), claim("acme-set")]
    _, document = plan(tmp_path, "-f", "new.yaml", code=0, source=source, new=new)
    assert outcomes(document) == {"new": (None, "running", None)}


@pytest.mark.parametrize("folder", ["captured", "hidden"])
def test_a_drained_pod_can_go_only_where_its_volume_is(with_volumes, tmp_path, folder):
    capture = read_capture(source := with_volumes / folder)
    assert ("acme" in repr(capture)) is (folder == "captured")
    train = capture.workloads[-1]
    node = train.pods[0]["spec"]["nodeName"]
    _, document = plan(tmp_path, "--drain", node, code=1, source=source)
    assert outcomes(document) == {train.name: ("running", "pending", "drain")}
    assert (document["changes"][0]["reason"], document["doubts"]) == ("volume", [])


def test_a_new_volume_is_in_its_pods_zone_and_a_node_has_its_limit(with_volumes, tmp_path):
    """`node-3` has two volumes already. `db` keeps its own as it rolls out."""
    west, east = (batch(f"in-{n}", 1, **on(n), **mounting("more")) for n in ("node-4", "node-5"))
    third = batch("third", 1, **on("node-3"), **mounting("third"))
    new = [claim("more"), claim("third"), west, east, third, database(gpus=2)]
    source = with_volumes / "captured"
    _, document = plan(tmp_path, "-f", "new.yaml", code=1, source=source, new=new)
    rows = {row["name"]: (row["after"], row["cause"]) for row in document["changes"]}
    assert rows["in-node-4"] == rows["in-node-5"] == ("running", None)
    assert "db-0" in rows
    assert {rows["db-0"][0], rows["third"][0]} == {"running", "pending"}


def test_a_claim_of_a_class_that_binds_at_once_gets_its_volume(with_volumes, tmp_path):
    """Its class allows one zone, so the job that wants the other can never start."""
    east = [{"matchLabelExpressions": [{"key": ZONE, "values": ["acme-east"]}]}]
    zonal = manifest(STORAGE, "StorageClass", "east", provisioner=DRIVER, allowedTopologies=east)
    far = batch("far", 1, **on("node-4"), **mounting("far"))
    near = batch("near", 0, **mounting("near"))
    new = [far, near, claim("far", "east"), claim("near", "east"), zonal]
    _, document = plan(
        tmp_path, "-f", "new.yaml", code=1, source=with_volumes / "captured", new=new
    )
    assert outcomes(document) == {"far": (None, "pending", None), "near": (None, "running", None)}
    assert (document["harms"], document["doubts"]) == (
        ["leaves 1 workload unable ever to start"],
        [],
    )


def devices():
    selector = f"device.driver == '{GPUS}' && device.attributes['{GPUS}'].type == 'gpu'"
    yield manifest(
        DRA, "DeviceClass", GPUS, spec={"selectors": [{"cel": {"expression": selector}}]}
    )
    for node, product in (("node-1", "NVIDIA H100 80GB HBM3"), ("node-2", "NVIDIA L4")):
        attributes = {"type": {"string": "gpu"}, "productName": {"string": product}}
        listed = [{"name": f"gpu-{n}", "attributes": attributes} for n in range(2)]
        pool = {"name": node, "generation": 1, "resourceSliceCount": 1}
        spec = {"driver": GPUS, "nodeName": node, "pool": pool, "devices": listed}
        yield manifest(DRA, "ResourceSlice", node, spec=spec)
    for called, product in (("h100", "NVIDIA H100 80GB HBM3"), ("l4", "NVIDIA L4")):
        model = f"device.attributes['{GPUS}'].productName == '{product}'"
        yield asking(called, 2, selectors=[{"cel": {"expression": model}}])
    yield from (asking("two", 2), asking("three", 3))


def asking(called, count, **more):
    request = {"name": "gpus", "exactly": {"deviceClassName": GPUS, "count": count, **more}}
    spec = {"spec": {"devices": {"requests": [request]}}}
    return manifest(DRA, "ResourceClaimTemplate", called, NAMESPACE, spec=spec)


def claiming(called, template):
    return batch(
        called, 0, resourceClaims=[{"name": "gpus", "resourceClaimTemplateName": template}]
    )


@pytest.fixture(scope="module")
def with_devices(tmp_path_factory):
    """Two nodes of two GPUs that are DRA devices. Each has a job, and `next` waits for either."""
    home = tmp_path_factory.mktemp("devices")
    with original(home, "kube-scheduler") as lab:
        lab.kubectl("apply", objects=[*devices(), claiming("big", "h100"), claiming("low", "l4")])
        lab.when_idle()
        lab.kubectl("apply", objects=[claiming("next", "two")])
        lab.when_idle()
        (home / "why.json").write_text(lab.driver("why", "--json"))
        lab.driver("capture", "captured")
        lab.driver("capture", "hidden", "--anonymize")
    return home


def test_why_counts_the_devices_of_a_class(with_devices):
    (row,) = json.loads((with_devices / "why.json").read_text())["workloads"]
    assert (row["reason"], row["outlook"]) == ("nodes-full", "waiting-its-turn"), row
    assert row["holders"] in ([f"{NAMESPACE}/big"], [f"{NAMESPACE}/low"])


def test_freed_devices_go_to_the_job_that_waits(with_devices, tmp_path):
    arguments = "--delete", "old.yaml", "-f", "new.yaml"
    manifests = {"old": [claiming("low", "l4")], "new": [claiming("huge", "three")]}
    _, document = plan(tmp_path, *arguments, code=1, source=with_devices / "captured", **manifests)
    assert outcomes(document) == {
        "low": ("running", None, "deletion"),
        "next": ("pending", "running", None),
        "huge": (None, "pending", None),
    }
    assert "leaves 1 workload unable ever to start" in document["harms"]
    assert document["doubts"] == []


def test_an_anonymized_copy_has_the_same_devices_and_selectors(with_devices, tmp_path):
    capture = read_capture(source := with_devices / "hidden")
    assert [each for each in capture.left_out if each.bears_on_scheduling] == []
    big, low, waiting = capture.workloads
    old = [manifest("batch/v1", "Job", low.name, low.namespace)]
    arguments = "--delete", "old.yaml", "--drain", big.pods[0]["spec"]["nodeName"]
    _, document = plan(tmp_path, *arguments, code=1, source=source, old=old)
    assert outcomes(document)[big.name] == ("running", "pending", "drain")
    assert outcomes(document)[waiting.name] == ("pending", "running", None)


@pytest.mark.parametrize("scheduler", ["kueue", "kai", "volcano"])
def test_each_scheduler_decides_by_the_volumes(scheduler, tmp_path):
    """As `with_volumes`. The change drains `train`, and brings jobs with a new and an old claim."""
    with original(tmp_path, scheduler) as lab:
        zoned(lab)

        def job(called, **spec):
            return lab.objects.job(Gang(called, "red", 1, 4, None).with_spec(**spec))

        first = batch("first", 1, **on("node-1"), **mounting("set"))
        queues = lab.objects.queues([Team("red", 24, 24)])
        lab.kubectl("apply", objects=[*storage(), *queues, claim("set"), first])
        steady = lab.objects.deployment(Gang("db", "red", 1, 1, None)) | {"kind": "StatefulSet"}
        del steady["spec"]["strategy"]
        steady["spec"]["template"]["spec"] |= on("node-3")
        share = {"capacity": {"storage": "1Gi"}, "nfs": {"server": "localhost", "path": "/"}}
        share |= {"accessModes": SIZE["accessModes"]}
        lab.kubectl("apply", objects=[manifest("v1", "PersistentVolume", "share", spec=share)])
        lab.kubectl("apply", objects=[claim("share", "")])
        steady["spec"]["volumeClaimTemplates"] = database()["spec"]["volumeClaimTemplates"]
        lab.kubectl("apply", objects=[job("full", **on("node-2")), steady])
        settle(lab)
        lab.kubectl("delete", "--cascade=foreground", objects=[first])
        lab.kubectl("apply", objects=[job("train", **mounting("set"))])
        settle(lab)
        lab.driver("capture", "captured")
    new = [job("new", **on("node-4"), **mounting("more")), claim("more")]
    new.append(job("reader", **on("node-5"), **mounting("share")))
    arguments = "--drain", "node-1", "-f", "new.yaml"
    _, document = plan(tmp_path, *arguments, code=1, source="captured", new=new)
    assert outcomes(document) == {
        "train": ("running", "pending", "drain"),
        "new": (None, "running", None),
        "reader": (None, "running", None),
    }
    assert document["doubts"] == []


@pytest.mark.parametrize("scheduler", ["kueue", "kai"])
def test_each_scheduler_gives_freed_devices_to_the_job_that_waits(scheduler, tmp_path):
    """Kueue has quota for one job's devices, under the name that its configuration maps them to."""
    example, mapped = "devices.example.com", "example.com/gpu"
    with original(tmp_path, scheduler) as lab:
        objects, (queue,) = list(devices()), lab.objects.queues([Team("red", 2, 2, cohort=None)])
        if scheduler == "kueue":
            objects = json.loads(json.dumps(objects).replace(GPUS, example))
            queue = json.loads(json.dumps(queue).replace(GPU, mapped))
        claims = [{"name": "gpus", "resourceClaimTemplateName": "two"}]
        gangs = (Gang(called, "red", 1, 0, "low") for called in ("first", "next"))
        first, waiting = (lab.objects.job(gang.with_spec(resourceClaims=claims)) for gang in gangs)
        lab.kubectl("apply", objects=[*objects, queue])
        for each in (first, waiting):
            lab.kubectl("apply", objects=[each])
            settle(lab)
        lab.driver("capture", "captured")
    _, document = plan(tmp_path, "--delete", "old.yaml", code=1, source="captured", old=[first])
    assert outcomes(document) == {
        "first": ("running", None, "deletion"),
        "next": ("pending", "running", None),
    }
    assert document["doubts"] == []


def test_a_stuck_rollout_goes_on_once_it_has_room(tmp_path):
    """The new `db-1` is too large while `full` runs, and `db-0` is still of the old template."""
    old, new = (service("StatefulSet", "db", n, on="node-1", replicas=2) for n in (1, 2))
    full = batch("full", 2, **on("node-1"))
    with original(tmp_path, "kube-scheduler") as lab:
        lab.kubectl("apply", objects=[old, full, service("StatefulSet", "steady", on="node-2")])
        lab.kubectl("rollout", "status", "statefulset/db", "-n", NAMESPACE)
        lab.when_idle()
        lab.kubectl("apply", objects=[new])
        lab.kubectl(
            "wait", "statefulset/db", "-n", NAMESPACE, "--for=jsonpath={.status.readyReplicas}=1"
        )
        lab.when_idle()
        lab.driver("capture", "captured")
    _, document = plan(tmp_path, "--delete", "old.yaml", code=1, source="captured", old=[full])
    assert {called: found[:2] for called, found in outcomes(document).items()} == {
        "full": ("running", None),
        "db-1": ("pending", "running"),
        "db-0": ("running", "running"),
    }
