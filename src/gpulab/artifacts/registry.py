"""Requests to image registries, through crane, and what to do about their refusals."""

from __future__ import annotations

import json
import os
import platform
import re
import subprocess
import tempfile
import time
from collections.abc import Callable, Collection, Iterator, Mapping
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass
from functools import cache
from pathlib import Path
from typing import TypeVar

from gpulab.artifacts import conda
from gpulab.spec.lab import default_pins
from gpulab.support import progress, timeouts
from gpulab.support.errors import LabError
from gpulab.support.processes import CommandFailed, run, spawn

T = TypeVar("T")
Environment = Mapping[str, str]


@dataclass(frozen=True)
class PullFailure:
    """One way in which a pull fails."""

    cause: str
    fix: str
    #: Another try may succeed.
    is_transient: bool = False
    #: A pull without the user's Docker login may succeed.
    retry_without_login: bool = False
    #: A build must not take the image's place.
    forbids_build: bool = False


_ARCHITECTURES = {"x86_64": "amd64", "aarch64": "arm64"}
_OTHER_WAYS = "set GPULAB_REGISTRY to a mirror, or GPULAB_SOURCE=build"
_CHECK_NETWORK = f"check the network, or {_OTHER_WAYS}"
_UNREACHABLE = PullFailure(
    "the registry cannot be reached", _CHECK_NETWORK, retry_without_login=True
)
_REFUSED = PullFailure(
    "the registry refuses access (401 or 403)",
    f"check the pin, log in with `docker login`, or {_OTHER_WAYS}",
    retry_without_login=True,
)
#: Keyed by a pattern in the output of crane or Helm. The first match counts.
_FAILURES = {
    r"no space left on device|disk quota exceeded": PullFailure(
        "the disk is full",
        "free some space, or set GPULAB_CACHE to a folder on another disk",
        forbids_build=True,
    ),
    r"error getting credentials|docker-credential-|config\.json": PullFailure(
        "your Docker login is broken, and the registry requires a login",
        "repair the file config.json in $DOCKER_CONFIG or ~/.docker, and run `docker login`",
        retry_without_login=True,
    ),
    r"\bEOF\b|connection reset|stream error|GOAWAY|error verifying size|no data for": PullFailure(
        "the connection was dropped", _CHECK_NETWORK, is_transient=True
    ),
    r"error verifying|does not match|mismatch": PullFailure(
        "the download does not match its digest",
        "try again; if it persists, the registry or a proxy is damaged, so use another mirror",
    ),
    r"TOOMANYREQUESTS|status code 429": PullFailure(
        "the registry's rate limit is reached (429)",
        f"wait, log in with `docker login`, or {_OTHER_WAYS}",
        is_transient=True,
    ),
    r"status code 5\d\d": PullFailure(
        "the registry has a server error (5xx)", f"wait, or {_OTHER_WAYS}", is_transient=True
    ),
    # A credential program that waits for a password looks the same.
    r"no answer in|TLS handshake timeout": PullFailure(
        "the registry is too slow", _CHECK_NETWORK, is_transient=True, retry_without_login=True
    ),
    r"x509:": PullFailure(
        "the registry's certificate is not trusted",
        "if a proxy inspects TLS, set SSL_CERT_FILE to a file with its authority",
    ),
    r"UNAUTHORIZED|DENIED|status code 40[13]": _REFUSED,
    r"no child with platform": PullFailure(
        "the image is not published for this platform",
        "pin another version, or set GPULAB_SOURCE=build",
    ),
    r"(MANIFEST|NAME|BLOB)_UNKNOWN|NOT_FOUND|status code 404|not found": PullFailure(
        "the registry does not have it (404)",
        "check the pin and any mirror, or set GPULAB_SOURCE=build",
    ),
}


class PullError(LabError):
    """An image or a chart could not be pulled."""

    def __init__(self, reference: str, failure: PullFailure, output: str = "") -> None:
        self.reference, self.failure = reference, failure
        #: The last line that the tool printed.
        self.last_line = output.strip().rpartition("\n")[2][:400]
        said = f"\n  said: {self.last_line}" if self.last_line else ""
        super().__init__(f"cannot pull {reference}: {failure.cause}{said}\n  fix: {failure.fix}")

    @classmethod
    def from_output(cls, reference: str, output: str) -> PullError:
        # crane also prints the failures that it has recovered from, so its last error counts.
        last = output.strip().rpartition("Error: ")[2]
        known = (each for text, each in _FAILURES.items() if re.search(text, last, re.IGNORECASE))
        return cls(reference, next(known, _UNREACHABLE), output)

    @property
    def unreachable(self) -> bool:
        return self.failure is _UNREACHABLE


def pull_with_retries(reference: str, host: str, request: Callable[[Environment], T]) -> T:
    """Run crane or Helm, in the environment that `request` is given, and retry transient failures.

    `host` is the registry's address, with its scheme.
    """
    if why := _why_unreachable(host):
        raise PullError(reference, _UNREACHABLE, why)

    def attempt(*, logged_in: bool) -> T:
        try:
            with _environment(logged_in=logged_in) as env:
                return request(env)
        except CommandFailed as error:
            raise PullError.from_output(reference, error.output) from None

    def with_login_or_without() -> T:
        try:
            return attempt(logged_in=True)
        except PullError as with_login:
            if not with_login.failure.retry_without_login:
                raise
            try:
                return attempt(logged_in=False)
            except PullError as without_login:
                needs_login = without_login.failure is _REFUSED
                raise (with_login if needs_login else without_login) from None

    for pause in timeouts.PULL_PAUSES:
        try:
            return with_login_or_without()
        except PullError as error:
            if not error.failure.is_transient:
                raise
            progress.say(f"{reference}: {error.failure.cause}; trying again in {pause:g} s")
        time.sleep(pause)
    return with_login_or_without()


@cache
def _why_unreachable(host: str) -> str | None:
    """crane and Helm wait minutes for a host that a firewall hides, so this asks it first."""
    import requests

    try:
        # `auth` keeps any password in ~/.netrc from being sent.
        limits = timeouts.CONNECT, timeouts.REGISTRY
        requests.head(f"{host}/v2/", timeout=limits, auth=lambda request: request)
    except requests.Timeout:
        return f"{host} does not answer"
    except OSError:  # the tool will meet the same fault, and name it
        pass
    return None


@contextmanager
def _environment(*, logged_in: bool) -> Iterator[Environment]:
    if logged_in:
        yield os.environ
        return
    with tempfile.TemporaryDirectory() as folder:
        # With no entry at all, Helm would look for a credential program of the system's.
        config = Path(folder, "config.json")
        config.write_text(json.dumps({"auths": {"none.invalid": {}}}))
        env = {key: value for key, value in os.environ.items() if key != "DOCKER_AUTH_CONFIG"}
        yield env | {"DOCKER_CONFIG": folder, "HELM_REGISTRY_CONFIG": str(config)}


def host_of(name: str, mirror: str | None) -> str:
    """The scheme and host that serve `HOST/PATH`."""
    scheme = "http" if (mirror or "").startswith("http://") else "https"
    host = mirrored(name, mirror).partition("/")[0]
    return f"{scheme}://{'index.docker.io' if host == 'docker.io' else host}"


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
        return conda.CRANE.at(self.version or default_pins()["crane"]).ensure_program("crane")

    def manifest(self, image: str) -> bytes:
        """The manifest of `NAME:TAG` for this machine's platform."""
        return self._read(image, "manifest", mirrored(image, self.mirror))

    def blob(self, image: str, digest: str) -> bytes:
        """A small blob, such as the image's configuration."""
        return self._read(image, "blob", self._blob_name(image, digest))

    def download(self, image: str, blobs: dict[str, Path], report: Callable[[int], None]) -> None:
        """Download each blob to its file, in parallel. `report` gets the bytes so far.

        Another try fetches only the blobs that did not arrive whole.
        """
        missing = dict(blobs)

        def request(env: Environment) -> None:
            with ExitStack() as stack:
                processes = {}
                for digest, path in missing.items():
                    command = self._command("blob", self._blob_name(image, digest))
                    with path.open("wb") as file:
                        process = spawn(command, env=env, stdout=file, stderr=subprocess.PIPE)
                    processes[digest] = stack.enter_context(process)
                    stack.callback(process.kill)
                failures = []
                for digest, process in processes.items():
                    if failure := _wait_for_download(process, blobs.values(), report):
                        failures.append(failure)
                    else:
                        del missing[digest]
                if failures:
                    raise CommandFailed(["crane", "blob"], failures[0])

        pull_with_retries(mirrored(image, self.mirror), host_of(image, self.mirror), request)

    def _read(self, image: str, *arguments: str) -> bytes:
        command = self._command(*arguments)
        return pull_with_retries(
            mirrored(image, self.mirror),
            host_of(image, self.mirror),
            lambda env: run(command, env, timeout=timeouts.REGISTRY),
        )

    def _blob_name(self, image: str, digest: str) -> str:
        return f"{mirrored(image, self.mirror).rpartition(':')[0]}@{digest}"

    def _command(self, *arguments: str) -> list[str | Path]:
        plain = ["--insecure"] if (self.mirror or "").startswith("http://") else []
        return [self.ensure(), *arguments, f"--platform=linux/{architecture()}", *plain]


def _wait_for_download(
    process: subprocess.Popen[bytes], files: Collection[Path], report: Callable[[int], None]
) -> str | None:
    """The download's error, if it failed. Raises once none of the image's `files` grows."""
    received, changed = 0, time.monotonic()
    while True:
        try:
            output = process.communicate(timeout=0.5)[1].decode(errors="replace")
        except subprocess.TimeoutExpired:
            if (total := sum(path.stat().st_size for path in files)) != received:
                received, changed = total, time.monotonic()
            elif time.monotonic() - changed > timeouts.DOWNLOAD:
                raise CommandFailed(
                    ["crane", "blob"], f"no data for {timeouts.DOWNLOAD:.0f} s"
                ) from None
            report(received)
        else:
            return (output or "crane was killed") if process.returncode else None
