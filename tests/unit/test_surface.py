"""What release 0.1.0 offered. Later releases may add to it, and never take from it.

The expectations are literal, and come from that release. Do not edit one to make a test pass.
"""

import dataclasses
import inspect
import json
import pkgutil
import re
import shutil
import subprocess
import sys
from importlib import import_module
from pathlib import Path
from unittest.mock import ANY, MagicMock

import pytest
import typer.main

import gpulab
from gpulab.audit import fairness
from gpulab.audit.compare import Comparison
from gpulab.audit.exit_cost import findings
from gpulab.audit.fairness import Share
from gpulab.audit.findings import Audit, Finding
from gpulab.cli.commands import app
from gpulab.components.registry import schedulers
from gpulab.documents import read_document
from gpulab.labs.options import LabOptions, describe
from gpulab.labs.status import ComponentStatus, Overview
from gpulab.observe.picture import NodeRow, Picture, WorkloadRow
from gpulab.observe.types import Cause, Queue
from gpulab.provision.checks import Check
from gpulab.report import as_json, audits
from gpulab.runner.results import Report, Result, Status, StepResult
from gpulab.scenario import loader
from gpulab.targets import target_for

SOURCE = Path(gpulab.__file__).parent
EMPTY = inspect.Parameter.empty


# Python

EXPORTS = {"Control", "ExpectationFailed", "Group", "InputError", "Lab", "LabError", "scenario"}


class Released:
    """The signatures. `Lab` has none here: gpulab makes it, and a scenario is handed it."""

    def scenario(
        *, needs=(), control=None, values=None, shape=None, gpus=None, scales=False, fills=False
    ): ...
    def Control(description, replace=ANY, fails_at=1, values=ANY, shape=None, settle=2.0): ...
    def Group(name, roots): ...
    def ExpectationFailed(message, *, settled=False): ...
    def InputError(message, path=None, line=None): ...


class ReleasedLab:
    def ask(self, question): ...
    def step(self, title, needs=None): ...
    def plot(self): ...
    def apply(self, path): ...
    def submit(self, path, copies=None): ...
    def expect(
        self,
        group,
        *,
        running=None,
        pending=None,
        because=None,
        finished=None,
        pods=None,
        ready=None,
        within=None,
        evicted=None,
        evicted_because=None,
        timeout=None,
        hold=1.0,
    ): ...
    def check(self, description, predicate, *, timeout=None, hold=1.0): ...
    def objects(self, api_version, kind): ...
    def pods(self, group): ...
    def finish(self, group, n=None): ...
    def delete(self, group): ...
    def nodes(self, where=None, *, count=None, labels=None, resources=None, conditions=None): ...


def public_functions(owner):
    return [name for name, _ in inspect.getmembers(owner, inspect.isfunction) if name[0] != "_"]


def assert_accepts_the_same_calls(today, released):
    now, then = (inspect.signature(function).parameters for function in (today, released))
    for position, old in enumerate(then.values()):
        assert old.name in now
        new = now[old.name]
        assert new.kind in (old.kind, new.POSITIONAL_OR_KEYWORD), old.name
        if old.kind is old.POSITIONAL_OR_KEYWORD:
            assert list(now).index(old.name) == position, old.name
        if old.default is not EMPTY:
            assert new.default is not EMPTY and old.default == new.default, old.name
    required = [name for name in now if name not in then and now[name].default is EMPTY]
    assert required == []


def test_the_exports():
    assert set(gpulab.__all__) >= EXPORTS
    assert all(hasattr(gpulab, name) for name in EXPORTS)


@pytest.mark.parametrize("name", public_functions(Released))
def test_the_signature_of_an_export(name):
    assert_accepts_the_same_calls(getattr(gpulab, name), getattr(Released, name))


@pytest.mark.parametrize("name", public_functions(ReleasedLab))
def test_the_signature_of_a_lab_method(name):
    assert_accepts_the_same_calls(getattr(gpulab.Lab, name), getattr(ReleasedLab, name))


@pytest.mark.parametrize(
    "changed",
    [
        lambda a, *, c=2: None,
        lambda b, a=0, *, c=2: None,
        lambda a, *, b=1, c=2: None,
        lambda a, b=9, *, c=2: None,
        lambda a, b, *, c=2: None,
        lambda a, b=1, *, c=2, d: None,
    ],
)
def test_a_signature_may_grow_and_not_otherwise_change(changed):
    def released(a, b=1, *, c=2): ...

    assert_accepts_the_same_calls(lambda a, b=1, new=0, *, c=2, newer=0: None, released)
    with pytest.raises(AssertionError):
        assert_accepts_the_same_calls(changed, released)


def test_scenario_is_the_decorator_after_its_subpackage_is_imported():
    for module in pkgutil.iter_modules([str(SOURCE / "scenario")]):
        import_module(f"gpulab.scenario.{module.name}")
    from gpulab import scenario

    assert inspect.isfunction(scenario)
    assert callable(scenario(needs=["kueue"])(lambda lab: None))


def test_the_attributes_of_a_lab(tmp_path):
    run = MagicMock(divisor=4)
    run.journal.namespace, run.kube.kubeconfig = "fresh", tmp_path / "kubeconfig"
    lab = gpulab.Lab(run, MagicMock(), tmp_path)
    assert (lab.namespace, lab.kubeconfig, lab.divisor) == ("fresh", tmp_path / "kubeconfig", 4)


def test_the_fields_of_a_control():
    fields = dataclasses.asdict(gpulab.Control("no quota"))
    released = {"description": "no quota", "replace": {}, "fails_at": 1}
    released |= {"values": {}, "shape": None, "settle": 2.0}
    assert released.items() <= fields.items()


def test_groups_have_a_name_and_roots_and_add_up():
    both = gpulab.Group("low", ("a",)) + gpulab.Group("high", ("b",))
    assert (both.name, both.roots) == ("low + high", ("a", "b"))


def test_the_causes():
    released = {"quota", "capacity", "topology", "held", "not-ready", "fractions", "unexplained"}
    assert released <= set(Cause)


def test_the_exceptions():
    errors = gpulab.ExpectationFailed, gpulab.InputError, gpulab.LabError
    assert [error("why").exit_code for error in errors] == [1, 2, 3]
    assert [issubclass(error, AssertionError) for error in errors] == [True, False, False]
    for error in errors:
        assert {"GpulabError", "Exception"} <= {base.__name__ for base in error.__mro__}
    assert gpulab.ExpectationFailed("why", settled=True).settled is True
    located = gpulab.InputError("why", Path("job.yaml"), 3)
    assert (str(located), located.path) == ("job.yaml:3: why", Path("job.yaml"))


# Commands

# `--flag`, `--option=`, `--option=DEFAULT`, `--required=!` and `--repeatable=...`.
# `ARGUMENT`, `[OPTIONAL]`, and either with `...` if it takes several.
LAB = "--inventory= -i= --name= --shape= --pin=... --values=... --yes -y"
AUDIT = f"--scheduler=! --json= --html= {LAB}"
COMMANDS = {
    "": "--version --install-completion --show-completion",
    "list": "[FOLDER] --json",
    "run": "[SCENARIO...] --all --control --keep --step --repeat=1 --json= --junit= --html= " + LAB,
    "new": "NAME --from=kueue-preemption",
    "compare": f"SCENARIO... --versions=! --json= --html= {LAB}",
    "up": f"[COMPONENT...] --dry --prefetch {LAB}",
    "status": f"--json --watch -w {LAB}",
    "kubeconfig": LAB,
    "clean": f"[SCENARIO] {LAB}",
    "down": LAB,
    "doctor": LAB,
    "audit quota": f"--queues= --tenant=... --allow-outage {AUDIT}",
    "audit fairness": f"--queues= --tenant=... --runs=3 {AUDIT}",
    "audit exit-cost": f"PATH... {AUDIT}",
    "fractions migrate": "PATH... --write --check --form=guide",
    "fractions check": f"--json= {LAB}",
}


def option_suffix(option):
    if option.is_flag:
        return ""
    if option.required:
        return "=!"
    if option.multiple:
        return "=..."
    return "=" if option.default is None else f"={option.default}"


@pytest.mark.parametrize("name", COMMANDS)
def test_the_options_and_arguments_of_a_command(name):
    command, words = typer.main.get_command(app), COMMANDS[name].split()
    for part in name.split():
        command = command.commands[part]
    options = [param for param in command.params if param.param_type_name == "option"]
    offered = {flag + option_suffix(option) for option in options for flag in option.opts}
    released = {word for word in words if word.startswith("-")}
    assert released <= offered
    assert [word for word in offered - released if word.endswith("!")] == []

    arguments = [param for param in command.params if param.param_type_name == "argument"]
    found = [(argument.required, argument.nargs == -1) for argument in arguments]
    wanted = [(word[0] != "[", "..." in word) for word in words if word not in released]
    assert found[: len(wanted)] == wanted
    assert not any(required for required, _ in found[len(wanted) :])


def test_the_schedulers_that_can_be_audited():
    assert all(schedulers()[name].can_audit for name in ("kueue", "kai", "volcano"))


# So that no lab starts, each run is skipped, and the reason says what it asked for.
USER_CONFTEST = """
from gpulab.support.errors import NotApplicable
from gpulab.runner.session import Session

def plan(self, name, folder, needs, more=None):
    spec = self.spec
    lab = spec.name, spec.shape.gpus, spec.pin("kueue"), spec.pin("kai"), list(spec.choices.values)
    asked = needs.components, needs.values, needs.shape, needs.gpus, needs.scales, needs.fills
    raise NotApplicable(f"{name}: {lab} {asked}")

Session.plan = plan
"""
USER_TESTS = """
import pytest

@pytest.mark.gpulab(needs=["kai"], values={"kai": {}}, shape="a", gpus=8, scales=True, fills=True)
def test_by_name(lab): ...

@pytest.mark.gpulab(["kai"], {"kai": {}}, "a", 8, True, True)
def test_by_position(lab): ...
"""


def test_the_pytest_plugin(write):
    folder = write("user/test_user.py", USER_TESTS).parent
    write("user/conftest.py", USER_CONFTEST)
    write("user/values.yaml", "key: value")
    write("cache/tools", "")  # a run that wrongly goes on stops at this file
    shutil.copytree(loader.LIBRARY / "kueue-preemption", folder / "mine")
    options = ["inventory=local", "name=mine", "shape=small", "yes", "pin=kueue=0.1.2"]
    options += ["pin=kai=0.3.4", "values=kueue=values.yaml", "values=kai=values.yaml"]
    command = [sys.executable, "-m", "pytest", "--strict-markers", "-v", "-rs"]
    command += [f"--gpulab-{option}" for option in options]
    done = subprocess.run(command, cwd=folder, capture_output=True, text=True)
    assert done.returncode == 0, done.stdout + done.stderr
    lab = ("mine", 32, "v0.1.2", "v0.3.4", ["kueue", "kai"])
    asked = (("kai",), {"kai": {}}, "a", 8, True, True)
    assert f"test_by_name: {lab} {asked}" in done.stdout
    assert f"test_by_position: {lab} {asked}" in done.stdout
    assert "scenario.py::scenario" in done.stdout
    assert "scenario.py::control" in done.stdout


# Inventories

COMMON = {
    "lab": "mine",
    "components": ["kueue"],
    "shape": "small",
    "pins": {"kueue": "v0.18.3"},
    "values": {"kueue": "values.yaml"},
}
MIRRORS = {"image_mirror": "https://mirror.example.com", "chart_source": "charts"}
GPU_STACK = {"driver": "host", "stack": "older"}
SETTINGS = {
    "local": {},
    "kind": {"node_image": "node:1", "kind_patches": {"networking": {}}, **MIRRORS},
    "gpu_nodes": {
        "reboot": True,
        "download_mirror": "https://mirror.example.com",
        "kubeadm_patches": {"KubeletConfiguration": {"maxPods": 50}},
        **MIRRORS,
        **GPU_STACK,
    },
    "existing": {
        "kubeconfig": "kubeconfig",
        "context": "staging",
        "levels": {"block": "example.com/block", "rack": "example.com/rack", "node": "host"},
        "kai": {"scheduler_name": "runai-scheduler", "queue_label": "runai/queue"},
        "chart_source": "charts",
        **GPU_STACK,
    },
}
HOST = {"block": "b", "rack": "r", "node_name": "one", "address": "192.0.2.1", "ssh_user": "me"}
KUBECONFIG = """
contexts: [{name: staging, context: {cluster: staging, user: me}}]
clusters: [{name: staging, cluster: {server: "https://staging.example.com"}}]
users: [{name: me, user: {token: none}}]
"""


@pytest.mark.parametrize("target", SETTINGS)
def test_the_keys_of_an_inventory(write, target):
    """Reading an inventory and checking its settings connects to nothing."""
    write("values.yaml", "enablePrometheus: true")
    write("kubeconfig", KUBECONFIG)
    text = f"lab = [('@local', { ({'target': target} | COMMON | SETTINGS[target])!r})]\n"
    if target == "gpu_nodes":
        text += f"nodes = [('gpu-1.example.com', {HOST!r})]\n"
    spec = target_for(describe(LabOptions(inventory=str(write("mine.py", text))))).spec
    assert (spec.target, spec.name, spec.components) == (target, "mine", ("kueue",))
    assert (spec.shape.gpus, spec.pin("kueue")) == (32, "v0.18.3")
    assert spec.choices.values == {"kueue": ({"enablePrometheus": True},)}
    assert SETTINGS[target].items() <= dict(spec.settings).items()


# JSON


def made(kind, **given):
    """A dataclass with None in each required field that is not given."""
    required = (
        field.name
        for field in dataclasses.fields(kind)
        if field.default is field.default_factory is dataclasses.MISSING
    )
    return kind(**dict.fromkeys(required) | given)


def assert_keys(found, released):
    assert set(released.split()) - set(found) == set()


def document(text):
    body = json.loads(text)
    assert body["schema"] == 1
    return body


def run_report():
    result = made(Result, scenario="one", status=Status.PASSED, steps=(made(StepResult),))
    return made(Report, results=[result])


def assert_result_keys(result):
    assert_keys(result, "scenario status seconds message exit_code control steps round")
    assert_keys(result["steps"][0], "number title status")


def test_the_json_of_run():
    body = document(as_json.report(run_report()))
    assert_keys(body, "inventory versions results tallies")
    assert_result_keys(body["results"][0])
    assert_keys(body["tallies"][0], "scenario runs passed")
    assert {"passed", "failed", "error", "skipped"} <= set(Status)


def test_the_json_of_list():
    (row,) = json.loads(as_json.scenarios([loader.load(loader.LIBRARY / "kueue-preemption")]))
    assert_keys(row, "name summary needs control")


def test_the_json_of_status():
    rows = {"nodes": NodeRow, "queues": Queue, "workloads": WorkloadRow}
    overview = made(
        Overview,
        spec=describe(LabOptions()),
        kubernetes="v1.34.3",
        components=[made(ComponentStatus, name="kueue", version="v0.19.2", problem="it is down")],
        picture=made(Picture, **{key: (made(kind),) for key, kind in rows.items()}),
    )
    body = document(as_json.overview(overview))
    assert_keys(body, "lab inventory kubeconfig")
    assert body["versions"] == {"kubernetes": "1.34.3", "kueue": "v0.19.2"}
    assert body["problems"] == {"kueue": "it is down"}
    assert_keys(body["nodes"][0], "name block rack gpus holders closed")
    assert_keys(body["queues"][0], "scheduler name quota used")
    assert_keys(
        body["workloads"][0],
        "name namespace kind queue state pods size gpus because message inferred note",
    )


def findings_json(findings):
    body = document(audits.audit_json(made(Audit, findings=list(findings))))
    assert_keys(body, "audit scheduler versions summary")
    return {finding["check"]: finding for finding in body["findings"]}


def test_the_json_of_an_audit():
    finding = findings_json([made(Finding, check="control")])["control"]
    assert_keys(finding, "check rule evidence verdict subject bad data")


def test_the_data_of_the_fairness_audit():
    share = made(Share, **{field.name: 1 for field in dataclasses.fields(Share)})
    found = findings_json(fairness.judge([{"a": share}] * 2, {"a": 100}))
    assert_keys(found, "share start-order completion-order reproducible")
    assert_keys(found["share"]["data"], "weight shares runs")
    run = found["share"]["data"]["runs"][0]
    assert_keys(run, "first_start start_spread last_completion gpu_seconds evictions")
    assert_keys(found["start-order"]["data"], "orders")


def test_the_data_of_the_exit_cost_audit(write):
    pod = read_document(write("pod.yaml", "apiVersion: v1\nkind: Pod\nmetadata: {name: one}"))
    untried = findings.not_tried(pod, "it is too large")
    found = findings_json([untried, findings.total([untried], [pod])])
    assert_keys(found["not-tried"]["data"], "file line object")
    assert_keys(
        found["total"]["data"],
        "files objects hard_failures silent_losses coupled_surfaces not_tried ran_without_loss "
        "verdicts",
    )


def test_the_json_of_compare():
    reports = {"v1.0.0": run_report(), "v2.0.0": run_report()}
    body = document(audits.comparison_json(made(Comparison, component="kueue", reports=reports)))
    assert (body["component"], body["versions"]) == ("kueue", ["v1.0.0", "v2.0.0"])
    assert_keys(body["rows"][0], "scenario differs results")
    assert_result_keys(body["rows"][0]["results"]["v1.0.0"])


def test_the_json_of_fractions_check():
    (row,) = document(as_json.checks([Check("driver", "580", "upgrade it", "node-1")]))["checks"]
    released = {"subject": "driver", "found": "580", "mend": "upgrade it", "where": "node-1"}
    assert released.items() <= row.items()


# Rules for the source


@pytest.mark.parametrize("name", public_functions(gpulab.Lab))
def test_a_lab_method_documents_each_argument_and_has_an_example(name):
    method = getattr(gpulab.Lab, name)
    text = inspect.getdoc(method)
    entries = re.findall(r"(?m)^\+ ([\w, ]+): \S", text)
    documented = {argument for entry in entries for argument in entry.split(", ")}
    assert documented == set(inspect.signature(method).parameters) - {"self"}
    assert re.search(rf"(?m)^>>> .*lab\.{name}\(", text)


def modules():
    return {path.relative_to(SOURCE).as_posix(): path.read_text() for path in SOURCE.rglob("*.py")}


def test_only_components_and_fractions_name_a_scheduler():
    pattern = re.compile(rf"(?<![a-z])({'|'.join(schedulers())})(?![a-z])")
    named = {
        path: found
        for path, text in modules().items()
        if not path.startswith(("components/", "fractions/"))
        and (found := set(pattern.findall(text.lower())))
    }
    # The scenario that `new` copies by default, and a choice of `fractions migrate --form`.
    assert named == {"scenario/loader.py": {"kueue"}, "cli/fractions.py": {"kai"}}
