import yaml

from gpulab.components.kueue.scheduler import KUEUE
from gpulab.components.registry import COMPONENTS, in_order
from gpulab.labs.options import LabOptions, describe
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
