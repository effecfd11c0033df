"""A new scheduler is one folder, one registration, a pin and a values file.

`second_scheduler/` holds one: a second kube-scheduler. These tests add it to a copy of the project.
"""

import json
import shutil
import subprocess
import sysconfig
import venv
from pathlib import Path

import pytest
import yaml

from driver import REPOSITORY, Driver
from gpulab.spec.lab import default_pins

pytestmark = pytest.mark.thorough

FIXTURE = Path(__file__).with_name("second_scheduler")
VERSION = f"v{default_pins()['kubernetes']}"
KUEUE_VALUES = """
import json
from gpulab.components.registry import component
from gpulab.labs.options import LabOptions, describe
print(json.dumps(component("kueue").values(describe(LabOptions()))))
"""


def add_scheduler(project):
    """Every edit that it takes. If this needs another, so does docs/architecture.md."""
    components = project / "src" / "gpulab" / "components"
    shutil.copytree(FIXTURE / "component", components / "second")

    registry = components / "__init__.py"
    before, catalog, after = registry.read_text().rpartition("\nCATALOG = ")
    line = "from gpulab.components.second.scheduler import SECOND\nregistry.register(SECOND)\n"
    registry.write_text(f"{before}\n{line}{catalog}{after}")

    with (project / "cluster" / "versions.yaml").open("a") as pins:
        pins.write(f"  second: {VERSION}\n")

    shutil.copy(FIXTURE / "values.yaml", project / "charts-values" / "second.yaml")


@pytest.fixture(scope="module")
def python(tmp_path_factory):
    """An interpreter whose gpulab is the copy, with the scheduler and a scenario that needs it."""
    project = tmp_path_factory.mktemp("project")
    for folder in ("src", "charts-values", "cluster", "inventories", "scenarios"):
        shutil.copytree(REPOSITORY / folder, project / folder)
    shutil.copy(REPOSITORY / "deploy.py", project)
    add_scheduler(project)

    scenario = shutil.copytree(FIXTURE / "scenario", project / "scenarios" / "second-capacity")
    # Under its real name in tests/, the pytest plugin would collect it.
    (scenario / "scenario.py.txt").rename(scenario / "scenario.py")

    venv.create(project / ".venv", symlinks=True)
    (site,) = project.glob(".venv/lib/*/site-packages")
    (site / "paths.pth").write_text(f"{project / 'src'}\n{sysconfig.get_path('purelib')}\n")
    return project / ".venv" / "bin" / "python"


@pytest.fixture
def offline(python, tmp_path):
    """Run the copy's Python, for what needs no lab."""

    def run(*arguments):
        env = Driver(tmp_path).env
        return subprocess.check_output([python, *arguments], env=env, cwd=tmp_path, text=True)

    return run


def test_list_shows_its_scenario(offline):
    listed = json.loads(offline("-m", "gpulab", "list", "--json"))
    assert [row["name"] for row in listed if row["needs"] == ["second"]] == ["second-capacity"]


def test_the_audits_offer_it(offline, monkeypatch):
    monkeypatch.setenv("COLUMNS", "200")
    assert "|second" in offline("-m", "gpulab", "audit", "exit-cost", "--help")


def test_kueue_skips_its_namespace(offline):
    values = json.loads(offline("-c", KUEUE_VALUES))
    config = yaml.safe_load(values["managerConfig"]["controllerManagerConfigYaml"])
    (skipped,) = config["managedJobsNamespaceSelector"]["matchExpressions"]
    assert skipped["operator"] == "NotIn"
    assert "second-system" in skipped["values"]


def test_it_runs_its_scenario_and_shows_in_status(python, tmp_path):
    # A saved state of this lab would take the place of a useful one in the shared cache.
    gpulab = Driver(
        tmp_path,
        options=["--shape", "single"],
        env={"GPULAB_FRESH": "1"},
        command=[python, "-m", "gpulab"],
    )
    try:
        assert "PASSED" in gpulab("run", "second-capacity", "--keep")

        status = gpulab.status()
        assert (status["versions"]["second"], status["problems"]) == (VERSION, {})
        assert sorted(row["state"] for row in status["workloads"]) == ["pending", "running"]
        (refused,) = (row for row in status["workloads"] if row["state"] == "pending")
        assert (refused["because"], refused["inferred"]) == ("capacity", False)
        assert refused["message"].startswith("second: 0/2 nodes are available")

        gpulab("run", "second-capacity", "--control", "--json", tmp_path / "control.json")
        (result,) = json.loads((tmp_path / "control.json").read_text())["results"]
        assert "failed as it should, at step 1" in result["message"]
        assert "train: 2 running" in result["message"]
    finally:
        gpulab("down")
    assert gpulab.processes() == []
