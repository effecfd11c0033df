"""The scenarios that need Kueue alone, and their controls."""

import json
from xml.etree import ElementTree

import pytest

from gpulab.scenario import loader
from gpulab.spec.lab import default_pins

KUEUE_ALONE = [
    scenario.name
    for scenario in map(loader.load, loader.folders_in(loader.LIBRARY))
    if scenario.definition.needs.components == ("kueue",)
]


@pytest.mark.parametrize("name", KUEUE_ALONE)
def test_scenario_passes(gpulab, name):
    assert f"PASSED {name}" in gpulab("run", name)


@pytest.mark.parametrize("name", KUEUE_ALONE)
def test_control_fails_where_it_should(gpulab, name):
    assert "failed as it should" in gpulab("run", name, "--control")


def test_a_kept_run_can_be_looked_at_and_cleaned(gpulab, tmp_path):
    report, junit = tmp_path / "report.json", tmp_path / "junit.xml"
    output = gpulab("run", "kueue-preemption", "--keep", "--json", report, "--junit", junit)
    assert "block-1" in output and "insufficient unused quota" in output
    assert "\x1b" not in output

    written = json.loads(report.read_text())
    assert (written["schema"], written["inventory"]) == (1, "local")
    assert written["versions"]["kueue"] == default_pins()["kueue"]
    assert [(r["scenario"], r["status"]) for r in written["results"]] == [
        ("kueue-preemption", "passed")
    ]
    assert ElementTree.parse(junit).find("testsuite").get("tests") == "1"

    status = gpulab.status()
    assert sum(len(node["holders"]) for node in status["nodes"]) == 32
    waiting = [each for each in status["workloads"] if each["state"] == "pending"]
    assert [(each["name"][:7], each["because"]) for each in waiting] == [("routine", "quota")] * 2

    crowded_out = gpulab("run", "kueue-partial-admission", code=3)
    assert "gpulab clean kueue-preemption" in crowded_out
    clash = gpulab("run", "kueue-workload-priority", code=3)
    assert "belongs to the run kueue-preemption-" in clash and "gpulab clean" in clash
    assert "Cleaned up after kueue-preemption" in gpulab("clean", "kueue-preemption")
