"""A kind node image: Debian, Kubernetes from conda-forge, and the entrypoint that kind ships."""

import re
from dataclasses import replace
from functools import cache
from pathlib import Path

from gpulab.artifacts import conda
from gpulab.targets.kind.cluster import KIND
from gpulab.targets.local.programs import ETCD
from rig import debian
from rig.archives import Link, image, layer, members

_LIB = "usr/lib/x86_64-linux-gnu"
_FILES = Path(__file__).with_name("node")
_KIND = replace(KIND, files={"base": "images/base/files"})
NODE = conda.Package("kubernetes-node", "kubernetes")
_COREDNS = conda.Package("coredns", "coredns").at("1.8.4")
# The only CoreDNS to be had is too old for the Corefile that kubeadm writes.
_COREFILE = ".:53 {\n errors\n health\n ready\n kubernetes cluster.local in-addr.arpa\n}\n"


def _system(*prefixes):
    return members(debian.SYSTEM.ensure() / "root.tar", *prefixes)


@cache
def busybox():
    (program,) = _system("usr/bin/busybox").values()
    return {"bin/busybox": program} | {f"bin/{name}": Link("busybox") for name in ("sh", "sleep")}


@cache
def _libc():
    """conda-forge's Kubernetes programs need the ELF loader, though ldd calls them static."""
    names = ("ld-linux", "libc.so", "libm.so", "libresolv", "libpthread", "libdl")
    loader = {"lib64/ld-linux-x86-64.so.2": Link(f"/{_LIB}/ld-linux-x86-64.so.2")}
    return layer(_system(*(f"{_LIB}/{name}" for name in names)) | loader)


def _proxy_tools():
    libraries = (f"{_LIB}/{name}" for name in ("xtables/", "libxtables", "libip4tc", "libip6tc"))
    names = [f"{ip}tables{tool}" for ip in ("ip", "ip6") for tool in ("", "-save", "-restore")]
    links = {f"usr/sbin/{name}": Link("xtables-legacy-multi") for name in names}
    return _system("usr/sbin/xtables-legacy-multi", "etc/protocols", *libraries) | links


def _tags(lab):
    kubeadm = NODE.entry(lab).ensure() / "bin" / "kubeadm"
    version = f"--kubernetes-version=v{lab.pin('kubernetes')}"
    tags = debian.run(kubeadm, "config", "images", "list", version).split()
    return {re.split("[/:]", each)[-2]: each for each in tags}


def kubernetes_images(lab):
    """The images that kubeadm asks for, by the role that needs each and its name."""
    servers, node = conda.KUBERNETES.entry(lab).ensure(), NODE.entry(lab).ensure()
    tag = _tags(lab)

    def of(name, folder, **more):
        program = {f"usr/local/bin/{name}": folder / "bin" / name}
        return image(tag[name], _libc(), layer(program | more))

    dns = busybox() | {"coredns": _COREDNS.ensure() / "bin" / "coredns", "Corefile": _COREFILE}
    found = {
        "all/pause": image(tag["pause"], layer(busybox()), Entrypoint=["sleep", "2147483647"]),
        "all/kube-proxy": of("kube-proxy", node, **_proxy_tools()),
        "control-plane/etcd": of("etcd", ETCD.entry(lab).ensure()),
        "control-plane/coredns": image(
            tag["coredns"], layer(dns), Entrypoint=["sh", "-c", "exec /coredns -conf /Corefile"]
        ),
    }
    for name in ("kube-apiserver", "kube-controller-manager", "kube-scheduler"):
        found[f"control-plane/{name}"] = of(name, servers)
    return found


def tree(folder):
    return {str(file.relative_to(folder)): file for file in folder.rglob("*") if file.is_file()}


def build(lab, tag):
    files = tree(_KIND.entry(lab).ensure() / "base") | tree(_FILES)
    # Without CAP_SYS_RESOURCE nothing can raise a limit or lower an OOM score.
    unit, config = "etc/systemd/system/containerd.service", "etc/containerd/config.toml"
    files[unit] = re.sub(r"(?m)^(Limit|OOMScoreAdjust).*\n", "", files[unit].read_text())
    settings = re.sub(r"(?m)^\s*base_runtime_spec.*\n", "", files[config].read_text())
    files[config] = settings.replace("oom_score_adj = false", "oom_score_adj = true")
    files[config] = re.sub(r"pause:[\d.]+", _tags(lab)["pause"].rpartition("/")[2], files[config])
    files[config] += "  enable_cdi = true\n"

    engine = debian.ENGINE.ensure()
    for name in ("containerd", "containerd-shim-runc-v2", "ctr", "runc"):
        files[f"usr/local/bin/{name}"] = engine / "bin" / name
    for name, package in (("kubelet", NODE), ("kubeadm", NODE), ("kubectl", conda.KUBECTL)):
        files[f"usr/bin/{name}"] = package.entry(lab).ensure() / "bin" / name
    for name in ("containerd", "kubelet", "undo-mount-hacks", "rig"):
        wants = f"etc/systemd/system/multi-user.target.wants/{name}.service"
        files[wants] = Link(f"../{name}.service")
    files |= {"opt/cni/bin": Link("/usr/lib/cni"), "kind/version": f"v{lab.pin('kubernetes')}"}
    files["etc/kubernetes/manifests/.keep"] = ""
    files |= {f"rig/images/{name}.tar": each for name, each in kubernetes_images(lab).items()}
    return system_image(tag, files | masked("ssh"), "/usr/local/bin/entrypoint", "/sbin/init")


def masked(*units):
    return {f"etc/systemd/system/{unit}.service": Link("/dev/null") for unit in units}


def system_image(tag, files, *command):
    """Debian with these files, booted so that it leaves this machine's kernel and consoles be."""
    own = masked("getty@", "systemd-binfmt") | {"rig/enter": _FILES / "rig" / "enter"}
    return image(
        tag,
        (debian.SYSTEM.ensure() / "root.tar").read_bytes(),
        layer(files | own),
        Entrypoint=["/rig/enter", *command],
        Env=["PATH=/usr/local/bin:/usr/sbin:/usr/bin:/sbin:/bin", "container=docker"],
        StopSignal="SIGRTMIN+3",
    )


def recipe():
    """All that goes into the image."""
    own = (Path(__file__), *sorted(tree(_FILES).values()))
    return [debian.SYSTEM.recipe, debian.ENGINE.recipe, *(path.read_text() for path in own)]
