"""The reports of real commands, against their published schemas. test_action.py has a plan's."""

import json

import pytest

from driver import Driver, job
from published_schemas import checked

pytestmark = pytest.mark.thorough


def test_run_status_why_and_fractions_check(gpulab, tmp_path):
    report = tmp_path / "report.json"
    try:
        gpulab("run", "kueue-preemption", "--keep", "--json", report)
        assert checked("run", report.read_text())["results"]
        status = checked("status", gpulab("status", "--json"))
        assert status["nodes"] and status["queues"] and status["workloads"]
        assert checked("why", gpulab("why", "--json"))["workloads"]
    finally:
        gpulab("clean")
    gpulab("fractions", "check", "--json", report, code=1)
    assert checked("fractions-check", report.read_text())["checks"]


@pytest.mark.slow
def test_an_audit(tmp_path):
    (tmp_path / "job.json").write_text(json.dumps(job("train", queue="research")))
    Driver(tmp_path)("audit", "exit-cost", "--scheduler=kueue", "job.json", "--json=out", code=1)
    assert checked("audit", (tmp_path / "out").read_text())["findings"]


@pytest.mark.slow
def test_a_replay(tmp_path):
    (tmp_path / "trace.csv").write_text("name,submit,duration,gpus\na,0,60,8\nb,10,60,8\n")
    Driver(tmp_path)("replay", "trace.csv", "--scheduler=kueue", "--shape=single", "--json=out")
    assert checked("replay", (tmp_path / "out").read_text())["runs"][0]["jobs"]
