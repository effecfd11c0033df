"""The programs that a host downloads, and the script that checks each before it is used."""

from collections.abc import Iterator
from shlex import quote

from gpulab.documents import read_versioned
from gpulab.paths import DATA
from gpulab.spec.lab import LabSpec

ARCHITECTURES = {"x86_64": "amd64", "aarch64": "arm64"}
_LOCK = DATA / "cluster" / "locks" / "downloads.yaml"
BIN, CNI = "/usr/local/bin", "/opt/cni/bin"
#: Every file that `script` puts on a host.
PROGRAMS = (
    *(f"{BIN}/{name}" for name in ("kubelet", "kubeadm", "runc")),
    *(f"{BIN}/{name}" for name in ("containerd", "containerd-shim-runc-v2", "ctr")),
    *(f"{CNI}/{name}" for name in ("ptp", "host-local", "loopback", "portmap")),
)


def kubernetes_version(spec: LabSpec) -> str:
    """Real nodes have a pin of their own: the other targets run what conda-forge has."""
    return f"v{spec.choices.pins.get('kubernetes') or spec.pin('kubeadm').removeprefix('v')}"


def _files(spec: LabSpec, arch: str) -> Iterator[tuple[str, str, str, str]]:
    """Each file's name, version and address, and the address of its published checksum."""
    version = kubernetes_version(spec)
    for name in ("kubelet", "kubeadm"):
        address = f"dl.k8s.io/release/{version}/bin/linux/{arch}/{name}"
        yield name, version, address, f"{address}.sha256"
    release = "github.com/{}/releases/download/{}".format
    version = spec.pin("containerd")
    address = release("containerd/containerd", version)
    address += f"/containerd-static-{version[1:]}-linux-{arch}.tar.gz"
    yield "containerd", version, address, f"{address}.sha256sum"
    folder = release("opencontainers/runc", version := spec.pin("runc"))
    yield "runc", version, f"{folder}/runc.{arch}", f"{folder}/runc.sha256sum"
    address = release("containernetworking/plugins", version := spec.pin("cni-plugins"))
    address += f"/cni-plugins-linux-{arch}-{version}.tgz"
    yield "cni-plugins", version, address, f"{address}.sha256"


def addresses(spec: LabSpec, arch: str) -> dict[str, tuple[str, str]]:
    """What a mirror must hold, as paths below it: each file, and its checksum."""
    return {name: (address, checksum) for name, _, address, checksum in _files(spec, arch)}


def script(spec: LabSpec, machine: str) -> str:
    """Nothing is installed until every file has matched its checksum."""
    arch = ARCHITECTURES[machine]
    locked = read_versioned(_LOCK, 1, ["downloads"]).body["downloads"]
    mirror = spec.settings.get("download_mirror")
    base = f"{mirror.rstrip('/')}/" if mirror else "https://"
    get = "curl --fail --silent --show-error --location --retry 2"
    lines = ['scratch=$(mktemp -d); trap \'rm -rf "$scratch"\' EXIT; cd "$scratch"']
    for name, version, address, checksum in _files(spec, arch):
        file = quote(address.rpartition("/")[2])
        # A bare sum, or a list of sums, which runc wraps in a PGP signature.
        pick = f"awk -v f={file} '(NR==1 && NF==1) || $2==f {{print $1}}'"
        published = f"$({get} {quote(base + checksum)} | {pick})"
        lines += [
            f"{get} --output {name} {quote(base + address)}",
            f"sum={locked.get(f'{name} {version} {arch}', published)}",
            f'echo "$sum  {name}" | sha256sum --check --quiet ||'
            f" {{ echo '{name} {version} does not match its checksum'; exit 1; }}",
        ]
    lines += [
        "mkdir unpacked; tar -xzf containerd -C unpacked --strip-components=1",
        "tar -xzf cni-plugins -C unpacked; mv kubelet kubeadm runc unpacked",
        *(f"install -D -m 755 unpacked/{path.rpartition('/')[2]} {path}" for path in PROGRAMS),
    ]
    return "\n".join(lines)
