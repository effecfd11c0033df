"""GPUs that KAI shares, on fake nodes."""

import pytest

from driver import Driver, job, write_scenario
from gpulab.kube.objects import Kind, Ref

pytestmark = pytest.mark.thorough


@pytest.fixture(scope="module")
def sharing(shared):
    driver = Driver(shared.home, "sharing")
    try:
        driver("up", "kai")
        yield driver
    finally:
        driver("down")


@pytest.mark.slow
def test_a_lab_gains_the_runtime_class_and_kept_fractions_can_be_cleaned(sharing):
    sharing.kube.delete(Ref(Kind("node.k8s.io/v1", "RuntimeClass"), "nvidia"))
    assert "Make the RuntimeClass nvidia" in sharing("run", "kai-fractions", "--keep")
    status = sharing.status()
    (gpu,) = (gpu for node in status["nodes"] for gpu in node["shared"])
    assert [(part["portion"], part["memory"]) for part in gpu] == [(0.37, 30000)] * 2
    assert sum(len(node["holders"]) for node in status["nodes"]) == 1
    assert sorted(each["gpu_fraction"] for each in status["workloads"]) == [0, 0.37, 0.37]
    assert "Cleaned up" in sharing("clean")
    assert sharing.leftovers() == []


def test_a_resource_that_no_node_lists_is_not_capacity(gpulab, tmp_path):
    mistyped = job("mistyped")
    (container,) = mistyped["spec"]["template"]["spec"]["containers"]
    container["resources"] = {"limits": {"nvidia.com/gpus": 1}}
    body = """
        mistyped = lab.submit("mistyped.yaml")
        lab.expect(mistyped, pending=1, because="misconfigured")
        lab.expect(mistyped, pending=1, because="capacity", timeout=1)
    """
    output = gpulab("run", write_scenario(tmp_path, body, mistyped=mistyped), code=1)
    assert "ok  mistyped: 1 pending (misconfigured)" in output
    assert "no node lists nvidia.com/gpus" in output
