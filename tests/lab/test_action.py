"""action.yml, on a real lab."""

import json
import subprocess
from pathlib import Path

import pytest

from action_job import ActionJob
from driver import REPOSITORY, job, write_scenario
from published_schemas import checked

pytestmark = pytest.mark.thorough


def test_a_run_keeps_its_exit_code_and_reports_each_scenario(gpulab, tmp_path):
    body = 'lab.expect(lab.submit("job.yaml"), running=1)'
    write_scenario(tmp_path / "mine" / "a-runs", body, job=job("train"))
    write_scenario(tmp_path / "mine" / "b <fails>", f'{body}\nassert 0, "<b>no</b>"', job=job("x"))
    action = ActionJob(tmp_path, GPULAB_HOME=str(gpulab.home))

    assert action.use(run="./mine") == 1, action.log
    assert action.outputs["exit-code"] == "1"
    assert action.cases == {"a-runs": [], "b <fails>": ["failure"]}
    assert len(json.loads(Path(action.outputs["json"]).read_text())["results"]) == 2
    title, _, _, _, failed, passed, *_ = action.summary.splitlines()
    assert title == "## gpulab run: a finding (exit 1)"
    assert failed.startswith("<tr><td>b &lt;fails&gt;</td><td>failed</td>")
    assert "&lt;b&gt;no" in failed
    assert passed.startswith("<tr><td>a-runs</td><td>passed</td>")

    assert action.use(run="./mine/a-runs", reports="again") == 0, action.log
    assert (action.outputs["exit-code"], action.cases) == ("0", {"a-runs": []})
    assert (tmp_path / "again" / "run.html").exists()


@pytest.mark.slow
def test_a_plan_that_stops_a_workload_fails_the_step(tmp_path):
    (tmp_path / "examples").symlink_to(REPOSITORY / "examples")
    action = ActionJob(tmp_path, GPULAB_HOME=str(tmp_path / "home"))
    code = action.use(plan="--from examples/capture\n-f examples/capture-change.yaml")
    assert (code, action.outputs["exit-code"]) == (1, "1"), action.log
    assert action.cases == {"plan": ["failure"]}
    assert action.summary.startswith("## gpulab plan: a finding (exit 1)\n")
    changes = checked("plan", Path(action.outputs["json"]).read_text())["changes"]
    stopped = [change["name"] for change in changes if change["stopped"]]
    assert stopped and all(name in action.summary for name in stopped)


@pytest.mark.slow
def test_it_installs_gpulab_once(tmp_path):
    action = ActionJob(tmp_path, cached=False)
    for installed in ("true", "false"):
        assert action.use() == 0, action.log
        assert action.values["steps.install.outputs.installed"] == installed
    assert "kueue-preemption" in subprocess.check_output(
        ["gpulab", "list"], env=action.env, text=True
    )
