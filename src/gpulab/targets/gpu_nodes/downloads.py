"""The programs that a host downloads. None is installed until all have matched their checksums."""

import re
from collections.abc import Iterator
from dataclasses import dataclass
from posixpath import basename
from shlex import join, quote

from pyinfra import host
from pyinfra.facts.files import FileContents
from pyinfra.facts.server import Command
from pyinfra.operations import files

from gpulab.documents import read_versioned
from gpulab.operations import Commands
from gpulab.spec.hosts import STATE, HostPaths
from gpulab.spec.lab import LabSpec
from gpulab.support.errors import LabError
from gpulab.support.paths import DATA

ARCHITECTURES = {"x86_64": "amd64", "aarch64": "arm64"}
_LOCK = DATA / "cluster" / "locks" / "downloads.yaml"
_SCRATCH = f"{STATE}/downloads"
#: For each download, the checksums of the programs that came out of it.
_CHECKSUMS = f"{STATE}/checksums"


@dataclass(frozen=True)
class Download:
    name: str
    version: str
    arch: str
    #: Both without a scheme, and so also paths below a mirror.
    address: str
    checksum_address: str

    def __str__(self) -> str:
        return f"{self.name} {self.version}"


def kubernetes_version(spec: LabSpec) -> str:
    """The Kubernetes version for real nodes, which have a default pin of their own."""
    return f"v{spec.choices.pins.get('kubernetes') or spec.pin('kubeadm').removeprefix('v')}"


def of(spec: LabSpec, arch: str) -> Iterator[Download]:
    """The downloads that a host of this architecture needs."""
    version = kubernetes_version(spec)
    for name in ("kubelet", "kubeadm"):
        address = f"dl.k8s.io/release/{version}/bin/linux/{arch}/{name}"
        yield Download(name, version, arch, address, f"{address}.sha256")
    release = "github.com/{}/releases/download/{}".format
    version = spec.pin("containerd")
    address = release("containerd/containerd", version)
    address += f"/containerd-static-{version[1:]}-linux-{arch}.tar.gz"
    yield Download("containerd", version, arch, address, f"{address}.sha256sum")
    version = spec.pin("runc")
    folder = release("opencontainers/runc", version)
    yield Download("runc", version, arch, f"{folder}/runc.{arch}", f"{folder}/runc.sha256sum")
    version = spec.pin("cni-plugins")
    address = release("containernetworking/plugins", version)
    address += f"/cni-plugins-linux-{arch}-{version}.tgz"
    yield Download("cni-plugins", version, arch, address, f"{address}.sha256")


def programs(paths: HostPaths) -> dict[str, list[str]]:
    """Where each download's programs go."""
    runtime = ("containerd", "containerd-shim-runc-v2", "ctr")
    plugins = ("ptp", "host-local", "loopback", "portmap")
    return {
        **{name: [f"{paths.bin}/{name}"] for name in ("kubelet", "kubeadm", "runc")},
        "containerd": [f"{paths.bin}/{name}" for name in runtime],
        "cni-plugins": [f"{paths.cni_bin}/{name}" for name in plugins],
    }


def _checksums(download: Download) -> str:
    return quote(f"{_CHECKSUMS}/{download.name}-{download.version}")


def is_installed(download: Download) -> bool:
    """Whether the current host has this version's programs, as they were downloaded."""
    check = f"sha256sum --check --status {_checksums(download)} 2> /dev/null && echo yes; true"
    return bool(host.get_fact(Command, check))


def install(spec: LabSpec, paths: HostPaths, downloads: list[Download]) -> Commands:
    yield from files.directory._inner(_SCRATCH, mode=700)
    yield from files.directory._inner(_CHECKSUMS)
    for download in downloads:
        yield from _fetch(spec, download)
    for download in downloads:
        fetched, wanted = f"{_SCRATCH}/{download.name}", programs(paths)[download.name]
        if is_archive := download.address.endswith("gz"):
            yield f"mkdir -p {fetched}.d && tar -xzf {fetched} -C {fetched}.d --xform 's|.*/||'"
        for path in wanted:
            source = f"{fetched}.d/{basename(path)}" if is_archive else fetched
            yield f"install -D -m 755 {source} {path}"
        yield f"sha256sum {join(wanted)} > {_checksums(download)}"
    yield from files.directory._inner(_SCRATCH, present=False)


def _fetch(spec: LabSpec, download: Download) -> Commands:
    mirror = spec.settings.get("download_mirror")
    base, path = f"{mirror.rstrip('/')}/" if mirror else "https://", f"{_SCRATCH}/{download.name}"

    def get(address: str, to: str, sha256sum: str | None = None) -> Commands:
        yield from files.download._inner(
            base + address,
            to,
            sha256sum=sha256sum,
            force=sha256sum is None,
            temp_dir=_SCRATCH,
            extra_curl_args={"--retry": "2"},
        )

    locked = read_versioned(_LOCK, 1, ["downloads"]).body["downloads"]
    if (checksum := locked.get(f"{download} {download.arch}")) is None:
        yield from get(download.checksum_address, f"{path}.sum")
        checksum = published(download, host.get_fact(FileContents, path=f"{path}.sum") or [])
    yield from get(download.address, path, checksum)


def published(download: Download, lines: list[str]) -> str:
    """The download's checksum, from a bare one or a list, which runc wraps in a PGP signature."""
    for checksum, *named in filter(None, map(str.split, lines)):
        is_ours = named == [basename(download.address)] or (not named and len(lines) == 1)
        if is_ours and re.fullmatch("[0-9a-f]{64}", checksum):
            return checksum
    raise LabError(f"{host.name}: {download.checksum_address} has no checksum for {download}")
