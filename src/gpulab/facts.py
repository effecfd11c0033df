"""pyinfra facts about NVIDIA GPUs, Helm releases and Kubernetes manifests. They only read.

pyinfra my-nodes.py fact gpulab.facts.NvidiaDriver
"""

import csv
import json
from shlex import join, quote
from typing import Any, TypedDict

from pyinfra.api import FactBase

from gpulab.artifacts import conda, kubernetes
from gpulab.spec.lab import default_pins, lab_folder
from gpulab.support.versions import first_version

__all__ = [
    "HelmReleases",
    "HelmValues",
    "ManifestDiffers",
    "NvidiaDevices",
    "NvidiaDriver",
    "SecureBoot",
]


def key_values(output: list[str]) -> dict[str, list[str]]:
    """A script's `key=value` lines. A key with no value is left out."""
    found: dict[str, list[str]] = {}
    for key, _, value in (line.partition("=") for line in output):
        if value.strip():
            found.setdefault(key, []).append(value.strip())
    return found


class NvidiaDevice(TypedDict):
    address: str
    kind: str
    device_id: int


class NvidiaDevices(FactBase[list[NvidiaDevice]]):
    """Returns NVIDIA's GPUs and NVSwitches on the PCI bus, whether or not a driver is loaded:

    .. code:: python

        [{"address": "0000:18:00.0", "kind": "gpu", "device_id": 0x2330}]
    """

    default = list

    def command(self) -> str:
        return """for device in /sys/bus/pci/devices/*; do
              [ "$(cat "$device/vendor")" != 0x10de ] ||
                echo "${device##*/}" $(cat "$device/class" "$device/device")
            done 2> /dev/null"""

    def process(self, output: list[str]) -> list[NvidiaDevice]:
        return [
            NvidiaDevice(address=address, kind=kind, device_id=int(device_id, 16))
            for address, pci_class, device_id in map(str.split, output)
            for prefix, kind in (("0x03", "gpu"), ("0x0680", "nvswitch"))
            if pci_class.startswith(prefix)
        ]


class NvidiaGpu(TypedDict):
    name: str
    memory_mib: int | None


class NvidiaDriverInfo(TypedDict):
    version: str | None
    cuda: str | None
    on_host: bool
    gpus: list[NvidiaGpu]


class NvidiaDriver(FactBase[NvidiaDriverInfo]):
    """Returns the loaded NVIDIA driver, and what it says of each GPU. What it does not say is None.

    ``on_host`` is true for a driver that is installed on the host itself. One that the GPU
    Operator loaded tells more than its version only to root.

    .. code:: python

        {
            "version": "615.71.09",
            "cuda": "13.4",
            "on_host": True,
            "gpus": [{"name": "NVIDIA H100 80GB HBM3", "memory_mib": 81559}],
        }
    """

    @staticmethod
    def default() -> NvidiaDriverInfo:
        return NvidiaDriverInfo(version=None, cuda=None, on_host=False, gpus=[])

    def command(self) -> str:
        # The GPU Operator keeps its driver, and nvidia-smi with it, under a root of its own.
        return """sed -n 's/^NVRM version:/module=/p' /proc/driver/nvidia/version 2> /dev/null
            smi() {
              if command -v nvidia-smi > /dev/null; then nvidia-smi "$@"
              else PATH=$PATH:/usr/sbin chroot /run/nvidia/driver nvidia-smi "$@"; fi
            } 2> /dev/null
            command -v nvidia-smi | sed 's/^/on_host=/'
            fields=name,driver_version,memory.total
            rows=$(smi --query-gpu=$fields --format=csv,noheader,nounits) &&
              echo "$rows" | sed 's/^/gpu=/'
            smi --query --xml-format | sed -En 's|.*<(cuda(_umd)?)_version>(.*)</.*|\\1=\\3|p'"""

    def process(self, output: list[str]) -> NvidiaDriverInfo:
        lines = key_values(output)
        rows = [r for r in csv.reader(lines.get("gpu", []), skipinitialspace=True) if len(r) == 3]

        def version(key: str) -> str | None:
            return first_version(lines.get(key, [""])[0])

        return NvidiaDriverInfo(
            version=first_version(rows[0][1] if rows else "") or version("module"),
            # From r610 the second is deprecated, and may hold a notice that names another version.
            cuda=version("cuda_umd") or version("cuda"),
            on_host="on_host" in lines,
            gpus=[
                NvidiaGpu(name=name, memory_mib=int(memory) if memory.isdecimal() else None)
                for name, _, memory in rows
            ],
        )


class SecureBootInfo(TypedDict):
    enabled: bool
    dkms_key_enrolled: bool


class SecureBoot(FactBase[SecureBootInfo]):
    """Returns whether Secure Boot is on, and whether it trusts the modules that DKMS builds.

    The second takes root, and ``mokutil``.

    .. code:: python

        {"enabled": True, "dkms_key_enrolled": False}
    """

    @staticmethod
    def default() -> SecureBootInfo:
        return SecureBootInfo(enabled=False, dkms_key_enrolled=False)

    def command(self) -> str:
        # The variable's value follows four bytes of attributes. The keys are Ubuntu's and Debian's.
        return """{ echo "enabled=$(od -An -tu1 -j4 -N1 /sys/firmware/efi/efivars/SecureBoot-*)"
            for key in /var/lib/shim-signed/mok/MOK.der /var/lib/dkms/mok.pub; do
              echo "key=$(mokutil --test-key $key)"
            done; } 2> /dev/null"""

    def process(self, output: list[str]) -> SecureBootInfo:
        lines = key_values(output)
        return SecureBootInfo(
            enabled=lines.get("enabled") == ["1"],
            dkms_key_enrolled=any("is already enrolled" in said for said in lines.get("key", [])),
        )


def command_line(program: str, lab: str | None, *arguments: str) -> str:
    """A command line for `helm` or `kubectl`: the host's own, or else gpulab's, set to a lab."""
    if lab is None:
        return join([program, *arguments])
    if program == "helm":
        path = conda.HELM.at(default_pins()["helm"]).ensure_program(program)
    else:
        path = kubernetes.default_kubectl()
    return join([str(path), f"--kubeconfig={lab_folder(lab) / 'kubeconfig'}", *arguments])


def _once_up(lab: str | None, command: str) -> str:
    """A lab that the same deploy is still to make has nothing in it."""
    if lab is None:
        return command
    return f"[ ! -e {quote(str(lab_folder(lab) / 'kubeconfig'))} ] || {command}"


class HelmReleases(FactBase[dict[str, dict[str, str]]]):
    """Returns the Helm releases of a namespace, in any state, as ``helm list`` has them:

    .. code:: python

        {"podinfo": {"chart": "podinfo-6.9.2", "status": "deployed", "revision": "1", ...}}

    + namespace: where to look
    + lab: the name of a lab, for use on ``@local``; by default, the host's own Helm and cluster
    """

    default = dict

    def command(self, namespace: str = "default", lab: str | None = None) -> str:
        states = ("--deployed", "--failed", "--pending", "--uninstalling")
        arguments = ("list", f"--namespace={namespace}", *states, "--output=json")
        return _once_up(lab, command_line("helm", lab, *arguments))

    def process(self, output: list[str]) -> dict[str, dict[str, str]]:
        return {release["name"]: release for release in json.loads("\n".join(output))}


class HelmValues(FactBase[dict[str, Any]]):
    """Returns the values that a Helm release was given, without its chart's defaults:

    .. code:: python

        {"replicaCount": 2}

    + release: the name of a release that exists
    + namespace: its namespace
    + lab: as for ``HelmReleases``
    """

    default = dict

    def command(self, release: str, namespace: str = "default", lab: str | None = None) -> str:
        arguments = ("get", "values", release, f"--namespace={namespace}", "--output=json")
        return _once_up(lab, command_line("helm", lab, *arguments))

    def process(self, output: list[str]) -> dict[str, Any]:
        return json.loads("\n".join(output)) or {}


#: How `operations.manifest` applies objects, and so how they are compared.
SERVER_SIDE = ("--server-side", "--field-manager=pyinfra", "--force-conflicts")


class ManifestDiffers(FactBase[bool]):
    """Returns whether applying a manifest would change the cluster, by ``kubectl diff``.

    It is also true if that cannot tell, as when a namespace or a CRD is still to be made.

    + path: a file or folder of manifests on the host
    + namespace: for objects that name none
    + lab: as for ``HelmReleases``
    """

    def command(self, path: str, namespace: str | None = None, lab: str | None = None) -> str:
        where = [f"--namespace={namespace}"] if namespace else []
        diff = command_line("kubectl", lab, "diff", *SERVER_SIDE, f"--filename={path}", *where)
        return f"{diff} > /dev/null 2>&1; echo $?"

    def process(self, output: list[str]) -> bool:
        return output != ["0"]
