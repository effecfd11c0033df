"""`lab.advance`, on real controllers. Each test has its own lab, since time cannot be put back."""

import time
from datetime import datetime
from itertools import pairwise

import pytest

from driver import job, write_scenario
from gpulab.components.kueue.api import WORKLOAD
from gpulab.kube.objects import POD, Ref, condition
from gpulab.scenario.loader import LIBRARY
from gpulab.targets.local import clock, lifecycle

pytestmark = [
    pytest.mark.thorough,
    pytest.mark.skipif(bool(clock.refusal()), reason=str(clock.refusal())),
]

LESSON, DAY = LIBRARY / "kueue-time-limit" / "manifests", 86400


def changed_at(workload, type_):
    return datetime.fromisoformat(condition(workload, type_)["lastTransitionTime"]).timestamp()


def test_a_timer_that_fires_starts_the_next(other, tmp_path):
    body = f"""
        lab.apply("{LESSON}/queue.yaml")
        jobs = lab.submit("{LESSON}/job.yaml", copies=3)
        lab.advance("3h5m")
        lab.expect(jobs, running=0, evicted=3)
    """
    other("run", write_scenario(tmp_path / "turns", body, 'needs=["kueue"]'), "--keep")
    ends = sorted(changed_at(workload, "Evicted") for workload in other.kube.items(WORKLOAD))
    assert len(ends) == 3
    assert all(later - earlier >= 3600 for earlier, later in pairwise(ends))


@pytest.mark.slow
def test_a_pods_duration_ends_a_step(other, tmp_path):
    timed = job("timed", queue="training")
    timed["spec"]["template"]["metadata"] = {"annotations": {"gpulab.dev/duration": "41m"}}
    body = f"""
        lab.apply("{LESSON}/queue.yaml")
        jobs = lab.submit("timed.yaml", copies=2)
        lab.advance("85m")  # with steps of five minutes alone, they would take 90
        lab.expect(jobs, finished=2, failed=0)
    """
    other("run", write_scenario(tmp_path / "timed", body, 'needs=["kueue"]', timed=timed))


@pytest.mark.slow
def test_a_lab_works_after_a_year_and_keeps_its_time_until_it_is_removed(other, tmp_path):
    def days_ahead():
        return round((other.kube.now().timestamp() - time.time()) / DAY)

    body = 'lab.advance("400d")\nlab.check("it is there", lambda: True)'
    other("run", write_scenario(tmp_path / "year", body, 'needs=["kueue", "kai"]'))
    other("run", "kueue-preemption")
    for pod in other.kube.items(POD, "kai-scheduler"):  # sandboxed, and started anew
        other.kube.delete(Ref.of(pod))
    other("run", "kai-min-runtime")
    lifecycle.stop(lifecycle.LabFiles(other.folder))
    other("run", "kueue-time-limit")
    assert days_ahead() == 400

    too_far = write_scenario(tmp_path / "far", 'lab.advance("700d")')
    assert "at most 1000 days ahead" in other("run", too_far, code=2)
    other("down")
    other("run", "kueue-preemption")
    assert days_ahead() == 0


@pytest.mark.slow
def test_time_passes_while_a_scheduler_is_blocked_on_a_timer(other, tmp_path):
    """Until the first job is Ready or evicted, Kueue tries nothing, and so is never seen idle."""
    waiting = {"waitForPodsReady": {"timeout": "30m", "blockAdmission": True}}
    values = {"kueue": {"managerConfig": {"controllerManagerConfigYaml": waiting}}}
    never_ready = [{"conditionType": "gpulab.dev/rendezvous"}]
    stuck = job("stuck", gpus=4, queue="training", readinessGates=never_ready)
    body = f"""
        lab.apply("{LESSON}/queue.yaml")
        stuck = lab.submit("stuck.yaml")
        lab.expect(stuck, running=1)
        second = lab.submit("second.yaml")
        lab.advance("20m")
        assert not lab.pods(second)
        lab.advance("20m")
        lab.expect(second, running=1)
        lab.expect(stuck, evicted=1)
    """
    second, declared = job("second", gpus=4, queue="training"), f'needs=["kueue"], {values=}'
    other("run", write_scenario(tmp_path / "blocked", body, declared, stuck=stuck, second=second))


@pytest.mark.slow
def test_helm_and_kubectl_find_the_kinds_that_come_after_a_jump(other, tmp_path):
    body = 'lab.advance("1h")\nassert lab.kubectl("api-resources")'
    other("run", write_scenario(tmp_path / "before", body, 'needs=["kueue"]'))
    other("run", "kueue-wait-for-pods-ready")  # its values make Helm run
    body = 'assert "default" in lab.kubectl("get", "schedulingshards")'
    after = write_scenario(
        tmp_path / "after", f'with lab.step("Look"):\n    {body}', 'needs=["kai"]'
    )
    assert "export KUBECACHEDIR=/dev/null" in other("run", after, "--step", stdin="\n" * 3)
