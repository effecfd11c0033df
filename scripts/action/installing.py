"""Getting a runner ready: gpulab, its folders, and the keys of their caches."""

import hashlib
import os
import platform
import shlex
import subprocess
import sys
from pathlib import Path

from github import append, assign

SOURCE = Path(__file__).resolve().parents[2]
WORK = Path(os.environ["RUNNER_TEMP"], "gpulab")
VENV = WORK / "venv"
GPULAB = VENV / "bin" / "gpulab"
FOLDERS = {
    name: Path(os.environ.get(name) or WORK / default).expanduser().absolute()
    for name, default in {"GPULAB_HOME": "home", "GPULAB_CACHE": "cache"}.items()
}
TOOLS = FOLDERS["GPULAB_CACHE"] / "tools"
_ALLOW_USER_NAMESPACES = "sudo -n sysctl -e kernel.apparmor_restrict_unprivileged_userns=0"
#: For the job's later steps, which lack the library path that step.sh sets.
_WRAPPER = """#!/bin/sh
LD_LIBRARY_PATH={libraries}"${{LD_LIBRARY_PATH:+:$LD_LIBRARY_PATH}}" exec {gpulab} "$@"
"""


def prepare() -> int:
    # GitHub's own runners last one job. Any other is someone's machine, and is left as it is.
    if os.environ.get("RUNNER_ENVIRONMENT") == "github-hosted" and not VENV.exists():
        _allow_user_namespaces()
    assign("GITHUB_ENV", FOLDERS)
    # The install is editable, so it holds these paths and the dependencies, and none of the code.
    venv = _digest(sys.executable, sys.version, VENV, SOURCE, _read(SOURCE / "pyproject.toml"))
    outputs = {"venv": VENV, "venv-key": f"gpulab-venv-{_system()}-{venv}"}
    outputs |= {"tools": TOOLS, "tools-key": tools_key()}
    assign("GITHUB_OUTPUT", outputs | {"first-use": not VENV.exists(), "has-tools": bool(tools())})
    return 0


def _allow_user_namespaces() -> None:
    if subprocess.call(_ALLOW_USER_NAMESPACES, shell=True):
        print(f"::warning::`{_ALLOW_USER_NAMESPACES}` failed. Components in sandboxes may not run.")


def install() -> int:
    needed = not GPULAB.exists()
    if needed:
        pip = [VENV / "bin" / "pip", "install", "--quiet", "--disable-pip-version-check"]
        for step in ([sys.executable, "-m", "venv", VENV], [*pip, "--editable", SOURCE]):
            if subprocess.call(step):
                return 3
    # Not the venv's own folder, whose `python` would replace the job's.
    command = WORK / "bin" / "gpulab"
    if not command.exists():
        command.parent.mkdir()
        libraries = shlex.quote(str(Path(sys.executable).parents[1] / "lib"))
        command.write_text(_WRAPPER.format(libraries=libraries, gpulab=shlex.quote(str(GPULAB))))
        command.chmod(0o755)
        append("GITHUB_PATH", str(command.parent))
    assign("GITHUB_OUTPUT", {"installed": needed})
    return 0


def tools() -> list[str]:
    """The entries of the cache. Each has its version in its name."""
    return sorted(entry.name for entry in TOOLS.glob("[!.]*") if entry.is_dir())


def tools_key(entries: list[str] | None = None) -> str:
    """The key under which to save these entries or, without any, what all such keys start with."""
    pins = [SOURCE / "cluster" / "versions.yaml", *sorted((SOURCE / "cluster/locks").rglob("*.*"))]
    digest = _digest(os.environ.get("GPULAB_SOURCE"), *map(_read, pins))
    return f"gpulab-tools-{_system()}-{digest}-{_digest(*entries) if entries else ''}"


def _system() -> str:
    return "-".join((platform.machine(), *platform.libc_ver()))


def _read(path: Path) -> str:
    return path.read_text("utf-8")


def _digest(*parts: object) -> str:
    return hashlib.sha256(repr(parts).encode()).hexdigest()[:16]
