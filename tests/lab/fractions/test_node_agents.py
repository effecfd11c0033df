"""The agents of KAI 0.18, which cannot run here: how they start, and what waits for them."""

import json
import shutil

import pytest
import yaml

from driver import job
from fraction_lab import (
    OLD,
    TEAM,
    bare_pod,
    crd_of,
    deployment,
    set_drivers,
    submit,
    until,
    up,
)
from gpulab.components.kai.scheduler import KAI
from gpulab.components.kai.sharing import AGENT_READY
from gpulab.fractions import readiness
from gpulab.fractions.commands import prepare, verify_lab
from gpulab.fractions.probes import Probing
from gpulab.fractions.upgrade import gpu_stack
from gpulab.fractions.upgrade.runbook import perform
from gpulab.fractions.verification import exit_code
from gpulab.hardware import gpus
from gpulab.hardware.shape import FAKE_GPUS
from gpulab.kube.objects import (
    NODE,
    Kind,
    Ref,
    condition,
    new,
    uid,
)
from gpulab.labs.options import LabOptions
from gpulab.spec.lab import default_pins
from gpulab.spec.state import lab_lock

pytestmark = pytest.mark.thorough

GROUP = "gpu-fractioning.kai.scheduler"
CONFIG = Ref(Kind(f"{GROUP}/v1alpha1", "GpuFractioningConfig"), "default")


def chart_with_agents(folder, *, as_hook):
    """KAI's own chart, with a stand-in for the sub-chart that starts the agents."""
    shutil.copytree(KAI.module.at(OLD, default_pins()["go"]).path / "chart", folder)
    config = new(CONFIG, spec={"nodeSelector": {"a": "b"}, "fractioningAgent": {}})
    if as_hook:
        config["metadata"]["annotations"] = {"helm.sh/hook": "post-install,post-upgrade"}
    crd = crd_of(GROUP, "v1alpha1", CONFIG.kind.name, "Cluster")
    for stem, obj in {"agents": config, "agents-crd": crd}.items():
        (folder / "templates" / f"{stem}.yaml").write_text(yaml.safe_dump(obj))
    return folder


def test_a_chart_that_starts_them_by_a_hook_gets_them_and_a_later_one_takes_them_over(
    lab, tmp_path
):
    sockets = {"criSocketPath": "/run/mine/containerd.sock"}
    (values := tmp_path / "values.yaml").write_text(
        json.dumps({"fractioningSpec": {"fractioningAgent": sockets}})
    )
    found = []
    try:
        for as_hook in (True, False):
            chart = chart_with_agents(tmp_path / f"chart-{as_hook}", as_hook=as_hook)
            up(lab, "--chart", f"kai={chart}", "--values", f"kai={values}")
            found.append(lab.kube.get(CONFIG))
    finally:
        up(lab)
    wanted = {"nodeSelector": {"a": "b"}, "fractioningAgent": sockets}
    assert [config["spec"] for config in found] == [wanted, wanted]
    assert uid(found[0]) == uid(found[1])


def test_why_names_an_agent_that_is_not_ready_though_the_gpus_are_full(lab):
    kube, workers = lab.kube, lab.kube.items(NODE, labels={FAKE_GPUS: "true"})

    def why(status):
        entry = {"type": AGENT_READY, "status": status, "reason": "GPUDriverVersionUnsupported"}
        for node in workers:
            patch = {"status": {"conditions": [entry if status else entry | {"$patch": "delete"}]}}
            kube.patch(Ref.of(node), patch, "status", strategic=True)
        (row,) = (w for w in lab.status()["workloads"] if w["name"] == "notebook")
        return row["reason"], row["outlook"]

    fill(kube)
    waiting = Ref.of(kube.create(bare_pod("notebook")))
    until(lambda: condition(kube.get(waiting), "PodScheduled").get("status") == "False")
    try:
        assert why("False") == ("fractions", "unknown")
        assert "node-1 (GPUDriverVersionUnsupported)" in lab("why", "notebook", "-n", TEAM)
        assert why("True") == ("nodes-full", "waiting-its-turn")
    finally:
        why(None)


def fill(kube):
    workers = kube.items(NODE, labels={FAKE_GPUS: "true"})
    whole = job(
        "whole", gpus=gpus.allocatable(workers[0]), pods=len(workers), schedulerName="kai-scheduler"
    )
    whole["metadata"]["namespace"] = TEAM
    submit(kube, whole, running_pods=len(workers))


@pytest.fixture
def as_real(lab, monkeypatch):
    """In this process, the nodes count as real ones whose hosts and GPU Operator are fit."""
    monkeypatch.setenv("GPULAB_HOME", str(lab.home))
    monkeypatch.setattr(readiness, "is_fake", lambda _: False)
    monkeypatch.setattr(readiness, "host_checks", lambda *_: [])
    monkeypatch.setattr(readiness, "operator_checks", lambda *_: [])
    monkeypatch.setattr(gpu_stack, "unmet_prerequisites", lambda _: ([], []))
    return LabOptions(pins=[f"kai={OLD}"], approve=lambda _: True)


def test_verify_gives_no_verdict_where_no_real_gpu_was_free(lab, as_real):
    set_drivers(lab.kube, "615.71.09", "13.4")
    assert exit_code(verify_lab(as_real, Probing())) == 0
    fill(lab.kube)
    checks = verify_lab(as_real, Probing())
    assert not any(check.failed for check in checks) and exit_code(checks) == 3


def test_the_upgrade_probes_the_gpus_that_its_workloads_fill_again(lab, as_real):
    count = sum(map(gpus.allocatable, lab.kube.items(NODE)))
    submit(
        lab.kube, deployment("serve", {"gpu-fraction": "0.9"}, replicas=count), running_pods=count
    )
    with lab_lock(lab.name):  # or the upgrade would keep it until this process ends
        outcome = perform(prepare(as_real, "stack-first", None, Probing(), print), lambda _: None)
    probed = [check.found for check in outcome.checks if check.subject == "a small fraction"]
    assert (outcome.exit_code, set(probed)) == (0, {"Running"})
    assert exit_code(verify_lab(as_real, Probing())) == 3
