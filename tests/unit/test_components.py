import yaml

from gpulab.components import COMPONENTS, in_order
from gpulab.components.kueue import KUEUE
from gpulab.engine import discovery, labs


def test_a_component_comes_after_what_it_needs():
    assert [each.name for each in in_order(["kueue", "trainer"])] == ["jobset", "trainer", "kueue"]


def test_every_controller_can_start_while_kueue_is_down():
    text = KUEUE.values(labs.describe(labs.Options()))["managerConfig"][
        "controllerManagerConfigYaml"
    ]
    (spared,) = yaml.safe_load(text)["managedJobsNamespaceSelector"]["matchExpressions"]
    assert {each.namespace for each in COMPONENTS.values()} <= set(spared["values"])


def test_every_scenario_has_a_control_and_a_lesson():
    for scenario in map(discovery.load, discovery.folders_in(discovery.LIBRARY)):
        assert scenario.definition.control, scenario.name
        assert (scenario.folder / "README.md").is_file(), scenario.name
