"""What actionlint does not check in the GitHub workflows, and in the example in the docs."""

import json
import os
import re
import subprocess
import sys
from pathlib import Path

import pytest
import yaml

from action_job import ACTION
from gpulab.scenario import loader

ROOT = Path(__file__).resolve().parents[2]
TEXTS = {file.name: file.read_text() for file in (ROOT / ".github/workflows").iterdir()}
EXAMPLES = re.findall(r"(?s)```yaml\n(.*?)```", (ROOT / "docs/ci.md").read_text())
TEXTS |= {f"ci.md {number}": text for number, text in enumerate(EXAMPLES, 1)}
#: How a workflow here, and one in the docs, names this repository's action.
OWN = ("./", "OWNER/gpulab@COMMIT")
LIBRARY = [folder.name for folder in loader.folders_in(loader.LIBRARY)]


def test_each_action_is_pinned_to_one_commit():
    texts = [*TEXTS.values(), (ROOT / "action.yml").read_text()]
    pins = set(re.findall(r"uses: (.*)", "".join(texts))) - set(OWN)
    assert [pin for pin in pins if not re.fullmatch(r"\S+@[0-9a-f]{40} # v[\d.]+", pin)] == []
    # actions/cache/save is in the repository of actions/cache.
    commits = {(pin.partition("@")[0].split("/")[1], pin.partition("@")[2]) for pin in pins}
    assert len(dict(commits)) == len(commits) > 0


@pytest.mark.parametrize("name", sorted(TEXTS))
def test_jobs_only_read_and_paste_nothing_into_a_shell(name):
    workflow = yaml.safe_load(TEXTS[name])
    assert workflow["permissions"] == {"contents": "read"}
    for job in workflow["jobs"].values():
        assert "permissions" not in job
        for step in job["steps"]:
            assert "${{" not in step.get("run", "")
            if step.get("uses", "").startswith("actions/checkout@"):
                assert step["with"]["persist-credentials"] is False


CHECKS = yaml.safe_load(TEXTS["checks.yml"])["jobs"]


def test_the_workflows_run_all_of_make_test_all():
    (parts,) = re.findall(r"^test-all:([^#]*)", (ROOT / "Makefile").read_text(), re.MULTILINE)
    assert CHECKS["tests"]["strategy"]["matrix"]["target"] == parts.split()


@pytest.mark.parametrize("name", sorted(TEXTS))
def test_user_namespaces_are_allowed_before_a_local_lab_starts(name):
    allow = "sysctl kernel.apparmor_restrict_unprivileged_userns=0"
    for job in yaml.safe_load(TEXTS[name])["jobs"].values():
        steps = (allow if step.get("uses") in OWN else step.get("run", "") for step in job["steps"])
        before, *labs = re.split(r"(?m)^(?:make (?!lint)|gpulab )", "\n".join(steps))
        assert allow in before or not labs


@pytest.mark.parametrize("text", EXAMPLES, ids=lambda text: text.partition("\n")[0])
def test_the_examples_give_the_action_inputs_that_it_has(text):
    steps = [step for job in yaml.safe_load(text)["jobs"].values() for step in job["steps"]]
    given = {key for step in steps if step.get("uses") in OWN for key in step.get("with", ())}
    assert given and given <= set(ACTION["inputs"])


def needs_local(name):
    folder = loader.LIBRARY / name
    shares_gpus = "gpuSharing" in "".join(file.read_text() for file in folder.glob("*.*"))
    return shares_gpus or loader.load(folder).definition.needs.clock


@pytest.fixture
def discover(tmp_path, write):
    """Run the discovery step's own text as GitHub does; return its result and its output."""
    steps = yaml.safe_load(TEXTS["scenarios.yml"])["jobs"]["discover"]["steps"]
    script = next(step["run"] for step in steps if step.get("id") == "choose")
    path = f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}"

    def discover(wanted):
        output = write("output", "")
        env = os.environ | {"PATH": path, "WANTED": wanted, "GITHUB_OUTPUT": str(output)}
        command = ["bash", "-eo", "pipefail", "-c", script]
        done = subprocess.run(command, env=env, cwd=tmp_path, capture_output=True, text=True)
        return done, output.read_text()

    return discover


@pytest.mark.parametrize(
    ("wanted", "names"),
    [("", LIBRARY), (f" {LIBRARY[1]}, {LIBRARY[0]} {LIBRARY[1]}", LIBRARY[:2])],
    ids=["all", "some"],
)
def test_discovery_yields_a_job_for_each_scenario(discover, wanted, names):
    done, output = discover(wanted)
    assert done.returncode == 0, done.stderr
    key, _, matrix = output.partition("=")
    assert key == "scenarios"
    assert json.loads(matrix) == [
        {"name": name, "control": True, "target": "local" if needs_local(name) else "kind"}
        for name in names
    ]


def test_discovery_fails_on_a_mistyped_name(discover):
    done, output = discover("kueue-preemption kueue-preemtion")
    assert (done.returncode, output) == (1, "")
    assert "no such scenario: kueue-preemtion;" in done.stderr


@pytest.mark.parametrize(
    ("name", "job"),
    [
        ("checks.yml", "tests"),
        ("checks.yml", "published-images"),
        ("scenarios.yml", "scenario"),
        ("ci.md 3", "scenario"),
    ],
)
def test_a_job_that_fails_uploads_the_saved_failures(name, job):
    workflow = yaml.safe_load(TEXTS[name])
    last = workflow["jobs"][job]["steps"][-1]
    assert last["if"] == "failure()" and last["uses"].startswith("actions/upload-artifact@")
    assert "${{ env.GPULAB_HOME }}/failures/" in last["with"]["path"]
    assert "GPULAB_HOME" in workflow["env"]
