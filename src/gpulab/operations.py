"""pyinfra operations for Helm releases, Kubernetes manifests and NVIDIA's driver."""

import json
from collections.abc import Generator
from typing import Any

from pyinfra import host
from pyinfra.api import StringCommand, operation
from pyinfra.facts.deb import DebPackages
from pyinfra.facts.server import Command, KernelVersion
from pyinfra.operations import apt

from gpulab.facts import (
    SERVER_SIDE,
    HelmReleases,
    HelmValues,
    ManifestDiffers,
    NvidiaDevices,
    client,
)

__all__ = ["helm_release", "manifest", "nvidia_driver"]

#: What a pyinfra operation yields: its commands, as objects or as text.
Commands = Generator[Any, None, None]

_PINNING = "nvidia-driver-pinning-"


@operation()
def helm_release(
    release: str,
    chart: str | None = None,
    namespace: str = "default",
    version: str | None = None,
    repo: str | None = None,
    values: dict[str, Any] | None = None,
    present: bool = True,
    lab: str | None = None,
) -> Commands:
    """Install, upgrade or uninstall a Helm release.

    + release: the name of the release
    + chart: a name in ``repo``, an ``oci://`` address, or a path on the host
    + namespace: its namespace, which is made if need be
    + version: the chart's version; by default, any that is deployed will do
    + repo: the address of a chart repository
    + values: all the values to lay over the chart's own
    + present: whether the release should exist
    + lab: the name of a lab, for use on ``@local``; by default, the host's own Helm and cluster

    A release is upgraded if its version or values differ, or its last upgrade failed. The values
    go to Helm on standard input, so no command line shows them.

    **Example:**

    .. code:: python

        operations.helm_release(
            name="Install the team's queues",
            release="queues",
            chart="charts/queues",
            values={"teams": ["vision", "speech"]},
            lab="local",
        )
    """
    found = host.get_fact(HelmReleases, namespace=namespace, lab=lab).get(release)
    if not present:
        if found:
            yield client("helm", lab, "uninstall", release, f"--namespace={namespace}")
        else:
            host.noop(f"release {release} is not installed")
        return
    if chart is None:
        raise ValueError("helm_release needs a chart, unless present=False")
    wanted = json.dumps(values or {})
    if (
        found
        and found["status"] == "deployed"
        and (not version or found["chart"].endswith(_endings(version)))
        and host.get_fact(HelmValues, release, namespace, lab) == json.loads(wanted)
    ):
        host.noop(f"release {release} is deployed with these values")
        return
    options = [f"--{key}={value}" for key, value in (("version", version), ("repo", repo)) if value]
    options += [f"--namespace={namespace}", "--create-namespace", "--reset-values", "--values=-"]
    upgrade = client("helm", lab, "upgrade", "--install", release, chart, *options)
    yield StringCommand(upgrade, _stdin=wanted)


def _endings(version: str) -> tuple[str, str]:
    """Helm finds a chart's version with or without its `v`."""
    return f"-{version.removeprefix('v')}", f"-v{version.removeprefix('v')}"


@operation()
def manifest(
    path: str, namespace: str | None = None, present: bool = True, lab: str | None = None
) -> Commands:
    """Apply or delete the Kubernetes objects in a manifest.

    + path: a file or folder of manifests on the host
    + namespace: for objects that name none
    + present: whether the objects should exist
    + lab: the name of a lab, for use on ``@local``; by default, the host's own kubectl and cluster

    Objects are applied on the server, so a field that someone has edited is set back.

    **Example:**

    .. code:: python

        operations.manifest(name="Apply the queues", path="queues.yaml", lab="local")
    """
    which = [f"--filename={path}", *([f"--namespace={namespace}"] if namespace else [])]
    if present:
        if host.get_fact(ManifestDiffers, path=path, namespace=namespace, lab=lab):
            yield client("kubectl", lab, "apply", *SERVER_SIDE, *which)
        else:
            host.noop(f"the objects of {path} are up to date")
        return
    which.append("--ignore-not-found")
    # If they cannot be looked for, the delete is tried, and says why.
    look = f"{client('kubectl', lab, 'get', *which, '--output=name')} 2> /dev/null || echo unknown"
    if host.get_fact(Command, look):
        yield client("kubectl", lab, "delete", *which)
    else:
        host.noop(f"the objects of {path} do not exist")


@operation()
def nvidia_driver(version: str) -> Commands:
    """Install a version of NVIDIA's open driver with apt. A host loads it at its next reboot.

    + version: a whole version, such as ``615.71.09``

    It takes root, and NVIDIA's CUDA repository, which the package ``cuda-keyring`` adds to apt. A
    host with an NVSwitch also gets the fabric manager.

    **Example:**

    .. code:: python

        driver = operations.nvidia_driver(name="Install r615", version="615.71.09", _sudo=True)
        server.reboot(name="Load it", _if=driver.did_change, _sudo=True)
    """
    pinning, packages = _PINNING + version, ["nvidia-open"]
    if any(device["kind"] == "nvswitch" for device in host.get_fact(NvidiaDevices)):
        packages.append("nvidia-fabricmanager")
    installed = host.get_fact(DebPackages)
    found = (installed.get(package, ()) for package in packages)
    if pinning in installed and all(any(v.startswith(version) for v in each) for each in found):
        host.noop(f"driver {version} is installed")
        return
    yield "DEBIAN_FRONTEND=noninteractive dpkg --configure -a"  # an install may have been cut off
    yield from apt.update._inner()
    # Driver packages carry no branch in their names: a pinning package picks it, one at a time.
    others = [name for name in installed if name.startswith(_PINNING) and name != pinning]
    yield from apt.packages._inner(others, present=False, purge=True)
    yield from apt.packages._inner([pinning])
    headers = f"linux-headers-{host.get_fact(KernelVersion)}"
    if host.get_fact(Command, f"apt-cache show {headers} 2> /dev/null || true"):
        yield from apt.packages._inner([headers])
    yield from apt.packages._inner(packages, latest=True)
