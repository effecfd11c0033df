"""Scenarios on a cluster whose GPU nodes are tainted."""

import pytest

from driver import Driver, job, write_scenario
from gpulab.hardware import gpus
from gpulab.kube.objects import NODE, Ref

pytestmark = pytest.mark.thorough


@pytest.fixture
def tainted(gpulab):
    taint = {"key": "nvidia.com/gpu", "value": "present", "effect": "NoSchedule"}
    nodes = [node for node in gpulab.kube.items(NODE) if gpus.allocatable(node)]
    for node in nodes:
        gpulab.kube.patch(Ref.of(node), {"spec": {"taints": [taint]}})
    yield gpulab
    for node in nodes:
        gpulab.kube.patch(Ref.of(node), {"spec": {"taints": node["spec"].get("taints")}})


@pytest.mark.parametrize(
    ("named", "state"), [([], "pending"), ([{"key": "nvidia.com/gpu"}], "running")]
)
def test_a_pod_runs_only_if_the_inventory_names_the_taint(tainted, tmp_path, named, state):
    data = {"target": "existing", "kubeconfig": str(tainted.folder / "kubeconfig")}
    data |= {"context": f"gpulab-{tainted.name}", "tolerations": named}
    (inventory := tmp_path / "guest.py").write_text(f'lab = [("@local", {data})]')
    body = f'lab.expect(lab.submit("job.yaml"), {state}=1)'
    scenario = write_scenario(tmp_path / "one", body, "gpus=8", job=job("one"))
    said = Driver(tmp_path, "guest", ["-i", inventory])("run", scenario, "--yes")
    assert ("on tainted nodes" in said) == (not named)
