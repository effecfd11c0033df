"""Programs from conda-forge."""

import platform
import re
import shutil
from dataclasses import dataclass
from functools import partial
from pathlib import Path

from gpulab.artifacts.cache import Entry
from gpulab.documents import Obj, read_versioned
from gpulab.spec.lab import LabSpec
from gpulab.spec.sources import from_environment, parse_conda_mirror
from gpulab.support import progress
from gpulab.support.errors import LabError
from gpulab.support.paths import DATA

LOCK = DATA / "cluster" / "locks" / "conda.yaml"
_CHANNEL = "conda-forge"
_SUBDIRS = {
    ("Linux", "x86_64"): "linux-64",
    ("Linux", "aarch64"): "linux-aarch64",
    ("Darwin", "x86_64"): "osx-64",
    ("Darwin", "arm64"): "osx-arm64",
}


@dataclass(frozen=True)
class Package:
    """One package. Its programs are self-contained, so its dependencies are left out."""

    name: str
    pin: str
    #: The package to ask for, where that picks among several builds of `name`.
    variant: str | None = None

    def entry(self, spec: LabSpec) -> Entry:
        return self.at(spec.pin(self.pin))

    def at(self, version: str) -> Entry:
        return Entry(self.name, version, subdir(), partial(_install, self, version.lstrip("v")))


CRANE = Package("crane", "crane")
GO = Package("go", "go", variant="go-nocgo")
HELM = Package("kubernetes-helm", "helm")
KUBECTL = Package("kubernetes-client", "kubernetes")
KUBERNETES = Package("kubernetes-server", "kubernetes")
PROMETHEUS = Package("prometheus", "prometheus")


def subdir() -> str:
    """conda-forge's name for this platform."""
    system = platform.system(), platform.machine()
    return _SUBDIRS.get(system, "-".join(system).lower())


def _channel() -> str:
    return from_environment("conda_mirror", parse_conda_mirror) or _CHANNEL


def _without_password(text: str) -> str:
    return re.sub(r"(?<=://)[^/\s]*@|(?<=/)t/[^/\s]+/", "", text)


def resolve(package: Package, version: str, for_subdir: str | None = None) -> Obj:
    """Ask the channel which file holds this version, and for its checksum."""
    import asyncio

    import rattler

    solving = rattler.solve(
        [_channel()],
        [f"{package.variant or package.name} =={version}"],
        platforms=[for_subdir or subdir(), "noarch"],  # type: ignore[list-item]
        virtual_packages=rattler.VirtualPackage.detect(),
    )
    record = next(r for r in asyncio.run(solving) if r.name.normalized == package.name)
    return {
        "name": package.name,
        "version": version,
        "subdir": str(record.subdir),
        "build": str(record.build),
        "file": record.file_name,
        "sha256": (record.sha256 or b"").hex(),
    }


def _install(package: Package, version: str, folder: Path) -> None:
    channel = _without_password(_channel())
    progress.say(f"Fetching {package.name} {version} from {channel}")
    wanted = {"name": package.name, "version": version, "subdir": subdir()}
    rows = read_versioned(LOCK, 1, ["packages"]).body["packages"]
    locked = next((row for row in rows if wanted.items() <= row.items()), None)
    try:
        _unpack(locked or resolve(package, version), folder)
    except Exception as error:  # rattler's errors share no base class
        raise LabError(
            f"cannot fetch {package.name} {version} for {subdir()} from {channel}: "
            f"{_without_password(str(error)).strip()}\n"
            "  fix: check the pin; behind a firewall, set GPULAB_CONDA_MIRROR"
        ) from None


def _unpack(row: Obj, folder: Path) -> None:
    import asyncio

    import rattler

    channel = rattler.Channel(_channel()).base_url
    package = rattler.PackageRecord(
        row["name"],
        row["version"],
        rattler.BuildString(row["build"]),
        0,
        row["subdir"],
        sha256=bytes.fromhex(row["sha256"]),
    )
    url = f"{channel}{row['subdir']}/{row['file']}"
    downloads = folder / "downloads"
    installing = rattler.install(
        [rattler.RepoDataRecord(package, row["file"], url, channel)],
        folder,
        cache_dir=downloads,
        execute_link_scripts=False,
        show_progress=False,
    )
    asyncio.run(installing)
    shutil.rmtree(downloads)
