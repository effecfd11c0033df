"""`compare` on real labs. Kubernetes is the pin, since a second release of it needs no build."""

import json

import psutil
import pytest

from driver import Driver, job, read_until, write_scenario
from gpulab.audit import compare
from gpulab.labs.options import LabOptions, describe
from gpulab.spec.lab import default_pins
from gpulab.support.errors import InputError
from gpulab.support.waiting import wait_for

pytestmark = pytest.mark.thorough
OLD, NEW = "1.34.0", default_pins()["kubernetes"]


@pytest.mark.slow
def test_each_version_has_its_own_lab_and_a_difference_is_exit_1(tmp_path):
    alike = write_scenario(
        tmp_path / "alike", 'lab.expect(lab.submit("job.yaml"), running=1)', job=job("one")
    )
    picky = write_scenario(
        tmp_path / "picky",
        f"""
        node = lab.objects("v1", "Node")[0]["status"]["nodeInfo"]
        lab.check("it is the new release", lambda: node["kubeletVersion"] == "v{NEW}", timeout=2)
        """,
    )
    gpulab, report, page = Driver(tmp_path), tmp_path / "r.json", tmp_path / "r.html"
    versions = ("--versions", f"kubernetes={OLD},{NEW}")
    output = gpulab("compare", *versions, alike, picky, "--json", report, "--html", page, code=1)

    rows = json.loads(report.read_text())["rows"]
    assert [
        (row["scenario"], row["results"][OLD]["status"], row["results"][NEW]["status"])
        for row in rows
    ] == [("alike", "passed", "passed"), ("picky", "failed", "passed")]
    assert [row["differs"] for row in rows] == [False, True]
    assert [row["compared"] for row in rows] == [True, True]
    assert f"picky on {OLD}: failed" in output
    html = page.read_text()
    assert html.count(f" on kubernetes {OLD}") == html.count(f" on kubernetes {NEW}") == 2
    assert [path for path in tmp_path.glob("labs/*") if path.is_dir()] == []


def test_a_killed_compare_leaves_no_lab(tmp_path):
    body = """
        lab.check("it has started", lambda: True, hold=0)
        lab.check("for ever", lambda: True, hold=600)
    """
    endless = write_scenario(tmp_path / "endless", body)
    versions = f"kubernetes={NEW},{OLD}"
    with Driver(tmp_path).started("compare", "--versions", versions, endless) as process:
        read_until(process, "ok  it has started")
        (folder,) = tmp_path.glob("labs/*/")
        running = Driver(tmp_path, folder.name).processes()
        process.kill()
    wait_for("the lab to go", lambda: "it is there" if folder.exists() else None, 120)
    assert running
    assert psutil.wait_procs(running, timeout=60)[1] == []


def test_the_images_that_run_must_be_those_of_the_pin(gpulab, monkeypatch):
    monkeypatch.setenv("GPULAB_HOME", str(gpulab.home))
    running = {"kueue": default_pins()["kueue"]}
    compare.check_is_running(describe(LabOptions()), "kueue", running)
    with pytest.raises(InputError, match=f"kueue-controller-manager is at {running['kueue']}"):
        compare.check_is_running(describe(LabOptions(pins=["kueue=0.1.0"])), "kueue", running)
