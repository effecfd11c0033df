"""Grove has no build to fall back on. None of these needs a lab."""

import json

import pytest

from gpulab.scenario.loader import LIBRARY

SCENARIOS = ("grove-kai-topology", "grove-podcliques")


@pytest.fixture(params=["auto", "images", "build"])
def without_grove(request, new_lab):
    """A lab whose registry is empty, and the reason that it must give."""
    reason = "the source is set to build" if request.param == "build" else "(404)"
    return new_lab(request.param), reason


def test_a_bare_up_goes_on_without_it(without_grove):
    lab, reason = without_grove
    lines = lab("up", "--dry").splitlines()
    (about_grove,) = [line for line in lines if "grove" in line]
    assert "Going on without grove" in about_grove and reason in about_grove
    assert any("Install kueue" in line for line in lines)


@pytest.mark.parametrize("command", [("up", "grove"), ("run", SCENARIOS[1])], ids=" ".join)
def test_asking_for_it_by_name_is_exit_3(without_grove, command):
    lab, reason = without_grove
    output = lab(*command, code=3)
    assert "grove is not available here" in output and reason in output
    assert not lab.folder.exists()


def test_its_scenarios_are_skipped_among_several(without_grove, tmp_path):
    lab, reason = without_grove
    (several := tmp_path / "several").mkdir()
    for name in SCENARIOS:
        (several / name).symlink_to(LIBRARY / name)
    lab("run", several, "--json", report := tmp_path / "report.json")
    results = json.loads(report.read_text())["results"]
    assert [(r["scenario"], r["status"]) for r in results] == [(n, "skipped") for n in SCENARIOS]
    assert all(reason in result["message"] for result in results)
