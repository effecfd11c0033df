"""When one of these fails after an edit of cluster/versions.yaml, run `make lock`."""

import re

import pytest

from gpulab.artifacts import conda, go
from gpulab.components.registry import COMPONENTS
from gpulab.documents import read_document
from gpulab.spec.lab import default_pins
from gpulab.targets.kind.cluster import KIND
from gpulab.targets.local.programs import ETCD, KWOK

PACKAGES = [value for value in vars(conda).values() if isinstance(value, conda.Package)]
MODULES = [
    ETCD,
    KWOK,
    KIND,
    *(found.module for found in COMPONENTS.values() if isinstance(found.module, go.Module)),
]
DOWNLOADS = {"kubelet": "kubeadm"} | {
    n: n for n in ("kubeadm", "containerd", "runc", "cni-plugins")
}
REAL_NODES = {*DOWNLOADS.values(), "gpu-operator", "driver", "older-gpu-operator", "older-driver"}


@pytest.mark.parametrize("arch", ["amd64", "arm64"])
@pytest.mark.parametrize(("name", "pin"), DOWNLOADS.items())
def test_a_download_is_locked_at_its_pin(name, pin, arch):
    locked = read_document(conda.LOCK.with_name("downloads.yaml")).body["downloads"]
    assert re.fullmatch("[0-9a-f]{64}", locked[f"{name} {default_pins()[pin]} {arch}"])


@pytest.mark.parametrize("package", PACKAGES, ids=lambda package: package.name)
def test_a_package_is_locked_at_its_pin_with_a_checksum(package):
    pin = default_pins()[package.pin].lstrip("v")
    rows = [r for r in read_document(conda.LOCK).body["packages"] if r["name"] == package.name]
    assert "linux-64" in {row["subdir"] for row in rows}
    for row in rows:
        assert row["version"] == pin
        assert row["file"].startswith(f"{package.name}-{pin}-{row['build']}.")
        assert re.fullmatch("[0-9a-f]{64}", row["sha256"])


@pytest.mark.parametrize("module", MODULES, ids=lambda module: module.name)
def test_a_module_is_locked_at_its_pin_and_at_no_other(module):
    pin = default_pins()[module.name]
    assert go.is_locked(module, pin)
    assert not go.is_locked(module, f"{pin}0")
    assert f"{module.path} {pin}\n" in (go.LOCKS / module.name / "go.mod").read_text()


def test_every_pin_and_every_wrapper_is_in_use():
    modules = {module.name for module in MODULES}
    assert {folder.name for folder in go.LOCKS.iterdir()} == modules
    unbuilt = {name for name, component in COMPONENTS.items() if component.is_optional}
    packages = {package.pin for package in PACKAGES}
    assert set(default_pins()) == modules | packages | unbuilt | REAL_NODES


def test_locks_hold_no_address_so_that_any_mirror_serves_them():
    files = [conda.LOCK, *go.LOCKS.glob("*/*")]
    address = re.compile(r"://|=> [./]")
    assert [file for file in files if address.search(file.read_text())] == []
