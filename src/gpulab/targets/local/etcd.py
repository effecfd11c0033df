"""A lab's etcd as a whole: saving a new lab's state, restoring it, and loading objects into it.

A saved state only saves time. A lab that starts from one is converged like any other, and a lab
that cannot read it is installed from nothing.

Only loading can give an object its own age, UID and status. The lab is stopped meanwhile, so that
no controller sees some of the objects without the rest.
"""

import gzip
import http.client
import json
import logging
import os
import re
import shutil
import socket
import subprocess
import zlib
from base64 import b64decode, b64encode
from collections.abc import Mapping, Sequence
from contextlib import closing, suppress
from dataclasses import dataclass
from pathlib import Path

from gpulab.documents import Obj
from gpulab.hardware.fake_node import HOST_NODE
from gpulab.kube.client import connect
from gpulab.kube.objects import CRD, Kind, name, namespace
from gpulab.spec.lab import LabSpec
from gpulab.support import timeouts
from gpulab.support.errors import LabError
from gpulab.support.paths import cache, write_private
from gpulab.support.processes import spawn
from gpulab.support.waiting import wait_for
from gpulab.targets.local import control_plane, lifecycle
from gpulab.targets.local.control_plane import ETCD_SOCKETS
from gpulab.targets.local.lifecycle import LabFiles, read_json

#: What belongs to one cluster alone. The next makes its own: kube-system's UID is its identity.
_CLUSTER_SPECIFIC = re.compile(
    rb"/registry/(events/|leases/|namespaces/kube-system$"
    rb"|configmaps/.*/(kube-root-ca.crt|extension-apiserver-authentication)$)"
)
_WORKER = re.compile(rf"/registry/minions/(?!{HOST_NODE}$)".encode())
#: kubectl among an object's field managers, in JSON or in protobuf.
_EDITED_BY_KUBECTL = re.compile(rb'"manager":"kubectl|kubectl[a-z-]*\x12(\x05Apply|\x06Update)')
_MAX_KEPT = 16

_PER_REQUEST = 1000


def _text(data: bytes) -> str:
    return b64encode(data).decode()


_EVERYTHING = {"key": _text(b"/registry/"), "range_end": _text(b"/registry0")}


def read(folder: Path) -> dict[bytes, bytes]:
    found = _call(folder, "range", _EVERYTHING)
    return {b64decode(pair["key"]): b64decode(pair["value"]) for pair in found.get("kvs", [])}


def fill(folder: Path, content: Mapping[bytes, bytes]) -> None:
    """Write these keys in one transaction, which does nothing unless the store is empty."""
    empty = {"target": "VERSION", "result": "EQUAL", "version": 0, **_EVERYTHING}
    put(folder, content, empty)


def put(folder: Path, content: Mapping[bytes, bytes], *conditions: Obj) -> None:
    puts = [{"request_put": {"key": _text(k), "value": _text(v)}} for k, v in content.items()]
    _call(folder, "txn", {"compare": conditions, "success": puts})


def _call(folder: Path, method: str, body: Obj) -> Obj:
    handle = os.open(folder, os.O_PATH)  # its own path may be too long for a socket's
    try:
        with closing(http.client.HTTPConnection("localhost")) as connection:
            connection.sock = socket.socket(socket.AF_UNIX)
            connection.sock.settimeout(timeouts.REQUEST)
            connection.sock.connect(f"/proc/self/fd/{handle}/{ETCD_SOCKETS[0]}")
            connection.request("POST", f"/v3/kv/{method}", json.dumps(body))
            response = connection.getresponse()
            if response.status != 200:
                raise LabError(f"etcd refused a {method}: {response.read(500)!r}")
            answer: Obj = json.load(response)
            return answer
    except (OSError, http.client.HTTPException) as error:
        raise LabError(f"no answer from etcd: {error}") from None
    finally:
        os.close(handle)


@dataclass
class SavedState:
    #: None for a lab that neither starts from one nor leaves one.
    file: Path | None
    #: This deploy made the lab from nothing, so no workload has been in it.
    is_new: bool = False
    keeps_workers: bool = True

    def exists(self) -> bool:
        return self.file is not None and os.access(self.file, os.R_OK)


def state_file(key: str) -> Path:
    """Where a state is saved. Each user has a folder, as a state holds the webhooks' keys."""
    return cache() / f"states-{os.getuid()}" / f"{key}.json.gz"


def save_state(lab_folder: Path, file: Path, keeps_workers: bool = True) -> None:
    with suppress(OSError, LabError):  # a class's shared cache may well be read-only
        stored = read(lab_folder)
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


def restore_state(lab_folder: Path, file: Path) -> bool:
    try:
        content = json.loads(gzip.decompress(file.read_bytes()))
        pairs = {k.encode("latin-1"): v.encode("latin-1") for k, v in content.items()}
        fill(lab_folder, pairs)
    except (OSError, EOFError, zlib.error, ValueError, LabError) as error:
        logging.warning("starting from nothing, since %s cannot be used: %s", file, error)
        with suppress(OSError):
            file.unlink()
        return False
    with suppress(OSError):
        os.utime(file)
    return True


def stop_and_store(spec: LabSpec, objects: Sequence[Obj]) -> None:
    """Stop the lab, and write objects to its etcd unchecked. The next converge restarts it."""
    kube, files = connect(spec.kubeconfig), LabFiles(spec.folder)
    custom = set(map(name, kube.items(CRD, metadata_only=True)))

    def key(obj: Obj) -> bytes:
        kind = Kind.of(obj)
        plural, group = kube.resource(kind).plural, kind.group
        parts = (group if f"{plural}.{group}" in custom else "", plural, namespace(obj), name(obj))
        return "/".join(("/registry", *filter(None, parts))).encode()

    # The API server reads JSON even for the kinds that it writes as protobuf.
    pairs = [(key(obj), json.dumps(obj).encode()) for obj in objects]
    lifecycle.stop(files)
    for stale in control_plane.ETCD_SOCKETS:
        (spec.folder / stale).unlink(missing_ok=True)
    command = [read_json(files.plan)["programs"]["etcd"], *control_plane.storage()["etcd"]]
    with (
        files.log("etcd").open("ab") as log,
        spawn(command, cwd=spec.folder, env={}, stdout=log, stderr=subprocess.STDOUT) as server,
    ):

        def etcd_not_ready() -> str | None:
            try:
                put(spec.folder, {})
            except LabError as error:
                if server.poll() is not None:
                    raise LabError(f"etcd did not start:\n{files.tail('etcd')}") from None
                return str(error)
            return None

        try:
            wait_for("etcd", etcd_not_ready, timeouts.CLUSTER)
            for start in range(0, len(pairs), _PER_REQUEST):
                put(spec.folder, dict(pairs[start : start + _PER_REQUEST]))
        finally:
            server.terminate()


def clone_stopped(source: Path, destination: Path) -> None:
    """Give a new lab the objects and keys of a stopped one. The next converge starts it."""
    for folder in (control_plane.ETCD_DATA, LabFiles(source).pki.name):
        shutil.copytree(source / folder, destination / folder)
