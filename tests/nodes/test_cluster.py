"""The life of a real three-host kubeadm cluster. Each test goes on from the last."""

import json
import re
import subprocess
import sys
from pathlib import Path

import pytest

from driver import REPOSITORY, read_until
from gpulab.hardware.shape import GPU
from gpulab.kube.objects import NODE, SECRET, Ref, is_true, labels, name
from gpulab.spec.pins import default_pins

TWO = {2: {}, 3: {"rack": "rack-2"}}
THREE = TWO | {4: {"block": "block-2", "rack": "rack-3"}}
TOKEN = re.compile(r"\b[a-z0-9]{6}\.[a-z0-9]{16}\b")


@pytest.fixture(scope="module")
def machines(site):
    return {number: site.start(number) for number in THREE}


def reaches_the_pods_of(there, here):
    gateway = there.exec_run("ip -4 -o address show dev gpulab").output.split()[3]
    return here.exec_run(["busybox", "ping", "-c1", "-W5", gateway.decode()[:-3]]).exit_code == 0


def is_marked(machine):
    return machine.exec_run("test -e /var/lib/gpulab").exit_code == 0


def test_a_run_that_is_cut_off_converges_on_the_next(site, machines):
    lab = site.lab(TWO)
    assert "start Kubernetes" in lab("up", "--dry")
    assert not is_marked(machines[2])
    for stage in ("download containerd", "Fetch the kubeconfig", "join as host-3"):
        with lab.started("up") as up:
            read_until(up, stage)
            up.kill()
    lab("up")
    assert [is_true(node, "Ready") for node in lab.kube.items(NODE)] == [True, True]
    assert (lab.folder / "kubeconfig").stat().st_mode & 0o077 == 0


def test_pyinfra_joins_an_added_host_and_no_log_has_the_token(site, machines):
    lab = site.lab(THREE)
    command = [Path(sys.executable).with_name("pyinfra"), lab.options[-1], "deploy.py"]
    done = subprocess.run(
        [*command, "-y", "-vvv", "--debug"],
        cwd=REPOSITORY,
        env=lab.env,
        capture_output=True,
        text=True,
    )
    assert done.returncode == 0, done.stderr[-3000:]
    assert "join as host-4" in done.stderr
    on_host = machines[4].exec_run(["sh", "-c", "journalctl; grep -r . /var/lib/gpulab"]).output
    assert not TOKEN.search(done.stdout + done.stderr + on_host.decode())
    tokens = [each for each in lab.kube.items(SECRET, "kube-system") if "bootstrap" in name(each)]
    assert tokens == []
    racks = {name(node): labels(node)["gpulab.dev/rack"] for node in lab.kube.items(NODE)}
    assert racks == {"host-2": "rack-1", "host-3": "rack-2", "host-4": "rack-3"}


def test_a_kueue_scenario_runs_scaled_down_and_a_second_up_changes_nothing(site, machines):
    lab = site.lab(THREE, components=["kueue"])
    assert "this cluster has 0" in lab("run", "kueue-preemption", code=2)
    # The test stands in for the device plugin. gpulab itself never fakes a GPU on these nodes.
    offer = {"status": {"capacity": {GPU: "8"}, "allocatable": {GPU: "8"}}}
    for machine in machines.values():
        lab.kube.patch(Ref(NODE, machine.name), offer, "status")
    output = lab("run", "kueue-preemption")
    assert "divided by 2" in output and "PASSED" in output
    assert lab("up") == "Lab 'gpus' is up. No changes.\n"


def test_the_pod_network_spans_hosts(machines):
    assert reaches_the_pods_of(machines[4], machines[3])


def test_host_drivers_are_upgraded_one_at_a_time_and_only_with_consent(site, machines):
    def loaded(number):
        return machines[number].exec_run("cat /run/rig-driver").output.decode().strip()

    for number in (2, 4):
        older = "echo 580.126.20 > /etc/rig-driver; /rig/load 580.126.20"
        machines[number].exec_run(["sh", "-c", older])
    lab, wanted = site.lab(THREE, components=["kueue"]), default_pins()["driver"]
    assert "was not approved" in lab("up", code=2)
    assert not any(node["spec"].get("unschedulable") for node in lab.kube.items(NODE))

    assert "was not approved" in lab("up", code=2, stdin="y\nn\n")
    assert (loaded(2), loaded(4)) == (wanted, "580.126.20")
    assert f"Reboot {site.address(3)}" not in lab("up", "--yes")
    assert loaded(4) == wanted
    assert reaches_the_pods_of(machines[4], machines[3])
    assert not any(node["spec"].get("unschedulable") for node in lab.kube.items(NODE))


def test_a_mark_that_only_root_can_read_is_still_the_labs(site, machines):
    machines[3].exec_run("chmod -R go= /var/lib/gpulab")
    assert site.lab(THREE)("up") == "Lab 'gpus' is up. No changes.\n"


def test_a_host_that_is_dropped_from_the_inventory_is_named_and_stays_connected(site, machines):
    lab, named = site.lab(TWO), rf"{site.address(4)}:?\s.*not in the inventory"
    said = lab("up")
    assert re.search(named, said) and "No changes" in said
    assert re.search(named, lab("doctor"))
    assert reaches_the_pods_of(machines[4], machines[3])
    assert "the control plane; list it again" in site.lab({3: THREE[3]})("up", code=2)


def test_down_asks_first_about_the_dropped_host_too(site, machines):
    lab = site.lab(TWO)
    assert f"containerd, with their data, from {site.address(4)}" in lab("down", code=2)
    assert len(lab.kube.items(NODE)) == 3


def test_down_keeps_the_hosts_that_it_cannot_clean(site, machines):
    machines[3].exec_run("mv /etc/sudoers.d/admin /root")
    machines[4].exec_run("systemctl stop ssh")
    lab = site.lab(TWO)
    said = lab("down", "--yes", code=3)
    assert f"{site.address(3)}: the SSH user is not root" in said
    assert f"{site.address(4)}: Could not connect" in said
    assert list(map(is_marked, machines.values())) == [False, True, True]
    stored = json.loads((lab.folder / "hosts.json").read_text())["hosts"]
    assert [host["name"] for host in stored] == [site.address(3), site.address(4)]
    machines[3].exec_run("mv /root/admin /etc/sudoers.d")
    machines[4].exec_run("systemctl start ssh")


def test_down_needs_no_listed_host_and_removes_only_what_gpulab_installed(site, machines):
    host = machines[3]
    host.exec_run(["sh", "-c", "touch /usr/local/bin/theirs /opt/cni/bin/theirs"])
    assert "is gone" in site.lab({})("down", "--yes")
    assert not any(map(is_marked, machines.values()))
    left = host.exec_run("find /usr/local/bin /opt/cni /etc/containerd -type f").output.split()
    assert sorted(Path(each.decode()).name for each in left) == [
        "nvidia-smi", "rig.toml", "theirs", "theirs",
    ]  # fmt: skip
    assert machines[2].exec_run("pgrep 'kube|shim|etcd'").output == b""
    assert re.search(r"ok +Kubernetes +none", site.lab(THREE)("doctor"))
