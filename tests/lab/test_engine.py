"""The Lab API, through scenarios such as a user would write."""

import json
import re

import pytest

from bundled_chart import crd
from driver import REPOSITORY, job, write_scenario
from gpulab.kube.objects import CONFIG_MAP, CRD, NODE, Ref

pytestmark = pytest.mark.thorough
QUEUES = (REPOSITORY / "scenarios/kueue-preemption/manifests/queues.yaml").read_text()
KUEUE = 'needs=["kueue"]'


def test_the_default_scheduler_is_read_too(gpulab, tmp_path):
    body = """
        jobs = lab.submit("job.yaml", copies=9)
        lab.expect(jobs, running=8, pending=1, because="capacity", within="node", ready=8)
        lab.finish(jobs, 2)
        lab.expect(jobs, running=7, finished=2)
        lab.delete(jobs)
        lab.check("no pod is left", lambda: not lab.objects("v1", "Pod"))
    """
    assert "PASSED" in gpulab("run", write_scenario(tmp_path / "my lesson", body, job=job("plain")))


def test_a_failure_says_what_was_seen_and_where_to_look(gpulab, tmp_path):
    body = """
        lab.apply("queues.yaml")
        with lab.step("Five fit"):
            lab.expect(lab.submit("job.yaml", copies=5), running=5, timeout=4)
    """
    queued = job("train", queue="research")
    output = gpulab(
        "run", write_scenario(tmp_path / "five", body, KUEUE, queues=QUEUES, job=queued), code=1
    )
    assert re.search(
        r"FAILED five, step 1: Five fit\n"
        r"  expected  train: 5 running\n"
        r"  observed  train: 4 running, 1 pending \(quota: quota-in-use\), for \d s\n"
        r"  train-\d   kueue: .*insufficient unused quota for nvidia.com/gpu.*\n"
        r"  look      .*/failures/\S+-five-\w+\n",
        output,
    ), output


@pytest.mark.parametrize(
    ("workload", "expected", "observed"),
    [
        (job("nobody", schedulerName="absent"), "pending=1", "0 pending, 1 undecided"),
        (job("nobody", schedulerName="absent"), "running=0", "1 undecided"),
        (job("part", pods=9), "running=1", "0 running, 1 partly running"),
        (job("part", pods=9), "pending=1", "0 pending, 1 partly running"),
        (job("huge", gpus=9), 'pending=1, because="quota"', "1 pending (capacity: too-large)"),
        (job("wide", pods=3), 'running=1, within="rack"', "1 not within one rack"),
    ],
)
def test_what_is_not_so_does_not_pass(gpulab, tmp_path, workload, expected, observed):
    body = f'lab.expect(lab.submit("job.yaml"), {expected}, timeout=2)'
    assert observed in gpulab("run", write_scenario(tmp_path, body, job=workload), code=1)


def test_a_state_must_hold(gpulab, tmp_path):
    brief = job("brief")
    brief["spec"]["activeDeadlineSeconds"] = 3
    body = 'lab.expect(lab.submit("job.yaml"), running=1, hold=6, timeout=5)'
    assert "held for only" in gpulab("run", write_scenario(tmp_path, body, job=brief), code=1)


@pytest.mark.parametrize(
    ("replacement", "complaint"),
    [("job.yaml", "passed step 2, so that step shows nothing"), ("huge.yaml", "failed at step 1")],
)
def test_a_control_must_fail_at_its_own_step(gpulab, tmp_path, replacement, complaint):
    body = """
        with lab.step("One"):
            jobs = lab.submit("job.yaml")
            lab.expect(jobs, running=1, timeout=3)
        with lab.step("Two"):
            lab.expect(jobs, pods=1)
    """
    control = f'control=Control("c", replace={{"job.yaml": "{replacement}"}}, fails_at=2)'
    folder = write_scenario(tmp_path, body, control, job=job("a"), huge=job("a", gpus=9))
    assert complaint in gpulab("run", folder, "--control", code=1)


def test_a_step_that_needs_containers_is_not_counted_as_passed(gpulab, tmp_path):
    body = """
        with lab.step("Inside the container", needs="containers"):
            lab.check("never so", lambda: False)
    """
    assert "it checked nothing" in gpulab("run", write_scenario(tmp_path, body), code=2)


def test_zero_is_counted_only_over_what_the_run_knows_the_fate_of(gpulab, tmp_path):
    deployment = {
        "apiVersion": "apps/v1",
        "kind": "Deployment",
        "metadata": {"name": "none"},
        "spec": {
            "replicas": 0,
            "selector": {"matchLabels": {"app": "none"}},
            "template": {
                "metadata": {"labels": {"app": "none"}},
                "spec": job("none")["spec"]["template"]["spec"] | {"restartPolicy": "Always"},
            },
        },
    }
    empty = 'lab.expect(lab.submit("none.yaml"), pending=0, evicted=0, timeout=1)'
    write_scenario(tmp_path / "empty", empty, none=deployment)

    expiring = job("brief")
    expiring["spec"] |= {"activeDeadlineSeconds": 2, "ttlSecondsAfterFinished": 0}
    gone = """
        jobs = lab.submit("job.yaml")
        lab.check("it is gone", lambda: not lab.objects("batch/v1", "Job"), hold=0)
        lab.expect(jobs, pending=0, evicted=0, timeout=1)
    """
    write_scenario(tmp_path / "expired", gone, job=expiring)

    deleted = """
        jobs = lab.submit("job.yaml")
        lab.delete(jobs)
        lab.expect(jobs, running=0, pending=0, hold=0)
    """
    write_scenario(tmp_path / "deleted", deleted, job=job("a"))

    output = gpulab("run", tmp_path, code=1)
    assert "1 passed, 2 failed" in output and "PASSED deleted" in output
    assert "never had a workload" in output and "was deleted, but not by lab.delete" in output


def test_a_control_does_not_pass_on_a_feature_that_is_only_slow(gpulab, tmp_path):
    blocker = job("blocker", pods=8)
    blocker["spec"]["activeDeadlineSeconds"] = 7
    body = """
        lab.expect(lab.submit("blocker.yaml"), running=1, hold=0)
        lab.expect(lab.submit("job.yaml"), running=1, hold=0)
    """
    control = 'control=Control("c", replace={"job.yaml": "same.yaml"}, instead=dict(pending=1))'
    folder = write_scenario(tmp_path, body, control, blocker=blocker, job=job("a"), same=job("a"))
    assert "so that step shows nothing" in gpulab("run", folder, "--control", code=1)


def test_node_edits_are_undone(gpulab, tmp_path):
    def nodes():
        return [(n["metadata"]["labels"], n["status"]) for n in gpulab.kube.items(NODE)]

    body = """
        lab.nodes({"gpulab.dev/block": "block-1"}, labels={"a": "b", "gpulab.dev/rack": None},
                  resources={"nvidia.com/gpu": 0, "example.com/x": 1}, conditions={"Odd": True})
        lab.expect(lab.submit("job.yaml", copies=5), running=4, pending=1, because="capacity")
    """
    before = nodes()
    gpulab("run", write_scenario(tmp_path, body, job=job("a")))
    assert nodes() == before


def test_crds_that_nothing_has_used_are_removed(gpulab, tmp_path):
    """So many, because the API server stalls on only a few of them."""
    crds = [crd(f"unused{n}", f"group{n}.example.com") for n in range(60)]
    manifest = "\n---\n".join(map(json.dumps, crds))
    body = """
        lab.apply("crds.yaml")
        lab.expect(lab.submit("job.yaml"), running=1)
    """
    gpulab("run", write_scenario(tmp_path, body, crds=manifest, job=job("a")))
    assert not set(map(Ref.of, crds)) & set(map(Ref.of, gpulab.kube.items(CRD, metadata_only=True)))


def test_a_refused_manifest_names_its_line_and_leaves_nothing(gpulab, tmp_path):
    refused = QUEUES.replace("LowerPriority", "Sometimes")
    line = refused[: refused.index("Sometimes")].count("\n") + 1
    folder = write_scenario(tmp_path, 'lab.apply("queues.yaml")', KUEUE, queues=refused)
    assert f"queues.yaml:{line}: the API server refused" in gpulab("run", folder, code=2)


@pytest.mark.parametrize(
    ("mistake", "message"),
    [
        ("1 / 0", "ZeroDivisionError"),
        ('lab.expect(jobs, pending=1, because="qouta")', "did you mean 'quota'"),
        ('lab.apply("jbo.yaml")', "did you mean 'job.yaml'"),
    ],
)
def test_a_mistake_in_a_scenario_names_its_line(gpulab, tmp_path, mistake, message):
    folder = write_scenario(tmp_path, f'jobs = lab.submit("job.yaml")\n{mistake}', job=job("a"))
    output = gpulab("run", folder, code=2)
    assert "scenario.py:7: " in output and message in output
    assert "Traceback" not in output


def test_an_object_that_no_scenario_made_is_left_alone(gpulab, tmp_path):
    ref = Ref(CONFIG_MAP, "theirs", "default")
    theirs = {
        "apiVersion": "v1",
        "kind": "ConfigMap",
        "metadata": {"name": ref.name, "namespace": ref.namespace},
    }
    gpulab.kube.create(theirs | {"data": {"owner": "them"}})
    folder = write_scenario(tmp_path, 'lab.apply("m.yaml")', m=theirs | {"data": {"owner": "us"}})
    try:
        assert "no scenario made it" in gpulab("run", folder, code=2)
        assert gpulab.kube.get(ref)["data"] == {"owner": "them"}
    finally:
        gpulab.kube.delete(ref)


def test_a_run_needs_nodes_that_offer_their_gpus(gpulab):
    node = Ref(NODE, "node-3")
    gpulab.kube.patch(node, {"spec": {"unschedulable": True}})
    try:
        assert "kubectl uncordon node-3" in gpulab("run", "kueue-preemption", code=3)
    finally:
        gpulab.kube.patch(node, {"spec": {"unschedulable": None}})


def test_the_highest_exit_code_wins_and_later_scenarios_still_run(gpulab, tmp_path):
    write_scenario(tmp_path / "a", 'lab.check("no", lambda: False, timeout=0)')
    write_scenario(tmp_path / "b", "1 / 0")
    write_scenario(tmp_path / "c", "pass", "gpus=65")
    write_scenario(tmp_path / "d", 'lab.check("yes", lambda: True, hold=0)')
    assert "1 passed, 2 failed, 1 skipped" in gpulab("run", tmp_path, code=2)
    assert "it needs 65 GPUs" in gpulab("run", tmp_path / "c", code=2)
