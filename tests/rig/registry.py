"""An image mirror in the rig's network."""

import os
import socket
import subprocess
from contextlib import contextmanager

import docker

from gpulab.support.waiting import wait_for
from gpulab.targets.kind import engine


def push(address, images):
    client = docker.from_env(timeout=300)
    for name, image in images.items():
        client.images.get(image).tag(there := engine.mirrored(name, address))
        assert "error" not in client.images.push(there)
        client.images.remove(there)


@contextmanager
def mirror(folder, images):
    """Serves Docker's images, given as {name in the mirror: name in Docker}."""
    host = os.environ["RIG_ADDRESS"]
    address, config = f"http://{host}:5000/cache", folder / "registry.yaml"
    storage = f"{{filesystem: {{rootdirectory: {folder}}}}}"
    config.write_text(f"{{version: 0.1, http: {{addr: '{host}:5000'}}, storage: {storage}}}")

    def closed():
        with socket.socket() as probe:
            return "it is starting" if probe.connect_ex((host, 5000)) else None

    with subprocess.Popen(
        ["docker-registry", "serve", config], stderr=subprocess.DEVNULL, stdout=subprocess.DEVNULL
    ) as registry:
        try:
            wait_for("the mirror", closed, 30)
            push(address, images)
            yield address
        finally:
            registry.kill()
