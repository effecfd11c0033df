"""`gpulab history --prometheus`, on a real Prometheus that scrapes a real kube-state-metrics."""

import socket
import subprocess
from contextlib import ExitStack, contextmanager

import pytest
import requests
import yaml

from gpulab.artifacts import conda
from gpulab.artifacts.go import Module
from gpulab.hardware.labels import H100
from gpulab.kube.objects import Ref
from gpulab.replay.traces import read_trace
from gpulab.support.waiting import wait_for
from predicts.clusters import Gang, Team
from predicts.trial import original
from predicts.when_trial import limited, set_queues

pytestmark = [pytest.mark.thorough, pytest.mark.slow]
EXPORTER = Module(
    "kube-state-metrics", "k8s.io/kube-state-metrics/v2", {"kube-state-metrics": ""}, 4
)
EXPORTER_VERSION = "v2.17.0"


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
def monitored(lab):
    """Yields the address of Prometheus."""
    exporter = EXPORTER.at(EXPORTER_VERSION, lab.spec.pin("go")).ensure_program(EXPORTER.name)
    metrics, address, home = free_port(), f"127.0.0.1:{free_port()}", lab.driver.home
    job = {"job_name": "state", "static_configs": [{"targets": [f"127.0.0.1:{metrics}"]}]}
    (home / "prometheus.yaml").write_text(
        yaml.safe_dump({"global": {"scrape_interval": "1s"}, "scrape_configs": [job]})
    )
    with ExitStack() as stack:
        stack.enter_context(
            started(
                exporter,
                f"--kubeconfig={lab.driver.folder}/kubeconfig",
                *("--host=127.0.0.1", f"--port={metrics}", "--resources=pods,jobs,nodes"),
                *("--telemetry-host=127.0.0.1", f"--telemetry-port={free_port()}"),
                "--metric-labels-allowlist=pods=[*],nodes=[*]",
                "--metric-annotations-allowlist=pods=[*]",
            )
        )
        stack.enter_context(
            started(
                conda.PROMETHEUS.entry(lab.spec).ensure_program("prometheus"),
                f"--config.file={home}/prometheus.yaml",
                f"--storage.tsdb.path={home}/series",
                f"--web.listen-address={address}",
            )
        )
        yield f"http://{address}"


def await_series(url, expression, count):
    def lacking():
        try:
            answer = requests.get(f"{url}/api/v1/query", {"query": expression}, timeout=10).json()
        except requests.RequestException as error:
            return str(error)
        return None if len(answer["data"]["result"]) == count else str(answer)

    wait_for(expression, lacking, 120)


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
