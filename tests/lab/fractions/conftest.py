"""One lab with the older KAI serves all these tests."""

import shutil

import pytest

from driver import Driver
from fraction_lab import POLICY, TEAM, deployment, serve_kind, set_drivers, up
from gpulab.components.kai.api import QUEUE
from gpulab.fractions.readiness import RUNAI_PUBLIC
from gpulab.kube.deletion import delete_and_wait
from gpulab.kube.objects import (
    CRON_JOB,
    NAMESPACE,
    SERVICE_ACCOUNT,
    Ref,
    new,
)
from gpulab.runner.cleanup import remove_workloads


@pytest.fixture(scope="package")
def kai_lab(tmp_path_factory):
    lab = Driver(tmp_path_factory.mktemp("fractions"))
    try:
        up(lab)
        unbounded = {"quota": -1, "limit": -1, "overQuotaWeight": 1}
        resources = dict.fromkeys(("gpu", "cpu", "memory"), unbounded)
        lab.kube.create(new(Ref(QUEUE, "default-queue"), spec={"resources": resources}))
        lab.kube.create(new(Ref(NAMESPACE, TEAM)))
        lab.kube.apply(new(Ref(SERVICE_ACCOUNT, "default", TEAM)))
        yield lab
    finally:
        lab("down")


@pytest.fixture
def lab(kai_lab):
    """The lab, with an old driver on each node, and no upgrade begun."""
    set_drivers(kai_lab.kube, "580.126.20", "13.0")
    yield kai_lab
    for cron in kai_lab.kube.items(CRON_JOB, TEAM):
        kai_lab.kube.delete(Ref.of(cron))
    remove_workloads(kai_lab.kube, [], [TEAM])
    shutil.rmtree(kai_lab.home / "upgrades", ignore_errors=True)


@pytest.fixture
def runai(lab, tmp_path):
    """A guest on the lab, which is made to look like Run:ai 2.26 with an older GPU Operator."""
    kube = lab.kube
    made = [
        serve_kind(kube, "run.ai", "v2alpha1", "TrainingWorkload", "Namespaced"),
        serve_kind(kube, "nvidia.com", "v1", "ClusterPolicy", "Cluster"),
        RUNAI_PUBLIC,
    ]
    for space in ("runai", "gpu-operator"):
        kube.apply(new(Ref(NAMESPACE, space)))
        kube.apply(new(Ref(SERVICE_ACCOUNT, "default", space)))
    kube.create(new(RUNAI_PUBLIC, data={"cluster-version": "2.26.4"}))
    operator = deployment("gpu-operator", {})
    operator["metadata"]["namespace"] = "gpu-operator"
    del operator["spec"]["template"]["spec"]["schedulerName"]
    made.append(Ref.of(kube.create(operator)))
    version = {"app.kubernetes.io/version": "v26.3.3"}
    kube.create(
        new(POLICY, version, spec={"cdi": {"nriPluginEnabled": True}}, status={"state": "ready"})
    )
    shutil.copy(lab.folder / "kubeconfig", tmp_path / "theirs")
    data = {"target": "existing", "kubeconfig": "theirs", "context": "gpulab-local"}
    data["kai"] = {"scheduler_name": "kai-scheduler"}
    (tmp_path / "guest.py").write_text(f'lab = [("@local", {data})]')
    yield Driver(tmp_path, "guest", ["-i", tmp_path / "guest.py"]), made
    delete_and_wait(kube, made, "the removal of Run:ai's objects")
