"""Kueue, KAI and Volcano in one lab."""

from functools import partial

import psutil
import pytest

from driver import REPOSITORY, Driver, job, read_until, write_scenario
from gpulab.components.volcano.api import POD_GROUP
from gpulab.kube.objects import DEPLOYMENT, Ref
from gpulab.support import timeouts
from gpulab.support.paths import cache
from gpulab.support.waiting import wait_for

pytestmark = pytest.mark.thorough
GANG = REPOSITORY / "scenarios" / "volcano-gang" / "manifests"
SCHEDULER = Ref(DEPLOYMENT, "volcano-scheduler", "volcano-system")


@pytest.fixture(scope="module")
def three(shared):
    driver = Driver(shared.home, "three")
    try:
        driver("up", "kueue", "kai", "volcano")
        yield driver
    finally:
        driver("down")


def test_a_second_up_changes_nothing_and_every_port_is_on_loopback(three):
    assert "No changes" in three("up", "kueue", "kai", "volcano")
    here = psutil.net_connections("inet")  # of this network, which no sandbox shares
    pids = {process.pid for process in three.processes()}
    assert {each.laddr.ip for each in here if each.pid in pids} == {"127.0.0.1"}


def test_volcanos_scheduler_going_down_mid_run_is_exit_3(three, tmp_path):
    body = f"""
        lab.apply("{GANG}/queue.yaml")
        lab.check("it has begun", lambda: True, hold=0)
        lab.expect(lab.submit("{GANG}/gang.yaml", copies=2), pending=1, because="quota", hold=60)
    """
    with three.started("run", write_scenario(tmp_path, body, 'needs=["volcano"]')) as run:
        read_until(run, "it has begun")
        three.kube.patch(SCHEDULER, {"spec": {"replicas": 0}})
        assert "volcano stopped during the run" in run.stdout.read()
        assert run.wait() == 3


def test_a_job_is_pending_only_once_volcanos_scheduler_has_refused_it(three):
    def state():
        return next(row["state"] for row in three.status()["workloads"] if row["name"] == "huge")

    huge = job("huge", gpus=9, schedulerName="volcano")
    huge["metadata"]["namespace"] = "default"
    scheduler = three.process("vc-scheduler")
    scheduler.suspend()
    try:
        three.kube.create(huge)
        made = partial(three.kube.items, POD_GROUP.kind, "default")
        wait_for("its PodGroup", lambda: None if made() else "there is none", timeouts.EXPECT)
        assert state() == "undecided"
        scheduler.resume()
        wait_for("the refusal", lambda: None if state() == "pending" else "none", timeouts.EXPECT)
    finally:
        scheduler.resume()
        three.kube.delete(Ref.of(huge))


@pytest.mark.slow
def test_values_reach_kais_scheduler_through_its_operator(three, tmp_path):
    (values := tmp_path / "values.yaml").write_text("scheduler: {args: {schedule-period: 777ms}}")
    three("run", "kai-podgroup-gang", "--values", f"kai={values}")
    assert "777ms" in " ".join(three.process("scheduler").cmdline())
    three("up", "kai")
    assert "777ms" not in " ".join(three.process("scheduler").cmdline())


@pytest.mark.slow
def test_kais_fixed_ports_do_not_stop_a_second_lab_of_one_node(three, other):
    output = other("run", "kai-queues-quota-overquota", "--shape", "single")
    assert "divided by 8" in output and "PASSED" in output
    assert three.status()["problems"] == {}
    other("down")
    assert other.processes() == []


def test_a_build_that_fails_spoils_no_other_scenario(three):
    offline = Driver(three.home, three.name, env={"GOPROXY": "off"})
    output = offline("run", "kueue-jobset", "volcano-gang", "--pin", "jobset=0.0.1", code=3)
    assert "cannot build jobset v0.0.1" in output and "the whole log is in" in output
    assert "PASSED volcano-gang" in output
    assert not [path for path in cache().glob("tools/jobset-v0.0.1-*") if path.is_dir()]
