"""Taints, dead nodes and drains, and how each is undone."""

import pytest

from driver import job, write_scenario
from gpulab.kube.objects import NODE, name

pytestmark = pytest.mark.thorough


def nodes(gpulab):
    found = gpulab.kube.items(NODE)
    return {name(n): (n["metadata"]["labels"], n["spec"], n["status"]) for n in found}


@pytest.fixture(autouse=True)
def nodes_end_as_they_began(gpulab):
    before = nodes(gpulab)
    yield
    assert nodes(gpulab) == before


def test_a_taint_keeps_pods_off_until_it_is_removed_and_a_control_can_vary_it(gpulab, tmp_path):
    body = """
        repair = {"key": "repair", "value": "fan", "effect": lab.vary("effect", "NoSchedule")}
        lab.nodes(taints=[repair, {"key": "old", "effect": "PreferNoSchedule"}])
        jobs = lab.submit("job.yaml")
        lab.expect(jobs, pending=1, hold=0)
        assert lab.nodes(count=1, taints=[{"key": "repair", "effect": None}]) == ["node-1"]
        lab.expect(jobs, running=1, hold=0)
        assert lab.kubectl("get", "pods", "-o", "jsonpath={..spec.nodeName}") == "node-1"
        assert lab.kubectl("get", "node/node-1", "-o", "jsonpath={..taints[*].key}") == "old"
    """
    control = 'Control("c", vary={"effect": "PreferNoSchedule"}, instead=dict(running=1))'
    folder = write_scenario(tmp_path, body, f"control={control}", job=job("a"))
    gpulab("run", folder)
    assert "failed as it should" in gpulab("run", folder, "--control")
