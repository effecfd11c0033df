"""`run --jobs`, with scenarios that need no component, so that extra labs start quickly."""

import json
import re
import signal

import psutil
import pytest

from driver import Driver, job, read_until, write_scenario
from gpulab.support.waiting import wait_for

pytestmark = pytest.mark.thorough


@pytest.fixture(scope="module")
def named(tmp_path_factory):
    driver = Driver(tmp_path_factory.mktemp("jobs home"))
    yield driver
    driver("down")


@pytest.fixture
def endless(tmp_path):
    """Two scenarios. The first says so once both are under way, and neither ends."""
    started = tmp_path / "started"
    waits = f"""
        import os
        lab.check("both run", lambda: os.path.exists({str(started)!r}), timeout=600, hold=0)
        lab.check("for ever", lambda: True, hold=600)
    """
    write_scenario(tmp_path / "a", waits)
    write_scenario(tmp_path / "b", f"\n        open({str(started)!r}, 'w').close(){waits}")
    return tmp_path


def lab_names(driver):
    return sorted(folder.name for folder in driver.home.glob("labs/*/"))


def extra_of(named):
    (name,) = set(lab_names(named)) - {named.name}
    return Driver(named.home, name)


def test_all_that_it_reports_is_as_in_one_lab(named, tmp_path):
    counts = """
        with lab.step("Count"):
            print("printed by the scenario")
            lab.expect(lab.submit("job.yaml"), running=1, hold=0)
            assert len(lab.objects("v1", "Node")) == 5
    """
    write_scenario(tmp_path / "a", 'lab.check("slow", lambda: True, hold=1)')
    write_scenario(tmp_path / "b", counts, job=job("work"))
    write_scenario(tmp_path / "c", "assert False")
    write_scenario(tmp_path / "d", "pass", "gpus=65")
    write_scenario(tmp_path / "e", "1 / 0")

    def run(*options):
        files = {kind: tmp_path / f"report.{kind}" for kind in ("json", "junit", "html")}
        reports = [word for kind, file in files.items() for word in (f"--{kind}", file)]
        output = named(
            "run", tmp_path, "--repeat", 2, "--shape", "small", *reports, *options, code=2
        )
        results = [line for line in output.splitlines() if not line.startswith("... ")]
        page = files["html"].read_text()
        texts = ["\n".join(results), files["json"].read_text(), files["junit"].read_text()]
        texts += re.findall(r"<h[12].*|export KUBECONFIG.*", page)
        # Less what differs between any two runs: times, random suffixes, and where a pod lands.
        varying = r"\d+T\d+\.\d+Z-c-[0-9a-f]{4}|\d+\.\d+|\bb-[0-9a-f]{4}\b|\[[A.]+\]"
        return [re.sub(varying, "", text) for text in texts]

    in_two_labs = run("--jobs", 2)
    assert lab_names(named) == ["local"] and named.leftovers() == []
    assert "  1. Count\nprinted by the scenario\n" in in_two_labs[0]
    assert "4 passed, 4 failed, 2 skipped" in in_two_labs[0]
    assert in_two_labs == run()


def test_controls_run_with_what_up_remembered(gpulab, tmp_path):
    body = """
        with lab.step("Four workers and the control plane"):
            assert len(lab.objects("v1", "Node")) == 5
        with lab.step("The control fails"):
            assert False
    """
    control = 'control=Control("c", fails_at=2, instead=lambda: True, settle=2.5)'
    folder = write_scenario(tmp_path / "a", body, control)
    report = tmp_path / "report.json"
    try:
        gpulab("up", "kueue", "--shape", "small")
        gpulab("run", folder, "--control", "--repeat", 2, "--jobs", 2, "--json", report)
    finally:
        gpulab("up", "kueue")
    results = json.loads(report.read_text())["results"]
    assert [(each["round"], each["control"]) for each in results] == [(1, True), (2, True)]


@pytest.mark.parametrize("stop", [signal.SIGINT, signal.SIGTERM])
def test_an_interrupt_cleans_up_and_removes_the_extra_lab(named, endless, stop):
    with named.started("run", endless, "--jobs", 2) as run:
        read_until(run, "ok  both run")
        extra = extra_of(named)
        run.send_signal(stop)
        assert "Traceback" not in run.stdout.read()
        assert run.wait() == 130
    assert lab_names(named) == ["local"] and extra.processes() == []
    assert named.leftovers() == []


def test_workers_clean_up_when_only_the_command_is_killed(named, endless):
    with named.started("run", endless, "--jobs", 2) as run:
        read_until(run, "ok  both run")
        run.kill()
        assert "Traceback" not in run.stdout.read()  # which ends when the last worker has
    assert lab_names(named) == ["local"] and named.leftovers() == []


def test_a_worker_that_dies_is_exit_3(named, endless):
    with named.started("run", endless, "--jobs", 2) as run:
        read_until(run, "ok  both run")
        max(psutil.Process(run.pid).children(), key=psutil.Process.create_time).kill()
        assert "that ran scenarios in lab" in run.stdout.read()
        assert run.wait() == 3
    assert lab_names(named) == ["local"]


def test_the_watchdog_removes_the_extra_lab_when_the_workers_are_killed_too(named, endless):
    with named.started("run", endless, "--jobs", 2) as run:
        read_until(run, "ok  both run")
        extra = extra_of(named)
        run.send_signal(signal.SIGSTOP)  # or it would clean up after its workers
        for worker in psutil.Process(run.pid).children():
            worker.kill()
    wait_for("the extra lab to go", lambda: "it is there" if extra.folder.exists() else None, 120)
    assert extra.processes() == []
    named("clean")


def test_the_next_run_removes_what_kill_9_left(named, endless, tmp_path):
    with named.started("run", endless, "--jobs", 2) as run:
        read_until(run, "ok  both run")
        run.send_signal(signal.SIGSTOP)  # or it would clean up after its workers
        workers = psutil.Process(run.pid).children()
        children = [child for worker in workers for child in worker.children()]
        (watchdog,) = (child for child in children if "remove_temporary" in str(child.cmdline()))
        for process in (watchdog, *workers):
            process.kill()
    extra = extra_of(named)
    assert extra.processes()
    named("run", write_scenario(tmp_path / "c", "assert lab.namespace"), "--jobs", 2)
    assert lab_names(named) == ["local"] and extra.processes() == []
    assert named.leftovers() == []
