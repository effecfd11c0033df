"""`fractions upgrade` between two real versions of KAI, and around a stand-in for Run:ai."""

import json
import shutil
import threading
import time
from pathlib import Path

import pytest
import yaml

from driver import job, read_until
from fraction_lab import (
    CLAIM,
    NEW,
    OLD,
    POLICY,
    PORTION,
    SIZE,
    TEAM,
    UPGRADE,
    bare_pod,
    deployment,
    fractions,
    job_spec,
    reference_to,
    refuse_pods,
    running,
    saved,
    set_drivers,
    submit,
    until,
    up,
)
from gpulab.components.gpu_operator.observe import DRIVER_LABEL
from gpulab.components.kai.api import QUEUE
from gpulab.components.kai.scheduler import KAI
from gpulab.fractions.probes import Probing, probe_checks
from gpulab.fractions.readiness import RUNAI_PUBLIC, Platform
from gpulab.fractions.workloads import limits, sets_variable
from gpulab.hardware.shape import FAKE_GPUS
from gpulab.kube.objects import (
    CONFIG_MAP,
    CRON_JOB,
    DEPLOYMENT,
    JOB,
    NODE,
    POD,
    Kind,
    Ref,
    annotations_of,
    is_true,
    name,
    new,
    phase,
    uid,
)
from gpulab.labs.options import LabOptions, describe
from gpulab.provision import health
from gpulab.runner.writer import succeed
from gpulab.scenario.loader import LIBRARY
from gpulab.spec.lab import refuse
from gpulab.targets import target_for

pytestmark = pytest.mark.thorough


def test_a_dry_run_prints_this_clusters_runbook_and_changes_nothing(lab):
    submit(lab.kube, deployment("serve", {"gpu-memory": "8000"}, "16G"), running_pods=1)
    before = list(map(uid, running(lab.kube)))
    output = lab(*UPGRADE, "platform-first", "--dry", "--json", "runbook.json")
    assert "Delete Deployment.apps team/serve (1 running, 0 waiting)" in output
    assert f'{SIZE}: "16G"' in output and "node-1: 580.126.20 to 615.71.09" in output
    assert f"Upgrade KAI 0.15.2 to {NEW}" in output and "only a rehearsal" in output
    steps = json.loads((lab.home / "runbook.json").read_text())["steps"]
    names = ["stop", "migrate", "platform", "driver", "operator", "resubmit", "verify"]
    assert [step["name"] for step in steps] == names
    assert list(map(uid, running(lab.kube))) == before
    assert not (lab.home / "upgrades").exists()


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ([], "--pin kai=VERSION"),
        (["--pin", "kai=0.15.0"], "v0.15.0 is older"),
        (["--pin", "driver=580.126.20"], "fractions need driver 615"),
        (["--pin", "kueue=0.19.2"], "give all else to `gpulab up`"),
    ],
)
def test_a_goal_that_is_no_upgrade_is_refused(kai_lab, options, message):
    assert message in kai_lab("fractions", "upgrade", "--order", "stack-first", *options, code=2)


def test_it_saves_first_and_stops_nothing_without_consent(lab):
    submit(lab.kube, deployment("serve", {"gpu-memory": "8000"}, "16G"), running_pods=1)
    assert "Delete Deployment.apps team/serve" in lab(*UPGRADE, "stack-first", code=2, stdin="n\n")
    assert len(running(lab.kube)) == 1
    original = saved(lab, "deployment.apps", "serve", "original.yaml").read_text()
    assert "RUNAI_GPU_MEMORY_LIMIT" in original and "status" not in yaml.safe_load(original)
    assert (
        f"{SIZE}: 16G" in saved(lab, "deployment.apps", "serve", "migrated-guide.yaml").read_text()
    )

    lab.kube.patch(Ref(DEPLOYMENT, "serve", TEAM), {"spec": {"replicas": 2}})
    lab(*UPGRADE, "stack-first", code=2)
    assert saved(lab, "deployment.apps", "serve", "original.yaml").read_text() == original
    assert "replicas: 2" in saved(lab, "deployment.apps/serve/saved-2/original.yaml").read_text()


def test_what_changes_while_it_asks_is_saved_and_asked_about_too(lab):
    submit(lab.kube, deployment("serve", {"gpu-memory": "8000"}, "16G"), running_pods=1)
    with lab.started(*UPGRADE, "stack-first") as process:
        read_until(process, "Delete Deployment.apps team/serve")
        lab.kube.patch(Ref(DEPLOYMENT, "serve", TEAM), {"spec": {"replicas": 2}})
        submit(lab.kube, bare_pod("late"), running_pods=3)
        output, _ = process.communicate("y\nn\n")
    assert process.returncode == 2 and "Delete Pod team/late" in output
    assert "replicas: 2" in saved(lab, "deployment.apps/serve/saved-2/original.yaml").read_text()
    assert len(running(lab.kube)) == 3


def test_what_would_be_lost_stops_it_before_anything_is_deleted(lab):
    kube = lab.kube
    indirect = deployment("indirect", {"gpu-fraction": "0.2"})
    source = {"configMapRef": {"name": "limits"}}
    indirect["spec"]["template"]["spec"]["containers"][0]["envFrom"] = [source]
    kube.create(new(Ref(CONFIG_MAP, "limits", TEAM), data={"RUNAI_GPU_MEMORY_LIMIT": "0.4"}))
    crossed = deployment("crossed", {"gpu-fraction": "0.2"}, "4G")
    owner = submit(kube, indirect, crossed, running_pods=2)[0]
    spec = {"accessModes": ["ReadWriteOnce"], "resources": {"requests": {"storage": "1Gi"}}}
    claim = new(Ref(CLAIM, "data", TEAM), spec=spec)
    claim["metadata"]["ownerReferences"] = [reference_to(owner)]
    kube.create(claim)

    output = lab(*UPGRADE, "stack-first", "--yes", code=1)
    assert "team/indirect takes RUNAI_GPU_MEMORY_LIMIT from ConfigMap team/limits" in output
    assert "team/indirect owns PersistentVolumeClaim team/data" in output
    assert (
        "crossed/migrated-guide.yaml" in output
        and "use sizes for both, or portions for both" in output
    )
    assert len(running(kube)) == 2


@pytest.mark.slow
@pytest.mark.parametrize("order", ["stack-first", "platform-first"])
def test_killed_at_each_step_it_loses_no_workload(lab, order):
    up(lab)
    kube = lab.kube
    whole = job("whole", gpus=1, schedulerName="kai-scheduler")
    whole["metadata"]["namespace"] = TEAM
    submit(kube, new(Ref(JOB, "done", TEAM), spec=job_spec("done", "0.5")), running_pods=1)
    succeed(kube, running(kube)[0])
    until(lambda: is_true(kube.get(Ref(JOB, "done", TEAM)), "Complete"))
    nowhere = job_spec("waits", "0.5", nodeSelector={"no": "node"})
    nightly = {"schedule": "0 0 29 2 *", "jobTemplate": {"spec": job_spec("nightly", "0.5")}}
    submit(
        kube,
        deployment("serve", {"gpu-memory": "8000"}, "16G", replicas=2),
        deployment("static", {"gpu-fraction": "0.5"}),
        new(Ref(JOB, "tune", TEAM), spec=job_spec("tune", "0.5")),
        new(Ref(JOB, "waits", TEAM), spec=nowhere),
        new(Ref(CRON_JOB, "nightly", TEAM), spec=nightly),
        bare_pod("notebook", "0.6"),
        whole,
        running_pods=6,
    )
    untouched = [uid(kube.get(Ref(JOB, stem, TEAM))) for stem in ("whole", "done")]

    stack, platform = ["Relabel", "GPU Operator 26.7.1"], ["The platform", "Install kai"]
    middle = stack + platform if order == "stack-first" else platform + stack
    marks = ["Saved 6 workloads", "Deleted", "2. Migrate", *middle, "Submitted", "7. Verify"]
    for mark in marks:
        with lab.started(*UPGRADE, order, "--yes") as process:
            read_until(process, mark)
            process.kill()
        if mark == "2. Migrate":
            submit(kube, bare_pod("late", "0.6"), running_pods=2)
        if mark == "Install kai":
            assert fractions(kube) == []
            other = "platform-first" if order == "stack-first" else "stack-first"
            assert f"began with --order {order}" in lab(*UPGRADE, other, code=2)
    output = lab("fractions", "upgrade", "--order", order, "--yes", "--json", "report.json")

    report = json.loads((lab.home / "report.json").read_text())
    assert "Fractions were unavailable for" in output and report["unavailable_seconds"] > 5
    stopped = {"serve", "static", "tune", "waits", "nightly", "notebook", "late"}
    assert {w["name"] for w in report["workloads"] if w["resubmitted"]} == stopped
    assert len(list(Path(report["folder"]).rglob("original.yaml"))) == len(stopped)
    assert health.version(kube, KAI) == NEW
    until(lambda: len(fractions(kube)) == 7)
    assert sorted(
        (pod["metadata"]["labels"]["app"], phase(pod), *limits(annotations_of(pod)).items())
        for pod in fractions(kube)
    ) == [
        ("late", "Running", (PORTION, "0.6")),
        ("notebook", "Running", (PORTION, "0.6")),
        *[("serve", "Running", (SIZE, "16G"))] * 2,
        ("static", "Running"),
        ("tune", "Running", (PORTION, "0.5")),
        ("waits", "Pending", (PORTION, "0.5")),
    ]
    assert not any(map(sets_variable, fractions(kube)))
    assert PORTION in json.dumps(kube.get(Ref(CRON_JOB, "nightly", TEAM)))
    assert [uid(kube.get(Ref(JOB, stem, TEAM))) for stem in ("whole", "done")] == untouched
    status = {(row["where"], row["subject"]): row["status"] for row in report["checks"]}
    assert status["Node node-2", "driver"] == status["Node node-2", "a small fraction"] == "passed"
    assert status["Node node-2", "ceiling, SM-sharing"] == "not checked"
    assert status["Limits", "Deployment.apps team/serve"] == "passed"
    assert status["GPU Operator", "version"] == "not checked"
    assert not list(lab.folder.glob("runs/*.json"))
    assert not [queue for queue in kube.items(QUEUE) if name(queue).startswith("fractions")]

    # The lab keeps the version, and verify still knows what each workload was migrated to.
    kube.patch(Ref(POD, "late", TEAM), {"metadata": {"annotations": {PORTION: None}}})
    assert "late lacks the limit that it was migrated to" in lab("fractions", "verify", code=1)
    assert lab.status()["versions"]["kai"] == NEW
    up(lab)


@pytest.mark.slow
def test_the_scenario_passes_in_the_other_order_too(lab, tmp_path):
    copy = shutil.copytree(LIBRARY / "fractions-upgrade", tmp_path / "platform-first")
    source = (copy / "scenario.py").read_text()
    (copy / "scenario.py").write_text(source.replace('"stack-first"', '"platform-first"'))
    output = lab("run", copy)
    assert "3. The platform" in output and "PASSED" in output
    assert health.version(lab.kube, KAI) == OLD


def native(kube, stem):
    """A native workload, and the pod that Run:ai would make for it."""
    owner = kube.create(new(Ref(Kind("run.ai/v2alpha1", "TrainingWorkload"), stem, TEAM), spec={}))
    pod = bare_pod(stem)
    pod["metadata"]["ownerReferences"] = [reference_to(owner)]
    return owner, kube.create(pod)


@pytest.mark.slow
def test_on_someone_elses_run_ai_it_waits_for_each_step_that_is_not_its_own(lab, runai):
    kube, (guest, made) = lab.kube, runai
    submit(kube, deployment("serve", {"gpu-memory": "8000"}, "16G"), running_pods=1)
    original, pod = native(kube, "train")
    kai = lab.process("scheduler").pid
    command = ("fractions", "upgrade", "--order", "stack-first", "--yes", "-n", TEAM)

    with guest.started(*command, "--json", "report.json") as process:
        read_until(process, "not yet suspended: TrainingWorkload.run.ai team/train")
        kube.delete(Ref.of(pod))

        read_until(process, "Waiting for driver r615. Now: Node node-1, driver: 580.126.20")
        assert kube.get(Ref(NODE, "node-1"))["metadata"]["labels"][DRIVER_LABEL] == "580.126.20"
        set_drivers(kube, "615.71.09", "13.4")

        read_until(process, "Waiting for the GPU Operator. Now: GPU Operator, version: v26.3.3")
        kube.patch(POLICY, {"metadata": {"labels": {"app.kubernetes.io/version": "v26.7.1"}}})
        read_until(process, "Waiting for the GPU Operator. Now: GPU Operator, NRI plugin: on")
        kube.patch(POLICY, {"spec": {"cdi": {"nriPluginEnabled": False}}})

        assert "its UI" in read_until(
            process, "Waiting for the new platform. Now: Run:ai is at 2.26.4"
        )
        assert fractions(kube) == []
        late = kube.create(bare_pod("late"))
        read_until(process, "Do not upgrade now")
        kube.delete(Ref.of(late))
        # As KAI's new validator does. This tests the choice of form, and says nothing of KAI.
        made += refuse_pods(kube, {"gpu-memory": "1", SIZE: "1G"}, "cannot combine")
        kube.patch(RUNAI_PUBLIC, {"data": {"cluster-version": "3.0.20"}})

        read_until(process, "copy each of these in Run:ai, or delete it: TrainingWorkload")
        native(kube, "train-copy")
        output = process.stdout.read()
        assert process.wait() == 0, output

    report = json.loads((guest.home / "report.json").read_text())
    assert {w["name"]: w["form"] for w in report["workloads"]} == {
        "serve": "migrated-kai.yaml",
        "train": None,
    }
    (serve,) = kube.items(POD, TEAM, {"app": "serve"})
    assert annotations_of(serve)["nvidia.com/container.work.gpu-memory.request"] == "8000Mi"
    assert uid(kube.get(Ref.of(original))) == uid(original)
    assert lab.process("scheduler").pid == kai
    guest("down", "--yes")
    assert list(Path(report["folder"]).rglob("original.yaml"))


def test_verify_names_a_pod_that_runs_without_its_limit(lab):
    set_drivers(lab.kube, "615.71.09", "13.4")
    submit(lab.kube, bare_pod("old", "0.6"), running_pods=1)
    lab.kube.patch(Ref(NODE, "node-2"), {"spec": {"unschedulable": True}})
    try:
        lab("fractions", "verify", "--json", "verify.json", code=1)
    finally:
        lab.kube.patch(Ref(NODE, "node-2"), {"spec": {"unschedulable": None}})
    rows = json.loads((lab.home / "verify.json").read_text())["checks"]
    (failed,) = (row for row in rows if row["status"] == "failed")
    assert (
        failed["found"]
        == "old has no limit: it still sets RUNAI_GPU_MEMORY_LIMIT, which is ignored"
    )
    small = {row["where"]: row["status"] for row in rows if row["subject"] == "a small fraction"}
    assert (small["Node node-1"], small["Node node-2"]) == ("passed", "not checked")
    assert {row["status"] for row in rows if "ceiling" in row["subject"]} == {"not checked"}


def test_the_cuda_probe_is_run_in_each_mode_and_judged_by_what_it_reports(lab, monkeypatch):
    """The test ends the pods in a kubelet's place, and presents the node as a real one."""
    monkeypatch.setenv("GPULAB_HOME", str(lab.home))
    kube, stop = lab.kube, threading.Event()
    granted = {"time-slicing": 3584, "sm-sharing": 5120}

    def kubelet():
        while not stop.is_set():
            for pod in (pod for pod in kube.items(POD) if phase(pod) == "Running"):
                if mode := annotations_of(pod).get("nvidia.com/container.probe.gpu-compute.mode"):
                    said = json.dumps({"granted": granted[mode], "call": "cuMemAlloc", "code": 2})
                    (status,) = pod["status"]["containerStatuses"]
                    status["state"] = {"terminated": {"exitCode": 0, "message": said}}
                    ended = {"phase": "Succeeded", "containerStatuses": [status]}
                    kube.patch(Ref.of(pod), {"status": ended}, "status")
            time.sleep(0.2)

    node = kube.get(Ref(NODE, "node-1"))
    del node["metadata"]["labels"][FAKE_GPUS]
    target, platform = (
        target_for(describe(LabOptions())),
        Platform("KAI", "0.18.3", "kai-scheduler"),
    )
    (thread := threading.Thread(target=kubelet)).start()
    try:
        rows = probe_checks(target, platform, [node], Probing(), refuse)
    finally:
        stop.set()
        thread.join()
    assert [(row.subject, row.failed, row.found) for row in rows] == [
        ("a small fraction", False, "Running"),
        ("ceiling, time-slicing", False, "refused after 3584 MiB, at its limit of 4096 MiB"),
        ("ceiling, SM-sharing", True, "5120 MiB were granted, past its limit of 4096 MiB"),
    ]
