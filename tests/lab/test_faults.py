"""Whatever breaks, the run says so, and the next command repairs it."""

import json
import os
import signal
import socket
import subprocess
import sys
from contextlib import suppress

import psutil
import pytest

from driver import job, read_until, write_scenario
from gpulab.kube.objects import DEPLOYMENT, POD, Ref, phase
from gpulab.support.waiting import wait_for

pytestmark = pytest.mark.thorough


@pytest.fixture
def endless(tmp_path):
    """A scenario that holds GPUs and waits."""
    body = """
        jobs = lab.submit("job.yaml", copies=9)
        lab.expect(jobs, running=8, pending=1)
        lab.expect(jobs, running=8, pending=1, hold=120)
    """
    return write_scenario(tmp_path / "endless", body, 'needs=["kueue"]', job=job("work"))


def wait_gone(processes):
    _, alive = psutil.wait_procs(processes, timeout=10)
    return [each for each in alive if each.status() != psutil.STATUS_ZOMBIE]


@pytest.mark.parametrize("victim", ["kueue", "kube-scheduler", "kube-apiserver"])
def test_a_controller_that_dies_mid_run_is_exit_3(gpulab, endless, victim):
    with gpulab.started("run", endless) as run:
        read_until(run, "ok  work")
        gpulab.process(victim).kill()
        output = run.stdout.read()
        assert run.wait() == 3, output
    assert victim in output and "Traceback" not in output


def test_kwok_is_started_again_after_its_own_race(gpulab, space):
    with (gpulab.folder / "logs" / "kwok.log").open("r+b") as log:
        log.seek(2**22, os.SEEK_END)  # beyond the stacks that it is about to write
        log.write(b"fatal error: concurrent map read and map write\n")
    (kwok := gpulab.process("kwok")).send_signal(signal.SIGQUIT)  # Go exits as on a fatal error
    assert wait_gone([kwok]) == []
    made = job("after", gpus=1)
    gpulab.kube.create(made | {"metadata": made["metadata"] | {"namespace": space}})

    def not_running():
        phases = [phase(pod) for pod in gpulab.kube.items(POD, space)]
        return None if phases == ["Running"] else str(phases)

    wait_for("a pod", not_running, 60)


def test_a_controller_scaled_to_zero_mid_run_is_exit_3(gpulab, endless):
    kueue = Ref(DEPLOYMENT, "kueue-controller-manager", "kueue-system")
    with gpulab.started("run", endless) as run:
        read_until(run, "ok  work")
        gpulab.kube.patch(kueue, {"spec": {"replicas": 0}})
        assert "kueue stopped during the run" in run.stdout.read()
        assert run.wait() == 3


@pytest.mark.parametrize(
    "victim", ["kube-scheduler", pytest.param("kueue", marks=pytest.mark.slow)]
)
def test_a_controller_that_hangs_while_a_state_holds_is_exit_3(gpulab, endless, victim):
    with gpulab.started("run", endless) as run:
        read_until(run, "ok  work")
        process = gpulab.process(victim)
        process.suspend()
        try:
            output = run.stdout.read()
        finally:
            with suppress(psutil.NoSuchProcess):  # one with a liveness probe has been replaced
                process.resume()
        assert run.wait() == 3, output
    assert f"{victim} (process {process.pid}) is suspended" in output


def test_ctrl_c_cleans_up(gpulab, endless):
    with gpulab.started("run", endless) as run:
        read_until(run, "ok  work")
        run.send_signal(signal.SIGINT)
        assert "Traceback" not in run.stdout.read()
        assert run.wait() == 130
    assert gpulab.leftovers() == []


@pytest.mark.slow
def test_the_run_after_kill_9_cleans_up_and_restores_values(gpulab):
    with gpulab.started("run", "kueue-wait-for-pods-ready") as run:
        read_until(run, "ok  second")
        run.kill()
    assert gpulab.leftovers()
    assert "its values changed" in gpulab("run", "kueue-partial-admission")
    assert "No changes" in gpulab("up", "kueue")


@pytest.mark.slow
def test_up_after_kill_9_at_each_stage_converges(other):
    other.env["GPULAB_FRESH"] = "1"
    for stage in ("Start Kubernetes", "Make 8 workers", "Install kueue", "Wait for kueue"):
        with other.started("up", "kueue") as up:
            read_until(up, stage)
            up.kill()
    other("run", "kueue-partial-admission")


def test_a_reboot_with_the_port_taken_keeps_the_labs_state(gpulab):
    gpulab("run", "kueue-partial-admission", "--keep")
    status = json.loads((gpulab.folder / "supervisor.json").read_text())
    everything = gpulab.processes()
    psutil.Process(status["pid"]).kill()
    assert wait_gone(everything) == []
    assert "is not up" in gpulab("status", code=3)

    with socket.create_server(("127.0.0.1", status["port"])):
        gpulab("up", "kueue")
    assert [each["pods"] for each in gpulab.status()["workloads"]] == [5]
    gpulab("clean")


@pytest.mark.slow
def test_down_ends_the_labs_processes_and_no_other(other):
    other("up", "kueue")
    record = other.folder / "supervisor.json"
    with subprocess.Popen([sys.executable, "-c", "input()"], stdin=subprocess.PIPE) as bystander:
        record.write_text(json.dumps(json.loads(record.read_text()) | {"pid": bystander.pid}))
        assert len(other.processes()) == 7
        other("down")
        assert bystander.poll() is None
        bystander.kill()
    assert other.processes() == []
    assert not other.folder.exists()


def test_writers_take_turns_and_readers_do_not_wait(gpulab, endless):
    with gpulab.started("run", endless) as run:
        read_until(run, "ok  work")
        assert len(gpulab.status()["workloads"]) == 9
        with gpulab.started("up", "kueue") as up:
            read_until(up, "Waiting for another command")
            run.terminate()
            assert "No changes" in up.stdout.read()


@pytest.mark.slow
def test_two_labs_run_side_by_side(gpulab, other):
    with other.started("run", "kueue-preemption") as second:
        read_until(second, "1. Four routine jobs")
        assert "PASSED" in gpulab("run", "kueue-preemption")
        assert "PASSED" in second.stdout.read()
