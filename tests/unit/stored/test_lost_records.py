"""A lab whose `lab.json` or inventory is lost is never taken for another kind of lab."""

import json
import shutil
from pathlib import Path

import pytest

from gpulab.labs import lifecycle
from gpulab.labs.options import LabOptions, describe, fresh_request
from gpulab.runner.session import open_session
from gpulab.scenario import loader
from gpulab.spec.state import LabState, read_lab_state, write_lab_state
from gpulab.suite import sequential
from gpulab.support.errors import InputError
from gpulab.targets import target_for

RECORDS = {
    "hosts.json": ("hosts-v1.json", "gpu_nodes"),
    "cluster.json": ("cluster-v1.json", "existing"),
    "kind.json": ("kind-v1.json", "kind"),
    "runs/a-1.json": ("journal-v1.json", "existing"),
}
CUT_SHORT = '{"version": 1, "inven'
#: What an earlier release's `up` wrote over a damaged file.
OVERWRITTEN = json.dumps({"version": 1, "inventory": "local", "target": "local"})


def down(options):
    return lifecycle.down(fresh_request(options).spec, lambda _: True)


def up(options):
    lifecycle.up(fresh_request(options), (), print)


def run(options):
    with open_session(describe(options), print):
        pass


@pytest.fixture(autouse=True)
def no_tools(write):
    """A command that wrongly goes on to start a lab trips over this file."""
    write("cache/tools", "")


def contents(folder):
    return {file: file.read_bytes() for file in folder.rglob("*") if file.is_file()}


@pytest.mark.parametrize("command", [down, up, run])
@pytest.mark.parametrize("inventory", [None, "local"])
@pytest.mark.parametrize("name", ["local", "gpus"])
@pytest.mark.parametrize(
    ("record", "state"),
    [(record, state) for record in RECORDS for state in (None, CUT_SHORT)]
    + [("hosts.json", OVERWRITTEN)],
)
def test_the_records_of_another_target_are_kept(write, record, state, name, inventory, command):
    file = write(f"home/labs/{name}/{record}", "")
    shutil.copy(Path(__file__).with_name(RECORDS[record][0]), file)
    options = LabOptions(inventory, name)
    folder = describe(LabOptions("local", name)).folder
    if state:
        (folder / "lab.json").write_text(state)
    before = contents(folder)
    with pytest.raises(InputError, match=r"lab\.json.*`gpulab up") as raised:
        command(options)
    if state != CUT_SHORT:
        assert f"runs on {RECORDS[record][1]}, according to {file}" in str(raised.value)
    assert contents(folder) == before


@pytest.mark.parametrize("state", [CUT_SHORT, OVERWRITTEN])
def test_its_own_inventory_reaches_such_a_lab(write, state):
    write("home/labs/class/kind.json", "")
    write("home/labs/class/lab.json", state)
    assert target_for(fresh_request(LabOptions("kind", "class")).spec).kind.name == "gpulab-class"


def test_a_damaged_lab_with_no_other_record_goes_once_its_inventory_is_given(write):
    record = write("home/labs/class/lab.json", CUT_SHORT)
    with pytest.raises(InputError, match="--name class -i INVENTORY"):
        down(LabOptions(name="class"))
    assert down(LabOptions("local", "class"))
    assert not record.parent.exists()


@pytest.mark.parametrize("target", ["local", "kind", "gpu_nodes"])
@pytest.mark.parametrize("file", ["moved.py", "moved"])
def test_up_does_not_take_the_built_in_inventory_for_one_that_is_gone(tmp_path, target, file):
    write_lab_state("class", state := LabState(str(tmp_path / file), target))
    with pytest.raises(InputError, match="which is gone; put it back") as raised:
        up(LabOptions(name="class"))
    assert raised.value.path == tmp_path / file
    assert read_lab_state("class") == state


def test_nor_does_run_but_down_removes_that_lab(tmp_path):
    write_lab_state("class", LabState(str(tmp_path / "moved.py"), "local"))
    spec = describe(LabOptions(name="class"))
    report = sequential.run(spec, [loader.load(loader.LIBRARY / "kueue-preemption")], print)
    assert report.exit_code == 2
    assert "which is gone" in report.results[0].message
    assert down(LabOptions(name="class"))
    assert not spec.folder.exists()
