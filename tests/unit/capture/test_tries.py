"""One verdict from several tries of a change."""

from dataclasses import replace

from gpulab.observe.workloads import State
from gpulab.plan.difference import WorkloadChange
from gpulab.plan.stand_ins import Fidelity, WorkloadName
from gpulab.plan.verdict import Prediction, Safety, combined
from gpulab.report import plan as report


def stops(name, after=State.PENDING):
    return WorkloadChange(WorkloadName("a", name, "Job.batch"), State.RUNNING, after, None, True)


def tried(*changes, **fields):
    return Prediction({}, Fidelity(3, ()), (), changes, [], {}, **{"loop": ()} | fields)


def test_tries_that_agree_mark_nothing():
    plan = combined([tried(stops("one"))] * 3)
    assert (plan.tries, plan.varies, plan.harms) == (3, False, ["stops 1 running workload"])
    assert not plan.changes[0].uncertain


def test_harm_in_any_try_makes_the_change_unsafe():
    plan = combined([tried(), tried(stops("one")), tried()])
    assert (plan.verdict, plan.harms) == (Safety.UNSAFE, ["may stop 1 running workload"])
    assert "uncertain: in 1 of 3 tries" in "\n".join(report.lines(plan))
    assert combined([tried(), tried(loop=("a/one", "a/two"))]).verdict is Safety.UNSAFE


def test_a_workload_that_always_stops_is_certain_harm_wherever_it_ends():
    again = stops("one", State.RUNNING)
    plan = combined([tried(stops("one"), stops("two")), tried(again, stops("three"))])
    assert plan.harms == ["stops 1 running workload", "may stop 2 more workloads"]
    assert [change.uncertain for change in plan.changes] == [True] * 3


def test_a_doubt_of_any_try_stays():
    assert combined([tried(), tried(gaps=["a gap"])]).verdict is Safety.CANNOT_TELL


def test_a_loop_that_one_try_found_before_the_change_may_have_stopped_workloads_in_all():
    looping = tried(earlier_loop=("a/one", "a/two"))
    plan = combined([looping, tried(stops("one"), loop=("a/one", "a/two"))])
    assert (plan.verdict, plan.harms) == (Safety.CANNOT_TELL, [])
    assert plan.changes[0].by_itself
    drained = replace(stops("one"), cause="drain")
    assert combined([looping, tried(drained)]).verdict is Safety.UNSAFE
