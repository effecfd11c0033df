"""Helm, through pyhelm3."""

import asyncio
import os
from collections.abc import Coroutine, Mapping
from contextlib import closing
from functools import partial
from pathlib import Path
from typing import Any

import pyhelm3

from gpulab import timeouts
from gpulab.artifacts import conda
from gpulab.documents import Obj
from gpulab.paths import cache
from gpulab.processes import run
from gpulab.spec.lab import LabSpec


class _BlockingCommand(pyhelm3.Command):
    """Runs Helm in an environment of its own, as a child that dies with this process.

    `flags` are those that pyhelm3 has no argument for.
    """

    def __init__(
        self,
        program: Path,
        kubeconfig: Path,
        history: int,
        *flags: str,
        environ: Mapping[str, str] = os.environ,
        kill_after: float | None = None,
    ) -> None:
        timeout = f"{timeouts.COMPONENT:.0f}s"
        super().__init__(default_timeout=timeout, history_max_revisions=history)
        self._program, self._flags, self._kill_after = program, flags, kill_after
        # The user's HELM_* could point at another cluster; only registry logins carry over.
        self._env = {
            key: value
            for key, value in environ.items()
            if not key.startswith("HELM_") or key == "HELM_REGISTRY_CONFIG"
        } | {
            "KUBECONFIG": str(kubeconfig),
            "KUBECACHEDIR": str(kubeconfig.parent / "kube-cache"),
            "HELM_CACHE_HOME": str(cache() / "helm"),
            "HELM_QPS": "200",
        }

    async def run(self, command: list[Any], input: bytes | None = None) -> bytes:
        arguments: list[str | Path] = [self._program, *map(str, command), *self._flags]
        return run(arguments, self._env, stdin=input or b"", timeout=self._kill_after)


def _complete(coroutine: Coroutine[Any, Any, Any]) -> Any:
    # Not asyncio.run: it would put off Ctrl-C until the blocking call has returned.
    with closing(asyncio.new_event_loop()) as loop:
        return loop.run_until_complete(coroutine)


class Helm:
    def __init__(self, spec: LabSpec) -> None:
        program = conda.HELM.entry(spec).ensured("helm")
        # An upgrade decodes every revision that is kept, and one can hold 2 MB of CRDs.
        history = 2 if spec.target in ("local", "kind") else 10
        # Not pyhelm3.Client: it starts by running Helm with the user's own kubeconfig.
        self._command = partial(_BlockingCommand, program, spec.kubeconfig, history)
        self._major = int(spec.pin("helm").partition(".")[0])

    def install(
        self, release: str, namespace: str, chart: Path, values: Obj, labels: Mapping[str, str]
    ) -> Obj:
        """Install or upgrade a release, and return it as `helm status --output json` does."""
        flags = (f"--labels={key}={value}" for key, value in labels.items())
        installing = self._command(*flags).install_or_upgrade(
            release,
            chart,
            values,
            namespace=namespace,
            create_namespace=False,
            reset_values=True,
            # Helm 4 applies on the server's side, where any edit by hand is a conflict.
            force_conflicts=self._major >= 4,
            # Hooks need images of their own; components do that work in other ways.
            no_hooks=True,
            skip_crds=True,
        )
        return dict(_complete(installing))

    def manifest(self, release: str, namespace: str) -> str:
        command = ["get", "manifest", release, "--namespace", namespace]
        return str(_complete(self._command().run(command)).decode())

    def uninstall(self, release: str, namespace: str) -> None:
        _complete(self._command().uninstall(release, namespace=namespace, no_hooks=True))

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
        command = ["pull", chart, "--version", version, "--untar", "--untardir", folder]
        if repository:
            command += ["--repo", repository]
        if plain_http:
            command.append("--plain-http")
        _complete(self._command(environ=env, kill_after=timeouts.DOWNLOAD).run(command))
