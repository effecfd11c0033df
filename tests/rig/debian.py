"""What the rig takes from Debian: a small system for nodes, and a container engine."""

import shutil
import subprocess
import tempfile
from functools import partial
from pathlib import Path

from gpulab.artifacts.cache import Entry
from gpulab.spec.values import fingerprint
from gpulab.support import progress

# Debian 13's systemd refuses cgroup v1. Debian 12's Docker asks for every capability, and so
# starts no privileged container on a machine that withholds one.
OLD, NEW = "bookworm", "trixie"
_SYSTEM = "systemd,systemd-sysv,iptables,conntrack,iproute2,kmod,procps,jq,libseccomp2,ethtool"
_SYSTEM += ",busybox-static,containernetworking-plugins,openssh-server,sudo,curl,ca-certificates"
_SYSTEM += ",python3,wget"
_ENGINE = (f"docker.io/{NEW}", f"containerd/{NEW}", f"runc/{OLD}", f"docker-registry/{OLD}")


def run(*command, **options):
    done = subprocess.run(command, capture_output=True, text=True, **options)
    if done.returncode:
        raise SystemExit(f"{' '.join(map(str, command))} failed:\n{done.stdout}{done.stderr}")
    return done.stdout


def install_host_packages():
    wanted = {"debootstrap": "debootstrap", "iptables": "iptables", "ip": "iproute2"}
    if missing := [package for program, package in wanted.items() if not shutil.which(program)]:
        run("apt-get", "update")
        run("apt-get", "install", "--yes", "--no-install-recommends", *missing)


def _mirror():
    """The archive that this machine is set up to use."""
    ask = ("apt-get", "indextargets", "--format", "$(REPO_URI)", "Label: Debian")
    if not run(*ask):
        run("apt-get", "update")
    return run(*ask).split()[0]


def _bootstrap(folder):
    progress.say(f"Making a Debian {OLD} system for the nodes: about 2 min, and only this once")
    root = folder / "root"
    # In a mount namespace, so that a killed debootstrap leaves no /proc mounted in the cache.
    options = ("--variant=minbase", f"--include={_SYSTEM}")
    run("unshare", "--mount", "debootstrap", *options, OLD, root, _mirror())
    for bulk in ("var/cache/apt", "var/lib/apt/lists", "usr/share/doc", "usr/share/locale"):
        shutil.rmtree(root / bulk)
    run("tar", "--create", "--file", folder / "root.tar", "--directory", root, ".")
    shutil.rmtree(root)


def _unpack(packages, folder):
    """The programs of these packages, each given as name/release. Nothing is installed."""
    progress.say(f"Fetching {', '.join(packages)} from Debian")
    with tempfile.TemporaryDirectory() as scratch:
        sources = Path(scratch, "sources.list")
        keyring = "/usr/share/keyrings/debian-archive-keyring.gpg"
        line = f"deb [signed-by={keyring}] {_mirror()}"
        releases = {package.partition("/")[2] for package in packages}
        sources.write_text("".join(f"{line} {release} main\n" for release in releases))
        (lists := Path(scratch, "lists")).joinpath("partial").mkdir(parents=True)
        settings = {"Etc::SourceList": sources, "Etc::SourceParts": "/dev/null"}
        settings |= {"State::Lists": lists, "Cache": scratch}
        apt = ["apt-get", *(f"-oDir::{key}={value}" for key, value in settings.items())]
        run(*apt, "update")
        run(*apt, "download", *packages, cwd=scratch)
        for package in Path(scratch).glob("*.deb"):
            run("dpkg", "--extract", package, Path(scratch, "root"))
        (folder / "bin").mkdir()
        for program in Path(scratch, "root").glob("usr/*bin/*"):
            if program.is_file():
                shutil.copy(program, folder / "bin")


SYSTEM = Entry("rig-system", OLD, fingerprint(_SYSTEM), _bootstrap)
ENGINE = Entry("rig-engine", NEW, fingerprint(_ENGINE), partial(_unpack, _ENGINE))
CONTAINERD_2 = Entry("rig-containerd", "forky", "1", partial(_unpack, ["containerd/forky"]))
