"""Bare systemd hosts with a real sshd, and a mirror of what gpulab downloads onto them."""

import functools
import hashlib
import http.server
import io
import tarfile
import threading
from contextlib import contextmanager
from pathlib import Path

from gpulab.support.versions import first_version
from gpulab.targets.gpu_nodes import downloads
from rig import debian, driver_packages, node_image, stock
from rig.archives import members
from rig.engine import ADDRESS

_FILES = Path(__file__).with_name("host")
_IMAGE = "gpulab-rig/host:latest"
#: The KAI from which the fraction upgrade starts.
OLDER_KAI = "v0.15.2"

#: These hosts are containers, without CAP_SYS_RESOURCE and with this machine's kernel.
_REGISTRATION = {"nodeRegistration": {"ignorePreflightErrors": ["SystemVerification", "NumCPU"]}}
PATCHES = {
    "InitConfiguration": _REGISTRATION,
    "JoinConfiguration": _REGISTRATION,
    "KubeletConfiguration": {"featureGates": {"KubeletInUserNamespace": True}},
    "KubeProxyConfiguration": {"conntrack": {"maxPerCore": 0}},
}


def fetch(lab):
    """Everything that needs the network, which the rig's own does not reach."""
    debian.CONTAINERD_2.ensure()
    node_image.kubernetes_images(lab)


def pins(lab):
    """The releases that can be had here, in the place of the pinned ones."""
    programs = {
        "containerd": debian.CONTAINERD_2.program("containerd"),
        "runc": debian.ENGINE.program("runc"),
    }
    found = {name: first_version(debian.run(path, "--version")) for name, path in programs.items()}
    return found | {"kubernetes": lab.pin("kubernetes"), "cni-plugins": "1.1.1"}


def _archive(files):
    buffer = io.BytesIO()
    with tarfile.open(fileobj=buffer, mode="w:gz", compresslevel=1) as tar:
        for name, content in files.items():
            info = tarfile.TarInfo(name)
            info.size = len(content)
            tar.addfile(info, io.BytesIO(content))
    return buffer.getvalue()


@contextmanager
def download_mirror(folder, lab):
    """`lab` has the rig's pins."""
    plugins = members(debian.SYSTEM.path / "root.tar", "usr/lib/cni/")
    containerd = (debian.CONTAINERD_2.path / "bin").iterdir()
    contents = {
        n: node_image.NODE.entry(lab).program(n).read_bytes() for n in ("kubelet", "kubeadm")
    }
    contents["runc"] = debian.ENGINE.program("runc").read_bytes()
    contents["containerd"] = _archive({f"bin/{p.name}": p.read_bytes() for p in containerd})
    contents["cni-plugins"] = _archive({Path(p).name: each for p, each in plugins.items()})
    for download in downloads.of(lab, "amd64"):
        name, file = download.name, folder / download.address
        checksum = folder / download.checksum_address
        file.parent.mkdir(parents=True, exist_ok=True)
        file.write_bytes(contents[name])
        named = "" if name.startswith("kube") else f"  {file.name}\n"  # as each maker writes it
        line = hashlib.sha256(contents[name]).hexdigest() + named
        signed = f"-----BEGIN PGP SIGNED MESSAGE-----\n\n{line}\nsignature\n=sum\n"
        checksum.write_text(signed if name == "runc" else line)
    files = functools.partial(http.server.SimpleHTTPRequestHandler, directory=folder)
    with http.server.ThreadingHTTPServer((ADDRESS, 0), files) as server:
        threading.Thread(target=server.serve_forever, daemon=True).start()
        yield f"http://{ADDRESS}:{server.server_port}"
        server.shutdown()


def start(client, lab, network, name, address, key, driver, gpus):
    """A host that comes back when it reboots. Its /var/lib is a volume, for overlayfs's sake."""
    files, drivers = node_image.tree(_FILES), (lab.pin("older-driver"), lab.pin("driver"))
    files["rig/nvidia-smi"] = files["usr/local/bin/nvidia-smi"]
    files["etc/gpulab/containerd/conf.d/rig.toml"] = files["etc/containerd/conf.d/rig.toml"]
    sources = [*files.values(), Path(driver_packages.__file__)]
    recipe = node_image.recipe(), [each.read_text() for each in sources], drivers

    def build():
        packages = driver_packages.repository(drivers)
        return node_image.system_image(_IMAGE, files | packages, "/rig/boot")

    stock.ensure(client, _IMAGE, recipe, build)
    return client.containers.run(
        _IMAGE,
        detach=True,
        name=name,
        hostname=name,
        privileged=True,
        cgroupns="private",
        tmpfs={"/run": "exec", "/tmp": "exec"},
        volumes=["/var/lib"],
        environment={"RIG_KEY": key, "RIG_DRIVER": driver, "RIG_GPUS": gpus},
        restart_policy={"Name": "always"},
        network=network.name,
        networking_config={network.name: client.api.create_endpoint_config(ipv4_address=address)},
    )


def host_key():
    (key,) = members(debian.SYSTEM.path / "root.tar", "etc/ssh/ssh_host_ed25519_key.pub").values()
    return " ".join(key.decode().split()[:2])
