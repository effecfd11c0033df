"""That a plan's copy does what the cluster would: rollouts, and a managed cluster's habits."""

import copy
from dataclasses import replace

import pytest
import yaml

from driver import job
from gpulab.capture.folder import read_capture, write_capture
from gpulab.hardware.shape import GPU, LEVELS
from gpulab.kube.objects import NODE, name
from lab.test_plan import outcomes, plan
from predicts.clusters import NAMESPACE, manifest
from predicts.trial import original

pytestmark = [pytest.mark.thorough, pytest.mark.slow]


def pod_template(called, gpus, **spec):
    template = job(called, gpus, restartPolicy="Always", **spec)["spec"]["template"]
    return template | {"metadata": {"labels": {"app": called}}}


def service(kind, called, gpus=1, on=None, **spec):
    where = {"nodeSelector": {LEVELS["node"]: on}} if on else {}
    spec |= {"selector": {"matchLabels": {"app": called}}}
    return manifest(
        "apps/v1",
        kind,
        called,
        NAMESPACE,
        spec=spec | {"template": pod_template(called, gpus, **where)},
    )


def batch(called, gpus, **spec):
    return manifest("batch/v1", "Job", called, NAMESPACE, spec=job(called, gpus, **spec)["spec"])


@pytest.fixture(scope="module")
def captured(tmp_path_factory):
    """Six nodes of four GPUs. An agent holds a CPU of each, and one job waits for a budget."""
    home, agent = tmp_path_factory.mktemp("copied"), service("DaemonSet", "agent")
    agent["spec"]["template"]["spec"]["containers"][0]["resources"] = {"limits": {"cpu": 1}}
    budget = manifest(
        "v1", "ResourceQuota", "gpus", "default", spec={"hard": {f"requests.{GPU}": 1}}
    )
    with original(home, "kube-scheduler") as lab:
        lab.kubectl("apply", objects=[agent, budget])
        lab.when_idle()
        workloads = [service("Deployment", "api", on="node-1"), service("StatefulSet", "db")]
        lab.kubectl("apply", objects=[*workloads, batch("train", 4), job("over-budget", 2)])
        lab.when_idle()
        lab.driver("capture", "captured")
    return home / "captured"


@pytest.fixture(scope="module")
def crowded(tmp_path_factory):
    """A job leaves room on a node for only the first pod of a StatefulSet."""
    with original(home := tmp_path_factory.mktemp("crowded"), "kube-scheduler") as lab:
        train = batch("train", 3, nodeSelector={LEVELS["node"]: "node-1"})
        for workload in (train, service("StatefulSet", "db", on="node-1", replicas=2)):
            lab.kubectl("apply", objects=[workload])
            lab.when_idle()
        lab.driver("capture", "captured")
    return home / "captured"


def by_prefix(document):
    return {called.partition("-")[0]: found for called, found in outcomes(document).items()}


def test_a_changed_template_rolls_out(captured, tmp_path):
    """One manifest asks for more GPUs, and the other only no longer has its node selector."""
    changed = [service("StatefulSet", "db", gpus=2), service("Deployment", "api")]
    _, document = plan(tmp_path, "-f", "new.yaml", code=1, source=captured, new=changed)
    rolled = ("running", "running", "rollout")
    assert by_prefix(document) == {"db": rolled, "api": rolled}


def test_a_rollout_that_has_not_begun_is_no_pass(captured, tmp_path):
    later = service("StatefulSet", "db", gpus=5, updateStrategy={"type": "OnDelete"})
    _, document = plan(tmp_path, "-f", "new.yaml", code=3, source=captured, new=[later])
    assert outcomes(document) == {}
    assert any("has not begun" in doubt for doubt in document["doubts"])


@pytest.mark.parametrize(
    ("gpus", "harm"),
    [(2, "once its rollout has room to go on"), (5, "unable to finish its rollout")],
)
def test_a_rollout_that_waits_for_room_is_judged_by_what_it_does_later(
    crowded, tmp_path, gpus, harm
):
    changed = service("StatefulSet", "db", gpus=gpus, on="node-1", replicas=2)
    _, document = plan(tmp_path, "-f", "new.yaml", code=1, source=crowded, new=[changed])
    assert (outcomes(document), document["doubts"]) == ({}, [])
    assert [found.endswith(harm) for found in document["harms"]] == [True]


def test_a_waiting_agent_may_take_the_room_that_a_job_waits_for(crowded, tmp_path):
    agent = service("DaemonSet", "agent", gpus=3, on="node-1")
    large = batch("large", 2, nodeSelector={LEVELS["node"]: "node-1"})
    _, document = plan(tmp_path, "-f", "new.yaml", code=1, source=crowded, new=[agent, large])
    assert document["harms"] == [
        f"may leave teams/{each} unable ever to start, once a DaemonSet's pods have their nodes"
        for each in ("db-1", "large")  # the agent leaves one GPU, which db-0 has
    ]


def test_a_new_image_rolls_out(captured, tmp_path):
    newer = service("Deployment", "api", on="node-1")
    newer["spec"]["template"]["spec"]["containers"][0]["image"] = "busybox:1.38"
    _, document = plan(tmp_path, "-f", "new.yaml", code=1, source=captured, new=[newer])
    assert by_prefix(document) == {"api": ("running", "running", "rollout")}


def test_an_unchanged_template_rolls_nothing_but_may_hide_a_change(captured, tmp_path):
    spelt_out = service("StatefulSet", "db", updateStrategy={"type": "RollingUpdate"})
    same = [spelt_out, service("Deployment", "api", on="node-1")]
    _, document = plan(tmp_path, "-f", "same.yaml", code=3, source=captured, same=same)
    assert (document["verdict"], outcomes(document)) == ("cannot-tell", {})
    assert sum("environment" in doubt for doubt in document["doubts"]) == 2


def test_a_raised_budget_starts_a_job_and_an_agent_never_makes_room(captured, tmp_path):
    (node, *_) = (n for n in read_capture(captured).all(NODE) if name(n) == "node-1")
    whole = batch("whole", 1)
    asks = {"limits": {"cpu": node["status"]["allocatable"]["cpu"]}}
    whole["spec"]["template"]["spec"]["containers"][0]["resources"] = asks
    budget = manifest(
        "v1", "ResourceQuota", "gpus", "default", spec={"hard": {f"requests.{GPU}": 2}}
    )
    _, document = plan(tmp_path, "-f", "new.yaml", code=1, source=captured, new=[budget, whole])
    assert by_prefix(document)["over"] == ("pending", "running", None)
    assert document["harms"] == ["leaves 1 workload unable ever to start"]


def test_a_drained_job_moves_on_a_managed_cluster(captured, tmp_path):
    """There, GPU nodes have a taint that only pods tolerate, and pods name another scheduler."""
    capture, profile = (
        copy.deepcopy(read_capture(captured)),
        "gke.io/optimize-utilization-scheduler",
    )
    for node in capture.all(NODE):
        node.setdefault("spec", {}).setdefault("taints", [])
        node["spec"]["taints"].append({"key": GPU, "value": "present", "effect": "NoSchedule"})
    (train,) = (each for each in capture.workloads if each.name == "train")
    (pod,), (owner,) = train.pods, train.owners
    pod["spec"]["tolerations"].append({"key": GPU, "operator": "Exists", "effect": "NoSchedule"})
    pod["spec"]["schedulerName"] = owner["spec"]["template"]["spec"]["schedulerName"] = profile
    write_capture(replace(capture, workloads=(train,)), tmp_path / "managed")
    drained = f"{LEVELS['node']}={pod['spec']['nodeName']}"
    _, document = plan(tmp_path, "--drain", drained, code=1, source="managed")
    assert outcomes(document) == {"train": ("running", "running", "drain")}
    assert document["doubts"] == []


def test_a_copy_that_is_not_the_cluster_is_no_pass(captured, tmp_path):
    capture = copy.deepcopy(read_capture(captured))
    (train,) = (each for each in capture.workloads if each.name == "train")
    train.owners[0]["spec"]["suspend"] = True
    write_capture(capture, tmp_path / "other")
    (tmp_path / "empty.yaml").write_text(yaml.safe_dump(manifest("v1", "Namespace", "new")))
    printed, document = plan(tmp_path, "-f", "empty.yaml", code=3, source="other")
    assert document["doubts"] == [f"the copy does not run what the cluster does: {train.key}"]
    assert "cannot-tell: " in printed
