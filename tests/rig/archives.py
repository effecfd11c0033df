"""Container images, written straight from files."""

import hashlib
import io
import json
import tarfile
from dataclasses import dataclass
from pathlib import Path


@dataclass(frozen=True)
class Link:
    to: str


def layer(files):
    """A tar of files, each given as a path on this machine, as its content, or as a Link."""
    buffer = io.BytesIO()
    with tarfile.open(fileobj=buffer, mode="w") as tar:
        for folder in sorted({"tmp", *(str(up) for name in files for up in Path(name).parents)}):
            info = tarfile.TarInfo(folder)
            info.type, info.mode = tarfile.DIRTYPE, 0o1777 if folder == "tmp" else 0o755
            tar.addfile(info)
        for name, source in files.items():
            info = tarfile.TarInfo(name)
            info.mode = 0o644 if name.startswith("etc/") else 0o755
            if isinstance(source, Link):
                info.type, info.linkname = tarfile.SYMTYPE, source.to
                tar.addfile(info)
            else:
                content = source.read_bytes() if isinstance(source, Path) else source
                content = content.encode() if isinstance(content, str) else content
                info.size = len(content)
                tar.addfile(info, io.BytesIO(content))
    return buffer.getvalue()


def image(tag, *layers, **config):
    """An archive that `docker load` and `ctr images import` both read."""
    digests = [hashlib.sha256(each).hexdigest() for each in layers]
    rootfs = {"type": "layers", "diff_ids": [f"sha256:{digest}" for digest in digests]}
    config = {"Env": ["PATH=/usr/local/bin:/usr/sbin:/usr/bin:/sbin:/bin"], **config}
    about = {"architecture": "amd64", "os": "linux", "config": config, "rootfs": rootfs}
    names = [f"{digest}.tar" for digest in digests]
    manifest = [{"Config": "config.json", "RepoTags": [tag], "Layers": names}]
    described = {"config.json": json.dumps(about), "manifest.json": json.dumps(manifest)}
    return layer(described | dict(zip(names, layers, strict=True)))


def members(archive, *prefixes):
    """Files of a tar, by the start of their names, in the form that `layer` takes."""
    with tarfile.open(archive) as tar:
        return {
            name: Link(member.linkname) if member.issym() else tar.extractfile(member).read()
            for member in tar
            if (name := member.name.removeprefix("./")).startswith(prefixes) and not member.isdir()
        }
