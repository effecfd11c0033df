"""What is wrong with any host is said of each, before any is changed."""

import re

import pytest

from gpulab.spec.lab import default_pins


@pytest.fixture(scope="module")
def good(site):
    return site.start(2, driver="580.126.20")


def test_doctor_prints_each_hosts_facts(site, good):
    output = site.lab({2: {}})("doctor")
    for row in (
        r"os +debian 12",
        r"cgroup +v[12]",
        r"GPUs +8 x Stand-in H100, 81559 MiB",
        r"driver +580.126.20, CUDA 13.0; `up` installs 615",
        r"Secure Boot +off",
        r"pod network +10.244.0.0/16",
        r"containerd +none",
        r"Kubernetes +none",
    ):
        assert re.search(rf"^  ok +{row}", output, re.MULTILINE), output


def test_every_fault_is_reported_and_no_host_is_changed(site, good):
    site.start(3, driver="", gpus=0)
    odd = site.start(4)
    odd.exec_run(["sh", "-c", "echo 'ID=alpine' > /etc/os-release; mkdir -m 700 /etc/kubernetes"])
    odd.exec_run(["touch", "/etc/kubernetes/kubelet.conf"])
    same = {"ssh_hostname": site.address(2)}
    (changed := site.folder / "changed").write_text(f"{site.address(2)} {site.key}\n")
    (none := site.folder / "none").touch()
    listed = {
        2: {},
        3: {},
        4: {},
        5: {},
        6: same | {"ssh_key": str(site.folder / "wrong-key")},
        7: same | {"ssh_user": "guest", "node_name": "$(reboot)"},
        8: same | {"ssh_known_hosts_file": str(changed)},
        9: same | {"ssh_known_hosts_file": str(none)},
    }
    lab = site.lab(listed)
    output = lab("up", code=3)
    for number, said in [
        (3, "GPUs: 0 devices"),
        (4, "os: alpine"),
        (4, "Kubernetes: in another cluster"),
        (5, "ssh: Could not connect"),
        (6, "ssh: Authentication error"),
        (7, "root: no"),
        (7, "Kubernetes: unknown"),
        (7, "node name: $(reboot)"),
        (8, "ssh: SSH host key error"),
        (9, "ssh: SSH error (StrictPolicy: No host key"),
    ]:
        assert f"{site.address(number)}: {said}" in output
    assert f"{site.address(2)}: " not in output
    assert good.exec_run("test -e /var/lib/gpulab").exit_code == 1
    assert not lab.folder.exists()


def test_a_host_whose_gpus_or_network_cannot_work_is_refused(site, good):
    script = r"""echo 0x1db4 > /sys/bus/pci/devices/0000:01:00.0/device
        ip route add 10.244.128.0/17 dev eth0
        mount -t tmpfs tmpfs /sys/firmware; mkdir -p /sys/firmware/efi/efivars
        printf '\6\0\0\0\1' > /sys/firmware/efi/efivars/SecureBoot-8be4df61"""
    assert site.start(10, driver="580.126.20").exec_run(["sh", "-ec", script]).exit_code == 0
    output = site.lab({10: {}})("up", code=3)
    assert "0000:01:00.0 (10de:1db4) is older than Turing" in output
    assert "10.244.0.0/16 overlaps the host's 10.244.128.0/17" in output
    assert "Secure Boot: on, and it would refuse the module" in output
    assert "overlaps" not in site.lab({10: {}}, pod_network="100.64.0.0/16")("up", code=3)


def test_pyinfra_changes_no_host_if_one_fails_a_check(site, good):
    lab = site.lab({2: {}, 11: {"ssh_hostname": site.address(2), "ssh_user": "guest"}})
    said = site.pyinfra(lab, "-y", code=1)
    assert f"{site.address(11)}: root: no" in said and "Traceback" not in said
    assert "--limit leaves out @local" in site.pyinfra(lab, "-y", "--limit", "nodes", code=2)
    assert good.exec_run("test -e /var/lib/gpulab").exit_code == 1


def test_a_download_that_does_not_match_its_lock_is_not_installed(site, good):
    # The mirror's runc is a real one, but not the release whose checksum is in the lock.
    pins = {name: pin for name, pin in site.settings["pins"].items() if name != "runc"}
    (served,) = site.folder.parent.glob("mirrors0/files/github.com/opencontainers/runc/*/*/*")
    lab = site.lab({2: {}}, pins=pins)
    served.with_name(default_pins()["runc"]).symlink_to(served)
    assert re.search(r"cannot download .*runc.*\n +SHA256 did not match", lab("up", code=3))
    assert good.exec_run("test -e /opt/gpulab/bin/kubelet").exit_code == 1
    lab("down", "--yes")
