"""Rewrite cluster/locks for the pins in cluster/versions.yaml. Run it with `make lock`."""

from __future__ import annotations

import shutil
from itertools import product

import yaml

from gpulab.artifacts import conda, go
from gpulab.components.registry import COMPONENTS
from gpulab.spec.lab import default_pins
from gpulab.targets.kind.cluster import KIND
from gpulab.targets.local.programs import ETCD, KWOK

SUBDIRS = ("linux-64", "linux-aarch64")
PACKAGES = (conda.CRANE, conda.GO, conda.HELM, conda.KUBECTL, conda.KUBERNETES, conda.PROMETHEUS)
MODULES = (
    ETCD,
    KWOK,
    KIND,
    *(each.module for each in COMPONENTS.values() if isinstance(each.module, go.Module)),
)


def main() -> None:
    pins = default_pins()
    packages = []
    for subdir, package in product(SUBDIRS, PACKAGES):
        try:
            packages.append(conda.resolve(package, pins[package.pin].lstrip("v"), subdir))
        except Exception as error:  # rattler's errors share no base class
            if subdir == SUBDIRS[0]:
                raise
            print(f"not locked for {subdir}: {package.name}: {str(error).strip().splitlines()[0]}")
    body = yaml.safe_dump({"version": 1, "packages": packages}, sort_keys=False)
    conda.LOCK.write_text(f"# Written by `make lock`.\n{body}")
    for module in MODULES:
        if not go.is_locked(module, pins[module.name]):
            folder = go.LOCKS / module.name
            shutil.rmtree(folder, ignore_errors=True)
            folder.mkdir(parents=True)
            go.write_wrapper(go.Toolchain(pins["go"], folder), module, pins[module.name])
            print(f"locked {module.name} {pins[module.name]}")


if __name__ == "__main__":
    main()
