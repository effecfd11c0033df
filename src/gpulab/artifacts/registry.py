"""Requests to image registries, through crane, and what to do about their refusals."""

from __future__ import annotations

import platform
import re
import subprocess
import time
from collections.abc import Callable
from contextlib import ExitStack
from dataclasses import dataclass
from pathlib import Path

from gpulab import timeouts
from gpulab.artifacts import conda
from gpulab.errors import LabError
from gpulab.processes import CommandFailed, run, spawn
from gpulab.spec.pins import default_pins

_ARCHITECTURES = {"x86_64": "amd64", "aarch64": "arm64"}
_OTHER_WAYS = "set GPULAB_REGISTRY to a mirror, or GPULAB_SOURCE=build"
_UNREACHABLE = "the registry cannot be reached", f"check the network, or {_OTHER_WAYS}"
#: What crane or Helm printed, what that means, and the fix.
_FAILURES = (
    (
        r"no space left on device|disk quota exceeded",
        "the disk is full",
        "free some space, or set GPULAB_CACHE to a folder on another disk",
    ),
    (
        r"error verifying|does not match|mismatch",
        "what was sent does not match its digest",
        "try again; if it persists, the registry or a proxy is damaged, so use another mirror",
    ),
    (
        r"TOOMANYREQUESTS|status code 429",
        "the registry's rate limit is reached (429)",
        f"wait, log in with `docker login`, or {_OTHER_WAYS}",
    ),
    (
        r"UNAUTHORIZED|DENIED|status code 40[13]",
        "the registry refuses access (401 or 403)",
        f"check the pin, log in with `docker login`, or {_OTHER_WAYS}",
    ),
    (
        r"no child with platform",
        "it is not published for this platform",
        "pin another version, or set GPULAB_SOURCE=build",
    ),
    (
        r"(MANIFEST|NAME|BLOB)_UNKNOWN|NOT_FOUND|status code 404|not found",
        "the registry does not have it (404)",
        "check the pin and any mirror, or set GPULAB_SOURCE=build",
    ),
)


class PullError(LabError):
    """An image or a chart could not be pulled."""

    def __init__(self, reference: str, cause: str, fix: str, detail: str = "") -> None:
        said = f"\n  said: {detail.strip().splitlines()[-1][:400]}" if detail.strip() else ""
        super().__init__(f"cannot pull {reference}: {cause}{said}\n  fix: {fix}")
        self.reference, self.cause, self.fix = reference, cause, fix

    @classmethod
    def from_output(cls, reference: str, output: str) -> PullError:
        known = (row[1:] for row in _FAILURES if re.search(row[0], output, re.IGNORECASE))
        cause, fix = next(known, _UNREACHABLE)
        return cls(reference, cause, fix, output)

    @property
    def unreachable(self) -> bool:
        return self.cause == _UNREACHABLE[0]


def architecture() -> str:
    """This machine's architecture, as images name it."""
    return _ARCHITECTURES.get(platform.machine(), platform.machine())


def mirrored(name: str, mirror: str | None) -> str:
    """Where a mirror keeps `HOST/PATH`: under PATH, as containerd expects."""
    if not mirror:
        return name
    return f"{mirror.rpartition('://')[2].rstrip('/')}/{name.partition('/')[2]}"


@dataclass(frozen=True)
class Crane:
    #: The address of a mirror of every registry.
    mirror: str | None = None
    version: str | None = None

    def ensure(self) -> Path:
        return conda.CRANE.at(self.version or default_pins()["crane"]).ensured("crane")

    def manifest(self, image: str, timeout: float = timeouts.REQUEST) -> bytes:
        """The manifest of `NAME:TAG` for this machine's platform."""
        reference = mirrored(image, self.mirror)
        try:
            return run(self._command("manifest", reference), timeout=timeout)
        except CommandFailed as error:
            raise PullError.from_output(reference, error.output) from None

    def download(self, image: str, blobs: dict[str, Path], report: Callable[[int], None]) -> None:
        """Download each blob to its file, in parallel. `report` gets the bytes so far."""
        reference = mirrored(image, self.mirror)
        with ExitStack() as stack:
            processes = []
            for digest, path in blobs.items():
                command = self._command("blob", f"{reference.rpartition(':')[0]}@{digest}")
                with path.open("wb") as file:
                    process = spawn(command, stdout=file, stderr=subprocess.PIPE)
                processes.append(stack.enter_context(process))
                stack.callback(process.kill)
            received, changed = 0, time.monotonic()
            for process in processes:
                while (output := _output_if_ended(process)) is None:
                    if (total := sum(path.stat().st_size for path in blobs.values())) != received:
                        received, changed = total, time.monotonic()
                    elif time.monotonic() - changed > timeouts.DOWNLOAD:
                        silence = f"no data for {timeouts.DOWNLOAD:.0f} s"
                        raise PullError.from_output(reference, silence)
                    report(received)
                if process.returncode:
                    raise PullError.from_output(reference, output)

    def _command(self, *arguments: str) -> list[str | Path]:
        plain = ["--insecure"] if (self.mirror or "").startswith("http://") else []
        return [self.ensure(), *arguments, f"--platform=linux/{architecture()}", *plain]


def _output_if_ended(process: subprocess.Popen[bytes]) -> str | None:
    try:
        return process.communicate(timeout=0.5)[1].decode(errors="replace")
    except subprocess.TimeoutExpired:
        return None
