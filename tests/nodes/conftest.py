"""These tests run under the rig: `make test-nodes`."""

import os
import socket
import subprocess
import sys
from dataclasses import dataclass
from pathlib import Path

import docker
import pytest
from cryptography.hazmat.primitives import serialization
from cryptography.hazmat.primitives.asymmetric.ed25519 import Ed25519PrivateKey

from driver import REPOSITORY, Driver
from gpulab.components.kueue.scheduler import KUEUE
from gpulab.labs.inventory import load_inventory
from gpulab.labs.options import LabOptions, describe
from gpulab.support.waiting import wait_for
from rig import hosts, node_image
from rig.registry import mirror

LAB = describe(LabOptions("kind"))


def new_key(path):
    key, form = Ed25519PrivateKey.generate(), serialization.PrivateFormat.OpenSSH
    path.write_bytes(
        key.private_bytes(serialization.Encoding.PEM, form, serialization.NoEncryption())
    )
    public = serialization.Encoding.OpenSSH, serialization.PublicFormat.OpenSSH
    return key.public_key().public_bytes(*public).decode()


@dataclass
class Site:
    """A network of hosts, numbered by the last part of their addresses."""

    folder: Path
    network: object
    key: str
    settings: dict

    def address(self, number):
        return f"172.30.0.{number}"

    def start(self, number, driver=None, gpus=8):
        address, client = self.address(number), docker.from_env()
        driver = LAB.pin("driver") if driver is None else driver
        name = f"host-{number}"
        host = hosts.start(client, LAB, self.network, name, address, self.key, driver, gpus)

        def closed():
            with socket.socket() as probe:
                return "no sshd yet" if probe.connect_ex((address, 22)) else None

        wait_for(host.name, closed, 60)
        return host

    def lab(self, listed, **settings):
        """A lab on these hosts, given as {number: host data}."""
        data = {"target": "gpu_nodes", "lab": "gpus", **self.settings, **settings}
        ssh = {"ssh_user": "admin", "ssh_key": str(self.folder / "key")}
        ssh["ssh_known_hosts_file"] = str(self.folder / "known_hosts")
        nodes = [(self.address(number), own) for number, own in listed.items()]
        inventory = self.folder / "site.py"
        inventory.write_text(f'lab = [("@local", {data})]\nnodes = ({nodes}, {ssh})\n')
        return Driver(self.folder, "gpus", ["-i", inventory])

    def pyinfra(self, lab, *options, deploy="deploy.py", code=0):
        """Run the pyinfra command with a lab's inventory, and return all that it printed."""
        command = [Path(sys.executable).with_name("pyinfra"), lab.options[-1], deploy, *options]
        done = subprocess.run(command, cwd=REPOSITORY, env=lab.env, capture_output=True, text=True)
        assert done.returncode == code, done.stderr[-3000:]
        return done.stdout + done.stderr


@pytest.fixture(scope="session")
def mirrors(tmp_path_factory):
    folder, client = tmp_path_factory.mktemp("mirrors"), docker.from_env()
    loaded = [client.images.load(each)[0] for each in node_image.kubernetes_images(LAB).values()]
    tags = [image.tags[0] for image in loaded] + KUEUE.images(LAB) + ["busybox:1.37"]
    pins = hosts.pins(LAB)
    pinned = describe(LabOptions("kind", pins=[f"{k}={v}" for k, v in pins.items()]))
    with (
        mirror(folder, {tag: tag for tag in tags}) as images,
        hosts.download_mirror(folder / "files", pinned) as files,
    ):
        yield {"image_mirror": images, "download_mirror": files, "pins": pins}


@pytest.fixture(scope="module")
def site(tmp_path_factory, mirrors):
    folder, client = tmp_path_factory.mktemp("site"), docker.from_env()
    (folder / "known_hosts").write_text(
        "".join(f"172.30.0.{number} {hosts.host_key()}\n" for number in range(2, 20))
    )
    new_key(folder / "wrong-key")
    client.networks.prune()
    pools = docker.types.IPAMConfig(pool_configs=[docker.types.IPAMPool("172.30.0.0/24")])
    network = client.networks.create("site", ipam=pools)
    charts = load_inventory(os.environ["RIG_INVENTORY"]).data["chart_source"]
    settings = mirrors | {"chart_source": charts, "kubeadm_patches": hosts.PATCHES}
    settings |= {"components": []}
    yield Site(folder, network, new_key(folder / "key"), settings)
    for container in client.containers.list(all=True):
        container.remove(force=True, v=True)
    network.remove()
