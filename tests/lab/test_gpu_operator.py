"""The GPU Operator's values, and what gpulab reads back, on a real API server.

No operator runs. With GPU_OPERATOR_CHART set to a folder that holds the published values.yaml and
the ClusterPolicy CRD, the API server checks every write against that schema.
"""

import os
import re
import shutil
from pathlib import Path

import pytest

from driver import Driver, read_until
from gpulab.components.gpu_operator.install import GPU_OPERATOR
from gpulab.components.gpu_operator.observe import CLUSTER_POLICY
from gpulab.documents import dig, read_document
from gpulab.kube.objects import CRD, NODE, Ref
from gpulab.labs.options import LabOptions, describe
from gpulab.provision import health
from gpulab.spec.lab import default_pins

pytestmark = pytest.mark.thorough
PIN, DRIVER = default_pins()["gpu-operator"], default_pins()["driver"]
POLICY = Ref(CLUSTER_POLICY, "cluster-policy")
PUBLISHED = os.environ.get("GPU_OPERATOR_CHART")
published = pytest.mark.skipif(not PUBLISHED, reason="GPU_OPERATOR_CHART is not set")


@pytest.fixture(params=["stand-in", pytest.param("published", marks=published)])
def guest(request, gpulab, tmp_path):
    chart = tmp_path / "charts" / f"gpu-operator-{PIN}"
    shutil.copytree(Path(__file__).with_name("stand_in_chart"), chart)
    with (chart / "Chart.yaml").open("a") as about:
        about.write(f"appVersion: {PIN}\n")
    if request.param == "published":
        crd = next(Path(PUBLISHED).rglob("*clusterpolicies*.yaml"))
        shutil.copy(crd, chart / "crds" / "clusterpolicy.yaml")
    data = {"target": "existing", "components": ["gpu-operator"], "chart_source": "charts"}
    data |= {"kubeconfig": str(gpulab.folder / "kubeconfig"), "context": "gpulab-local"}
    (tmp_path / "guest.py").write_text(f'lab = [("@local", {data})]')
    driver = Driver(tmp_path, "guest", ["-i", tmp_path / "guest.py", "--yes"])
    yield driver
    driver("down")
    report(gpulab.kube, None)
    assert gpulab.kube.get(Ref(CRD, "clusterpolicies.nvidia.com")) is None


def report(kube, driver, nodes=range(1, 9), upgrade=None):
    labels = {"nvidia.com/cuda.driver-version.full": driver}
    labels["nvidia.com/gpu-driver-upgrade-state"] = upgrade
    for number in nodes:
        kube.patch(Ref(NODE, f"node-{number}"), {"metadata": {"labels": labels}})


@pytest.mark.slow
def test_ready_means_the_policy_and_every_node(gpulab, guest):
    kube, lab = gpulab.kube, describe(LabOptions(str(guest.options[3])))

    def not_ready_reason():
        return health.probe(kube, GPU_OPERATOR) or GPU_OPERATOR.verify_settings(kube, lab)

    with guest.started("up") as up:
        read_until(up, "... Wait for gpu-operator")
        spec = kube.get(POLICY)["spec"]
        assert (spec["driver"]["version"], spec["cdi"]["nriPluginEnabled"]) == (DRIVER, False)
        assert not_ready_reason() == "its ClusterPolicy is not yet looked at"
        kube.patch(POLICY, {"status": {"state": "ready"}}, "status")
        assert "reports driver unknown" in not_ready_reason()
        report(kube, "580.126.20", [5])
        report(kube, DRIVER, [1, 2, 3, 4, 6, 7, 8])
        assert not_ready_reason() == f"node-5 reports driver 580.126.20, not {DRIVER}"
        report(kube, DRIVER, [5], "validation-required")
        assert not_ready_reason() == "node-5 is at validation-required"
        assert up.poll() is None
        report(kube, DRIVER, [5], "upgrade-done")
        assert up.wait(30) == 0
    assert "No changes" in guest("up")

    kube.patch(POLICY, {"spec": {"cdi": {"nriPluginEnabled": True}}})
    assert not_ready_reason() == "the ClusterPolicy has cdi.nriPluginEnabled=True, not False"
    assert re.search(r"FAIL +NRI plugin +on", guest("fractions", "check", code=1))
    assert "was edited" in guest("up")
    assert not_ready_reason() is None


@published
def test_every_value_is_one_that_the_published_chart_has():
    theirs = read_document(Path(PUBLISHED, "values.yaml")).body
    ours = GPU_OPERATOR.values(describe(LabOptions()))
    for section, settings in ours.items():
        for key, value in settings.items():
            assert type(dig(theirs, section, key)) is type(value), f"{section}.{key}"


def test_fake_gpus_are_no_place_for_it(other):
    assert "needs real GPUs" in other("up", "gpu-operator", code=2)
    assert not other.folder.exists()
