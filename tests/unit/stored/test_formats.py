"""A lab outlives an upgrade of gpulab. Never edit a sample: a new format gets a new one."""

import json
from pathlib import Path

import pytest

from gpulab.fractions.record import Record
from gpulab.hardware.shape import Shape
from gpulab.kube.objects import CRON_JOB, JOB, NAMESPACE, Ref
from gpulab.provision.checks import Check
from gpulab.runner.journal import journals
from gpulab.spec.lab import Choices, LabSpec
from gpulab.spec.state import LabState, read_lab_state, write_lab_state
from gpulab.support.errors import InputError

STATE = Path(__file__).with_name("lab-v1.json").read_text()
JOURNAL = Path(__file__).with_name("journal-v1.json").read_text()
RUN = "kueue-partial-admission-a5d5"
STATE_PATH, JOURNAL_PATH = "home/labs/local/lab.json", f"home/labs/local/runs/{RUN}.json"
SMALL = Shape("small", 2, 1, 2, 8)
LAB = LabSpec("local", "local", "local", ("kueue",), SMALL)
CHOICES = Choices(SMALL, {"kueue": "v0.18.3"}, {"kueue": ({"enablePrometheus": True},)})

each_format = pytest.mark.parametrize(
    ("path", "sample", "read"),
    [
        pytest.param(STATE_PATH, STATE, lambda: read_lab_state("local"), id="state"),
        pytest.param(JOURNAL_PATH, JOURNAL, lambda: journals(LAB), id="journal"),
    ],
)


def test_a_version_1_lab_state_opens_whole(write):
    write(STATE_PATH, STATE)
    state = read_lab_state("local")
    assert state == LabState("local", "local", CHOICES)
    assert state.choices.shape.name == "small"


def test_a_version_1_journal_opens_whole(write):
    write(JOURNAL_PATH, JOURNAL)
    [journal] = journals(LAB)
    assert (journal.scenario, journal.namespace) == ("kueue-partial-admission", RUN)
    assert (journal.components, journal.kept) == (["kueue"], True)
    assert journal.objects == [Ref(NAMESPACE, RUN), Ref(JOB, "sweep", RUN)]
    assert journal.node_edits == json.loads(JOURNAL)["node_edits"]


def test_a_version_1_upgrade_record_opens_whole(write):
    sample = Path(__file__).with_name("upgrade-v1.json").read_text()
    path = write("upgrade/upgrade.json", sample)
    record = Record.read(path.parent)
    assert record.workloads[0].ref == Ref(JOB, "tune", "team") and not record.is_finished
    record.write(path.parent)
    assert json.loads(path.read_text()) == json.loads(sample) | {"jobs": [], "probes": []}


def test_an_upgrade_record_keeps_its_jobs_and_probes(tmp_path):
    jobs = [(Ref(JOB, "nightly-1", "team"), Ref(CRON_JOB, "nightly", "team"))]
    probes = [Check("a small fraction", "it is cordoned", "verify again", "Node a", checked=False)]
    record = Record("stack-first", "a cluster", jobs=jobs, probes=probes)
    record.write(tmp_path)
    assert Record.read(tmp_path) == record


@pytest.mark.parametrize("value", ["on", "1.10", "\N{ROCKET}", 1e-05, None])
def test_a_lab_state_is_private_and_reads_back_as_written(home, value):
    state = LabState("local", "local", Choices(values={"kueue": ({"key": value},)}))
    write_lab_state("local", state)
    assert read_lab_state("local") == state
    assert (home / "labs" / "local" / "lab.json").stat().st_mode & 0o077 == 0


def test_a_journal_reads_back_as_saved(write):
    write(JOURNAL_PATH, JOURNAL)
    [journal] = journals(LAB)
    journal.add([Ref(JOB, "sweep", RUN), Ref(JOB, "other", RUN)])
    assert len(journal.objects) == 3
    assert journals(LAB) == [journal]


@each_format
def test_a_newer_version_asks_for_an_upgrade(write, path, sample, read):
    file = write(path, sample.replace('"version": 1', '"version": 99, "novelty": 1'))
    with pytest.raises(InputError, match="upgrade") as raised:
        read()
    assert raised.value.path == file


@each_format
@pytest.mark.parametrize("content", ["", '{"version": 1}', '{"version": 1, "sc', "\x00" * 8])
def test_a_damaged_file_is_named_with_its_fix(write, path, sample, read, content):
    file = write(path, content)
    with pytest.raises(InputError, match=r"is damaged; .*`gpulab (up|down)`") as raised:
        read()
    assert raised.value.path == file
