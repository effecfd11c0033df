"""What is wrong with any host is said of each, before any is changed."""

import re

import pytest

from gpulab.spec.pins import default_pins


@pytest.fixture(scope="module")
def good(site):
    return site.start(2, driver="580.126.20")


def test_doctor_prints_each_hosts_facts(site, good):
    output = site.lab({2: {}})("doctor")
    for row in (
        r"os +debian 12",
        r"cgroup +v[12]",
        r"GPUs +8 x Stand-in H100, 81559 MiB",
        r"driver +580.126.20, CUDA 13.0; `up` brings 615",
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


def test_a_download_that_does_not_match_its_lock_is_not_installed(site, good):
    # The mirror's runc is a real one, but not the release whose checksum is in the lock.
    pins = {name: pin for name, pin in site.settings["pins"].items() if name != "runc"}
    (served,) = site.folder.parent.glob("mirrors0/files/github.com/opencontainers/runc/*/*/*")
    lab = site.lab({2: {}}, pins=pins)
    served.with_name(default_pins()["runc"]).symlink_to(served)
    assert "does not match its checksum" in lab("up", code=3)
    assert good.exec_run("test -e /usr/local/bin/kubelet").exit_code == 1
    lab("down", "--yes")
