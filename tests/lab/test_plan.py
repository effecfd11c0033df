"""`gpulab plan` and `gpulab up --from`, on the example capture and on captures of real labs."""

import json
import signal
from dataclasses import replace

import psutil
import pytest
import yaml

from driver import REPOSITORY, Driver, job, read_until
from gpulab.capture.folder import read_capture, write_capture
from gpulab.capture.images import image_digest
from gpulab.kube.objects import JOB, NODE, POD, Kind, Ref, name, pod_specs, uid
from gpulab.support.waiting import wait_for
from predicts.clusters import NAMESPACE, Gang, Team, manifest
from predicts.trial import original

pytestmark = pytest.mark.thorough

EXAMPLE = REPOSITORY / "examples" / "capture"
CHANGE = REPOSITORY / "examples" / "capture-change.yaml"
SCHEDULERS = ("kueue", "kai", "volcano")


def planner(home):
    """`plan` takes no lab's name."""
    driver = Driver(home)
    driver.options = []
    return driver


def plan(home, *arguments, code, source=EXAMPLE, **manifests):
    """What it printed, and its JSON. Each of `manifests` is saved as NAME.yaml."""
    for stem, objects in manifests.items():
        (home / f"{stem}.yaml").write_text(yaml.safe_dump_all(objects))
    printed = planner(home)("plan", "--from", source, "--json", "plan.json", *arguments, code=code)
    assert not any(home.glob("labs/plan-*/"))
    return printed, json.loads((home / "plan.json").read_text()) if code != 2 else None


def outcomes(document):
    assert document["fidelity"]["differ"] == []
    return {row["name"]: (row["before"], row["after"], row["cause"]) for row in document["changes"]}


def in_namespace(obj, namespace):
    return obj | {"metadata": obj["metadata"] | {"namespace": namespace}}


def test_moving_quota_stops_the_borrower_for_the_lender(tmp_path):
    selector = {"nvidia.com/gpu.product": "NVIDIA-H100-80GB-HBM3"}
    again = in_namespace(job("embed", queue="gpus", nodeSelector=selector), "production")
    again["spec"]["template"]["spec"]["terminationGracePeriodSeconds"] = 30
    huge = in_namespace(job("huge", pods=5, queue="gpus", serviceAccountName="trainer"), "research")
    arguments = "-f", "jobs.yaml", "-f", CHANGE, "--markdown", "plan.md"
    capture = read_capture(EXAMPLE)
    (embed,) = (each for each in capture.workloads if each.name == "embed")
    for spec in pod_specs(list(embed.objects)):  # a Job's image cannot change
        spec["containers"][0]["image"] = image_digest("busybox:1.37")
    write_capture(capture, tmp_path / "captured")
    printed, document = plan(tmp_path, *arguments, code=1, source="captured", jobs=[again, huge])

    rows = {row["name"]: row for row in document["changes"]}
    (victim,) = (row for row in rows.values() if row["stopped"])
    assert document["fidelity"] == {"workloads": 5, "differ": []}
    assert (victim["namespace"], victim["after"]) == ("research", "pending")
    assert (victim["cause"], victim["by"]) == ("reclaim", ["production/rerank"])
    assert (rows["rerank"]["before"], rows["rerank"]["after"]) == ("pending", "running")
    assert (rows["huge"]["before"], rows["huge"]["never"]) == (None, True)
    assert "embed" not in rows
    queues = {row["name"]: row for row in document["queues"]}
    assert queues["production"]["before"] == {"quota": 8, "used": 8}
    assert queues["production"]["after"] == {"quota": 16, "used": 16}
    for text in (printed, (tmp_path / "plan.md").read_text()):
        assert "reclaim for production/rerank" in text.replace("`", "")
        assert "1 can never start" in text


@pytest.mark.slow
def test_with_no_change_the_plan_is_empty(tmp_path):
    printed, document = plan(tmp_path, code=0)
    assert outcomes(document) == {}
    assert "No workload changes." in printed


@pytest.mark.slow
def test_a_webhooks_refusal_is_bad_input_in_its_own_words(tmp_path):
    queue = next(yaml.safe_load_all(CHANGE.read_text()))
    queue["spec"]["resourceGroups"][0]["flavors"][0]["resources"][0]["nominalQuota"] = -1
    printed, _ = plan(tmp_path, "-f", "queue.yaml", code=2, queue=[queue])
    assert "queue.yaml:" in printed
    assert "denied the request" in printed
    assert "must be greater than or equal to 0" in printed


@pytest.mark.slow
def test_new_values_are_a_change(tmp_path):
    """The queue has no quota for CPUs, so the job starts only if Kueue stops counting them."""
    free = {"resources": {"excludeResourcePrefixes": ["cpu"]}}
    values = [{"managerConfig": {"controllerManagerConfigYaml": free}}]
    prepare = in_namespace(job("prepare", queue="gpus"), "research")
    prepare["spec"]["template"]["spec"]["containers"][0]["resources"] = {"limits": {"cpu": 1}}
    arguments = "--values", "kueue=values.yaml", "-f", "job.yaml"
    _, document = plan(tmp_path, *arguments, code=0, values=values, job=[prepare])
    assert outcomes(document) == {"prepare": (None, "running", None)}


@pytest.mark.parametrize("sent", [signal.SIGINT, signal.SIGKILL], ids=lambda sent: sent.name)
def test_the_throwaway_lab_goes_however_the_command_ends(tmp_path, sent):
    with planner(tmp_path).started("plan", "--from", EXAMPLE) as process:
        read_until(process, "workers with")
        (folder,) = tmp_path.glob("labs/plan-*/")
        running = Driver(tmp_path, folder.name).processes()
        process.send_signal(sent)
        process.wait()
    wait_for("the lab to go", lambda: "it is there" if folder.exists() else None, 120)
    assert running
    assert psutil.wait_procs(running, timeout=60)[1] == []


@pytest.mark.slow
def test_a_copy_has_the_captured_places_and_order_and_keeps_them(other, tmp_path):
    captured = read_capture(EXAMPLE).workloads

    def placed():
        return {
            uid(pod): pod["spec"]["nodeName"] for pod in other.kube.items(POD) if uid(pod) in ran
        }

    ran = {uid(pod): pod["spec"]["nodeName"] for each in captured for pod in each.pods}
    assert "5 of 5 workloads are in the state that was captured" in other("up", "--from", EXAMPLE)
    assert placed() == ran
    jobs = {name(job): job["metadata"]["creationTimestamp"] for job in other.kube.items(JOB)}
    by_age = sorted(captured, key=lambda each: (each.created, each.name))
    assert sorted(jobs, key=lambda key: (jobs[key], key)) == [each.name for each in by_age]
    states = {row["name"]: row["state"] for row in other.status()["workloads"]}
    assert states == {each.name: each.state for each in captured}

    assert "No changes." in other("up", "--from", EXAMPLE)
    assert "No changes." in other("up")
    assert "would remove the captured nodes" in other("up", "--shape", "small", code=2)
    write_capture(replace(read_capture(EXAMPLE), workloads=()), tmp_path / "empty")
    assert "Remove lab 'other'" in other("up", "--from", tmp_path / "empty", code=2)
    assert placed() == ran
    other("up", "--from", tmp_path / "empty", "--yes")
    assert other.status()["workloads"] == []
    assert len(other.kube.items(NODE)) == 5


@pytest.fixture(params=SCHEDULERS)
def lab(request, tmp_path):
    with original(tmp_path, request.param) as running:
        yield running


def test_other_kinds_get_stand_ins_and_keep_their_own_names(lab):
    """Two jobs of a kind that gpulab does not know fill a queue, and a third waits."""
    home, unknown = lab.driver.home, Kind("example.org/v1", "Training")
    gangs = [Gang(called, "red", 2, 4, "low") for called in ("first", "second", "third")]
    teams = [Team("red", 16, 16), Team("green", 0, 0), Team("blue", 0, 0)]
    lab.kubectl("apply", objects=list(map(lab.objects.queue, teams)))
    for gang in gangs:
        lab.when_idle()
        lab.kubectl("create", objects=[lab.objects.job(gang)])
    lab.when_idle()
    lab.driver("capture", "captured")
    lab.driver("down")
    capture = read_capture(home / "captured")

    def disguised(workload):
        head = {"apiVersion": unknown.api_version, "kind": unknown.name}
        owner = head | {"metadata": workload.owners[0]["metadata"]}
        for obj in (*workload.pods, *workload.records):
            obj["metadata"]["ownerReferences"][0] |= head
        return replace(workload, root=Ref.of(owner), owners=(owner,))

    write_capture(replace(capture, workloads=tuple(map(disguised, capture.workloads))), home / "c")
    first = [manifest(unknown.api_version, unknown.name, "first", NAMESPACE)]
    _, document = plan(home, "--delete", "first.yaml", code=1, source="c", first=first)
    assert outcomes(document) == {
        "first": ("running", None, "deletion"),
        "third": ("pending", "running", None),
    }
    assert {row["kind"] for row in document["changes"]} == {str(unknown)}
    listed = [row["what"] for row in document["not_copied"] if "stands in" in row["why"]]
    assert listed == [f"{unknown} {NAMESPACE}/{gang.name}" for gang in gangs]


@pytest.mark.slow
def test_a_workload_with_two_sorts_of_pod_is_evicted_and_queued_whole(tmp_path):
    def serving(called, priority):
        leader, worker = (Gang(called, "red", 1, gpus, priority).template() for gpus in (2, 4))
        for template in (leader, worker):
            del template["spec"]["restartPolicy"]
        group = {"size": 3, "leaderTemplate": leader, "workerTemplate": worker}
        metadata = lab.objects.job(Gang(called, "red", 1, 1, priority))["metadata"]
        api, spec = "leaderworkerset.x-k8s.io/v1", {"leaderWorkerTemplate": group}
        return manifest(api, "LeaderWorkerSet", called, NAMESPACE, metadata, spec=spec)

    with original(tmp_path, "kueue") as lab:
        lab.driver("up", "kueue", "lws", "--shape", "shape.yaml")
        lab.kubectl("apply", objects=[lab.objects.queue(Team("red", 10, 10))])
        for called, priority in (("chat", "low"), ("search", "low")):
            lab.when_idle()
            lab.kubectl("create", objects=[serving(called, priority)])
        lab.when_idle()
        lab.driver("capture", "captured")
    urgent = [lab.objects.job(Gang("urgent", "red", 1, 4, "high"))]
    _, document = plan(tmp_path, "-f", "urgent.yaml", code=1, source="captured", urgent=urgent)
    assert outcomes(document) == {
        "chat-0": ("running", "pending", "preemption"),
        "urgent": (None, "running", None),
    }
    bearing = [row["why"] for row in document["not_copied"] if row["bears_on_scheduling"]]
    assert bearing == ["a JobSet stands in for it"] * 2
