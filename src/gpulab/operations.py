"""pyinfra operations for Helm releases, Kubernetes manifests and NVIDIA's driver."""

import json
from collections.abc import Generator
from shlex import quote
from typing import Any

from pyinfra import host
from pyinfra.api import StringCommand, operation
from pyinfra.facts.deb import DebPackages
from pyinfra.facts.server import Command, KernelVersion
from pyinfra.operations import apt

from gpulab.artifacts import helm
from gpulab.facts import (
    SERVER_SIDE,
    HelmReleases,
    HelmValues,
    ManifestDiffers,
    NvidiaDevices,
    command_line,
)
from gpulab.spec.values import fingerprint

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

    A release is upgraded if its version or values differ, a file of a local chart has changed, or
    its last upgrade failed. The values go to Helm on standard input, so no command line shows them.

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
    listed = host.get_fact(HelmReleases, namespace=namespace, lab=lab).get(release)
    if not present:
        if listed:
            yield command_line("helm", lab, *helm.uninstall_arguments(release, namespace))
        else:
            host.noop(f"release {release} is not installed")
        return
    if chart is None:
        raise ValueError("helm_release needs a chart, unless present=False")
    description = None if repo else _describe_local_chart(chart)
    wanted = helm.Release(version, _content(values or {}, description))
    found = _listed_release(listed, version, lab, is_local=bool(description)) if listed else None
    if not helm.difference(found, wanted):
        host.noop(f"release {release} is deployed with this chart and these values")
        return
    arguments = helm.upgrade_arguments(release, namespace, chart)
    arguments += [*helm.source_arguments(repo, version), "--create-namespace"]
    if description:
        arguments.append(f"--description={description}")
    yield StringCommand(command_line("helm", lab, *arguments), _stdin=json.dumps(values or {}))


def _describe_local_chart(chart: str) -> str | None:
    """A revision's description, with a digest of the chart. None if it is no path on the host.

    Unlike a label, a description is not copied to a later revision that someone else makes.
    """
    path = quote(chart if chart.startswith("/") else f"./{chart}")
    checksums = host.get_fact(
        Command,
        f"if [ -f {path} ]; then cksum < {path}; elif [ -d {path} ]; then "
        f"cd {path} && find -L . -name .git -prune -o -type f -exec cksum {{}} +; fi",
    )
    return f"Local chart {fingerprint(sorted(checksums.splitlines()))}" if checksums else None


def _content(values: dict[str, Any], description: str | None) -> str:
    """A digest of a release's values and local chart. To Helm, 1 and 1.0 are the same value."""
    return fingerprint(json.loads(json.dumps(values), parse_int=float), description)


def _listed_release(
    listed: dict[str, str], wanted_version: str | None, lab: str | None, *, is_local: bool
) -> helm.Release:
    """Complete a row of `helm list` with the release's values and, if local, its chart's digest."""
    release, namespace = listed["name"], listed["namespace"]
    description = None
    if is_local:
        arguments = ("history", release, f"--namespace={namespace}", "--max=1", "--output=json")
        history = json.loads(host.get_fact(Command, command_line("helm", lab, *arguments)))
        description = history[-1]["description"]
    content = _content(host.get_fact(HelmValues, release, namespace, lab), description)
    # The row has NAME-VERSION, and Helm finds a version with or without its `v`.
    number = (wanted_version or "").removeprefix("v")
    is_wanted = listed["chart"].endswith((f"-{number}", f"-v{number}"))
    return helm.Release(wanted_version if is_wanted else listed["chart"], content, listed["status"])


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
    selection = [f"--filename={path}", *([f"--namespace={namespace}"] if namespace else [])]
    if present:
        if host.get_fact(ManifestDiffers, path=path, namespace=namespace, lab=lab):
            yield command_line("kubectl", lab, "apply", *SERVER_SIDE, *selection)
        else:
            host.noop(f"the objects of {path} are up to date")
        return
    selection.append("--ignore-not-found")
    get = command_line("kubectl", lab, "get", *selection, "--output=name")
    # If kubectl cannot list the objects, the delete is tried, and says why it fails.
    if host.get_fact(Command, f"{get} 2> /dev/null || echo unknown"):
        yield command_line("kubectl", lab, "delete", *selection)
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
