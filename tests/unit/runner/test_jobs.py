"""The parts of `run --jobs` that need no lab."""

import subprocess
import sys

import pytest

from gpulab.runner.needs import Needs
from gpulab.runner.results import Note
from gpulab.suite.parallel import InstallNeeds, Sequencer, next_task

KUEUE, KAI, VOLCANO = {"kueue"}, {"kai"}, {"volcano"}


@pytest.mark.parametrize(
    ("waiting", "own", "others", "taken"),
    [
        ([KAI, KAI, KUEUE], set(), [set()], 0),
        ([KAI, KAI, KUEUE], set(), [KAI], 2),
        ([KUEUE, KUEUE | {"lws"}, KAI], KAI, [KUEUE], 2),
        ([KAI | {"lws"}, KAI], set(), [KAI | {"lws"}], 1),
        ([KAI, KUEUE, KUEUE], set(), [KAI | KUEUE], 1),
        ([KAI, VOLCANO], KAI | VOLCANO, [KAI], 1),
    ],
)
def test_a_free_lab_installs_little_that_another_has(waiting, own, others, taken):
    demands = (InstallNeeds.of(Needs(list(components))) for components in waiting)
    assert next_task(dict(enumerate(demands)), own, others) == taken


def test_scenarios_with_values_of_their_own_come_last():
    waiting = [Needs(["kueue"], {"kueue": "values.yaml"}), Needs(["kueue"])]
    assert next_task(dict(enumerate(map(InstallNeeds.of, waiting))), KUEUE, [KAI]) == 1


def test_events_come_out_in_the_order_given_and_as_early_as_they_can():
    said = []
    sequencer = Sequencer(lambda note: said.append(note.text))
    sequencer.add(1, Note("b"))
    sequencer.finish(1)
    sequencer.add(2, Note("c"))
    sequencer.add(4, Note("e"))
    sequencer.add(0, Note("a"))
    assert said == ["a"]
    sequencer.finish(0)
    assert said == ["a", "b", "c"]
    sequencer.flush()
    assert said == ["a", "b", "c", "e"]


@pytest.mark.parametrize(
    ("options", "code", "message"),
    [
        ("--jobs 0", 2, "--jobs"),
        ("--jobs 2 --step", 2, "--step works on one lab"),
        ("--jobs 2 --keep", 2, "--keep works on one lab"),
        ("--jobs 2 -i existing", 2, "which existing cannot make"),
        ("--jobs 2 -i hosts.py", 2, "which gpu_nodes cannot make"),
        ("--jobs 9999 --repeat 9999", 3, "lower --jobs"),
    ],
)
def test_where_it_makes_no_sense_it_is_refused(write, tmp_path, home, options, code, message):
    write("hosts.py", 'lab = [("@local", {"target": "gpu_nodes"})]')
    command = [sys.executable, "-m", "gpulab", "run", "kueue-preemption", *options.split()]
    done = subprocess.run(command, cwd=tmp_path, capture_output=True, text=True, timeout=60)
    assert done.returncode == code and message in done.stderr, done.stderr
    assert not list(home.glob("labs/*/"))
