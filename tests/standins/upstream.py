"""Stand-ins for upstream's images and charts, around the programs that gpulab builds.

Each is laid out as its Dockerfile lays it out. They are kept in the cache, beside the builds.
"""

import io
import json
import platform
import tarfile
from dataclasses import dataclass, field
from pathlib import Path

import yaml

from gpulab.artifacts import conda
from gpulab.artifacts.cache import Entry
from gpulab.components.registry import COMPONENTS
from gpulab.spec.lab import default_pins
from gpulab.spec.values import fingerprint
from gpulab.targets.local.programs import ETCD, KWOK
from rig import archives
from rig.archives import Link, layer
from standins import artifacts, linking
from standins.artifacts import Store, compressed

PINS = default_pins()
ARCHITECTURE, OTHER_ARCHITECTURE = (
    ("arm64", "amd64") if platform.machine() == "aarch64" else ("amd64", "arm64")
)
ETCD_IMAGE = f"gcr.io/etcd-development/etcd:{PINS['etcd']}"
KWOK_IMAGE = f"registry.k8s.io/kwok/kwok:{PINS['kwok']}"
SERVERS = ("kube-apiserver", "kube-controller-manager", "kube-scheduler")
#: A file of each image's first layer, which a later layer deletes.
DELETED = "etc/deleted-by-a-later-layer"

_DISTROLESS = {
    "etc/passwd": "root:x:0:0:root:/root:/sbin/nologin\nnonroot:x:65532:65532::/home/nonroot:\n",
    "etc/nsswitch.conf": "hosts: files dns\n",
    "etc/ssl/certs/ca-certificates.crt": "",
    "etc/os-release": Link("../usr/lib/os-release"),
    "usr/lib/os-release": 'PRETTY_NAME="Distroless"\n',
    "usr/share/zoneinfo/localtime": Link("/etc/localtime"),  # which is not there
}
_ALPINE = {
    "bin/busybox": "a stand-in",
    "bin/sh": Link("/bin/busybox"),
    "etc/mtab": Link("/proc/mounts"),
    "var/run": Link("../run"),
}
_SOURCES = (__file__, archives.__file__, artifacts.__file__, linking.__file__)
_RECIPE = [Path(each).read_text() for each in (*_SOURCES, linking.LAUNCHER, linking.LIBRARY)]


@dataclass(frozen=True)
class Dockerfile:
    base: dict
    #: Where the program is.
    path: str
    config: dict = field(default_factory=dict)
    dynamic: bool = False


_DOCKERFILES = {
    "etcd": Dockerfile(_DISTROLESS, "usr/local/bin/etcd", {"Cmd": ["/usr/local/bin/etcd"]}),
    "kwok": Dockerfile(_ALPINE, "usr/local/bin/kwok", {"Entrypoint": ["/usr/local/bin/kwok"]}),
    **{
        program: Dockerfile(
            _DISTROLESS | {"go-runner": "a stand-in"},
            f"usr/local/bin/{program}",
            {"Entrypoint": ["/go-runner"]},
        )
        for program in (*SERVERS, "kubectl")
    },
    "kueue": Dockerfile(_DISTROLESS, "manager", {"Entrypoint": ["/manager"], "User": "65532"}),
    "kai": Dockerfile(
        # As on Debian. A pod's token is mounted below this link.
        _DISTROLESS | {"var/run": Link("/run")},
        "workspace/app",
        {"Entrypoint": ["/workspace/app"], "WorkingDir": "/workspace", "User": "65532:65532"},
        dynamic=True,
    ),
}


def images(name):
    """Upstream's NAME:TAG for each program of etcd, KWOK or a component."""
    if name in COMPONENTS:
        return {each.name: f"{each.image}:{PINS[name]}" for each in COMPONENTS[name].programs}
    return {name: {"etcd": ETCD_IMAGE, "kwok": KWOK_IMAGE}[name]}


def built(name):
    """The usual cache's build of etcd, KWOK or a component."""
    module = COMPONENTS[name].module if name in COMPONENTS else {"etcd": ETCD, "kwok": KWOK}[name]
    return module.at(PINS[name], PINS["go"])


def image(store, name, program):
    """An image for two platforms. The one that is not this machine's comes first, and is junk."""
    dockerfile, libraries = _DOCKERFILES[name], {}
    if dockerfile.dynamic:
        program, libraries = linking.for_an_image(program)
    whiteout = Path(DELETED).with_name(f".wh.{Path(DELETED).name}")
    below = [
        layer(dockerfile.base | {DELETED: "", dockerfile.path: "replaced by a later layer"}),
        layer(libraries | {str(whiteout): ""}),
    ]
    programs = {OTHER_ARCHITECTURE: f"a program for {OTHER_ARCHITECTURE}", ARCHITECTURE: program}
    platforms = (
        store.image(architecture, [*below, layer({dockerfile.path: content})], **dockerfile.config)
        for architecture, content in programs.items()
    )
    return store.index(*platforms)


def packaged(chart, version):
    """A chart's folder as `helm package` leaves it: its description, and the archive."""
    about = yaml.safe_load((chart / "Chart.yaml").read_text()) | {"version": version}
    files = {str(each.relative_to(chart)): each for each in chart.rglob("*") if each.is_file()}
    contents = {name: file.read_bytes() for name, file in sorted(files.items())}
    buffer = io.BytesIO()
    with tarfile.open(fileobj=buffer, mode="w") as tar:
        for name, content in (contents | {"Chart.yaml": yaml.safe_dump(about).encode()}).items():
            info = tarfile.TarInfo(f"{about['name']}/{name}")
            info.size = len(content)
            tar.addfile(info, io.BytesIO(content))
    return about, compressed(buffer.getvalue())


def _release(name):
    """A cache entry with all that one project publishes."""
    build = built(name)

    def fill(folder):
        store, tags = Store(folder), {}
        for program, reference in images(name).items():
            tags[reference] = image(store, name, build.ensure_program(program))
        if name in COMPONENTS:
            chart = COMPONENTS[name].chart
            version = chart.version_prefix + PINS[name].removeprefix("v")
            package = packaged(build.path / "chart", version)
            tags[f"{chart.reference}:{version}"] = store.chart(*package)
        (folder / "tags.json").write_text(json.dumps(tags))

    return Entry(f"standin-{name}", build.version, fingerprint(build.recipe, _RECIPE), fill)


def kubernetes_images(version):
    return {name: f"registry.k8s.io/{name}:v{version}" for name in (*SERVERS, "kubectl")}


def publish_kubernetes(registry, version):
    """Serve conda-forge's programs of the pinned version, in images that are tagged `version`."""

    def fill(folder):
        store, indexes = Store(folder), {}
        for name in kubernetes_images(version):
            package = conda.KUBERNETES if name in SERVERS else conda.KUBECTL
            indexes[name] = image(store, name, package.at(PINS["kubernetes"]).ensure_program(name))
        (folder / "indexes.json").write_text(json.dumps(indexes))

    folder = Entry("standin-kubernetes", PINS["kubernetes"], fingerprint(_RECIPE), fill).ensure()
    indexes = json.loads((folder / "indexes.json").read_text())
    for name, reference in kubernetes_images(version).items():
        registry.publish(reference, indexes[name], folder)


def publish(registry, *names):
    """Serve the images and charts of etcd, KWOK or components. It builds what is not yet built."""
    for name in names:
        folder = _release(name).ensure()
        for reference, descriptor in json.loads((folder / "tags.json").read_text()).items():
            registry.publish(reference, descriptor, folder)
