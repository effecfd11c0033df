"""The life of a real three-host kubeadm cluster. Each test goes on from the last."""

import json
import re
from pathlib import Path

import pytest

from driver import read_until
from gpulab.documents import dig
from gpulab.hardware.shape import GPU
from gpulab.kube.objects import NODE, POD, SECRET, Ref, is_true, labels, name, new, phase
from gpulab.spec.lab import default_pins
from gpulab.support import timeouts
from gpulab.support.waiting import wait_for
from rig import host_docker

TWO = {2: {}, 3: {"rack": "rack-2"}}
THREE = TWO | {4: {"block": "block-2", "rack": "rack-3"}}
TOKEN = re.compile(r"\b[a-z0-9]{6}\.[a-z0-9]{16}\b")


@pytest.fixture(scope="module")
def machines(site):
    return {number: site.start(number) for number in THREE}


@pytest.fixture(scope="module", autouse=True)
def their_container(machines):
    """One host comes with Docker, and with a container that must run throughout."""
    host_docker.install(machines[3])
    return host_docker.start(machines[3], "sleep", "86400")


def reaches_the_pods_of(there, here):
    gateway = there.exec_run("ip -4 -o address show dev gpulab").output.split()[3]
    return here.exec_run(["busybox", "ping", "-c1", "-W5", gateway.decode()[:-3]]).exit_code == 0


def is_marked(machine):
    return machine.exec_run("test -e /var/lib/gpulab").exit_code == 0


def test_a_run_that_is_cut_off_converges_on_the_next(site, machines):
    lab = site.lab(TWO)
    assert "start Kubernetes" in lab("up", "--dry")
    assert not is_marked(machines[2])
    for stage in ("download kubelet", "Fetch the kubeconfig", "join as host-3"):
        with lab.started("up") as up:
            read_until(up, stage)
            up.kill()
    lab("up")
    assert [is_true(node, "Ready") for node in lab.kube.items(NODE)] == [True, True]
    assert (lab.folder / "kubeconfig").stat().st_mode & 0o077 == 0


def test_pyinfra_joins_an_added_host_and_no_log_has_the_token(site, machines):
    lab = site.lab(THREE)
    said = site.pyinfra(lab, "-y", "-vvv", "--debug")
    assert "join as host-4" in said and "client-key-data" not in said
    # pyinfra's table of results has the hosts, and those that changed, failed and did not change.
    assert re.search(r"Join the cluster +4 +1 +- +3", said.rpartition("Results:")[2])
    on_host = machines[4].exec_run(["sh", "-c", "journalctl; grep -r . /var/lib/gpulab"]).output
    assert not TOKEN.search(said + on_host.decode())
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


def test_the_pod_network_spans_hosts(site, machines):
    assert reaches_the_pods_of(machines[4], machines[3])
    kube = site.lab(THREE).kube

    def run(pod, node, command, until):
        container = {"name": "work", "image": "busybox:1.37", "command": command}
        spec = {"nodeName": node, "restartPolicy": "Never", "containers": [container]}
        kube.create(new(ref := Ref(POD, pod, "default"), spec=spec))

        def other_phase():
            return None if (found := phase(kube.get(ref))) == until else found

        wait_for(pod, other_phase, timeouts.CLUSTER)
        return kube.get(ref)

    # Both ways through the host on which Docker drops what it does not know.
    address = dig(run("listen", "host-3", ["sleep", "600"], "Running"), "status", "podIP")
    run("ping", "host-4", ["/bin/busybox", "ping", "-c1", "-w30", address], "Succeeded")
    for pod in ("listen", "ping"):
        kube.delete(Ref(POD, pod, "default"), grace=0)


def test_docker_still_works_after_up(site, machines, their_container):
    assert host_docker.is_running(machines[3], their_container)
    assert host_docker.reaches(machines[3], site.address(2))
    assert re.search(r"ok +containerd +1.*runs its own beside it", site.lab(THREE)("doctor"))


def test_what_was_edited_on_a_host_is_shown_and_then_repaired(site, machines):
    lab, config = site.lab(THREE), "/etc/gpulab/containerd/config.toml"
    script = f"""sed -i 's/SystemdCgroup = true/SystemdCgroup = false/' {config}
        echo >> /opt/gpulab/cni/portmap; systemctl stop kubelet"""
    assert machines[4].exec_run(["sh", "-ec", script]).exit_code == 0
    expected = ["download cni-plugins v1.1.1", f"write {config}", "start gpulab-containerd"]
    for options in (["--dry"], []):
        changes = re.findall(r"(172\.30\.0\.\d+): (.*)", lab("up", *options))
        assert changes == [(site.address(4), doing) for doing in (*expected, "start kubelet")]
    assert b"SystemdCgroup = true" in machines[4].exec_run(["cat", config]).output
    assert lab("up") == "Lab 'gpus' is up. No changes.\n"


def test_the_same_settings_in_another_layout_are_only_loaded(site, machines):
    """The GPU Operator writes the file back so. A run that was cut off leaves it unloaded, too."""
    machines[4].exec_run(["sed", "-i", "s/^/  /", "/etc/gpulab/containerd/config.toml"])
    changes = re.findall(r"172\.30\.0\.\d+: (.*)", site.lab(THREE)("up"))
    assert changes == ["start gpulab-containerd"]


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
    said = site.lab(THREE)("up")
    assert "download" not in said and "join" not in said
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
    host.exec_run(["sh", "-c", "touch /opt/gpulab/bin/theirs"])
    assert "is gone" in site.lab({})("down", "--yes")
    assert not any(map(is_marked, machines.values()))
    left = host.exec_run("find /usr/local/bin /opt /etc/gpulab -type f").output.split()
    assert sorted(Path(each.decode()).name for each in left) == ["nvidia-smi", "rig.toml", "theirs"]
    assert machines[2].exec_run("pgrep 'kube|shim|etcd'").output == b""
    assert re.search(r"ok +Kubernetes +none", site.lab(THREE)("doctor"))


def test_docker_still_works_after_down(site, machines, their_container):
    assert not is_marked(machines[3])
    assert host_docker.is_running(machines[3], their_container)
    assert host_docker.reaches(machines[3], site.address(2))
    assert machines[3].exec_run("systemctl restart containerd docker").exit_code == 0
    assert host_docker.reaches(machines[3], site.address(2))
