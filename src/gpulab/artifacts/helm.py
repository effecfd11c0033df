"""Helm: whether a release needs an upgrade, the arguments that make one, and a lab's own Helm.

`gpulab up` and `gpulab.operations.helm_release` both decide and act through this module.
"""

import json
import os
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path

from gpulab.artifacts import conda
from gpulab.documents import Obj
from gpulab.spec.lab import LabSpec
from gpulab.support import timeouts
from gpulab.support.paths import cache
from gpulab.support.processes import run

_TIMEOUT = f"--timeout={timeouts.COMPONENT:.0f}s"


@dataclass(frozen=True)
class Release:
    """What a Helm release is made from, as found in a cluster or as wanted."""

    #: None in a wanted release means that any version will do.
    version: str | None
    #: A digest of the chart and values. None if nothing recorded it for the latest revision.
    content: str | None
    status: str = "deployed"


def difference(found: Release | None, wanted: Release) -> str | None:
    """Why the release must be installed or upgraded, or None if it is as wanted."""
    if found is None:
        return "it is not installed"
    if found.status != wanted.status:
        return f"its release is {found.status}"
    if found.content is None:
        return "its last install was interrupted, or was not made by gpulab"
    if wanted.version and found.version != wanted.version:
        return f"it is at {found.version}"
    if found.content != wanted.content:
        return "its chart or its values changed"
    return None


def upgrade_arguments(release: str, namespace: str, chart: str | Path) -> list[str]:
    """Install or upgrade a release, with the values on standard input and no earlier ones."""
    where = f"--namespace={namespace}"
    return ["upgrade", "--install", release, str(chart), where, "--reset-values", "--values=-"]


def uninstall_arguments(release: str, namespace: str) -> list[str]:
    return ["uninstall", release, f"--namespace={namespace}"]


def source_arguments(repository: str | None, version: str | None) -> list[str]:
    """Choose a chart's repository and version."""
    options = {"repo": repository, "version": version}
    return [f"--{option}={value}" for option, value in options.items() if value]


def environment(kubeconfig: Path, inherited: Mapping[str, str]) -> dict[str, str]:
    """The environment of a lab's Helm. The user's HELM_* could point it at another cluster."""
    kept = {
        key: value
        for key, value in inherited.items()
        if not key.startswith("HELM_") or key == "HELM_REGISTRY_CONFIG"
    }
    return kept | {
        "KUBECONFIG": str(kubeconfig),
        "KUBECACHEDIR": str(kubeconfig.parent / "kube-cache"),
        "HELM_CACHE_HOME": str(cache() / "helm"),
        "HELM_QPS": "200",
    }


class Helm:
    """The pinned Helm of one lab, run as a child that dies with this process."""

    def __init__(self, spec: LabSpec) -> None:
        self._spec = spec
        self._program = conda.HELM.entry(spec).ensure_program("helm")

    def install(
        self, release: str, namespace: str, chart: Path, values: Obj, labels: Mapping[str, str]
    ) -> Obj:
        """Install or upgrade a release, and return it as `helm status --output json` does."""
        # An upgrade decodes every revision that is kept, and one can hold 2 MB of CRDs.
        history = 2 if self._spec.target in ("local", "kind") else 10
        arguments = [
            *upgrade_arguments(release, namespace, chart),
            *(f"--labels={key}={value}" for key, value in labels.items()),
            f"--history-max={history}",
            "--no-hooks",  # hooks need images of their own; components do that work in other ways
            "--skip-crds",
            "--output=json",
            _TIMEOUT,
        ]
        if int(self._spec.pin("helm").partition(".")[0]) >= 4:
            # Helm 4 applies on the server's side, where any edit by hand is a conflict.
            arguments.append("--force-conflicts")
        output = self._run(arguments, stdin=json.dumps(values).encode())
        # From 4.2.1, Helm may print other lines before the JSON.
        return dict(json.loads(output[output.index(b"{") :]))

    def manifest(self, release: str, namespace: str) -> str:
        return self._run(["get", "manifest", release, f"--namespace={namespace}"]).decode()

    def uninstall(self, release: str, namespace: str) -> None:
        self._run([*uninstall_arguments(release, namespace), "--no-hooks", _TIMEOUT])

    def pull(
        self,
        chart: str,
        repository: str | None,
        version: str,
        folder: Path,
        env: Mapping[str, str],
        *,
        plain_http: bool,
    ) -> None:
        """Unpack a published chart into a folder of its name within `folder`."""
        arguments = ["pull", chart, *source_arguments(repository, version)]
        arguments += ["--untar", f"--untardir={folder}"]
        if plain_http:
            arguments.append("--plain-http")
        self._run(arguments, env=env, timeout=timeouts.DOWNLOAD)

    def _run(
        self,
        arguments: Sequence[str],
        *,
        stdin: bytes = b"",
        env: Mapping[str, str] = os.environ,
        timeout: float | None = None,
    ) -> bytes:
        env = environment(self._spec.kubeconfig, env)
        return run([self._program, *arguments], env, stdin=stdin, timeout=timeout)
