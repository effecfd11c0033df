import json
import re
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

from driver import REPOSITORY, job

pytestmark = pytest.mark.thorough

TESTS = """
import pytest

pytestmark = pytest.mark.gpulab(needs=["kueue"])

def test_that_holds(lab):
    lab.expect(lab.submit("job.json", copies=2), running=2)

def test_that_does_not(lab):
    lab.expect(lab.submit("job.json"), running=2, timeout=2)

def test_that_expects_a_failure(lab):
    with pytest.raises(AssertionError):
        lab.check("never", lambda: False, timeout=0)

def test_that_never_runs(lab):
    return (lab.check("so", lambda: True) for _ in "a")

def test_that_checks_nothing(lab):
    lab.submit("job.json")

def test_that_catches_its_failure(lab):
    try:
        lab.check("never", lambda: False, timeout=0)
    except AssertionError:
        assert lab.namespace
"""


def test_the_lab_fixture_and_scenario_folders_run_under_pytest(gpulab, tmp_path):
    (tmp_path / "test_mine.py").write_text(TESTS)
    (tmp_path / "job.json").write_text(json.dumps(job("mine")))
    shutil.copytree(REPOSITORY / "scenarios" / "kueue-partial-admission", tmp_path / "copy")
    done = subprocess.run(
        [sys.executable, "-m", "pytest", "-v"],
        cwd=tmp_path,
        env=gpulab.env,
        capture_output=True,
        text=True,
    )
    assert "4 failed, 4 passed" in done.stdout, done.stdout
    assert "copy/scenario.py::control PASSED" in done.stdout
    assert "observed  mine: 1 running" in done.stdout
    for why in ("it checked nothing", "The test caught this", "returned a generator"):
        assert why in done.stdout
    saved = re.findall(r"  look      (.*)", done.stdout)
    assert len(set(saved)) == 4 and "test-that-does-not" in saved[0]
    assert "name: mine" in Path(saved[0], "objects", "Job.batch.yaml").read_text()
