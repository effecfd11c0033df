"""A run that fails is saved before clean-up, and every report names the folder."""

import json
import re
from pathlib import Path

import pytest

from driver import job, read_until, write_scenario

pytestmark = pytest.mark.thorough
HOLDS = 'lab.expect(lab.submit("job.yaml"), running=1)'
FAILS = """
    jobs = lab.submit("job.yaml")
    lab.expect(jobs, running=1)
    lab.expect(jobs, running=2, timeout=0)
"""


def scenario(folder, body, declared=""):
    return write_scenario(folder, body, declared, job=job("work"), other=job("other"))


def results(driver, report, *arguments, code):
    output = driver("run", *arguments, "--json", report, code=code)
    return output, json.loads(report.read_text())["results"]


def read(folder, path):
    return Path(folder, path).read_text()


def test_only_the_failure_is_saved_and_each_report_names_its_folder(gpulab, tmp_path):
    both = scenario(tmp_path / "holds", HOLDS), scenario(tmp_path / "fails", FAILS)
    junit = tmp_path / "r.xml"
    output, (held, failed) = results(gpulab, tmp_path / "r.json", *both, "--junit", junit, code=1)
    assert held["saved"] is None and not list(gpulab.home.glob("failures/*-holds-*"))
    for text in (output, failed["message"], junit.read_text()):
        assert f"  look      {failed['saved']}" in text and "kubectl" not in text
    assert "phase: Running" in read(failed["saved"], "objects/Pod.yaml")
    assert "expected  work: 2 running" in json.loads(read(failed["saved"], "index.json"))["reason"]


def test_a_kept_run_also_has_a_command_that_shows_its_objects(gpulab, tmp_path):
    output = gpulab("run", scenario(tmp_path / "kept", FAILS), "--keep", code=1)
    gpulab("clean")
    command, folder = re.findall(r"  look      (.*)", output)
    assert re.fullmatch(r"kubectl --kubeconfig .* -n kept-\w+ get pods -o wide", command)
    assert "name: work" in read(folder, "objects/Job.batch.yaml")


def test_a_control_that_does_not_fail_is_saved(gpulab, tmp_path):
    control = 'control=Control("another job", replace={"job.yaml": "other.yaml"}, fails_at=1)'
    folder = scenario(tmp_path / "idle", HOLDS, control)
    _, (result,) = results(gpulab, tmp_path / "r.json", folder, "--control", code=1)
    assert "name: other" in read(result["saved"], "objects/Job.batch.yaml")


def test_the_verdict_stands_if_nothing_can_be_saved(gpulab, tmp_path):
    folder = gpulab.home / "failures"
    folder.mkdir(exist_ok=True)
    aside = folder.rename(tmp_path / "aside")
    folder.write_text("a file is in the way")
    try:
        _, (result,) = results(gpulab, tmp_path / "r.json", scenario(tmp_path / "s", FAILS), code=1)
    finally:
        folder.unlink()
        aside.rename(folder)
    assert (result["status"], result["saved"]) == ("failed", None)
    assert re.search("expected  work: 2 running\n.*nothing was saved", result["message"], re.DOTALL)


@pytest.mark.slow
@pytest.mark.parametrize(("victim", "has_objects"), [("kueue", True), ("kube-apiserver", False)])
def test_a_lab_that_breaks_is_saved_before_it_is_repaired(gpulab, tmp_path, victim, has_objects):
    body = f'{HOLDS}\nlab.check("it lasts", lambda: True, hold=120)'
    with gpulab.started("run", scenario(tmp_path / "breaks", body, 'needs=["kueue"]')) as run:
        read_until(run, "ok  work")
        gpulab.process(victim).kill()
        output = run.stdout.read()
        assert run.wait() == 3, output
    (folder,) = re.findall(r"  look      (.*)", output)
    assert read(folder, "logs/kueue-controller-manager.log")
    assert Path(folder, "objects/Job.batch.yaml").exists() == has_objects
    index = json.loads(read(folder, "index.json"))
    assert victim in index["reason"] and bool(index["missing"]) != has_objects


@pytest.mark.slow
def test_an_audit_whose_lab_breaks_names_the_folder(gpulab):
    with gpulab.started("audit", "fairness", "--scheduler", "kueue") as audit:
        read_until(audit, "Run 1: submit")
        gpulab.process("kueue").kill()
        output = audit.stdout.read()
        assert audit.wait() == 3, output
    (folder,) = re.findall(r"  look      (.*)", output)
    assert "name: audit-a" in read(folder, "objects/ClusterQueue.kueue.x-k8s.io.yaml")


@pytest.mark.slow
def test_folders_outlive_extra_labs_and_down(other, tmp_path):
    both = (scenario(tmp_path / name, FAILS) for name in ("one", "two"))
    _, found = results(other, tmp_path / "r.json", *both, "--jobs", 2, code=1)
    other("down")
    labs = [json.loads(read(result["saved"], "index.json"))["lab"] for result in found]
    assert sorted(lab.partition("-")[0] for lab in labs) == ["job", "other"]
    assert all("name: work" in read(result["saved"], "objects/Pod.yaml") for result in found)
