"""Bad input is exit 2, names its place and its fix, and costs no lab."""

import json
import os
import shlex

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
    "quoted.yaml": 'version: "1"\n',
    "aliases.yaml": "a0: &a0 x\n"
    + "".join(f"a{n + 1}: &a{n + 1} [*a{n}, *a{n}]\n" for n in range(40)),
    "tilde.py": 'lab = [("@local", {"target": "existing", "context": "a", '
    '"kubeconfig": "~no-such-user/x"})]\n',
    "exit.py": "raise SystemExit(0)\n",
    "cut.tgz": b"\x1f\x8b\x08\x00abc",
    "nested.py": 'lab = [("@local", {"target": "local", "components": [["kai"]]})]\n',
    "number/scenario.py": SCENARIO.replace('needs=["kueue"]', 'values={"kueue": 3}'),
    "pin.py": 'lab = [("@local", {"target": "local", "pins": {1: "1.2.3"}})]\n',
    "source.py": 'lab = [("@local", {"target": "local", "source": "bild"})]\n',
    "registry.py": 'lab = [("@local", {"target": "local", "registry": ["127.0.0.1:1"]})]\n',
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
    "up --program kueue/kueue": "--program takes COMPONENT/NAME=PATH",
    "up --program kai=/bin/sh": "kai has: kai/operator, kai/scheduler",
    "up --program kueu/kueue=/bin/sh": "unknown component 'kueu'; did you mean 'kueue'?",
    "up --program kai/schedular=/bin/sh": "did you mean 'scheduler'?",
    "up --program kueue/kueue=missing": "missing: --program needs an executable file",
    "up --program kueue/kueue=values.yaml": "values.yaml: --program needs an executable file",
    "up --program kueue/kueue=syntax": "syntax: --program needs an executable file",
    "up -i kind --program kueue/kueue=/bin/sh": "--program works on local only",
    "up --chart kueue": "--chart takes COMPONENT=PATH",
    "up --chart kueu=values.yaml": "unknown component 'kueu'; did you mean 'kueue'?",
    "up --chart kueue=missing": "missing: --chart needs a folder with a Chart.yaml",
    "up --chart kueue=syntax": "syntax: --chart needs a folder with a Chart.yaml",
    "up --chart kueue=values.yaml": "values.yaml: --chart needs a folder with a Chart.yaml",
    "up -i registry.py": "registry.py: '['127.0.0.1:1']' is no registry",
    "up --shape quoted.yaml": "quoted.yaml:1: version must be a whole number with no quotes",
    "up --shape aliases.yaml": "its aliases expand to more than 1,000,000 nodes",
    "up --values kueue=aliases.yaml": "its aliases expand to more than 1,000,000 nodes",
    "up --shape ./syntax": "syntax: the shape must be a file, not a folder",
    "up --shape ~no-such-user/x": "there is no home folder for ~no-such-user",
    "up -i tilde.py": "there is no home folder for ~no-such-user",
    "up -i pin.py": "pin.py: unknown pin '1'",
    "run kueue-preemption --json ~no-such-user/x": "there is no home folder for ~no-such-user",
    "up --shape LONG": "File name too long",
    "up --pin kueue=1.2.3-LONG": "the version of kueue is longer than 128 characters",
    "audit exit-cost --json values.yaml manifest --scheduler kai": "a report would replace this",
    "down --name ''": "--name is empty",
    "run ~no-such-user/x": "there is no home folder for ~no-such-user",
    "new ~no-such-user/x": "there is no home folder for ~no-such-user",
    "clean ~no-such-user/x": "there is no home folder for ~no-such-user",
    "run ''": "a scenario's name is empty",
    "run number": "the values of kueue must be a dict",
    "run kueue-preemption --repeat 99999999999": "--repeat",
    "up -i exit.py": "exit.py:1: SystemExit",
    "up -i nested.py": "in 'components', '0' must be a str",
    "up --chart kueue=cut.tgz": "cut.tgz: --chart needs a folder",
    "audit exit-cost aliases.yaml --scheduler kai": "its aliases expand to more than",
    "run LONG": "File name too long",
    "new LONG": "File name too long",
}


@pytest.fixture(autouse=True)
def files(write, monkeypatch, tmp_path):
    monkeypatch.setenv("DOCKER_HOST", f"unix://{tmp_path}/no-docker")
    for name, content in FILES.items():
        write(name, content)


def lab_state(home):
    return list(home.glob("labs/*"))


@pytest.mark.parametrize("command", MISTAKES)
def test_a_mistake_is_named_and_leaves_no_lab(gpulab, home, command):
    done = gpulab(*shlex.split(command.replace("LONG", "x" * 300)))
    assert MISTAKES[command] in done.stderr
    assert "Traceback" not in done.stderr
    assert done.returncode == 2
    assert lab_state(home) == []


@pytest.mark.parametrize(
    ("variable", "value", "message"),
    [
        ("GPULAB_SOURCE", "image", "unknown source 'image'; did you mean 'images'?"),
        ("GPULAB_HOME", "~no-such-user/x", "~no-such-user/x: there is no home folder"),
        ("GPULAB_REGISTRY", "mirror", "'mirror' is no registry"),
        ("GPULAB_REGISTRY", "ftp://127.0.0.1:1", "'ftp://127.0.0.1:1' is no registry"),
        ("GPULAB_REGISTRY", "127.0.0.1:port", "'127.0.0.1:port' is no registry"),
        ("GPULAB_REGISTRY", "http://mirror.invalid", "only a registry on loopback may be plain"),
    ],
)
def test_a_mistake_in_a_variable_is_named(gpulab, home, monkeypatch, variable, value, message):
    monkeypatch.setenv(variable, value)
    done = gpulab("up")
    assert f"{variable}: {message}" in done.stderr
    assert done.returncode == 2
    assert lab_state(home) == []


def test_an_inventorys_source_is_checked(gpulab, monkeypatch):
    monkeypatch.delenv("GPULAB_SOURCE")
    done = gpulab("status", "-i", "source.py")
    assert "source.py: unknown source 'bild'; did you mean 'build'?" in done.stderr
    assert done.returncode == 2


def test_a_broken_manifest_is_found_before_the_lab_starts_and_is_reported(gpulab, home, tmp_path):
    done = gpulab("run", "manifest", "--json", "reports/run.json")
    [result] = json.loads((tmp_path / "reports" / "run.json").read_text())["results"]
    assert (result["scenario"], result["status"]) == ("manifest", "error")
    assert "manifest/job.yaml:3: broken YAML" in result["message"]
    assert result["message"] in done.stdout
    assert done.returncode == 2
    assert lab_state(home) == []


def test_a_report_goes_to_a_named_pipe_only_if_that_has_a_reader(gpulab, tmp_path):
    os.mkfifo(pipe := tmp_path / "pipe")
    command = ["fractions", "migrate", "quoted.yaml", "--json", "pipe"]
    done = gpulab(*command)
    assert "nothing reads this pipe" in done.stderr
    assert done.returncode == 2
    with os.fdopen(os.open(pipe, os.O_RDONLY | os.O_NONBLOCK)) as reader:
        assert gpulab(*command).returncode == 0
        assert json.load(reader)["files"] == 1


def test_a_journal_with_a_value_of_the_wrong_type_is_damaged(gpulab, write):
    journal = {"version": 1, "scenario": [], "components": [], "objects": []}
    write("home/labs/local/runs/a.json", json.dumps(journal))
    done = gpulab("clean")
    assert "a.json: this file is damaged" in done.stderr
    assert done.returncode == 2


@pytest.mark.parametrize("tenant", ["", "a" * 300, "a/b"])
def test_a_tenant_that_no_queue_could_be_is_refused(gpulab, tenant):
    done = gpulab("audit", "quota", "--scheduler", "kueue", "--tenant", "a", "--tenant", tenant)
    assert done.returncode == 2 and "cannot name a queue" in done.stderr
