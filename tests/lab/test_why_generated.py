"""`gpulab why` on generated clusters, against what the real schedulers then start."""

import json

import pytest

from predicts.answers import HELD, NEVER, TURN, Answer, CommandRun, Fate, Tally, rows_about
from predicts.clusters import SCHEDULERS, Gang
from predicts.seeds import Seed
from predicts.why_trial import mixed_lab, trial

GANG = Gang("wait-01", "red", 2, 4, "middle")
SEEDS = {"kueue": 1, "kai": 1, "volcano": 1, "kube-scheduler": 1}


def row(outlook, name=GANG.name, **fields):
    return {"namespace": GANG.namespace, "name": name, "outlook": outlook, **fields}


@pytest.mark.thorough
@pytest.mark.parametrize("scheduler", SCHEDULERS)
def test_answers_are_borne_out_and_commands_work(scheduler, tmp_path):
    with mixed_lab(tmp_path, scheduler) as lab:
        tally = trial(lab, SEEDS[scheduler])
    assert {TURN, NEVER} <= {answer.outlook for answer in tally.answers}
    assert not tally.details(), "\n".join(tally.details())


@pytest.mark.parametrize(
    ("said", "fate", "faults"),
    [
        (row(TURN), Fate.STARTED, []),
        (row(TURN), Fate.STARTED_ALONE, []),
        (row(TURN), Fate.STUCK, ["false turn"]),
        (row(NEVER), Fate.STUCK, []),
        (row(NEVER), Fate.STARTED, ["false never"]),
        (row(NEVER), Fate.STARTED_ALONE, ["false never"]),
        (row(NEVER, reason="behind-head"), Fate.STARTED_ALONE, []),
        (row(NEVER, reason="behind-head"), Fate.STARTED, ["false never"]),
        (row(HELD), Fate.STUCK, []),
        (row(HELD), Fate.STARTED, ["false held"]),
        (row("unknown"), Fate.STARTED, []),
        (row(TURN, holders=["teams/fill-01", "teams/wait-010"]), Fate.STARTED, []),
        (row(TURN, holders=["teams/wait-01"]), Fate.STARTED, ["its own holder"]),
        (row(TURN, holders=["teams/wait-01-1"]), Fate.STARTED, ["its own holder"]),
    ],
)
def test_an_answer_is_judged_by_what_happened(said, fate, faults):
    answer = Answer(GANG, (said,), fate)
    assert answer.faults == faults
    assert bool(Tally((answer,)).details()) == bool(faults)


def test_each_pod_of_a_workload_is_judged():
    rows = [row(TURN, "wait-01-0"), row(NEVER, "wait-01-1"), row(TURN, "wait-02")]
    assert rows_about(GANG, rows) == tuple(rows[:2])
    assert Answer(GANG, rows_about(GANG, rows), Fate.STARTED).faults == ["false never"]


def test_a_run_passes_only_with_true_answers_few_unknown_and_working_commands():
    true = Tally((Answer(GANG, (row(TURN),), Fate.STARTED),) * 9)
    assert true.passes
    assert not Tally().passes
    assert not (true + Tally((Answer(GANG, (row(TURN),), Fate.STUCK),))).passes
    assert not (true + Tally(commands=(CommandRun(GANG, row(NEVER), "it did not start"),))).passes
    for rows in ((), (row("unknown"),), (row(None),)):
        doubt = Tally((Answer(GANG, rows, Fate.STUCK),))
        assert not (true + doubt).passes
        assert (true + true + doubt).passes


@pytest.mark.parametrize("scheduler", SCHEDULERS)
def test_a_seed_gives_the_same_manifests_each_time_with_no_lab(scheduler):
    def generated(number):
        return json.dumps(Seed(scheduler, number).mixed_cluster().manifests())

    first = list(map(generated, range(30)))
    assert first == list(map(generated, range(30)))
    assert len(set(first)) == len(first)
