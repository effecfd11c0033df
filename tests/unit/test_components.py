import pytest
import yaml

from gpulab.components.kueue.scheduler import KUEUE
from gpulab.components.registry import COMPONENTS, in_order
from gpulab.labs.options import LabOptions, describe
from gpulab.observe.snapshot import Snapshot
from gpulab.scenario import loader


def test_a_component_comes_after_what_it_needs():
    assert [each.name for each in in_order(["kueue", "trainer"])] == ["jobset", "trainer", "kueue"]


def test_every_controller_can_start_while_kueue_is_down():
    text = KUEUE.values(describe(LabOptions()))["managerConfig"]["controllerManagerConfigYaml"]
    (spared,) = yaml.safe_load(text)["managedJobsNamespaceSelector"]["matchExpressions"]
    assert {each.namespace for each in COMPONENTS.values()} <= set(spared["values"])


def test_every_scenario_has_a_control_and_a_lesson():
    for scenario in map(loader.load, loader.folders_in(loader.LIBRARY)):
        assert scenario.definition.control, scenario.name
        assert (scenario.folder / "README.md").is_file(), scenario.name


@pytest.mark.parametrize(
    ("reason", "queued"),
    [("Preempted", "2026-01-01T00:00:00Z"), ("PodsReadyTimeout", "2026-01-02T00:00:00Z")],
)
def test_a_capture_and_a_plan_agree_on_the_place_of_a_requeued_workload(reason, queued):
    evicted = {"type": "Evicted", "status": "True", "reason": reason}
    workload = {
        "metadata": {"uid": "a", "creationTimestamp": "2026-01-01T00:00:00Z"},
        "spec": {"priority": 5, "podSets": []},
        "status": {"conditions": [evicted | {"lastTransitionTime": "2026-01-02T00:00:00Z"}]},
    }
    assert KUEUE.queue_position(workload, Snapshot({})).rank == (-5, queued, "a")
    assert KUEUE.tie_key(workload, False) == (-5, queued)
