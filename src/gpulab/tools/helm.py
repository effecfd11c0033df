"""Helm, through pyhelm3."""

from __future__ import annotations

import os
from collections.abc import Coroutine, Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any, TypeVar

import pyhelm3

from gpulab.model import timeouts
from gpulab.model.documents import Obj
from gpulab.model.paths import cache
from gpulab.model.spec import LabSpec
from gpulab.tools import conda
from gpulab.tools.processes import run

T = TypeVar("T")


class _BlockingCommand(pyhelm3.Command):
    """Runs Helm without an event loop, which does not mix with pyinfra's gevent."""

    def __init__(self, program: Path, kubeconfig: Path, history: int) -> None:
        super().__init__(
            executable=str(program),
            default_timeout=f"{timeouts.COMPONENT:.0f}s",
            history_max_revisions=history,
        )
        # The user's HELM_* could point at another cluster; only registry logins carry over.
        self._env = {
            key: value
            for key, value in os.environ.items()
            if not key.startswith("HELM_") or key == "HELM_REGISTRY_CONFIG"
        } | {
            "KUBECONFIG": str(kubeconfig),
            "KUBECACHEDIR": str(kubeconfig.parent / "kube-cache"),
            "HELM_CACHE_HOME": str(cache() / "helm"),
            "HELM_QPS": "200",
        }

    async def run(self, command: list[Any], input: bytes | None = None) -> bytes:
        return run([self._executable, *map(str, command)], self._env, stdin=input or b"")


def _finish(coroutine: Coroutine[Any, Any, T]) -> T:
    """Drive a coroutine that never really waits."""
    try:
        coroutine.send(None)
    except StopIteration as done:
        result: T = done.value
        return result
    raise RuntimeError("pyhelm3 waited on something other than a Helm command")


@dataclass(frozen=True)
class Installed:
    revision: int
    manifest: str
    #: The manifest of each hook, by name. They are rendered, and never run.
    hooks: Mapping[str, str]


class Helm:
    def __init__(self, lab: LabSpec) -> None:
        program = conda.HELM.entry(lab).ensured("helm")
        # An upgrade decodes every revision that is kept, and one of Kueue's holds 2 MB of CRDs.
        history = 2 if lab.target in ("local", "kind") else 10
        # Not pyhelm3.Client: it starts by running Helm with the user's own kubeconfig.
        self._command = _BlockingCommand(program, lab.kubeconfig, history)
        self._major = int(lab.pin("helm").partition(".")[0])

    def install(self, release: str, namespace: str, chart: Path, values: Obj) -> Installed:
        """Install or upgrade a release."""
        status: Any = _finish(
            self._command.install_or_upgrade(
                release,
                chart,
                values,
                namespace=namespace,
                reset_values=True,
                # Helm 4 applies on the server's side, where any edit by hand is a conflict.
                force_conflicts=self._major >= 4,
                # Hooks need images of their own; components do that work in other ways.
                no_hooks=True,
                skip_crds=True,
            )
        )
        hooks = {hook["name"]: hook["manifest"] for hook in status.get("hooks") or []}
        return Installed(status["version"], status["manifest"], hooks)

    def uninstall(self, release: str, namespace: str) -> None:
        _finish(self._command.uninstall(release, namespace=namespace, no_hooks=True))

    def pull(
        self, reference: str, repository: str | None, version: str, folder: Path, plain_http: bool
    ) -> None:
        """Unpack a published chart into a folder of its name within `folder`."""
        command = ["pull", reference, "--version", version, "--untar", "--untardir", folder]
        if repository:
            command += ["--repo", repository]
        if plain_http:
            command.append("--plain-http")
        _finish(self._command.run(command))
