"""Whether a host's GPUs will work on the driver that the lab gives it."""

from collections import Counter
from collections.abc import Iterator, Mapping

from gpulab.components.gpu_operator.install import GPU_OPERATOR
from gpulab.documents import dig
from gpulab.provision.checks import Check
from gpulab.spec.hosts import HostsState
from gpulab.spec.lab import LabSpec
from gpulab.targets.gpu_nodes.facts import Facts
from gpulab.versions import at_least

#: A subject, what was found, and any fix.
Row = tuple[str, str, str | None]

#: NVIDIA numbers its PCI devices by generation, and Turing starts here.
_TURING = 0x1E00
#: The first branch without Maxwell, Pascal and Volta.
_TURING_ONLY = "590"
#: The supported systems for which NVIDIA publishes a driver image.
_IMAGES = ("ubuntu 22.04", "ubuntu 24.04", "ubuntu 26.04")
_HOST = 'set "driver": "host"'


def rows(spec: LabSpec, state: HostsState, facts: Facts) -> Iterator[Row]:
    on_hosts, loaded = state.driver == "host", facts.driver["version"]
    installs = not at_least(loaded, spec.pin("driver"))
    yield "GPUs", *_gpus(spec, facts, on_hosts, installs)
    yield "driver", *_driver(spec, facts, on_hosts)
    if _runs_driver_image(spec, state) and not _has_own_image(spec) and facts.os not in _IMAGES:
        fix = f"{_HOST}, use an LTS Ubuntu, or name your own image in the value driver.repository"
        yield "driver image", f"NVIDIA publishes none for {facts.os or 'an unknown system'}", fix
    if not facts.secure_boot["enabled"]:
        yield "Secure Boot", "off", None
    elif on_hosts and installs and not facts.secure_boot["dkms_key_enrolled"]:
        fix = "turn it off, enrol DKMS's key with `mokutil --import`, or install a signed driver"
        yield "Secure Boot", "on, and it would refuse the module that DKMS builds", fix
    elif _runs_driver_image(spec, state) and installs and not _value(spec, "usePrecompiled"):
        fix = f"turn it off, or install a signed driver and {_HOST}"
        yield "Secure Boot", "on, and it would refuse the GPU Operator's unsigned module", fix
    else:
        yield "Secure Boot", "on", None


def mixed_fleet(spec: LabSpec, state: HostsState, systems: Mapping[str, str]) -> Iterator[Check]:
    """Check that the hosts' `systems` are alike: a ClusterPolicy has one driver image."""
    if _runs_driver_image(spec, state) and not _value(spec, "nvidiaDriverCRD", "enabled"):
        first = next(iter(systems), "")
        fix = f"the GPU Operator runs one driver image: give every host the same system, or {_HOST}"
        for host, system in systems.items():
            if system != systems[first]:
                yield Check("mixed fleet", f"{system}, and {first} has {systems[first]}", fix, host)


def _runs_driver_image(spec: LabSpec, state: HostsState) -> bool:
    return state.driver == "operator" and GPU_OPERATOR.name in spec.components


def _has_own_image(spec: LabSpec) -> bool:
    return bool(_value(spec, "repository") or _value(spec, "image"))


def _value(spec: LabSpec, *keys: str) -> object:
    return dig(GPU_OPERATOR.values(spec), "driver", *keys)


def _gpus(spec: LabSpec, facts: Facts, on_hosts: bool, installs: bool) -> tuple[str, str | None]:
    models = Counter((gpu["name"], gpu["memory_mib"]) for gpu in facts.driver["gpus"])
    found = ", ".join(
        f"{count} x {model}, {f'{memory} MiB' if memory else 'unknown memory'}"
        for (model, memory), count in models.items()
    )
    found = found or f"{len(facts.gpus)} devices"
    if not facts.gpus and not models:
        return found, "use a host with NVIDIA GPUs"
    old = next((gpu for gpu in facts.gpus if gpu["device_id"] < _TURING), None)
    if old is None or not installs:
        return found, None
    found += f"; {old['address']} (10de:{old['device_id']:04x}) is older than Turing"
    if at_least(spec.pin("driver"), _TURING_ONLY):
        return found, f'driver {spec.pin("driver")} cannot run it: set "stack": "older", for r580'
    if on_hosts:
        return found, f"nvidia-open cannot run it: install {spec.pin('driver')} there yourself"
    return found, None


def _driver(spec: LabSpec, facts: Facts, on_hosts: bool) -> tuple[str, str | None]:
    """The driver that was found, and any fix. `up` installs a missing or old driver itself."""
    loaded, cuda = facts.driver["version"], facts.driver["cuda"]
    conflict = facts.driver["on_host"] and not on_hosts
    if loaded is None:
        fix = f"remove the host's driver packages, or {_HOST}"
        return ("unknown", fix) if conflict else ("none is loaded", None)
    found = f"{loaded}, CUDA {cuda or 'unknown'}"
    if conflict:
        return found, f"the GPU Operator cannot replace a host's own driver: {_HOST}"
    wanted = spec.pin("driver")
    old = not at_least(loaded, wanted)
    # Between an upgrade's install and its reboot, nvidia-smi does not match the loaded module.
    if cuda is None and not (old and on_hosts):
        return found, "see why `nvidia-smi --query` fails there"
    return f"{found}; `up` installs {wanted}" if old else found, None
