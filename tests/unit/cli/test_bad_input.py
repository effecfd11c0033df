"""Bad input is exit 2, names its place and its mend, and costs no lab."""

import json

import pytest

SCENARIO = """\
from gpulab import scenario

@scenario(needs=["kueue"])
def run(lab):
    lab.submit("job.yaml")
"""
FILES = {
    "syntax/scenario.py": SCENARIO.replace("run(lab):", "run(lab)"),
    "needs/scenario.py": SCENARIO.replace("kueue", "kueu"),
    "manifest/scenario.py": SCENARIO,
    "manifest/job.yaml": "apiVersion: batch/v1\nkind: Job\n  metadata: {}\n",
    "setting.py": 'lab = [("@local", {"target": "local", "shap": "small"})]\n',
    "inline.py": 'lab = [("@local", {"target": "local", "values": {"kueue": {"a": 1}}})]\n',
    "raises.py": "\nlab = [local]\n",
    "values.yaml": "a: 1\na: 2\n",
}
MISTAKES = {
    "run kueue-premption": "did you mean 'kueue-preemption'?",
    "run": "name a scenario or give --all",
    "run syntax": "syntax/scenario.py:4: SyntaxError",
    "run needs": "needs/scenario.py:3: unknown component 'kueu'; did you mean 'kueue'?",
    "run kueue-preemption --junit values.yaml/out.xml": "out.xml: cannot write a report here",
    "up kueu": "unknown component 'kueu'; did you mean 'kueue'?",
    "up -i locl": "unknown inventory 'locl'; did you mean 'local'?",
    "up -i setting.py": "setting.py: unknown setting 'shap'; did you mean 'shape'?",
    "up -i inline.py": "inline.py: 'values' maps each component to the path of a values file",
    "run kueue-preemption --json a --html a": "two reports would go to one file",
    "run kueue-preemption --repeat 0": "--repeat",
    "new mine --from kueue-premption": "did you mean 'kueue-preemption'?",
    "new syntax": "syntax: this exists already",
    "new values.yaml/mine": "cannot make the scenario here",
    "up -i raises.py": "raises.py:2: NameError",
    "up --shape smal": "unknown shape 'smal'; did you mean 'small'?",
    "up --pin kueu=v0.18.3": "unknown pin 'kueu'; did you mean 'kueue'?",
    "up --pin kueue": "--pin takes COMPONENT=VERSION",
    "up --values kueue=values.yaml": "values.yaml:2: broken YAML: the key 'a' appears twice",
}


@pytest.fixture(autouse=True)
def files(write):
    for name, content in FILES.items():
        write(name, content)


def lab_state(home):
    """Less the empty file that commands take turns on, which is never deleted."""
    return [path for path in home.glob("labs/*") if path.suffix != ".lock"]


@pytest.mark.parametrize("command", MISTAKES)
def test_a_mistake_is_named_and_leaves_no_lab(gpulab, home, command):
    done = gpulab(*command.split())
    assert MISTAKES[command] in done.stderr
    assert "Traceback" not in done.stderr
    assert done.returncode == 2
    assert lab_state(home) == []


def test_a_broken_manifest_is_found_before_the_lab_starts_and_is_reported(gpulab, home, tmp_path):
    done = gpulab("run", "manifest", "--json", "reports/run.json")
    [result] = json.loads((tmp_path / "reports" / "run.json").read_text())["results"]
    assert (result["scenario"], result["status"]) == ("manifest", "error")
    assert "manifest/job.yaml:3: broken YAML" in result["message"]
    assert result["message"] in done.stdout
    assert done.returncode == 2
    assert lab_state(home) == []
