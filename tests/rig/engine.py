"""A dockerd of the rig's own, in a network namespace that has no route out."""

import os
import subprocess
import tempfile
from contextlib import contextmanager
from dataclasses import dataclass

import docker
import psutil

from gpulab.support.paths import cache
from gpulab.support.processes import spawn
from gpulab.support.waiting import wait_for
from rig import debian

#: The namespace's own address, at which nodes reach whatever a test serves there.
ADDRESS = "192.0.2.1"


@dataclass(frozen=True)
class Engine:
    client: docker.DockerClient
    #: Runs a command in the engine's network. `ip netns exec` would remount /sys.
    enter: list
    env: dict


def works():
    try:
        return docker.from_env().ping()
    except (docker.errors.DockerException, OSError):
        return False


@contextmanager
def private():
    """Images stay for next time. Nothing else outlives this: dockerd has its own process tree."""
    programs, home = debian.ENGINE.ensure() / "bin", cache() / "rig"
    home.mkdir(exist_ok=True)
    with tempfile.TemporaryDirectory() as scratch, (home / "dockerd.log").open("w") as log:
        host = f"unix://{scratch}/docker.sock"
        script = (
            f"ip link set lo up && ip address add {ADDRESS}/32 dev lo && "
            'mount -t tmpfs tmpfs /run && exec dockerd "$@"'
        )
        isolate = ["unshare", "--net", "--pid", "--mount-proc", "--kill-child"]
        options = [f"--host={host}", f"--data-root={home / 'docker'}", "--userland-proxy=false"]
        options += [f"--insecure-registry={ADDRESS}/32", "--bridge=none"]
        path = f"{programs}:{os.environ['PATH']}"
        command = [*isolate, "sh", "-c", script, "sh", *options]
        holder = spawn(command, env={"PATH": path}, stdout=log, stderr=log, start_new_session=True)
        client = docker.DockerClient(host, version="1.45", timeout=300)

        def not_ready_reason():
            if holder.poll() is not None:
                raise SystemExit(f"dockerd did not start; see {log.name}")
            try:
                client.ping()
            except OSError as error:
                return str(error)

        try:
            wait_for("dockerd", not_ready_reason, 60)
            _remove_containers(client)
            enter = ["nsenter", f"--net=/proc/{holder.pid}/ns/net"]
            yield Engine(client, enter, {"DOCKER_HOST": host, "PATH": path})
        finally:
            if holder.poll() is None:
                _remove_containers(client)
                for dockerd in psutil.Process(holder.pid).children():
                    dockerd.terminate()
                try:
                    holder.wait(30)
                except subprocess.TimeoutExpired:
                    holder.kill()


def _remove_containers(client):
    for container in client.containers.list(all=True):
        container.remove(force=True, v=True)
