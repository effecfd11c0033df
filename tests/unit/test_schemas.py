"""The published JSON Schemas, and the reports and shapes that need no lab."""

import json
import runpy
import shutil
import subprocess
import sys

import pytest
import yaml
from jsonschema import Draft202012Validator, ValidationError

from driver import REPOSITORY
from gpulab.audit.compare import Comparison
from gpulab.fractions.record import Record
from gpulab.fractions.upgrade.runbook import PlannedStep, UpgradeOutcome
from gpulab.hardware.shape import load_shape
from gpulab.provision.checks import Check
from gpulab.report import as_json, audits, fraction_upgrade
from gpulab.runner.results import Report, Result, Status, StepResult, StepStatus
from gpulab.support.errors import InputError
from published_schemas import FOLDER, checked, validator

STORED = REPOSITORY / "tests/unit/stored"
FAILED = Result("one", Status.FAILED, 1.5, steps=(StepResult(1, "A step", StepStatus.FAILED),))
RUN = Report("local", {"kubernetes": "1.34.3"}, [FAILED])


def gpulab(*arguments):
    command = [sys.executable, "-m", "gpulab", *arguments]
    return subprocess.run(command, stdout=subprocess.PIPE, text=True).stdout


def test_the_files_are_those_that_the_models_give():
    generated = runpy.run_path(str(REPOSITORY / "scripts/schemas.py"))["files"]()
    published = {file.name: file.read_text() for file in FOLDER.glob("*.json")}
    stale = {name for name, _ in generated.items() ^ published.items()}
    assert not stale, "run .venv/bin/python scripts/schemas.py"


@pytest.mark.parametrize("name", sorted(file.stem for file in FOLDER.glob("*.json")))
def test_each_is_valid_and_documented_and_only_a_shape_refuses_other_keys(name):
    schema = validator(name).schema
    Draft202012Validator.check_schema(schema)
    assert ('"additionalProperties": false' in json.dumps(schema)) == (name == "shape")
    assert f"(../schemas/{name}.json)" in (REPOSITORY / "docs/reference.md").read_text()


def test_a_report_may_gain_keys_but_not_lose_or_change_one():
    report = checked("run", as_json.report(RUN))
    report["later"] = report["results"][0]["later"] = True
    assert validator("run").is_valid(report)
    with pytest.raises(ValidationError, match="'later' was unexpected"):
        checked("run", json.dumps(report))
    for change in ({"schema": 2}, {"results": [{}]}, {"versions": []}):
        assert not validator("run").is_valid(report | change)


def test_list():
    assert checked("list", gpulab("list", "--json"))


def test_fractions_list_and_migrate(tmp_path):
    manifests, report = REPOSITORY / "scenarios/fractions-upgrade/manifests", tmp_path / "r.json"
    assert checked("fractions-list", gpulab("fractions", "list", manifests, "--json"))["fractions"]
    gpulab("fractions", "migrate", manifests, "--json", report)
    assert checked("fractions-migrate", report.read_text())["findings"]


def test_fractions_upgrade(tmp_path):
    shutil.copy(STORED / "upgrade-v1.json", tmp_path / "upgrade.json")
    checks = [
        Check("driver", "580", "upgrade it", "node-1"),
        Check("limit", "?", "-", checked=False),
    ]
    outcome = UpgradeOutcome(tmp_path, Record.read(tmp_path), ["it stopped"], checks)
    assert checked("fractions-upgrade", fraction_upgrade.outcome_json(outcome))["workloads"]
    steps = [PlannedStep(1, "stop", "Stop them", False, ["a line"])]
    assert checked("fractions-runbook", fraction_upgrade.runbook_json("stack-first", steps))[
        "steps"
    ]


def test_compare():
    comparison = Comparison("kueue", {"v1": RUN, "v2": RUN})
    assert checked("compare", audits.comparison_json(comparison))["rows"]


SHAPES = [*(REPOSITORY / "cluster/shapes").glob("*.yaml"), *STORED.glob("shape-v*.yaml")]


@pytest.mark.parametrize("path", sorted(SHAPES), ids=lambda path: path.name)
def test_the_shapes_of_both_versions(path):
    validator("shape").validate(yaml.safe_load(path.read_text()))


@pytest.mark.parametrize(
    "text",
    [
        "{blocks: 1, racks_per_block: 1, nodes_per_rack: 1}",
        "{blocks: 0, racks_per_block: 1, nodes_per_rack: 1, gpus_per_node: 8}",
        "{version: 1, pools: [{name: a, nodes: 1}]}",
        "{version: 2, pools: []}",
        "{version: 2, pools: [{name: a, nodes: 5001}]}",
        "{version: 2, pools: [{name: a, nodes: 1, gpu: 8}]}",
        "{version: 2, pools: [{name: a, nodes: 1, taints: [{key: a, effect: Never}]}]}",
    ],
)
def test_a_shape_that_both_refuse(write, text):
    assert not validator("shape").is_valid(yaml.safe_load(text))
    with pytest.raises(InputError):
        load_shape(str(write("shape.yaml", text)))
