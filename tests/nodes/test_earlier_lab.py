"""A lab with a version 1 `hosts.json` has containerd at its usual paths, and keeps it there."""

import json
import re

import pytest

from rig import host_docker


@pytest.fixture(scope="module")
def machine(site):
    site.settings["driver"] = "host"  # such a lab has to say so
    folder = site.lab({}).folder
    folder.mkdir(parents=True)
    state = {"version": 1, "mark": "gpus-0123456789abcdef", "control_plane": site.address(2)}
    (folder / "hosts.json").write_text(json.dumps(state))
    return site.start(2)


def test_it_is_brought_up_in_place(site, machine):
    lab = site.lab({2: {}})
    lab("up")
    assert machine.exec_run("systemctl is-active containerd").exit_code == 0
    assert machine.exec_run("test -e /opt/gpulab").exit_code == 1
    assert json.loads((lab.folder / "hosts.json").read_text())["version"] == 1
    assert lab("up") == "Lab 'gpus' is up. No changes.\n"


def test_it_refuses_a_host_with_docker(site, machine):
    host_docker.install(site.start(3))
    said = site.lab({2: {}, 3: {}})("up", code=3)
    assert re.search(rf"{site.address(3)}: containerd: .*\n.*an earlier gpulab made", said)


def test_it_is_taken_down(site, machine):
    assert "is gone" in site.lab({2: {}})("down", "--yes")
    left = "find /usr/local/bin /opt /etc/containerd /var/lib/containerd /var/lib/gpulab -type f"
    found = machine.exec_run(left, stderr=False).output.decode().split()
    assert sorted(found) == ["/etc/containerd/conf.d/rig.toml", "/usr/local/bin/nvidia-smi"]
    for program in ("kube", "etcd", "containerd"):
        assert machine.exec_run(f"pgrep {program}").output == b""
