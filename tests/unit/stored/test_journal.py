"""A journal grows by whole lines, and opens wherever a kill has cut it."""

import os
from pathlib import Path

import pytest

from gpulab.documents.stored import Damaged
from gpulab.hardware.shape import Shape
from gpulab.kube.objects import JOB, NAMESPACE, Ref
from gpulab.runner.journal import Journal, journals
from gpulab.spec.lab import LabSpec

LAB = LabSpec("local", "local", "local", ("kueue",), Shape("small", 2, 1, 2, 8))
SAMPLE = Path(__file__).with_name("journal-v2.jsonl").read_text()
RUN = "sweep-a5d5"
PATH = f"home/labs/local/runs/{RUN}.json"


def trials(*numbers):
    return [Ref(JOB, f"trial-{number}", RUN) for number in numbers]


def test_a_version_2_journal_opens_whole(write):
    path = write(PATH, SAMPLE)
    objects = [Ref(NAMESPACE, RUN), *trials(1, 2, 3)]
    assert journals(LAB) == [Journal(path, "sweep", ["kueue"], objects=objects)]


def test_adding_writes_only_what_is_new(home):
    journal = Journal.begin(LAB, "sweep")
    journal.add(trials(*range(1000)))
    before, inode = journal.path.read_text(), journal.path.stat().st_ino
    journal.add(trials(7, 1000, 1000))
    assert journal.path.read_text() == f'{before}[["batch/v1", "Job", "{RUN}", "trial-1000"]]\n'
    assert journal.path.stat().st_ino == inode
    assert journal.objects == trials(*range(1001)) and journals(LAB) == [journal]


def test_saving_between_additions_loses_nothing(home):
    journal = Journal.begin(LAB, "sweep")
    journal.add(trials(1, 2))
    journal.node_edits.append({"node": "node-1"})
    journal.objects.pop(0)
    journal.save()
    journal.add(trials(1))
    assert journal.objects == trials(2, 1) and journals(LAB) == [journal]


def test_a_line_cut_at_any_byte_is_left_out_and_the_journal_goes_on(write):
    for end in range(SAMPLE.rindex("[["), len(SAMPLE)):
        write(PATH, SAMPLE[:end])
        [journal] = journals(LAB)
        assert journal.objects[1:] == trials(1, 2)
        journal.add(trials(4))
        journal.add(trials(5))
        assert journals(LAB)[0].objects[1:] == trials(1, 2, 4, 5)


def test_a_write_that_failed_halfway_is_not_appended_to(home, monkeypatch):
    journal = Journal.begin(LAB, "sweep")

    def disk_full(handle):
        os.ftruncate(handle, os.fstat(handle).st_size - 9)
        raise OSError("no space left")

    with monkeypatch.context() as patched, pytest.raises(OSError, match="no space"):
        patched.setattr(os, "fsync", disk_full)
        journal.add(trials(1))
    journal.add(trials(2))
    assert journals(LAB)[0].objects == trials(1, 2)


@pytest.mark.parametrize("line", ['[["batch/v1", "Jo', "7", '"text"', '[["v1"]]'])
def test_a_whole_line_that_is_wrong_is_damage(write, line):
    write(PATH, f"{SAMPLE}{line}\n")
    with pytest.raises(Damaged):
        journals(LAB)
