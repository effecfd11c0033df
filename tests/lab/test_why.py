"""`gpulab why` and the queues of `status`, as a user runs them."""

import json

import pytest

from driver import job, write_scenario
from fault_proxy import FaultProxy
from gpulab.hardware.shape import GPU
from gpulab.kube.objects import CRD, Kind, Ref, new
from gpulab.support.waiting import wait_for

pytestmark = pytest.mark.thorough

API = "kueue.x-k8s.io/v1beta2"


def manifest(kind, name, **spec):
    return {"apiVersion": API, "kind": kind, "metadata": {"name": name}, "spec": spec}


def queue(name, **quotas):
    flavors = [
        {"name": flavor, "resources": [{"name": GPU, "nominalQuota": quota}]}
        for flavor, quota in quotas.items()
    ]
    groups = [{"coveredResources": [GPU], "flavors": flavors}]
    spec = {"namespaceSelector": {}, "cohortName": "all", "resourceGroups": groups}
    return manifest("ClusterQueue", name, **spec), manifest("LocalQueue", name, clusterQueue=name)


def documents(*objects):
    return "\n---\n".join(map(json.dumps, objects))


def serving():
    template = job("", 1)["spec"]["template"] | {"metadata": {"labels": {"app": "serve"}}}
    template["spec"]["restartPolicy"] = "Always"
    spec = {"replicas": 2, "selector": {"matchLabels": {"app": "serve"}}, "template": template}
    return {
        "apiVersion": "apps/v1",
        "kind": "Deployment",
        "metadata": {"name": "serve"},
        "spec": spec,
    }


@pytest.fixture(scope="module")
def busy(shared, tmp_path_factory):
    """The namespace of a kept run, in which workloads wait for several reasons."""
    flavors = (manifest("ResourceFlavor", name) for name in ("a100", "h100"))
    quota = {"apiVersion": "v1", "kind": "ResourceQuota", "metadata": {"name": "gpus"}}
    body = """
        lab.apply("queues.yaml")
        lab.expect(lab.submit("holder.yaml"), running=1, hold=0)
        lab.expect(lab.submit("wide.yaml"), pending=1, because="too-large", hold=0)
        lab.expect(lab.submit("first.yaml"), pending=1, because="quota-in-use", hold=1)
        lab.expect(lab.submit("second.yaml"), pending=1, because="quota-in-use", hold=0)
        lab.apply("quota.yaml")
        lab.check("it counts", lambda: lab.objects("v1", "ResourceQuota")[0].get("status"))
        lab.expect(lab.submit("serve.yaml"), running=1, pending=1, because="resource-quota")
    """
    folder = write_scenario(
        tmp_path_factory.mktemp("why") / "busy",
        body,
        'needs=["kueue"]',
        queues=documents(*flavors, *queue("a", h100=8), *queue("b", h100=8, a100=12)),
        holder=job("holder", pods=2, queue="a"),
        wide=job("wide", gpus=9, queue="b"),
        first=job("first", queue="a"),
        second=job("second", gpus=4, queue="a"),
        quota=quota | {"spec": {"hard": {f"requests.{GPU}": "26"}}},
        serve=serving(),
    )
    shared("run", folder, "--keep")
    yield shared.status()["workloads"][0]["namespace"]
    shared("clean")


def why(gpulab, *arguments):
    rows = json.loads(gpulab("why", "--json", *arguments))["workloads"]
    return {row["name"]: row for row in rows}


def test_one_that_will_never_start_shows_what_it_holds_and_what_would_fit(shared, busy):
    lines = shared("why", "wide", "-n", busy).splitlines()
    assert lines[:3] + lines[4:] == [
        f"{busy}/wide (Job, 1 pod of 9 GPUs) will never start: too-large (inferred)",
        "  queue    b, flavor a100: 9 GPUs reserved for this workload, 0 in use, quota 12",
        "  nodes    8 eligible nodes: 9 GPUs requested per pod, and the largest node has 8",
        "  fix      ask for at most 8 GPUs per pod",
    ]
    assert lines[3].startswith("  message  default-scheduler: 0/9 nodes are available")


def test_one_that_waits_its_turn_names_the_holder_and_who_is_ahead(shared, busy):
    output = shared("why", "second")
    assert "is waiting its turn: quota-in-use" in output
    assert f"  ahead    {busy}/first\n" in output
    # The namespace's ResourceQuota is full too, so more quota in its queue would not start it.
    assert f"  fix      wait for {busy}/holder to end\n" in output
    assert output.endswith("to end\n\n`gpulab when` gives a start time.\n")


def test_bare_it_has_the_entries_of_status_for_all_that_wait(shared, busy):
    waiting = {
        row["name"]: row for row in shared.status()["workloads"] if row["state"] != "running"
    }
    assert why(shared) == waiting and set(waiting) == {"wide", "first", "second", "serve-2"}
    assert why(shared, "-n", "default") == {}
    assert shared("why", "-n", "default") == "No workload is waiting in namespace default.\n"


def test_a_workload_has_several_names(shared, busy):
    pods = shared.kube.items(Kind("v1", "Pod"), busy, {"job-name": "wide"})
    for name in ("job/wide", f"{busy}/wide", pods[0]["metadata"]["name"]):
        assert set(why(shared, name)) == {"wide"}
    assert len(why(shared, "serve")) == 2
    assert shared("why", "holder") == f"{busy}/holder (Job) is running\n"
    assert "did you mean wide?" in shared("why", "wid", code=2)
    assert "in namespace default" in shared("why", "wide", "-n", "default", code=2)


def test_status_shows_each_flavor_with_what_is_borrowed_and_reserved(shared, busy):
    lines = [" ".join(line.split()) for line in shared("status").splitlines()]
    assert "kueue queue a flavor h100 16 GPUs in use, quota 8, 8 borrowed" in lines
    assert "kueue queue b flavor a100 0 GPUs in use, 9 reserved, quota 12" in lines
    flavor = {"name": "h100", "quota": 8, "used": 16, "borrowed": 8, "reserved": 0}
    assert shared.status()["queues"][0]["flavors"] == [flavor]


def test_it_only_reads_and_an_older_kueue_gives_the_same_answer(shared, busy, tmp_path):
    with FaultProxy(shared.folder / "kubeconfig", tmp_path) as proxy:
        proxy.answer(404, API)
        guest = proxy.guest()
        assert why(guest) == why(shared)
        assert {request.method for request in proxy.requests} == {"GET"}
        assert any("v1beta1/workloads" in request.path for request in proxy.requests)
        assert guest.status()["queues"] == shared.status()["queues"]


@pytest.mark.slow
def test_a_queued_kind_that_gpulab_does_not_know_shows(other, tmp_path):
    config = {"integrations": {"frameworks": ["batch/job", "kubeflow.org/pytorchjob"]}}
    values = tmp_path / "values.yaml"
    values.write_text(json.dumps({"managerConfig": {"controllerManagerConfigYaml": config}}))
    other("up", "kueue")
    schema = {"openAPIV3Schema": {"type": "object", "x-kubernetes-preserve-unknown-fields": True}}
    version = {"name": "v1", "served": True, "storage": True, "schema": schema}
    names = {"kind": "PyTorchJob", "plural": "pytorchjobs"}
    spec = {"group": "kubeflow.org", "scope": "Namespaced", "names": names, "versions": [version]}
    other.kube.create(new(Ref(CRD, "pytorchjobs.kubeflow.org"), spec=spec))
    other("up", "kueue", "--values", f"kueue={values}")
    workers = {"Worker": {"replicas": 3, "template": job("")["spec"]["template"]}}
    ref = Ref(Kind("kubeflow.org/v1", "PyTorchJob"), "train", "default")
    labels = {"kueue.x-k8s.io/queue-name": "absent"}
    other.kube.create(new(ref, labels, spec={"pytorchReplicaSpecs": workers}))
    wait_for("its refusal", lambda: None if "never" in other("why") else "not yet", 60)
    headline = "default/train (PyTorchJob, 3 pods of 8 GPUs) will never start: no-such-queue"
    assert other("why", "pytorchjob/train").startswith(headline)
