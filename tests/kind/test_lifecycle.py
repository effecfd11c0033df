"""Making and removing a cluster."""

import subprocess
import sys
from pathlib import Path

import docker

from driver import REPOSITORY, Driver, job, read_until, write_scenario
from gpulab.support.waiting import wait_for
from gpulab.targets.kind import engine

ONE_RUNS = 'lab.expect(lab.submit("job.yaml"), running=1)'


def test_a_half_made_cluster_is_made_again_and_survives_a_docker_restart(tiny, tmp_path):
    lab, scenario = tiny(), write_scenario(tmp_path / "one", ONE_RUNS, job=job("one"))
    with lab.started("up") as up:
        read_until(up, "Make kind cluster")

        def starting():
            running = [node for node in engine.nodes("gpulab-tiny") if node.status == "running"]
            return None if len(running) == 2 else "its containers are not running"

        wait_for("kind", starting, 120)
        up.kill()
    half_made = engine.nodes("gpulab-tiny")
    assert "a new one was not approved" in lab("run", scenario, code=2)
    assert engine.nodes("gpulab-tiny") == half_made
    assert "the last one is not whole" in lab("run", scenario, "--yes")

    for node in engine.nodes("gpulab-tiny"):
        node.kill()
    assert "gpulab-tiny-control-plane is exited" in lab("status", code=3)
    assert "Repair kind cluster" in lab("run", scenario)

    lab("down")
    assert engine.nodes("gpulab-tiny") == []


def test_pyinfra_makes_the_same_lab(tiny):
    lab = tiny(lab="tiny")
    command = [Path(sys.executable).with_name("pyinfra"), lab.options[-1], "deploy.py"]
    subprocess.run([*command, "--dry"], cwd=REPOSITORY, env=lab.env, check=True)
    assert engine.nodes("gpulab-tiny") == []
    subprocess.run([*command, "-y"], cwd=REPOSITORY, env=lab.env, check=True)
    assert "No changes" in lab("up")


def test_a_cluster_that_gpulab_did_not_make_is_neither_used_nor_deleted(tiny):
    lab, client = tiny(), docker.from_env()
    if not engine.has("busybox:1.37"):
        engine.pull("busybox:1.37", "busybox:1.37")
    labels = {engine.CLUSTER_LABEL: "gpulab-tiny", "io.x-k8s.kind.role": "control-plane"}
    theirs = client.containers.create("busybox:1.37", ["sleep", "1"], labels=labels)
    try:
        assert "this lab did not make it" in lab("up", code=2)
        lab("down")
        assert engine.nodes("gpulab-tiny") == [theirs]
    finally:
        theirs.remove()


def test_patches_that_kind_refuses_are_bad_input(tiny):
    output = tiny(kind_patches={"netwroking": {}})("up", code=2)
    assert "netwroking" in output and "fix kind_patches" in output


def test_a_stopped_docker_is_caught_before_anything_is_made(home, tmp_path):
    stopped = Driver(home, "none", ["-i", "kind"], {"DOCKER_HOST": f"unix://{tmp_path}/absent"})
    assert "start docker" in stopped("doctor", code=1)
    assert "start docker" in stopped("up", code=3)
    assert not stopped.folder.exists()
