"""`gpulab history --prometheus`, on a real Prometheus that scrapes a real kube-state-metrics.

KUBE_STATE_METRICS names that program, which gpulab does not build.
"""

import os
import shutil
import socket
import subprocess
import time
from contextlib import contextmanager

import pytest
import requests
import yaml

from driver import Driver
from gpulab.artifacts import conda
from gpulab.hardware.labels import H100
from gpulab.kube.objects import Ref
from gpulab.replay.traces import read_trace
from gpulab.spec.lab import default_pins
from gpulab.support.waiting import wait_for
from predicts.clusters import Gang, Team
from predicts.trial import original
from predicts.when_trial import limited, set_queues

EXPORTER = os.environ.get("KUBE_STATE_METRICS")
pytestmark = pytest.mark.thorough


def free_port():
    with socket.create_server(("127.0.0.1", 0)) as listener:
        return listener.getsockname()[1]


@contextmanager
def started(*command):
    with subprocess.Popen(list(map(str, command)), stderr=subprocess.DEVNULL) as process:
        try:
            yield
        finally:
            process.kill()


@contextmanager
def prometheus(home, *options, targets=()):
    """Yields its address."""
    job = {"job_name": "state", "static_configs": [{"targets": list(targets)}]}
    settings = {"global": {"scrape_interval": "1s"}, "scrape_configs": [job]}
    (home / "prometheus.yaml").write_text(yaml.safe_dump(settings))
    address = f"127.0.0.1:{free_port()}"
    files = f"--config.file={home}/prometheus.yaml", f"--storage.tsdb.path={home}/series"
    program = conda.PROMETHEUS.at(default_pins()["prometheus"]).ensure_program("prometheus")
    with started(program, *files, f"--web.listen-address={address}", *options):
        await_series(f"http://{address}", "vector(1)", 1)
        yield f"http://{address}"


@contextmanager
def monitored(lab):
    port = free_port()
    exporter = started(
        EXPORTER,
        f"--kubeconfig={lab.driver.folder}/kubeconfig",
        *("--host=127.0.0.1", f"--port={port}", "--resources=pods,jobs,nodes"),
        *("--telemetry-host=127.0.0.1", f"--telemetry-port={free_port()}"),
        "--metric-labels-allowlist=pods=[*],jobs=[*],nodes=[*]",
        "--metric-annotations-allowlist=pods=[*]",
    )
    with exporter, prometheus(lab.driver.home, targets=[f"127.0.0.1:{port}"]) as url:
        yield url


def await_series(url, expression, count):
    def lacking():
        try:
            answer = requests.get(f"{url}/api/v1/query", {"query": expression}, timeout=10).json()
        except requests.RequestException as error:
            return str(error)
        return None if len(answer["data"]["result"]) == count else str(answer)

    wait_for(expression, lacking, 120)


def series_of(uid, job, made, start, end, queue=None):
    """One pod of a Job and its samples, a minute apart, as kube-state-metrics documents them."""
    pod = f'namespace="team",pod="{job}-{uid}",uid="{uid}"'
    owner = f'node="n1",created_by_kind="Job",created_by_name="{job}"'
    asked = 'container="work",node="n1",resource="nvidia_com_gpu",unit="integer"'
    during, ended = range(start, (end or start) + 180, 60), range(end or 0, (end or -999) + 180, 60)
    during = during if end else range(start, int(time.time()), 60)
    yield f'kube_job_created{{namespace="team",job_name="{job}"}}', made, during
    yield f"kube_pod_created{{{pod}}}", start, during
    yield f"kube_pod_info{{{pod},{owner}}}", 1, during
    yield f"kube_pod_status_scheduled_time{{{pod}}}", start, during
    yield f"kube_pod_container_resource_requests{{{pod},{asked}}}", 4, during
    yield f"kube_pod_completion_time{{{pod}}}", end, ended
    if queue:
        yield f'kube_pod_labels{{{pod},label_kai_scheduler_queue="{queue}"}}', 1, during


@pytest.mark.skipif(not shutil.which("promtool"), reason="promtool is not installed")
def test_days_of_series_are_read_in_windows_that_prometheus_allows(tmp_path):
    hour, zero = 3600, int(time.time()) - 30 * 3600
    pods = [
        ("a", "gang", zero, zero + hour, zero + 9 * hour, "=cmd()"),
        ("b", "gang", zero, zero + hour, zero + 9 * hour, "=cmd()"),
        ("c", "nightly", zero + 10 * hour, zero + 10 * hour, zero + 10 * hour + 600),
        ("d", "nightly", zero + 11 * hour, zero + 11 * hour, zero + 11 * hour + 900),
        ("e", "runs", zero + 28 * hour, zero + 28 * hour, None),
    ]
    found = (series for pod in pods for series in series_of(*pod))
    samples = sorted({(at, name, value) for name, value, times in found for at in times})
    lines = "".join(f"{name} {value} {at}\n" for at, name, value in samples)
    (tmp_path / "series.txt").write_text(f"{lines}# EOF\n")
    load = "tsdb", "create-blocks-from", "openmetrics", "series.txt", "series"
    subprocess.run(["promtool", *load], cwd=tmp_path, check=True, capture_output=True)
    # Too few for six hours of the gang, so the window must shrink.
    with prometheus(tmp_path, "--query.max-samples=600") as url:
        for _ in range(2):
            printed = Driver(tmp_path)("history", "jobs.csv", "--prometheus", url, "--since", "2d")
    jobs = read_trace(tmp_path / "jobs.csv").jobs
    assert [(j.name, j.submit, j.start, j.pods, j.gpus, j.still_runs) for j in jobs] == [
        ("gang", 0, hour, 2, 4, False),
        ("nightly", 10 * hour, 10 * hour, 1, 4, False),
        ("nightly#2", 11 * hour, 11 * hour, 1, 4, False),
        ("runs", 28 * hour, 28 * hour, 1, 4, True),
    ]
    assert [job.duration for job in jobs[:3]] == [8 * hour, 600, 900]
    assert [job.queue for job in jobs[:2]] == ["=cmd()", "team"]
    assert ",'=cmd()," in (tmp_path / "jobs.csv").read_text()
    assert "were given their namespace" in printed and "No GPU model is known" in printed


@pytest.mark.skipif(not EXPORTER, reason="KUBE_STATE_METRICS is not set")
@pytest.mark.parametrize("scheduler", ["kueue", "kai", "volcano"])
def test_its_jobs_are_those_that_the_cluster_shows(tmp_path, scheduler):
    gangs = Gang("gang", "red", 2, 4, "low"), Gang("waits", "red", 1, 2, "low")
    with original(tmp_path, scheduler) as lab, monitored(lab) as url:
        set_queues(lab, [Team(name, 8, 8) for name in ("red", "green", "blue")])
        await_series(url, "kube_node_labels", 7)
        for gang in gangs:
            lab.driver.kube.create(job := limited(lab.objects, gang, 20))
            lab.when_idle()
        lab.driver.kube.create(limited(lab.objects, Gang("runs", "blue", 1, 1, "low"), 0, None))
        await_series(url, 'kube_pod_completion_time{namespace="teams"}', 3)
        lab.when_idle()
        lab.driver("history", "listed.csv")
        lab.driver.kube.delete(Ref.of(job))
        await_series(url, 'kube_pod_completion_time{namespace="teams"}', 2)
        printed = lab.driver("history", "scraped.csv", "--prometheus", url)
    listed, scraped = (
        {job.name: job for job in read_trace(tmp_path / file).jobs}
        for file in ("listed.csv", "scraped.csv")
    )
    assert listed.keys() == scraped.keys() == {"gang", "waits", "runs"}
    for name, job in scraped.items():
        real = listed[name]
        assert (job.queue, job.pods, job.gpus) == (real.queue, real.pods, real.gpus)
        assert (job.products, job.still_runs) == ((H100,), name == "runs")
        assert job.start == pytest.approx(real.start, abs=5)
        assert job.still_runs or job.duration == pytest.approx(real.duration, abs=5)
    if scheduler != "volcano":  # whose own kind of Job has no series
        assert scraped["waits"].submit == pytest.approx(listed["waits"].submit, abs=1)
    assert "the wait before a queue admits" in printed
