"""An apt repository of stand-ins for NVIDIA's driver packages."""

import hashlib
import tempfile
from pathlib import Path

from rig import debian

#: While this file is on a host, an install of the driver there does not end.
HOLD = "/run/rig-hold"


def _package(name, version, files):
    """The package, and its entry in the index."""
    control = f"Package: {name}\nVersion: {version}\nArchitecture: all\n"
    control += "Maintainer: rig\nDescription: a stand-in\n"
    with tempfile.TemporaryDirectory() as scratch:
        for path, text in (files | {"DEBIAN/control": control}).items():
            (file := Path(scratch, "tree", path)).parent.mkdir(parents=True, exist_ok=True)
            file.write_text(text)
            file.chmod(0o755)
        debian.run("dpkg-deb", "--build", Path(scratch, "tree"), deb := Path(scratch, "made.deb"))
        content = deb.read_bytes()
    return content, f"{control}Size: {len(content)}\nSHA256: {hashlib.sha256(content).hexdigest()}"


def repository(versions):
    """Its files. `nvidia-open` only notes the version that the next boot loads."""
    files, index = {}, ""
    for version in versions:
        pin = f"Package: nvidia-open\nPin: version {version}\nPin-Priority: 1000\n"
        script = f"#!/bin/sh\necho {version} > /etc/rig-driver\n"
        script += f"while [ -e {HOLD} ]; do sleep 0.2; done\n"
        packages = {
            # Each has the same file, so two cannot be installed together.
            f"nvidia-driver-pinning-{version}": {"etc/apt/preferences.d/nvidia-driver-pin": pin},
            "nvidia-open": {"DEBIAN/postinst": script},
        }
        for name, own in packages.items():
            file = f"{name}_{version}.deb"
            files[f"rig/apt/{file}"], entry = _package(name, version, own)
            index += f"{entry}\nFilename: ./{file}\n\n"
    return files | {"rig/apt/Packages": index}
