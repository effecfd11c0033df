"""The state of a lab that has just been made, kept in the cache for the next one like it.

A saved state only saves time. A lab that starts from one is converged like any other, and a lab
that cannot read it is installed from nothing.
"""

import gzip
import json
import logging
import os
import re
import zlib
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

from gpulab.errors import LabError
from gpulab.hardware.fake_node import HOST_NODE
from gpulab.paths import cache, write_private
from gpulab.targets.local import etcd

#: What belongs to one cluster alone. The next makes its own: kube-system's UID is its identity.
_CLUSTER_SPECIFIC = re.compile(
    rb"/registry/(events/|leases/|namespaces/kube-system$"
    rb"|configmaps/.*/(kube-root-ca.crt|extension-apiserver-authentication)$)"
)
_WORKER = re.compile(rf"/registry/minions/(?!{HOST_NODE}$)".encode())
#: kubectl among an object's field managers, in JSON or in protobuf.
_EDITED_BY_KUBECTL = re.compile(rb'"manager":"kubectl|kubectl[a-z-]*\x12(\x05Apply|\x06Update)')
_MAX_KEPT = 16


@dataclass
class SavedState:
    #: None for a lab that neither starts from one nor leaves one.
    file: Path | None
    #: This deploy made the lab from nothing, so no workload has been in it.
    is_new: bool = False
    keeps_workers: bool = True

    def exists(self) -> bool:
        return self.file is not None and os.access(self.file, os.R_OK)


def file_for(key: str) -> Path:
    """Where a state is saved. Each user has a folder, as a state holds the webhooks' keys."""
    return cache() / f"states-{os.getuid()}" / f"{key}.json.gz"


def save(lab_folder: Path, file: Path, keeps_workers: bool = True) -> None:
    with suppress(OSError, LabError):  # a class's shared cache may well be read-only
        stored = etcd.read(lab_folder)
        content = {key: value for key, value in stored.items() if not _CLUSTER_SPECIFIC.match(key)}
        if not keeps_workers:
            content = {key: value for key, value in content.items() if not _WORKER.match(key)}
        if any(map(_EDITED_BY_KUBECTL.search, content.values())):
            return
        text = json.dumps({k.decode("latin-1"): v.decode("latin-1") for k, v in content.items()})
        write_private(file, gzip.compress(text.encode(), compresslevel=1))
        newest_first = sorted(file.parent.iterdir(), key=lambda path: -path.stat().st_mtime)
        for old in newest_first[_MAX_KEPT:]:
            old.unlink()


def restore(lab_folder: Path, file: Path) -> bool:
    try:
        content = json.loads(gzip.decompress(file.read_bytes()))
        pairs = {k.encode("latin-1"): v.encode("latin-1") for k, v in content.items()}
        etcd.fill(lab_folder, pairs)
    except (OSError, EOFError, zlib.error, ValueError, LabError) as error:
        logging.warning("starting from nothing, since %s cannot be used: %s", file, error)
        with suppress(OSError):
            file.unlink()
        return False
    with suppress(OSError):
        os.utime(file)
    return True
