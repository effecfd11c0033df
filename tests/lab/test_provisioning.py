"""`gpulab up` and `pyinfra ... deploy.py` converge."""

import subprocess
import sys
from pathlib import Path

import pytest

from driver import REPOSITORY, Driver
from gpulab.kube.objects import CONFIG_MAP, DEPLOYMENT, NODE, Ref
from gpulab.spec.lab import default_pins

pytestmark = pytest.mark.thorough

KUEUE = Ref(DEPLOYMENT, "kueue-controller-manager", "kueue-system")


def kueue_config(gpulab):
    found = gpulab.kube.get(Ref(CONFIG_MAP, "kueue-manager-config", "kueue-system"))
    return found["data"]["controller_manager_config.yaml"]


def test_a_second_run_changes_nothing_and_needs_no_network(gpulab):
    nowhere = dict.fromkeys(["https_proxy", "HTTPS_PROXY", "GOPROXY"], "http://127.0.0.1:9")
    assert "No changes" in Driver(gpulab.home, env=nowhere)("up", "kueue")


def test_a_dry_run_lists_the_changes_and_makes_none(other):
    output = other("up", "kueue", "--dry")
    assert "Start Kubernetes" in output and "Install kueue" in output
    assert not other.folder.exists()


@pytest.mark.slow
def test_pyinfra_and_up_do_the_same_thing(other, tmp_path):
    inventory, other.env["GPULAB_FRESH"] = tmp_path / "mine.py", "1"
    data = {"target": "local", "lab": "other", "components": ["kueue"], "shape": "small"}
    inventory.write_text(f'lab = [("@local", {data})]')

    def pyinfra(flag):
        command = [Path(sys.executable).with_name("pyinfra"), inventory, "deploy.py", flag]
        done = subprocess.run(
            command, cwd=REPOSITORY, env=other.env, capture_output=True, text=True
        )
        assert done.returncode == 0, done.stderr
        return done.stderr

    pyinfra("--dry")
    assert not other.folder.exists()
    assert "Install kueue" in pyinfra("-y")
    assert len(other.status()["nodes"]) == 4
    assert "No changes" in other("up", "-i", inventory)
    # The last row of pyinfra's table of operations, where a dash is zero.
    ran, changed, failed, unchanged = pyinfra("-y").partition("Grand total")[2].split()[:4]
    assert (changed, failed) == ("-", "-")
    assert int(ran) == int(unchanged) > 0


def test_changed_values_are_applied_and_taken_back(gpulab, tmp_path):
    values = tmp_path / "values.yaml"
    values.write_text("managerConfig: {controllerManagerConfigYaml: {clientConnection: {qps: 77}}}")
    option = ("--values", f"kueue={values}")
    assert "its values changed" in gpulab("up", "kueue", "--dry", *option)
    assert "qps: 77" not in kueue_config(gpulab)

    gpulab("up", "kueue", *option)
    (mounted,) = Path(gpulab.process("kueue").cwd()).glob("*.yaml")
    assert "qps: 77" in mounted.read_text()
    assert "No changes" in gpulab("up", "kueue", *option)

    gpulab("up", "kueue")
    assert "qps: 77" not in kueue_config(gpulab)


@pytest.mark.slow
def test_values_that_stop_the_controller_are_reported_in_its_words(gpulab, tmp_path):
    values = tmp_path / "values.yaml"
    values.write_text("managerConfig: {controllerManagerConfigYaml: {fairSharring: {}}}")
    assert "fairSharring" in gpulab("up", "kueue", "--values", f"kueue={values}", code=3)
    gpulab("up", "kueue")
    assert gpulab.status()["problems"] == {}


def test_a_changed_pin_is_noticed(gpulab):
    output = gpulab("up", "kueue", "--dry", "--pin", "kueue=0.18.3")
    assert f"Install kueue v0.18.3: it is at {default_pins()['kueue']}" in output


def test_a_deleted_deployment_and_a_node_without_gpus_are_mended(gpulab):
    gpulab.kube.delete(KUEUE)
    gpulab.kube.delete(Ref(NODE, "node-1"))
    lost = {"status": {"allocatable": {"nvidia.com/gpu": "0"}}}
    gpulab.kube.patch(Ref(NODE, "node-2"), lost, "status")
    assert f"{KUEUE} is missing" in gpulab("up", "kueue")
    status = gpulab.status()
    assert [node["gpus"] for node in status["nodes"]] == [8] * 8
    assert status["problems"] == {}
