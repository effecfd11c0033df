"""A lab is its owner's alone, and stays on this machine."""

import http.client
import json
import os
import ssl

import pytest

from driver import Driver
from gpulab.kube.client import ApiError
from gpulab.kube.objects import POD, Ref, new
from gpulab.support.paths import cache
from gpulab.support.waiting import wait_for

pytestmark = pytest.mark.thorough


def addresses(gpulab):
    return [
        connection.raddr.ip if connection.raddr else connection.laddr.ip
        for process in gpulab.processes()
        for connection in process.net_connections("inet")
    ]


def test_every_socket_is_on_loopback(gpulab):
    assert set(addresses(gpulab)) == {"127.0.0.1"}


def test_etcd_has_no_port_and_its_folder_is_private(gpulab):
    assert gpulab.process("etcd").net_connections("inet") == []
    for path in (gpulab.folder, gpulab.folder / "kubeconfig", *gpulab.folder.glob("pki/*")):
        assert path.stat().st_mode & 0o077 == 0, path


def test_the_api_server_refuses_strangers(gpulab):
    port = json.loads((gpulab.folder / "supervisor.json").read_text())["port"]
    trust = ssl.create_default_context(cafile=gpulab.folder / "pki" / "ca.crt")
    stranger = http.client.HTTPSConnection("127.0.0.1", port, context=trust)
    stranger.request("GET", "/version")
    assert stranger.getresponse().status == 401


def test_the_api_server_cannot_dial_a_fake_pod(gpulab):
    kube, pod = gpulab.kube, Ref(POD, "far", "default")
    kube.create(new(pod, spec={"containers": [{"name": "c", "image": "busybox:1.37"}]}))
    wait_for("its address", lambda: None if "podIP" in kube.get(pod)["status"] else "none", 30)
    with pytest.raises(ApiError, match="No running controller serves this address"):
        kube.send("GET", kube.path(pod, "proxy/"))
    kube.delete(pod, grace=0)


@pytest.mark.slow
def test_the_users_kubeconfig_is_neither_read_nor_written(other, tmp_path):
    # Whoever opened this pipe would hang there.
    theirs = tmp_path / ".kube" / "config"
    theirs.parent.mkdir()
    os.mkfifo(theirs)
    env = {"HOME": str(tmp_path), "KUBECONFIG": str(theirs), "GPULAB_CACHE": str(cache())}
    Driver(other.home, other.name, env=env)("run", "kueue-partial-admission")
    assert list(tmp_path.rglob("*")) == [theirs.parent, theirs]
    assert theirs.is_fifo()
