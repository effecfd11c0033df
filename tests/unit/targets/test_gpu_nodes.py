import json
import shlex
import tomllib
from dataclasses import replace
from pathlib import Path

import pytest
from pyinfra.api import Config, Inventory, State
from pyinfra.context import ctx_host

from gpulab.components.gpu_operator.install import GPU_OPERATOR, on_hosts
from gpulab.components.kai.scheduler import KAI
from gpulab.labs import options
from gpulab.labs.options import LabOptions
from gpulab.spec.hosts import PATHS, HostsState, write_hosts_state
from gpulab.spec.lab import default_pins
from gpulab.support.errors import InputError
from gpulab.targets import target_for
from gpulab.targets.gpu_nodes import checks, downloads, facts, services
from gpulab.targets.gpu_nodes.fleet import Fleet
from gpulab.targets.gpu_nodes.hosts import Host

H100 = {"address": "0000:01:00.0", "kind": "gpu", "device_id": 0x2330}
V100 = H100 | {"device_id": 0x1DB5}
GOOD = facts.Facts("ubuntu 24.04", "x86_64", "gpu-1", "10.0.0.1", "", 2, True, True, gpus=(H100,))
NEW_LAB = HostsState("mark", "gpu-1", paths="separate")
SECURE = {"enabled": True, "dkms_key_enrolled": False}
STORED = Path(__file__).parents[1] / "stored"


def loaded(version, cuda=None, on_host=True):
    return {"version": version, "cuda": cuda, "on_host": on_host, "gpus": []}


def failing(spec, state=NEW_LAB, **changes):
    """The fix of each check that fails, on a good host with these changes."""
    state = replace(state, driver=spec.settings.get("driver", "operator"))
    found = checks.judge(spec, state, Host("gpu-1", {}), replace(GOOD, **changes))
    return {check.subject: check.fix for check in found if check.fix}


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
        ({"pod_network": "10.1.0.0/24"}, "an IPv4 network from /8 to /23"),
        ({"pod_network": "10.1.0.1/16"}, "an IPv4 network from /8 to /23"),
        ({"node_group": "host"}, "did you mean 'hosts'"),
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


def test_other_deploys_hosts_and_data_are_left_alone(tmp_path):
    (inventory := tmp_path / "site.py").write_text(
        'lab = [("@local", {"target": "gpu_nodes", "node_group": "gpus"})]\n'
        'gpus = (["gpu-1"], {"timezone": "UTC", "rack": "r1"})\n'
        'web = [("www", {"rack": "not a label"})]\n'
    )
    target = target_for(options.describe(LabOptions(str(inventory))))
    assert target.listed_hosts() == [("gpu-1", {"rack": "r1"})]


@pytest.mark.parametrize(
    ("changes", "subjects"),
    [
        ({}, []),
        ({"os": None}, ["os"]),
        ({"os": "ubuntu 20.04"}, ["os"]),
        ({"cgroup": None}, ["cgroup"]),
        ({"cgroup": 1}, ["cgroup"]),
        ({"driver": loaded("615.71.09", on_host=False)}, ["driver"]),  # its CUDA is unknown
        ({"driver": loaded("615.71.09", "13.4")}, ["driver"]),
        ({"etcd_data": True}, ["Kubernetes"]),
        ({"lab": "another-labs-mark"}, ["Kubernetes"]),
        ({"lab": "mark", "joined": "v1.34.0"}, ["pin"]),
        ({"unreadable": "Input/output error"}, ["Kubernetes"]),
    ],
)
def test_unknown_is_never_a_pass(describe, changes, subjects):
    assert list(failing(describe(), **changes)) == subjects


@pytest.mark.parametrize("theirs", [{"containerd": "1.7.24"}, {"containerd_data": ("/etc/c",)}])
def test_a_hosts_own_containerd_is_refused_only_by_a_lab_that_would_replace_it(describe, theirs):
    assert failing(describe(), **theirs) == {}
    assert list(failing(describe(), HostsState("mark", "gpu-1"), **theirs)) == ["containerd"]


@pytest.mark.parametrize(("version", "passes"), [("580.126.20", True), ("615.71.09", False)])
def test_nvidia_smi_may_fail_only_on_a_driver_that_up_replaces(describe, version, passes):
    assert (failing(describe(driver="host"), driver=loaded(version)) == {}) == passes


@pytest.mark.parametrize(
    ("settings", "changes", "fix"),
    [
        ({}, {"gpus": (H100, V100)}, 'set "stack": "older"'),
        ({"stack": "older"}, {"gpus": (V100,)}, None),
        ({"stack": "older", "driver": "host"}, {"gpus": (V100,)}, "nvidia-open cannot run it"),
        (
            {"stack": "older", "driver": "host"},
            {"gpus": (V100,), "driver": loaded("580.126.20", "13.0")},
            None,
        ),
        ({}, {"gpus": (H100 | {"device_id": 0x1EB8},)}, None),  # a T4
        ({}, {"os": "debian 12"}, "use an LTS Ubuntu"),
        ({}, {"os": "ubuntu 25.04"}, "use an LTS Ubuntu"),
        ({"driver": "host"}, {"os": "debian 12"}, None),
        ({}, {"secure_boot": SECURE}, "install a signed driver and set"),
        ({"driver": "host"}, {"secure_boot": SECURE}, "mokutil --import"),
        ({"driver": "host"}, {"secure_boot": SECURE | {"dkms_key_enrolled": True}}, None),
        ({"driver": "host"}, {"secure_boot": SECURE, "driver": loaded("615.71.09", "13.4")}, None),
        ({}, {"routes": ("10.0.0.0/8",)}, 'set "pod_network"'),
        ({}, {"address": "10.244.3.4"}, 'set "pod_network"'),
        ({}, {"routes": ("0.0.0.0/1", "172.17.0.0/16", "10.243.0.1")}, None),
        ({}, {"routes": ("10.244.1.0/24",), "lab": "mark"}, None),
    ],
)
def test_what_would_fail_later_is_refused_with_its_fix(describe, settings, changes, fix):
    fixes = list(failing(describe(components=["gpu-operator"], **settings), **changes).values())
    assert [fix in found for found in fixes] == ([True] if fix else [])


def test_a_mixed_fleet_is_refused_only_with_the_operators_driver(describe):
    lab = describe(components=["gpu-operator"])
    systems = {"a": "ubuntu 24.04", "b": "ubuntu 22.04", "c": "ubuntu 24.04"}
    (check,) = checks.mixed_fleet(lab, NEW_LAB, systems)
    assert (check.where, check.found) == ("b", "ubuntu 22.04, and a has ubuntu 24.04")
    assert not list(checks.mixed_fleet(lab, replace(NEW_LAB, driver="host"), systems))


def test_the_operator_is_pointed_at_the_labs_containerd_whatever_else_it_is_given(
    describe, tmp_path
):
    (tmp_path / "mine.yaml").write_text("toolkit: {env: [{name: MINE, value: x}]}")
    lab = describe(values={"gpu-operator": "mine.yaml"})
    write_hosts_state(lab, NEW_LAB)
    env = {each["name"]: each["value"] for each in GPU_OPERATOR.values(lab)["toolkit"]["env"]}
    config = tomllib.loads(services.containerd_config(PATHS["separate"], "v2.2.1", "pause"))
    assert (env["MINE"], env["CONTAINERD_SOCKET"]) == ("x", config["grpc"]["address"])
    assert Path(env["RUNTIME_DROP_IN_CONFIG"]).match(config["imports"][0])
    write_hosts_state(lab, HostsState("mark", "gpu-1"))
    assert GPU_OPERATOR.values(lab)["toolkit"]["env"] == [{"name": "MINE", "value": "x"}]


def test_the_fraction_agents_and_the_toolkit_are_given_the_labs_own_sockets(describe):
    lab = describe(pins={"kai": "v0.18.3"})
    write_hosts_state(lab, HostsState("mark", "gpu-1", paths="separate"))
    config = tomllib.loads(services.containerd_config(PATHS["separate"], "v2.2.1", "pause"))
    nri = config["plugins"]["io.containerd.nri.v1.nri"]["socket_path"]
    assert nri.startswith(f"{config['state']}/")
    sockets = {"criSocketPath": config["grpc"]["address"], "nriSocketPath": nri}
    assert KAI.values(lab)["fractioningSpec"] == {"fractioningAgent": sockets}
    assert {"name": "NRI_SOCKET", "value": nri} in GPU_OPERATOR.values(lab)["toolkit"]["env"]


def test_a_mirrors_name_reaches_curl_as_one_word(describe):
    mirror = "https://m/a b'; touch owned; '$(touch owned)"
    lab = describe(download_mirror=mirror)
    inventory = Inventory((["@local"], {}))
    State(inventory, Config())
    with ctx_host.use(inventory.get_host("@local")):
        commands = downloads.install(lab, PATHS["separate"], [*downloads.of(lab, "amd64")][:1])
        (fetch,) = (shlex.split(str(each)) for each in commands if mirror[:11] in str(each))
    assert f"{mirror}/dl.k8s.io/release/{lab.pin('kubeadm')}/bin/linux/amd64/kubelet" in fetch


def test_a_version_2_hosts_state_opens_whole(describe):
    lab = describe({"ssh_user": "ubuntu"})
    lab.folder.mkdir(parents=True)
    (stored := lab.folder / "hosts.json").write_text(
        sample := (STORED / "hosts-v2.json").read_text()
    )
    assert on_hosts(lab) and not on_hosts(describe(driver="operator"))
    Fleet(lab).store(Fleet(lab).stored())
    assert json.loads(stored.read_text()) == json.loads(sample)


def test_a_version_1_hosts_state_opens_whole(describe):
    lab = describe()
    lab.folder.mkdir(parents=True)
    (lab.folder / "hosts.json").write_text('{"version": 1, "mark": "m", "control_plane": "gpu-1"}')
    assert Fleet(lab).read_state() == HostsState("m", "gpu-1")


def test_a_hosts_state_that_lists_its_hosts_opens_whole(describe):
    lab = describe({"ssh_user": "ubuntu"})
    sample = (STORED / "hosts-v1-listed.json").read_text()
    lab.folder.mkdir(parents=True)
    (stored := lab.folder / "hosts.json").write_text(sample)
    fleet = Fleet(lab)
    assert [str(host) for host in fleet.unlisted()] == ["gpu-2 (192.0.2.12)"]
    assert fleet.upgrading().name == "gpu-1"
    fleet.store(fleet.stored())
    assert json.loads(stored.read_text()) == json.loads(sample)


def test_a_name_that_passes_to_another_machine_leaves_the_first_recorded(describe):
    first = Fleet(describe({"ssh_hostname": "192.0.2.1"}, driver="host"))
    first.store(first.hosts)
    assert first.unlisted() == []
    second = Fleet(describe({"ssh_hostname": "192.0.2.2"}))
    assert [str(host) for host in second.unlisted()] == ["gpu-1 (192.0.2.1)"]


def test_no_password_is_stored(describe):
    secrets = dict.fromkeys(("ssh_password", "ssh_key_password", "_sudo_password"), "hunter2")
    lab = describe(
        secrets | {"ssh_paramiko_connect_kwargs": {"password": "hunter2"}}, driver="host"
    )
    Fleet(lab).store(Fleet(lab).hosts)
    assert "hunter2" not in (lab.folder / "hosts.json").read_text()
    assert "hunter2" not in str(target_for(lab).listed_hosts())
