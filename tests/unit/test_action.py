"""action.yml, as far as it goes without a lab."""

import json
import os
import re
import shutil
import sys

import pytest

from action_job import ACTION, ActionJob
from driver import REPOSITORY
from queue_manifests import cluster_queue


@pytest.fixture
def job(tmp_path, write):
    write("cache/tools", "")  # a command that wrongly starts a lab trips over this file
    return ActionJob(tmp_path, GPULAB_CACHE=str(tmp_path / "cache"))


def test_no_step_pastes_anything_into_a_shell():
    assert [step for step in ACTION["runs"]["steps"] if "${{" in step.get("run", "")] == []


def test_with_no_input_it_puts_gpulab_alone_on_the_path(job):
    assert job.use() == 0, job.log
    added = job.env["PATH"].partition(os.pathsep)[0]
    assert shutil.which("gpulab", path=added) and not shutil.which("python", path=added)
    assert (job.summary, job.outputs["exit-code"]) == ("", "")


def test_a_python_that_needs_its_library_path_runs_every_step(tmp_path, write):
    needs = f'[ -e "${{LD_LIBRARY_PATH%%:*}}/libpython.so" ] && exec {sys.executable} "$@"'
    write("python/lib/libpython.so", "")
    (python := write("python/bin/python", f"#!/bin/sh\n{needs}\n")).chmod(0o755)
    job = ActionJob(tmp_path, python=python)
    assert job.use(run="no-such-scenario") == 2 and "unknown scenario" in job.log
    assert job.env.get("LD_LIBRARY_PATH") == os.environ.get("LD_LIBRARY_PATH")


def test_every_value_that_a_step_reads_is_set(job):
    job.use(run="no-such-scenario")
    text = (REPOSITORY / "action.yml").read_text()
    read = set(re.findall(r"(?:inputs|steps\.\w+\.outputs)\.[\w-]+", text))
    only_after_a_run = {"steps.gpulab.outputs.json", "steps.gpulab.outputs.tools-key"}
    assert read - set(job.values) == only_after_a_run


@pytest.mark.parametrize(
    ("inputs", "words"),
    [
        ({"run": "kueue-preemtion"}, "unknown scenario"),
        ({"run": "\\\n  --all \\\n  kueue-tas\n"}, "name a scenario or give --all, not both"),
        ({"run": "'my lesson"}, "cannot be split into arguments: No closing quotation"),
        ({"run": "--all --junit=mine.xml"}, "leave out --junit"),
        ({"run": "--all", "plan": "--from capture"}, "not both; use the action twice"),
    ],
)
def test_bad_input_is_exit_2_in_every_report(job, write, inputs, words):
    write("gpulab-reports/run.json", "an earlier use's")
    assert job.use(**inputs) == 2
    assert (job.outputs["exit-code"], job.outputs["json"]) == ("2", "")
    assert job.summary.startswith("## gpulab run: bad input (exit 2)\n")
    assert words in job.summary and words in job.log
    assert job.cases == {"run": ["error"]}


def test_check_annotates_each_line_and_a_name_stays_text(job, write):
    queue, _ = cluster_queue("a", flavor="100%\n::stop-commands::x")
    write("a,b.json", "\n" + json.dumps(queue))
    assert job.use(check="--shape small -f a,b.json") == 1
    (line,) = (line for line in job.log.splitlines() if line.startswith("::"))
    assert line.startswith("::error file=a%2Cb.json,line=2,title=no-such-flavor::ClusterQueue/a: ")
    assert "100%25%0A::stop-commands::x" in line
    assert "1 error and 0 warnings" in job.summary and job.cases == {"check": ["failure"]}


def test_reports_that_cannot_be_written(job, write):
    write("taken", "a file")
    assert job.use(run="--all", reports="taken") == 2
    assert "`reports` must name a folder" in job.log


def test_an_input_stays_text(job, tmp_path):
    assert job.use(run='"$(touch made) <b>\n\n# title"', reports="a\nb") == 2
    assert not (tmp_path / "made").exists()
    assert "$(touch made) &lt;b&gt;" in job.summary and "\n# title" not in job.summary
    assert job.outputs["junit"] == str(tmp_path / "a\nb" / "run.xml")


@pytest.mark.parametrize(
    ("runner", "sudo_code", "asked"),
    [("github-hosted", 0, 1), ("github-hosted", 1, 1), ("self-hosted", 0, 0)],
)
def test_user_namespaces_are_allowed_only_on_githubs_own_runners(
    job, write, runner, sudo_code, asked
):
    calls = write("calls", "")
    sudo = write("bin/sudo", f'#!/bin/sh\nprintf "%s\\n" "$*" >> "{calls}"\nexit {sudo_code}\n')
    sudo.chmod(0o755)
    job.env |= {"RUNNER_ENVIRONMENT": runner, "PATH": f"{sudo.parent}:{job.env['PATH']}"}
    assert (job.use(), job.log.count("::warning::"), job.use()) == (0, sudo_code, 0)
    expected = "-n sysctl -e kernel.apparmor_restrict_unprivileged_userns=0"
    assert calls.read_text().splitlines() == [expected] * asked


def test_programs_are_saved_when_a_run_adds_some_even_if_it_fails(tmp_path, write):
    tools = tmp_path / "cache" / "tools"
    write("adds/scenario.py", f"import os\nos.makedirs({str(tools / 'kwok-v1')!r}, exist_ok=True)")
    job = ActionJob(tmp_path, GPULAB_CACHE=str(tools.parent))
    assert job.use(run="./adds") == 2
    prefix, key = (job.values[f"steps.{step}.outputs.tools-key"] for step in ("prepare", "gpulab"))
    assert key.startswith(prefix) and key != prefix
    job.use(run="./adds")
    assert job.values["steps.prepare.outputs.has-tools"] == "true"
    assert "steps.gpulab.outputs.tools-key" not in job.values
