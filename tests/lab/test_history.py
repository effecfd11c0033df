"""`gpulab history`, on real labs with real Jobs."""

import csv
import signal
from contextlib import closing, contextmanager
from dataclasses import replace

import pytest
import yaml

from driver import read_until
from fault_proxy import FaultProxy
from gpulab.capture.sources import RIGHTS
from gpulab.hardware.labels import H100
from gpulab.kube.objects import Kind, Ref, new
from gpulab.replay.history.cluster import WATCH_RIGHTS, Recorder
from gpulab.replay.history.file import HistoryFile
from gpulab.replay.traces import read_trace
from gpulab.support.waiting import wait_for
from predicts.clusters import Gang, Team
from predicts.trial import original
from predicts.when_trial import limited, set_queues

pytestmark = pytest.mark.thorough
SLOW, HOUR, RBAC = pytest.mark.slow, 3600, "rbac.authorization.k8s.io"
SECRET = {"env": [{"name": "PASSWORD", "value": "hunter2"}]}


def rows(path):
    lines = path.read_text().splitlines() if path.exists() else ()
    return list(csv.DictReader(line for line in lines if not line.startswith("# ")))


def await_rows(path, *names):
    def lacking():
        found = sorted(row["name"] for row in rows(path))
        return None if found == sorted(names) else f"it has {found}"

    wait_for("the recording", lacking, 90)


def submit(lab, gang, limit=HOUR, how="duration"):
    lab.driver.kube.create(job := limited(lab.objects, gang.with_container(**SECRET), limit, how))
    lab.when_idle()
    return job


def pass_time(lab, seconds):
    lab.clock.jump(seconds)
    lab.clock.await_quiet()
    lab.when_idle()


@contextmanager
def recording(driver, path):
    with driver.started("history", path, "--follow") as process:
        read_until(process, "Recording until")
        yield process


@pytest.fixture(params=["kueue", *(pytest.param(name, marks=SLOW) for name in ("kai", "volcano"))])
def lab(request, tmp_path):
    with original(tmp_path, request.param) as running:
        set_queues(running, [Team(name, 8, 8) for name in ("red", "green", "blue")])
        yield running


def test_a_list_and_a_recording_have_each_jobs_real_times(lab):
    listed, followed = lab.driver.home / "listed.csv", lab.driver.home / "followed.csv"
    with recording(lab.driver, followed):
        submit(lab, Gang("gang", "red", 2, 4, "middle"))
        submit(lab, Gang("waits", "red", 1, 2, "low"), 2 * HOUR)
        submit(lab, Gang("endless", "green", 1, 1, "high"), how=None)
        submit(lab, Gang("huge", "blue", 3, 4, "low"))
        cancelled = submit(lab, Gang("cancelled", "green", 1, 4, "low"), how=None)
        pass_time(lab, HOUR)
        lab.delete([cancelled])
        await_rows(followed, "gang", "cancelled")
        pass_time(lab, 2 * HOUR)
        await_rows(followed, "gang", "cancelled", "waits")
    printed = lab.driver("history", listed)

    def summary(path):
        jobs = read_trace(path).jobs
        times = (
            (j, round((j.start - j.submit) / HOUR, 1), round(j.duration / HOUR, 1)) for j in jobs
        )
        return {j.name: (j.queue, j.priority, j.pods, j.gpus, *rest) for j, *rest in times}

    both = {"gang": ("red", 50, 2, 4, 0, 1), "waits": ("red", 10, 1, 2, 1, 2)}
    assert summary(listed) == both | {"endless": ("green", 90, 1, 1, 0, 3)}
    assert summary(followed) == both | {"cancelled": ("green", 10, 1, 4, 0, 1)}
    states = {row["name"]: row["state"] for row in (*rows(listed), *rows(followed))}
    assert states == dict(
        gang="completed", waits="completed", endless="running", cancelled="deleted"
    )
    assert {row["product"] for row in rows(listed)} == {H100}
    assert "hunter2" not in listed.read_text()
    assert "reach back 3 h" in printed

    lab.driver("history", followed)
    assert sorted(summary(followed)) == ["cancelled", "endless", "gang", "waits"]
    lab.driver("history", hidden := lab.driver.home / "hidden.csv", "--anonymize")
    names = ("gang", "waits", "endless", "teams", "red", "green")
    assert len(rows(hidden)) == 3 and not any(name in hidden.read_text() for name in names)


@pytest.mark.parametrize(
    "lab", [pytest.param(name, marks=SLOW) for name in ("kueue", "kai", "volcano")], indirect=True
)
def test_an_evicted_job_is_recorded_once_with_its_last_start(lab):
    path, victim = lab.driver.home / "jobs.csv", Gang("victim", "red", 2, 4, "low")
    with recording(lab.driver, path), lab.watcher() as watcher:
        submit(lab, victim, 3 * HOUR)
        pass_time(lab, HOUR)
        lab.driver.kube.create(
            limited(lab.objects, replace(victim, name="urgent", priority="high"), HOUR)
        )
        for seconds in (HOUR, 3 * HOUR):
            lab.settle(watcher)
            lab.clock.jump(seconds)
            lab.clock.await_quiet()
        await_rows(path, "urgent", "victim")
    job = read_trace(path).jobs[0]
    assert (job.name, job.pods, round(job.start / HOUR), round(job.duration / HOUR)) == (
        "victim",
        2,
        2,
        3,
    )


@pytest.mark.parametrize("lab", ["kueue"], indirect=True)
def test_a_recording_outlives_every_break_and_marks_it(lab, tmp_path):
    path, kube = tmp_path / "jobs.csv", lab.driver.kube

    def run(name, how="duration"):
        job = submit(lab, Gang(name, "red", 1, 4, "low"), how=how)
        pass_time(lab, HOUR + 2)
        return job

    def await_gaps(count):
        def lacking():
            return None if path.read_text().count("# gap:") >= count else "it is not marked"

        wait_for("a gap", lacking, 90)

    def grant(file):
        role = kube.create(yaml.safe_load(file.read_text()))["metadata"]["name"]
        to = {"apiGroup": RBAC, "kind": "ClusterRole", "name": role}
        binding = Ref(Kind(f"{RBAC}/v1", "ClusterRoleBinding"), role)
        kube.create(new(binding, roleRef=to, subjects=[{"kind": "User", "name": "recorder"}]))

    with FaultProxy(lab.driver.folder / "kubeconfig", tmp_path) as proxy:
        proxy.user, guest = "recorder", proxy.guest()
        grant(RIGHTS)
        run("first", how="kueue")
        assert "lacks the right to watch" in guest("history", path, "--follow", code=3)
        grant(WATCH_RIGHTS)
        run("second")
        with recording(guest, path) as process:
            await_rows(path, "first", "second")
            assert "another `gpulab history`" in guest("history", path, code=2)
            assert "# gap" not in path.read_text()
            process.send_signal(signal.SIGKILL)
        with path.open("a") as file:
            file.write("cut-short,teams,20")
        run("while-killed")
        with recording(guest, path) as process:
            await_rows(path, "first", "second", "while-killed")
            await_gaps(1)

            vanishing = submit(lab, Gang("vanishing", "green", 1, 4, "low"), how=None)
            proxy.freeze_watches()
            lab.delete([vanishing])
            run("while-frozen")
            proxy.heal()
            proxy.end_watch_with(410, times=len(proxy._streams))
            proxy.end_watches()
            await_rows(path, "first", "second", "while-killed", "while-frozen", "vanishing")
            await_gaps(2)
            process.send_signal(signal.SIGINT)
            assert process.wait() == 0
        assert {request.method for request in proxy.requests} == {"GET"}
    states = {row["name"]: row["state"] for row in rows(path)}
    assert (states["first"], states["vanishing"]) == ("failed", "lost")
    assert int(rows(path)[0]["duration"]) == HOUR
    assert any("gaps, in which jobs may be missing" in note for note in read_trace(path).notes)


@SLOW
@pytest.mark.parametrize("lab", ["kueue"], indirect=True)
def test_a_recording_outlives_a_restart_of_the_api_server(lab):
    path = lab.driver.home / "jobs.csv"
    with recording(lab.driver, path) as process:
        submit(lab, Gang("across", "red", 1, 4, "low"))
        lab.driver.process("kube-apiserver").kill()
        read_until(process, "Cannot watch, and will keep trying")
        lab.driver("up", "kueue")
        lab.when_idle()  # a controller that still fills its caches takes a jump for a hang
        pass_time(lab, HOUR + 2)
        await_rows(path, "across")
    assert "# gap:" in path.read_text() and rows(path)[0]["state"] == "completed"


@SLOW
@pytest.mark.parametrize("lab", ["kueue", "kai", "volcano"], indirect=True)
def test_a_recorder_forgets_each_job_once_the_cluster_has(lab):
    path = lab.driver.home / "jobs.csv"
    recorder = Recorder(lab.driver.folder / "kubeconfig", HistoryFile(path, "c", False), None)
    with closing(recorder._looks()) as looks:
        next(looks)
        at_first = set(recorder._sightings)
        jobs = [submit(lab, Gang(f"job-{n}", "red", 2, 2, "low")) for n in range(3)]
        pass_time(lab, HOUR + 2)
        next(looks)
        lab.delete(jobs)

        def held():
            next(looks)
            return str(set(recorder._sightings) - at_first or recorder._written or "") or None

        wait_for("the recorder to let go", held, 90)
    assert sorted(row["name"] for row in rows(path)) == ["job-0", "job-1", "job-2"]
