import json

import pytest

from gpulab.scenario.loader import LIBRARY

NAMES = sorted(file.parent.name for file in LIBRARY.glob("*/scenario.py"))
SUMMARY = "An urgent job evicts a running one to fit within quota."


def test_list_gives_a_plain_line_for_each_scenario(gpulab, home):
    done = gpulab("list")
    rows = dict(line.split(maxsplit=1) for line in done.stdout.splitlines())
    assert (done.returncode, list(rows)) == (0, NAMES)
    assert rows["kueue-preemption"] == SUMMARY
    assert not home.exists()


def test_list_as_json_has_the_keys_of_the_contract(gpulab):
    rows = {row["name"]: row for row in json.loads(gpulab("list", "--json").stdout)}
    assert list(rows) == NAMES
    assert rows["kueue-preemption"]["summary"] == SUMMARY
    assert rows["kueue-preemption"]["needs"] == ["kueue"]


@pytest.mark.parametrize("command", ["status", "kubeconfig"])
def test_a_reader_says_how_to_start_the_lab_and_writes_nothing(gpulab, home, command):
    done = gpulab(command)
    assert (done.returncode, done.stdout) == (3, "")
    assert "lab 'local' is not up" in done.stderr
    assert "`gpulab up`" in done.stderr
    assert not home.exists()


@pytest.mark.parametrize(
    ("command", "words"), [("down", "There is no lab 'local'.\n"), ("clean", "Nothing to clean.\n")]
)
def test_removing_nothing_succeeds(gpulab, home, command, words):
    done = gpulab(command)
    assert (done.returncode, done.stdout) == (0, words)
    assert list(home.glob("labs/*")) == []


def test_down_removes_a_lab_whose_record_is_damaged(gpulab, write):
    record = write("home/labs/local/lab.json", '{"version": 1, "inven')
    done = gpulab("down")
    assert done.returncode == 0, done.stderr
    assert not record.parent.exists()
