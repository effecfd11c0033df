import json
import subprocess
from dataclasses import replace
from pathlib import Path

import pytest

from gpulab.components.gpu_operator.install import GPU_OPERATOR
from gpulab.errors import InputError
from gpulab.labs import options
from gpulab.labs.options import LabOptions
from gpulab.spec.pins import default_pins
from gpulab.targets import target_for
from gpulab.targets.gpu_nodes import checks, facts, steps
from gpulab.targets.gpu_nodes.fleet import Fleet
from gpulab.targets.gpu_nodes.hosts import Host
from gpulab.targets.gpu_nodes.state import HostsState

GOOD = facts.Facts("ubuntu 24.04", "x86_64", "gpu-1", "10.0.0.1", "", 2, True, True, gpus=8)


@pytest.fixture
def describe(tmp_path):
    def described(host=None, **settings):
        inventory = tmp_path / "nodes.py"
        hosts = [("@local", {"target": "gpu_nodes", **settings}), ("gpu-1", host or {})]
        inventory.write_text(f"hosts = {hosts}")
        return options.describe(LabOptions(str(inventory)))

    return described


def test_the_default_stack_is_the_one_that_fractions_need(describe):
    values = GPU_OPERATOR.values(describe())
    assert values["driver"] == {"enabled": True, "version": default_pins()["driver"]}
    assert values["cdi"] == {"nriPluginEnabled": False}
    assert GPU_OPERATOR.values(describe(driver="host"))["driver"]["enabled"] is False


def test_an_inventory_can_ask_for_the_older_stack(describe):
    lab = target_for(describe(stack="older")).spec
    assert lab.pin("gpu-operator") == default_pins()["older-gpu-operator"]
    assert GPU_OPERATOR.values(lab)["driver"]["version"] == default_pins()["older-driver"]


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"pins": {"gpu-operator": "26.7.0"}}, "below the minimum of 26.7.1"),
        ({"pins": {"driver": "595.91.07"}}, "below the minimum of 615"),
        ({"pins": {"containerd": "1.7.24"}}, "below the minimum of 2.0"),
        ({"pins": {"kubernetes": "1.33.0"}}, "below the minimum of 1.34"),
        ({"driver": "hots"}, "did you mean 'host'"),
        ({"download_mirror": "example.com"}, "must start with https://"),
        ({"kubeadm_patches": {"KubeletConfig": {}}}, "did you mean 'KubeletConfiguration'"),
        ({"host": {"rack": "a; reboot"}}, "cannot be a label"),
        ({"host": {"address": "$(id)"}}, "not an IPv4 address"),
        ({"host": {"rakc": "a"}}, "did you mean 'rack'"),
        ({"host": {"ssh_strict_host_key_checking": "no"}}, "host keys are always checked"),
    ],
)
def test_bad_settings_are_refused_before_any_connection(describe, settings, message):
    with pytest.raises(InputError, match=message):
        target_for(describe(**settings))


def test_the_built_in_inventory_asks_for_hosts():
    with pytest.raises(InputError, match="lists no hosts"):
        target_for(options.describe(LabOptions("gpu_nodes")))


def test_a_fact_that_cannot_be_read_is_unknown():
    lines = {"gpu": ["H100, [N/A], [N/A]"], "cgroup": ["odd"], "device": ["0000:01:00.0"]}
    found = facts.parse(lines)
    assert (found.driver, found.cuda, found.cgroup) == (None, None, None)
    assert found.models == ("H100, unknown memory",)


def test_the_loaded_module_tells_the_driver_where_nvidia_smi_does_not():
    module = "NVIDIA UNIX Open Kernel Module for x86_64  615.71.09  Release Build"
    assert facts.parse({"module": [module]}).driver == "615.71.09"


@pytest.mark.parametrize(
    ("changes", "failing"),
    [
        ({}, []),
        ({"os": None}, ["os"]),
        ({"os": "ubuntu 20.04"}, ["os"]),
        ({"cgroup": None}, ["cgroup"]),
        ({"cgroup": 1}, ["cgroup"]),
        ({"driver": "615.71.09"}, ["driver"]),  # and its CUDA version is unknown
        ({"driver": "615.71.09", "cuda": "13.4", "host_driver": True}, ["driver"]),
        ({"containerd": "1.7.24"}, ["containerd"]),
        ({"data": ("/var/lib/etcd",)}, ["containerd"]),
        ({"lab": "another-labs-mark"}, ["Kubernetes"]),
        ({"unreadable": "Input/output error"}, ["Kubernetes"]),
    ],
)
def test_unknown_is_never_a_pass(describe, changes, failing):
    host, known = Host("gpu-1", {}), replace(GOOD, **changes)
    found = checks.judge(describe(), host, known, ours=False, kubernetes="v1.35.1")
    assert [check.subject for check in found if check.fix] == failing


@pytest.mark.parametrize(("loaded", "passes"), [("580.126.20", True), ("615.71.09", False)])
def test_nvidia_smi_may_fail_only_on_a_driver_that_up_replaces(describe, loaded, passes):
    known = replace(GOOD, driver=loaded, host_driver=True)
    lab, host = describe(driver="host"), Host("gpu-1", {})
    found = checks.judge(lab, host, known, ours=True, kubernetes="v1.35.1")
    assert all(check.fix is None for check in found) == passes


@pytest.mark.parametrize(
    "fields",
    [
        {"cuda_version": "13.4"},
        {"cuda_umd_version": "13.4"},
        {"cuda_version": "Deprecated; removed in CUDA 14.0", "cuda_umd_version": "13.4"},
    ],
)
def test_the_cuda_version_is_read_from_either_field(tmp_path, fields):
    xml = "".join(f"\t<{tag}>{text}</{tag}>\n" for tag, text in fields.items())
    (smi := tmp_path / "nvidia-smi").write_text(f"#!/bin/sh\necho '{xml}'")
    smi.chmod(0o755)
    fact, env = facts.Nvidia(), {"PATH": f"{tmp_path}:/usr/bin:/bin"}
    said = subprocess.check_output(["sh", "-c", fact.command()], env=env, text=True)
    assert facts.parse(fact.process(said.splitlines())).cuda == "13.4"


def test_a_mirrors_name_reaches_curl_as_one_word(describe, tmp_path):
    mirror = "https://m/a b'; touch owned; '$(touch owned)"
    (curl := tmp_path / "curl").write_text('#!/bin/sh\nfor last; do :; done; echo "$last"; exit 1')
    curl.chmod(0o755)
    _, programs, _ = steps.prepare(describe(download_mirror=mirror), "x86_64")
    env = {"PATH": f"{tmp_path}:/usr/bin:/bin", "TMPDIR": str(tmp_path)}
    done = subprocess.run(["sh", "-ec", programs.script], env=env, capture_output=True, text=True)
    assert done.stdout.startswith(f"{mirror}/") and done.stdout.endswith("/kubelet\n")


def test_a_version_1_hosts_state_opens_whole(describe):
    lab = describe()
    lab.folder.mkdir(parents=True)
    (lab.folder / "hosts.json").write_text('{"version": 1, "mark": "m", "control_plane": "gpu-1"}')
    assert Fleet(lab).read_state() == HostsState("m", "gpu-1")


def test_a_hosts_state_that_lists_its_hosts_opens_whole(describe):
    lab = describe({"ssh_user": "ubuntu"})
    sample = (Path(__file__).parents[1] / "stored" / "hosts-v1-listed.json").read_text()
    lab.folder.mkdir(parents=True)
    (stored := lab.folder / "hosts.json").write_text(sample)
    fleet = Fleet(lab)
    assert [str(host) for host in fleet.unlisted()] == ["gpu-2 (192.0.2.12)"]
    assert fleet.upgrading().name == "gpu-1"
    fleet.store(fleet.stored())
    assert json.loads(stored.read_text()) == json.loads(sample)


def test_a_name_that_passes_to_another_machine_leaves_the_first_recorded(describe):
    first = Fleet(describe({"ssh_hostname": "192.0.2.1"}))
    first.store(first.hosts)
    assert first.unlisted() == []
    second = Fleet(describe({"ssh_hostname": "192.0.2.2"}))
    assert [str(host) for host in second.unlisted()] == ["gpu-1 (192.0.2.1)"]


def test_no_password_is_stored(describe):
    secrets = dict.fromkeys(("ssh_password", "ssh_key_password", "_sudo_password"), "hunter2")
    lab = describe(secrets | {"ssh_paramiko_connect_kwargs": {"password": "hunter2"}})
    Fleet(lab).store(Fleet(lab).hosts)
    assert "hunter2" not in (lab.folder / "hosts.json").read_text()
